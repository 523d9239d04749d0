// The newest 1D pattern, with its errors and a reference.

import { drawAxes, extentOf } from "./axes.js";
import { calibrantNames, formula } from "./calibrants.js";
import { palette } from "./colours.js";
import { drawBand, drawDot, drawLine, widen } from "./curve.js";
import { setOptions, setPressed } from "./dom.js";
import { count, significant } from "./format.js";
import { describeFrame, Panel, valueOrEmpty } from "./panel.js";
import { drawPeakWindows, drawRings } from "./pattern_marks.js";
import { Plot } from "./plot.js";
import { bindToggle, prefer, preferences } from "./preferences.js";
import { binAt, edgesOf, SteadyRange } from "./scale.js";
import { axisLabel, convert, readPosition, unitOf } from "./units.js";

/** A `newest/` message as a curve; null if it holds none. */
export function curveOf(message) {
  const intensity = message?.arrays.get("intensity");
  const axis = intensity?.dims.length === 2 && message.arrays.get(intensity.dims[1]);
  if (!axis) return null;
  return { message, unit: axis.unit, x: axis.values, y: intensity.values, sigma: message.arrays.get("sigma")?.values };
}

export class PatternPanel extends Panel {
  #reference = null;
  #range = new SteadyRange();

  /** `onWindow` gets the range that was dragged to be tracked, and its unit. */
  constructor(model, positionZoom, onWindow) {
    super("pattern", model);
    this.onWindow = onWindow;
    this.plot = new Plot(this.section, "The newest pattern", (plot) => this.#draw(plot));
    this.plot.useZoom("x", positionZoom);
    bindToggle(this.control("log"), "patternLog");
    bindToggle(this.control("logX"), "positionLog");
    this.control("reduction").onchange = ({ target }) => prefer("pattern", target.value);
    this.control("calibrant").onchange = ({ target }) => prefer("calibrant", target.value);
    this.control("track").onclick = () => this.#setTracking(!this.plot.onWindow);
    this.control("reference").onclick = ({ target }) => {
      this.#reference = this.#reference ? null : this.curve;
      setPressed(target, this.#reference !== null);
      this.refresh();
    };
    addEventListener("keydown", ({ key }) => key === "Escape" && this.#setTracking(false));
  }

  get topics() {
    return this.model.patternName ? [`newest/${this.model.patternName}`] : [];
  }

  get curve() {
    return curveOf(this.model.get(this.topics[0]));
  }

  refresh() {
    const { curve, model } = this;
    const names = model.namesWith(1);
    setOptions(this.control("reduction"), names, model.patternName);
    this.control("reduction").hidden = names.length < 2;
    const calibrants = ["", ...calibrantNames];
    setOptions(this.control("calibrant"), calibrants, preferences.calibrant, (name) => formula(name) || "No calibrant");
    this.control("reference").disabled = !curve && !this.#reference;
    this.control("track").disabled = !curve || !unitOf(curve.unit).toQ;
    const about = curve
      ? `${model.ageOf(curve.message)}${describeFrame(curve.message)} · ${count(curve.x.length)} bins`
      : "";
    this.setCaption(this.plot.onWindow ? "Drag across one peak, with background on both sides" : about);
    if (curve) this.plot.zoom.x.keepFor(curve.unit);
    this.plot.zoom.y.keepFor(`${model.patternName} ${curve?.unit}`);
    super.refresh();
  }

  #setTracking(on) {
    const track = (range) => {
      this.#setTracking(false);
      this.onWindow(range, this.curve.unit);
    };
    this.plot.onWindow = on ? track : null;
    setPressed(this.control("track"), on);
    this.refresh();
  }

  #draw(plot) {
    const { curve, model } = this;
    if (!curve) {
      const none = model.overview.reductions.length > 0 && !model.patternName;
      plot.message(none ? "No reduction is a 1D pattern" : "Waiting for the first pattern");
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
    const reference = this.#referenceIn(unit, low, high);

    const extent = widen([Infinity, -Infinity], within, (bin) => y[bin], log);
    if (reference) widen(extent, reference, reference.shownAt, log);
    plot.setScales(position, { range: this.#range.follow(extent, { subject: model.patternName, log }), log });
    drawAxes(plot, { label: axisLabel(unit) }, { label: sigma ? "intensity ± σ" : "intensity" }, { grid: true });
    drawPeakWindows(plot, unit, model);
    drawRings(plot, unit, model.beamOf(curve.message));
    if (reference) this.#drawReference(plot, reference);
    if (sigma) {
      drawBand(plot, points, (bin) => y[bin] - sigma[bin], (bin) => y[bin] + sigma[bin], `${palette.accent}55`);
    }
    drawLine(plot, points, (bin) => y[bin], { colour: palette.accent, wash: true });
    return this.#read(plot, curve, edges);
  }

  /** The reference follows a change of unit. */
  #referenceIn(unit, low, high) {
    if (!this.#reference) return null;
    const { y, unit: own } = this.#reference;
    const beam = this.model.beamOf(this.#reference.message);
    const x = this.#reference.x.map((position) => convert(position, own, unit, beam));
    const shownAt = (bin) => (x[bin] >= low && x[bin] <= high ? y[bin] : NaN);
    return { first: 0, end: x.length, xAt: (bin) => x[bin], yAt: (bin) => y[bin], shownAt };
  }

  #drawReference(plot, reference) {
    const { message } = this.#reference;
    drawLine(plot, reference, reference.yAt, { colour: `${palette.reference}cc`, width: 0.09 });
    const label = `reference: series ${message.series}, ${describeFrame(message)}`;
    const { area, em } = plot;
    plot.text(label, area.right - 0.5 * em, area.top + 1.9 * em, {
      align: "right",
      colour: palette.reference,
      size: 0.8,
    });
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
