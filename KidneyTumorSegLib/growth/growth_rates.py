"""Status, size change, growth rate and doubling time of one tracked lesion."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..measurement.diameters import round_point
from ..measurement.laterality import set_tumor_side
from ..measurement.missing_values import mark_missing
from ..measurement.records import Tumor
from ..planning.nephrometry.tumor_scoring import score_tumor
from .lesion_tracking import (
    MERGED_LESION_TEXT,
    LesionTrack,
    describe_finding_at_site,
    explain_unobservable_site,
)
from .records import LesionGrowth, LesionStatus
from .robust_diameter import measure_robust_diameter_mm
from .time_points import TimePoint

DAYS_PER_YEAR = 365.25
# Over a shorter interval, an error of 1 mm would amount to more than 13 mm per year.
MIN_GROWTH_INTERVAL_DAYS = 28
# Measurement variability: the greater of this length and this fraction of the diameter.
REPEATABILITY_MM, REPEATABILITY_FRACTION = 3.0, 0.05
# Minimum relative volume increase for a doubling time. One scan reconstructed at two slice
# thicknesses has given volumes 20% apart. The lower limit applies if the diameter confirms growth.
MIN_VOLUME_INCREASE, MIN_CONFIRMED_VOLUME_INCREASE = 0.25, 0.05
# If a phase is unknown, a larger difference in tumor attenuation indicates different phases.
MAX_SAME_PHASE_DIFFERENCE_HU = 40
UNKNOWN_INTERVAL_TEXT = "the interval between the scans is unknown"
RATE_FIELD_NAMES = ("growth_mm_per_year", "doubling_time_days")
SAME_PHASE_FIELD_NAMES = (*RATE_FIELD_NAMES, "repeatability_mm", "exceeds_repeatability")
CHANGE_FIELD_NAMES = ("size_change_mm", "volume_change_ml", *SAME_PHASE_FIELD_NAMES)


def compute_lesion_growth(
    track: LesionTrack, time_points: Sequence[TimePoint], scan_days: Sequence[float] | None
) -> LesionGrowth:
    """Compute how one lesion changes across the scans.

    Args:
        track: The lesion's matches.
        time_points: All scans, in chronological order.
        scan_days: The time of each scan in days, from any origin; None if unknown.

    Returns:
        The lesion's sizes and rates, or for each the reason why it is missing.
    """
    tumors_by_scan = {
        scan_index: time_points[scan_index].case.annotated_measurements.tumors[tumor_index]
        for scan_index, tumor_index in track.tumor_indices.items()
    }
    tumors = list(tumors_by_scan.values())
    lesion = _summarize_track(track, time_points, tumors_by_scan)
    if reason := _explain_missing_change(track, tumors):
        return mark_missing(lesion, CHANGE_FIELD_NAMES, reason)
    # Rounded first, so that the displayed diameters give the displayed change.
    diameters_mm = [_round_signed(mm, 1) for mm in _measure_robust_diameters_mm(track, time_points)]
    volumes_ml = [tumor.volume_ml for tumor in tumors]
    change_mm = _round_signed(diameters_mm[-1] - diameters_mm[0], 1)
    change_ml = _round_signed(volumes_ml[-1] - volumes_ml[0], 3)
    diameters_by_scan = dict(zip(tumors_by_scan, diameters_mm, strict=True))
    lesion = replace(
        lesion,
        size_change_mm=change_mm,
        volume_change_ml=change_ml,
        matched_diameters_mm=tuple(map(diameters_by_scan.get, range(len(time_points)))),
    )
    phases = [time_points[scan_index].phase for scan_index in tumors_by_scan]
    if reason := _explain_phase_mismatch(phases, tumors):
        return mark_missing(lesion, SAME_PHASE_FIELD_NAMES, reason)
    limit_mm = round(max(REPEATABILITY_MM, REPEATABILITY_FRACTION * diameters_mm[0]), 1)
    exceeds_limit = abs(change_mm) > limit_mm
    lesion = replace(lesion, repeatability_mm=limit_mm, exceeds_repeatability=exceeds_limit)
    if scan_days is None:
        return mark_missing(lesion, RATE_FIELD_NAMES, UNKNOWN_INTERVAL_TEXT)
    days = [scan_days[scan_index] for scan_index in tumors_by_scan]
    return _add_growth_rates(lesion, days, diameters_mm, volumes_ml)


def _summarize_track(
    track: LesionTrack, time_points: Sequence[TimePoint], tumors_by_scan: dict[int, Tumor]
) -> LesionGrowth:
    """Return the lesion's status, location and per-scan values, without changes or rates."""
    scan_indices = range(len(time_points))
    first_index, last_index = min(tumors_by_scan), max(tumors_by_scan)
    status: LesionStatus = "matched" if len(tumors_by_scan) > 1 else "unmatched"
    notes = []
    for scan_index, time_point in enumerate(time_points):
        if scan_index in tumors_by_scan:
            continue
        if reason := explain_unobservable_site(track, scan_index, time_point):
            notes.append(reason)
            continue
        if scan_index > last_index:
            status = "vanished"
        elif scan_index < first_index:
            status = "new"
        if finding := describe_finding_at_site(track, scan_index, time_point):
            notes.append(finding)
    side = next((tumor.side for tumor in reversed(tumors_by_scan.values()) if tumor.side), None)
    latest = _get_tumor_with_location(time_points[last_index], track.tumor_indices[last_index])
    points = {index: round_point(site.center_mm) for index, site in track.sites.items()}
    points |= {index: tumor.point_ras_mm for index, tumor in tumors_by_scan.items()}
    numbers = {scan_index: index + 1 for scan_index, index in track.tumor_indices.items()}
    tumors = [tumors_by_scan.get(scan_index) for scan_index in scan_indices]
    return LesionGrowth(
        status=status,
        side=side,
        location=set_tumor_side(latest, side).location,
        numbers=tuple(map(numbers.get, scan_indices)),
        sizes_mm=tuple(tumor.size_mm if tumor else None for tumor in tumors),
        volumes_ml=tuple(tumor.volume_ml if tumor else None for tumor in tumors),
        points_ras_mm=tuple(map(points.get, scan_indices)),
        note="; ".join(dict.fromkeys(notes)) or None,
        cut_off=tuple(bool(tumor and tumor.cut_off) for tumor in tumors),
    )


def _get_tumor_with_location(time_point: TimePoint, tumor_index: int) -> Tumor:
    tumor = time_point.case.annotated_measurements.tumors[tumor_index]
    if tumor.location or tumor.cut_off or tumor.kidney_index is None:
        return tumor
    mask = time_point.case.instances.tumors[tumor_index].component.mask
    return score_tumor(tumor, mask, time_point.landmarks[tumor.kidney_index])


def _measure_robust_diameters_mm(
    track: LesionTrack, time_points: Sequence[TimePoint]
) -> list[float]:
    """Measure every observation in the orientation of the last one, at the thickest slices."""
    masks = {
        scan_index: time_points[scan_index].case.instances.tumors[tumor_index].component.mask
        for scan_index, tumor_index in track.tumor_indices.items()
    }
    thickness_mm = max(mask.spacing_mm[0] for mask in masks.values())
    last_to_first = track.rotations[max(masks)].T
    return [
        measure_robust_diameter_mm(mask, track.rotations[scan_index] @ last_to_first, thickness_mm)
        for scan_index, mask in masks.items()
    ]


def _explain_missing_change(track: LesionTrack, tumors: list[Tumor]) -> str | None:
    if len(tumors) < 2:
        return "it is present in only one scan"
    if any(tumor.cut_off for tumor in tumors):
        return "it extends beyond one of the scans"
    return MERGED_LESION_TEXT if track.is_merged else None


def _explain_phase_mismatch(phases: list[str | None], tumors: list[Tumor]) -> str | None:
    if len(known_phases := list(dict.fromkeys(filter(None, phases)))) > 1:
        return f"the scans have different contrast phases, {' and '.join(known_phases)}"
    known_hu = [tumor.mean_hu for tumor in tumors if tumor.mean_hu is not None]
    if (
        None in phases
        and known_hu
        and (range_hu := np.ptp(known_hu)) > MAX_SAME_PHASE_DIFFERENCE_HU
    ):
        return f"its attenuation differs by {range_hu:.0f} HU, which suggests different phases"
    return None


def _add_growth_rates(
    lesion: LesionGrowth, days: list[float], diameters_mm: list[float], volumes_ml: list[float]
) -> LesionGrowth:
    """Fit linear growth to the diameters and exponential growth to the volumes."""
    interval_days = days[-1] - days[0]
    if interval_days < MIN_GROWTH_INTERVAL_DAYS:
        reason = f"the scans are less than {MIN_GROWTH_INTERVAL_DAYS} days apart"
        return mark_missing(lesion, RATE_FIELD_NAMES, reason)
    observations = np.transpose([diameters_mm, np.log(volumes_ml)])
    mm_per_day, log_volume_per_day = np.polyfit(days, observations, 1)[0]
    lesion = replace(lesion, growth_mm_per_year=_round_signed(mm_per_day * DAYS_PER_YEAR, 1))
    is_confirmed = lesion.exceeds_repeatability
    min_increase = MIN_CONFIRMED_VOLUME_INCREASE if is_confirmed else MIN_VOLUME_INCREASE
    if log_volume_per_day * interval_days < math.log1p(min_increase):
        reason = f"its volume increased by less than {min_increase:.0%}"
        return mark_missing(lesion, ["doubling_time_days"], reason)
    return replace(lesion, doubling_time_days=round(math.log(2) / log_volume_per_day))


def _round_signed(value: float, digit_count: int) -> float:
    """Round, and normalize -0.0 to 0.0."""
    return round(float(value), digit_count) + 0
