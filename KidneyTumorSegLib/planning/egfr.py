"""Predicted eGFR after radical and partial nephrectomy, in mL/min/1.73 m2."""

import re
from dataclasses import replace

import numpy as np

from ..measurement import warning_codes
from ..measurement.measure import find_split_volume_exclusion
from ..measurement.missing_values import MissingReason, clear_missing, mark_missing
from ..measurement.records import EgfrEstimate, Kidney, Measurements
from ..utils.errors import InputError

VALID_EGFR_RANGE = (5, 200)
# Laboratories report a normal eGFR as ">=90". A smaller lower bound, such as ">60", is too vague.
MIN_NORMAL_EGFR = 90
EGFR_TEXT_PATTERN = re.compile(r"(>=?|≥)?\s*(\d+(?:[.,]\d+)?)\s*(\+)?")
# The Cleveland Clinic's ratio of postoperative eGFR to the contralateral kidney's part of it.
RADICAL_COMPENSATION_FACTOR = 1.24
# The fraction of the loss from radical nephrectomy that an entirely preserved kidney avoids. It
# reproduces the Cleveland Clinic's mean ratio of 0.89 after partial nephrectomy, in a typical plan:
# equal kidneys, and `TYPICAL_REMAINING_SHARE` of the operated one remaining.
PRESERVED_FUNCTION_FACTOR, TYPICAL_REMAINING_SHARE = 0.75, 0.95
# The 90% prediction intervals as ratios of the estimate, and the range of preoperative eGFR in
# which Testing/benchmarks/measure_benchmark.py measured them.
RADICAL_INTERVAL_RATIOS, PARTIAL_INTERVAL_RATIOS = (0.69, 1.48), (0.76, 1.39)
VALIDATED_EGFR_RANGE = (38, 90)
MIN_REMAINING_SHARE_WITHOUT_SPLIT = 0.75
EGFR_FIELD_NAMES = ("egfr", "egfr_partial")


def parse_egfr(value: float | str) -> tuple[float, bool]:
    """Parse a preoperative eGFR: a number, or text such as "72", "72,5" or ">=90".

    Returns:
        The value, and whether it is a lower bound.

    Raises:
        InputError: If it is not a number, is out of range, or is a bound below `MIN_NORMAL_EGFR`.
    """
    is_lower_bound = False
    if isinstance(value, str):
        if not (match := EGFR_TEXT_PATTERN.fullmatch(value.strip())):
            raise InputError("the eGFR", f'must be a number or ">=90", got {value!r}')
        value, is_lower_bound = float(match[2].replace(",", ".")), bool(match[1] or match[3])
    validate_egfr(value)
    if is_lower_bound and value < MIN_NORMAL_EGFR:
        cause = f"a lower bound must be at least {MIN_NORMAL_EGFR}, got {value:g}"
        raise InputError("the eGFR", cause)
    return float(value), is_lower_bound


def compute_egfr_ratio(contralateral_share: float, remaining_share: float) -> float:
    """Return the ratio of postoperative to preoperative eGFR, which is at most 1.

    Args:
        contralateral_share: The other kidney's fraction of the parenchyma of both.
        remaining_share: The fraction of the operated kidney that remains; 0 if it is removed.
    """
    radical_ratio = min(1.0, RADICAL_COMPENSATION_FACTOR * contralateral_share)
    return radical_ratio + (1 - radical_ratio) * PRESERVED_FUNCTION_FACTOR * remaining_share


def predict_egfr_from_remaining(
    measurements: Measurements, remaining_share: float, egfr: float, is_lower_bound: bool = False
) -> EgfrEstimate | str:
    """Predict the eGFR after a resection. It increases with `remaining_share`.

    Args:
        measurements: Measurements of the kidneys and tumors.
        remaining_share: The fraction of the operated kidney's parenchyma that remains perfused,
            from 0 (radical nephrectomy) to 1.
        egfr: Preoperative eGFR.
        is_lower_bound: Whether `egfr` is only a lower bound.

    Returns:
        The estimate, or the reason why it is not assessable.

    Raises:
        InputError: If `egfr` or `remaining_share` is out of range.
    """
    validate_egfr(egfr)
    if not 0 <= remaining_share <= 1:
        raise InputError("remaining_share", f"must be 0 to 1, got {remaining_share:g}")
    if reason := _find_anatomy_exclusion(measurements):
        return str(reason)
    contralateral = _get_contralateral_kidney(measurements)
    share, withheld = contralateral.share_of_total, {}
    if share is None:
        # The split has little effect on the estimate only while most of the kidney remains.
        if remaining_share < MIN_REMAINING_SHARE_WITHOUT_SPLIT:
            return contralateral.withheld["share_of_total"]
        share = 0.5
        withheld["remaining_share"] = (
            f"{contralateral.withheld['share_of_total']}; equal kidneys are assumed"
        )
    predicted = egfr * compute_egfr_ratio(share, remaining_share)
    low = high = None
    min_egfr, max_egfr = VALIDATED_EGFR_RANGE
    if min_egfr <= egfr <= max_egfr:
        low, high = _compute_egfr_prediction_interval(
            predicted, egfr * compute_egfr_ratio(share, 0), remaining_share
        )
    else:
        reason = f"its error was measured only for an eGFR of {min_egfr} to {max_egfr}"
        withheld |= dict.fromkeys(("low", "high"), reason)
    total_share = round(share + (1 - share) * remaining_share, 3)
    return EgfrEstimate(
        egfr,
        round(predicted),
        low,
        high,
        None if "remaining_share" in withheld else total_share,
        withheld,
        is_lower_bound,
    )


def add_egfr_estimates(
    measurements: Measurements, egfr: float | None, is_lower_bound: bool = False
) -> Measurements:
    """Set the estimates for radical (`egfr`) and partial (`egfr_partial`) nephrectomy.

    Args:
        measurements: Measurements of the kidneys and tumors. The partial estimate follows the
            `remaining_share` of the tumors' kidney. Earlier estimates are replaced.
        egfr: Preoperative eGFR, if known.
        is_lower_bound: Whether `egfr` is only a lower bound.

    Returns:
        A copy of `measurements` with each estimate, or the reason why it is missing.

    Raises:
        InputError: If `egfr` is out of range.
    """
    validate_egfr(egfr)
    result = clear_missing(measurements, EGFR_FIELD_NAMES)
    estimates: dict[str, EgfrEstimate] = {}
    for field_name in EGFR_FIELD_NAMES:
        estimate: EgfrEstimate | str
        if reason := _find_model_exclusion(measurements, field_name):
            estimate = reason
        elif egfr is None:
            estimate = MissingReason.EGFR_NOT_GIVEN
        elif (share := _get_remaining_share(measurements, field_name)) is None:
            estimate = MissingReason.NO_RESECTION
        else:
            estimate = predict_egfr_from_remaining(measurements, share, egfr, is_lower_bound)
        if isinstance(estimate, str):
            result = mark_missing(result, [field_name], estimate)
        else:
            estimates[field_name] = estimate
    return replace(result, egfr=estimates.get("egfr"), egfr_partial=estimates.get("egfr_partial"))


def get_egfr_exclusion_reason(measurements: Measurements, field_name: str) -> str | None:
    """Return why an eGFR estimate is not assessable for this patient.

    Args:
        measurements: Any measurements.
        field_name: "egfr" or "egfr_partial".

    Returns:
        The display text. None if the estimate exists, was not requested, or lacks only the
        preoperative eGFR.
    """
    reason = measurements.withheld.get(field_name)
    return reason if reason and _find_model_exclusion(measurements, field_name) else None


def validate_egfr(egfr: float | None) -> None:
    """Raise InputError unless `egfr` is None or within `VALID_EGFR_RANGE`."""
    min_egfr, max_egfr = VALID_EGFR_RANGE
    if egfr is not None and not min_egfr <= egfr <= max_egfr:
        cause = f"must be {min_egfr} to {max_egfr} mL/min/1.73 m2, got {egfr:g}"
        raise InputError("the eGFR", cause)


def _compute_egfr_prediction_interval(
    predicted: float, radical: float, remaining_share: float
) -> tuple[int, int]:
    """Interpolate between the intervals of both operations. No limit is below the radical one."""
    low, high = (
        round(
            max(
                radical * ratios[0],
                predicted * np.interp(remaining_share, (0, TYPICAL_REMAINING_SHARE), ratios),
            )
        )
        for ratios in zip(RADICAL_INTERVAL_RATIOS, PARTIAL_INTERVAL_RATIOS, strict=True)
    )
    return low, high


def _find_model_exclusion(measurements: Measurements, field_name: str) -> str | None:
    if reason := _find_anatomy_exclusion(measurements):
        return reason
    if (share := _get_remaining_share(measurements, field_name)) is None:
        return _get_operated_kidney(measurements).withheld.get("remaining_share")
    contralateral = _get_contralateral_kidney(measurements)
    if contralateral.share_of_total is None and share < MIN_REMAINING_SHARE_WITHOUT_SPLIT:
        return contralateral.withheld["share_of_total"]
    return None


def _find_anatomy_exclusion(measurements: Measurements) -> str | None:
    """The model requires unilateral tumors and a separate contralateral kidney."""
    kidney_indices = {tumor.kidney_index for tumor in measurements.tumors}
    if not kidney_indices:
        return MissingReason.NO_TUMOR
    if None in kidney_indices:
        return MissingReason.ANY_TUMOR_DETACHED
    kidneys_fused = measurements.has_warning(warning_codes.KIDNEYS_FUSED)
    if reason := find_split_volume_exclusion(measurements.kidneys, kidneys_fused):
        return reason
    return MissingReason.BILATERAL_TUMORS if len(kidney_indices) > 1 else None


def _get_remaining_share(measurements: Measurements, field_name: str) -> float | None:
    if field_name == "egfr":
        return 0
    kidney = _get_operated_kidney(measurements)
    margins_ml = [tumor.margin_parenchyma_ml for tumor in measurements.tumors]
    if kidney.cut_off and None not in margins_ml:
        # The imaged part of a truncated kidney gives a lower bound.
        return max(0.0, 1 - sum(filter(None, margins_ml)) / kidney.volume_ml)
    return kidney.remaining_share


def _get_operated_kidney(measurements: Measurements) -> Kidney:
    return measurements.kidneys[measurements.tumors[0].kidney_index or 0]


def _get_contralateral_kidney(measurements: Measurements) -> Kidney:
    tumor_kidney_index = measurements.tumors[0].kidney_index
    kidneys = enumerate(measurements.kidneys)
    return next(kidney for index, kidney in kidneys if index != tumor_kidney_index)
