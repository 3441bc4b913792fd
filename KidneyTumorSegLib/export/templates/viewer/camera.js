// An orthographic turntable camera. It has no roll, so the patient is never shown upside down.

const MIN_ZOOM = 0.15;
const MAX_ZOOM = 30;
// Leaves room for the orientation labels at the viewport's edge.
const FIT_MARGIN = 1.15;

class TurntableCamera {
  // In radians. Azimuth 0 is the anterior view, and +90 degrees the right lateral view.
  azimuth = 0;
  elevation = 0;
  // The point at the viewport's center, and the center of rotation.
  target = [0, 0, 0];
  // Relative to the scale that fits `fittedHalfSizeMm`, so that a resize keeps the framing.
  zoom = 1;
  fittedHalfSizeMm = [1, 1];
  // In CSS pixels.
  viewportSize = [1, 1];

  /** The unit vectors toward the screen's right, its top, and the viewer. */
  get axes() {
    const [sinA, cosA] = [Math.sin(this.azimuth), Math.cos(this.azimuth)];
    const [sinE, cosE] = [Math.sin(this.elevation), Math.cos(this.elevation)];
    return {
      right: [-cosA, sinA, 0],
      up: [-sinA * sinE, -cosA * sinE, cosE],
      near: [sinA * cosE, cosA * cosE, sinE],
    };
  }

  get pixelsPerMm() {
    const scales = this.viewportSize.map((size, axis) => size / 2 / this.fittedHalfSizeMm[axis]);
    return (this.zoom * Math.min(...scales)) / FIT_MARGIN;
  }

  /** Centers `bounds`, at a scale that keeps them in the viewport at every azimuth. */
  fitBounds({ center, halfSize }) {
    const radiusMm = Math.hypot(halfSize[0], halfSize[1]);
    const halfHeightMm = dot(this.axes.up.map(Math.abs), halfSize);
    this.target = center;
    this.fittedHalfSizeMm = [radiusMm, halfHeightMm];
    this.zoom = 1;
  }

  rotateBy(azimuthChange, elevationChange) {
    this.azimuth += azimuthChange;
    this.elevation = clamp(this.elevation + elevationChange, -Math.PI / 2, Math.PI / 2);
  }

  /** Zooms by `zoomFactor`, and moves the point under `fromPixel` to `toPixel`. */
  panAndZoom(fromPixel, toPixel, zoomFactor = 1) {
    const anchor = this.unprojectPixel(fromPixel);
    this.zoom = clamp(this.zoom * zoomFactor, MIN_ZOOM, MAX_ZOOM);
    this.target = addScaled(this.target, subtract(anchor, this.unprojectPixel(toPixel)), 1);
  }

  /** Returns the pixel of a point, from the viewport's top left corner. */
  projectPoint(point) {
    const { right, up } = this.axes;
    const offset = subtract(point, this.target);
    const [width, height] = this.viewportSize;
    return [
      width / 2 + dot(offset, right) * this.pixelsPerMm,
      height / 2 - dot(offset, up) * this.pixelsPerMm,
    ];
  }

  /** Returns the point under a pixel, in the view plane through `target`. */
  unprojectPixel([x, y]) {
    const { right, up } = this.axes;
    const [width, height] = this.viewportSize;
    const shifted = addScaled(this.target, right, (x - width / 2) / this.pixelsPerMm);
    return addScaled(shifted, up, (height / 2 - y) / this.pixelsPerMm);
  }

  /** Returns the row-major matrix from RAS to clip space. Its depth range spans `sceneBounds`. */
  computeClipMatrix(sceneBounds) {
    const { right, up, near } = this.axes;
    const [width, height] = this.viewportSize;
    const buildRow = (axis, scale, origin) => [...axis, -dot(axis, origin)].map((v) => v * scale);
    return [
      ...buildRow(right, (2 * this.pixelsPerMm) / width, this.target),
      ...buildRow(up, (2 * this.pixelsPerMm) / height, this.target),
      ...buildRow(near, -0.99 / Math.hypot(...sceneBounds.halfSize), sceneBounds.center),
      ...[0, 0, 0, 1],
    ];
  }
}
