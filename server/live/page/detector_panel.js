// The binned frame as the detector sends it, with the mask, its spots, the beam centre and a calibrant's rings.

import { angleAt, dotsOnRing } from "./angle_map.js";
import { drawAxes } from "./axes.js";
import { ringsOf } from "./calibrants.js";
import { palette } from "./colours.js";
import { meet, ringOn, scatteringAngle } from "./detector_plane.js";
import { count, significant } from "./format.js";
import { Heatmap } from "./heatmap.js";
import { Panel, valueOrEmpty } from "./panel.js";
import { Plot } from "./plot.js";
import { bindToggle, preferences } from "./preferences.js";
import { angleOfQ, readPosition } from "./units.js";

const mostRings = 12;

/** Shrinks the plot's area until a pixel is as wide as it is high. */
function keepSquare(plot, columns, rows) {
  const span = (zoom, whole) => (zoom.range ? zoom.range[1] - zoom.range[0] : whole);
  const [across, down] = [span(plot.zoom.x, columns), span(plot.zoom.y, rows)];
  const { left, right, top, bottom } = plot.area;
  const scale = Math.min((right - left) / across, (bottom - top) / down);
  const [x, y] = [(right - left - scale * across) / 2, (bottom - top - scale * down) / 2].map(Math.floor);
  plot.area = { left: left + x, right: right - x, top: top + y, bottom: bottom - y };
}

export class DetectorPanel extends Panel {
  #heatmap = new Heatmap();

  constructor(model) {
    super("detector", model);
    this.plot = new Plot(this.section, "The newest frame", (plot) => this.#draw(plot));
    this.plot.square = true;
    bindToggle(this.control("log"), "detectorLog");
    bindToggle(this.control("mask"), "mask");
    bindToggle(this.control("spots"), "spots");
  }

  get topics() {
    return ["preview", "angles"];
  }

  refresh() {
    const preview = this.model.get("preview");
    this.control("spots").hidden = !preview?.arrays.has("spots");
    if (preview) {
      const { frame, factor, rows, columns, spot_count: found } = preview;
      const spots = found === null ? "" : ` · ${count(found)} ${found === 1 ? "spot" : "spots"}`;
      const binned = factor > 1 ? ` · binned ${factor}×${factor}` : "";
      this.setCaption(`${this.model.ageOf(preview)}frame ${count(frame)}${spots}${binned}`);
      this.plot.zoom.x.keepFor(columns);
      this.plot.zoom.y.keepFor(rows);
    } else {
      this.setCaption("");
    }
    super.refresh();
  }

  #draw(plot) {
    const preview = this.model.get("preview");
    if (!preview) {
      plot.message("Waiting for the first frame");
      return null;
    }
    const { values, shape } = preview.arrays.get("counts");
    const [rows, columns] = shape;
    const masked = preferences.mask ? preview.arrays.get("masked").values : null;
    this.#heatmap.paint({ values, rows, columns, log: preferences.detectorLog, subject: preview, masked });
    keepSquare(plot, preview.columns, preview.rows);
    plot.setScales({ range: [0, preview.columns] }, { range: [0, preview.rows], downwards: true });
    const edges = Float64Array.from({ length: columns + 1 }, (_, index) => index * preview.factor);
    this.#heatmap.draw(plot, edges, [0, rows * preview.factor]);
    this.#heatmap.drawColourBar(plot, "counts per pixel");
    drawAxes(plot, { label: "column (pixels)", whole: true }, { label: "row (pixels)", whole: true });
    const { plane } = this.model.overview;
    const angles = this.model.get("angles");
    let [centre, angleOf] = [null, null];
    if (angles?.arrays.has("two_theta")) {
      this.#drawDottedRings(plot, angles);
      [centre, angleOf] = [angles.beam, (x, y) => angleAt(angles, x, y)];
    } else if (plane && !plane.nominal) {
      this.#drawRings(plot, plane);
      [centre, angleOf] = [meet(plane, [0, 0, 1]), (x, y) => scatteringAngle(plane, x, y)];
    }
    if (preferences.spots && preview.arrays.has("spots")) this.#drawSpots(plot, preview.arrays.get("spots").values);
    this.#drawBeamCentre(plot, centre);
    return plot.cursor && this.#read(plot.cursor, preview, centre, angleOf);
  }

  #drawDottedRings(plot, angles) {
    const size = 2 * plot.hairline;
    plot.clipped((context) => {
      context.fillStyle = `${palette.calibrant}b0`;
      for (const { q } of ringsOf(preferences.calibrant).slice(0, mostRings)) {
        for (const { column, row } of dotsOnRing(angles, angleOfQ(q, this.model.beam))) {
          context.fillRect(plot.x.pixel(column) - size / 2, plot.y.pixel(row) - size / 2, size, size);
        }
      }
    });
  }

  #drawRings(plot, plane) {
    const { beam } = this.model;
    plot.clipped((context) => {
      Object.assign(context, { strokeStyle: `${palette.calibrant}b0`, lineWidth: plot.hairline });
      // Dashes leave the measured ring to be seen.
      context.setLineDash([0.25 * plot.em, 0.6 * plot.em]);
      context.beginPath();
      for (const { q } of ringsOf(preferences.calibrant).slice(0, mostRings)) {
        let joined = false;
        for (const point of ringOn(plane, angleOfQ(q, beam))) {
          const at = point && [plot.x.pixel(point.column), plot.y.pixel(point.row)];
          const near = at && Math.hypot(...at) < 4 * plot.canvas.width + 1e4;
          if (near) context[joined ? "lineTo" : "moveTo"](...at);
          joined = near;
        }
      }
      context.stroke();
    });
  }

  /** `places` has a row and a column for each. */
  #drawSpots(plot, places) {
    // Thousands of large circles would hide the frame, until one zooms in.
    const radius = Math.max((places.length > 1000 ? 0.14 : 0.35) * plot.em, 5 * (plot.x.pixel(1) - plot.x.pixel(0)));
    plot.clipped((context) => {
      Object.assign(context, { strokeStyle: palette.calibrant, lineWidth: plot.hairline });
      context.setLineDash([]);
      context.beginPath();
      for (let index = 0; index < places.length; index += 2) {
        const [x, y] = [plot.x.pixel(places[index + 1] + 0.5), plot.y.pixel(places[index] + 0.5)];
        context.moveTo(x + radius, y);
        context.arc(x, y, radius, 0, 2 * Math.PI);
      }
      context.stroke();
    });
  }

  #drawBeamCentre(plot, centre) {
    if (!centre) return;
    const [x, y] = [plot.x.pixel(centre.column), plot.y.pixel(centre.row)];
    plot.clipped((context) => {
      context.beginPath();
      for (const [across, down] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
        context.moveTo(x + 0.18 * plot.em * across, y + 0.18 * plot.em * down);
        context.lineTo(x + 0.7 * plot.em * across, y + 0.7 * plot.em * down);
      }
      for (const [strokeStyle, width] of [["#000000b0", 0.3], ["#ffffff", 0.12]]) {
        Object.assign(context, { strokeStyle, lineWidth: width * plot.em, lineCap: "round" });
        context.stroke();
      }
    });
  }

  #read({ x, y }, preview, centre, angleOf) {
    if (x < 0 || x >= preview.columns || y < 0 || y >= preview.rows) return null;
    const { values, shape } = preview.arrays.get("counts");
    const cell = Math.floor(y / preview.factor) * shape[1] + Math.floor(x / preview.factor);
    const masked = preview.arrays.get("masked").values[cell];
    const lines = [["column, row", `${Math.floor(x)}, ${Math.floor(y)}`]];
    if (angleOf) lines.push(...readPosition(angleOf(x, y), "2th_rad", this.model.beam));
    lines.push(["counts", masked > 0 && Number.isNaN(values[cell]) ? "masked" : valueOrEmpty(values[cell])]);
    if (centre) lines.push(["beam centre", `${significant(centre.column)}, ${significant(centre.row)}`]);
    return lines;
  }
}
