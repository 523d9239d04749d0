// Draws a table of numbers in colours, with a colour bar. Empty cells are hatched, so no value can be taken for one.

import { colourMap, palette } from "./colours.js";
import { element } from "./dom.js";
import { joinRows } from "./joined_rows.js";
import { preferences } from "./preferences.js";
import { binAt, Scale, SteadyRange } from "./scale.js";

const maskColour = [46, 116, 150];
const sample = new Float32Array(6000);

/** The range of nearly all values, from a sample, so that a few hot pixels do not darken the rest. */
function usualRange(values, log) {
  const whole = values.length <= sample.length;
  let taken = 0;
  // Steps of the golden ratio never fall in with a row's length.
  for (let index = 0; index < Math.min(values.length, sample.length); index++) {
    const turns = index * 0.6180339887;
    const value = values[whole ? index : Math.floor((turns - Math.floor(turns)) * values.length)];
    if (Number.isFinite(value) && (!log || value > 0)) sample[taken++] = value;
  }
  const sorted = sample.subarray(0, taken).sort();
  const [low, high] = [sorted[Math.floor(0.01 * sorted.length)], sorted[Math.floor(0.999 * sorted.length)]];
  return [low, high > low ? high : sorted.at(-1)];
}

const hatchings = new Map();

function hatching(plot) {
  const side = Math.round(0.5 * plot.em);
  const key = `${side} ${palette.empty}`;
  if (!hatchings.has(key)) {
    const tile = element("canvas", { width: side, height: side }).getContext("2d");
    tile.fillStyle = palette.empty;
    tile.fillRect(0, 0, side, side);
    tile.fillStyle = palette.hatch;
    for (let x = 0; x < side; x++) tile.fillRect(x, side - 1 - x, plot.hairline, 1);
    hatchings.set(key, tile.createPattern(tile.canvas, "repeat"));
  }
  return hatchings.get(key);
}

/** For each column of pixels from `left` on, the first of the table's columns in it, and the end of them. */
function columnsByPixel(plot, edges, [first, end], left, width) {
  const [firsts, ends] = [new Int32Array(width).fill(end), new Int32Array(width)];
  const pixelOf = (edge) => Math.round(plot.x.pixel(edges[edge])) - left;
  for (let column = first; column < end; column++) {
    const from = Math.min(Math.max(0, pixelOf(column)), width - 1);
    const to = Math.min(Math.max(from + 1, pixelOf(column + 1)), width);
    for (let x = from; x < to; x++) [firsts[x], ends[x]] = [Math.min(firsts[x], column), column + 1];
  }
  return { firsts, ends };
}

/** Even one masked pixel in a square should be seen. */
function tintMasked(bytes, pixel, masked) {
  const share = 0.4 + (0.6 * masked) / 255;
  for (let part = 0; part < 3; part++) bytes[4 * pixel + part] += share * (maskColour[part] - bytes[4 * pixel + part]);
  bytes[4 * pixel + 3] = 255;
}

export class Heatmap {
  #picture = element("canvas").getContext("2d");
  #steady = new SteadyRange();
  #levels = [0, 1];
  #painted = {};
  /** Where the picture was made for; null once it is outdated. */
  #view = null;
  /** The first row of each line of the picture, and the end of the last. */
  #bounds = [];

  /**
   * `values` has `rows` of `columns`. If a cell stands for several values, it is their highest, and `lowest` has the
   * other end. `masked` has each cell's share from 0 to 255. Nothing has changed while `subject` and `version` last.
   * It takes the range of its colours from the heatmap `like`, if one is given.
   */
  paint({ values, lowest = values, masked = null, rows, columns, log, subject, version = 0, like = null }) {
    const table = colourMap(preferences.colours);
    const state = { subject, version, table, log, masked, levels: like?.#levels };
    if (Object.entries(state).every(([key, value]) => this.#painted[key] === value)) return;
    this.#levels = state.levels ?? this.#steady.follow(usualRange(values, log), { subject: columns, log, margin: 0 });
    this.#painted = { ...state, values, lowest, rows, columns };
    this.#view = null;
  }

  /** The rows lie evenly from `yRange[0]` to `yRange[1]`; the columns may have any edges. */
  draw(plot, xEdges, yRange) {
    const { rows } = this.#painted;
    const rowAt = (y) => ((y - yRange[0]) / (yRange[1] - yRange[0])) * rows;
    const rowPixel = (row) => Math.round(plot.y.pixel(yRange[0] + (row / rows) * (yRange[1] - yRange[0])));
    const columnPixel = (column) => Math.round(plot.x.pixel(xEdges[column]));
    const [firstRow, endRow] = [
      Math.max(0, Math.floor(rowAt(plot.y.low))),
      Math.min(rows, Math.ceil(rowAt(plot.y.high))),
    ];
    let first = Math.max(0, binAt(xEdges, plot.x.low));
    const end = Math.min(xEdges.length - 1, binAt(xEdges, plot.x.high) + 1);
    while (first < end && !Number.isFinite(columnPixel(first))) first++;
    if (first >= end || firstRow >= endRow) return;

    const [left, y] = [Math.max(plot.area.left, columnPixel(first)), rowPixel(firstRow)];
    const [width, height] = [Math.min(plot.area.right, columnPixel(end)) - left, rowPixel(endRow) - y];
    if (width <= 0 || height === 0) return;
    const view = [plot.x.start, plot.x.slope, plot.x.log, left, width, firstRow, endRow, height].join();
    if (view !== this.#view) {
      const lines = Math.min(endRow - firstRow, Math.abs(height));
      const boundOf = (_, line) => firstRow + Math.floor((line * (endRow - firstRow)) / lines);
      this.#bounds = Array.from({ length: lines + 1 }, boundOf);
      this.#colour(columnsByPixel(plot, xEdges, [first, end], left, width));
      this.#view = view;
    }
    plot.clipped((context) => {
      context.fillStyle = hatching(plot);
      context.fillRect(left, y, width, height);
      context.imageSmoothingEnabled = false;
      context.setTransform(1, 0, 0, Math.sign(height), 0, y);
      context.drawImage(this.#picture.canvas, left, 0, width, Math.abs(height));
    });
  }

  /** Whether a value's colour is so light that text on it must be dark. */
  isLight(value) {
    return new Scale(this.#levels, [0, 1], this.#painted.log).pixel(value) > 0.58;
  }

  /** The first and the end of the rows that share their pixels with this one. */
  rowsDrawnWith(row) {
    const line = binAt(this.#bounds, row);
    return line < 0 || line + 1 >= this.#bounds.length ? [row, row + 1] : this.#bounds.slice(line, line + 2);
  }

  /** Columns that share a pixel show their highest value, so that no narrow line is skipped or averaged away. */
  #colour({ firsts, ends }) {
    const { columns, table, log, masked } = this.#painted;
    const [width, lines] = [firsts.length, this.#bounds.length - 1];
    const image = new ImageData(width, lines);
    const [pixels, bytes] = [new Uint32Array(image.data.buffer), image.data];
    const { start, slope, low } = new Scale(this.#levels, [0, 256], log);
    const { shown, filled } = joinRows(this.#painted, this.#bounds);
    for (let line = 0, pixel = 0; line < lines; line++) {
      const [firstRow, endRow] = [this.#bounds[line], this.#bounds[line + 1]];
      for (let x = 0; x < width; x++, pixel++) {
        let value = -Infinity;
        let cells = 0;
        for (let cell = line * columns + firsts[x]; cell < line * columns + ends[x]; cell++) {
          if (shown[cell] > value) value = shown[cell];
          cells += filled[cell];
        }
        if (cells > 0) {
          const shade = value > low ? ((log ? Math.log(value) : value) - start) * slope : 0;
          pixels[pixel] = table[shade < 255 ? shade | 0 : 255];
          // Empty cells let the hatching through.
          bytes[4 * pixel + 3] = 127 + (128 * cells) / ((ends[x] - firsts[x]) * (endRow - firstRow));
        }
        let share = 0;
        for (let row = firstRow; masked && row < endRow; row++) {
          for (let column = firsts[x]; column < ends[x]; column++) {
            share = Math.max(share, masked[row * columns + column]);
          }
        }
        if (share > 0) tintMasked(bytes, pixel, share);
      }
    }
    Object.assign(this.#picture.canvas, { width, height: lines });
    this.#picture.putImageData(image, 0, 0);
  }

  drawColourBar(plot, label) {
    const { area, em, context } = plot;
    const [left, width] = [Math.round(area.right + 0.7 * em), Math.round(0.6 * em)];
    const { table, log } = this.#painted;
    const bytes = new Uint8Array(table.buffer);
    const gradient = context.createLinearGradient(0, area.bottom, 0, area.top);
    for (let index = 0; index < 256; index += 15) {
      gradient.addColorStop(index / 255, `rgb(${bytes.subarray(4 * index, 4 * index + 3).join()})`);
    }
    context.fillStyle = gradient;
    context.fillRect(left, area.top, width, area.bottom - area.top);
    const scale = new Scale(this.#levels, [area.bottom, area.top], log);
    let widest = 0;
    for (const tick of scale.ticks(2.7 * em).filter((one) => one.label)) {
      const at = scale.pixel(tick.value);
      plot.horizontal(at, palette.muted, left + width, Math.round(left + width + 0.2 * em));
      plot.text(tick.label, left + width + 0.4 * em, at, { align: "left", size: 0.8 });
      widest = Math.max(widest, context.measureText(tick.label).width);
    }
    const across = Math.min(area.right + Math.max(4.7 * em, widest + 2.4 * em), plot.canvas.width - 0.5 * em);
    plot.text(label, across, (area.top + area.bottom) / 2, { turned: true, size: 0.8 });
  }
}
