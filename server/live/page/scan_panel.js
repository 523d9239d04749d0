// A number over one or two motors, as the scan fills it. The panel is there only if a reduction makes such a map.

import { drawAxes } from "./axes.js";
import { palette } from "./colours.js";
import { drawLine, widen } from "./curve.js";
import { setOptions } from "./dom.js";
import { count, withUnit } from "./format.js";
import { Heatmap } from "./heatmap.js";
import { Panel, valueOrEmpty } from "./panel.js";
import { Plot } from "./plot.js";
import { bindToggle, prefer, preferences } from "./preferences.js";
import { binAt, edgesOf, SteadyRange } from "./scale.js";
import { unitOf } from "./units.js";

const labelOf = (name, { unit }) => (unit ? `${name} (${unitOf(unit).symbol})` : name);
const extent = (edges) => ({ range: [edges[0], edges.at(-1)], log: false });

/** A heat map's rows are equally high, so those of a scan with uneven steps are repeated. */
function evenRows(values, columns, edges) {
  const own = edges.length - 1;
  const height = edges[own] - edges[0];
  if (edges.every((edge, row) => Math.abs(((edge - edges[0]) / height) * own - row) < 0.05)) {
    return { values, rows: own };
  }
  const rows = Math.max(own, 600);
  const even = new Float64Array(rows * columns);
  for (let row = 0; row < rows; row++) {
    const from = binAt(edges, edges[0] + ((row + 0.5) / rows) * height);
    even.set(values.subarray(from * columns, (from + 1) * columns), row * columns);
  }
  return { values: even, rows };
}

export class ScanPanel extends Panel {
  #heatmap = new Heatmap();
  #steady = new SteadyRange();
  #table = {};

  constructor(model) {
    super("scan", model);
    this.plot = new Plot(this.section, "The map of the scan", (plot) => this.#draw(plot));
    // A cell's length varies only in its last digits.
    this.plot.margins.right = 6.8;
    bindToggle(this.control("log"), "scanLog");
    this.control("reduction").onchange = ({ target }) => prefer("scan", target.value);
  }

  get #maps() {
    return this.model.overview.reductions.filter(({ settings }) => settings.kind === "over");
  }

  get #chosen() {
    return this.#maps.find(({ name }) => name === preferences.scan) ?? this.#maps[0];
  }

  get topics() {
    return this.#chosen ? [`newest/${this.#chosen.name}`] : [];
  }

  refresh() {
    const names = this.#maps.map(({ name }) => name);
    this.section.hidden = names.length === 0;
    if (this.section.hidden) this.section.classList.remove("enlarged");
    setOptions(this.control("reduction"), names, this.#chosen?.name);
    this.control("reduction").hidden = names.length < 2;
    const message = this.model.get(this.topics[0]);
    const mean = message?.arrays.get("mean");
    if (mean) {
      const doubts = Object.keys(message.doubts).map((kind) => `⚠ ${kind} in doubt · `).join("");
      const frames = count(Number(message.arrays.get("frame_count").values[0]));
      this.setCaption(`${this.model.ageOf(message)}${doubts}${frames} frames`);
      for (const zoom of Object.values(this.plot.zoom)) zoom.keepFor(`${message.name} ${mean.dims}`);
    } else {
      this.setCaption("");
    }
    super.refresh();
  }

  #draw(plot) {
    const message = this.model.get(this.topics[0]);
    const mean = message?.arrays.get("mean");
    if (!mean) {
      plot.message("Waiting for the first position");
      return null;
    }
    const [xName, yName] = mean.dims.toReversed();
    const [x, y] = [xName, yName].map((name) => message.arrays.get(name));
    const xEdges = edgesOf(x.values);
    const columns = x.values.length;
    const label = labelOf(this.#chosen.settings.input, mean);
    const log = preferences.scanLog;
    const yEdges = y && edgesOf(y.values);
    if (y) {
      if (this.#table.subject !== message) {
        this.#table = { ...evenRows(mean.values, columns, yEdges), subject: message };
      }
      this.#heatmap.paint({ ...this.#table, columns, log });
      plot.setScales(extent(xEdges), extent(yEdges));
      this.#heatmap.draw(plot, xEdges, extent(yEdges).range);
      this.#heatmap.drawColourBar(plot, label);
      drawAxes(plot, { label: labelOf(xName, x) }, { label: labelOf(yName, y) });
    } else {
      const points = { first: 0, end: columns, xAt: (index) => x.values[index] };
      const meanAt = (index) => mean.values[index];
      const range = this.#steady.follow(widen([Infinity, -Infinity], points, meanAt, log), { subject: label, log });
      plot.setScales(extent(xEdges), { range, log });
      drawAxes(plot, { label: labelOf(xName, x) }, { label }, { grid: true });
      drawLine(plot, points, meanAt, { colour: palette.accent });
    }

    if (!plot.cursor) return null;
    const [column, row] = [binAt(xEdges, plot.cursor.x), y ? binAt(yEdges, plot.cursor.y) : 0];
    const cell = row * columns + column;
    if (column < 0 || column >= columns || row < 0 || cell >= mean.values.length) return null;
    return [
      [xName, withUnit(x.values[column], x.unit)],
      ...(y ? [[yName, withUnit(y.values[row], y.unit)]] : []),
      ["mean", valueOrEmpty(mean.values[cell])],
      ["count", count(message.arrays.get("count").values[cell])],
    ];
  }
}
