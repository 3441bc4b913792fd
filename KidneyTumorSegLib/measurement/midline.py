"""Locate the patient's midline. An image header gives the left-right direction, not its origin."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..image.boxes import find_connected_components
from ..image.volume import Volume
from ..terminology.labels import KIDNEY
from .records import Side
from .regions import ForegroundRegion

# Minimum left-right distance between the centroids of two contralateral kidneys.
MIN_KIDNEY_SEPARATION_MM = 70
MIN_FUSED_WIDTH_MM = 135
MIN_MIDLINE_OFFSET_MM = 20
# Less parenchyma than this is a remnant and does not count as a kidney.
MAX_REMNANT_VOLUME_ML = 5
MIN_SPINE_HU = 180
MIN_BODY_HU = -300


@dataclass(frozen=True)
class Midline:
    """The patient's midsagittal plane.

    Attributes:
        x_mm: Its RAS x coordinate, which increases toward the patient's right; None if unknown.
        kidneys_fused: Whether both kidneys are in one region, as in a horseshoe kidney.
        is_bridged: Whether only a tumor or cyst joins them in that region.
    """

    x_mm: float | None
    kidneys_fused: bool = False
    is_bridged: bool = False

    def get_side(self, x_mm: float) -> Side | None:
        """Return the patient's side at RAS coordinate `x_mm`, or None if the midline is unknown."""
        if self.x_mm is None:
            return None
        return "right" if x_mm > self.x_mm else "left"


def find_midline(regions: list[ForegroundRegion], labels: Volume, scan: Volume | None) -> Midline:
    """Locate the midline from both kidneys, else from the spine, else from the body's centroid.

    The image center is never used: the mask may be cropped, and the patient off center.

    Args:
        regions: At least one foreground region, by decreasing parenchymal volume.
        labels: The canonical label map.
        scan: The CT on the same grid, if available.

    Returns:
        The midline. Its position is None if the estimates are absent or disagree.
    """
    largest = regions[0]
    largest_x = largest.center_mm[0]
    contralateral = next(
        (r for r in regions[1:] if abs(r.center_mm[0] - largest_x) >= MIN_KIDNEY_SEPARATION_MM),
        None,
    )
    midpoint_x = None
    if contralateral is not None:
        midpoint_x = float(largest_x + contralateral.center_mm[0]) / 2
        if contralateral.parenchyma_ml >= 0.2 * largest.parenchyma_ml > 0:
            return Midline(midpoint_x)
        if contralateral.parenchyma_ml < MAX_REMNANT_VOLUME_ML:
            midpoint_x = None

    spine_x = None if scan is None else _find_spine_x_mm(scan, labels, largest)
    min_x, max_x = np.percentile(largest.sample_points_mm[:, 0], [1, 99])
    if largest.parenchyma_ml and max_x - min_x >= MIN_FUSED_WIDTH_MM:
        isthmus_x = float(min_x + max_x) / 2 if spine_x is None else spine_x
        if (bridged_x := _find_bridged_midpoint_x_mm(largest)) is not None:
            bridge_x = bridged_x if spine_x is None else spine_x
            return Midline(bridge_x, kidneys_fused=True, is_bridged=True)
        if 0.15 < np.mean(largest.sample_points_mm[:, 0] > isthmus_x) < 0.85:
            return Midline(isthmus_x, kidneys_fused=True)

    body_x = None if scan is None else _find_body_center_x_mm(scan, largest)
    midline_x = next((x for x in (spine_x, midpoint_x, body_x) if x is not None), None)
    # The position of a kidney on the midline, such as a pelvic kidney, does not give its side.
    if midline_x is None or abs(largest_x - midline_x) < MIN_MIDLINE_OFFSET_MM:
        return Midline(None)
    if body_x is not None and (largest_x > body_x) != (largest_x > midline_x):
        return Midline(None)
    return Midline(midline_x)


def _find_bridged_midpoint_x_mm(region: ForegroundRegion) -> float | None:
    """RAS x between two kidneys that no parenchyma joins; None if `region` has no such pair."""
    labels = region.labels
    centers_x = [
        labels.crop(box).index_to_ras(ndimage.center_of_mass(mask))[0]
        for box, mask in find_connected_components(labels.array == KIDNEY)
        if np.count_nonzero(mask) * labels.voxel_volume_ml >= MAX_REMNANT_VOLUME_ML
    ]
    if not centers_x or np.ptp(centers_x) < MIN_KIDNEY_SEPARATION_MM:
        return None
    return float(min(centers_x) + max(centers_x)) / 2


def _find_body_center_x_mm(scan: Volume, kidney: ForegroundRegion) -> float | None:
    """RAS x of the body's centroid at the kidney's level; None if a flank is outside the scan."""
    center = scan.ras_to_index(kidney.center_mm)
    body = scan.array[round(center[0])] > MIN_BODY_HU
    thicknesses = body.sum(axis=0)
    if not body.any() or max(thicknesses[0], thicknesses[-1]) > 0.5 * thicknesses.max():
        return None
    center[2] = np.average(np.arange(len(thicknesses)), weights=thicknesses)
    return float(scan.index_to_ras(center)[0])


def _find_spine_x_mm(scan: Volume, labels: Volume, kidney: ForegroundRegion) -> float | None:
    """RAS x of the peak in a craniocaudal mean projection of bone, which blurs the oblique ribs."""
    step_mm = 3.0
    center = kidney.center_mm
    xs = center[0] + np.arange(-150, 151, step_mm)
    ys = center[1] + np.arange(-90, 46, step_mm)
    zs = np.percentile(kidney.sample_points_mm[:, 2], np.linspace(0, 100, 16))
    indices = scan.ras_to_index(np.stack(np.meshgrid(xs, ys, zs, indexing="ij"), axis=-1))
    indices = np.rint(indices).astype(int)
    in_bounds = ((indices >= 0) & (indices < scan.array.shape)).all(axis=-1)
    bone = np.zeros(in_bounds.shape)
    voxels = tuple(indices[in_bounds].T)
    # Enhanced parenchyma, tumor and opacified urine are as dense as bone, so exclude the kidney.
    bone[in_bounds] = (scan.array[voxels] > MIN_SPINE_HU) & (labels.array[voxels] == 0)
    min_x, max_x = np.percentile(kidney.sample_points_mm[:, 0], [2, 98])
    if max_x - min_x < MIN_FUSED_WIDTH_MM:
        bone[(xs > min_x) & (xs < max_x)] = 0
    projection = ndimage.uniform_filter(bone.mean(axis=2), (12, 22), mode="constant")
    if projection.max() < 0.2:
        return None
    return float(xs[np.unravel_index(projection.argmax(), projection.shape)[0]])
