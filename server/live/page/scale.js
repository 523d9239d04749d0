// From data to pixels and back, and where an axis has its ticks.

import { count, powerOfTen, trueMinus } from "./format.js";

export class Scale {
  /** `from` and `to` are the pixels of `low` and `high`. */
  constructor([low, high], [from, to], log = false) {
    Object.assign(this, { low, high, from, to, log });
    this.start = log ? Math.log(low) : low;
    this.slope = (to - from) / ((log ? Math.log(high) : high) - this.start);
  }

  pixel(value) {
    return this.from + ((this.log ? Math.log(value) : value) - this.start) * this.slope;
  }

  value(pixel) {
    const straight = this.start + (pixel - this.from) / this.slope;
    return this.log ? Math.exp(straight) : straight;
  }

  /** The values at two pixels, the lower first. */
  between(one, other) {
    return [this.value(one), this.value(other)].sort((a, b) => a - b);
  }

  /** Round values about `spacing` pixels apart, each with a `label` that is empty for a minor tick. */
  ticks(spacing, whole = false) {
    const wanted = Math.max(3, Math.abs(this.to - this.from) / spacing);
    if (!Number.isFinite(this.slope) || this.slope === 0) return [];
    return this.log && this.high / this.low > 8 ? decadeTicks(this, wanted) : evenTicks(this, wanted, whole);
  }
}

function evenTicks({ low, high }, wanted, whole) {
  const rough = Math.max((high - low) / wanted, whole ? 1 : 0);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * 1.4 * decade >= rough);
  const largest = Math.max(Math.abs(low), Math.abs(high));
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.min(100, Math.floor(high / step + 1e-9) - first + 1) }, (_, index) => {
    const value = (first + index) * step;
    return { value, label: whole && largest < 1e4 ? count(value) : tickLabel(value, step, largest) };
  });
}

function tickLabel(value, step, largest) {
  if (value === 0) return "0";
  const fixed = (exponent) => {
    const decimals = Math.min(20, Math.max(0, exponent - Math.floor(Math.log10(step) + 1e-9)));
    return trueMinus((value / 10 ** exponent).toFixed(decimals));
  };
  const exponent = Math.floor(Math.log10(largest));
  if (exponent >= 12 || exponent < -3) return `${fixed(exponent)}e${trueMinus(String(exponent))}`;
  const thousands = exponent < 4 ? 0 : Math.floor(exponent / 3);
  return fixed(3 * thousands) + ["", "k", "M", "G"][thousands];
}

function decadeTicks({ low, high }, wanted) {
  const decades = Math.log10(high / low);
  const every = Math.ceil(decades / (1.5 * wanted));
  const named = wanted / decades > 2 ? [1, 2, 5] : decades < 2 ? [1, 3] : [1];
  const ticks = [];
  for (let exponent = Math.floor(Math.log10(low)); exponent <= Math.log10(high); exponent++) {
    for (let digit = 1; digit < (every > 1 ? 2 : 10); digit++) {
      const value = Number(`${digit}e${exponent}`);
      if (value < low || value > high) continue;
      const plain = low >= 1e-4 && high < 1e5;
      const label = plain ? String(value) : (digit > 1 ? `${digit}×` : "") + powerOfTen(exponent);
      ticks.push({ value, label: named.includes(digit) && exponent % every === 0 ? label : "" });
    }
  }
  return ticks;
}

/** The edges of bins with these centres, which need not be evenly spaced. */
export function edgesOf(centres) {
  const last = centres.length - 1;
  if (last === 0) return Float64Array.of(centres[0] - 0.5, centres[0] + 0.5);
  const edges = new Float64Array(last + 2);
  for (let index = 1; index <= last; index++) edges[index] = (centres[index - 1] + centres[index]) / 2;
  edges[0] = 2 * centres[0] - edges[1];
  edges[last + 1] = 2 * centres[last] - edges[last];
  return edges;
}

/** The bin that holds a value: −1 below the first edge, and the number of bins beyond the last. */
export function binAt(edges, value) {
  let [low, high] = [0, edges.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (edges[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** An automatic range that stands still while the data only jitter. */
export class SteadyRange {
  #range = null;
  #subject = null;

  /** Has a `margin` around the data, as a share of their span. Starts afresh when `subject` or `log` changes. */
  follow([least, most], { subject, log = false, margin = 0.08 }) {
    const [there, back] = log ? [Math.log, Math.exp] : [Number, Number];
    const [low, high] = least <= most ? [there(least), there(most)] : [0, 1];
    const span = high - low > Math.abs(high) * 1e-12 ? high - low : Math.abs(high) * 0.1 || 1;
    const near = (gap) => gap >= (margin > 0 ? 0 : -0.06 * span) && gap <= (2 * margin + 0.06) * span;
    const kept = this.#subject === `${log} ${subject}` && near(low - this.#range[0]) && near(this.#range[1] - high);
    if (!kept) this.#range = [low - margin * span, Math.max(high + margin * span, low + span * (1 - margin))];
    this.#subject = `${log} ${subject}`;
    return this.#range.map((end) => back(end));
  }
}
