// The controls of time: the Pause button, the arrow keys, and the bar that says which past frame is shown.

import { button, element, setPressed, setText } from "./dom.js";

const arrows = { ArrowLeft: -1, ArrowRight: 1, ArrowDown: -1, ArrowUp: 1 };
const longStep = 10;

export class PastBar {
  #pause = document.getElementById("pause");
  #frame = element("input", { type: "number", min: 0, step: 1, required: true, ariaLabel: "Frame that is shown" });
  #note = element("span", { className: "note", role: "status" });

  constructor(model) {
    this.model = model;
    const step = (text, by, name, key) =>
      button(text, () => model.step(by), { ariaLabel: name, title: `${name} (${key}; with Shift, ${longStep})` });
    this.#frame.onchange = ({ target }) => {
      if (target.reportValidity()) model.goTo({ run: model.past.run, frame: target.valueAsNumber });
    };
    this.back = button("Back to live", () => model.setPaused(false), { className: "back" });
    this.steps = element(
      "span",
      { className: "steps" },
      step("‹", -1, "Previous frame", "←"),
      this.#frame,
      step("›", 1, "Next frame", "→"),
    );
    this.element = element("div", { className: "strip", id: "past", hidden: true }, this.steps, this.back, this.#note);
    this.#pause.onclick = () => model.setPaused(!model.paused);
    addEventListener("keydown", (event) => this.#onKey(event));
    // A double click is for the zoom, though it begins as a click does.
    addEventListener("dblclick", ({ target }) => target.matches("canvas") && model.takeBackClick());
  }

  #onKey(event) {
    const { key, target, shiftKey } = event;
    if (!Object.hasOwn(arrows, key) || event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
    if (target.closest?.("input, select, textarea, dialog, aside") || (!this.model.past && key !== "ArrowLeft")) return;
    event.preventDefault();
    this.model.step(arrows[key] * (shiftKey ? longStep : 1));
  }

  refresh() {
    const { past, paused, overview } = this.model;
    setPressed(this.#pause, paused);
    setText(this.#pause, paused ? "Resume" : "Pause");
    document.body.classList.toggle("in-past", Boolean(past));
    this.element.hidden = !past;
    if (!past) return;
    this.steps.hidden = past.frame === undefined;
    this.#frame.value = past.frame ?? "";
    setText(this.#note, past.note);
    this.#note.classList.toggle("warning", past.isStandIn);
    setText(this.back, overview.file ? "Back to the last frame" : "Back to live");
  }
}
