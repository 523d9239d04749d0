// Which frame a click on a history means. A pixel may stand for thousands, and then it is the one that stands out.

/** In em: how far a click may miss. */
const reach = 0.25;
/** How many rows on either side tell what is usual. */
const surroundings = 8;
/** A click leaves its own row only for a spike of so many median deviations, which is about 5σ. */
const leastSpike = 8;

function range(first, end) {
  return Array.from({ length: Math.max(0, end - first) }, (_, index) => first + index);
}

function median(values) {
  const sorted = values.filter(Number.isFinite).sort((a, b) => a - b);
  return sorted[sorted.length >> 1];
}

/** The rows near that position on the axis; only its own, if they are wide enough to be aimed at. */
function rowsNear(history, scale, position, em) {
  const row = history.rowAt(position);
  const width = Math.abs(scale.slope) * history.stride;
  const more = width >= 1.5 * reach * em ? 0 : Math.ceil((reach * em) / width);
  return row < 0 ? [] : range(Math.max(0, row - more), Math.min(history.rows, row + more + 1));
}

/** Each of `sides` has the `value` and the `frame` of a row's extreme, and a `weight` that is negative for a dip. */
function mostUnusual(history, rows, own, sides) {
  const around = range(Math.max(0, rows[0] - surroundings), Math.min(history.rows, rows.at(-1) + surroundings + 1));
  let best = null;
  for (const { value, frame, weight } of sides) {
    const usual = median(around.map(value));
    const scatter = median(around.map((row) => Math.abs(value(row) - usual)));
    for (const row of rows) {
      const excess = weight * (value(row) - usual);
      if (row !== own && excess <= Math.abs(weight) * leastSpike * scatter) continue;
      if (excess > (best?.excess ?? -Infinity)) best = { excess, row, frame: frame(row) };
    }
  }
  return best;
}

/** For `Model.goTo`; null beyond the history. */
function targetOf(history, position, rows, sides) {
  if (rows.length === 0) return null;
  const { run, stride, byResult } = history;
  const own = history.rowAt(position);
  const { row, frame } = mostUnusual(history, rows, own, sides) ?? { row: own, frame: history.frame[own] };
  if (Number.isNaN(frame)) return byResult ? null : { run, frame: Math.round(position) };
  return stride > 1 ? { run, frame, within: history.framesOf(row) } : { run, frame };
}

/** `columnAt` gives the column at a position, or one beyond the ends. */
export function targetInWaterfall(plot, history, cursor, columnAt) {
  const { width, values, lowest } = history;
  const ends = plot.x.between(...[-reach, reach].map((by) => plot.x.pixel(cursor.x) + by * plot.em)).map(columnAt);
  const sides = range(Math.max(0, ends[0]), Math.min(width, ends[1] + 1)).flatMap((column) => [
    { value: (row) => values[row * width + column], frame: (row) => history.frameOfHighest(row, column), weight: 1 },
    { value: (row) => lowest[row * width + column], frame: (row) => history.frameOfLowest(row, column), weight: -1 },
  ]);
  return targetOf(history, cursor.y, rowsNear(history, plot.y, cursor.y, plot.em), sides);
}

/** `at` is as for a TrendChart, and `column` is the trend's place among the history's. */
export function targetInTrend(plot, { history, at }, cursor, column) {
  const rows = rowsNear(history, plot.x, cursor.x, plot.em);
  const isAbove = cursor.y >= median(rows.map((row) => at(row, 1)));
  // The side that was clicked counts for more, but a click at the foot of a spike still finds it.
  const [up, down] = isAbove ? [1, -0.3] : [0.3, -1];
  return targetOf(history, cursor.x, rows, [
    { value: (row) => at(row, 2), frame: (row) => history.frameOfHighest(row, column), weight: up },
    { value: (row) => at(row, 0), frame: (row) => history.frameOfLowest(row, column), weight: down },
  ]);
}
