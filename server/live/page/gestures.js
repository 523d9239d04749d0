// What the mouse does on a plot: drag a box to zoom, Shift-drag to pan, turn the wheel, double-click to see all.
// A plot's `tool` takes over the plain drag and the double click.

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

/** Also beyond the axes, where a drag may end. */
const dataAt = (plot) => ({ x: plot.x.value(plot.pointer.x), y: plot.y.value(plot.pointer.y) });

const hasMoved = ({ drag, pointer, em }) => Math.hypot(pointer.x - drag.start.x, pointer.y - drag.start.y) > 0.3 * em;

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
    const tool = event.shiftKey ? null : plot.tool;
    plot.drag = { start: plot.pointer, panning: event.shiftKey, scales: { x: plot.x, y: plot.y }, tool };
    tool?.down?.(plot.cursor, event);
  };
  canvas.onpointermove = (event) => {
    follow(event);
    if (!plot.x) return;
    if (plot.drag) plot.drag.moved ||= hasMoved(plot);
    if (plot.drag?.panning) pan(plot, plot.drag);
    else if (plot.tool) plot.tool.move?.(dataAt(plot), event);
    else if (plot.drag) plot.drag.box = boxOf(plot, plot.drag.start, plot.pointer);
  };
  canvas.onpointerup = (event) => {
    const drag = plot.x && plot.drag;
    plot.drag = null;
    if (drag?.tool) drag.tool.up?.(dataAt(plot), event);
    else if (drag?.box) finish(plot, drag.box);
    else if (drag && !drag.moved && plot.cursor) plot.onClick?.(plot.cursor, event);
    plot.invalidate();
  };
  canvas.onpointerleave = () => {
    plot.pointer = null;
    plot.drag = null;
    plot.invalidate();
  };
  canvas.ondblclick = (event) => {
    if (!plot.tool) plot.resetZoom();
    else if (plot.cursor) plot.tool.double?.(plot.cursor, event);
  };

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
