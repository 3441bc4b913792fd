"""Estimate how far the patient is rotated about the body axis from the header's orientation."""

import numpy as np
from scipy import ndimage

from ..image.volume import Array, Volume
from .midline import MAX_REMNANT_VOLUME_ML, MIN_BODY_HU, MIN_KIDNEY_SEPARATION_MM, MIN_SPINE_HU
from .regions import ForegroundRegion

ROLL_GRID_SPACING_MM = 3.0
ROLL_SEARCH_RADIUS_MM = 180
ROLL_SLICE_COUNT = 8
ROLL_WINDOW_HU = (-80, 300)
SPINE_CANDIDATE_COUNT = 3
MIN_SPINE_BONE_FRACTION = 0.12
MIN_SPINE_DEPTH_MM, MAX_SPINE_OFFSET_MM = 33, 55
# The vertebra, the psoas muscles and the paraspinal muscles lie within this radius.
SYMMETRY_RADIUS_MM = 60
ROLL_ANGLES_DEGREES = np.arange(-90, 90, 7.5)
# A kidney stays on its side of the spine, in the header's coordinates, up to at least this roll.
MAX_TOLERATED_ROLL_DEGREES = 45
MIN_SYMMETRY_CORRELATION, MIN_SYMMETRY_ADVANTAGE = 0.6, 0.07
# The back ends within about 100 mm of the vertebra, and the abdomen extends farther.
MIN_ANTERIOR_BODY_RATIO = 1.5


def is_body_rolled(scan: Volume, labels: Volume, kidneys: list[ForegroundRegion]) -> bool:
    """Detect a decubitus position from the kidneys' positions and the symmetry of the spine.

    Args:
        scan: The canonical CT.
        labels: The label map on the same grid.
        kidneys: The regions at whose level the CT is sampled.

    Returns:
        Whether the patient's anterior direction is clearly more than `MAX_TOLERATED_ROLL_DEGREES`
        from the header's.
    """
    x_mm, y_mm, z_mm = _measure_kidney_offset_mm(kidneys)
    # A pelvic or transplanted kidney is also anterior to the other, but far lower.
    if y_mm > max(x_mm, 1.5 * z_mm, MIN_KIDNEY_SEPARATION_MM):
        return True
    hu, is_labeled = _sample_axial_planes(scan, labels, kidneys)
    bone = ((hu > MIN_SPINE_HU) & ~is_labeled).mean(axis=2)
    density = ndimage.gaussian_filter(bone, 12 / ROLL_GRID_SPACING_MM)
    # Oral contrast is as dense as bone, but the spine is deep in the body and between the kidneys.
    is_body = (hu > MIN_BODY_HU).mean(axis=2)
    density *= (
        ndimage.uniform_filter(is_body, round(2 * MIN_SPINE_DEPTH_MM / ROLL_GRID_SPACING_MM)) > 0.85
    )
    if np.hypot(x_mm, y_mm) > MIN_KIDNEY_SEPARATION_MM:
        distances_mm = ROLL_GRID_SPACING_MM * np.hypot(
            *np.indices(density.shape) - len(density) // 2
        )
        density *= distances_mm < MAX_SPINE_OFFSET_MM
    min_density = max(MIN_SPINE_BONE_FRACTION, 0.5 * density.max())
    is_peak = (density == ndimage.maximum_filter(density, 9)) & (density > min_density)
    # The aorta, oral contrast or an unlabeled kidney can be denser than the spine.
    centers = np.argwhere(is_peak)[np.argsort(-density[is_peak])[:SPINE_CANDIDATE_COUNT]]
    if not len(centers):
        return False
    image = np.clip(hu, *ROLL_WINDOW_HU).mean(axis=2)
    # Without the low frequencies, any bright disk would be symmetric about every axis.
    image = ndimage.gaussian_filter(image, 1.2) - ndimage.gaussian_filter(image, 9)
    correlations = np.array([_correlate_mirror_images(image, center) for center in centers])
    is_tolerated = np.abs(ROLL_ANGLES_DEGREES) <= MAX_TOLERATED_ROLL_DEGREES
    # Two kidneys side by side rule out a quarter turn.
    if x_mm > max(1.5 * y_mm, MIN_KIDNEY_SEPARATION_MM):
        correlations[:, ~is_tolerated] = 0
    if correlations.max() < MIN_SYMMETRY_CORRELATION:
        return False
    if correlations.max() > correlations[:, is_tolerated].max() + MIN_SYMMETRY_ADVANTAGE:
        return True
    # The symmetry is the same after half a turn, but the abdomen is then posterior to the spine.
    center_index, angle_index = np.unravel_index(
        (correlations * is_tolerated).argmax(), correlations.shape
    )
    angle = float(np.radians(ROLL_ANGLES_DEGREES[angle_index]))
    return _is_abdomen_posterior(hu, centers[center_index], angle)


def _measure_kidney_offset_mm(kidneys: list[ForegroundRegion]) -> Array:
    """Return the distance between two kidneys along each RAS axis; zeros without a second."""
    if len(kidneys) < 2 or kidneys[1].parenchyma_ml < MAX_REMNANT_VOLUME_ML:
        return np.zeros(3)
    return np.abs(kidneys[0].center_mm - kidneys[1].center_mm)


def _sample_axial_planes(
    scan: Volume, labels: Volume, kidneys: list[ForegroundRegion]
) -> tuple[Array, Array]:
    """Return the CT, with -inf outside the scan, and the foreground, on an (x, y, z) grid."""
    points_mm = np.concatenate([kidney.sample_points_mm for kidney in kidneys])
    offsets_mm = np.arange(-ROLL_SEARCH_RADIUS_MM, ROLL_SEARCH_RADIUS_MM + 1, ROLL_GRID_SPACING_MM)
    center_mm = np.mean(
        [
            k.center_mm
            for k in kidneys
            if k is kidneys[0] or k.parenchyma_ml >= MAX_REMNANT_VOLUME_ML
        ],
        axis=0,
    )
    xs, ys = center_mm[:2, None] + offsets_mm
    zs = np.percentile(points_mm[:, 2], np.linspace(5, 95, ROLL_SLICE_COUNT))
    grid_mm = np.stack(np.meshgrid(xs, ys, zs, indexing="ij"), axis=-1)
    indices = np.rint(scan.ras_to_index(grid_mm)).astype(int)
    in_bounds = ((indices >= 0) & (indices < scan.array.shape)).all(axis=-1)
    voxels = tuple(indices[in_bounds].T)
    hu, is_labeled = np.full(in_bounds.shape, -np.inf, np.float32), np.zeros_like(in_bounds)
    hu[in_bounds], is_labeled[in_bounds] = scan.array[voxels], labels.array[voxels] != 0
    return hu, is_labeled


def _correlate_mirror_images(image: Array, center: Array) -> Array:
    """Return, for each roll angle, the best correlation across an axis near `center`."""
    radius = round(SYMMETRY_RADIUS_MM / ROLL_GRID_SPACING_MM)
    lateral, anterior = np.mgrid[1 : radius + 1, -radius : radius + 1].reshape(2, -1)
    lateral, anterior = (
        axis[np.hypot(lateral, anterior) <= radius] for axis in (lateral, anterior)
    )
    angles = np.radians(ROLL_ANGLES_DEGREES)[:, None, None]
    shifts = np.arange(-4, 5)[:, None]
    halves = []
    for side in (-1, 1):
        across = shifts + side * lateral
        x = center[0] + across * np.cos(angles) + anterior * np.sin(angles)
        y = center[1] - across * np.sin(angles) + anterior * np.cos(angles)
        indices = np.rint([x, y]).astype(int).clip(0, len(image) - 1)
        halves.append(image[tuple(indices)])
    first, second = halves
    energy = (first**2 + second**2).sum(axis=-1) + 1e-6
    return (2 * (first * second).sum(axis=-1) / energy).max(axis=1)


def _is_abdomen_posterior(hu: Array, spine_index: Array, angle: float) -> bool:
    """Compare the body's area from 75 to 150 mm anterior and posterior to the spine."""
    distances, across = np.mgrid[25:50, -15:16].reshape(2, -1)
    halves = []
    for along in (distances, -distances):
        x = spine_index[0] + across * np.cos(angle) + along * np.sin(angle)
        y = spine_index[1] - across * np.sin(angle) + along * np.cos(angle)
        halves.append(hu[tuple(np.rint([x, y]).astype(int).clip(0, len(hu) - 1))])
    # In a scan clipped to a display window, air and fat both have the minimum value.
    min_body_hu = max(MIN_BODY_HU, hu[np.isfinite(hu)].min())
    anterior_fraction, posterior_fraction = (np.mean(half > min_body_hu) for half in halves)
    return bool(posterior_fraction > max(0.4, MIN_ANTERIOR_BODY_RATIO * anterior_fraction))
