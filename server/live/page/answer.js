// One fit or lattice of the shown pattern: which result goes with that, and its line under the plot.

import { readMessage } from "./api.js";
import { button, element, setOptions } from "./dom.js";
import { count } from "./format.js";
import { fillTable } from "./numbers.js";
import { describeFit, describeMoments } from "./peaks.js";
import { describeCell } from "./phases.js";

export const peakCounts = Array.from({ length: 16 }, (_, index) => String(index + 1));
export const peakCountLabel = (number) => (number === "1" ? "1 peak" : `${number} peaks`);

const frameOf = (message) => Number(message.arrays.get("frame").values[0]);
const retryMilliseconds = 300;
/** The service makes one fit at a time. */
let lastRequest = Promise.resolve();

export class Answer {
  /** A row of the reduction, or null. */
  message = null;
  #table = element("table");
  #peaks = element("select", { className: "needs-service" });
  /** The last that the service was asked to fit: its `key`, and the `message` or the `refusal`. */
  #asked = {};
  #busy = false;

  /** `amend` gets a patch of the reduction's table, and `onChange` hears of a result that comes by itself. */
  constructor(name, model, { amend, onChange }) {
    Object.assign(this, { name, model, onChange });
    this.#peaks.ariaLabel = `Peaks in ${name}`;
    this.#peaks.onchange = () => amend({ peaks: Number(this.#peaks.value) });
    const remove = button("×", () => amend(null), {
      className: "needs-service",
      ariaLabel: `Remove ${name}`,
      title: `Remove ${name}`,
    });
    const title = element("b", { title: name }, name);
    this.element = element("div", { className: "answer" }, title, this.#table, this.#peaks, remove);
  }

  get topics() {
    return [`newest/${this.name}`];
  }

  /** `pattern` is the message that is shown, if any. */
  show(reduction, pattern, revision) {
    this.reduction = reduction;
    const { kind, peaks } = reduction.settings;
    this.#peaks.hidden = kind !== "fit";
    if (kind === "fit" && document.activeElement !== this.#peaks) {
      setOptions(this.#peaks, peakCounts, String(peaks.length ?? peaks), peakCountLabel);
    }
    this.message = pattern ? this.#ownRow(pattern, revision) : null;
    if (pattern && kind !== "peak") this.message ??= this.#fitted(pattern);
    fillTable(this.#table, this.#rows(pattern));
  }

  #rows(pattern) {
    const { settings: { kind }, failures } = this.reduction;
    if (kind === "peak") {
      return this.message ? describeMoments(this.message) : [["It is tracked from the next frame on"]];
    }
    if (!pattern) return [["Waiting for a pattern"]];
    if (!this.message) {
      return [[this.model.overview.file ? "None is saved for this frame" : this.#asked.refusal ?? "…"]];
    }
    const rows = (kind === "fit" ? describeFit : describeCell)(
      this.message,
      (code) => failures?.[code] ?? `failure ${code}`,
    );
    // A few frames' lag is usual, and gone before it could be read.
    const lag = pattern.arrays.get("time").values[0] - this.message.arrays.get("time").values[0];
    return lag > 1 && this.model.progress.rate > 2
      ? [...rows, [`This is of frame ${count(frameOf(this.message))}`]]
      : rows;
  }

  /** What the reduction itself gave, unless that is of another frame or of settings that have changed since. */
  #ownRow(pattern, revision) {
    const { model } = this;
    const own = model.get(this.topics[0]);
    const used = model.overview.reductions.find(({ name }) => name === this.name)?.settings;
    // The reduction of an operator's results has none there.
    const isOutdated = used?.kind
      ? JSON.stringify(used) !== JSON.stringify(this.reduction.settings)
      : pattern.config < revision;
    if (!own || isOutdated || own.run !== pattern.run || own.config !== pattern.config) return null;
    const isCatchingUp = !model.paused && !model.past && !model.overview.series?.ended;
    return isCatchingUp || frameOf(own) === frameOf(pattern) ? own : null;
  }

  #fitted(pattern) {
    const [run, frame] = [pattern.run, frameOf(pattern)];
    const key = JSON.stringify([run, frame, pattern.config, this.reduction.settings]);
    if (this.#asked.key === key) return this.#asked.message ?? null;
    this.#asked = {};
    if (!this.#busy && !this.model.overview.file) this.#ask(key, new URLSearchParams({ name: this.name, run, frame }));
    return null;
  }

  async #ask(key, query) {
    this.#busy = true;
    try {
      const asking = lastRequest.then(() => readMessage(`api/live/fit?${query}`));
      lastRequest = asking.catch(() => null);
      this.#asked = { key, message: await asking };
    } catch (error) {
      if (error.status !== 409) this.#asked = { key, refusal: `No result: ${error.message}` };
    }
    this.onChange();
    // While frames come, the reduction's own results soon do too.
    await new Promise((done) => setTimeout(done, retryMilliseconds));
    this.#busy = false;
    this.onChange();
  }
}
