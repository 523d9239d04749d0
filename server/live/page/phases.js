// A crystal's phase: its CIF file, its lines on the pattern, and its cell.

import { change, Refusal } from "./api.js";
import { readNumber } from "./numbers.js";
import { chi2Text } from "./peaks.js";
import { convert } from "./units.js";

const cellNames = { a: "a", b: "b", c: "c", alpha: "α", beta: "β", gamma: "γ" };
const mostPhasesInFile = 8;
// The service reads no larger text.
const largestCif = 64 << 20;

/** The names of the blocks that have a cell, as a refinement of several phases writes them. */
function phasesIn(text) {
  return text.split(/^[ \t]*data_/im).slice(1)
    .filter((block) => /^\s*_cell[._]length_a\s/im.test(block))
    .map((block) => block.split(/\s/, 1)[0]);
}

/** Makes a lattice of the pattern `input` for each phase in the file, and yields its name. Throws a Refusal. */
export async function* addPhases(inForce, file, input) {
  if (file.size > largestCif) throw new Refusal("it is over 64 MiB, as no CIF file is");
  const blocks = phasesIn(await file.text());
  if (blocks.length > mostPhasesInFile) {
    throw new Refusal(`it holds ${blocks.length} phases; expected at most ${mostPhasesInFile}`);
  }
  for (const dataset of blocks.length > 1 ? blocks : [""]) {
    const words = (dataset || file.name.replace(/\.[^.]*$/, "")).normalize("NFKD").match(/[A-Za-z0-9]+/g) ?? ["phase"];
    const reduction = await inForce.freeName(words.join("_").slice(0, 32), true);
    const query = new URLSearchParams({ name: file.name, reduction, input, dataset });
    await change("PUT", `api/uploads/lattice?${query}`, file);
    await inForce.load();
    yield reduction;
  }
}

/** Gives q in nm⁻¹ for h, k and l in the refined cell; null if there is none. */
function spacingsOf(message) {
  const cell = Object.keys(cellNames).map((name) => message?.arrays.get(name).values[0]);
  if (!cell.every(Number.isFinite)) return null;
  const [x, y, z] = cell.slice(3).map((angle) => Math.cos((angle * Math.PI) / 180));
  const volume = 1 - x * x - y * y - z * z + 2 * x * y * z;
  return (hkl) => {
    const [h, k, l] = hkl.map((index, axis) => index / cell[axis]);
    const squares = h * h * (1 - x * x) + k * k * (1 - y * y) + l * l * (1 - z * z);
    const products = k * l * (y * z - x) + h * l * (x * z - y) + h * k * (x * y - z);
    return 20 * Math.PI * Math.sqrt((squares + 2 * products) / volume);
  };
}

function millerLabel(hkl) {
  return hkl.join(hkl.some((index) => index < 0 || index > 9) ? " " : "").replaceAll("-", "−");
}

/** Sticks as high as the lines are strong, at the refined cell or else the file's. Each phase has its `row` of labels. */
export function drawPhase(plot, lines, { message, unit, beam, colour, row }) {
  const { area, em } = plot;
  const refined = spacingsOf(message);
  const marks = lines
    .map(({ hkl, q, strength }) => {
      return { hkl, strength, at: plot.x.pixel(convert(refined?.(hkl) ?? q, "q_nm^-1", unit, beam)) };
    })
    .filter(({ at }) => at >= area.left && at <= area.right)
    .sort((one, other) => other.strength - one.strength);
  const top = area.top + (1.6 + row) * em;
  const labelled = [];
  for (const { hkl, strength, at } of marks) {
    const height = 0.45 * em + (0.15 * (area.bottom - area.top) * strength) / marks[0].strength;
    plot.vertical(at, colour, area.bottom - height);
    // Where lines crowd together, the strongest are named.
    const label = millerLabel(hkl);
    const reach = (0.24 * label.length + 0.2) * em;
    if (labelled.some((other) => Math.abs(other.at - at) < other.reach + reach)) continue;
    labelled.push({ at, reach });
    plot.vertical(at, `${colour}40`, top + 0.6 * em, area.bottom - height);
    plot.text(label, at, top, { colour, size: 0.75 });
  }
}

/** Rows of texts, with the numbers that the symmetry leaves free. */
export function describeCell(message, why) {
  const first = (name) => message.arrays.get(name).values[0];
  if (first("failure") !== 0) return [[`No cell: ${why(first("failure"))}. The lines are those of the file`]];
  const names = Object.keys(cellNames);
  const isFree = (name, index) =>
    first(`${name}_sigma`) > 0 && names.slice(0, index).every((earlier) => first(earlier) !== first(name));
  const texts = names.filter(isFree).map((name) => `${cellNames[name]} ${readNumber(message, name)}`);
  texts.push(`V ${readNumber(message, "volume")}`);
  const rows = [];
  while (texts.length > 0) rows.push(Object.assign(["", "", "", ""], texts.splice(0, 3)));
  rows[0][3] = chi2Text(message);
  return rows;
}
