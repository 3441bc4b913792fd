"""Measure a tumor's position relative to the renal landmarks, and score it."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...image.point_sampling import sample_subvoxel_points_mm
from ...image.volume import Array, Volume
from ...measurement.missing_values import MissingReason, mark_missing
from ...measurement.records import ScoreComponent, Tumor
from . import component_rules as rules
from .landmarks import KidneyLandmarks, get_missing_landmark_reason
from .longitudinal_position import score_longitudinal_position
from .posterior_fat import measure_posterior_fat_mm
from .scores import apply_components, create_missing_components, score_size_components
from .sinus import RenalSinus
from .surface_model import KidneySurfaceModel
from .uncertainty import (
    get_distance_error_mm,
    get_level_error_mm,
    score_distance_with_range,
    score_with_range,
)

NEPHROMETRY_SAMPLE_COUNT = 6000
# Volume of the tumor's cap nearest to the sinus, and its limits as a fraction of the tumor.
SINUS_CAP_VOLUME_ML, SINUS_CAP_FRACTION_RANGE = 0.15, (0.01, 0.05)
# Minimum anterior component of the hilar plane's normal; below it, the kidney is malrotated.
MIN_ANTERIOR_COSINE = 0.25
LANDMARK_FIELD_NAMES = (
    "exophytic_share",
    "sinus_distance_mm",
    "centrality_index",
    "kidney_part",
    "location",
)


def score_tumor(
    tumor: Tumor,
    mask: Volume,
    landmarks: KidneyLandmarks | MissingReason,
    scan: Volume | None = None,
) -> Tumor:
    """Compute a tumor's scores and the measurements behind them.

    Args:
        tumor: The tumor's size measurements.
        mask: Its binary mask.
        landmarks: The landmarks of its kidney, or the reason why there are none.
        scan: The CT, in which the posterior perinephric fat is measured.

    Returns:
        A copy of `tumor` with each nephrometry field, or the reason why it is missing.
    """
    reason = get_missing_landmark_reason(landmarks)
    components = create_missing_components(reason)
    if not tumor.cut_off:
        components |= _score_size(tumor, mask)
    fat_mm: float | MissingReason = reason
    if isinstance(landmarks, KidneyLandmarks):
        tumor, position_components = _score_position(tumor, mask, landmarks)
        components |= position_components
        fat_mm = measure_posterior_fat_mm(landmarks, scan)
    if isinstance(fat_mm, MissingReason):
        tumor = mark_missing(tumor, ["posterior_fat_mm"], fat_mm)
        components["fat_thickness"] = _create_missing_component(fat_mm)
    else:
        tumor = replace(tumor, posterior_fat_mm=fat_mm)
        components["fat_thickness"] = rules.score_fat_thickness(fat_mm)
    tumor = apply_components(tumor, components)
    missing_names = [name for name in LANDMARK_FIELD_NAMES if getattr(tumor, name) is None]
    return mark_missing(tumor, missing_names, reason)


def _create_missing_component(reason: MissingReason) -> ScoreComponent:
    return ScoreComponent(None, reason.value)


def _score_size(tumor: Tumor, mask: Volume) -> dict[str, ScoreComponent]:
    """Score R and PADUA's size. Slice thickness affects only the craniocaudal extent."""

    def score_size(name: str, offset_mm: float) -> ScoreComponent:
        size_mm = max(tumor.axial_long_axis_mm, (tumor.craniocaudal_mm or 0) + offset_mm)
        return score_size_components(size_mm)[name]

    error_mm = get_level_error_mm(mask)
    return {name: score_with_range(partial(score_size, name), error_mm) for name in ("R", "size")}


def _score_position(
    tumor: Tumor, mask: Volume, landmarks: KidneyLandmarks
) -> tuple[Tumor, dict[str, ScoreComponent]]:
    """Return the tumor with its position measurements, and the components that they determine."""
    surface, sinus = landmarks.surface, landmarks.sinus
    points_mm = sample_subvoxel_points_mm(mask, NEPHROMETRY_SAMPLE_COUNT)
    heights_mm = surface.polytope.compute_signed_distances_mm(points_mm)
    error_mm = get_distance_error_mm(mask)

    def get_exophytic_fraction(offset_mm: float) -> float:
        return round(float(np.mean(heights_mm > offset_mm)), 2)

    center_distance_mm = float(np.linalg.norm(points_mm.mean(axis=0) - surface.center_mm))
    tumor = replace(
        tumor,
        exophytic_share=get_exophytic_fraction(0),
        centrality_index=round(center_distance_mm / (tumor.size_mm / 2), 1),
    )
    components = {
        "E": score_with_range(
            lambda offset_mm: rules.score_exophytic_fraction(get_exophytic_fraction(offset_mm)),
            error_mm / 2,
        )
    }
    if sinus:
        distance_mm = _measure_sinus_distance_mm(points_mm, tumor.volume_ml, sinus)
        tumor = replace(tumor, sinus_distance_mm=max(0.0, distance_mm))
        components["N"] = score_distance_with_range(rules.score_nearness, distance_mm, error_mm)
        components["sinus"] = score_distance_with_range(
            rules.score_involvement, distance_mm, error_mm
        )
    if sinus and landmarks.polar_lines and landmarks.sinus_lines:
        part, longitudinal = score_longitudinal_position(
            points_mm, landmarks.polar_lines, landmarks.sinus_lines, get_level_error_mm(mask)
        )
        anterior_fraction, transverse = _score_transverse_position(
            points_mm, surface, sinus, error_mm
        )
        components |= longitudinal | transverse
        tumor = replace(tumor, kidney_part=part, anterior_share=anterior_fraction)
    return tumor, components


def _measure_sinus_distance_mm(points_mm: Array, volume_ml: float, sinus: RenalSinus) -> float:
    """Return the distance from the tumor's surface to the sinus; negative if it invades it.

    The nearest voxel varies with slice thickness, so the distance is extrapolated from two
    quantiles. A spherical cap has four times the volume at twice the height.
    """
    fraction = np.clip(SINUS_CAP_VOLUME_ML / volume_ml, *SINUS_CAP_FRACTION_RANGE)
    distances_mm = sinus.polytope.compute_signed_distances_mm(points_mm)
    near_mm, far_mm = np.quantile(distances_mm, [fraction, 4 * fraction])
    return round(float(2 * near_mm - far_mm), 1)


def _score_transverse_position(
    points_mm: Array, surface: KidneySurfaceModel, sinus: RenalSinus, error_mm: float
) -> tuple[float | None, dict[str, ScoreComponent]]:
    """Return the fraction anterior to the hilar plane, and the components A and rim."""
    medial = sinus.hilum_direction
    if medial is None:
        missing = _create_missing_component(MissingReason.NO_HILUM_DIRECTION)
        return None, {"A": missing, "rim": missing}
    offsets_mm, normal = points_mm - surface.center_mm, np.cross(surface.long_axis, medial)
    rim = score_with_range(
        lambda shift_mm: rules.score_renal_rim(float(np.mean(offsets_mm @ medial > shift_mm))),
        error_mm,
    )
    if abs(normal[1]) < MIN_ANTERIOR_COSINE:
        return None, {"A": _create_missing_component(MissingReason.KIDNEY_MALROTATED), "rim": rim}
    anterior_fraction = round(float(np.mean(offsets_mm @ normal * normal[1] > 0)), 2)
    return anterior_fraction, {"A": rules.score_anterior_posterior(anterior_fraction), "rim": rim}
