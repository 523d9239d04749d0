// The tool bar that calibrates on the newest frames. What it finds is only shown, until the user accepts it.

import { change, read, Refusal } from "./api.js";
import { formula, ringsOf } from "./calibrants.js";
import { button, element, setOptions, setPressed, setText } from "./dom.js";
import { saveFile } from "./download.js";
import { significant, withUnit } from "./format.js";
import { prefer, preferences } from "./preferences.js";
import { angleOfQ } from "./units.js";

const [fromFile, byPixelSize] = ["file", "pixel size"];
const largestSpacingsFile = 1 << 19;
const degree = Math.PI / 180;

const labelled = (text, ...controls) => element("div", {}, element("span", {}, text), ...controls);
const numberField = (ariaLabel) => element("input", { type: "text", inputMode: "decimal", ariaLabel });

/** Undefined if the field is empty. */
function numberIn(input) {
  const text = input.value.trim();
  if (!text) return undefined;
  // In "12,400" the comma may be either mark.
  const value = /^[1-9]\d{0,2},\d{3}$/.test(text) ? NaN : Number(text.replace(",", "."));
  if (value > 0 && Number.isFinite(value)) return value;
  throw new Refusal(`${input.ariaLabel} is '${text}'; expected a positive number such as 12.4`);
}

/** The first column of one of pyFAI's .D files, in Å. */
async function spacingsIn(file) {
  if (file.size > largestSpacingsFile) throw new Refusal(`the file ${file.name} is too large for a list of spacings`);
  return (await file.text()).split(/\r\n|\r|\n/).flatMap((line, index) => {
    const [word] = line.split("#")[0].trim().split(/\s+/);
    if (!word) return [];
    if (Number(word) > 0) return [Number(word)];
    throw new Refusal(`line ${index + 1} of ${file.name} begins with '${word.slice(0, 40)}'; expected a spacing in Å`);
  });
}

/** The service's advice names the flags of the command. */
function inPageWords(reason) {
  const text = reason.replace(/--([a-z-]+)/g, (_, flag) => `“${flag.replaceAll("-", " ")}”`);
  return text.charAt(0).toUpperCase() + text.slice(1);
}

function figuresOf({ parameters, uncertainties, ...report }) {
  const withError = (name, scale, symbol) => {
    const error = uncertainties[name] > 0 ? ` ± ${significant(uncertainties[name] * scale, 2)}` : "";
    return `${significant(parameters[name] * scale, 6)}${error} ${symbol}`;
  };
  return [
    ["Distance", withError("distance", 1e3, "mm")],
    ["Tilt", withUnit(report.tilt, "°", 4)],
    ["Beam column, row", `${report.beam_column.toFixed(2)}, ${report.beam_row.toFixed(2)}`],
    ["Residual", withUnit(report.residual, "px", 2)],
    ["Wavelength", withError("wavelength", 1e10, "Å")],
    ["Uncertainty", `≤ ${withUnit(report.worst_uncertainty, "px", 2)}`],
  ];
}

/** The angles of the rings that were `fitted`, and of the `unused` ones among them, such as those that overlap. */
function ringsOfReport({ rings, parameters }, calibrant) {
  const fitted = rings.map((ring) => ring.two_theta * degree);
  const lines = Array.isArray(calibrant)
    ? calibrant.map((d) => (20 * Math.PI) / d)
    : ringsOf(calibrant).map(({ q }) => q);
  const isUnused = (angle) => angle < Math.max(...fitted) && fitted.every((one) => Math.abs(one / angle - 1) > 1e-4);
  return { fitted, unused: lines.map((q) => angleOfQ(q, parameters)).filter(isUnused).slice(0, 60) };
}

export class CalibrationBar {
  /** While one awaits the user's word: its `plane`, and the angles of its rings. */
  proposal = null;
  #report = null;
  #known = null;
  #knownFor = null;
  #invited = false;
  #busy = false;

  #calibrant = element("select", { ariaLabel: "Powder to calibrate on" });
  #file = element("input", { type: "file", accept: ".D,.d,.txt", hidden: true, name: "spacings" });
  #beam = numberField("Wavelength or energy");
  #beamUnit = element("select", { ariaLabel: "Its unit" });
  #model = element("select", { ariaLabel: "Model of the detector" });
  #pixel = numberField("Pixel size");
  #distance = numberField("Rough distance");
  #refine = element("input", { type: "checkbox" });
  #find = element("button", { type: "submit", className: "primary" }, "Find rings");
  #accept = button("Accept", () => this.#attempt("Applying…", () => this.#apply()), { className: "primary" });
  #discard = button("Discard", () => this.#showReport(null));
  #close = button("Close", () => this.#open(false));
  #figures = element("dl");
  #outcome = element("p", { role: "status" });

  constructor(panel) {
    this.panel = panel;
    this.toggle = button("Calibrate", () => this.#open(this.form.hidden), {
      name: "calibrate",
      className: "needs-service",
      title: "Find the geometry from a calibrant's rings",
    });
    setPressed(this.toggle, false);
    panel.control("mask").before(this.toggle);
    setOptions(this.#beamUnit, ["Å", "keV"], "Å");
    this.#distance.placeholder = "any";
    const save = () => saveFile("calibrated.poni", new Blob([this.#report.poni], { type: "application/octet-stream" }));
    this.question = element(
      "fieldset",
      {},
      labelled("Calibrant", this.#calibrant, this.#file),
      labelled("Beam", this.#beam, this.#beamUnit),
      element("label", { title: "Fit the wavelength too" }, this.#refine, "Refine"),
      labelled("Detector", this.#model),
      labelled("Pixel", this.#pixel, "µm"),
      labelled("Distance", this.#distance, "mm"),
      this.#find,
    );
    const choices = element("footer", {}, button("Save PONI", save), this.#discard, this.#accept, this.#close);
    this.answer = element("fieldset", { hidden: true }, this.#figures, choices);
    this.form = element("form", { id: "calibration", className: "needs-service", hidden: true });
    this.form.append(this.question, this.answer, this.#outcome);
    panel.section.querySelector("header").after(this.form);

    this.form.onsubmit = (event) => {
      event.preventDefault();
      this.#attempt("Looking for rings…", () => this.#propose());
    };
    this.#calibrant.onchange = () => this.#calibrant.value === fromFile && this.#file.click();
    this.#file.onchange = () => this.#say(this.#file.files[0]?.name ?? "");
    this.#model.onchange = this.#beamUnit.onchange = () => this.#showKnown();
  }

  /** Opens by itself, once, for frames that cannot be reduced for want of a geometry. */
  follow(picture) {
    if (!picture) return;
    if (!picture.reducible && !this.#invited) {
      this.#invited = true;
      this.#open(true);
      this.#say("No calibration fits these frames yet. If they show a calibrant, find its rings.");
    }
    // Another series may state other things.
    if (!this.form.hidden && this.#knownFor !== picture.run) this.#load();
  }

  #open(open) {
    this.form.hidden = !open;
    setPressed(this.toggle, open);
    this.#showReport(null);
    if (open) this.#load();
  }

  async #load() {
    this.#knownFor = this.panel.picture?.run;
    try {
      this.#known = await read(`api/live/calibration${location.search}`);
      this.#showKnown();
    } catch (error) {
      this.#say(error.message, true);
    }
  }

  #showKnown() {
    if (!this.#known) return;
    const { calibrants, models, wavelength, pixel_size: pixel } = this.#known;
    const kept = (choices, ...wishes) => wishes.find((wish) => choices.includes(wish)) ?? choices[0];
    const powders = [...calibrants, fromFile];
    const nameOf = (name) => (name === fromFile ? "A .D file…" : formula(name));
    setOptions(this.#calibrant, powders, kept(powders, this.#calibrant.value, preferences.calibrant), nameOf);
    // Models of one shape may differ in their pixels, so none is chosen for the user.
    const detectors = ["", ...models, byPixelSize];
    const stated = pixel ? `${Number((pixel * 1e6).toPrecision(5))} µm pixels` : "Choose…";
    const chosen = this.#model.value || (pixel || models.length > 0 ? "" : byPixelSize);
    setOptions(
      this.#model,
      detectors,
      kept(detectors, chosen),
      (name) => (name === byPixelSize ? "By pixel size" : name),
    );
    setText(this.#model[0], stated);
    this.#model.required = !pixel;
    this.#pixel.required = this.#model.value === byPixelSize;
    this.#pixel.parentElement.hidden = !this.#pixel.required;
    const angstroms = wavelength * 1e10;
    this.#beam.required = !wavelength;
    this.#beam.placeholder = wavelength
      ? significant(this.#beamUnit.value === "Å" ? angstroms : 12.3984198 / angstroms)
      : "";
  }

  async #request() {
    const [file] = this.#file.files;
    if (this.#calibrant.value === fromFile && !file) throw new Refusal("no file of spacings was chosen");
    const scaled = (input, divisor) => numberIn(input) && numberIn(input) / divisor;
    return {
      calibrant: this.#calibrant.value === fromFile ? await spacingsIn(file) : this.#calibrant.value,
      ...(this.#beamUnit.value === "Å" ? { wavelength: scaled(this.#beam, 1e10) } : { energy: numberIn(this.#beam) }),
      ...(this.#pixel.required ? { pixel_size: scaled(this.#pixel, 1e6) } : { model: this.#model.value || undefined }),
      distance: scaled(this.#distance, 1e3),
      refine_wavelength: this.#refine.checked,
    };
  }

  async #propose() {
    const request = await this.#request();
    const report = await change("POST", `api/calibrate${location.search}`, request);
    if (this.form.hidden) return;
    this.#showReport(report, { plane: report.plane, ...ringsOfReport(report, request.calibrant) });
    const name = Array.isArray(request.calibrant) ? this.#file.files[0].name : formula(report.calibrant);
    const frames = report.frames === 1 ? "the newest frame" : `the newest ${report.frames} frames`;
    const rings = `${report.rings.length} ${report.rings.length === 1 ? "ring" : "rings"}`;
    this.#say([`${rings} of ${name} in ${frames}.`, ...report.notes.map(inPageWords)].join("\n"));
  }

  async #apply() {
    const report = this.#report;
    await change("POST", `api/live/calibration${location.search}`, { poni: report.poni });
    this.#showReport(report);
    // Its rings stay, now from the calibration in force.
    if (ringsOf(report.calibrant).length > 0) prefer("calibrant", report.calibrant);
    this.#say("This calibration is now in force. Patterns follow with the next frame.");
  }

  async #attempt(meanwhile, work) {
    if (this.#busy) return;
    this.#busy = this.question.disabled = this.answer.disabled = true;
    this.#say(meanwhile);
    try {
      await work();
    } catch (error) {
      this.#say(inPageWords(error.message), true);
    }
    this.#busy = this.question.disabled = this.answer.disabled = false;
  }

  /** A report without a `proposal` has been accepted. */
  #showReport(report, proposal = null) {
    [this.#report, this.proposal] = [report, proposal];
    [this.question.hidden, this.answer.hidden] = [Boolean(report), !report];
    this.#accept.hidden = this.#discard.hidden = !proposal;
    this.form.classList.toggle("proposing", Boolean(proposal));
    this.#close.hidden = Boolean(proposal);
    const cells = ([name, text]) => [element("dt", {}, name), element("dd", {}, text)];
    this.#figures.replaceChildren(...(report ? figuresOf(report).flatMap(cells) : []));
    this.#say("");
    this.panel.plot.invalidate();
  }

  #say(text, refused = false) {
    setText(this.#outcome, text);
    this.#outcome.classList.toggle("refused", refused);
  }
}
