// A frame of the past, with its exact row of each reduction. A row that is no longer kept stays absent, with the reason.

import { readMessage, Refusal } from "./api.js";
import { count } from "./format.js";

const ask = (route, parameters) => readMessage(`api/live/${route}?${new URLSearchParams(parameters)}`);

/** Returns a Refusal instead of throwing it. */
async function askOrRefusal(route, parameters) {
  try {
    return await ask(route, parameters);
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
}

export class Past {
  /** What the user should know of the choice, and whether it is another frame than the one that was asked for. */
  note = "";
  isStandIn = false;
  /** By reduction: a message, a Refusal, or null while it is on its way. */
  #rows = new Map();
  #unknown = null;

  constructor(target) {
    Object.assign(this, { target, run: target.run, frame: target.frame });
  }

  /** `target` is as for `Model.goTo`. The first of `names` decides whether the frame is still kept. */
  static async find(target, names) {
    const past = new Past(target);
    if (target.map) await past.#findPixel(target);
    const loadAll = () => Promise.all(names.map((name) => past.load(name)));
    await loadAll();
    if (target.within && names.length > 0 && !past.row(names[0]) && await past.#findStandIn(names[0])) await loadAll();
    return past;
  }

  async #findPixel({ map, centre, low, high }) {
    const found = await askOrRefusal("pixel", { map: map.name, run: map.run, centre, low, high });
    if (found instanceof Refusal) {
      this.#unknown = found;
      return;
    }
    Object.assign(this, { run: found.run, frame: found.frame });
    if (found.among > 1) this.note = `the nearest to the pixel's centre of its ${count(found.among)} frames`;
  }

  async #findStandIn(name) {
    const { run, frame, within: [first, last] } = this.target;
    const found = await askOrRefusal("nearest", { name, run, frame, first, last });
    if (found instanceof Refusal) return false;
    this.note = `Frame ${count(frame)} is no longer kept. This is the nearest that is.`;
    Object.assign(this, { frame: found.frame, isStandIn: true });
    return true;
  }

  async load(name) {
    this.#rows.set(name, null);
    this.#rows.set(name, this.#unknown ?? await askOrRefusal("frame", { name, run: this.run, frame: this.frame }));
  }

  hasAskedFor(name) {
    return this.#rows.has(name);
  }

  /** In the form of a `newest/` message. */
  row(name) {
    const row = this.#rows.get(name);
    return row?.arrays ? row : undefined;
  }

  whyAbsent(name) {
    const reason = this.#rows.get(name)?.message ?? "fetching the frame";
    return reason[0].toUpperCase() + reason.slice(1);
  }
}
