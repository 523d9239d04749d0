// The frame as the detector sends it, down to single pixels, with the mask, its spots, the beam and a calibrant's rings.

import { AngleGrid, anglesOf, anglesOnPlane, directionOf } from "./angle_map.js";
import { drawAxes } from "./axes.js";
import { CalibrationBar } from "./calibration_bar.js";
import { ringsOf } from "./calibrants.js";
import { drawBeamCentre, drawCounts, drawRings, drawSpots } from "./detector_marks.js";
import { shownDetector } from "./detectors.js";
import { count, significant, trueMinus, withUnit } from "./format.js";
import { Heatmap } from "./heatmap.js";
import { Panel, valueOrEmpty } from "./panel.js";
import { Plot } from "./plot.js";
import { bindToggle, preferences } from "./preferences.js";
import { covers, ShownFrame } from "./shown_frame.js";
import { angleOfQ, readPosition } from "./units.js";

const mostRings = 12;
/** With its margin, such a window is within what the service sends. */
const mostSquaresAcross = 1000;

/** Shrinks the plot's area until a pixel is as wide as it is high. */
function keepSquare(plot, columns, rows) {
  const span = (zoom, whole) => (zoom.range ? zoom.range[1] - zoom.range[0] : whole);
  const [across, down] = [span(plot.zoom.x, columns), span(plot.zoom.y, rows)];
  const { left, right, top, bottom } = plot.area;
  const scale = Math.min((right - left) / across, (bottom - top) / down);
  const [x, y] = [(right - left - scale * across) / 2, (bottom - top - scale * down) / 2].map(Math.floor);
  plot.area = { left: left + x, right: right - x, top: top + y, bottom: bottom - y };
}

/** The pixels that are seen, and how many of them a side the screen's pixel can take. Null if none is seen. */
function viewOf({ x, y }, { rows, columns }) {
  const [top, left] = [y, x].map(({ low }) => Math.max(0, Math.floor(low)));
  const [bottom, right] = [Math.min(rows, Math.ceil(y.high)), Math.min(columns, Math.ceil(x.high))];
  if (top >= bottom || left >= right) return null;
  const fewest = Math.ceil(Math.max(bottom - top, right - left) / mostSquaresAcross);
  return { top, left, bottom, right, factor: Math.max(fewest, Math.round(1 / x.slope)) };
}

/** The first column and row, the counts and the masked share of each square of a message that is within a view. */
function* cellsOf({ arrays, top, left, bottom, right, factor }, view) {
  const [{ values, shape }, masked] = [arrays.get("counts"), arrays.get("masked").values];
  const first = (seen, start) => Math.max(0, Math.floor((seen - start) / factor));
  for (let line = first(view.top, top); top + line * factor < Math.min(bottom, view.bottom); line++) {
    for (let step = first(view.left, left); left + step * factor < Math.min(right, view.right); step++) {
      const cell = line * shape[1] + step;
      yield [left + step * factor, top + line * factor, values[cell], masked[cell] / 255];
    }
  }
}

function readCounts({ value, valid, masked, error }) {
  if (error) return [["counts", error]];
  const text = /^-?\d+$/.test(value) ? count(Number(value)) : trueMinus(value);
  if (valid && !masked) return [["counts", text]];
  return [["counts", masked ? "masked" : "invalid"], ["stored value", text]];
}

export class DetectorPanel extends Panel {
  #heatmaps = { whole: new Heatmap(), detail: new Heatmap() };
  #shown = new ShownFrame(this.model, () => this.refresh());
  /** The finest message that has all that is seen, and that view. */
  #finest = null;
  #view = null;
  /** Those of the calibration in force over what is seen, as `anglesOf` gives them. */
  angles = null;

  constructor(model) {
    super("detector", model);
    this.plot = new Plot(this.section, "The newest frame", (plot) => this.#draw(plot));
    this.plot.square = true;
    this.plot.table = () => this.#table();
    this.plot.fileName = () =>
      ["detector", shownDetector(), `series${this.picture.series}_frame${this.picture.frame}`].filter(Boolean).join(
        "_",
      );
    this.calibration = new CalibrationBar(this);
    bindToggle(this.control("log"), "detectorLog");
    bindToggle(this.control("mask"), "mask");
    bindToggle(this.control("spots"), "spots");
  }

  get topics() {
    return ["preview"];
  }

  /** The message of the whole frame that is shown, or null. */
  get picture() {
    return this.#shown.whole;
  }

  refresh() {
    this.#shown.update();
    const { picture } = this;
    this.control("spots").hidden = !picture?.arrays.has("spots");
    if (picture) {
      this.plot.zoom.x.keepFor(picture.columns);
      this.plot.zoom.y.keepFor(picture.rows);
    }
    this.calibration.follow(picture);
    this.#describe();
    super.refresh();
  }

  #describe() {
    const { picture } = this;
    if (!picture) return this.setCaption("");
    const { frame, spot_count: found } = picture;
    const { factor } = this.#finest?.picture === picture.picture ? this.#finest : this.#shown.detail ?? picture;
    const { past } = this.model;
    const parts = [
      `${this.model.ageOf(picture)}frame ${count(frame)}`,
      past && (past.run !== picture.run || past.frame !== frame) && "⚠ not the chosen frame",
      this.#shown.trouble && `⚠ ${this.#shown.trouble}`,
      found !== null && `${count(found)} ${found === 1 ? "spot" : "spots"}`,
      factor > 1 && `binned ${factor}×${factor}`,
    ];
    this.setCaption(parts.filter(Boolean).join(" · "));
  }

  #table() {
    const { factor } = this.#finest;
    const counts = factor > 1 ? `mean counts of ${factor}×${factor} pixels` : "counts";
    return {
      columns: ["column", "row", counts, "share masked"],
      rows: this.#view ? cellsOf(this.#finest, this.#view) : [],
    };
  }

  #draw(plot) {
    const { picture } = this;
    if (!picture) {
      plot.message("Waiting for the first frame");
      return null;
    }
    keepSquare(plot, picture.columns, picture.rows);
    plot.setScales({ range: [0, picture.columns] }, { range: [0, picture.rows], downwards: true });
    const view = this.#view = viewOf(plot, picture);
    // The usual view costs the service no more than the binned frame, however fine the screen.
    const isCloser = plot.zoom.x.range || plot.zoom.y.range || this.section.classList.contains("enlarged");
    // The binned frame is float32 even where it has single pixels, which rounds large counts.
    const inexact = view?.factor === 1 && (plot.zoom.x.range || plot.zoom.y.range);
    const wanted = view && isCloser && (view.factor < picture.factor || inexact) ? view : null;
    this.#shown.want(wanted);
    this.#drawPixels(plot, wanted && this.#shown.detail);
    drawAxes(plot, { label: "column (pixels)", whole: true }, { label: "row (pixels)", whole: true });
    this.#describe();

    this.angles = anglesOf(this.#finest);
    const beam = this.#drawGeometry(plot);
    if (preferences.spots && picture.arrays.has("spots")) drawSpots(plot, picture.arrays.get("spots").values);
    const lines = this.#read(plot.cursor, beam);
    plot.canvas.ariaBusy = String(this.#shown.probing || !this.#shown.settled);
    return lines;
  }

  /** Until a window for the view has come, the binned frame shows around the last one. */
  #drawPixels(plot, detail) {
    const layers = [];
    if (detail) layers.push([detail, this.#heatmaps.detail]);
    if (!detail || !covers(detail, this.#view)) layers.push([this.picture, this.#heatmaps.whole]);
    this.#finest = layers.at(-1)[0];
    const [[, leading]] = layers;
    for (const [subject, heatmap] of layers) {
      const { values, shape: [rows, columns] } = subject.arrays.get("counts");
      const masked = preferences.mask ? subject.arrays.get("masked").values : null;
      const like = heatmap === leading ? null : leading;
      heatmap.paint({ values, rows, columns, log: preferences.detectorLog, subject, masked, like });
    }
    for (const [{ arrays, top, left, factor }, heatmap] of layers.toReversed()) {
      const [rows, columns] = arrays.get("counts").shape;
      const edges = Float64Array.from({ length: columns + 1 }, (_, index) => left + index * factor);
      heatmap.draw(plot, edges, [top, top + rows * factor]);
    }
    if (detail?.factor === 1) drawCounts(plot, cellsOf(detail, this.#view), leading);
    leading.drawColourBar(plot, "counts per pixel");
  }

  /** Of the calibration that is proposed, or else of that in force. Returns where the latter has the beam. */
  #drawGeometry(plot) {
    const { picture, calibration: { proposal } } = this;
    const beam = anglesOf(picture)?.beam;
    if (proposal) {
      const angles = anglesOnPlane(proposal.plane);
      const grid = new AngleGrid(plot, angles, picture);
      drawRings(plot, grid, proposal.unused, { faint: true });
      drawRings(plot, grid, proposal.fitted);
      if (angles.beam) drawBeamCentre(plot, angles.beam);
      return beam;
    }
    const rings = ringsOf(preferences.calibrant).slice(0, mostRings);
    if (this.angles && picture.wavelength && rings.length > 0) {
      drawRings(plot, new AngleGrid(plot, this.angles, picture), rings.map(({ q }) => angleOfQ(q, picture)));
    }
    if (beam) drawBeamCentre(plot, beam);
    return beam;
  }

  #read(cursor, beam) {
    const { picture } = this;
    if (!cursor || cursor.x < 0 || cursor.x >= picture.columns || cursor.y < 0 || cursor.y >= picture.rows) {
      this.#shown.forgetPixel();
      return null;
    }
    const under = { column: Math.floor(cursor.x), row: Math.floor(cursor.y) };
    const pixel = this.#shown.pixelAt(under.column, under.row);
    const { column, row } = pixel ?? under;
    const lines = [["column, row", `${column}, ${row}`], ...(pixel ? readCounts(pixel) : [["counts", "…"]])];
    const { factor } = this.#finest;
    const [square] = cellsOf(this.#finest, { top: row, left: column, bottom: row + 1, right: column + 1 });
    if (factor > 1 && square) lines.push([`mean of ${factor}×${factor}`, valueOrEmpty(square[2])]);
    const direction = pixel?.point ? directionOf(pixel.point) : this.angles?.at(column + 0.5, row + 0.5);
    if (direction) {
      lines.push(...readPosition(direction.angle, "2th_rad", { wavelength: picture.wavelength ?? NaN }));
      lines.push(["χ", withUnit((direction.chi * 180) / Math.PI, "°")]);
    }
    if (beam) lines.push(["beam centre", `${significant(beam.column)}, ${significant(beam.row)}`]);
    return lines;
  }
}
