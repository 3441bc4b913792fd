// Vectors and axis-aligned bounds. All coordinates are RAS millimeters.

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const addScaled = (a, b, factor) => a.map((value, axis) => value + factor * b[axis]);
const subtract = (a, b) => addScaled(a, b, -1);
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

/** Returns the center and half size of the box around flat arrays of vertex positions. */
function computeBounds(positionArrays, paddingMm = 0) {
  const min = [Infinity, Infinity, Infinity];
  const max = [-Infinity, -Infinity, -Infinity];
  for (const positions of positionArrays) {
    positions.forEach((value, index) => {
      min[index % 3] = Math.min(min[index % 3], value);
      max[index % 3] = Math.max(max[index % 3], value);
    });
  }
  return {
    center: min.map((value, axis) => (value + max[axis]) / 2),
    halfSize: min.map((value, axis) => (max[axis] - value) / 2 + paddingMm),
  };
}
