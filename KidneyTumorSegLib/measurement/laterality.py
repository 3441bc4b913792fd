"""Check the header's orientation against the anatomy, and remove laterality if they conflict."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..image.hounsfield import PADDING_HU
from ..image.volume import Array, Volume
from .midline import MIN_BODY_HU, MIN_SPINE_HU
from .quality_warnings import LATERALIZED_MESSAGE_TEMPLATES, create_kidney_warning
from .records import Measurements, QualityWarning, Side, Tumor
from .regions import ForegroundRegion
from .warning_codes import ORIENTATION_CONTRADICTED

ORIENTATION_GRID_SPACING_MM = 5.0
# Wide enough for a steatotic liver in a noisy scan.
LIVER_RANGE_HU = (-30, 230)
# In grid samples. Bowel and muscle are thinner than this kernel; the liver is not.
LIVER_KERNEL_SIZE = 9
MIN_LIVER_CORE_ML = 60
MIN_LIVER_ASYMMETRY_RATIO = 3
BODY_ROLL_WARNING = QualityWarning(
    ORIENTATION_CONTRADICTED,
    "The patient is rotated relative to the scan's header, as in a decubitus position: laterality"
    " is not assessable, and anterior and posterior may be wrong.",
)


def detect_orientation_conflict(
    scan: Volume, labels: Volume, kidneys: list[ForegroundRegion], midline_x_mm: float
) -> str | None:
    """Detect a flipped header from the positions of the spine and the liver.

    Args:
        scan: The canonical CT.
        labels: The label map on the same grid.
        kidneys: The regions around which the CT is sampled.
        midline_x_mm: RAS x coordinate of the midline.

    Returns:
        Display text for the implausible finding, or None if the anatomy agrees with the header.
    """
    center = np.concatenate([kidney.sample_points_mm for kidney in kidneys]).mean(axis=0)
    offsets = [np.arange(-r, r + 1, ORIENTATION_GRID_SPACING_MM) for r in (170, 170, 130)]
    x, y, z = np.meshgrid(*offsets, indexing="ij")
    points = np.stack([x + midline_x_mm, y + center[1], z + center[2]], axis=-1)
    indices = np.rint(scan.ras_to_index(points)).astype(int)
    in_bounds: Array = np.all((indices >= 0) & (indices < scan.array.shape), axis=-1)
    # Compare only positions that the scan covers on both sides of the midline.
    in_bounds &= in_bounds[::-1]
    voxels = tuple(indices[in_bounds].T)
    hu = np.full(in_bounds.shape, PADDING_HU, np.float32)
    hu[in_bounds] = np.where(labels.array[voxels], PADDING_HU, scan.array[voxels])

    if _is_spine_anterior(hu, x, y):
        return "the spine is anterior"
    soft_tissue = ((hu > LIVER_RANGE_HU[0]) & (hu < LIVER_RANGE_HU[1])).astype(np.float32)
    fractions = ndimage.uniform_filter(soft_tissue, (LIVER_KERNEL_SIZE, LIVER_KERNEL_SIZE, 1))
    # y > 0 excludes the spleen and the paraspinal muscles, which are posterior to the kidneys.
    is_liver = (fractions > 0.97) & (np.abs(x) > 50) & (y > 0)
    liver_ml = is_liver * ORIENTATION_GRID_SPACING_MM**3 / 1000
    if _is_dominant(liver_ml[x < 0].sum(), liver_ml[x > 0].sum()):
        return "the liver is on the left"
    cranial, caudal = (x > 0) & (z > 30), (x > 0) & (z < -30)
    covers_cranial = in_bounds[cranial].sum() >= 0.5 * in_bounds[caudal].sum()
    if covers_cranial and _is_dominant(liver_ml[caudal].sum(), liver_ml[cranial].sum()):
        return "the liver is caudal to the kidneys"
    return None


def apply_orientation_conflict(measurements: Measurements, conflict: str) -> Measurements:
    """Remove laterality, with a warning that quotes the finding `conflict`."""
    message = (
        f"According to the scan's header, {conflict}: the scan may be mirrored, so laterality is"
        " not assessable."
    )
    return remove_laterality(measurements, QualityWarning(ORIENTATION_CONTRADICTED, message))


def remove_laterality(measurements: Measurements, explanation: QualityWarning) -> Measurements:
    """Remove the side from every kidney, tumor and warning message.

    Args:
        measurements: The measurements to copy.
        explanation: The warning that gives the reason.

    Returns:
        A copy without sides, whose first warning is `explanation`.
    """
    warnings = (
        create_kidney_warning(warning.code, None)
        if warning.code in LATERALIZED_MESSAGE_TEMPLATES
        else warning
        for warning in measurements.warnings
    )
    return replace(
        measurements,
        kidneys=tuple(replace(kidney, side=None) for kidney in measurements.kidneys),
        tumors=tuple(set_tumor_side(tumor, None) for tumor in measurements.tumors),
        warnings=(explanation, *warnings),
    )


def set_tumor_side(tumor: Tumor, side: Side | None) -> Tumor:
    """Return a copy of `tumor` with `side`, which also replaces the side in its `location`."""
    location = tumor.location and tumor.location.removeprefix(f"{tumor.side} ")
    if side and location:
        location = f"{side} {location}"
    return replace(tumor, side=side, location=location)


def _is_dominant(volume_ml: float, opposite_ml: float) -> bool:
    return volume_ml > MIN_LIVER_CORE_ML and volume_ml > MIN_LIVER_ASYMMETRY_RATIO * opposite_ml


def _is_spine_anterior(hu: Array, x: Array, y: Array) -> bool:
    """Oral contrast is as dense as bone, so this also requires the kidneys to be anterior."""
    # In a scan clipped to a display window, air and fat both have the minimum value.
    body = hu > max(MIN_BODY_HU, hu[hu > PADDING_HU].min(initial=0))
    bone = (np.abs(x) <= 25) & (hu > MIN_SPINE_HU)
    if not bone.any():
        return False
    body_center_y = y[body].mean()
    return bool(np.median(y[bone]) > body_center_y + 10 and body_center_y < -5)
