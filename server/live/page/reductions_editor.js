// The [reductions.NAME] tables: their keys, and adding and removing one.

import { shownDetector } from "./detectors.js";
import { button, element } from "./dom.js";
import { control, fieldRow, leavesOf, parse } from "./fields.js";

const textBox = (ariaLabel, placeholder) => element("input", { ariaLabel, placeholder, spellcheck: false });

/** A key's name and its value, which count as an edit once both are filled in. */
function newKeyRow(name, place) {
  const key = textBox(`Another key of ${name}`, "another key");
  const value = textBox(`Its value in ${name}`, "value");
  key.oninput = () => {
    if (key.value.trim()) Object.assign(value.dataset, { path: `${place}.${key.value.trim()}`, initial: "" });
    else delete value.dataset.path;
  };
  return element("div", { className: "field" }, key, value);
}

/** `detector` is empty for a table of the top level. */
function card(editor, name, table, detector = "") {
  const without = { reductions: { [name]: null } };
  const remove = button("Remove", () => editor.patch(detector ? { detectors: { [detector]: without } } : without), {
    ariaLabel: `Remove ${name}`,
  });
  const place = `${detector && `detectors.${detector}.`}reductions.${name}`;
  const { reductions } = editor.state;
  const made = reductions[name] ?? reductions[`${name}_${shownDetector()}`];
  const kind = [made?.kind, detector && `only for ${detector}`].filter(Boolean).join(", ");
  const rows = leavesOf(table).map(([key, value]) => {
    const path = `${place}.${key}`;
    return fieldRow(key, control(path, value), editor.badge(path));
  });
  const header = element("header", {}, element("b", {}, name), element("span", {}, kind), remove);
  return element("div", { className: "reduction" }, header, ...rows, newKeyRow(name, place));
}

function newCard(editor) {
  // For each kind, the key that declares it and an example of its value.
  const kinds = new Map(editor.schemas.Reduction["x-kinds"].map(({ name, key, example }) => [name, [key, example]]));
  const name = textBox("Name of a new reduction", "name");
  const kind = element(
    "select",
    { ariaLabel: "Its kind" },
    ...[...kinds.keys()].map((one) => element("option", {}, one)),
  );
  const value = textBox("Its value", "");
  const key = element("span");
  kind.onchange = () => {
    [key.textContent, value.placeholder] = kinds.get(kind.value);
  };
  kind.onchange();
  const add = () => {
    const wanted = name.value.trim();
    if (wanted === "") name.focus();
    else if (Object.hasOwn(editor.state.reductions, wanted)) editor.refuse({ message: `${wanted} exists already` });
    else editor.patch({ reductions: { [wanted]: { [key.textContent]: parse(value.value || value.placeholder) } } });
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.target.tagName !== "INPUT") return;
    event.preventDefault();
    add();
  };
  const row = (...cells) => element("div", { className: "field" }, ...cells);
  return element("div", { className: "reduction", onkeydown }, row(name, kind), row(key, value, button("Add", add)));
}

export function reductionCards(editor) {
  const { settings } = editor.state;
  const cards = (layer, detector) =>
    Object.entries(layer?.reductions ?? {}).map(([name, table]) => card(editor, name, table, detector));
  return [...cards(settings), ...cards(settings.detectors?.[shownDetector()], shownDetector()), newCard(editor)];
}
