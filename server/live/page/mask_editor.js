// The detector panel's tool bar for drawing a mask. Nothing changes in the service until the draft is applied.

import { anglesOf } from "./angle_map.js";
import { change, readMessage } from "./api.js";
import { palette } from "./colours.js";
import { shownDetector } from "./detectors.js";
import { button, element, setPressed, setText } from "./dom.js";
import { saveFile } from "./download.js";
import { count } from "./format.js";
import { countPixels, MaskDraft } from "./mask_draft.js";
import { maskFormats } from "./mask_files.js";
import { MaskOverlay } from "./mask_overlay.js";
import { MaskPreview } from "./mask_preview.js";
import { arcTool, circleTool, polygonTool } from "./mask_tools.js";
import { setNotices } from "./notices.js";

const tools = { Polygon: polygonTool, Circle: circleTool, Arc: arcTool };
/** While frames come, the preview rests for at least this long. */
const followMilliseconds = 1000;

const pixelCount = (number) => `${count(number)} ${number === 1 ? "pixel" : "pixels"}`;

export class MaskEditor {
  /** Null until there is a frame. */
  draft = null;
  #inForce = null;
  #overlay = new MaskOverlay();
  #shape = "Polygon";
  #tool = null;
  #masks = true;
  /** What the preview was last made for, and the wait before the next. */
  #followed = null;
  #followedSettings = null;
  #resting = false;
  /** It then waits for the next stroke, or each new frame would ask for the token again. */
  #previewRefused = false;

  constructor(detectorPanel, patternPanel) {
    Object.assign(this, { panel: detectorPanel, plot: detectorPanel.plot, model: detectorPanel.model, patternPanel });
    this.preview = new MaskPreview(patternPanel, (name) => this.#reduce(name), (error) => this.#previewFailed(error));
    this.opener = button("Draw mask", () => this.#setOpen(!this.isOpen), { name: "draw", className: "needs-service" });
    this.panel.control("mask").before(this.opener);
    this.panel.section.querySelector("header").after(this.#makeBar());
    this.plot.overlays.add((plot) => this.#draw(plot));
    addEventListener("keydown", (event) => this.isOpen && this.#onKey(event));
    addEventListener("beforeunload", (event) => this.draft?.canUndo && event.preventDefault());
    this.#setOpen(false);
  }

  get isOpen() {
    return !this.bar.hidden;
  }

  get topics() {
    return this.isOpen ? ["preview", ...this.patternPanel.topics] : [];
  }

  refresh() {
    const { picture } = this.panel;
    if (!this.isOpen || !picture) return;
    if (picture.rows !== this.draft?.rows || picture.columns !== this.draft.columns) {
      const isLost = this.draft?.canUndo;
      setNotices("mask", isLost ? [["warning", "The frames have another size now, so the drawn mask is gone"]] : []);
      [this.draft, this.#inForce] = [new MaskDraft(picture), null];
      this.preview.clear();
      this.#choose(this.#shape);
    }
    const settings = `${picture.edition} ${this.model.overview.config}`;
    const subject = `${settings} ${picture.picture} ${this.patternPanel.curve?.message.name}`;
    if (this.#resting || subject === this.#followed) return;
    [this.#followed, this.#resting] = [subject, true];
    this.#attempt(() => this.#follow(settings)).then(() => {
      setTimeout(() => {
        this.#resting = false;
        this.refresh();
      }, followMilliseconds);
    });
  }

  #makeBar() {
    const number = (ariaLabel, more) => element("input", { type: "number", step: "any", ariaLabel, ...more });
    this.width = number("Width of an arc in pixels", { value: 10, min: 1, required: true, title: "Width in pixels" });
    this.limit = number("Threshold in counts", { placeholder: "counts", required: true });
    this.shapes = Object.keys(tools).map((name) => button(name, () => this.#choose(name)));
    const beyond = (label) =>
      button(label, () => this.#attempt(() => this.#threshold(label.toLowerCase())), {
        title: `Take the pixels whose counts in this frame are ${label.toLowerCase()} the number`,
      });
    const unmask = button("Unmask", () => {
      this.#masks = !this.#masks;
      setPressed(unmask, !this.#masks);
    }, { name: "unmask", title: "Shapes and thresholds free pixels instead" });
    setPressed(unmask, false);
    this.undo = button("Undo", () => this.#edit(() => this.draft.undo()), { title: "Ctrl+Z" });
    this.redo = button("Redo", () => this.#edit(() => this.draft.redo()), { title: "Ctrl+Shift+Z" });
    this.discard = button("Discard", () => this.#edit(() => this.draft.clear()));
    this.apply = button("Apply", () => this.#attempt(() => this.#apply()), {
      className: "primary",
      ariaLabel: "Apply the mask",
      title: "Use this mask for all results from the next frame on",
    });
    const formats = maskFormats.map(({ label }, value) => element("option", { value }, label));
    const save = element(
      "select",
      { ariaLabel: "Save the mask" },
      element("option", { hidden: true }, "Save"),
      ...formats,
    );
    save.onchange = () => {
      const format = maskFormats[save.value];
      save.selectedIndex = 0;
      this.#attempt(() => this.#save(format));
    };
    this.status = element("output");
    const group = (...controls) => element("span", {}, ...controls);
    this.bar = element(
      "fieldset",
      { id: "mask-tools", ariaLabel: "Draw a mask" },
      group(...this.shapes, this.width),
      group(beyond("Above"), this.limit, beyond("Below")),
      group(unmask, this.undo, this.redo),
      group(save, this.discard, this.apply),
      this.status,
    );
    return this.bar;
  }

  /** A draft outlasts the closing, so that the other panels can be seen in between. */
  #setOpen(open) {
    this.bar.hidden = !open;
    setPressed(this.opener, open);
    [this.#followed, this.#followedSettings] = [null, null];
    this.#choose(this.#shape);
    this.refresh();
  }

  #choose(shape) {
    this.#shape = shape;
    for (const control of this.shapes) setPressed(control, control.textContent === shape);
    this.width.hidden = shape !== "Arc";
    const { plot, draft } = this;
    if (plot.tool === this.#tool) plot.tool = null;
    this.#tool = this.isOpen && draft
      ? tools[shape]({
        plot,
        draft,
        finish: (pixels) => this.#stroke(pixels),
        angles: () => anglesOf(this.panel.picture),
        width: () => this.width.reportValidity() && this.width.valueAsNumber,
        refuse: (reason) => this.#say(reason, true),
      })
      : null;
    plot.tool = this.#tool ?? plot.tool;
    this.#show();
  }

  #onKey(event) {
    if (event.key === "Escape") this.#choose(this.#shape);
    const isUndo = (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "z";
    if (!isUndo || event.target.matches("input, textarea") || !this.draft) return;
    event.preventDefault();
    this.#edit(() => (event.shiftKey ? this.draft.redo() : this.draft.undo()));
  }

  #stroke(pixels) {
    if (pixels.some(Boolean)) this.#edit(() => this.draft.draw(pixels, this.#masks));
    else this.#say("No pixel was chosen");
  }

  #edit(edit) {
    // What is being applied must be what is then cleared.
    if (this.bar.disabled) return;
    edit();
    this.#show();
    this.#updatePreview();
  }

  async #follow(settings) {
    if (!this.#inForce || settings !== this.#followedSettings) await this.#readInForce();
    this.#followedSettings = settings;
    if (!this.#previewRefused) await this.#updatePreview();
  }

  async #readInForce() {
    const { arrays, config, rows, columns } = await readMessage(`api/live/mask?${this.#query()}`);
    if (rows !== this.draft.rows || columns !== this.draft.columns) {
      throw new Error("the frames have changed their size");
    }
    this.#inForce = { user: arrays.get("user").values, fixed: arrays.get("fixed").values, config };
    this.#show();
  }

  async #updatePreview() {
    this.#previewRefused = false;
    const isStale = this.patternPanel.curve?.message.config < this.#inForce?.config;
    if (this.draft.canUndo || isStale) await this.preview.update(this.draft.canUndo);
    else this.preview.clear();
  }

  #previewFailed({ message }) {
    this.#say(`No preview: ${message}`, true);
    this.#previewRefused = true;
  }

  #query(more = {}) {
    const [{ picture }, { rows, columns }] = [this.panel.picture, this.draft];
    return new URLSearchParams({ detector: shownDetector(), picture, rows, columns, ...more });
  }

  #send(action, more) {
    const body = new Blob([this.draft.added, this.draft.removed]);
    return change("POST", `api/live/mask/${action}?${this.#query(more)}`, body);
  }

  async #reduce(name) {
    const { pattern, lacks } = await this.#send("pattern", { name });
    return { ...pattern, lacks };
  }

  async #threshold(side) {
    if (!this.limit.reportValidity()) return;
    const { arrays } = await readMessage(
      `api/live/mask/threshold?${this.#query({ [side]: this.limit.valueAsNumber })}`,
    );
    this.#stroke(arrays.get("chosen").values);
  }

  async #apply() {
    this.bar.disabled = true;
    this.#say("Applying…");
    const { revision } = await this.#send("apply").finally(() => (this.bar.disabled = false));
    this.draft.clear();
    await this.#readInForce();
    this.#say(`The mask is in force as revision ${revision}`);
    await this.#updatePreview();
  }

  async #save({ ending, encode }) {
    await this.#readInForce();
    const name = ["mask", shownDetector()].filter(Boolean).join("_");
    saveFile(`${name}.${ending}`, await encode(this.draft.over(this.#inForce).all, this.draft));
  }

  #attempt(work) {
    return work().catch(({ message }) => this.#say(message, true));
  }

  #say(text, refused = false) {
    setText(this.status, text);
    this.status.title = text;
    this.status.classList.toggle("refused", refused);
  }

  #show() {
    const { draft } = this;
    const { gained, freed } = draft?.canUndo && this.#inForce ? draft.over(this.#inForce) : {};
    const [masked, unmasked] = gained ? [gained, freed].map(countPixels) : [0, 0];
    this.#overlay.show(draft, gained ? [[gained, () => palette.accent], [freed, () => palette.good]] : []);
    for (const control of this.bar.querySelectorAll("button, select")) control.disabled = !draft;
    this.undo.disabled = this.discard.disabled = !draft?.canUndo;
    this.redo.disabled = !draft?.canRedo;
    this.apply.disabled = masked + unmasked === 0;
    const changes = [masked > 0 && `masks ${pixelCount(masked)}`, unmasked > 0 && `frees ${pixelCount(unmasked)}`];
    const summary = `The draft ${changes.filter(Boolean).join(" and ") || "changes no pixel"}`;
    this.#say([gained && summary, this.#tool?.hint ?? "Waiting for the first frame"].filter(Boolean).join(" · "));
    this.plot.invalidate();
  }

  #draw(plot) {
    // The panel takes up a new picture by itself while it is zoomed or paused.
    this.refresh();
    if (!plot.x) return;
    this.#overlay.draw(plot);
    if (!this.#tool || plot.tool !== this.#tool) return;
    plot.clipped((context) => {
      const colour = this.#masks ? palette.accent : palette.good;
      Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth: 1.5 * plot.hairline });
      context.beginPath();
      this.#tool.outline();
    });
  }
}
