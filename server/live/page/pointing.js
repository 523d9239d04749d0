// Pointing at the detector, the pattern or the cake marks the same place in the other two.

import { AngleGrid, placeOnRing } from "./angle_map.js";
import { palette } from "./colours.js";
import { strokeBoldly, tracePieces } from "./detector_marks.js";
import { angleOfQ, convert, qOfAngle, unitOf } from "./units.js";

// A place has `q` in nm⁻¹, the scattering `angle` and the azimuth `chi` in radians, and the `radius` in metres.
// Each is NaN where it is unknown.
const nowhere = { q: NaN, angle: NaN, chi: NaN, radius: NaN };
const turn = 2 * Math.PI;
/** The units that do not follow from q: what each measures, and its size. */
const ownUnits = new Map([
  ["chi_deg", ["chi", turn / 360]],
  ["chi_rad", ["chi", 1]],
  ["r_mm", ["radius", 1e-3]],
  ["r_m", ["radius", 1]],
]);

/** What a position on an axis tells of a place. */
function placeAt(position, unitName, beam) {
  const [unit, [key, size] = []] = [unitOf(unitName), ownUnits.get(unitName)];
  const own = key ? { [key]: position * size } : {};
  // On a tilted detector one radius has many angles.
  if (!unit.toQ || (key && beam.tilted)) return own;
  const q = unit.toQ(position, beam);
  return { ...own, q, angle: unit.toAngle?.(position, beam) ?? angleOfQ(q, beam) };
}

/** The screen's pixel of a place along an axis; NaN if it has none. */
function pixelOf(place, scale, unitName, beam) {
  const [key, size] = ownUnits.get(unitName) ?? [];
  if (key === "chi") {
    // An azimuthal range may begin anywhere.
    const low = scale.low * size;
    return scale.pixel((low + ((((place.chi - low) % turn) + turn) % turn)) / size);
  }
  if (key && (beam.tilted || !Number.isNaN(place.radius))) return scale.pixel(place.radius / size);
  if (!Number.isNaN(place.q) && !Number.isNaN(beam.wavelength)) {
    return scale.pixel(convert(place.q, "q_nm^-1", unitName, beam));
  }
  // Between angles any wavelength will do.
  const anyBeam = { ...beam, wavelength: 1e-10 };
  return unitOf(unitName).toAngle ? scale.pixel(convert(place.angle, "2th_rad", unitName, anyBeam)) : NaN;
}

function drawCircle(plot, x, y) {
  strokeBoldly(plot, (context) => context.arc(x, y, 0.4 * plot.em, 0, turn));
}

function onDetector(panel) {
  const beam = () => ({ wavelength: panel.picture.wavelength ?? NaN });
  return {
    read({ x, y }) {
      const { angles, picture: { rows, columns } } = panel;
      if (!angles || x < 0 || y < 0 || x >= columns || y >= rows) return null;
      const direction = angles.at(Math.floor(x) + 0.5, Math.floor(y) + 0.5);
      return { ...direction, q: qOfAngle(direction.angle, beam()) };
    },
    mark(plot, place) {
      const { angles, picture } = panel;
      // The frame may have another wavelength than the results.
      const angle = angleOfQ(place.q, beam()) || place.angle;
      if (!angles || Number.isNaN(angle)) return;
      const pieces = new AngleGrid(plot, angles, picture).ring(angle);
      strokeBoldly(plot, () => tracePieces(plot, pieces), 0.1);
      const point = !Number.isNaN(place.chi) && placeOnRing(pieces, angles, place.chi);
      if (point) drawCircle(plot, plot.x.pixel(point.x), plot.y.pixel(point.y));
    },
  };
}

function onPattern(panel) {
  const axis = () => [panel.curve.unit, panel.model.beamOf(panel.curve.message)];
  return {
    read: ({ x }) => panel.curve && placeAt(x, ...axis()),
    mark(plot, place) {
      if (panel.curve) plot.clipped(() => plot.vertical(pixelOf(place, plot.x, ...axis()), palette.text));
    },
  };
}

function onCake(panel) {
  const beam = () => panel.model.beamOf(panel.cake.message);
  return {
    read: ({ x, y }) => ({ ...placeAt(x, panel.cake.x.unit, beam()), ...placeAt(y, panel.cake.y.unit, beam()) }),
    mark(plot, place) {
      const [x, y] = ["x", "y"].map((axis) => pixelOf(place, plot[axis], panel.cake[axis].unit, beam()));
      if (Number.isNaN(x)) return;
      if (!Number.isNaN(y)) return drawCircle(plot, x, y);
      strokeBoldly(plot, (context) => {
        context.moveTo(Math.floor(x) + 0.5, plot.area.top);
        context.lineTo(Math.floor(x) + 0.5, plot.area.bottom);
      }, 0.1);
    },
  };
}

export function linkPointing({ detector, pattern, cake }) {
  const views = new Map([
    [detector.plot, onDetector(detector)],
    [pattern.plot, onPattern(pattern)],
    [cake.plot, onCake(cake)],
  ]);
  let [source, place] = [null, null];
  for (const [plot, view] of views) {
    plot.overlays.add(() => {
      if (plot.cursor || source === plot) {
        const read = plot.cursor && view.read(plot.cursor);
        const next = read ? { ...nowhere, ...read } : null;
        const moved = JSON.stringify(next) !== JSON.stringify(place);
        [source, place] = [next && plot, next];
        if (moved) { for (const other of views.keys()) if (other !== plot) other.invalidate(); }
      } else if (place) {
        view.mark(plot, place);
      }
    });
  }
}
