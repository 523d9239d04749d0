// Draws sets of the detector's pixels over its picture. A lone pixel stays visible however far one zooms out.

import { element } from "./dom.js";
import { forEachPixel } from "./mask_draft.js";

export class MaskOverlay {
  #layers = [];
  #canvas = element("canvas");
  /** What the canvas shows. */
  #painted = null;

  /** Pairs of a set of pixels and a function that gives its colour. */
  show(shape, layers) {
    [this.shape, this.#layers, this.#painted] = [shape, layers, null];
  }

  draw(plot) {
    if (this.#layers.length === 0) return;
    const { area } = plot;
    const within = (scale, from, to, most) => [
      Math.max(0, Math.floor(scale.value(from))),
      Math.min(most, Math.ceil(scale.value(to))),
    ];
    const [left, right] = within(plot.x, area.left, area.right, this.shape.columns);
    const [top, bottom] = within(plot.y, area.top, area.bottom, this.shape.rows);
    if (right <= left || bottom <= top) return;
    const step = Math.ceil(1 / (plot.x.pixel(1) - plot.x.pixel(0)));
    const view = { left, right, top, bottom, step, colours: this.#layers.map(([, colour]) => colour()) };
    if (JSON.stringify(view) !== this.#painted) this.#paint(view);
    this.#painted = JSON.stringify(view);
    const [x, y, { width, height }] = [plot.x.pixel(left), plot.y.pixel(top), this.#canvas];
    plot.clipped((context) => {
      Object.assign(context, { imageSmoothingEnabled: false, globalAlpha: 0.75 });
      const across = plot.x.pixel(left + width * step) - x;
      context.drawImage(this.#canvas, x, y, across, plot.y.pixel(top + height * step) - y);
    });
  }

  /** A cell of the canvas stands for `step` pixels a side. */
  #paint({ left, right, top, bottom, step, colours }) {
    const image = new ImageData(Math.ceil((right - left) / step), Math.ceil((bottom - top) / step));
    const [cells, { width, height }] = [new Uint32Array(image.data.buffer), image];
    const cellOf = Int32Array.from({ length: right - left }, (_, column) => column / step);
    for (const [index, [pixels]] of this.#layers.entries()) {
      const rgb = colours[index].match(/\w\w/g).map((part) => parseInt(part, 16));
      const [colour] = new Uint32Array(Uint8Array.of(...rgb, 255).buffer);
      for (let row = top; row < bottom; row++) {
        const [first, line] = [row * this.shape.columns + left, Math.floor((row - top) / step) * width];
        const paint = (pixel) => {
          if (pixel >= first && pixel - first < cellOf.length) cells[line + cellOf[pixel - first]] = colour;
        };
        forEachPixel(pixels, paint, first, first + cellOf.length);
      }
    }
    Object.assign(this.#canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
  }
}
