// Geometry on the detector: a `plane` has its outer `corner` and the steps of a `column` and a `row`, seen from the
// sample with z along the beam.

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];

/** Where a ray from the sample meets the detector's plane, in pixels; null if it never does. */
export function meet({ corner, column, row }, direction) {
  const normal = cross(column, row);
  const length = dot(corner, normal) / dot(direction, normal);
  if (!(length > 0 && Number.isFinite(length))) return null;
  const offset = direction.map((part, index) => part * length - corner[index]);
  return { column: dot(offset, column) / dot(column, column), row: dot(offset, row) / dot(row, row), length };
}

export function scatteringAngle(plane, column, row) {
  const [x, y, z] = plane.corner.map((part, index) => part + column * plane.column[index] + row * plane.row[index]);
  return Math.atan2(Math.hypot(x, y), z);
}

/** Points around the ring of a scattering angle; null where it leaves the plane. */
export function ringOn(plane, angle) {
  const steps = 180;
  return Array.from({ length: steps + 1 }, (_, step) => {
    const azimuth = (2 * Math.PI * step) / steps;
    return meet(plane, [Math.sin(angle) * Math.cos(azimuth), Math.sin(angle) * Math.sin(azimuth), Math.cos(angle)]);
  });
}
