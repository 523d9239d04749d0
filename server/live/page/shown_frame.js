// The frame that the detector's panel shows, and what the service is asked about it: a finer window, and single pixels.
// All that is shown at one time is of the same frame.

import { readMessage } from "./api.js";

const holdMilliseconds = 500;
const retryMilliseconds = 1000;
/** Around what is seen, as a share of it, so that a small move needs no new window. */
const windowMargin = 0.1;

const ask = (what, { picture }, more = {}) =>
  readMessage(`api/live/picture/${what}?${new URLSearchParams({ picture, ...more })}`);

const askForWindow = (of, { top, left, bottom, right, factor }) =>
  ask("window", of, { top, left, rows: bottom - top, columns: right - left, factor });

const isCurrent = (message, of) => message?.picture === of.picture && message.edition >= of.edition;

export function covers(outer, inner) {
  return outer.top <= inner.top && outer.left <= inner.left && outer.bottom >= inner.bottom &&
    outer.right >= inner.right;
}

/** A far larger window would set the colours by what is not seen. */
function suits(window, view) {
  const isClose = window.right - window.left <= 3 * (view.right - view.left + view.factor);
  return window.factor === view.factor && covers(window, view) && isClose;
}

/** On a fixed grid, so that squares stay the same while the view is moved. */
function withMargin({ top, left, bottom, right, factor }, { rows, columns }) {
  const widen = (low, high, size) => [
    Math.max(0, Math.floor((low - windowMargin * (high - low)) / factor) * factor),
    Math.min(size, Math.ceil((high + windowMargin * (high - low)) / factor) * factor),
  ];
  [[top, bottom], [left, right]] = [widen(top, bottom, rows), widen(left, right, columns)];
  return { top, left, bottom, right, factor };
}

export class ShownFrame {
  /** The binned frame, and a finer window of it or null. */
  whole = null;
  detail = null;
  /** Why there is no finer window; empty if nothing is wrong. */
  trouble = "";
  /** The frame of a pause with the settings that came after it. */
  #redrawn = null;
  #wanted = null;
  #fetching = false;
  #holding = false;
  #pixel = null;
  #probing = false;

  constructor(model, onChange) {
    this.model = model;
    this.onChange = onChange;
  }

  get #newest() {
    const preview = this.model.get("preview") ?? null;
    return preview && isCurrent(this.#redrawn, preview) ? this.#redrawn : preview;
  }

  /** Whether the window is the one for the view. */
  get settled() {
    const [newest, wanted, { detail }] = [this.#newest, this.#wanted, this];
    return !newest || !wanted || (isCurrent(detail, newest) && suits(detail, wanted));
  }

  /** `view` is the part that is seen and the `factor` that it needs, or null if the binned frame will do. */
  want(view) {
    this.#wanted = view;
    if (!view) this.trouble = "";
    this.#fetchWindow();
  }

  /** After the model has changed. While zoomed in, a new frame is shown only once its window is there. */
  update() {
    const newest = this.#newest;
    const sameShape = newest?.rows === this.whole?.rows && newest?.columns === this.whole?.columns;
    if (!newest || !sameShape) this.#wanted = null;
    if (newest !== this.whole && (!this.#wanted || this.trouble)) [this.whole, this.detail] = [newest, null];
    if (newest && isCurrent(this.detail, newest)) this.whole = newest;
    this.#fetchWindow();
    this.#hold();
  }

  async #fetchWindow() {
    if (this.#fetching || this.settled) return;
    this.#fetching = true;
    const newest = this.#newest;
    try {
      const detail = await askForWindow(newest, withMargin(this.#wanted, newest));
      Object.assign(this, { whole: newest, detail, trouble: "" });
    } catch (error) {
      this.trouble = error.message;
      this.onChange();
      await new Promise((resolve) => setTimeout(resolve, retryMilliseconds));
    }
    this.#fetching = false;
    this.onChange();
  }

  /** Asking makes the service keep the frame of a pause, and tells of a new mask or calibration. */
  async #hold() {
    if (this.#holding) return;
    this.#holding = true;
    while (this.model.paused && this.#newest) {
      const held = this.#newest;
      try {
        if ((await ask("edition", held)).edition > held.edition) {
          const window = await askForWindow(held, held);
          const spots = [...held.arrays].filter(([name]) => name === "spots");
          this.#redrawn = { ...held, ...window, arrays: new Map([...spots, ...window.arrays]) };
          this.onChange();
        }
      } catch {
        // The picture stays, and a zoom or the cursor says that its pixels are gone.
      }
      await new Promise((resolve) => setTimeout(resolve, holdMilliseconds));
    }
    this.#holding = false;
  }

  /**
   * The service's latest answer about a pixel, or null. Until the next comes that may be another pixel, which it
   * names, or of the frame before while frames go on. It has `error` in place of a `value` if there is none.
   */
  pixelAt(column, row) {
    const [known, { whole }] = [this.#pixel, this];
    const stale = !isCurrent(known, whole);
    if (!this.#probing && (stale || known.column !== column || known.row !== row)) this.#probe(whole, { column, row });
    return stale && this.model.paused ? null : known;
  }

  async #probe(of, place) {
    this.#probing = true;
    const failed = ({ message }) => ({ ...place, picture: of.picture, edition: of.edition, error: message });
    this.#pixel = await ask("pixel", of, place).catch(failed);
    this.#probing = false;
    this.onChange();
  }

  get probing() {
    return this.#probing;
  }

  forgetPixel() {
    this.#pixel = null;
  }
}
