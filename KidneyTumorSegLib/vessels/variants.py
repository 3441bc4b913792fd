"""Anatomical variants in the course of the renal vessels."""

from typing import Literal

import numpy as np

from ..image.grid_resampling import get_foreground_points_mm
from ..image.volume import Array, Volume
from ..measurement.records import Kidney
from ..measurement.study_records import VascularVariant
from .vessel_tree import VesselTree

CROSS_SECTION_HALF_HEIGHT_MM = 3
# A centerline point this near the great vessel's center, from left to right, is crossing it.
CROSSING_HALF_WIDTH_MM = 2
MAX_CROSSING_DISTANCE_MM = 30


def find_crossing_side(
    points_mm: Array, great_vessel: Volume
) -> Literal["anterior", "posterior"] | None:
    """Determine on which side a centerline crosses a great vessel.

    Args:
        points_mm: RAS points of the centerline, about one voxel apart.
        great_vessel: Binary mask of the aorta or the vena cava.

    Returns:
        The side, or None if the centerline does not cross.
    """
    vessel_mm = get_foreground_points_mm(great_vessel)
    half_height_mm = max(CROSS_SECTION_HALF_HEIGHT_MM, great_vessel.spacing_mm.max() / 2)
    anterior_offsets_mm = []
    for z_mm in np.unique(levels_mm := points_mm[:, 2].round()):
        section_mm = vessel_mm[np.abs(vessel_mm[:, 2] - z_mm) <= half_height_mm]
        if len(section_mm):
            right_mm, anterior_mm, _ = (points_mm[levels_mm == z_mm] - section_mm.mean(axis=0)).T
            is_crossing = np.abs(right_mm) <= CROSSING_HALF_WIDTH_MM
            is_near = np.abs(anterior_mm) <= MAX_CROSSING_DISTANCE_MM
            anterior_offsets_mm += anterior_mm[is_crossing & is_near].tolist()
    if not anterior_offsets_mm:
        return None
    return "anterior" if np.median(anterior_offsets_mm) > 0 else "posterior"


def find_vascular_variants(
    kidney: Kidney, arteries: VesselTree | None, vena_cava: Volume | None
) -> tuple[VascularVariant, ...]:
    """List the variants of one kidney.

    Args:
        kidney: A record with its artery and vein courses.
        arteries: The tree from which its artery courses were measured.
        vena_cava: Binary mask of the inferior vena cava.

    Returns:
        The variants that the segmented vessels show. An empty tuple excludes none.
    """
    variants: list[VascularVariant] = []
    if arteries and vena_cava:
        points_mm, roots = arteries.centerlines.points_mm, arteries.centerlines.root_index_by_node
        origins = [
            min(arteries.origins, key=lambda n: np.abs(points_mm[n] - course.origin_ras_mm).sum())
            for course in kidney.artery_courses
        ]
        if any(find_crossing_side(points_mm[roots == n], vena_cava) == "anterior" for n in origins):
            variants.append("precaval artery")
    is_retroaortic = [course.is_retroaortic for course in kidney.vein_courses]
    if any(is_retroaortic):
        variants.append("retroaortic vein" if all(is_retroaortic) else "circumaortic vein")
    return tuple(variants)
