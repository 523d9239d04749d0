// What is drawn over the detector's picture. That is dark in either theme, so the colours are not the theme's.

import { count, significant } from "./format.js";

const green = "#1fe86a";

/** White with a dark edge, which shows on any colour. `trace` adds to the path. */
export function strokeBoldly(plot, trace, width = 0.12) {
  plot.clipped((context) => {
    context.beginPath();
    trace(context);
    for (const [strokeStyle, more] of [["#000000b0", 0.18], ["#ffffff", 0]]) {
      Object.assign(context, { strokeStyle, lineWidth: (width + more) * plot.em, lineCap: "round" });
      context.stroke();
    }
  });
}

/** `share` of each piece is drawn. */
export function tracePieces(plot, pieces, share = 1) {
  for (const [from, to] of pieces) {
    plot.context.moveTo(plot.x.pixel(from.x), plot.y.pixel(from.y));
    plot.context.lineTo(plot.x.pixel(from.x + share * (to.x - from.x)), plot.y.pixel(from.y + share * (to.y - from.y)));
  }
}

/** Dashes leave the measured ring to be seen. `faint` is for those that matter less. */
export function drawRings(plot, grid, angles, { faint = false } = {}) {
  plot.clipped((context) => {
    context.beginPath();
    for (const angle of angles) tracePieces(plot, grid.ring(angle), 0.45);
    context.globalAlpha = faint ? 0.5 : 1;
    // The dark edge shows on a bright ring.
    for (const [strokeStyle, width] of [["#000000c0", 3.5], [green, 1.8]]) {
      Object.assign(context, { strokeStyle, lineWidth: width * plot.hairline });
      context.stroke();
    }
  });
}

/** `places` has a row and a column for each. */
export function drawSpots(plot, places) {
  // Thousands of large circles would hide the frame, until one zooms in.
  const radius = Math.max((places.length > 1000 ? 0.14 : 0.35) * plot.em, 5 * plot.x.slope);
  plot.clipped((context) => {
    Object.assign(context, { strokeStyle: green, lineWidth: plot.hairline });
    context.beginPath();
    for (let index = 0; index < places.length; index += 2) {
      const [x, y] = [plot.x.pixel(places[index + 1] + 0.5), plot.y.pixel(places[index] + 0.5)];
      context.moveTo(x + radius, y);
      context.arc(x, y, radius, 0, 2 * Math.PI);
    }
    context.stroke();
  });
}

export function drawBeamCentre(plot, { column, row }) {
  const [x, y] = [plot.x.pixel(column), plot.y.pixel(row)];
  strokeBoldly(plot, (context) => {
    for (const [across, down] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      context.moveTo(x + 0.18 * plot.em * across, y + 0.18 * plot.em * down);
      context.lineTo(x + 0.7 * plot.em * across, y + 0.7 * plot.em * down);
    }
  });
}

/** Writes its count into each of the `cells` that has room, once pixels are large. */
export function drawCounts(plot, cells, heatmap) {
  const side = plot.x.slope / plot.em;
  if (side < 1.8) return;
  plot.clipped(() => {
    for (const [column, row, value] of cells) {
      if (Number.isNaN(value)) continue;
      const text = Number.isInteger(value) ? count(value) : significant(value, 3);
      const size = [0.85, 0.7, 0.6].find((one) => 0.62 * one * text.length < side);
      const colour = heatmap.isLight(value) ? "#000000" : "#ffffff";
      if (size) plot.text(text, plot.x.pixel(column + 0.5), plot.y.pixel(row + 0.5), { size, colour });
    }
  });
}
