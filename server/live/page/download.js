// Saves a curve as text, in the unit and form that the readers of each format assume: as `ringstream reduce` does.

import { element } from "./dom.js";
import { convert, unitOf } from "./units.js";

// Without a unit, a format has the reduction's own. Readers of the first two take a header for numbers.
const formats = {
  xy: { unit: "2th_deg", label: ".xy (2θ)", errors: "never" },
  xye: { unit: "2th_deg", label: ".xye (2θ)", errors: "needed" },
  qye: { unit: "q_A^-1", label: ".qye (q in Å⁻¹)", errors: "needed", header: true },
  dat: { unit: "q_A^-1", label: ".dat (q in Å⁻¹)", header: true },
  txt: { label: ".txt (as shown)", header: true },
};

const oneLine = (text) => String(text).replace(/[\p{Cc}\p{Zl}\p{Zp}]/gu, " ");

export const formatLabel = (name) => formats[name].label;

/** With no distance, since a radius has no one angle on a tilted detector. */
function positionIn(format, { message, unit, x }, bin) {
  return convert(x[bin], unit, format.unit ?? unit, { wavelength: message.wavelength ?? NaN, distance: NaN });
}

/** The formats that can hold the curve, with the one nearest to its own unit first. */
export function formatsFor(curve) {
  const fits = (format) =>
    (curve.sigma || format.errors !== "needed") &&
    curve.x.some((_, bin) => !Number.isNaN(positionIn(format, curve, bin)));
  const order = unitOf(curve.unit).name === "2θ" ? ["xye", "xy", "dat", "qye"] : ["dat", "qye", "xye", "xy"];
  return [...order, "txt"].filter((name) => fits(formats[name]));
}

function headerOf(message, frame, columns) {
  const notes = { reduction: message.name, series: message.series, run: message.run, frame, config: message.config };
  for (const [kind, text] of Object.entries(message.doubts)) notes[`doubt_${kind}`] = text;
  return [
    // In Å, and in the one form that GSAS-II finds.
    ...(message.wavelength ? [`wavelength: ${Number((message.wavelength * 1e10).toPrecision(12))}`] : []),
    ...Object.entries(notes).map(([name, value]) => `${name}: ${value}`),
    columns,
  ].map((line) => `# ${oneLine(line)}`);
}

function rowsOf(format, curve, sigma) {
  const usable = ({ position, bin }) =>
    Number.isFinite(position + curve.y[bin]) && (format.errors !== "needed" || sigma[bin] > 0);
  const points = Array.from(curve.x, (_, bin) => ({ position: positionIn(format, curve, bin), bin })).filter(usable);
  return points.sort((one, other) => one.position - other.position).map(({ position, bin }) => {
    // Nine digits give a float32 back exactly.
    const error = sigma ? ` ${sigma[bin].toExponential(8)}` : "";
    return `${position.toExponential(9)} ${curve.y[bin].toExponential(8)}${error}`;
  });
}

export function saveFile(name, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function downloadCurve(curve, formatName) {
  const [{ message }, format] = [curve, formats[formatName]];
  const frame = message.arrays.get("frame").values[0];
  const sigma = format.errors === "never" ? null : curve.sigma;
  const columns = `${format.unit ?? curve.unit} I${sigma ? " sigma" : ""}`;
  const lines = [...(format.header ? headerOf(message, frame, columns) : []), ...rowsOf(format, curve, sigma)];
  // The name is all that a file without a header can tell.
  const doubted = Object.keys(message.doubts).map((kind) => `_${kind}_in_doubt`).join("");
  const name = `${message.name}_series${message.series}_frame${frame}${doubted}.${formatName}`;
  saveFile(name, new Blob([`${lines.join("\n")}\n`], { type: "application/octet-stream" }));
}
