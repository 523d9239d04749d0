// The pattern of the shown frame with the mask as it is drawn, over the pattern that the service made.

import { palette } from "./colours.js";
import { drawLine } from "./curve.js";
import { count } from "./format.js";
import { convert } from "./units.js";

export class MaskPreview {
  /** The service's answer. */
  #reduced = null;
  #isDraft = false;
  /** What is to be asked once the answer under way has come. */
  #next = null;
  #asking = false;
  #clearings = 0;

  /** `ask(name)` gives the pattern of that name, and `onError` hears why it does not. */
  constructor(patternPanel, ask, onError) {
    Object.assign(this, { patternPanel, ask, onError });
    patternPanel.plot.overlays.add((plot) => this.#draw(plot));
  }

  /** Without a draft it shows the mask in force, until the service has made a pattern with that. */
  async update(isDraft) {
    this.#next = { isDraft };
    if (this.#asking) return;
    this.#asking = true;
    while (this.#next && this.patternPanel.curve) {
      const [{ isDraft }, awaited] = [this.#next, this.#clearings];
      this.#next = null;
      const reduced = await this.ask(this.patternPanel.curve.message.name).catch(this.onError);
      if (awaited === this.#clearings) this.#show(reduced, isDraft);
    }
    this.#asking = false;
  }

  clear() {
    this.#next = null;
    this.#clearings++;
    this.#show(null);
  }

  /** What is drawn now, if anything. */
  get curve() {
    const [reduced, shown] = [this.#reduced, this.patternPanel.curve];
    if (!reduced || reduced.name !== shown?.message.name) return null;
    const isOvertaken = shown.message.config >= reduced.config || shown.message.run !== reduced.run;
    if (isOvertaken && !this.#isDraft) return null;
    const axis = reduced.arrays.find(({ name }) => name === "intensity").dims[1];
    const { unit } = reduced.arrays.find(({ name }) => name === axis);
    const beam = this.patternPanel.model.beamOf(shown.message);
    const x = reduced[axis].flat().map((position) => convert(position ?? NaN, unit, shown.unit, beam));
    return { x, y: reduced.intensity[0].map((value) => value ?? NaN) };
  }

  #show(reduced, isDraft) {
    [this.#reduced, this.#isDraft] = [reduced, isDraft];
    this.patternPanel.plot.invalidate();
  }

  #draw(plot) {
    const { curve } = this;
    if (!curve || !plot.x) return;
    const colour = this.#isDraft ? palette.reference : palette.good;
    drawLine(plot, { first: 0, end: curve.x.length, xAt: (bin) => curve.x[bin] }, (bin) => curve.y[bin], { colour });
    const { frame, lacks } = this.#reduced;
    const mask = this.#isDraft ? "the mask as drawn" : "the mask in force";
    const label = [`frame ${count(frame[0])} with ${mask}`, ...lacks.map((step) => `without ${step}`)].join(", ");
    // Below the labels of a calibrant and of two phases, and over their lines.
    const { area, context, em } = plot;
    const [x, y] = [area.left + 0.6 * em, area.top + 4.2 * em];
    plot.setFont(0.8);
    context.fillStyle = `${palette.panel}d0`;
    context.fillRect(x - 0.3 * em, y - 0.6 * em, context.measureText(label).width + 0.6 * em, 1.2 * em);
    plot.text(label, x, y, { colour, size: 0.8, align: "left" });
  }
}
