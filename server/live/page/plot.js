// A canvas with axes, a cursor and zoom. It is drawn in the screen's own pixels, with sizes in `em`.

import { onTheme, palette } from "./colours.js";
import { button, element } from "./dom.js";
import { bindGestures } from "./gestures.js";
import { savingButtons } from "./plot_files.js";
import { Scale } from "./scale.js";

const allPlots = new Set();
const stale = new Set();
const unhurriedMilliseconds = 150;

function drawStale() {
  const plots = [...stale];
  stale.clear();
  for (const plot of plots) plot.render();
}

onTheme(() => allPlots.forEach((plot) => plot.invalidate()));

/** The part of an axis that is shown. Plots that share one move together. */
export class Zoom {
  range = null;
  plots = new Set();
  #subject = null;

  set(range) {
    this.range = range;
    for (const plot of this.plots) plot.invalidate();
  }

  /** A zoom means nothing in another unit or on another detector. */
  keepFor(subject) {
    if (subject !== this.#subject) this.range = null;
    this.#subject = subject;
  }
}

export class Plot {
  /** In em. The right one has room for a colour bar. */
  margins = { left: 4.9, right: 5.6, top: 0.6, bottom: 3 };
  zoom = { x: new Zoom(), y: new Zoom() };
  /** Set while there is something to point at. */
  x = null;
  y = null;
  pointer = null;
  drag = null;
  /** If set, a drag gives it a range of x instead of zooming. */
  onWindow = null;
  /** Gets the cursor and the event of a click that is no drag. */
  onClick = null;
  /** While set, its `down`, `move`, `up` and `double`, if it has them, get the cursor and the event. */
  tool = null;
  /** Functions that draw over the picture, given the plot. */
  overlays = new Set();
  /** Gives what is shown as `columns` of names and `rows` of numbers, for saving. */
  table = null;
  /** Of what is saved, without its ending. */
  fileName = () => this.canvas.ariaLabel;
  #fontSize = null;
  #timer = null;

  /** `draw` gets the plot, and may return the cursor's lines as pairs of name and text. */
  constructor(parent, label, draw) {
    this.draw = draw;
    this.canvas = element("canvas", { role: "img", ariaLabel: label });
    this.readout = element("div", { className: "readout", hidden: true });
    this.unzoom = button("Reset zoom", () => this.resetZoom(), { className: "unzoom", hidden: true });
    this.saving = savingButtons(this);
    parent.append(element("div", { className: "plot" }, this.canvas, this.readout, this.unzoom, this.saving));
    this.context = this.canvas.getContext("2d");
    this.useZoom("x", this.zoom.x);
    this.useZoom("y", this.zoom.y);
    bindGestures(this);
    this.observer = new ResizeObserver(([entry]) => this.#resize(entry.contentRect));
    this.observer.observe(this.canvas);
    allPlots.add(this);
  }

  useZoom(axis, zoom) {
    this.zoom[axis].plots.delete(this);
    this.zoom[axis] = zoom;
    zoom.plots.add(this);
  }

  resetZoom() {
    this.zoom.x.set(null);
    this.zoom.y.set(null);
  }

  dispose() {
    this.observer.disconnect();
    allPlots.delete(this);
    for (const zoom of Object.values(this.zoom)) zoom.plots.delete(this);
  }

  invalidate() {
    if (stale.size === 0) requestAnimationFrame(drawStale);
    stale.add(this);
  }

  /** For news that moves the picture by less than a pixel or two. */
  invalidateLater() {
    this.#timer ??= setTimeout(() => {
      this.#timer = null;
      this.invalidate();
    }, unhurriedMilliseconds);
  }

  /** Lends `use` the canvas as it is without the cursor, and with `ratio` of its pixels to one of the page. */
  withStill(ratio, use) {
    const { pointer, size } = this;
    this.pointer = null;
    this.#resize(size, ratio);
    use(this.canvas);
    this.pointer = pointer;
    this.#resize(size);
  }

  #resize({ width, height }, ratio = devicePixelRatio) {
    const style = getComputedStyle(this.canvas);
    this.size = { width, height };
    this.ratio = ratio;
    this.em = parseFloat(style.fontSize) * this.ratio;
    this.family = style.fontFamily;
    this.hairline = Math.max(1, Math.round(this.em / 18));
    this.canvas.width = Math.round(width * this.ratio);
    this.canvas.height = Math.round(height * this.ratio);
    this.#fontSize = null;
    this.#paint();
  }

  render() {
    if (!this.size) return;
    // The window may have moved to another screen.
    if (this.ratio === devicePixelRatio) this.#paint();
    else this.#resize(this.size);
  }

  #paint() {
    const { canvas, context, em, margins } = this;
    const [left, top] = [Math.round(margins.left * em), Math.round(margins.top * em)];
    const right = Math.round(canvas.width - margins.right * em);
    const bottom = Math.round(canvas.height - margins.bottom * em);
    this.area = { left, top, right, bottom };
    this.x = null;
    this.y = null;
    context.clearRect(0, 0, canvas.width, canvas.height);
    if (right - left < em || bottom - top < em) return;
    const lines = this.draw(this);
    if (this.x) this.overlays.forEach((overlay) => overlay(this));
    this.saving.hidden = !this.x;
    this.#drawDrag();
    this.#showReadout(this.drag ? null : lines);
    this.unzoom.hidden = !this.zoom.x.range && !this.zoom.y.range;
  }

  /** Each axis has its whole `range`, and may be `log`; y may run `downwards`. */
  setScales(x, y) {
    const { left, right, top, bottom } = this.area;
    const shown = (zoom, axis) => (zoom.range && !(axis.log && zoom.range[0] <= 0) ? zoom.range : axis.range);
    this.x = new Scale(shown(this.zoom.x, x), [left, right], x.log);
    this.y = new Scale(shown(this.zoom.y, y), y.downwards ? [top, bottom] : [bottom, top], y.log);
  }

  /** Where the pointer is, in data, if it is within the axes. */
  get cursor() {
    if (!this.pointer || !this.x || !this.contains(this.pointer)) return null;
    return { x: this.x.value(this.pointer.x), y: this.y.value(this.pointer.y) };
  }

  contains({ x, y }) {
    const { left, right, top, bottom } = this.area;
    return x >= left && x <= right && y >= top && y <= bottom;
  }

  clipped(paint) {
    const { left, right, top, bottom } = this.area;
    const fontSize = this.#fontSize;
    this.context.save();
    this.context.beginPath();
    this.context.rect(left, top, right - left, bottom - top);
    this.context.clip();
    paint(this.context);
    this.context.restore();
    this.#fontSize = fontSize;
  }

  /** Setting a canvas's font is slow, even to the one that it has. */
  setFont(size = 0.85) {
    if (size !== this.#fontSize) this.context.font = `${size * this.em}px ${this.family}`;
    this.#fontSize = size;
  }

  text(text, x, y, { align = "center", colour = palette.muted, size = 0.85, turned = false } = {}) {
    const { context } = this;
    this.setFont(size);
    if (!text) return;
    Object.assign(context, { textAlign: align, textBaseline: "middle", fillStyle: colour });
    context.translate(Math.round(x), Math.round(y));
    if (turned) context.rotate(-Math.PI / 2);
    // A title along a low plot is squeezed, since it would else lose its unit.
    context.fillText(text, 0, 0, turned ? 2 * Math.min(y, this.canvas.height - y) : undefined);
    context.resetTransform();
  }

  message(text) {
    this.text(text, this.canvas.width / 2, this.canvas.height / 2 - this.em, { size: 1 });
  }

  /** Lines on whole pixels, so that they are sharp. */
  vertical(x, colour, top = this.area.top, bottom = this.area.bottom) {
    this.context.fillStyle = colour;
    this.context.fillRect(Math.round(x - this.hairline / 2), top, this.hairline, bottom - top);
  }

  horizontal(y, colour, left = this.area.left, right = this.area.right) {
    this.context.fillStyle = colour;
    this.context.fillRect(left, Math.round(y - this.hairline / 2), right - left, this.hairline);
  }

  #drawDrag() {
    if (!this.drag?.box) return;
    const { left, right, top, bottom } = this.drag.box;
    const colour = this.onWindow ? palette.peak : palette.text;
    Object.assign(this.context, { fillStyle: `${colour}22`, strokeStyle: colour, lineWidth: this.hairline });
    this.context.fillRect(left, top, right - left, bottom - top);
    this.context.strokeRect(left, top, right - left, bottom - top);
  }

  #showReadout(lines) {
    this.readout.hidden = !lines;
    if (!lines) return;
    const cells = lines.flatMap(([name, text]) => [element("span", {}, name), element("b", {}, text)]);
    this.readout.replaceChildren(...cells);
    const { x, y } = this.pointer;
    const shift = (far) => (far ? "calc(-100% - 1rem)" : "1rem");
    Object.assign(this.readout.style, {
      left: `${x / this.ratio}px`,
      top: `${y / this.ratio}px`,
      translate: `${shift(x > this.canvas.width / 2)} ${shift(y > this.canvas.height / 2)}`,
    });
  }
}
