// Draws a table of numbers in colours, with a colour bar. Empty cells are hatched, so no value can be taken for one.

import { colourMap, palette } from "./colours.js";
import { element } from "./dom.js";
import { preferences } from "./preferences.js";
import { binAt, Scale, SteadyRange } from "./scale.js";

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
  if (!hatchings.has(side)) {
    const tile = element("canvas", { width: side, height: side }).getContext("2d");
    tile.fillStyle = "#232a35";
    tile.fillRect(0, 0, side, side);
    tile.fillStyle = "#414c5e";
    for (let x = 0; x < side; x++) tile.fillRect(x, side - 1 - x, plot.hairline, 1);
    hatchings.set(side, tile.createPattern(tile.canvas, "repeat"));
  }
  return hatchings.get(side);
}

export class Heatmap {
  #picture = element("canvas").getContext("2d");
  #shrunk = element("canvas").getContext("2d");
  #steady = new SteadyRange();
  #levels = [0, 1];
  #painted = {};

  /**
   * `values` has `rows` of `columns`. While `subject` stays the same, only the last row has changed and others have
   * been added, and `version` says when. `tint` may change a row of pixels.
   */
  paint({ values, rows, columns, log, subject, version = 0, capacity = rows, tint = null }) {
    const table = colourMap(preferences.colours);
    const last = this.#painted;
    const alike = last.subject === subject && last.table === table && last.log === log && last.tint === tint;
    if (alike && last.version === version) return;
    const [low, high] = this.#steady.follow(usualRange(values, log), { subject: columns, log, margin: 0 });
    const from = alike && low === this.#levels[0] && high === this.#levels[1] ? Math.max(0, last.rows - 1) : 0;
    this.#levels = [low, high];
    this.#painted = { subject, version, table, log, rows, tint };

    const { canvas } = this.#picture;
    if (canvas.width !== columns || canvas.height !== capacity) {
      Object.assign(canvas, { width: columns, height: capacity });
    }
    const image = new ImageData(columns, rows - from);
    const pixels = new Uint32Array(image.data.buffer);
    const { start, slope } = new Scale(this.#levels, [0, 256], log);
    for (let index = 0, source = from * columns; index < pixels.length; index++, source++) {
      const value = values[source];
      if (Number.isNaN(value)) continue;
      const shade = value > low ? ((log ? Math.log(value) : value) - start) * slope : 0;
      pixels[index] = table[shade < 255 ? shade | 0 : 255];
    }
    tint?.(image.data);
    this.#picture.putImageData(image, 0, from);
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

    const [left, right, y] = [columnPixel(first), columnPixel(end), rowPixel(firstRow)];
    const height = rowPixel(endRow) - y;
    const strip = (context, from, to) => {
      const [x, width] = [columnPixel(from), columnPixel(to) - columnPixel(from)];
      const source = this.#fitted([from, firstRow, to - from, endRow - firstRow], width, Math.abs(height));
      context.setTransform(1, 0, 0, Math.sign(height), 0, y);
      context.drawImage(...source, x, 0, width, Math.abs(height));
    };
    // Halves a stretch of columns until it is even to within a pixel.
    const stretch = (context, from, to) => {
      const [start, width] = [columnPixel(from), columnPixel(to) - columnPixel(from)];
      const fits = (column) => Math.abs(columnPixel(column) - start - (width * (column - from)) / (to - from)) <= 1;
      let even = true;
      for (let column = from + 1; even && column < to; column++) even = fits(column);
      if (even) {
        if (width > 0) strip(context, from, to);
        return;
      }
      stretch(context, from, (from + to) >> 1);
      stretch(context, (from + to) >> 1, to);
    };
    plot.clipped((context) => {
      context.fillStyle = hatching(plot);
      context.fillRect(left, y, right - left, height);
      context.imageSmoothingEnabled = false;
      if (height !== 0) stretch(context, first, end);
    });
  }

  /** Averages where cells are smaller than pixels, so that no narrow line is skipped, and leaves larger ones sharp. */
  #fitted(source, width, height) {
    const [, , columns, rows] = source;
    if (columns <= width && rows <= height) return [this.#picture.canvas, ...source];
    const size = [Math.min(columns, width), Math.min(rows, height)];
    const { canvas } = this.#shrunk;
    if (canvas.width < size[0]) canvas.width = size[0];
    if (canvas.height < size[1]) canvas.height = size[1];
    this.#shrunk.clearRect(0, 0, ...size);
    this.#shrunk.imageSmoothingQuality = columns > 2 * width || rows > 2 * height ? "high" : "low";
    this.#shrunk.drawImage(this.#picture.canvas, ...source, 0, 0, ...size);
    return [canvas, 0, 0, ...size];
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
    for (const tick of scale.ticks(2.7 * em).filter((one) => one.label)) {
      const at = scale.pixel(tick.value);
      plot.horizontal(at, palette.muted, left + width, Math.round(left + width + 0.2 * em));
      plot.text(tick.label, left + width + 0.4 * em, at, { align: "left", size: 0.8 });
    }
    plot.text(label, area.right + 4.7 * em, (area.top + area.bottom) / 2, { turned: true, size: 0.8 });
  }
}
