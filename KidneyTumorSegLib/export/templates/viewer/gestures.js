// Touch, mouse and keyboard input for the camera.

const RADIANS_PER_PIXEL = Math.PI / 300;
const WHEEL_ZOOM_RATE = 0.001;
const WHEEL_LINE_PIXELS = 40;
const KEY_STEP_RADIANS = Math.PI / 12;
const KEY_ROTATIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** Returns the centroid of the pointers' pixels, and their mean distance from it. */
function measurePointers(pixelsByPointerId) {
  const pixels = [...pixelsByPointerId.values()];
  const computeMean = (getValue) => pixels.reduce((sum, p) => sum + getValue(p), 0) / pixels.length;
  const centroid = [computeMean(([x]) => x), computeMean(([, y]) => y)];
  const spread = computeMean(([x, y]) => Math.hypot(x - centroid[0], y - centroid[1]));
  return { centroid, spread: Math.max(spread, 1) };
}

/** Lets input on `element` move `camera`, and calls `onChange` after each move. */
function attachGestures(element, camera, onChange) {
  const pixelsByPointerId = new Map();
  // Stays set until every finger has lifted: the last finger of a pinch must not rotate the model.
  let isMultiTouch = false;

  function getEventPixel({ clientX, clientY }) {
    const { left, top } = element.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  element.addEventListener("pointerdown", (event) => {
    element.setPointerCapture(event.pointerId);
    pixelsByPointerId.set(event.pointerId, getEventPixel(event));
    isMultiTouch = pixelsByPointerId.size > 1;
  });

  element.addEventListener("pointermove", (event) => {
    if (!pixelsByPointerId.has(event.pointerId)) return;
    const before = measurePointers(pixelsByPointerId);
    pixelsByPointerId.set(event.pointerId, getEventPixel(event));
    const after = measurePointers(pixelsByPointerId);
    if (pixelsByPointerId.size > 1 || event.buttons > 1 || event.shiftKey) {
      camera.panAndZoom(before.centroid, after.centroid, after.spread / before.spread);
    } else if (!isMultiTouch) {
      const [dx, dy] = subtract(after.centroid, before.centroid);
      camera.rotateBy(dx * RADIANS_PER_PIXEL, dy * RADIANS_PER_PIXEL);
    }
    onChange();
  });

  for (const type of ["pointerup", "pointercancel"]) {
    element.addEventListener(type, (event) => pixelsByPointerId.delete(event.pointerId));
  }

  element.addEventListener("wheel", (event) => {
    event.preventDefault();
    const pixel = getEventPixel(event);
    const deltaPixels = event.deltaY * (event.deltaMode ? WHEEL_LINE_PIXELS : 1);
    camera.panAndZoom(pixel, pixel, Math.exp(-WHEEL_ZOOM_RATE * deltaPixels));
    onChange();
  });

  element.addEventListener("keydown", (event) => {
    if (!(event.key in KEY_ROTATIONS)) return;
    event.preventDefault();
    camera.rotateBy(...KEY_ROTATIONS[event.key].map((sign) => sign * KEY_STEP_RADIANS));
    onChange();
  });

  element.addEventListener("contextmenu", (event) => event.preventDefault());
}
