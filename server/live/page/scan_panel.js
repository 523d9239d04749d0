// A number over one or two motors, as the scan fills it. The panel is there only if a reduction makes such a map.

import { attempt } from "./answers.js";
import { drawAxes } from "./axes.js";
import { palette } from "./colours.js";
import { drawDot, drawLine, widen } from "./curve.js";
import { button, setOptions } from "./dom.js";
import { count, withUnit } from "./format.js";
import { Heatmap } from "./heatmap.js";
import { MapForm } from "./map_form.js";
import { symbolOf, withUnitInBrackets } from "./numbers.js";
import { Panel, valueOrEmpty } from "./panel.js";
import { Plot } from "./plot.js";
import { bindToggle, prefer, preferences } from "./preferences.js";
import { binAt, edgesOf, SteadyRange } from "./scale.js";

const labelOf = (name, { unit }) => withUnitInBrackets(name, unit);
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

/** A `newest/` message as a map, whose `axes` are across and, if there is a second motor, up. */
function mapOf(message) {
  const mean = message.arrays.get("mean");
  const axes = mean.dims.toReversed().map((name) => {
    const { unit, values } = message.arrays.get(name);
    return { name, unit, values, edges: edgesOf(values) };
  });
  return { message, mean, axes, counts: message.arrays.get("count").values };
}

/** Its `places` along the axes and its `cell` in the arrays; null outside the map. */
function pixelAt({ axes }, cursor) {
  const places = axes.map(({ edges }, axis) => binAt(edges, [cursor.x, cursor.y][axis]));
  if (places.some((place, axis) => place < 0 || place >= axes[axis].values.length)) return null;
  return { places, cell: places[0] + (places[1] ?? 0) * axes[0].values.length };
}

export class ScanPanel extends Panel {
  #heatmap = new Heatmap();
  #steady = new SteadyRange();
  #map = null;

  constructor(model, inForce) {
    super("scan", model);
    this.inForce = inForce;
    this.plot = new Plot(this.section, "The map of the scan", (plot) => this.#draw(plot));
    // A cell's length varies only in its last digits.
    this.plot.margins.right = 6.8;
    this.plot.onClick = (cursor, event) => this.#goTo(cursor, event);
    this.plot.table = () => this.#table();
    this.plot.fileName = () => `${this.#map.message.name}_series${this.#map.message.series}`;
    bindToggle(this.control("log"), "scanLog");
    this.control("reduction").onchange = ({ target }) => prefer("scan", target.value);
    const remove = () => attempt(`${this.#chosen.name} is not removed`, () => inForce.amend(this.#chosen, null));
    const title = "Remove this map";
    this.control("log").after(button("×", remove, { className: "needs-service", title, ariaLabel: title }));
    new MapForm(model, inForce, document.querySelector("#trends details"));
  }

  get #maps() {
    return this.inForce.reductions.filter(({ settings }) => settings.kind === "over");
  }

  get #chosen() {
    return this.#maps.find(({ name }) => name === preferences.scan) ?? this.#maps[0];
  }

  get topics() {
    return this.#chosen ? [`newest/${this.#chosen.name}`] : [];
  }

  /** Until the next frame, the service still has what an earlier map of that name showed. */
  get #message() {
    const used = this.model.overview.reductions.find(({ name }) => name === this.#chosen?.name)?.settings;
    const subjectOf = ({ input, over }) => `${input} ${over}`;
    return used?.kind && subjectOf(used) !== subjectOf(this.#chosen.settings)
      ? undefined
      : this.model.get(this.topics[0]);
  }

  refresh() {
    const names = this.#maps.map(({ name }) => name);
    this.section.hidden = names.length === 0;
    if (this.section.hidden) this.section.classList.remove("enlarged");
    setOptions(this.control("reduction"), names, this.#chosen?.name);
    this.control("reduction").hidden = names.length < 2;
    const message = this.#message;
    if (message !== this.#map?.message) this.#map = message ? mapOf(message) : null;
    if (message) {
      const doubts = Object.keys(message.doubts).map((kind) => `⚠ ${kind} in doubt · `).join("");
      const frames = count(Number(message.arrays.get("frame_count").values[0]));
      this.setCaption(`${this.model.ageOf(message)}${doubts}${frames} ${frames === "1" ? "frame" : "frames"}`);
      for (const zoom of Object.values(this.plot.zoom)) zoom.keepFor(`${message.name} ${this.#map.mean.dims}`);
    } else {
      this.setCaption("");
    }
    super.refresh();
  }

  #goTo(cursor, event) {
    const pixel = this.#map && pixelAt(this.#map, cursor);
    if (!pixel) return;
    const { message, axes } = this.#map;
    const along = (pick) => axes.map((axis, index) => pick(axis, pixel.places[index]));
    this.model.goTo({
      map: message,
      centre: along(({ values }, place) => values[place]),
      low: along(({ edges }, place) => edges[place]),
      high: along(({ edges }, place) => edges[place + 1]),
    }, event);
  }

  #table() {
    const { axes, mean, counts } = this.#map;
    const across = axes[0].values.length;
    const positions = (cell) =>
      axes.map(({ values }, axis) => values[axis === 0 ? cell % across : Math.floor(cell / across)]);
    return {
      columns: [...axes.map((axis) => labelOf(axis.name, axis)), labelOf(this.#chosen.settings.input, mean), "count"],
      rows: mean.values.keys().map((cell) => [...positions(cell), mean.values[cell], counts[cell]]),
    };
  }

  #draw(plot) {
    const map = this.#map;
    if (!map) {
      plot.message(`Waiting for frames with ${this.#chosen?.settings.over.join(" and ")}`);
      return null;
    }
    const { message, mean, axes, axes: [x, y], counts } = map;
    const columns = x.values.length;
    const label = labelOf(this.#chosen.settings.input, mean);
    const log = preferences.scanLog;
    if (y) {
      map.even ??= evenRows(mean.values, columns, y.edges);
      this.#heatmap.paint({ ...map.even, subject: message, columns, log });
      plot.setScales(extent(x.edges), extent(y.edges));
      this.#heatmap.draw(plot, x.edges, extent(y.edges).range);
      this.#heatmap.drawColourBar(plot, label);
      drawAxes(plot, { label: labelOf(x.name, x) }, { label: labelOf(y.name, y) });
    } else {
      const points = { first: 0, end: columns, xAt: (index) => x.values[index] };
      const meanAt = (index) => mean.values[index];
      const range = this.#steady.follow(widen([Infinity, -Infinity], points, meanAt, log), { subject: label, log });
      plot.setScales(extent(x.edges), { range, log });
      drawAxes(plot, { label: labelOf(x.name, x) }, { label }, { grid: true });
      drawLine(plot, points, meanAt, { colour: palette.accent });
    }
    this.#markChosenPixel(plot);

    const pixel = plot.cursor && pixelAt(map, plot.cursor);
    if (!pixel) return null;
    if (!y) drawDot(plot, x.values[pixel.cell], mean.values[pixel.cell], palette.text);
    return [
      ...axes.map(({ name, unit, values }, axis) => [name, withUnit(values[pixel.places[axis]], symbolOf(unit))]),
      ["mean", valueOrEmpty(mean.values[pixel.cell])],
      ["count", count(counts[pixel.cell])],
    ];
  }

  #markChosenPixel(plot) {
    const { map, low, high } = this.model.past?.target ?? {};
    if (map?.name !== this.#map.message.name || map.run !== this.#map.message.run) return;
    const [left, right] = [low[0], high[0]].map((end) => plot.x.pixel(end));
    const [bottom, top] = low.length > 1
      ? [low[1], high[1]].map((end) => plot.y.pixel(end))
      : [plot.area.bottom, plot.area.top];
    plot.clipped((context) => {
      // One of the two stands out from any colour of the map.
      for (const [strokeStyle, lineWidth] of [[palette.panel, 4 * plot.hairline], [palette.text, 2 * plot.hairline]]) {
        Object.assign(context, { strokeStyle, lineWidth }).strokeRect(left, top, right - left, bottom - top);
      }
    });
  }
}
