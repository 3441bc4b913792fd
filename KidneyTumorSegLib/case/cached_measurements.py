"""Measuring a case whose CT is unavailable, from the measurements cached when it was available."""

import math
from dataclasses import replace

import numpy as np

from ..measurement.laterality import remove_laterality, set_tumor_side
from ..measurement.measure import remove_volume_fractions
from ..measurement.missing_values import MissingReason, clear_missing
from ..measurement.records import Measurements, QualityWarning
from ..measurement.warning_codes import (
    CT_MISMATCH,
    HU_OFFSET,
    KIDNEY_CUT_OFF,
    NOT_ENHANCED,
    ORIENTATION_CONTRADICTED,
    SIDE_UNKNOWN,
    SMALL_BODY,
)

SCORED_WITHOUT_CT_WARNING = QualityWarning(
    "scored_without_ct",
    "Nephrometry was scored again without the CT, which shows more of the renal sinus: N and L may"
    " be too low. Measure again with the CT.",
)
MAX_SAME_TUMOR_DISTANCE_MM = 1
# A few microliters: enough to distinguish two masks, and to tolerate any file format's rounding.
VOLUME_TOLERANCE_ML = 0.002
# An edit moves a kidney's center less than this, and the contralateral kidney is farther away.
MAX_SAME_KIDNEY_DISTANCE_MM = 30


def merge_cached_measurements(current: Measurements, cached: Measurements) -> Measurements:
    """Complete measurements made without the CT from those last made with it.

    Args:
        current: The measurements of the current mask alone.
        cached: The measurements that were made with the CT, possibly of an earlier mask.

    Returns:
        `cached` if the mask is unchanged. Otherwise `current`, with the CT's evidence on
        laterality and contrast enhancement.
    """
    if current.kidneys and describe_same_mask(current, cached):
        # Format version 1 staged and scored by other rules, and stored no `size_mm`.
        if all(tumor.size_mm for tumor in cached.tumors):
            return cached
        current = _copy_mean_attenuation(current, cached)
    cached_warnings = {warning.code: warning for warning in cached.warnings}
    if any(tumor.components for tumor in current.tumors):
        current = replace(current, warnings=(*current.warnings, SCORED_WITHOUT_CT_WARNING))
    if warning := cached_warnings.get(NOT_ENHANCED):
        kidneys = remove_volume_fractions(current.kidneys, MissingReason.NOT_ENHANCED)
        current = replace(current, kidneys=kidneys, warnings=(*current.warnings, warning))
    # Only the CT shows these conditions, and padding that truncates a kidney.
    for code in (HU_OFFSET, CT_MISMATCH, SMALL_BODY, KIDNEY_CUT_OFF):
        if code in cached_warnings and not current.has_warning(code):
            current = replace(current, warnings=(*current.warnings, cached_warnings[code]))
            if code == KIDNEY_CUT_OFF:
                current = _copy_kidney_truncation_state(current, cached)
    if warning := cached_warnings.get(ORIENTATION_CONTRADICTED):
        return remove_laterality(current, warning)
    return _copy_solitary_kidney_side(current, cached)


def describe_same_mask(first: Measurements, second: Measurements) -> bool:
    """Return whether both have the same kidney and tumor volumes, and the same tumor positions."""
    if (len(first.kidneys), len(first.tumors)) != (len(second.kidneys), len(second.tumors)):
        return False
    first_ml, second_ml = (
        [kidney.volume_ml for kidney in item.kidneys] + [tumor.volume_ml for tumor in item.tumors]
        for item in (first, second)
    )
    return np.allclose(first_ml, second_ml, rtol=0, atol=VOLUME_TOLERANCE_ML) and all(
        math.dist(tumor.point_ras_mm, other.point_ras_mm) <= MAX_SAME_TUMOR_DISTANCE_MM
        for tumor, other in zip(first.tumors, second.tumors, strict=True)
    )


def _copy_kidney_truncation_state(current: Measurements, cached: Measurements) -> Measurements:
    sides = {kidney.side for kidney in cached.kidneys if kidney.cut_off} | {None}
    kidneys = [replace(kidney, cut_off=kidney.side in sides) for kidney in current.kidneys]
    reason = MissingReason.EITHER_KIDNEY_TRUNCATED
    return replace(current, kidneys=remove_volume_fractions(kidneys, reason))


def _copy_mean_attenuation(current: Measurements, cached: Measurements) -> Measurements:
    tumors = []
    for tumor, cached_tumor in zip(current.tumors, cached.tumors, strict=True):
        if cached_tumor.mean_hu is not None:
            tumor = replace(clear_missing(tumor, ["mean_hu"]), mean_hu=cached_tumor.mean_hu)
        tumors.append(tumor)
    return replace(current, tumors=tuple(tumors))


def _copy_solitary_kidney_side(current: Measurements, cached: Measurements) -> Measurements:
    """Give a solitary kidney the side of the cached kidney at the same position."""
    if len(current.kidneys) != 1 or not (poles_mm := current.kidneys[0].length_ends_ras_mm):
        return current
    for cached_kidney in cached.kidneys:
        side, cached_poles_mm = cached_kidney.side, cached_kidney.length_ends_ras_mm
        if not (side and cached_poles_mm):
            continue
        centers_mm = np.mean([poles_mm, cached_poles_mm], axis=1)
        if math.dist(*centers_mm) <= MAX_SAME_KIDNEY_DISTANCE_MM:
            tumors = tuple(
                set_tumor_side(tumor, side) if tumor.kidney_index == 0 else tumor
                for tumor in current.tumors
            )
            warnings = current.warnings
            if all(tumor.side for tumor in tumors):
                warnings = tuple(warning for warning in warnings if warning.code != SIDE_UNKNOWN)
            kidneys = (replace(current.kidneys[0], side=side),)
            return replace(current, kidneys=kidneys, tumors=tumors, warnings=warnings)
    return current
