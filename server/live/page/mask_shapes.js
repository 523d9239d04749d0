// The pixels of a shape: those whose centres lie within it. x counts columns and y rows, from the frame's outer corner.

import { addPixels } from "./mask_draft.js";

const turn = 2 * Math.PI;

/** `edgesAt(y)` gives the places where that line enters and leaves the shape, in order. */
function pixelsBetween(draft, edgesAt) {
  const pixels = draft.noPixels();
  for (let row = 0; row < draft.rows; row++) {
    const at = (x) => row * draft.columns + Math.min(Math.max(Math.ceil(x - 0.5), 0), draft.columns);
    const edges = edgesAt(row + 0.5);
    for (let index = 0; index < edges.length; index += 2) addPixels(pixels, at(edges[index]), at(edges[index + 1]));
  }
  return pixels;
}

export function polygonPixels(draft, corners) {
  const crossing = (y, to, from) =>
    (from.y <= y) === (to.y <= y) ? [] : [from.x + ((y - from.y) * (to.x - from.x)) / (to.y - from.y)];
  const edgesAt = (y) => corners.flatMap((corner, index) => crossing(y, corner, corners.at(index - 1)));
  return pixelsBetween(draft, (y) => edgesAt(y).sort((one, other) => one - other));
}

export function circlePixels(draft, centre, radius) {
  return pixelsBetween(draft, (y) => {
    const half = Math.sqrt(radius ** 2 - (y - centre.y) ** 2);
    return half > 0 ? [centre.x - half, centre.x + half] : [];
  });
}

/** A stretch of the ring through a point. It is the whole ring until it has been drawn to another. */
export class Arc {
  /** The azimuth that it covers from its start, with a sign. */
  #sweep = null;

  /** `angles.at(x, y)` gives the scattering `angle` and `chi`. `width` is in pixels at the start. */
  constructor(angles, { x, y }, width) {
    this.angles = angles;
    this.start = angles.at(x, y);
    const slope = (across, down) => angles.at(x + across, y + down).angle - this.start.angle;
    this.anglePerPixel = Math.hypot(slope(0.01, 0), slope(0, 0.01)) / 0.01;
    this.width = width;
  }

  /** It follows the pointer's way around, also beyond half a turn. */
  drawTo({ x, y }) {
    const step = this.angles.at(x, y).chi - this.start.chi - (this.#sweep ?? 0);
    if (Number.isFinite(step)) this.#sweep = (this.#sweep ?? 0) + step - turn * Math.round(step / turn);
  }

  /** Visits the cells of a grid whose centres lie on it. It is taken to be at least one cell wide. */
  forEachCell({ left, top, step, columns, rows }, visit) {
    const tile = 16;
    const half = (this.anglePerPixel * Math.max(this.width, step)) / 2;
    const at = (column, row) => this.angles.at(left + column * step, top + row * step);
    const visitTile = (firstColumn, firstRow) => {
      for (let row = firstRow; row < Math.min(firstRow + tile, rows); row++) {
        for (let column = firstColumn; column < Math.min(firstColumn + tile, columns); column++) {
          const { angle, chi } = at(column + 0.5, row + 0.5);
          if (Math.abs(angle - this.start.angle) <= half && this.#spans(chi)) visit(column, row);
        }
      }
    };
    for (let row = 0; row < rows; row += tile) {
      for (let column = 0; column < columns; column += tile) {
        // Most tiles are far from the ring, which their corners show.
        const middle = at(column + tile / 2, row + tile / 2).angle;
        const apart = (across, down) => Math.abs(at(column + across, row + down).angle - middle);
        const spread = Math.max(apart(0, 0), apart(tile, 0), apart(0, tile), apart(tile, tile));
        if (!(Math.abs(middle - this.start.angle) > half + 2 * spread)) visitTile(column, row);
      }
    }
  }

  pixels(draft) {
    const { rows, columns } = draft;
    const pixels = draft.noPixels();
    const add = (column, row) => addPixels(pixels, row * columns + column, row * columns + column + 1);
    this.forEachCell({ left: 0, top: 0, step: 1, columns, rows }, add);
    return pixels;
  }

  #spans(chi) {
    if (this.#sweep === null) return true;
    const along = (chi - this.start.chi) * (this.#sweep < 0 ? -1 : 1);
    return along - turn * Math.floor(along / turn) <= Math.abs(this.#sweep);
  }
}
