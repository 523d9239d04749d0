// The series so far, a pattern to a row, with the newest at the top.

import { drawAxes, extentOf } from "./axes.js";
import { colourMapNames, palette } from "./colours.js";
import { widen } from "./curve.js";
import { setOptions } from "./dom.js";
import { count, withUnit } from "./format.js";
import { Heatmap } from "./heatmap.js";
import { Panel, valueOrEmpty } from "./panel.js";
import { Plot } from "./plot.js";
import { bindToggle, prefer, preferences } from "./preferences.js";
import { binAt, edgesOf } from "./scale.js";
import { StretchTool } from "./stretch_tool.js";
import { targetInWaterfall } from "./telling_frame.js";
import { axisLabel, readPosition } from "./units.js";

export class WaterfallPanel extends Panel {
  #heatmap = new Heatmap();

  constructor(model, positionZoom) {
    super("waterfall", model);
    this.plot = new Plot(this.section, "The patterns of the series", (plot) => this.#draw(plot));
    this.plot.useZoom("x", positionZoom);
    bindToggle(this.control("log"), "waterfallLog");
    const capitalised = (name) => name[0].toUpperCase() + name.slice(1);
    setOptions(this.control("colours"), colourMapNames, preferences.colours, capitalised);
    this.control("colours").onchange = ({ target }) => prefer("colours", target.value);
    this.plot.onClick = (cursor, click) => {
      const edges = edgesOf(this.history.axis.values);
      model.goTo(targetInWaterfall(this.plot, this.history, cursor, (position) => binAt(edges, position)), click);
    };
    this.plot.table = () => this.#table();
    this.plot.fileName = () => `${model.patternName}_series${this.history.series}_waterfall`;
    this.stretch = new StretchTool(this);
  }

  get topics() {
    return this.model.patternName ? [`waterfall/${this.model.patternName}`] : [];
  }

  get history() {
    const history = this.model.get(this.topics[0]);
    return history?.axis && history.rows > 0 ? history : null;
  }

  refresh() {
    const history = this.history;
    if (history) {
      const joined = history.stride > 1 ? ` of ${count(history.stride)} ${history.label}s each` : "";
      const rows = `${count(history.rows)} ${history.rows === 1 ? "row" : "rows"}`;
      this.setCaption(this.model.ageOf(history) + rows + joined);
      this.plot.zoom.y.keepFor(history.run);
    } else {
      this.setCaption("");
    }
    if (history?.stride > 1 && !this.model.paused) this.plot.invalidateLater();
    else super.refresh();
  }

  #table() {
    const { rows, width, axis, values, frame, time, stride, bins, label } = this.history;
    const joined = [[stride, label], [Math.ceil(bins / width), "bin"]].filter(([many]) => many > 1);
    const among = joined.map(([many, noun]) => `${many} ${noun}s`).join(" and ");
    const what = among ? `highest of ${among} at` : "intensity at";
    const titles = Array.from(axis.values, (position) => `${what} ${axisLabel(axis.unit)} = ${position}`);
    const line = (_, row) => [frame[row], time[row], ...values.subarray(row * width, (row + 1) * width)];
    return {
      columns: [stride > 1 ? "first frame" : "frame", "time (s)", ...titles],
      rows: Array.from({ length: rows }, line).filter(([first]) => !Number.isNaN(first)),
    };
  }

  /** Beside the picture, where it hides nothing of the row. */
  #markPast(plot, history) {
    const { past } = this.model;
    if (past?.run !== history.run) return;
    const { area, em, context } = plot;
    const y = plot.y.pixel(history.positionOf(past.frame));
    if (!(y >= area.top && y <= area.bottom)) return;
    context.fillStyle = palette.reference;
    for (const [tip, away] of [[area.left, -1], [area.right, 1]]) {
      context.beginPath();
      context.moveTo(tip, y);
      for (const side of [-1, 1]) context.lineTo(tip + away * 0.6 * em, y + side * 0.35 * em);
      context.fill();
    }
  }

  #draw(plot) {
    const history = this.history;
    if (!history) {
      plot.message("The series will build up here");
      return null;
    }
    const { rows, width: columns, axis, version, lowest } = history;
    const edges = edgesOf(axis.values);
    const values = history.values.subarray(0, rows * columns);
    const log = preferences.waterfallLog;
    this.#heatmap.paint({ values, lowest, rows, columns, log, subject: history, version });
    plot.setScales(extentOf(edges, preferences.positionLog), { range: history.extent });
    this.#heatmap.draw(plot, edges, history.extent);
    this.#heatmap.drawColourBar(plot, "intensity");
    drawAxes(plot, { label: axisLabel(axis.unit) }, { label: history.label, whole: true });
    this.#markPast(plot, history);

    if (!plot.cursor) return null;
    const [column, row] = [binAt(edges, plot.cursor.x), history.rowAt(plot.cursor.y)];
    if (column < 0 || column >= columns || row < 0) return null;
    const [first, end] = this.#heatmap.rowsDrawnWith(row);
    const reduced = history.frame.subarray(first, end).findIndex((frame) => !Number.isNaN(frame));
    if (reduced < 0) return [["frame", `${count(plot.cursor.y)} was not reduced`]];
    const drawn = { first, end };
    const [least] = widen([Infinity, -Infinity], drawn, (one) => lowest[one * columns + column]);
    const [, most] = widen([Infinity, -Infinity], drawn, (one) => values[one * columns + column]);
    const joined = (end - first) * history.stride;
    const range = least < most ? `${withUnit(least, "")} to ` : "";
    return [
      ["frame", count(history.frame[first + reduced])],
      ...(joined > 1 ? [["joins", `${count(joined)} ${history.label}s`]] : []),
      ["time", withUnit(history.time[first + reduced], "s")],
      ...readPosition(axis.values[column], axis.unit, this.model.beam),
      ["I", range + valueOrEmpty(least <= most ? most : NaN)],
    ];
  }
}
