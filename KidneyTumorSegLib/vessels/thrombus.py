"""Each tumor's distance to the veins, and signs of venous tumor thrombus in the masks."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..image.grid_resampling import (
    create_axis_aligned_grid,
    get_corners_ras_mm,
    resample_mask_to_grid,
)
from ..image.volume import Array, Volume
from ..measurement.missing_values import clear_missing, mark_missing
from ..measurement.records import Measurements, QualityWarning, Tumor
from ..measurement.study_records import ThrombusSite
from ..measurement.warning_codes import POSSIBLE_VENOUS_THROMBUS
from ..planning.distances import measure_segment_distance

THROMBUS_GRID_MM = 1.5
MAX_CONTACT_DISTANCE_MM = 3
# Masks that merely abut overlap by less, through partial volume.
MIN_INTRALUMINAL_DEPTH_MM, MIN_INTRALUMINAL_ML = 2, 0.1
# A vein that is closed over this radius contains its filling defects.
FILLING_DEFECT_RADIUS_MM = 9
# A tumor's body is its opening by a ball of this fraction of its inscribed radius, or this radius.
BODY_RADIUS_FRACTION, MAX_BODY_RADIUS_MM = 0.7, 15
MIN_PROTRUSION_LENGTH_MM = 12


def add_venous_relations(
    tumor: Tumor, tumor_mask: Volume, veins: Volume | None, vena_cava: Volume | None
) -> Tumor:
    """Add `vein_distance_mm` and `possible_thrombus` to a tumor's record.

    Args:
        tumor: The record to copy. Its kidney's veins must be among `veins` for a distance.
        tumor_mask: Its binary mask.
        veins: Binary mask of the renal veins, if any.
        vena_cava: Binary mask of the inferior vena cava, if any.

    Returns:
        The record. Without either mask it is unchanged.
    """
    lumens: dict[ThrombusSite, Volume | None] = {"vena cava": vena_cava, "renal vein": veins}
    distances_mm, site = [], None
    for name, lumen in lumens.items():
        distance_mm = measure_segment_distance(tumor_mask, lumen).distance_mm if lumen else None
        if lumen and distance_mm is not None:
            distances_mm.append(distance_mm)
            if distance_mm <= MAX_CONTACT_DISTANCE_MM and _extends_into_lumen(tumor_mask, lumen):
                site = site or name
    if not distances_mm:
        return tumor
    tumor = replace(tumor, vein_distance_mm=min(distances_mm), possible_thrombus=site)
    return clear_missing(tumor, ["vein_distance_mm"])


def remove_vein_distance(tumor: Tumor, reason: str) -> Tumor:
    """Mark `vein_distance_mm` as not assessable, unless the tumor is known to abut a vein."""
    if tumor.vein_distance_mm == 0:
        return tumor
    return mark_missing(replace(tumor, vein_distance_mm=None), ["vein_distance_mm"], reason)


def iter_thrombus_warnings(measurements: Measurements) -> Iterator[QualityWarning]:
    """Yield a warning for each tumor with `possible_thrombus`."""
    for number, tumor in enumerate(measurements.tumors, start=1):
        if site := tumor.possible_thrombus:
            category = "cT3a" if site == "renal vein" else "at least cT3b"
            yield QualityWarning(
                POSSIBLE_VENOUS_THROMBUS,
                f"Tumor {number} appears to extend into the {site}: possible venous thrombus,"
                f" which would be {category}. Its T category is by size alone. Review the CT.",
            )


def _extends_into_lumen(tumor_mask: Volume, lumen: Volume) -> bool:
    """Whether the tumor overlaps the lumen, is a filling defect in it, or protrudes up to it."""
    padding_mm = 2 * FILLING_DEFECT_RADIUS_MM + THROMBUS_GRID_MM
    grid = create_axis_aligned_grid(get_corners_ras_mm(tumor_mask), THROMBUS_GRID_MM, padding_mm)
    tumor, vein = (resample_mask_to_grid(mask, grid).array for mask in (tumor_mask, lumen))
    if not (tumor.any() and vein.any()):
        return False
    vein_distances_mm, tumor_depths_mm = _compute_distances_mm(vein), _compute_distances_mm(~tumor)
    closed_depths_mm = _compute_distances_mm(vein_distances_mm > FILLING_DEFECT_RADIUS_MM)
    is_intraluminal = (closed_depths_mm > FILLING_DEFECT_RADIUS_MM + MIN_INTRALUMINAL_DEPTH_MM) & (
        tumor_depths_mm > MIN_INTRALUMINAL_DEPTH_MM
    )
    if np.count_nonzero(is_intraluminal) * grid.voxel_volume_ml >= MIN_INTRALUMINAL_ML:
        return True
    # A thrombus that fills the vein replaces it: the vein then ends at a thin process of the tumor.
    radius_mm = min(MAX_BODY_RADIUS_MM, BODY_RADIUS_FRACTION * tumor_depths_mm.max())
    protrusions_mm = _compute_distances_mm(tumor_depths_mm >= radius_mm) - radius_mm
    is_contact = tumor & (vein_distances_mm <= MAX_CONTACT_DISTANCE_MM + THROMBUS_GRID_MM)
    return bool((protrusions_mm[is_contact] >= MIN_PROTRUSION_LENGTH_MM).any())


def _compute_distances_mm(mask: Array) -> Array:
    """Return each voxel's distance to the nearest true voxel of `mask`."""
    return ndimage.distance_transform_edt(~mask, THROMBUS_GRID_MM)
