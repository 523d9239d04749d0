// What the page knows of the results. While it is paused, nothing that is drawn changes, unless the user
// goes back to another frame.

import { meet } from "./detector_plane.js";
import { History } from "./history.js";
import { Past } from "./past.js";
import { preferences } from "./preferences.js";

const newest = "newest/";
const doubleClickMilliseconds = 600;

export class Model {
  /** These two go on during a pause, for the status bar. */
  live = { reductions: [], warnings: [], doubts: {} };
  progress = { reached: 0, rate: 0 };

  overview = this.live;
  paused = false;
  /** The frame that the user has gone back to, or null. */
  past = null;
  /** Called when that or `paused` has changed. */
  onChange = () => {};
  /** Called when the shown curve is to stay beside the next. */
  onOverlay = () => {};
  #data = new Map();
  #held = new Map();
  /** The targets that are yet to be shown, each with whether it is to stay as an overlay. */
  #aims = [];
  #isFetching = false;
  #beforeClick = null;

  /** A message, or a History; undefined until it has come. In the past, a `newest/` topic gives that frame's row. */
  get(topic) {
    const name = this.#pastName(topic);
    if (!name) return this.#data.get(topic);
    if (!this.past.hasAskedFor(name)) this.past.load(name).then(() => this.onChange());
    return this.past.row(name);
  }

  /** Why `get` has no row of the past frame; null if that is not what it is asked for. */
  whyAbsent(topic) {
    const name = this.#pastName(topic);
    return name ? this.past.whyAbsent(name) : null;
  }

  #pastName(topic) {
    if (!this.past || !topic?.startsWith(newest)) return null;
    const name = topic.slice(newest.length);
    return this.#isOfFrames(name) ? name : null;
  }

  /** A map over motors is of all frames at once. */
  #isOfFrames(name) {
    const settings = this.overview.reductions.find((reduction) => reduction.name === name)?.settings;
    return settings?.kind !== "over" && !this.#data.get(newest + name)?.arrays.has("finished");
  }

  /**
   * Pauses, and shows a frame. `target` is `{run, frame}`, with the first and last frames `within` which another may
   * stand in for it; or `{map, centre, low, high}`, a map's message and one of its pixels. `click` is the event, if any.
   */
  async goTo(target, click) {
    if (!target) return;
    if (click && !(click.timeStamp - this.#beforeClick?.time < doubleClickMilliseconds)) {
      this.#beforeClick = { time: click.timeStamp, past: this.past, paused: this.paused };
    }
    if (click?.shiftKey && this.past) this.onOverlay();
    this.paused = true;
    this.#aims = [...this.#aims.filter(({ stays }) => stays), { target, stays: click?.shiftKey }];
    if (this.#isFetching) return;
    // One frame at a time, so that a held key piles up no work for the service.
    this.#isFetching = true;
    try {
      while (this.#aims.length > 0) await this.#fetch(this.#aims[0]);
    } finally {
      this.#isFetching = false;
    }
  }

  async #fetch(aim) {
    const known = this.overview.reductions.map(({ name }) => name)
      .filter((name) => (this.#data.has(newest + name) || this.past?.hasAskedFor(name)) && this.#isOfFrames(name));
    const past = await Past.find(aim.target, [...new Set([this.patternName ?? [], known].flat())]);
    if (this.#aims.length === 0) return;
    this.#aims = this.#aims.filter((other) => other !== aim);
    this.past = past;
    if (aim.stays) this.onOverlay();
    this.onChange();
  }

  /** Goes that many frames on or back. A sum is passed in one step. */
  step(by) {
    const row = this.get(newest + this.patternName);
    const [first, last] = ["frame", "last_frame"].map((name) => Number(row?.arrays.get(name)?.values[0]));
    const history = this.#data.get(`waterfall/${this.patternName}`);
    const atTheEnd = history?.counts ? { run: history.run, frame: this.progress.reached - 1 } : null;
    const { run, frame } = this.#aims.at(-1)?.target ?? this.past ?? atTheEnd ?? { run: row?.run, frame: first };
    if (!Number.isInteger(frame)) return;
    const from = frame >= first && frame <= last ? (by > 0 ? last : first) : frame;
    const end = run === this.live.series?.run ? this.progress.reached - 1 : Infinity;
    this.goTo({ run, frame: Math.max(0, Math.min(from + by, end)) });
  }

  /** Undoes what the clicks of a double click have done. */
  takeBackClick() {
    const before = this.#beforeClick;
    if (!(performance.now() - before?.time < 2 * doubleClickMilliseconds)) return;
    this.#beforeClick = null;
    this.#settleOn(before.past, before.paused);
  }

  /** Those of the panels' topics to ask for. In the past, a panel may turn to one that it has never had. */
  toAskFor(topics) {
    if (!this.paused) return topics;
    const isLacking = (topic) => !this.#data.has(topic) && !this.#held.has(topic) && !this.#pastName(topic);
    return this.past ? topics.filter(isLacking) : [];
  }

  /** Returns the topics that changed. */
  apply(messages) {
    const changed = [];
    // The overview says what to forget, which must not include what came with it.
    const isOverview = (message) => message.topic === "overview";
    for (const message of [...messages].sort((one, other) => isOverview(other) - isOverview(one))) {
      if (message.topic === "overview") this.live = message;
      if (message.topic === "progress") this.progress = message;
      else if (this.paused && !this.#fillsGap(message)) this.#held.set(message.topic, message);
      else changed.push(this.#take(message));
    }
    return changed;
  }

  #fillsGap({ topic, run }) {
    return Boolean(run) && run === this.past?.run && !this.#data.has(topic) && !this.#held.has(topic);
  }

  setPaused(paused) {
    this.#beforeClick = null;
    this.#settleOn(null, paused);
  }

  #settleOn(past, paused) {
    Object.assign(this, { past, paused });
    this.#aims = [];
    if (!paused) {
      // The service takes these as delivered, and later rows build on them.
      this.apply([...this.#held.values()]);
      this.#held.clear();
    }
    this.onChange();
  }

  #take(message) {
    const { topic } = message;
    if (topic === "overview") {
      this.overview = message;
      const names = message.reductions.filter((reduction) => reduction.has_result).map(({ name }) => name);
      const gone = (known) => known.includes("/") && !names.includes(known.slice(known.indexOf("/") + 1));
      for (const known of [...this.#data.keys()].filter(gone)) this.#data.delete(known);
      if (!message.series) this.#data.delete("preview");
    } else if (message.from === undefined) {
      this.#data.set(topic, message);
    } else {
      if (message.from === 0) this.#data.set(topic, new History(message));
      this.#data.get(topic)?.apply(message);
    }
    return topic;
  }

  /** The names of the reductions whose intensity has this many dimensions. */
  namesWith(dimensions) {
    return this.overview.reductions.filter(({ dims }) => dims.length === dimensions).map(({ name }) => name);
  }

  #chosen(dimensions, preferred) {
    const names = this.namesWith(dimensions);
    return names.includes(preferred) ? preferred : names[0];
  }

  get patternName() {
    return this.#chosen(1, preferences.pattern);
  }

  get cakeName() {
    return this.#chosen(2, preferences.cake);
  }

  /** Goes before the caption of a message or a History that is left from an earlier series. */
  ageOf({ run, series }) {
    // A file's step scan is shown as one history, under a run of its own.
    if (run === this.overview.series?.run || run.endsWith("_on")) return "";
    return `${this.overview.file ? "" : "earlier "}series ${series} · `;
  }

  /** The beam as it was for a `newest/` message. */
  beamOf({ wavelength }) {
    return { ...this.beam, wavelength: wavelength ?? NaN };
  }

  /** The wavelength, and the distance along the beam to the detector's plane; NaN where unknown. */
  get beam() {
    const { wavelength, plane } = this.overview;
    const tilted = Boolean(plane) && [plane.column, plane.row].some(([, , alongBeam]) => Math.abs(alongBeam) > 1e-12);
    return { wavelength: wavelength ?? NaN, distance: (plane && meet(plane, [0, 0, 1])?.length) ?? NaN, tilted };
  }
}
