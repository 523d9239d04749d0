// One number over the series: its mean in each row of the history, and its extremes as a band.

import { drawAxes } from "./axes.js";
import { palette } from "./colours.js";
import { drawBand, drawDot, drawLine, widen } from "./curve.js";
import { element, setText } from "./dom.js";
import { count, withUnit } from "./format.js";
import { Plot } from "./plot.js";
import { SteadyRange } from "./scale.js";
import { targetInTrend } from "./telling_frame.js";
import { unitOf } from "./units.js";

export class TrendChart {
  #range = new SteadyRange();
  #latest = element("b");

  /** `trend.read()` gives its `history` and `at(row, part)`, with parts 0 to 2 for least, mean and most; or null. */
  constructor(trend, frameZoom, model) {
    Object.assign(this, { trend, model });
    const heading = element("p", {}, element("span", {}, trend.title), this.#latest);
    this.element = element("div", { className: "chart" }, heading);
    this.plot = new Plot(this.element, trend.title, (plot) => this.#draw(plot));
    this.plot.margins = { left: 4.9, right: 1.2, top: 0.5, bottom: 1.9 };
    this.plot.useZoom("x", frameZoom);
    this.plot.onClick = (cursor, click) => {
      const data = trend.read();
      const column = data.history.names.indexOf(trend.key.slice(trend.key.indexOf("/") + 1));
      model.goTo(targetInTrend(this.plot, data, cursor, column), click);
    };
    this.plot.table = () => this.#table();
    this.plot.fileName = () => `${trend.key.replaceAll(/[/ ]/g, "_")}_series${trend.read().history.series}`;
  }

  #table() {
    const { history: { rows, stride, frame, time }, at } = this.trend.read();
    const { symbol } = unitOf(this.trend.unit);
    const title = symbol ? `${this.trend.title} (${symbol})` : this.trend.title;
    // Even a single frame has several numbers in the sectors of a cake.
    const all = Array.from({ length: rows }, (_, row) => row).filter((row) => !Number.isNaN(frame[row]));
    const spreads = stride > 1 || all.some((row) => at(row, 0) < at(row, 2));
    const titles = spreads ? ["least", "mean", "most"].map((part) => `${part} ${title}`) : [title];
    return {
      columns: [stride > 1 ? `first frame of ${stride}` : "frame", "time (s)", ...titles],
      rows: all.map((row) => [frame[row], time[row], ...(spreads ? [0, 1, 2] : [1]).map((part) => at(row, part))]),
    };
  }

  /** The number that heads the chart: the past frame's if it has a point of its own, or else the last. */
  #headline({ history, at }) {
    const past = this.model.past;
    const row = past ? history.rowAt(history.positionOf(past.frame)) : history.rows - 1;
    if (row < 0 || (past && (past.run !== history.run || history.stride > 1))) return "";
    return withUnit(at(row, 1), unitOf(this.trend.unit).symbol);
  }

  refresh() {
    const data = this.trend.read();
    setText(this.#latest, data ? this.#headline(data) : "");
    if (data?.history.stride > 1 && !this.model.paused) this.plot.invalidateLater();
    else this.plot.invalidate();
  }

  #draw(plot) {
    const data = this.trend.read();
    if (!data || data.history.rows === 0) return null;
    const { history, at } = data;
    const { symbol } = unitOf(this.trend.unit);
    const [least, mean, most] = [0, 1, 2].map((part) => (row) => at(row, part));
    const points = { first: 0, end: history.rows, xAt: (row) => history.middleOf(row) };

    plot.zoom.x.keepFor(history.run);
    plot.zoom.y.keepFor(history.run);
    const extent = widen(widen([Infinity, -Infinity], points, least), points, most);
    plot.setScales({ range: history.extent }, { range: this.#range.follow(extent, { subject: history.run }) });
    drawAxes(plot, { whole: true }, {}, { grid: true });
    plot.text(history.label, plot.area.left - 1.2 * plot.em, plot.area.bottom + 1.1 * plot.em, { align: "right" });
    const colour = this.trend.ofPeak ? palette.peak : palette.accent;
    if (history.stride > 1) {
      drawBand(plot, points, least, most, `${colour}44`);
      // A spike in one row has next to no area.
      for (const edge of [least, most]) drawLine(plot, points, edge, { colour: `${colour}aa`, width: 0.08 });
    }
    const past = this.model.past;
    if (past?.run === history.run) {
      plot.clipped(() => plot.vertical(plot.x.pixel(history.positionOf(past.frame)), palette.reference));
    }
    drawLine(plot, points, mean, { colour });
    drawDot(plot, history.middleOf(history.rows - 1), mean(history.rows - 1), colour);

    const row = plot.cursor ? history.rowAt(plot.cursor.x) : -1;
    if (row < 0 || Number.isNaN(history.frame[row])) return null;
    plot.clipped(() => plot.vertical(plot.x.pixel(history.middleOf(row)), palette.muted));
    const lines = [["frame", count(history.frame[row])], ["time", withUnit(history.time[row], "s")]];
    if (!(least(row) < most(row))) return [...lines, ["value", withUnit(mean(row), symbol)]];
    const spread = `${withUnit(least(row), "")} to ${withUnit(most(row), "")}`;
    return [...lines, ["mean", withUnit(mean(row), symbol)], ["range", spread]];
  }
}
