// Results as text: a number with its error, and tables that change in place.

import { element, setText } from "./dom.js";
import { count, significant, trueMinus } from "./format.js";
import { unitOf } from "./units.js";

export const symbolOf = (unit) => (unit === "deg" ? "°" : unitOf(unit).symbol);

export const withUnitInBrackets = (name, unit) => (unit ? `${name} (${symbolOf(unit)})` : name);

/** The error has two digits, and the value ends where that does. */
export function withSigma(value, sigma, unit = "") {
  if (!Number.isFinite(value)) return "–";
  const symbol = symbolOf(unit);
  const ending = symbol === "°" || !symbol ? symbol : ` ${symbol}`;
  if (!(sigma > 0 && sigma < Infinity)) {
    return (Number.isInteger(value) && Math.abs(value) < 1e15 ? count(value) : significant(value, 6)) + ending;
  }
  const decimals = 1 - Math.floor(Math.log10(sigma));
  if (decimals > 10 || Math.abs(value) >= 1e12) {
    const digits = Math.min(15, Math.max(1, decimals + 1 + Math.floor(Math.log10(Math.abs(value)))));
    return `${significant(value, digits)} ± ${significant(sigma, 2)}${ending}`;
  }
  const text = (number) => (decimals > 0 ? trueMinus(number.toFixed(decimals)) : count(number));
  return `${text(value)} ± ${text(sigma)}${ending}`;
}

/** The array of a message that holds the errors of that one. */
export function sigmaOf(message, { name, values }) {
  const sigma = message.arrays.get(name === "intensity" ? "sigma" : `${name}_sigma`);
  return sigma?.values.length === values.length ? sigma : undefined;
}

/** Entry `index` of an array in a message, with its error and unit. */
export function readNumber(message, name, index = 0) {
  const array = message.arrays.get(name);
  return withSigma(Number(array.values[index]), Number(sigmaOf(message, array)?.values[index]), array.unit);
}

function resize(parent, length, tag) {
  while (parent.children.length > length) parent.lastChild.remove();
  while (parent.children.length < length) parent.append(element(tag));
}

/** `rows` are lists of texts. Cells that stay the same are left alone, so that they can be selected. */
export function fillTable(table, rows) {
  resize(table, rows.length, "tr");
  rows.forEach((texts, index) => {
    const row = table.children[index];
    resize(row, texts.length, "td");
    texts.forEach((text, column) => setText(row.children[column], text));
  });
}
