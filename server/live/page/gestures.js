// What the mouse does on a plot: drag a box to zoom, Shift-drag to pan, turn the wheel, double-click to see all.

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Stops short of what a double can no longer tell apart. */
function zoomTo(zoom, [low, high]) {
  if (Number.isFinite(high - low) && high - low > 1e-9 * Math.abs(high)) zoom.set([low, high]);
}

/** A flat box spans the whole height. */
function boxOf(plot, start, end) {
  const { area, em } = plot;
  const [left, right] = [start.x, clamp(end.x, area.left, area.right)].sort((a, b) => a - b);
  const [top, bottom] = [start.y, clamp(end.y, area.top, area.bottom)].sort((a, b) => a - b);
  if (right - left < 0.3 * em) return null;
  const flat = plot.onWindow || bottom - top < 1.5 * em;
  return flat ? { left, right, top: area.top, bottom: area.bottom, flat } : { left, right, top, bottom };
}

function pan(plot, { start, scales }) {
  for (const axis of ["x", "y"]) {
    const [scale, moved] = [scales[axis], plot.pointer[axis] - start[axis]];
    if (plot.zoom[axis].range) zoomTo(plot.zoom[axis], scale.between(scale.from - moved, scale.to - moved));
  }
}

function finish(plot, box) {
  const range = plot.x.between(box.left, box.right);
  if (plot.onWindow) {
    plot.onWindow(range);
    return;
  }
  zoomTo(plot.zoom.x, range);
  if (!box.flat || plot.square) zoomTo(plot.zoom.y, plot.y.between(box.top, box.bottom));
}

export function bindGestures(plot) {
  const { canvas } = plot;
  const follow = (event) => {
    const corner = canvas.getBoundingClientRect();
    plot.pointer = { x: (event.clientX - corner.left) * plot.ratio, y: (event.clientY - corner.top) * plot.ratio };
    plot.invalidate();
  };

  canvas.onpointerdown = (event) => {
    follow(event);
    if (event.button !== 0 || !plot.cursor) return;
    canvas.setPointerCapture(event.pointerId);
    plot.drag = { start: plot.pointer, panning: event.shiftKey, scales: { x: plot.x, y: plot.y } };
  };
  canvas.onpointermove = (event) => {
    follow(event);
    if (plot.drag?.panning) pan(plot, plot.drag);
    else if (plot.drag) plot.drag.box = boxOf(plot, plot.drag.start, plot.pointer);
  };
  canvas.onpointerup = () => {
    if (plot.drag?.box && plot.x) finish(plot, plot.drag.box);
    plot.drag = null;
    plot.invalidate();
  };
  canvas.onpointerleave = () => {
    plot.pointer = null;
    plot.drag = null;
    plot.invalidate();
  };
  canvas.ondblclick = () => plot.resetZoom();

  const turn = (event) => {
    follow(event);
    if (!plot.cursor) return;
    event.preventDefault();
    const factor = Math.exp(clamp(event.deltaY * (event.deltaMode ? 30 : 1), -150, 150) / 500);
    for (const axis of plot.square ? ["x", "y"] : ["x"]) {
      const [scale, at] = [plot[axis], plot.pointer[axis]];
      zoomTo(plot.zoom[axis], scale.between(at + (scale.from - at) * factor, at + (scale.to - at) * factor));
    }
  };
  canvas.addEventListener("wheel", turn, { passive: false });
}
