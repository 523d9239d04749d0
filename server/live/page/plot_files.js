// Saves a plot as a picture, or its numbers as a table.

import { palette } from "./colours.js";
import { button, element } from "./dom.js";
import { saveFile } from "./download.js";

// Sharp enough for a slide.
const leastRatio = 2;

/** What stands above the plot on the page, such as its frame and any doubt, which a picture must not lose. */
function titleOf({ canvas }) {
  const parts = [
    ...canvas.closest(".panel")?.querySelectorAll(":scope > header :is(h2, [name=reduction], .caption)") ?? [],
    ...canvas.closest(".chart")?.querySelectorAll(":scope > p > *") ?? [],
  ];
  return parts.map((part) => part.value ?? part.textContent).filter(Boolean).join(" · ");
}

/** A table has no room for the caption's warnings about its numbers, so its file's name carries them. */
function warningsOf(plot) {
  const warnings = titleOf(plot).split(" · ").filter((part) => /^⚠.*(in doubt|uncorrected|without)/i.test(part));
  return warnings.join("").toLowerCase().replace(/[^a-z0-9]+/g, "_");
}

function savePicture(plot) {
  const name = `${plot.fileName()}.png`;
  plot.withStill(Math.max(leastRatio, devicePixelRatio), (canvas) => {
    const { em, family } = plot;
    const [width, top] = [canvas.width, Math.round(2.2 * em)];
    const context = element("canvas", { width, height: canvas.height + top }).getContext("2d");
    context.fillStyle = palette.panel;
    context.fillRect(0, 0, width, context.canvas.height);
    context.drawImage(canvas, 0, top);
    Object.assign(context, { fillStyle: palette.text, font: `${0.9 * em}px ${family}` });
    context.fillText(titleOf(plot), em, 1.5 * em, width - 2 * em);
    context.canvas.toBlob((blob) => saveFile(name, blob));
  });
}

/** A spreadsheet would run text that begins as a formula does. */
function cellOf(value) {
  if (typeof value !== "string") return typeof value === "bigint" || Number.isFinite(value) ? String(value) : "";
  const text = /^\s*[=+\-@]/.test(value) ? `'${value}` : value;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function saveTable(plot) {
  const { columns, rows } = plot.table();
  const lineOf = (cells) => `${Array.from(cells, cellOf).join()}\n`;
  // Without the mark, Excel does not take Å and θ for UTF-8.
  const parts = ["\ufeff", lineOf(columns), ...Array.from(rows, lineOf)];
  saveFile(`${plot.fileName()}${warningsOf(plot)}.csv`, new Blob(parts, { type: "text/csv" }));
}

export function savingButtons(plot) {
  return element(
    "div",
    { className: "saving", hidden: true },
    button("PNG", () => savePicture(plot), { title: "Save this picture" }),
    button("CSV", () => saveTable(plot), { title: "Save its numbers" }),
  );
}
