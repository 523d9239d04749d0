// pyFAI's units: their labels, and conversion through q in nm⁻¹. `beam` holds `wavelength` and `distance` in metres.

import { withUnit } from "./format.js";

const degree = Math.PI / 180;

export const angleOfQ = (q, beam) => 2 * Math.asin((q * 1e9 * beam.wavelength) / (4 * Math.PI));
export const qOfAngle = (angle, beam) => (4e-9 * Math.PI * Math.sin(angle / 2)) / beam.wavelength;

const ofQ = (name, symbol, toQ, fromQ) => ({ name, symbol, toQ, fromQ });
const scaledQ = (symbol, factor) => ofQ("q", symbol, (x) => x * factor, (q) => q / factor);
const spacing = (symbol, nm) => ofQ("d", symbol, (d) => (2 * Math.PI) / (d * nm), (q) => (2 * Math.PI) / (q * nm));

function squared(symbol, factor) {
  return ofQ("d*²", symbol, (x) => 2 * Math.PI * Math.sqrt(x * factor), (q) => (q / (2 * Math.PI)) ** 2 / factor);
}

function ofAngle(name, symbol, toAngle, fromAngle) {
  const toQ = (x, beam) => qOfAngle(toAngle(x, beam), beam);
  return { name, symbol, toAngle, toQ, fromQ: (q, beam) => fromAngle(angleOfQ(q, beam), beam) };
}

// Exact only for a detector that is square to the beam.
function radius(symbol, metres) {
  const fromAngle = (angle, beam) => (angle < Math.PI / 2 ? (Math.tan(angle) * beam.distance) / metres : NaN);
  return ofAngle("r", symbol, (r, beam) => Math.atan((r * metres) / beam.distance), fromAngle);
}

const units = new Map([
  ["q_nm^-1", scaledQ("nm⁻¹", 1)],
  ["q_A^-1", scaledQ("Å⁻¹", 10)],
  ["2th_deg", ofAngle("2θ", "°", (x) => x * degree, (angle) => angle / degree)],
  ["2th_rad", ofAngle("2θ", "rad", (x) => x, (angle) => angle)],
  ["r_mm", radius("mm", 1e-3)],
  ["r_m", radius("m", 1)],
  ["d_A", spacing("Å", 0.1)],
  ["d_nm", spacing("nm", 1)],
  ["d_m", spacing("m", 1e9)],
  ["d*2_A^-2", squared("Å⁻²", 100)],
  ["d*2_nm^-2", squared("nm⁻²", 1)],
  ["log10(q.m)_None", ofQ("log₁₀(q·m)", "", (x) => 10 ** (x - 9), (q) => Math.log10(q) + 9)],
  ["log(q.nm)_None", ofQ("ln(q·nm)", "", Math.exp, Math.log)],
  ["log(1+q.nm)_None", ofQ("ln(1 + q·nm)", "", Math.expm1, Math.log1p)],
  ["log(1+q.A)_None", ofQ("ln(1 + q·Å)", "", (x) => 10 * Math.expm1(x), (q) => Math.log1p(q / 10))],
  ["arcsinh(q.nm)_None", ofQ("arsinh(q·nm)", "", Math.sinh, Math.asinh)],
  ["arcsinh(q.A)_None", ofQ("arsinh(q·Å)", "", (x) => 10 * Math.sinh(x), (q) => Math.asinh(q / 10))],
  ["chi_deg", { name: "χ", symbol: "°" }],
  ["chi_rad", { name: "χ", symbol: "rad" }],
  ["qip_nm^-1", { name: "q∥", symbol: "nm⁻¹" }],
  ["qip_A^-1", { name: "q∥", symbol: "Å⁻¹" }],
  ["qoop_nm^-1", { name: "q⊥", symbol: "nm⁻¹" }],
  ["qoop_A^-1", { name: "q⊥", symbol: "Å⁻¹" }],
  ["angstrom", { name: "", symbol: "Å" }],
  ["angstrom^3", { name: "", symbol: "Å³" }],
]);

export const radialUnits = [...units.keys()].filter((name) => units.get(name).toQ);

export function unitOf(name) {
  return units.get(name) ?? { name: "", symbol: name };
}

export function axisLabel(unitName) {
  const { name, symbol } = unitOf(unitName);
  return name && symbol ? `${name} (${symbol})` : name || symbol;
}

/** NaN where there is no way from one to the other. */
export function convert(value, from, to, beam) {
  if (from === to) return value;
  const [source, target] = [unitOf(from), unitOf(to)];
  return source.toQ && target.fromQ ? target.fromQ(source.toQ(value, beam), beam) : NaN;
}

/** A cursor's lines for a position: q, 2θ and d as far as they are known, after the unit's own if it is another. */
export function readPosition(value, unitName, beam) {
  const unit = unitOf(unitName);
  const own = [unit.name || "position", withUnit(value, unit.symbol)];
  // On a tilted detector one radius has many angles.
  if (!unit.toQ || (unit.name === "r" && beam.tilted)) return [own];
  const q = unit.toQ(value, beam);
  const angle = unit.toAngle ? unit.toAngle(value, beam) : angleOfQ(q, beam);
  const lines = [
    unit.name === "q" ? own : ["q", withUnit(q, "nm⁻¹")],
    ["2θ", withUnit(angle / degree, "°")],
    ["d", withUnit((20 * Math.PI) / q, "Å")],
  ];
  return ["q", "2θ", "d"].includes(unit.name) ? lines : [own, ...lines];
}
