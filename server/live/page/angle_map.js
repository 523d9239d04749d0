// Where the pixels of a picture lie as the sample sees them, and where the rings of given angles cross the screen.

import { meet } from "./detector_plane.js";

/** The scattering `angle` and pyFAI's azimuth `chi` in radians, and its `radius` in metres. */
export function directionOf([x, y, z]) {
  const radius = Math.sqrt(x * x + y * y);
  return { angle: Math.atan2(radius, z), chi: Math.atan2(y, x), radius };
}

export function anglesOnPlane(plane) {
  const { corner, column, row } = plane;
  const at = (x, y) => directionOf(corner.map((part, axis) => part + x * column[axis] + y * row[axis]));
  return { at, beam: meet(plane, [0, 0, 1]) };
}

/** Between the four points around a place, or beyond the nearest. */
function anglesBetweenPoints({ arrays, top, left, bottom, right, beam }) {
  const { values, shape: [rows, columns] } = arrays.get("points");
  const around = (share, count) => {
    const first = Math.max(0, Math.min(Math.floor(share * (count - 1)), count - 2));
    return [first, share * (count - 1) - first];
  };
  const at = (x, y) => {
    const [column, across] = around((x - left) / (right - left), columns);
    const [row, down] = around((y - top) / (bottom - top), rows);
    const along = (index) => values[index] * (1 - across) + values[index + 3] * across;
    const first = 3 * (row * columns + column);
    const part = (axis) => along(first + axis) * (1 - down) + along(first + 3 * columns + axis) * down;
    return directionOf([part(0), part(1), part(2)]);
  };
  return { at, beam };
}

/** `at` gives the direction of a place in the frame, and `beam` may be null. Null if there is no geometry. */
export function anglesOf(message) {
  if (message.plane) return anglesOnPlane(message.plane);
  return message.arrays.has("points") ? anglesBetweenPoints(message) : null;
}

/** The angles over the part of a frame that a plot shows, so rings are as exact as the screen at any zoom. */
export class AngleGrid {
  #xs;
  #ys;
  #values;

  constructor(plot, angles, { rows, columns }) {
    const nodes = (scale, size) => {
      const [low, high] = [Math.max(0, scale.low), Math.min(size, scale.high)];
      const steps = Math.max(0, Math.ceil(((high - low) * Math.abs(scale.slope)) / (0.6 * plot.em)));
      return Array.from({ length: steps + 1 }, (_, step) => low + ((high - low) * step) / steps);
    };
    [this.#xs, this.#ys] = [nodes(plot.x, columns), nodes(plot.y, rows)];
    this.#values = this.#ys.map((y) => this.#xs.map((x) => angles.at(x, y).angle));
  }

  /** Short straight pieces in no order, each a pair of places. */
  ring(angle) {
    const [xs, ys, values] = [this.#xs, this.#ys, this.#values];
    const pieces = [];
    for (let row = 0; row + 1 < ys.length; row++) {
      const [upper, lower] = [values[row], values[row + 1]];
      for (let column = 0; column + 1 < xs.length; column++) {
        const inside = (upper[column] < angle) + (upper[column + 1] < angle) + (lower[column] < angle) +
          (lower[column + 1] < angle);
        if (inside === 0 || inside === 4) continue;
        const corners = [[row, column], [row, column + 1], [row + 1, column + 1], [row + 1, column]];
        const ends = corners.flatMap(([i, j], side) => {
          const [k, l] = corners[(side + 1) % 4];
          if (values[i][j] < angle === values[k][l] < angle) return [];
          const share = (angle - values[i][j]) / (values[k][l] - values[i][j]);
          return [{ x: xs[j] + share * (xs[l] - xs[j]), y: ys[i] + share * (ys[k] - ys[i]) }];
        });
        for (let end = 0; end < ends.length; end += 2) pieces.push(ends.slice(end, end + 2));
      }
    }
    return pieces;
  }
}

/** Where those pieces pass an azimuth; null if they do not. */
export function placeOnRing(pieces, angles, chi) {
  const beyond = ({ x, y }) => ((angles.at(x, y).chi - chi + 5 * Math.PI) % (2 * Math.PI)) - Math.PI;
  for (const [from, to] of pieces) {
    const [before, after] = [beyond(from), beyond(to)];
    if (before * after > 0 || Math.abs(before - after) > Math.PI || before === after) continue;
    const share = before / (before - after);
    return { x: from.x + share * (to.x - from.x), y: from.y + share * (to.y - from.y) };
  }
  return null;
}
