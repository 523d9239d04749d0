// What the mouse does for each shape. Each tool is a `plot.tool` that can also `outline` the shape under way, and that
// hands its pixels to `finish`.

import { Arc, circlePixels, polygonPixels } from "./mask_shapes.js";

const onScreen = (plot, { x, y }) => [plot.x.pixel(x), plot.y.pixel(y)];

function isNear(plot, one, other) {
  const [[x, y], [otherX, otherY]] = [onScreen(plot, one), onScreen(plot, other)];
  return Math.hypot(x - otherX, y - otherY) < 0.3 * plot.em;
}

function paintPath(context) {
  context.stroke();
  context.globalAlpha = 0.3;
  context.fill("evenodd");
}

function outlineCorners(plot, corners) {
  for (const corner of corners) plot.context.lineTo(...onScreen(plot, corner));
  plot.context.closePath();
  paintPath(plot.context);
}

/** Clicks set corners, and a drag from the first makes a rectangle. */
export function polygonTool({ plot, draft, finish }) {
  let [corners, pointer, dragging] = [[], null, false];
  const rectangle = ([from]) => [from, { x: pointer.x, y: from.y }, pointer, { x: from.x, y: pointer.y }];
  const close = (all) => {
    corners = [];
    finish(polygonPixels(draft, all));
  };
  return {
    hint: "Click the corners and double-click the last, or drag a rectangle",
    down(cursor) {
      pointer = cursor;
      dragging = corners.length === 0;
      if (corners.length > 2 && isNear(plot, cursor, corners[0])) close(corners);
      else if (dragging || !isNear(plot, cursor, corners.at(-1))) corners.push(cursor);
    },
    move: (cursor) => (pointer = cursor),
    up(cursor) {
      pointer = cursor;
      if (dragging && !isNear(plot, cursor, corners[0])) close(rectangle(corners));
      dragging = false;
    },
    // A double click on the first corner has closed one polygon and begun another.
    double: () => (corners.length > 2 ? close(corners) : (corners = [])),
    outline: () => corners.length > 0 && outlineCorners(plot, dragging ? rectangle(corners) : [...corners, pointer]),
  };
}

export function circleTool({ plot, draft, finish }) {
  let [centre, rim] = [null, null];
  const radius = () => Math.hypot(rim.x - centre.x, rim.y - centre.y);
  return {
    hint: "Drag from the centre outwards, or click one pixel",
    down: (cursor) => ([centre, rim] = [cursor, cursor]),
    move: (cursor) => (rim = cursor),
    up(cursor) {
      rim = cursor;
      const pixel = { x: Math.floor(centre.x) + 0.5, y: Math.floor(centre.y) + 0.5 };
      finish(isNear(plot, centre, rim) ? circlePixels(draft, pixel, 0.5) : circlePixels(draft, centre, radius()));
      centre = null;
    },
    outline() {
      if (!centre) return;
      plot.context.arc(...onScreen(plot, centre), plot.x.pixel(radius()) - plot.x.pixel(0), 0, 2 * Math.PI);
      paintPath(plot.context);
    },
  };
}

/** `angles()` may be null, and `width()` is in pixels. */
export function arcTool({ plot, draft, finish, angles, width, refuse }) {
  let [arc, start, moved] = [null, null, false];
  const follow = (cursor) => {
    moved ||= Boolean(arc) && !isNear(plot, cursor, start);
    if (arc && moved) arc.drawTo(cursor);
  };
  return {
    hint: "Drag along a ring, or click for all of it",
    down(cursor) {
      if (!angles()) refuse("An arc needs a calibration");
      else if (width()) [arc, start, moved] = [new Arc(angles(), cursor, width()), cursor, false];
    },
    move: follow,
    up(cursor) {
      follow(cursor);
      if (arc) finish(arc.pixels(draft));
      arc = null;
    },
    outline() {
      if (!arc) return;
      const { area, context } = plot;
      const side = 2 * plot.hairline;
      const [left, top] = [plot.x.value(area.left), plot.y.value(area.top)];
      const [columns, rows] = [(area.right - area.left) / side, (area.bottom - area.top) / side];
      const grid = { left, top, step: plot.x.value(area.left + side) - left, columns, rows };
      context.globalAlpha = 0.7;
      arc.forEachCell(
        grid,
        (column, row) => context.fillRect(area.left + column * side, area.top + row * side, side, side),
      );
    },
  };
}
