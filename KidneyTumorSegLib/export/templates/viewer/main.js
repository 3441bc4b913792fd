// Decodes the embedded scene, and connects the page's controls to the camera and the renderer.

const CLOSE_UP_PADDING_MM = 25;
const MAX_PIXEL_RATIO = 2;

function decodeArray(base64, ArrayType) {
  return new ArrayType(Uint8Array.from(atob(base64), (char) => char.charCodeAt()).buffer);
}

function decodeMesh(encoded) {
  const positions = decodeArray(encoded.positions, Float32Array);
  return {
    ...encoded,
    positions,
    normals: decodeArray(encoded.normals, Int8Array),
    indices: decodeArray(encoded.indices, encoded.indexBytes === 2 ? Uint16Array : Uint32Array),
    bounds: computeBounds([positions]),
  };
}

/** Connects the view, close-up and resection buttons, and selects the first view. */
function attachViewButtons(camera, meshes, visibility, resectionView, onChange) {
  const resectionButton = document.getElementById("resection");
  const remnantMeshes = meshes.filter((mesh) => mesh.role === "remnant");
  const closeUpButton = document.getElementById("close-up");
  const closeUpMeshes = meshes.filter((mesh) => mesh.name === closeUpButton?.value);
  // The aorta and the ureters may extend beyond the viewport.
  const renalMeshes = meshes.filter((mesh) => mesh.isFitted);
  const overviewMeshes = renalMeshes.length ? renalMeshes : meshes;
  let isCloseUp = false;
  let isResected = false;

  function fitCamera() {
    const wideMeshes = isResected && remnantMeshes.length ? remnantMeshes : overviewMeshes;
    const positionArrays = (isCloseUp ? closeUpMeshes : wideMeshes).map((m) => m.positions);
    camera.fitBounds(computeBounds(positionArrays, isCloseUp ? CLOSE_UP_PADDING_MM : 0));
    onChange();
  }

  for (const button of document.querySelectorAll("[data-azimuth]")) {
    button.addEventListener("click", () => {
      camera.azimuth = (button.dataset.azimuth * Math.PI) / 180;
      camera.elevation = (button.dataset.elevation * Math.PI) / 180;
      fitCamera();
    });
  }
  closeUpButton?.addEventListener("click", () => {
    isCloseUp = !isCloseUp;
    closeUpButton.setAttribute("aria-pressed", isCloseUp);
    fitCamera();
  });
  resectionButton?.addEventListener("click", () => {
    isResected = !isResected;
    resectionButton.setAttribute("aria-pressed", isResected);
    visibility.setResected(isResected);
    // Restoring the specimen keeps the camera, so that both states can be compared.
    if (!isResected) return onChange();
    Object.assign(camera, resectionView);
    fitCamera();
  });
  fitCamera();
}

function startViewer() {
  const canvas = document.querySelector("#viewport canvas");
  const gl = canvas.getContext("webgl2");
  // Without WebGL 2, the static image stays.
  if (!gl) return;

  const scene = JSON.parse(document.getElementById("scene").textContent);
  const meshes = scene.meshes.map(decodeMesh);
  const camera = new TurntableCamera();
  const overlay = new LabelOverlay(document.getElementById("labels"), scene.hasOrientation);
  const visibility = new VisibilityControls(meshes, requestFrame);
  let renderer = new MeshRenderer(gl, meshes);
  let frameRequestId = 0;

  function drawFrame() {
    renderer.drawMeshes(visibility.visibleMeshes, camera);
    overlay.drawLabels(visibility.visibleMeshes, camera);
  }

  function requestFrame() {
    cancelAnimationFrame(frameRequestId);
    frameRequestId = requestAnimationFrame(drawFrame);
  }

  function resizeViewport() {
    const pixelRatio = Math.min(devicePixelRatio, MAX_PIXEL_RATIO);
    camera.viewportSize = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = camera.viewportSize.map((size) => size * pixelRatio);
    drawFrame();
  }

  // Phones discard the context of a page in the background.
  canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
  canvas.addEventListener("webglcontextrestored", () => {
    renderer = new MeshRenderer(gl, meshes);
    requestFrame();
  });
  document.getElementById("static-image").remove();
  for (const element of document.querySelectorAll(".interactive")) element.hidden = false;
  attachGestures(canvas, camera, requestFrame);
  attachViewButtons(camera, meshes, visibility, scene.resectionView, requestFrame);
  new ResizeObserver(resizeViewport).observe(canvas);
}

startViewer();
