// Curves that stay on the pattern for comparison, each in its own colour, and their legend.

import { onTheme, palette } from "./colours.js";
import { drawLine } from "./curve.js";
import { button, element } from "./dom.js";
import { count } from "./format.js";
import { describeFrame } from "./panel.js";
import { convert } from "./units.js";

const frameOf = ({ message }) => message.arrays.get("frame")?.values[0];
const identityOf = (curve) => [curve.message.name, curve.message.run, frameOf(curve)].join();

export class OverlaidCurves {
  /** Each is a curve with the `slot` of its colour. */
  #curves = [];
  element = element("div", { className: "strip", id: "overlaid", hidden: true });

  constructor(model, onChange) {
    Object.assign(this, { model, onChange });
    onTheme(() => this.#recolour());
  }

  has(curve) {
    return Boolean(curve) && this.#curves.some((one) => identityOf(one) === identityOf(curve));
  }

  /** The oldest gives way once all colours are taken. */
  add(curve) {
    if (!curve || this.has(curve)) return;
    const staying = this.#curves.slice(1 - palette.curves.length);
    const slot = palette.curves.findIndex((_, free) => staying.every((one) => one.slot !== free));
    this.#set([...staying, { ...curve, slot }]);
  }

  remove(curve) {
    this.#set(this.#curves.filter((one) => identityOf(one) !== identityOf(curve)));
  }

  #set(curves) {
    this.#curves = curves;
    const chip = (curve) => {
      const name = `frame ${count(Number(frameOf(curve)))}`;
      const made = button(element("i"), () => this.remove(curve), {
        ariaLabel: `Remove ${name}`,
        title: "Remove this curve",
      });
      made.append(`${name} ×`);
      return made;
    };
    this.element.replaceChildren(...curves.map(chip), button("Clear", () => this.#set([]), { className: "clear" }));
    this.element.hidden = curves.length === 0;
    this.#recolour();
    this.onChange();
  }

  #recolour() {
    this.element.querySelectorAll("i").forEach((dot, index) => {
      dot.style.background = palette.curves[this.#curves[index].slot];
    });
  }

  /** With their `label` and `colour`, and their positions in the unit of the `shown` curve. */
  beside(shown) {
    return this.#curves.map(({ message, x, y, sigma, unit, slot }) => {
      const beam = this.model.beamOf(message);
      const name = message.name === shown.message.name ? "" : `${message.name} · `;
      return {
        label: `${name}series ${message.series} · ${describeFrame(message)}`,
        colour: palette.curves[slot],
        x: unit === shown.unit ? x : x.map((position) => convert(position, unit, shown.unit, beam)),
        y,
        sigma,
      };
    });
  }
}

export function drawOverlaid(plot, curves) {
  for (const { x, y, colour } of curves) {
    drawLine(plot, { first: 0, end: x.length, xAt: (bin) => x[bin] }, (bin) => y[bin], { colour, width: 0.09 });
  }
}

/** On the canvas, so that a saved picture has it. */
export function drawLegend(plot, entries) {
  const { area, em, context } = plot;
  // Below the labels of a calibrant's and a phase's lines.
  const top = area.top + 2.3 * em;
  const [size, pitch] = [0.8, Math.min(1.15 * em, (area.bottom - top) / entries.length)];
  plot.setFont(size);
  const width = Math.max(...entries.map(({ label }) => context.measureText(label).width));
  const left = area.right - width - 0.6 * em;
  context.fillStyle = `${palette.panel}cc`;
  context.fillRect(left - 1.9 * em, top, width + 2.3 * em, entries.length * pitch);
  entries.forEach(({ label, colour }, index) => {
    const y = top + (index + 0.5) * pitch;
    context.fillStyle = colour;
    context.fillRect(left - 1.5 * em, Math.round(y - plot.hairline), 1.1 * em, 2 * plot.hairline);
    plot.text(label, left, y, { align: "left", colour: palette.text, size });
  });
}
