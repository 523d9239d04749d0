// Makes the mean of a stretch of frames, dragged over the waterfall or typed, the service's background.

import { change, Refusal } from "./api.js";
import { palette } from "./colours.js";
import { button, element, setPressed } from "./dom.js";
import { count } from "./format.js";
import { setNotices } from "./notices.js";

const noticeMilliseconds = 20_000;

const frameInput = (ariaLabel) =>
  element("input", { type: "number", min: 0, step: 1, required: true, placeholder: "frame", ariaLabel });

function describeOutcome({ frames, first, last, series, left_out: leftOut, scale }) {
  return [
    `The mean of ${count(frames)} ${frames === 1 ? "frame" : "frames"}, ${count(first)} to ${count(last)} of series ` +
    `${series}, is subtracted from the next frame on${scale ? `, times ${scale}` : ""}.`,
    leftOut.length > 0 ? `Not all of them are kept of ${leftOut.join(", ")}, which the pattern's mean must serve.` : "",
  ].join(" ").trim();
}

export class StretchTool {
  #ends = [frameInput("First frame of the background"), frameInput("Last frame of the background")];
  #use = element("button", { className: "primary" }, "Use as background");
  /** Of the frames that were chosen, which a new series must not replace. */
  #run = null;
  #anchor = null;
  #timer = 0;

  /** `panel` has the `plot`, and the `history` that it shows. */
  constructor(panel) {
    this.panel = panel;
    this.toggle = button("Background", () => this.#open(this.bar.hidden), {
      name: "background",
      className: "needs-service",
      title: "Take a stretch of frames as the background",
    });
    const [first, last] = this.#ends;
    const parts = [first, "to", last, this.#use];
    this.bar = element("form", { className: "strip", id: "stretch", hidden: true }, ...parts);
    this.bar.oninput = () => this.#chosen();
    this.bar.onsubmit = (event) => {
      event.preventDefault();
      this.#send();
    };
    panel.control("colours").before(this.toggle);
    panel.section.querySelector("header").after(this.bar);
    panel.plot.overlays.add((plot) => this.#draw(plot));
    addEventListener("keydown", ({ key }) => key === "Escape" && this.#open(false));
  }

  #open(open) {
    if (open !== this.bar.hidden) return;
    this.bar.hidden = !open;
    setPressed(this.toggle, open);
    this.bar.reset();
    this.#run = null;
    setNotices("stretch", []);
    this.panel.plot.tool = open ? this.#gestures : null;
    this.panel.plot.invalidate();
  }

  get #gestures() {
    const extend = ({ y }) => {
      const { history, model } = this.panel;
      if (this.#anchor === null || !history) return;
      const [first, last] = history.framesBetween(Math.min(this.#anchor, y), Math.max(this.#anchor, y));
      this.#ends[0].value = first;
      this.#ends[1].value = Number.isFinite(last) ? last : Math.max(first, model.progress.reached - 1);
      this.#chosen();
    };
    const up = (cursor) => {
      extend(cursor);
      this.#anchor = null;
    };
    const down = ({ y }) => {
      this.#anchor = y;
      this.#run = null;
    };
    return { down, move: extend, up, double: () => this.panel.plot.resetZoom() };
  }

  #chosen() {
    this.#run ??= this.panel.history?.run;
    this.panel.plot.invalidate();
  }

  async #send() {
    const { model } = this.panel;
    const [first, last] = this.#ends.map((end) => end.valueAsNumber).sort((a, b) => a - b);
    this.#use.disabled = true;
    try {
      const stretch = { name: model.patternName ?? "", run: this.#run ?? "", first, last };
      const outcome = await change("POST", `api/live/background${location.search}`, stretch);
      this.#open(false);
      setNotices("stretch", [["news", describeOutcome(outcome)]]);
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.bar.hidden && setNotices("stretch", []), noticeMilliseconds);
      model.setPaused(false);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      setNotices("stretch", [["error", `The background is unchanged: ${error.message}`]]);
    } finally {
      this.#use.disabled = false;
    }
  }

  #draw(plot) {
    const { history } = this.panel;
    const frames = this.#ends.map((end) => end.valueAsNumber).sort((a, b) => a - b);
    if (this.bar.hidden) return;
    if (history?.run !== this.#run || frames.some(Number.isNaN)) {
      const { area: { left, right, top }, em, context } = plot;
      context.fillStyle = `${palette.panel}dd`;
      context.fillRect(left, top, right - left, 1.5 * em);
      plot.text("Drag up or down over the frames", (left + right) / 2, top + 0.75 * em, { colour: palette.text });
      return;
    }
    const half = history.byResult ? history.stride / 2 : 0.5;
    const [bottom, top] = [-half, half].map((by, end) => plot.y.pixel(history.positionOf(frames[end]) + by));
    plot.clipped((context) => {
      context.fillStyle = `${palette.accent}55`;
      context.fillRect(plot.area.left, top, plot.area.right - plot.area.left, bottom - top);
      for (const edge of [bottom, top]) plot.horizontal(edge, palette.accent);
    });
  }
}
