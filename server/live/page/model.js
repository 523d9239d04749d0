// What the page knows of the results. While it is paused, nothing that is drawn changes.

import { meet } from "./detector_plane.js";
import { History } from "./history.js";
import { preferences } from "./preferences.js";

export class Model {
  /** These two go on during a pause, for the status bar. */
  live = { reductions: [], warnings: [] };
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
    for (const message of messages) {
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
      const names = message.reductions.map((reduction) => reduction.name);
      const gone = (known) => known.includes("/") && !names.includes(known.slice(known.indexOf("/") + 1));
      for (const known of [...this.#data.keys()].filter(gone)) this.#data.delete(known);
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

  /** The wavelength, and the distance along the beam to the detector's plane; NaN where unknown. */
  get beam() {
    const { wavelength, plane } = this.overview;
    return { wavelength: wavelength ?? NaN, distance: (plane && meet(plane, [0, 0, 1])?.length) ?? NaN };
  }
}
