// The newest row of any product that no other panel shows in full: its numbers, and each of its curves and images.

import { drawAxes } from "./axes.js";
import { palette } from "./colours.js";
import { drawBand, drawLine, widen } from "./curve.js";
import { element, setOptions } from "./dom.js";
import { Heatmap } from "./heatmap.js";
import { fillTable, withSigma, withUnitInBrackets } from "./numbers.js";
import { describeFrame, Panel } from "./panel.js";
import { Plot } from "./plot.js";
import { bindToggle, prefer, preferences } from "./preferences.js";
import { entriesOf, isTabled, tablesOf, viewsOf } from "./result_views.js";
import { binAt, edgesOf, SteadyRange } from "./scale.js";

const numbersView = " numbers";
const mostRows = 200;
// An operator may give whole frames.
const bytesPerMillisecond = 8000;

const asFloats = ({ values }) => (typeof values[0] === "bigint" ? Float64Array.from(values, Number) : values);
const rowKey = (message) => message && `${message.name} ${message.run} ${message.arrays.get("frame").values[0]}`;
const extent = (edges) => ({ range: [edges[0], edges.at(-1)], log: false });

/** By its positions if they rise, and else by index. */
function axisOf({ name, size, positions }) {
  const rises = positions?.values.every((value, index, all) => index === 0 || value > all[index - 1]);
  const centres = rises ? asFloats(positions) : Float64Array.from({ length: size }, (_, index) => index);
  const unit = rises ? positions.unit : "";
  return { name, unit, centres, edges: edgesOf(centres), label: withUnitInBrackets(name, unit), whole: !rises };
}

export class ResultsPanel extends Panel {
  #tables = element("div", { className: "numbers" });
  #heatmap = new Heatmap();
  #steady = new SteadyRange();
  /** The `message` and its `views`, and the `view` that is drawn. */
  #shown = {};
  #restUntil = 0;

  /** `answers` has the fits and lattices under the pattern. */
  constructor(model, answers) {
    super("results", model);
    this.answers = answers;
    this.plot = new Plot(this.section, "The newest result", (plot) => this.#draw(plot));
    this.plot.table = () => this.#table();
    this.plot.fileName = () => {
      const { message, view } = this.#shown;
      return `${message.name}_${view.array.name}_series${message.series}_frame${message.arrays.get("frame").values[0]}`;
    };
    this.section.append(this.#tables);
    bindToggle(this.control("log"), "resultLog");
    this.control("reduction").onchange = ({ target }) => prefer("result", target.value);
    this.control("array").onchange = ({ target }) => prefer("resultArray", target.value);
  }

  /** An operator has no kind, and may give more than its `intensity`. */
  get #names() {
    const hasPanel = ({ name, dims, settings: { kind } }) =>
      (kind && [1, 2].includes(dims.length)) || kind === "over" || this.answers.has(name) ||
      this.answers.inForce.reductions.some((one) => one.name === name && one.settings.kind === "over");
    return this.model.overview.reductions.filter((one) => !hasPanel(one)).map(({ name }) => name);
  }

  get #name() {
    const names = this.#names;
    return names.includes(preferences.result) ? preferences.result : names[0];
  }

  get topics() {
    const rests = this.#shown.message?.name === this.#name && performance.now() < this.#restUntil && !this.model.past;
    return this.#name && !rests ? [`newest/${this.#name}`] : [];
  }

  refresh() {
    const [names, topic] = [this.#names, `newest/${this.#name}`];
    this.section.hidden = names.length === 0;
    if (this.section.hidden) this.section.classList.remove("enlarged");
    setOptions(this.control("reduction"), names, this.#name);
    const message = this.section.hidden ? undefined : this.model.get(topic);
    if (message !== this.#shown.message) {
      // After a rest the service sends its row again, which is no reason for another.
      const isNews = rowKey(message) !== rowKey(this.#shown.message);
      const isOfOperator = !this.model.overview.reductions.find(({ name }) => name === this.#name)?.settings.kind;
      this.#shown = { message, views: message && viewsOf(message, isOfOperator) };
      const bytes = [...message?.arrays.values() ?? []].reduce((sum, { values }) => sum + values.byteLength, 0);
      this.#restUntil = isNews && bytes > 1e6 ? performance.now() + bytes / bytesPerMillisecond : 0;
    }
    const { views = [] } = this.#shown;
    const choices = [...new Set(views.map((view) => (isTabled(view) ? numbersView : view.array.name)))];
    const choice = choices.includes(preferences.resultArray) ? preferences.resultArray : choices[0];
    setOptions(this.control("array"), choices, choice, (name) => (name === numbersView ? "Numbers" : name));
    this.control("array").hidden = choices.length < 2;
    this.#shown.view = views.find((view) => !isTabled(view) && view.array.name === choice);
    const isTable = choice === numbersView;
    this.#tables.hidden = !isTable;
    this.plot.canvas.parentElement.hidden = this.control("log").hidden = isTable;
    this.setCaption(message ? this.model.ageOf(message) + describeFrame(message) : "");
    for (const zoom of Object.values(this.plot.zoom)) zoom.keepFor(`${this.#name} ${choice}`);
    if (isTable) this.#showTables(tablesOf(message, views, mostRows));
    else super.refresh();
  }

  #showTables(tables) {
    if (tables.length !== this.#tables.children.length) {
      this.#tables.replaceChildren(...tables.map(() => element("table")));
    }
    tables.forEach((rows, index) => fillTable(this.#tables.children[index], rows));
  }

  #table() {
    const { view } = this.#shown;
    const { array, sigma, dimensions } = view;
    const titles = dimensions.map(({ name, positions }) => withUnitInBrackets(name, positions?.unit));
    const results = [array, ...(sigma ? [sigma] : [])].map(({ name, unit }) => withUnitInBrackets(name, unit));
    const rowOf = (entry) => [...entry.place, entry.value, ...(sigma ? [entry.sigma] : [])];
    return { columns: [...titles, ...results], rows: entriesOf([view]).map(rowOf) };
  }

  #draw(plot) {
    const { view } = this.#shown;
    if (view) return view.form === "curves" ? this.#drawCurves(plot, view) : this.#drawImage(plot, view);
    plot.message(this.model.whyAbsent(`newest/${this.#name}`) ?? "Waiting for the first result");
    return null;
  }

  #drawCurves(plot, { array, sigma, dimensions: [along, among] }) {
    const [x, values, log] = [axisOf(along), asFloats(array), preferences.resultLog];
    const points = { first: 0, end: along.size, xAt: (index) => x.centres[index] };
    const curves = Array.from({ length: among?.size ?? 1 }, (_, curve) => ({
      name: among ? among.labels?.[curve] ?? String(curve) : array.name,
      colour: curve === 0 ? palette.accent : palette.curves[curve - 1],
      at: (index) => values[index * (among?.size ?? 1) + curve],
      errorAt: (index) => Number(sigma?.values[index * (among?.size ?? 1) + curve]),
    }));
    const ends = curves.reduce((so, { at }) => widen(so, points, at, log), [Infinity, -Infinity]);
    const label = withUnitInBrackets(array.name, array.unit);
    plot.setScales(extent(x.edges), { range: this.#steady.follow(ends, { subject: label, log }), log });
    drawAxes(plot, x, { label }, { grid: true });
    curves.forEach(({ name, colour, at, errorAt }, curve) => {
      if (sigma) drawBand(plot, points, (i) => at(i) - errorAt(i), (i) => at(i) + errorAt(i), `${colour}44`);
      drawLine(plot, points, at, { colour });
      const [left, top] = [plot.area.right + 0.5 * plot.em, plot.area.top + (0.6 + 1.1 * curve) * plot.em];
      if (curves.length > 1) plot.text(name, left, top, { colour, align: "left", size: 0.8 });
    });
    const index = plot.cursor ? binAt(x.edges, plot.cursor.x) : -1;
    if (index < 0 || index >= along.size) return null;
    plot.clipped(() => plot.vertical(plot.x.pixel(x.centres[index]), palette.muted));
    const readings = curves.map(({ name, at, errorAt }) => [name, withSigma(at(index), errorAt(index), array.unit)]);
    return [[x.name, withSigma(x.centres[index], NaN, x.unit)], ...readings];
  }

  /** Further dimensions lie one above the other. */
  #drawImage(plot, view) {
    const { array, dimensions } = view;
    const x = axisOf(dimensions.at(-1));
    const [columns, rows] = [x.centres.length, array.values.length / x.centres.length];
    const stacked = { name: dimensions.slice(0, -1).map(({ name }) => name).join(" × "), size: rows };
    const y = axisOf(dimensions.length === 2 ? dimensions[0] : stacked);
    view.floats ??= asFloats(array);
    this.#heatmap.paint({ values: view.floats, rows, columns, log: preferences.resultLog, subject: view });
    plot.setScales(extent(x.edges), { ...extent(y.edges), downwards: y.whole });
    this.#heatmap.draw(plot, x.edges, extent(y.edges).range);
    this.#heatmap.drawColourBar(plot, withUnitInBrackets(array.name, array.unit));
    drawAxes(plot, x, y);
    if (!plot.cursor) return null;
    const [column, row] = [binAt(x.edges, plot.cursor.x), binAt(y.edges, plot.cursor.y)];
    if (column < 0 || column >= columns || row < 0 || row >= rows) return null;
    const cell = row * columns + column;
    return [
      [x.name, withSigma(x.centres[column], NaN, x.unit)],
      [y.name, withSigma(y.centres[row], NaN, y.unit)],
      [array.name, withSigma(view.floats[cell], Number(view.sigma?.values[cell]), array.unit)],
    ];
  }
}
