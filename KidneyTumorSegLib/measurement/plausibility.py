"""Detect tumor masks that are unlike a renal tumor, such as a stray brush stroke."""

import math

import numpy as np
from scipy import ndimage

from ..image.grid_resampling import (
    create_axis_aligned_grid,
    get_corners_ras_mm,
    resample_mask_to_grid,
)
from ..image.hounsfield import MAX_FAT_HU
from ..image.point_sampling import get_boundary_points_mm
from ..image.volume import Array, Volume
from . import warning_codes
from .instances import KidneyInstances, TumorInstance
from .records import QualityWarning, Tumor
from .staging import get_t_category

# Volume as a fraction of the sphere on the maximum diameter. 99% of KiTS tumors exceed 0.21.
MIN_SPHERE_FILL_FRACTION = 0.15
# The body of a tumor is its opening by a ball of this fraction of its inscribed radius, up to
# the radius of a wide brush. Real lobules are wider.
OPENING_RADIUS_FRACTION, MAX_OPENING_RADIUS_MM = 0.5, 5.0
# A protrusion is implausible above this fraction of the inscribed radius, clipped to this range.
PROTRUSION_PER_INRADIUS, PROTRUSION_LIMIT_RANGE_MM = 0.8, (6.0, 15.0)
# So is one that changes the T category by adding this much to the size of the body and its surface.
MIN_STAGE_CHANGE_MM, BODY_TOLERANCE_MM = 4.0, 2.0
SHAPE_SAMPLES_PER_AXIS = 32
MAX_FAT_OR_GAS_FRACTION = 0.25
TUMOR_MEAN_RANGE_HU = (-10, 350)


def find_implausible_aspects(
    tumor: Tumor, instance: TumorInstance, instances: KidneyInstances
) -> dict[str, str]:
    """Check a tumor's shape, attenuation and position.

    Args:
        tumor: Its size measurements.
        instance: Its mask.
        instances: The kidneys, and the CT if available.

    Returns:
        Display text for each implausible aspect, keyed by its value in `Tumor.implausible`.
    """
    is_detached = bool(instances.kidneys) and instance.kidney_index is None
    findings = {
        "shape": _check_shape(tumor, instance.component.mask),
        "attenuation": _check_attenuation(instance, instances.scan),
        "position": "it is not in contact with a kidney" if is_detached else None,
    }
    return {aspect: text for aspect, text in findings.items() if text}


def create_implausible_tumor_warning(tumor_number: int, findings: dict[str, str]) -> QualityWarning:
    """Create the warning for a non-empty result of `find_implausible_aspects`."""
    return QualityWarning(
        warning_codes.IMPLAUSIBLE_TUMOR,
        f"Tumor {tumor_number} is unlike a renal tumor: {'; '.join(findings.values())}. Check its"
        " segmentation for a stray stroke before relying on its size and T category.",
    )


def _check_shape(tumor: Tumor, mask: Volume) -> str | None:
    sphere_ml = math.pi / 6 * tumor.max_diameter_mm**3 / 1000
    # A few slices through a round tumor are flat.
    if not tumor.cut_off and tumor.volume_ml < MIN_SPHERE_FILL_FRACTION * sphere_ml:
        return "it is thin or elongated"
    points_mm = get_boundary_points_mm(mask)
    heights_mm, inradius_mm = _measure_heights_above_body_mm(points_mm, mask, tumor.cut_off)
    body_size_mm = _estimate_size_mm(points_mm[heights_mm <= heights_mm.min() + BODY_TOLERANCE_MM])
    added_mm = _estimate_size_mm(points_mm) - body_size_mm
    limit_mm = np.clip(PROTRUSION_PER_INRADIUS * inradius_mm, *PROTRUSION_LIMIT_RANGE_MM)
    changes_stage = get_t_category(tumor.size_mm - added_mm) != tumor.t_category
    if heights_mm.max() > limit_mm or (changes_stage and added_mm > MIN_STAGE_CHANGE_MM):
        return f"a narrow part protrudes by {heights_mm.max():.0f} mm"
    return None


def _estimate_size_mm(points_mm: Array) -> float:
    """Return the greatest extent of the points, craniocaudally or in an axial direction."""
    angles = np.linspace(0, np.pi, 12, endpoint=False)
    widths_mm = np.ptp(points_mm[:, :2] @ [np.cos(angles), np.sin(angles)], axis=0)
    return float(max(widths_mm.max(), np.ptp(points_mm[:, 2])))


def _measure_heights_above_body_mm(
    points_mm: Array, mask: Volume, is_truncated: bool
) -> tuple[Array, float]:
    """Return each point's distance from the mask's body, and the mask's inscribed radius."""
    corners_mm = get_corners_ras_mm(mask)
    spacing_mm = max(1.0, np.ptp(corners_mm, axis=0).max() / SHAPE_SAMPLES_PER_AXIS)
    grid = create_axis_aligned_grid(corners_mm, spacing_mm, 0 if is_truncated else 1.5 * spacing_mm)
    resampled = resample_mask_to_grid(mask, grid).array
    if resampled.all() or not resampled.any():
        return np.zeros(len(points_mm)), 0.0
    depths_mm = ndimage.distance_transform_edt(resampled, spacing_mm)
    radius_mm = min(OPENING_RADIUS_FRACTION * depths_mm.max(), MAX_OPENING_RADIUS_MM)
    distances_mm = ndimage.distance_transform_edt(depths_mm < radius_mm, spacing_mm)
    indices = grid.ras_to_index(points_mm).T
    heights_mm = ndimage.map_coordinates(distances_mm, indices, order=1, mode="nearest") - radius_mm
    return heights_mm.clip(0), float(depths_mm.max())


def _check_attenuation(instance: TumorInstance, scan: Volume | None) -> str | None:
    if scan is None:
        return None
    values_hu = scan.array[instance.component.box][instance.component.mask.array]
    if (fraction := np.mean(values_hu < MAX_FAT_HU)) > MAX_FAT_OR_GAS_FRACTION:
        return f"{fraction:.0%} of it is fat or gas, which only an angiomyolipoma would explain"
    min_hu, max_hu = TUMOR_MEAN_RANGE_HU
    mean_hu = values_hu.mean(dtype=float)
    return None if min_hu <= mean_hu <= max_hu else f"its mean attenuation is {mean_hu:.0f} HU"
