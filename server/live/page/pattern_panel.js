// The 1D pattern of the newest frame or a past one, with its errors and the curves that are overlaid.

import { drawAxes, extentOf } from "./axes.js";
import { calibrantNames, formula } from "./calibrants.js";
import { palette } from "./colours.js";
import { drawBand, drawDot, drawLine, widen } from "./curve.js";
import { element, setOptions, setPressed } from "./dom.js";
import { count, significant } from "./format.js";
import { drawLegend, drawOverlaid, OverlaidCurves } from "./overlaid_curves.js";
import { describeFrame, Panel, valueOrEmpty } from "./panel.js";
import { PastBar } from "./past_bar.js";
import { drawRings } from "./pattern_marks.js";
import { Plot } from "./plot.js";
import { bindToggle, prefer, preferences } from "./preferences.js";
import { binAt, edgesOf, SteadyRange } from "./scale.js";
import { axisLabel, readPosition } from "./units.js";

/** A `newest/` message as a curve; null if it holds none. */
export function curveOf(message) {
  const intensity = message?.arrays.get("intensity");
  const axis = intensity?.dims.length === 2 && message.arrays.get(intensity.dims[1]);
  if (!axis) return null;
  return { message, unit: axis.unit, x: axis.values, y: intensity.values, sigma: message.arrays.get("sigma")?.values };
}

export class PatternPanel extends Panel {
  /** Replaces the caption while it is set. */
  hint = "";
  /** Functions that give further topics for what others draw on it. */
  moreTopics = new Set();
  #overlaid;
  #pastBar;
  #range = new SteadyRange();

  constructor(model, positionZoom) {
    super("pattern", model);
    this.#pastBar = new PastBar(model);
    this.#overlaid = new OverlaidCurves(model, () => this.refresh());
    this.section.append(element("div", { className: "strips" }, this.#pastBar.element, this.#overlaid.element));
    this.plot = new Plot(this.section, "The newest pattern", (plot) => this.#draw(plot));
    this.plot.useZoom("x", positionZoom);
    bindToggle(this.control("log"), "patternLog");
    bindToggle(this.control("logX"), "positionLog");
    this.control("reduction").onchange = ({ target }) => prefer("pattern", target.value);
    this.control("calibrant").onchange = ({ target }) => prefer("calibrant", target.value);
    this.control("reference").onclick = () => {
      if (this.#overlaid.has(this.curve)) this.#overlaid.remove(this.curve);
      else this.#overlaid.add(this.curve);
    };
    model.onOverlay = () => this.#overlaid.add(this.curve);
    this.plot.table = () => this.#table();
    this.plot.fileName = () => {
      const { name, series, arrays } = this.curve.message;
      return `${name}_series${series}_frame${arrays.get("frame")?.values[0]}`;
    };
  }

  get topics() {
    return this.model.patternName ? [this.#topic, ...[...this.moreTopics].flatMap((more) => more())] : [];
  }

  get #topic() {
    return this.model.patternName && `newest/${this.model.patternName}`;
  }

  get curve() {
    return curveOf(this.model.get(this.#topic));
  }

  refresh() {
    const { curve, model } = this;
    const names = model.namesWith(1);
    setOptions(this.control("reduction"), names, model.patternName);
    this.control("reduction").hidden = names.length < 2;
    const calibrants = ["", ...calibrantNames];
    setOptions(this.control("calibrant"), calibrants, preferences.calibrant, (name) => formula(name) || "No calibrant");
    this.control("reference").disabled = !curve;
    setPressed(this.control("reference"), this.#overlaid.has(curve));
    this.#pastBar.refresh();
    const about = curve
      ? `${model.ageOf(curve.message)}${describeFrame(curve.message)} · ${count(curve.x.length)} bins`
      : "";
    this.setCaption(this.hint || about);
    if (curve) {
      this.plot.zoom.x.keepFor(curve.unit);
      this.plot.zoom.y.keepFor(`${model.patternName} ${curve.unit}`);
    }
    super.refresh();
  }

  #draw(plot) {
    const { curve, model } = this;
    if (!curve) {
      const none = model.overview.reductions.length > 0 && !model.patternName;
      const usual = none ? "No reduction is a 1D pattern" : "Waiting for the first pattern";
      plot.message(model.whyAbsent(this.#topic) ?? usual);
      return null;
    }
    const { x, y, sigma, unit } = curve;
    const log = preferences.patternLog;
    const edges = edgesOf(x);
    const position = extentOf(edges, preferences.positionLog);
    const [low, high] = plot.zoom.x.range ?? position.range;
    const within = { first: Math.max(0, binAt(edges, low)), end: Math.min(x.length, binAt(edges, high) + 1) };
    const points = {
      first: Math.max(0, within.first - 1),
      end: Math.min(x.length, within.end + 1),
      xAt: (bin) => x[bin],
    };
    const overlaid = this.#overlaid.beside(curve);

    const extent = widen([Infinity, -Infinity], within, (bin) => y[bin], log);
    for (const one of overlaid) {
      const shownAt = (bin) => (one.x[bin] >= low && one.x[bin] <= high ? one.y[bin] : NaN);
      widen(extent, { first: 0, end: one.x.length }, shownAt, log);
    }
    plot.setScales(position, { range: this.#range.follow(extent, { subject: model.patternName, log }), log });
    const isAbsolute = curve.message.arrays.get("intensity").unit === "1/cm";
    const label = `intensity${sigma ? " ± σ" : ""}${isAbsolute ? " (cm⁻¹)" : ""}`;
    drawAxes(plot, { label: axisLabel(unit) }, { label }, { grid: true });
    drawRings(plot, unit, model.beamOf(curve.message));
    drawOverlaid(plot, overlaid);
    if (sigma) {
      drawBand(plot, points, (bin) => y[bin] - sigma[bin], (bin) => y[bin] + sigma[bin], `${palette.accent}55`);
    }
    drawLine(plot, points, (bin) => y[bin], { colour: palette.accent, wash: true });
    if (overlaid.length > 0) {
      const label = `series ${curve.message.series} · ${describeFrame(curve.message)}`;
      const others = overlaid.filter((one) => one.label !== label);
      drawLegend(plot, [{ label, colour: palette.accent }, ...others]);
    }
    return this.#read(plot, curve, edges);
  }

  /** Each curve has its own positions, since the bins may have changed between them. */
  #table() {
    const { curve } = this;
    const unit = curve.message.arrays.get("intensity").unit;
    const titles = [axisLabel(curve.unit), ...["intensity", "sigma"].map((name) => unit ? `${name} (${unit})` : name)];
    const columns = [curve, ...this.#overlaid.beside(curve)].flatMap(({ x, y, sigma, label }) =>
      [x, y, sigma].flatMap((values, part) => {
        return values ? { values, title: label ? `${titles[part]} of ${label}` : titles[part] } : [];
      })
    );
    const length = Math.max(...columns.map(({ values }) => values.length));
    return {
      columns: columns.map(({ title }) => title),
      rows: Array.from({ length }, (_, bin) => columns.map(({ values }) => values[bin])),
    };
  }

  #read(plot, { message, x, y, sigma, unit }, edges) {
    const bin = plot.cursor ? binAt(edges, plot.cursor.x) : -1;
    if (bin < 0 || bin >= x.length) return null;
    plot.clipped(() => plot.vertical(plot.x.pixel(x[bin]), palette.muted));
    drawDot(plot, x[bin], y[bin], palette.text);
    const error = sigma && Number.isFinite(sigma[bin]) ? ` ± ${significant(sigma[bin], 2)}` : "";
    return [...readPosition(x[bin], unit, this.model.beamOf(message)), ["I", valueOrEmpty(y[bin]) + error]];
  }
}
