// Marks on the pattern: a calibrant's rings and the windows of peaks.

import { ringsOf } from "./calibrants.js";
import { palette } from "./colours.js";
import { preferences } from "./preferences.js";
import { convert } from "./units.js";

export function drawRings(plot, unit, beam) {
  const { area, em } = plot;
  const marks = ringsOf(preferences.calibrant)
    .map(({ q, label }) => ({ label, at: plot.x.pixel(convert(q, "q_nm^-1", unit, beam)) }))
    .filter(({ at }) => at >= area.left && at <= area.right);
  let [lastLine, lastLabel] = [-Infinity, -Infinity];
  for (const { label, at } of marks) {
    // Where rings crowd together, full lines would hide the curve.
    if (Math.abs(at - lastLine) > 0.6 * em) plot.vertical(at, `${palette.calibrant}38`, area.top + 1.3 * em);
    plot.vertical(at, palette.calibrant, area.bottom - 0.45 * em);
    lastLine = at;
    if (Math.abs(at - lastLabel) < (0.55 * label.length + 0.5) * em) continue;
    plot.text(label, at, area.top + 0.6 * em, { colour: palette.calibrant, size: 0.75 });
    lastLabel = at;
  }
}

/** `ends` are on the plot's axis. */
export function drawWindow(plot, name, ends) {
  const { area, em } = plot;
  const [left, right] = ends.map((end) => plot.x.pixel(end)).sort((a, b) => a - b);
  if (!Number.isFinite(left + right)) return;
  plot.clipped((context) => {
    context.fillStyle = `${palette.peak}18`;
    context.fillRect(left, area.top, right - left, area.bottom - area.top);
    plot.text(name, left + 0.3 * em, area.top + 0.6 * em, { colour: palette.peak, size: 0.8, align: "left" });
  });
}
