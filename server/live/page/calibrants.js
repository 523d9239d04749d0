// The rings of common calibrants, from their lattice constants in Å and their reflection conditions.

const smallestSpacing = 0.25;
const even = (n) => n % 2 === 0;

const primitive = () => true;
const faceCentred = (h, k, l) => even(h + k) && even(k + l);
const diamond = (h, k, l) => faceCentred(h, k, l) && (h + k + l) % 4 !== 2;
const corundum = (h, k, l) => (k - h + l) % 3 === 0 && (even(l) || (h !== 0 && k !== 0));
const wurtzite = (h, k, l) => even(l) || (h - k) % 3 !== 0;

function* upTo(last) {
  for (let n = 0; n <= last; n++) yield n;
}

function* cubic(a, allowed) {
  for (const h of upTo(a / smallestSpacing)) {
    for (const k of upTo(h)) {
      for (const l of upTo(k)) if (allowed(h, k, l)) yield [a / Math.hypot(h, k, l), h, k, l];
    }
  }
}

function* hexagonal(a, c, allowed) {
  for (const k of upTo(a / smallestSpacing)) {
    for (const h of upTo(a / smallestSpacing)) {
      const inPlane = (4 * (h * h + h * k + k * k)) / (3 * a * a);
      for (const l of upTo(c / smallestSpacing)) {
        if (allowed(h, k, l)) yield [1 / Math.sqrt(inPlane + (l / c) ** 2), h, k, l];
      }
    }
  }
}

function* lamellar(period, orders) {
  for (const l of upTo(orders)) yield [period / l, 0, 0, l];
}

const lattices = new Map([
  ["CeO2", () => cubic(5.411651, faceCentred)],
  ["LaB6", () => cubic(4.156826, primitive)],
  ["Si", () => cubic(5.431179, diamond)],
  ["AgBh", () => lamellar(58.38, 15)],
  ["Al2O3", () => hexagonal(4.759355, 12.99231, corundum)],
  ["Cr2O3", () => hexagonal(4.958979, 13.59592, corundum)],
  ["ZnO", () => hexagonal(3.249899, 5.20653, wurtzite)],
  ["Ni", () => cubic(3.5238, faceCentred)],
  ["Au", () => cubic(4.0782, faceCentred)],
  ["Al", () => cubic(4.0495, faceCentred)],
  ["NaCl", () => cubic(5.6402, faceCentred)],
]);

export const calibrantNames = [...lattices.keys()];

export function formula(name) {
  return name.replace(/\d/g, (digit) => "₀₁₂₃₄₅₆₇₈₉"[digit]);
}

const known = new Map();

/** Each ring's `q` in nm⁻¹, rising, and the `label` of one of its reflections. */
export function ringsOf(name) {
  if (!known.has(name)) {
    const rings = [...(lattices.get(name)?.() ?? [])]
      .filter(([d]) => Number.isFinite(d) && d >= smallestSpacing)
      .map(([d, ...hkl]) => ({ q: (20 * Math.PI) / d, label: hkl.join(Math.max(...hkl) > 9 ? " " : "") }))
      .sort((a, b) => a.q - b.q);
    known.set(name, rings.filter((ring, index) => index === 0 || ring.q - rings[index - 1].q > 1e-9));
  }
  return known.get(name);
}
