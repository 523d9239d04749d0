// Lines and bands through points. Both break at empty bins, and cost no more than the plot has pixels.

const far = 1e5;

/**
 * Gathers the points from `first` up to `end` into unbroken runs with one entry for each column of pixels.
 * `lowAt` and `highAt` give a point's extent in y.
 */
function runsOf(plot, { first, end, xAt }, lowAt, highAt) {
  const height = (value) => (plot.y.log && value <= 0 ? far : Math.min(Math.max(plot.y.pixel(value), -far), far));
  const runs = [];
  let run = null;
  for (let index = first; index < end; index++) {
    const [x, low, high] = [plot.x.pixel(xAt(index)), lowAt(index), highAt(index)];
    if (!Number.isFinite(x + low + high) || (plot.y.log && high <= 0)) {
      run = null;
      continue;
    }
    if (!run) {
      run = [];
      runs.push(run);
    }
    const [bottom, top, last] = [height(low), height(high), run.at(-1)];
    if (last && Math.floor(last.x) === Math.floor(x)) {
      last.bottom = Math.max(last.bottom, bottom);
      last.top = Math.min(last.top, top);
    } else {
      run.push({ x, bottom, top });
    }
  }
  return runs;
}

export function drawLine(plot, points, yAt, { colour, width = 0.115, wash = false }) {
  const runs = runsOf(plot, points, yAt, yAt);
  plot.clipped((context) => {
    if (wash) {
      const fading = context.createLinearGradient(0, plot.area.top, 0, plot.area.bottom);
      fading.addColorStop(0, `${colour}38`);
      fading.addColorStop(1, `${colour}08`);
      fillRuns(context, runs, fading, () => plot.area.bottom);
    }
    Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth: width * plot.em, lineJoin: "bevel" });
    context.beginPath();
    for (const run of runs) {
      let y = run[0].top;
      context.moveTo(run[0].x, y);
      for (const { x, top, bottom } of run) {
        const ends = Math.abs(top - y) < Math.abs(bottom - y) ? [top, bottom] : [bottom, top];
        context.lineTo(x, ends[0]);
        if (top !== bottom) context.lineTo(x, ends[1]);
        y = ends[1];
      }
      // A lone point has no length to be drawn along.
      const dot = 2 * context.lineWidth;
      if (run.length === 1) context.fillRect(run[0].x - dot / 2, y - dot / 2, dot, dot);
    }
    context.stroke();
  });
}

export function drawBand(plot, points, lowAt, highAt, colour) {
  const runs = runsOf(plot, points, lowAt, highAt);
  plot.clipped((context) => fillRuns(context, runs, colour, (entry) => entry.bottom));
}

function fillRuns(context, runs, paint, bottomOf) {
  context.fillStyle = paint;
  context.beginPath();
  for (const run of runs) {
    context.moveTo(run[0].x, bottomOf(run[0]));
    for (const entry of run) context.lineTo(entry.x, entry.top);
    for (const entry of run.reverse()) context.lineTo(entry.x, bottomOf(entry));
    run.reverse();
  }
  context.fill();
}

export function drawDot(plot, x, y, colour) {
  const at = { x: plot.x.pixel(x), y: plot.y.pixel(y) };
  if (!plot.contains(at)) return;
  plot.context.fillStyle = colour;
  plot.context.beginPath();
  plot.context.arc(at.x, at.y, 0.24 * plot.em, 0, 2 * Math.PI);
  plot.context.fill();
}

/** Widens `[least, most]` to hold the points; a logarithmic axis has no place for those that are not positive. */
export function widen(extent, { first, end }, yAt, log) {
  for (let index = first; index < end; index++) {
    const value = yAt(index);
    if (!Number.isFinite(value) || (log && value <= 0)) continue;
    if (value < extent[0]) extent[0] = value;
    if (value > extent[1]) extent[1] = value;
  }
  return extent;
}
