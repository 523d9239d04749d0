// What the panels have in common.

import { button, setPressed, setText } from "./dom.js";
import { count, withUnit } from "./format.js";

export class Panel {
  constructor(id, model) {
    this.model = model;
    this.section = document.getElementById(id);
    const enlarge = button("", () => setPressed(enlarge, this.section.classList.toggle("enlarged")), {
      className: "enlarge",
      title: "Fill the window",
      ariaLabel: "Fill the window",
    });
    this.section.querySelector("header").append(enlarge);
  }

  control(name) {
    return this.section.querySelector(`header [name="${name}"]`);
  }

  setCaption(text) {
    setText(this.section.querySelector(".caption"), text);
  }

  /** The topics that it draws. */
  get topics() {
    return [];
  }

  /** Called when those, the overview or a preference have changed. */
  refresh() {
    this.plot.invalidate();
  }
}

/** Which frame a `newest/` message shows. */
export function describeFrame({ arrays }) {
  const [first, last, time] = ["frame", "last_frame", "time"].map((name) => Number(arrays.get(name)?.values[0]));
  const frames = Number.isNaN(last) ? `frame ${count(first)}` : `frames ${count(first)} to ${count(last)}`;
  const warning = Number(arrays.get("uncorrected")?.values[0]) > 0 ? "⚠ UNCORRECTED · " : "";
  return warning + (Number.isNaN(time) ? frames : `${frames} · ${withUnit(time, "s", 4)}`);
}

export function valueOrEmpty(value) {
  return Number.isNaN(value) ? "empty" : withUnit(value, "");
}
