"""Combine separately computed planning results into one `Measurements` record."""

from dataclasses import replace

from ..measurement.missing_values import MissingReason, mark_missing
from ..measurement.records import Measurements, Tumor
from .distances import TumorDistances
from .egfr import add_egfr_estimates
from .margin import Resection

# These reasons apply until multiphase and vessel analysis replace them.
DEFAULT_TUMOR_REASONS = {
    "attenuation_hu": MissingReason.NO_PHASE_ANALYSIS.value,
    "enhancement_hu": MissingReason.NO_PHASE_ANALYSIS.value,
    "collecting_system_distance_mm": MissingReason.NO_EXCRETORY_PHASE.value,
}
DEFAULT_KIDNEY_REASONS = {
    "arteries": MissingReason.NO_ARTERIAL_PHASE.value,
    "territories": MissingReason.NO_ARTERIAL_PHASE.value,
}


def assemble_measurements(
    measurements: Measurements,
    resection: Resection | None,
    distances: TumorDistances | None,
    egfr: float | None,
    egfr_is_lower_bound: bool = False,
) -> Measurements:
    """Add the resection volumes, segment distances and eGFR estimates.

    Args:
        measurements: Size measurements, with or without nephrometry.
        resection: The simulated resection, or None to omit its volumes.
        distances: Distances from each tumor to the other segments, or None to omit them.
        egfr: Preoperative eGFR in mL/min/1.73 m2, if known.
        egfr_is_lower_bound: Whether `egfr` is only a lower bound.

    Returns:
        A copy of `measurements` with these fields filled in.

    Raises:
        InputError: If `egfr` is out of range.
    """
    if resection:
        measurements = _add_resection_volumes(measurements, resection)
    tumors = measurements.tumors
    if distances:
        pairs = zip(tumors, distances, strict=True)
        tumors = tuple(replace(tumor, distances=to_segments) for tumor, to_segments in pairs)
    measurements = replace(
        measurements,
        kidneys=tuple(
            replace(kidney, withheld=DEFAULT_KIDNEY_REASONS | kidney.withheld)
            for kidney in measurements.kidneys
        ),
        tumors=tuple(
            replace(tumor, withheld=DEFAULT_TUMOR_REASONS | tumor.withheld) for tumor in tumors
        ),
    )
    return add_egfr_estimates(measurements, egfr, egfr_is_lower_bound)


def find_tumor_exclusion(tumor: Tumor) -> MissingReason | None:
    """Return why `tumor` cannot be measured relative to a kidney, or None if it can."""
    if tumor.cut_off:
        return MissingReason.TUMOR_TRUNCATED
    return MissingReason.TUMOR_DETACHED if tumor.kidney_index is None else None


def _add_resection_volumes(measurements: Measurements, resection: Resection) -> Measurements:
    kidneys = list(measurements.kidneys)
    for index, remainder in resection.remainders.items():
        kidney = replace(
            kidneys[index], remaining_ml=remainder.volume_ml, remaining_share=remainder.fraction
        )
        if remainder.reason:
            kidney = mark_missing(kidney, ("remaining_ml", "remaining_share"), remainder.reason)
        kidneys[index] = kidney
    tumors = []
    for tumor, margin_ml in zip(measurements.tumors, resection.margins_ml, strict=True):
        if reason := find_tumor_exclusion(tumor):
            tumors.append(mark_missing(tumor, ["margin_parenchyma_ml"], reason))
        else:
            tumors.append(replace(tumor, margin_parenchyma_ml=margin_ml))
    return replace(
        measurements, kidneys=tuple(kidneys), tumors=tuple(tumors), margin_mm=resection.margin_mm
    )
