// The newest cake or grazing-incidence map. The panel is there only if a reduction makes one.

import { drawAxes, extentOf } from "./axes.js";
import { setOptions, setText } from "./dom.js";
import { Heatmap } from "./heatmap.js";
import { describeFrame, Panel, valueOrEmpty } from "./panel.js";
import { Plot } from "./plot.js";
import { bindToggle, prefer, preferences } from "./preferences.js";
import { binAt, edgesOf } from "./scale.js";
import { axisLabel, readPosition, unitOf } from "./units.js";

export class CakePanel extends Panel {
  #heatmap = new Heatmap();

  constructor(model) {
    super("cake", model);
    this.plot = new Plot(this.section, "The newest cake", (plot) => this.#draw(plot));
    this.plot.table = () => this.#table();
    this.plot.fileName = () => {
      const { name, series, arrays } = this.cake.message;
      return `${name}_series${series}_frame${arrays.get("frame").values[0]}`;
    };
    bindToggle(this.control("log"), "cakeLog");
    this.control("reduction").onchange = ({ target }) => prefer("cake", target.value);
  }

  get topics() {
    return this.model.cakeName ? [`newest/${this.model.cakeName}`] : [];
  }

  get cake() {
    const message = this.model.get(this.topics[0]);
    const intensity = message?.arrays.get("intensity");
    if (intensity?.dims.length !== 3) return null;
    const [, rows, columns] = intensity.shape;
    // A result without axes is shown by index.
    const axis = (name, length) =>
      message.arrays.get(name) ?? { unit: name, values: Float64Array.from({ length }, (_, index) => index) };
    const [y, x] = [axis(intensity.dims[1], rows), axis(intensity.dims[2], columns)];
    return { message, values: intensity.values, rows, columns, x, y };
  }

  refresh() {
    const cake = this.cake;
    const names = this.model.namesWith(2);
    this.section.hidden = names.length === 0;
    if (this.section.hidden) this.section.classList.remove("enlarged");
    setOptions(this.control("reduction"), names, this.model.cakeName);
    this.control("reduction").hidden = names.length < 2;
    this.setCaption(cake ? this.model.ageOf(cake.message) + describeFrame(cake.message) : "");
    if (cake) {
      setText(this.section.querySelector("h2"), cake.message.arrays.has("azimuth") ? "Cake" : "Map");
      this.plot.zoom.x.keepFor(cake.x.unit);
      this.plot.zoom.y.keepFor(cake.y.unit);
    }
    super.refresh();
  }

  #table() {
    const { values, columns, x, y } = this.cake;
    const rowOf = (value, cell) => [x.values[cell % columns], y.values[Math.floor(cell / columns)], value];
    return { columns: [axisLabel(x.unit), axisLabel(y.unit), "intensity"], rows: Array.from(values, rowOf) };
  }

  #draw(plot) {
    const cake = this.cake;
    if (!cake) {
      plot.message(this.model.whyAbsent(this.topics[0]) ?? "Waiting for the first cake");
      return null;
    }
    const { message, values, rows, columns, x, y } = cake;
    const [xEdges, yEdges] = [edgesOf(x.values), edgesOf(y.values)];
    const vertical = extentOf(yEdges, false);
    this.#heatmap.paint({ values, rows, columns, log: preferences.cakeLog, subject: message });
    plot.setScales(extentOf(xEdges, preferences.positionLog && Boolean(unitOf(x.unit).toQ)), vertical);
    this.#heatmap.draw(plot, xEdges, vertical.range);
    this.#heatmap.drawColourBar(plot, "intensity");
    drawAxes(plot, { label: axisLabel(x.unit) }, { label: axisLabel(y.unit) });

    if (!plot.cursor) return null;
    const [column, row] = [binAt(xEdges, plot.cursor.x), binAt(yEdges, plot.cursor.y)];
    if (column < 0 || column >= columns || row < 0 || row >= rows) return null;
    return [
      ...readPosition(x.values[column], x.unit, this.model.beamOf(message)),
      ...readPosition(y.values[row], y.unit, this.model.beamOf(message)),
      ["I", valueOrEmpty(values[row * columns + column])],
    ];
  }
}
