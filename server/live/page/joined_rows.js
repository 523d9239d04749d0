// Fits a table's rows into fewer lines of pixels, so that what happened in only one of them still shows.

// Kept between calls, since a waterfall is redrawn many times a second.
let scratch = { shown: [] };

function scratchFor(cells) {
  if (scratch.shown.length < cells) {
    const [shown, highs, lows] = [0, 1, 2].map(() => new Float32Array(cells));
    scratch = { shown, highs, lows, filled: new Uint16Array(cells) };
  }
  return scratch;
}

function gatherExtremes({ values, lowest, columns }, bounds, { highs, lows, filled }) {
  const cells = (bounds.length - 1) * columns;
  highs.fill(-Infinity, 0, cells);
  lows.fill(Infinity, 0, cells);
  filled.fill(0, 0, cells);
  for (let line = 0; line + 1 < bounds.length; line++) {
    for (let row = bounds[line]; row < bounds[line + 1]; row++) {
      for (let cell = line * columns, source = row * columns; cell < (line + 1) * columns; cell++, source++) {
        if (Number.isNaN(values[source])) continue;
        if (values[source] > highs[cell]) highs[cell] = values[source];
        if (lowest[source] < lows[cell]) lows[cell] = lowest[source];
        filled[cell]++;
      }
    }
  }
}

/**
 * Line i joins the rows from `bounds[i]` up to `bounds[i + 1]`. Returns for each line and column the value `shown`,
 * and how many of its cells are `filled`; both last until the next call. The value is the highest, unless the lowest
 * is a dip: further below the lines around than the highest is above them, and further than half their scatter.
 */
export function joinRows(table, bounds) {
  const cells = (bounds.length - 1) * table.columns;
  const { shown, highs, lows, filled } = scratchFor(cells);
  gatherExtremes(table, bounds, scratch);
  // Not the next line, which may hold the rest of the same event.
  const apart = 2 * table.columns;
  for (let cell = 0; cell < cells; cell++) {
    shown[cell] = highs[cell];
    if (!(lows[cell] < highs[cell])) continue;
    let before = cell >= apart && filled[cell - apart] > 0 ? cell - apart : -1;
    const after = cell + apart < cells && filled[cell + apart] > 0 ? cell + apart : before;
    if (before < 0) before = after;
    if (before < 0) continue;
    const depth = Math.min(lows[before], lows[after]) - lows[cell];
    const rise = highs[cell] - Math.max(highs[before], highs[after]);
    const scatter = Math.max(highs[before] - lows[before], highs[after] - lows[after]);
    if (depth > rise && depth > scatter / 2) shown[cell] = lows[cell];
  }
  return { shown, filled };
}
