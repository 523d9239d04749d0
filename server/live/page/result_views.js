// How a product is shown, chosen from the names, shapes and units of its arrays alone.

import { readNumber, sigmaOf, withSigma, withUnitInBrackets } from "./numbers.js";

// Which frames a row is of, which the caption says.
const stamps = ["frame", "time", "exposure", "timestamp", "last_frame", "frame_count"];
// An operator passes none of these on, so they are its own results there.
const notes = /^(level|included|offsets|(min_|max_)?value_.*)$/;
/** So many numbers without an axis are read more easily than a curve of them. */
const mostUnlabelledRows = 8;
const mostCurves = 8;

/** Without the frame, and without those of one entry. */
function dimensionsOf(message, { dims, shape }) {
  return dims.map((name, index) => {
    const [size, axis] = [shape[index], message.arrays.get(name)];
    const positions = axis?.dims.at(-1) === name && axis.values.length === size ? axis : null;
    return { name, size, labels: message.labels[name], positions };
  }).filter(({ name, size, labels }) => name !== "frame" && (size !== 1 || labels || name === "spot"));
}

function resultsOf(message, isOfOperator) {
  const isNote = (name) => stamps.includes(name) || (!isOfOperator && notes.test(name));
  const all = [...message.arrays.values()];
  const sigmas = all.map((array) => sigmaOf(message, array));
  const isAxis = ({ name, dims }) => dims.at(-1) === name;
  return all.filter((array) => !isNote(array.name) && !isAxis(array) && !sigmas.includes(array));
}

function formOf(dimensions) {
  const [first, second] = dimensions;
  if (!first) return "number";
  if (!second) {
    const isList = first.labels || first.name === "spot" || (!first.positions && first.size <= mostUnlabelledRows);
    return isList || first.size === 0 ? "column" : "curves";
  }
  if (dimensions.some(({ size }) => size === 0)) return "column";
  return dimensions.length === 2 && !second.positions && second.size <= mostCurves ? "curves" : "image";
}

/** Each result as its `array`, `sigma`, `dimensions` and `form`: a number, a column of a table, curves or an image. */
export function viewsOf(message, isOfOperator) {
  return resultsOf(message, isOfOperator).map((array) => {
    const dimensions = dimensionsOf(message, array);
    return { array, sigma: sigmaOf(message, array), dimensions, form: formOf(dimensions) };
  });
}

export const isTabled = ({ form }) => form === "number" || form === "column";

/** Lists of rows of texts, each list with a heading: one for the columns along each dimension, and one for the numbers. */
export function tablesOf(message, views, mostRows) {
  const columns = Map.groupBy(
    views.filter(({ form }) => form === "column"),
    ({ array, dimensions }) => `${dimensions[0].name} ${array.values.length}`,
  );
  const tables = [...columns.values()].map((group) => {
    const [{ dimensions: [{ name, labels }], array: { values: { length } } }] = group;
    const cell = (index) => ({ array, sigma }) => withSigma(Number(array.values[index]), Number(sigma?.values[index]));
    const row = (_, index) => [labels?.[index] ?? String(index + 1), ...group.map(cell(index))];
    const rows = Array.from({ length: Math.min(length, mostRows) }, row);
    if (length > mostRows) rows.push([`and ${length - mostRows} more`]);
    const corner = labels || name === "spot" ? name : "";
    return [[corner, ...group.map(({ array }) => withUnitInBrackets(array.name, array.unit))], ...rows];
  });
  const numbers = views.filter(({ form }) => form === "number").map((
    { array: { name } },
  ) => [name, readNumber(message, name)]);
  return numbers.length > 0
    ? [...tables.filter(([[corner]]) => corner), [[], ...numbers], ...tables.filter(([[corner]]) => !corner)]
    : tables;
}

/** Every number of these views, for saving: a row for each, with its place along the dimensions. */
export function* entriesOf(views) {
  for (const { array, sigma, dimensions } of views) {
    for (let index = 0; index < array.values.length; index++) {
      let rest = index;
      const place = dimensions.toReversed().map(({ size, labels, positions }) => {
        const at = rest % size;
        rest = Math.floor(rest / size);
        return labels?.[at] ?? Number(positions?.values[at] ?? at);
      });
      yield { array, place: place.reverse(), value: Number(array.values[index]), sigma: Number(sigma?.values[index]) };
    }
  }
}
