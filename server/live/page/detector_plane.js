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
