// Makes a map of one number over one or two beamline values.

import { attempt } from "./answers.js";
import { read } from "./api.js";
import { shownDetector } from "./detectors.js";
import { button, element, setOptions } from "./dom.js";
import { prefer } from "./preferences.js";

const totalCounts = "statistics.total";
const isNoResult = (array) =>
  /^(min_|max_)?value_|^window_|_sigma$|^(included|uncorrected|mean intensity)$/.test(array);

/** A trend's name is that of its array, after a label if it has one. A new fit or lattice has no trends yet. */
function arraysAndLabels({ kind, peaks }, trends) {
  if (kind === "fit") {
    const labels = Array.from({ length: peaks.length ?? peaks }, (_, index) => `peak ${index + 1}`);
    return [...labels.flatMap((label) => ["centre", "width", "area", "eta"].map((array) => [array, label])), ["chi2"]];
  }
  if (kind === "lattice") {
    return ["a", "b", "c", "alpha", "beta", "gamma", "volume", "scale", "chi2"].map((one) => [one]);
  }
  return trends.filter(({ name }) => !isNoResult(name)).map(({ name }) => {
    const blank = kind ? name.lastIndexOf(" ") : -1;
    return blank < 0 ? [name] : [name.slice(blank + 1), name.slice(0, blank)];
  }).filter(([array]) => !isNoResult(array));
}

/** From each `input` that is one number for a frame to its title. */
function numbersOf(model, inForce) {
  const seen = (name) => model.overview.reductions.find((one) => one.name === name);
  const isByAzimuth = ({ input, settings }) => settings.kind === "fit" && seen(input)?.dims.length === 2;
  const sources = inForce.reductions.filter((one) => one.settings.kind !== "over" && !isByAzimuth(one));
  const numbers = new Map(
    sources.flatMap(({ name, settings }) =>
      arraysAndLabels(settings, seen(name)?.trends ?? []).map(([array, label]) => [
        [name, array, label?.replace(/^peak (?=\d+$)/, "")].filter(Boolean).join("."),
        `${name} · ${label ? `${label} ` : ""}${array}`,
      ])
    ),
  );
  const hasPixels = sources.some(({ input, settings }) => !input && settings.kind && !settings.detectors);
  if (hasPixels && !sources.some(({ settings }) => settings.kind === "statistics")) {
    numbers.set(totalCounts, "Total counts");
  }
  return numbers;
}

export class MapForm {
  #number = element("select", { name: "number" });
  #motors = ["across", "up"].map((name) => element("input", { name, autocomplete: "off", spellcheck: false }));
  #known = element("datalist", { id: "beamline-values" });
  #join = element("input", { type: "checkbox" });
  #dialog = element("dialog", { className: "map-form" });

  /** Puts its button before `place`. */
  constructor(model, inForce, place) {
    Object.assign(this, { model, inForce });
    const title = "Lay out a number over one or two motors";
    place.before(button("Map", () => this.#open(), { className: "needs-service", title }));
    for (const motor of this.#motors) motor.setAttribute("list", this.#known.id);
    this.#motors[0].required = true;
    const row = (text, input) => element("label", {}, element("span", {}, text), input);
    const cancel = button("Cancel", () => this.#dialog.close());
    const make = element("button", { type: "submit", className: "primary" }, "Make the map");
    this.#dialog.append(element(
      "form",
      { method: "dialog", onsubmit: () => void attempt("The map is not made", () => this.#add()) },
      element("h3", {}, "A map of the scan"),
      row("Number", this.#number),
      row("Across", this.#motors[0]),
      row("Up", this.#motors[1]),
      element("label", { className: "check" }, this.#join, "Each point or line of the scan is a series of its own"),
      element("p", {}, "Across and Up are beamline values. The map fills from the next frame on."),
      element("footer", {}, cancel, make),
      this.#known,
    ));
    document.body.append(this.#dialog);
  }

  async #open() {
    const standing = await read("api/values").then(({ values }) => Object.keys(values), () => []);
    const ofFrames = this.model.overview.reductions.flatMap(({ trends }) => trends)
      .flatMap(({ name }) => /^value_(?!pose_)(.*)/.exec(name)?.[1] ?? []);
    const names = [...new Set([...ofFrames, ...standing])];
    this.#known.replaceChildren(...names.map((value) => element("option", { value })));
    this.#motors[0].placeholder = names.join(", ") || "a motor's name";
    this.#motors[1].placeholder = "none, for a curve";
    const numbers = numbersOf(this.model, this.inForce);
    const inputs = [...numbers.keys()];
    const chosen = numbers.has(this.#number.value) && this.#number.value !== totalCounts
      ? this.#number.value
      : inputs[0];
    setOptions(this.#number, inputs, chosen, (input) => numbers.get(input));
    this.#number.required = true;
    this.#dialog.showModal();
  }

  async #add() {
    const over = this.#motors.map(({ value }) => value.trim()).filter(Boolean);
    const table = { input: this.#number.value, over, ...(this.#join.checked && { join_series: true }) };
    let others = {};
    if (table.input === totalCounts) {
      const detector = this.inForce.reductions.some(({ name, table }) => name !== table) && shownDetector();
      others = detector ? { detectors: { [detector]: { statistics: true } } } : { statistics: true };
      if (detector) table.input = `statistics_${detector}.total`;
    }
    prefer("scan", await this.inForce.add("map", table, others));
  }
}
