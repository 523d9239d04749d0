// Fits and phases on the pattern: the tools that add them, their marks, and their numbers under the plot.

import { Answer, peakCountLabel, peakCounts } from "./answer.js";
import { palette } from "./colours.js";
import { button, element, setOptions, setPressed } from "./dom.js";
import { withoutUploadFolder } from "./in_force.js";
import { setNotices } from "./notices.js";
import { drawWindow } from "./pattern_marks.js";
import { drawFit } from "./peaks.js";
import { addPhases, drawPhase } from "./phases.js";
import { chooseTrends } from "./trends_panel.js";
import { convert, unitOf } from "./units.js";

const shapes = {
  pseudo_voigt: "Pseudo-Voigt",
  gaussian: "Gaussian",
  lorentzian: "Lorentzian",
  peak: "Any shape (moments)",
};

/** Shows a refusal as a notice that begins with `outcome`. */
export async function attempt(outcome, work) {
  setNotices("answers", []);
  try {
    await work();
  } catch (error) {
    setNotices("answers", [["error", `${outcome}: ${withoutUploadFolder(error.message)}`]]);
  }
}

export class Answers {
  #answers = new Map();
  #list = element("div", { className: "answers" });
  #shape = element("select", { ariaLabel: "Shape of the peaks" });
  #peaks = element("select", { ariaLabel: "Peaks in the window" });
  #fit = button("Fit", () => this.#arm(!this.pattern.plot.onWindow), { title: "Drag across a peak to fit it" });
  #cif = button("CIF", () => this.#picker.click(), {
    title: "Choose or drop a CIF file, for its lines and its lattice",
  });
  #picker = element("input", { type: "file", accept: ".cif", multiple: true, hidden: true, name: "cif" });
  #tools;

  constructor(model, pattern, inForce) {
    Object.assign(this, { model, pattern, inForce });
    setOptions(this.#shape, Object.keys(shapes), "pseudo_voigt", (shape) => shapes[shape]);
    setOptions(this.#peaks, peakCounts, "1", peakCountLabel);
    this.#shape.onchange = () => this.#peaks.disabled = this.#shape.value === "peak";
    const hint = element("span", { className: "note" }, "Drag across the peak, with background on both sides");
    this.#tools = element("div", { className: "strip answer-tools" }, hint, this.#peaks, this.#shape);
    this.#fit.name = "fit";
    for (const one of [this.#fit, this.#cif]) one.classList.add("needs-service");
    pattern.control("calibrant").after(this.#fit, this.#cif, this.#picker);
    pattern.section.querySelector("header").after(this.#tools);
    pattern.section.append(this.#list);
    pattern.plot.overlays.add((plot) => this.#draw(plot));
    this.#arm(false);
    addEventListener("keydown", ({ key }) => key === "Escape" && this.#arm(false));
    this.#takeFiles();
  }

  get topics() {
    return [...this.pattern.topics, ...[...this.#answers.values()].flatMap((answer) => answer.topics)];
  }

  /** Whether that reduction's numbers are under the pattern. */
  has(name) {
    return this.#answers.has(name);
  }

  refresh() {
    const { model, inForce, pattern: { curve } } = this;
    this.#fit.disabled = !curve;
    this.#cif.disabled = !this.#input;
    const isShown = ({ input, settings }) =>
      ["fit", "lattice", "peak"].includes(settings.kind) &&
      (input ? input === this.#input && !/\.(?!intensity$)/.test(settings.input) : settings.kind === "peak");
    const shown = inForce.reductions.filter(isShown);
    if (shown.map(({ name }) => name).join() !== [...this.#answers.keys()].join()) {
      this.#answers = new Map(shown.map(({ name }) => [name, this.#answers.get(name) ?? this.#newAnswer(name)]));
      this.#list.replaceChildren(...[...this.#answers.values()].map((answer) => answer.element));
    }
    for (const one of shown) this.#answers.get(one.name).show(one, curve?.message, inForce.revision);
    this.#phases.forEach((answer, index) => answer.element.style.setProperty("--tint", phaseColour(index)));
    if (model.patternName) this.pattern.plot.invalidate();
  }

  /** Before the first frame, the page knows of no pattern. */
  get #input() {
    return this.model.patternName ?? this.inForce.reductions.find(({ settings }) => settings.kind === "pattern")?.name;
  }

  get #phases() {
    return [...this.#answers.values()].filter(({ reduction }) => reduction.settings.kind === "lattice");
  }

  #newAnswer(name) {
    const amend = (keys) =>
      attempt(`${name} is not ${keys ? "changed" : "removed"}`, () => this.inForce.amend(answer.reduction, keys))
        .then(() => document.activeElement.blur()).then(() => this.refresh());
    const answer = new Answer(name, this.model, { amend, onChange: () => this.refresh() });
    return answer;
  }

  #arm(on) {
    const take = (range) => {
      this.#arm(false);
      attempt("The peak is not fitted", () => this.#addFit(this.pattern.curve, range));
    };
    this.pattern.plot.onWindow = on ? take : null;
    this.#tools.hidden = !on;
    if (on) this.#peaks.value = "1";
    setPressed(this.#fit, on);
  }

  async #addFit({ message, unit }, [low, high]) {
    const decimals = Math.min(20, Math.max(0, 2 - Math.floor(Math.log10(high - low))));
    const ends = [low, high].map((end) => Number(end.toFixed(decimals)));
    const table = { input: message.name, ...(unitOf(unit).toQ && { unit }) };
    const [shape, peaks] = [this.#shape.value, Number(this.#peaks.value)];
    const name = shape === "peak"
      ? await this.inForce.add("peak", { ...table, peak: ends })
      : await this.inForce.add("fit", { ...table, fit: ends, peaks, shape });
    const followed = shape === "peak"
      ? ["centre"]
      : peakCounts.slice(0, Math.min(peaks, 3)).map((peak) => `peak ${peak} centre`);
    chooseTrends(followed.map((trend) => `${name}/${trend}`), true);
  }

  #takeFiles() {
    const add = async (files) => {
      for (const file of files) {
        let added = false;
        await attempt(`${file.name} is not used`, async () => {
          if (!this.#input) throw new Error("no reduction is a 1D pattern");
          for await (const name of addPhases(this.inForce, file, this.#input)) chooseTrends([`${name}/a`], true);
          added = true;
        });
        if (!added) return;
      }
    };
    this.#picker.onchange = async () => {
      await add([...this.#picker.files]);
      this.#picker.value = "";
    };
    // Anywhere on the page, since the browser would leave it to show a file that just missed the pattern.
    const { classList } = this.pattern.section;
    const takes = ({ dataTransfer }) => dataTransfer.types.includes("Files") && !this.model.overview.file;
    addEventListener("dragover", (event) => {
      if (!takes(event)) return;
      event.preventDefault();
      classList.add("drop-target");
    });
    addEventListener("dragleave", ({ relatedTarget }) => relatedTarget || classList.remove("drop-target"));
    addEventListener("drop", (event) => {
      classList.remove("drop-target");
      if (!takes(event) || event.defaultPrevented) return;
      event.preventDefault();
      add([...event.dataTransfer.files]);
    });
  }

  #draw(plot) {
    const { curve } = this.pattern;
    if (!curve) return;
    const [{ unit }, beam] = [curve, this.model.beamOf(curve.message)];
    for (const { name, message, reduction: { settings } } of this.#answers.values()) {
      if (settings.kind === "lattice") continue;
      const [low, high, own = unitOf(unit).toQ ? settings.unit : unit] = settings.fit ?? settings.peak;
      const used = ["window_low", "window_high"].map((end) => message?.arrays.get(end));
      const isOnAxis = used[0]?.unit === unit;
      const ends = isOnAxis
        ? used.map(({ values }) => values[0])
        : [low, high].map((end) => convert(end, own, unit, beam));
      drawWindow(plot, name, ends);
      if (isOnAxis) drawFit(plot, message);
    }
    this.#phases.forEach(({ message, reduction: { lines = [] } }, row) => {
      drawPhase(plot, lines, { message, unit, beam, colour: phaseColour(row), row });
    });
  }
}

/** Without the colour of the fits. */
function phaseColour(index) {
  const colours = palette.curves.toSpliced(3, 1);
  return colours[(index + 1) % colours.length];
}
