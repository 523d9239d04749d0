// The reductions that the service has been asked for. The overview learns of a new one only with the next frame.

import { change, read, Refusal } from "./api.js";
import { shownDetector } from "./detectors.js";

/** The service keeps an upload in a folder of its own, with the time before its name. */
export const withoutUploadFolder = (text) => text.replace(/\S*\/\d{8}T\d{6}Z-[0-9a-f]{8}_/g, "");

export class InForce {
  revision = 0;
  #reductions = [];
  #known = "";

  /** `onChange` is called when `reductions` has changed. */
  constructor(model, onChange) {
    Object.assign(this, { model, onChange });
  }

  /** Each has the `name` of its results, that of its `input`, and its `settings`. */
  get reductions() {
    const { file, reductions } = this.model.overview;
    if (!file) return this.#reductions;
    const names = reductions.map(({ name }) => name);
    return reductions.map(({ name, settings }) => {
      // In the results of several detectors, each adds its name to those of its reductions.
      const input = settings.input?.split(".")[0];
      return { name, settings, input: names.includes(input) ? input : input + name.slice(name.lastIndexOf("_")) };
    });
  }

  /** `status` is /api/status, or null while the service is away; it may come back with other settings. */
  async follow(status) {
    const now = status && !this.model.overview.file ? String(status.config) : "";
    if (now && now !== this.#known) await this.load().then(() => this.#known = now, () => null);
    if (!now) this.#known = "";
  }

  async load() {
    const { revision, reductions } = await read(`api/live/reductions?detector=${encodeURIComponent(shownDetector())}`);
    this.revision = revision;
    this.#reductions = reductions;
    this.onChange();
  }

  /** `stem` itself if it is `bare` and free, or else with the lowest number that makes it so. */
  async freeName(stem, bare = false) {
    const { reductions, settings, held } = await read("api/config/state");
    const tables = [reductions, settings.reductions, held?.reductions];
    const taken = new Set([
      ...tables.flatMap((one) => Object.keys(one ?? {})),
      ...this.#reductions.map((one) => one.name),
    ]);
    for (const name of ["radial", "cake", "summed", "statistics"]) taken.add(name);
    if (bare && !taken.has(stem)) return stem;
    for (let number = bare ? 2 : 1;; number++) {
      const name = `${stem}${bare ? "_" : ""}${number}`;
      if (!taken.has(name)) return name;
    }
  }

  // These throw a Refusal.

  /** With several detectors, a table that reads one detector's results by their name is made for that one only. */
  async add(stem, table, others = {}) {
    const name = await this.freeName(stem);
    await change("PATCH", "api/config", { ...others, reductions: { [name]: table } });
    await this.load();
    return name;
  }

  /** `keys` is a merge patch of its table, so null removes it. */
  async amend({ name, table }, keys) {
    const readers = keys ? [] : this.#reductions.filter(({ input }) => input === name).map((one) => one.name);
    if (readers.length > 0) throw new Refusal(`it is read by ${readers.join(" and ")}, which must go first`);
    const { detectors } = await read("api/config");
    const patch = { reductions: { [table]: keys } };
    const isOwn = Object.hasOwn(detectors?.[shownDetector()]?.reductions ?? {}, table);
    await change("PATCH", "api/config", isOwn ? { detectors: { [shownDetector()]: patch } } : patch);
    await this.load();
  }
}
