// Ticks, labels and grid lines around a plot whose scales are set.

import { palette } from "./colours.js";

/** Each axis has a `label`, and may count in `whole` numbers. */
export function drawAxes(plot, x, y, { grid = false } = {}) {
  const { area, em } = plot;
  const tickLength = (tick) => Math.round((tick.label ? 0.35 : 0.2) * em);

  for (const tick of plot.x.ticks(5.5 * em, x.whole)) {
    const at = plot.x.pixel(tick.value);
    if (grid && tick.label) plot.vertical(at, palette.grid);
    plot.vertical(at, palette.line, area.bottom, area.bottom + tickLength(tick));
    plot.text(tick.label, at, area.bottom + em);
  }
  let widest = 0;
  for (const tick of plot.y.ticks(2.7 * em, y.whole)) {
    const at = plot.y.pixel(tick.value);
    if (grid && tick.label) plot.horizontal(at, palette.grid);
    plot.horizontal(at, palette.line, area.left - tickLength(tick), area.left);
    plot.text(tick.label, area.left - 0.6 * em, at, { align: "right" });
    widest = Math.max(widest, plot.context.measureText(tick.label).width);
  }
  plot.horizontal(area.bottom + plot.hairline / 2, palette.line);
  plot.vertical(area.left - plot.hairline / 2, palette.line);

  const title = { colour: palette.text, size: 0.88 };
  if (x.label) plot.text(x.label, (area.left + area.right) / 2, area.bottom + 2.15 * em, title);
  if (y.label) {
    const across = Math.max(0.6 * em, area.left - Math.max(3.6 * em, widest + 1.4 * em));
    plot.text(y.label, across, (area.top + area.bottom) / 2, { ...title, turned: true });
  }
}

/** The range of an axis with these bin edges; a logarithmic one starts at the first that is positive. */
export function extentOf(edges, log) {
  const firstPositive = log ? edges.findIndex((edge) => edge > 0) : -1;
  const usable = firstPositive >= 0 && firstPositive < edges.length - 1;
  return { range: [edges[usable ? firstPositive : 0], edges.at(-1)], log: usable };
}
