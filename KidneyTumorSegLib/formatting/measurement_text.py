"""Sizes, nephrometry scores and functional estimates as text."""

from collections.abc import Iterable, Iterator

from ..measurement.records import (
    EgfrEstimate,
    Kidney,
    Measurements,
    PossibleLesion,
    ScoreComponent,
    Tumor,
)
from ..measurement.staging import round_to_whole_mm
from ..planning.egfr import get_egfr_exclusion_reason
from ..planning.nephrometry.component_names import format_component_value
from ..planning.nephrometry.scores import (
    MAYO_POINTS,
    PADUA_COMPONENTS,
    RENAL_COMPONENTS,
    SPARE_POINTS,
    get_padua_risk_group,
    get_renal_complexity,
    get_spare_risk_group,
)
from .multiphase_text import format_multiphase_measurements
from .placeholders import format_not_assessable, format_side
from .resection_text import (
    format_access_values,
    format_resection_basis,
    format_resection_lines,
    format_resection_title,
)
from .vein_text import format_vein_measurements

REVIEW_PROMPT = "Review this segmentation."


def format_measurements(measurements: Measurements) -> Iterator[str]:
    """Yield one terminal line for each kidney, tumor, possible lesion and warning."""
    for kidney in measurements.kidneys:
        yield f"Kidney, {format_side(kidney.side)}: {format_kidney_volume(kidney)}"
    for number, tumor in enumerate(measurements.tumors, start=1):
        yield (
            f"Tumor {number}, {format_side(tumor.side)}: {tumor.volume_ml:.1f} mL,"
            f" {round_to_whole_mm(tumor.size_mm)} mm"
            f" (axial {round_to_whole_mm(tumor.axial_long_axis_mm)} mm,"
            f" 3D {round_to_whole_mm(tumor.max_diameter_mm)} mm),"
            f" {format_t_category(tumor)} by size; invasion not assessed"
            + (f". {REVIEW_PROMPT}" if tumor.check_outline else "")
        )
    if measurements.kidneys and not measurements.tumors:
        yield "No tumor found."
    for lesion in measurements.possible_lesions:
        point = ",".join(f"{value:.1f}" for value in lesion.point_ras_mm)
        yield (
            f"{'Suspicious cyst' if lesion.is_cyst else 'Possible lesion'},"
            f" {format_side(lesion.side)}:"
            f" {round_to_whole_mm(lesion.axial_long_axis_mm)} mm"
            f"{format_lesion_reason(lesion)}; accept it with --tumor-at={point}"
        )
    for warning in measurements.warnings:
        yield f"Warning: {warning.message}"


def format_planning_measurements(measurements: Measurements) -> Iterator[str]:
    """Yield terminal lines for phases, vessels, scores, distances, resection and eGFR."""
    yield from format_multiphase_measurements(measurements)
    yield from format_vein_measurements(measurements)
    for number, tumor in enumerate(measurements.tumors, start=1):
        yield from _format_tumor_planning(number, tumor)
    for access in measurements.tumor_access:
        for label, value in format_access_values(access):
            yield f"Tumor {access.tumor_number}, {label.lower()}: {value}"
    for comparison in measurements.resections:
        yield format_resection_title(comparison)
        yield from (f"  {line}" for line in format_resection_lines(comparison))
    for index, kidney in enumerate(measurements.kidneys):
        if remaining := format_remaining_parenchyma(measurements, index):
            side, basis = format_side(kidney.side), format_resection_basis(measurements, index)
            yield f"Kidney, {side}, after resection with {basis}: {remaining}"
    for operation, field_name in (("radical", "egfr"), ("partial", "egfr_partial")):
        if estimate := getattr(measurements, field_name):
            yield f"eGFR after {operation} nephrectomy: {format_egfr(estimate)}"
        elif reason := get_egfr_exclusion_reason(measurements, field_name):
            yield f"eGFR after {operation} nephrectomy: {format_not_assessable(reason)}"


def format_kidney_volume(kidney: Kidney) -> str:
    """Return the volume in mL, marked as incomplete if the scan truncates the kidney."""
    return f"{kidney.volume_ml:.0f} mL" + (" (incomplete)" if kidney.cut_off else "")


def format_t_category(tumor: Tumor) -> str:
    """Return the clinical T category with its qualifiers, such as "cT1a (borderline)"."""
    applies = {
        "possible venous thrombus: cT3 if confirmed": tumor.possible_thrombus,
        f"implausible {' and '.join(tumor.implausible)}": tumor.implausible,
        "borderline": tumor.t_borderline,
        "does not enhance": tumor.enhancement == "not enhancing",
        "contains fat": tumor.contains_fat,
    }
    qualifiers = ", ".join(qualifier for qualifier in applies if applies[qualifier])
    prefix = "at least " if tumor.cut_off else ""
    return f"{prefix}c{tumor.t_category}" + (f" ({qualifiers})" if qualifiers else "")


def format_lesion_reason(lesion: PossibleLesion) -> str:
    """Return a suffix that says why the lesion is indeterminate, or "" if that is unknown."""
    return f" (indeterminate because {lesion.reason})" if lesion.reason else ""


def format_component_points(component: ScoreComponent) -> str:
    """Return a score component's points or letter, with an asterisk if the user overrode it."""
    if component.overruled is None:
        return "\N{EN DASH}" if component.value is None else str(component.value)
    return f"{component.value}*"


def format_component_basis(component: ScoreComponent) -> str:
    """Return the measurement behind a score component, and whether the user overrode it."""
    if component.overruled is None:
        return component.basis + _format_uncertainty_range(component.points_range, " points")
    if component.estimated is None:
        return "ENTERED manually"
    return f"OVERRIDDEN; estimated {component.estimated}: {component.basis}"


def format_measurement_field(record: Kidney | Tumor, field_name: str, pattern: str) -> str:
    """Format one field of a record.

    Args:
        record: The kidney or tumor.
        field_name: The name of one of its fields.
        pattern: A `str.format` pattern with one placeholder, such as "{:.0f} mm".

    Returns:
        The formatted value or, if it is None, why it is not assessable.
    """
    if (value := getattr(record, field_name)) is None:
        return format_not_assessable(record.withheld.get(field_name))
    return pattern.format(value)


def format_renal_score(tumor: Tumor) -> str:
    """Return the R.E.N.A.L. score with its suffix, complexity group and overrides."""
    if tumor.renal_score is None:
        return format_not_assessable(tumor.withheld.get("renal_score"))
    complexity = get_renal_complexity(tumor.renal_score)
    limits = _format_uncertainty_range(tumor.renal_score_limits)
    overrides = _format_overrides(tumor, (*RENAL_COMPONENTS, "A", "hilar"))
    return f"{tumor.renal_score}{tumor.renal_suffix} ({complexity}{limits}{overrides})"


def format_padua_score(tumor: Tumor) -> str:
    """Return the PADUA score or its range, with the risk group and overrides."""
    if tumor.padua_range is None:
        return format_not_assessable(tumor.withheld.get("padua_range"))
    points = " to ".join(dict.fromkeys(f"{n}{tumor.padua_suffix or ''}" for n in tumor.padua_range))
    risk = " to ".join(dict.fromkeys(map(get_padua_risk_group, tumor.padua_range)))
    limits = _format_uncertainty_range(tumor.padua_score_limits)
    return f"{points} ({risk}{limits}{_format_overrides(tumor, PADUA_COMPONENTS)})"


def format_spare_score(tumor: Tumor) -> str:
    """Return the SPARE score with its risk group and overrides."""
    if tumor.spare_score is None:
        return format_not_assessable(tumor.withheld.get("spare_score"))
    risk, limits = (
        get_spare_risk_group(tumor.spare_score),
        _format_uncertainty_range(tumor.spare_score_limits),
    )
    return f"{tumor.spare_score} ({risk}{limits}{_format_overrides(tumor, SPARE_POINTS)})"


def format_mayo_score(tumor: Tumor) -> str:
    """Return the Mayo Adhesive Probability score, which is a range until stranding is entered."""
    if tumor.mayo_adhesive_range is None:
        return format_not_assessable(tumor.withheld.get("mayo_adhesive_range"))
    points = " to ".join(map(str, dict.fromkeys(tumor.mayo_adhesive_range)))
    stranding = tumor.components["stranding"].value
    status = "stranding not entered" if stranding is None else f"stranding: {stranding}"
    return f"{points} ({status}{_format_overrides(tumor, MAYO_POINTS.keys() - {'stranding'})})"


def format_remaining_parenchyma(measurements: Measurements, kidney_index: int) -> str | None:
    """Return the parenchyma that partial nephrectomy preserves, or None without a tumor."""
    kidney = measurements.kidneys[kidney_index]
    if kidney.remaining_share is None:
        reason = kidney.withheld.get("remaining_share")
        return reason and format_not_assessable(reason)
    tumor_count = sum(tumor.kidney_index == kidney_index for tumor in measurements.tumors)
    suffix = f", with its {tumor_count} tumors removed" if tumor_count > 1 else ""
    return f"at most {kidney.remaining_share:.0%} ({kidney.remaining_ml:.0f} mL) remains{suffix}"


def format_egfr(estimate: EgfrEstimate) -> str:
    """Return the predicted postoperative eGFR with its baseline and its interval."""
    if estimate.is_lower_bound:
        interval = estimate.withheld.get("low") or f"likely {estimate.low} or more"
        baseline = f"from at least {estimate.before:g}"
        return f"at least {estimate.after} mL/min/1.73 m2, {baseline}; {interval}"
    interval = estimate.withheld.get("low") or f"likely {estimate.low} to {estimate.high}"
    return f"about {estimate.after} mL/min/1.73 m2, from {estimate.before:g}; {interval}"


def format_distance(distance_mm: float | None) -> str:
    """Return a tumor's distance to a segment: "abuts" for 0, and None means an empty segment."""
    if distance_mm is None:
        return format_not_assessable("the segment is empty")
    return f"{distance_mm:.1f} mm" if distance_mm else "abuts"


def _format_tumor_planning(number: int, tumor: Tumor) -> Iterator[str]:
    if tumor.location:
        yield f"Tumor {number}, location: {tumor.location}"
    if tumor.components:
        scores = f"R.E.N.A.L. {format_renal_score(tumor)}; PADUA {format_padua_score(tumor)}"
        yield f"Tumor {number}, estimates: {scores}"
    if tumor.renal_points:
        for name in RENAL_COMPONENTS:
            component = tumor.components[name]
            points = format_component_points(component)
            yield f"  {name} {points}: {format_component_basis(component)}"
    if tumor.spare_score is not None:
        yield f"  SPARE {format_spare_score(tumor)}"
    if tumor.mayo_adhesive_range:
        yield f"  Mayo Adhesive Probability {format_mayo_score(tumor)}"
    if tumor.vein_distance_mm is not None:
        yield f"  To the nearest vein: {format_distance(tumor.vein_distance_mm)}"
    for distance in tumor.distances:
        yield f"  To {distance.name}: {format_distance(distance.distance_mm)}"


def _format_uncertainty_range(limits: tuple[int, int] | None, unit: str = "") -> str:
    return f"; {limits[0]} to {limits[1]}{unit} at this slice thickness" if limits else ""


def _format_overrides(tumor: Tumor, component_names: Iterable[str]) -> str:
    overrides = [
        format_component_value(name, value)
        for name in component_names
        if (value := tumor.components[name].overruled) is not None
    ]
    return f"; overridden: {', '.join(overrides)}" if overrides else ""
