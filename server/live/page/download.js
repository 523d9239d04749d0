// Saves a curve as the text that other diffraction programs read.

import { element } from "./dom.js";

const oneLine = (text) => String(text).replace(/[\p{Cc}\p{Zl}\p{Zp}]/gu, " ");

export function downloadCurve({ message, unit, x, y, sigma }, wavelength) {
  const frame = message.arrays.get("frame").values[0];
  const notes = { reduction: message.name, series: message.series, run: message.run, frame, config: message.config };
  if (Number.isFinite(wavelength)) notes.wavelength = `${wavelength} m`;
  const lines = Object.entries(notes).map(([name, value]) => `# ${name}: ${oneLine(value)}`);
  lines.push(`# ${oneLine(unit)} I${sigma ? " sigma" : ""}`);
  for (let bin = 0; bin < x.length; bin++) {
    if (!Number.isFinite(y[bin])) continue;
    // Nine digits give a float32 back exactly.
    const error = sigma ? ` ${sigma[bin].toExponential(8)}` : "";
    lines.push(`${x[bin].toExponential(9)} ${y[bin].toExponential(8)}${error}`);
  }
  const href = URL.createObjectURL(new Blob([`${lines.join("\n")}\n`], { type: "application/octet-stream" }));
  const download = `${message.name}_series${message.series}_frame${frame}.${sigma ? "xye" : "xy"}`;
  element("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
