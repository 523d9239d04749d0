// A fit's results: its curve over the pattern, and its numbers.

import { palette } from "./colours.js";
import { drawLine } from "./curve.js";
import { significant } from "./format.js";
import { readNumber } from "./numbers.js";

/** The model that the manual states, at the numbers of a message. */
function modelOf({ arrays }) {
  const [centre, width, area, eta, baseline, [low], [high]] = [
    "centre",
    "width",
    "area",
    "eta",
    "baseline",
    "window_low",
    "window_high",
  ].map((name) => arrays.get(name)?.values ?? [NaN]);
  const peak = (index) => (x) => {
    const square = ((2 * (x - centre[index])) / width[index]) ** 2;
    const [lorentzian, gaussian] = [1 / (Math.PI * (1 + square)), Math.sqrt(Math.LN2 / Math.PI) * 2 ** -square];
    return ((2 * area[index]) / width[index]) * (eta[index] * lorentzian + (1 - eta[index]) * gaussian);
  };
  return {
    low,
    high,
    peaks: [...centre.keys()].filter((index) => Number.isFinite(centre[index])).map(peak),
    baseline: (x) => baseline.reduceRight((sum, term) => sum * ((2 * x - low - high) / (high - low)) + term, 0),
  };
}

export function drawFit(plot, message) {
  const { low, high, peaks, baseline } = modelOf(message);
  const [from, to] = [Math.max(low, plot.x.low), Math.min(high, plot.x.high)];
  const steps = Math.ceil(Math.min(2000, Math.abs(plot.x.pixel(to) - plot.x.pixel(from))));
  if (peaks.length === 0 || !(from < to && steps > 0)) return;
  const xAt = (step) => from + ((to - from) * step) / steps;
  const draw = (some, style) => {
    const yAt = (step) => some.reduce((sum, peak) => sum + peak(xAt(step)), baseline(xAt(step)));
    drawLine(plot, { first: 0, end: steps + 1, xAt }, yAt, style);
  };
  const thin = { colour: `${palette.peak}90`, width: 0.07 };
  draw([], thin);
  if (peaks.length > 1) { for (const peak of peaks) draw([peak], thin); }
  draw(peaks, { colour: palette.peak, width: 0.13 });
}

export function chi2Text({ arrays }) {
  const [chi2] = arrays.get("chi2").values;
  return Number.isFinite(chi2) ? `χ² ${significant(chi2, 3)}` : "";
}

const readPeak = (message, peak) =>
  ["centre", "width", "area"].map((name) => `${name} ${readNumber(message, name, peak)}`);

/** Of a `peak` reduction, which has no model. */
export const describeMoments = (message) => [[...readPeak(message, 0), ""]];

/** A row of texts for each peak. `why` gives the words for a number in `failure`. */
export function describeFit(message, why) {
  return Array.from(message.arrays.get("failure").values, (failure, peak) => {
    if (failure !== 0) return [`No peak: ${why(failure)}`];
    return [...readPeak(message, peak), peak === 0 ? chi2Text(message) : ""];
  });
}
