// Text over the canvas: laterality, the other anatomical directions, and the lesions' names.

const SIDES = { R: [1, 0, 0], L: [-1, 0, 0] };
const DIRECTIONS = {
  anterior: [0, 1, 0],
  posterior: [0, -1, 0],
  superior: [0, 0, 1],
  inferior: [0, 0, -1],
};
// Cosines of the angle between a direction and the line of sight.
const MIN_OBLIQUE_COSINE = 0.35;
const MAX_EDGE_LABEL_COSINE = 0.9;
const EDGE_PADDING_PIXELS = 6;
const LESION_LABEL_GAP_PIXELS = 9;

/** Returns the name of the view from the direction `near`, such as "Right anterior view". */
function formatViewName(near) {
  const name = Object.entries({ right: SIDES.R, left: SIDES.L, ...DIRECTIONS })
    .filter(([, direction]) => dot(direction, near) > MIN_OBLIQUE_COSINE)
    .map(([term]) => term)
    .join(" ")
    .replace(/^(right|left)$/, "$1 lateral");
  return `${name[0].toUpperCase()}${name.slice(1)} view`;
}

class LabelOverlay {
  #container;
  #hasOrientation;
  #occupiedBoxes = [];

  /** Without `hasOrientation`, no side or direction is named. */
  constructor(container, hasOrientation) {
    this.#container = container;
    this.#hasOrientation = hasOrientation;
  }

  drawLabels(meshes, camera) {
    this.#container.replaceChildren();
    this.#occupiedBoxes = [];
    const caption = this.#hasOrientation
      ? formatViewName(camera.axes.near)
      : "Orientation uncertain: laterality is not shown";
    this.#addLabel(caption, "view-name", [0, 0]);
    if (this.#hasOrientation) this.#addOrientationLabels(camera);
    for (const { label, bounds } of meshes.filter((mesh) => mesh.label)) {
      const pixel = camera.projectPoint(bounds.center);
      if (pixel.every((value, axis) => value >= 0 && value <= camera.viewportSize[axis])) {
        // Below the lesion, since the text would cover a small one.
        const offset = Math.max(...bounds.halfSize) * camera.pixelsPerMm + LESION_LABEL_GAP_PIXELS;
        this.#addLabel(label, "structure", [pixel[0], pixel[1] + offset]);
      }
    }
  }

  // At the viewport's edge, so that they stay visible at any zoom.
  #addOrientationLabels(camera) {
    const { right, up, near } = camera.axes;
    const [width, height] = camera.viewportSize;
    const findEdgePixel = (direction) => {
      const [x, y] = [dot(direction, right), -dot(direction, up)];
      const scale = Math.min(width / Math.abs(x), height / Math.abs(y)) / 2;
      return [width / 2 + scale * x, height / 2 + scale * y];
    };
    for (const [letter, direction] of Object.entries(SIDES)) {
      const cosine = dot(direction, near);
      const suffix = cosine > 0 ? " near" : " far";
      const text = Math.abs(cosine) > MIN_OBLIQUE_COSINE ? letter + suffix : letter;
      // In a lateral view neither side lies toward an edge, so both go under the view's name.
      const isLateral = Math.abs(cosine) > MAX_EDGE_LABEL_COSINE;
      this.#addLabel(text, "side", isLateral ? [0, 0] : findEdgePixel(direction));
    }
    for (const [name, direction] of Object.entries(DIRECTIONS)) {
      if (Math.abs(dot(direction, near)) <= MAX_EDGE_LABEL_COSINE) {
        this.#addLabel(name, "direction", findEdgePixel(direction));
      }
    }
  }

  /** Centers a label on a pixel, then shifts it into the viewport and clear of earlier labels. */
  #addLabel(text, className, [x, y]) {
    const container = this.#container;
    const element = container.appendChild(document.createElement("span"));
    Object.assign(element, { className, textContent: text });
    const { offsetWidth: width, offsetHeight: height } = element;
    const clampStart = (center, size, limit) =>
      clamp(center - size / 2, EDGE_PADDING_PIXELS, limit - size - EDGE_PADDING_PIXELS);
    const left = clampStart(x, width, container.clientWidth);
    let top = clampStart(y, height, container.clientHeight);
    const step = top > 0.6 * container.clientHeight ? -2 : 2;
    const overlaps = (box) =>
      left < box.right && box.left < left + width && top < box.bottom && box.top < top + height;
    while (this.#occupiedBoxes.some(overlaps)) top += step;
    this.#occupiedBoxes.push({ left, top, right: left + width, bottom: top + height });
    element.style.translate = `${left}px ${top}px`;
  }
}
