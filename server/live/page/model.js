// What the page knows of the results. While it is paused, nothing that is drawn changes.

import { meet } from "./detector_plane.js";
import { History } from "./history.js";
import { preferences } from "./preferences.js";

export class Model {
  /** These two go on during a pause, for the status bar. */
  live = { reductions: [], warnings: [], doubts: {} };
  progress = { reached: 0, rate: 0 };

  overview = this.live;
  paused = false;
  #data = new Map();
  #held = new Map();

  /** A message, or a History; undefined until it has come. */
  get(topic) {
    return this.#data.get(topic);
  }

  /** Returns the topics that changed. */
  apply(messages) {
    const changed = [];
    // The overview says what to forget, which must not include what came with it.
    const isOverview = (message) => message.topic === "overview";
    for (const message of [...messages].sort((one, other) => isOverview(other) - isOverview(one))) {
      if (message.topic === "overview") this.live = message;
      if (message.topic === "progress") this.progress = message;
      else if (this.paused) this.#held.set(message.topic, message);
      else changed.push(this.#take(message));
    }
    return changed;
  }

  setPaused(paused) {
    this.paused = paused;
    if (paused) return;
    // The service takes these as delivered, and later rows build on them.
    this.apply([...this.#held.values()]);
    this.#held.clear();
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
    return run === this.overview.series?.run ? "" : `earlier series ${series} · `;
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
