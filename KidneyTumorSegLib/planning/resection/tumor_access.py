"""The distance from a tumor to the skin, and its level relative to the lowest ribs."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ...image.grid_resampling import get_corners_ras_mm
from ...image.point_sampling import get_hull_candidates_mm, sample_voxel_centers_mm
from ...image.volume import Array
from ...measurement.diameters import round_point
from ...measurement.instances import MaskComponent
from ...measurement.missing_values import MissingReason, mark_missing
from ...measurement.resection_records import TumorAccess
from .body_context import CONTEXT_SPACING_MM, BodyContext, Rib

SKIN_FIELDS = ("skin_distance_mm",)
RIB_FIELDS = ("above_rib_11_mm", "above_rib_12_mm", "rib_level")
MAX_TUMOR_SAMPLE_COUNT = 1000
# The spacing of the heads of adjacent ribs. The scan must extend below the lowest rib by
# `MIN_SPINE_BELOW_RIB_MM` to exclude a further one.
RIB_SPACING_RANGE_MM, MIN_SPINE_BELOW_RIB_MM = (15, 48), 50
MAX_RIB_PAIR_OFFSET_MM = 15
RIB_HALF_HEIGHT_MM = 6


def measure_tumor_access(
    tumor_number: int, tumor: MaskComponent, context: BodyContext | None
) -> TumorAccess:
    """Measure a tumor's position in the body.

    Args:
        tumor_number: Its 1-based number, for the record.
        tumor: Its mask.
        context: The body context, or None without a CT.

    Returns:
        The record, with a reason in `withheld` for each value that the scan does not show.
    """
    access = TumorAccess(tumor_number)
    if context is None or tumor.is_truncated:
        reason = MissingReason.TUMOR_TRUNCATED if context else MissingReason.NO_CT
        return mark_missing(access, SKIN_FIELDS + RIB_FIELDS, reason)
    access = _add_skin_distance(access, get_hull_candidates_mm(tumor.mask), context)
    center_mm = sample_voxel_centers_mm(tumor.mask, MAX_TUMOR_SAMPLE_COUNT).mean(axis=0)
    ribs = _identify_lowest_ribs(context, center_mm[0])
    if isinstance(ribs, str):
        return mark_missing(access, RIB_FIELDS, ribs)
    eleventh, twelfth = ribs
    above_11_mm = _measure_height_above_rib_mm(center_mm, eleventh) if eleventh else None
    above_12_mm = _measure_height_above_rib_mm(center_mm, twelfth)
    if eleventh is None:
        rib_reason = "the 11th rib could not be traced to the spine within the scan"
        access = mark_missing(access, ["above_rib_11_mm"], rib_reason)
    return replace(
        access,
        above_rib_11_mm=above_11_mm,
        above_rib_12_mm=above_12_mm,
        rib_level=_format_rib_level(above_11_mm, above_12_mm),
    )


def _add_skin_distance(access: TumorAccess, tumor_mm: Array, context: BodyContext) -> TumorAccess:
    if context.skin is None:
        return mark_missing(access, SKIN_FIELDS, "the scan shows no air around the body")
    boundary_mm = np.concatenate([context.skin_points_mm, context.truncation_points_mm])
    tumor_mm = tumor_mm[:: 1 + len(tumor_mm) // MAX_TUMOR_SAMPLE_COUNT]
    distances_mm, neighbors = KDTree(boundary_mm, balanced_tree=False).query(tumor_mm)
    closest = distances_mm.argmin()
    if neighbors[closest] >= len(context.skin_points_mm):
        return mark_missing(access, SKIN_FIELDS, "the nearest skin is outside the field of view")
    start_mm, end_mm = tumor_mm[closest], boundary_mm[neighbors[closest]]
    # The skin lies half a voxel beyond the centers of the boundary voxels.
    return replace(
        access,
        skin_distance_mm=float(round(distances_mm[closest] + CONTEXT_SPACING_MM / 2)),
        skin_distance_ends_ras_mm=(round_point(start_mm), round_point(end_mm)),
    )


def _identify_lowest_ribs(context: BodyContext, x_mm: float) -> tuple[Rib | None, Rib] | str:
    """Return the eleventh and twelfth ribs on the side of `x_mm`, or why they are uncertain."""
    if context.spine is None or context.spine_x_mm is None:
        return "no spine was found"
    is_right = x_mm > context.spine_x_mm
    ribs = [rib for rib in context.traced_ribs if rib.is_right == is_right]
    contralateral = [rib for rib in context.traced_ribs if rib.is_right != is_right]
    # Unlike the iliac crest, a rib descends from the spine.
    if not ribs or ribs[0].points_mm[:, 2].mean() >= ribs[0].head_z_mm:
        return "no rib on this side could be traced to the spine"
    twelfth, eleventh = ribs[0], ribs[1] if len(ribs) > 1 else None
    if twelfth.head_z_mm - get_corners_ras_mm(context.spine)[:, 2].min() < MIN_SPINE_BELOW_RIB_MM:
        return "the scan ends too close to the lowest rib to number it"
    min_spacing_mm, max_spacing_mm = RIB_SPACING_RANGE_MM
    if eleventh and not min_spacing_mm <= eleventh.head_z_mm - twelfth.head_z_mm <= max_spacing_mm:
        return "the lowest ribs are irregularly spaced, so their numbers are uncertain"
    if not contralateral or (
        abs(contralateral[0].head_z_mm - twelfth.head_z_mm) > MAX_RIB_PAIR_OFFSET_MM
    ):
        return "the lowest ribs of both sides are at different levels, so the numbers are uncertain"
    return eleventh, twelfth


def _measure_height_above_rib_mm(point_mm: Array, rib: Rib) -> float:
    """Compare with the part of the rib that is nearest in an axial projection."""
    distances_mm = np.linalg.norm(rib.points_mm[:, :2] - point_mm[:2], axis=1)
    nearest_mm = rib.points_mm[distances_mm <= distances_mm.min() + CONTEXT_SPACING_MM]
    return float(round(point_mm[2] - nearest_mm[:, 2].mean()))


def _format_rib_level(above_11_mm: float | None, above_12_mm: float) -> str:
    if above_11_mm is not None:
        if above_11_mm > RIB_HALF_HEIGHT_MM:
            return f"{above_11_mm:.0f} mm above the 11th rib"
        if above_11_mm >= -RIB_HALF_HEIGHT_MM:
            return "at the level of the 11th rib"
        if above_12_mm > RIB_HALF_HEIGHT_MM:
            return "between the 11th and 12th ribs"
    if above_12_mm > RIB_HALF_HEIGHT_MM:
        return f"{above_12_mm:.0f} mm above the 12th rib"
    if above_12_mm >= -RIB_HALF_HEIGHT_MM:
        return "at the level of the 12th rib"
    return f"{-above_12_mm:.0f} mm below the 12th rib"
