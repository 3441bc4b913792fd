"""Virtual resections, their comparison, and surgical access as text."""

from collections.abc import Callable, Iterator

from ..measurement.egfr_estimate import EgfrEstimate
from ..measurement.records import Measurements
from ..measurement.resection_records import (
    CutStructure,
    ResectionComparison,
    ResectionOption,
    TumorAccess,
)
from .placeholders import format_not_assessable

NOT_APPLICABLE = "\N{EN DASH}"
# The only fields that radical nephrectomy has.
RADICAL_FIELDS = ("specimen_ml", "lost_parenchyma_ml", "remaining_share", "egfr")
# (label, `str.format` pattern) by field of `ResectionOption`. A tuple is formatted as its length.
COMPARISON_ROWS = {
    "specimen_ml": ("Specimen", "{:.1f} mL"),
    "margin_mm": ("Minimum margin", "{:.0f} mm"),
    "depth_mm": ("Depth", "{:.0f} mm"),
    "area_cm2": ("Cut surface", "{:.1f} cm²"),
    "cut_arteries": ("Arteries cut", "{}"),
    "cut_veins": ("Veins cut", "{}"),
    "opens_collecting_system": ("Collecting system opened", "{}"),
    "opens_sinus": ("Sinus opened", "{}"),
    "lost_parenchyma_ml": ("Parenchyma lost", "{:.1f} mL"),
    "devascularized_ml": ("Of that, devascularized", "{:.1f} mL"),
    "remaining_share": ("Kidney preserved", "{:.0%}"),
    "egfr": ("Predicted eGFR", "{}"),
}


def format_technique(option: ResectionOption) -> str:
    """Return a technique's lowercase name, such as "5 mm margin" or "wedge resection"."""
    match option.technique:
        case "margin" if option.margin_mm is not None:
            return f"{option.margin_mm:g} mm margin"
        case "plane":
            return "wedge resection" if len(option.planes) > 1 else "polar resection"
        case "radical":
            return "radical nephrectomy"
    return option.technique


def format_resection_title(comparison: ResectionComparison) -> str:
    """Return a heading such as "Planned resection of tumor 1: enucleation"."""
    technique = format_technique(comparison.selected)
    return f"Planned resection of tumor {comparison.tumor_number}: {technique}"


def format_resection_extent(option: ResectionOption) -> str:
    """Return one sentence with the specimen's volume, the depth, the area and the loss."""
    parts = [f"Specimen {option.specimen_ml:.1f} mL"]
    if option.depth_mm is not None:
        parts.append(f"depth {option.depth_mm:.0f} mm")
    if option.area_cm2 is not None:
        parts.append(f"cut surface {option.area_cm2:.1f} cm²")
    loss = f"{option.lost_parenchyma_ml:.1f} mL of parenchyma is lost"
    if option.devascularized_ml:
        loss += f", {option.devascularized_ml:.1f} mL of it by devascularization"
    return f"{', '.join(parts)}; {loss}."


def format_cut_structure(cut: CutStructure) -> str:
    """Return a structure's type and diameter and, for an artery, what it supplies."""
    text = f"{cut.kind.capitalize()}, {cut.diameter_mm:.0f} mm"
    if cut.branch:
        text += f", to {cut.branch.lower()}"
    if cut.devascularized_ml:
        text += f"; supplies {cut.devascularized_ml:.1f} mL of the remnant"
    return text


def format_comparison_header(comparison: ResectionComparison) -> tuple[str, ...]:
    """Return the column headings for `format_comparison_rows`. The first one is empty."""
    headings = (
        format_technique(option).capitalize()
        + (" (planned)" if option is comparison.selected else "")
        for option in comparison.options
    )
    return ("", *headings)


def format_comparison_rows(
    comparison: ResectionComparison,
    format_missing: Callable[[str | None], str] = format_not_assessable,
) -> list[tuple[str, ...]]:
    """Tabulate the techniques side by side.

    Args:
        comparison: The options for one tumor.
        format_missing: Converts the reason for a missing value to the text of its cell.

    Returns:
        For each of `COMPARISON_ROWS`, its label and one cell per option.
    """

    def format_cell(option: ResectionOption, field_name: str, pattern: str) -> str:
        if option.technique == "radical" and field_name not in RADICAL_FIELDS:
            return NOT_APPLICABLE
        match value := getattr(option, field_name):
            case None:
                return format_missing(option.withheld.get(field_name))
            case bool():
                return "yes" if value else "no"
            case tuple():
                return str(len(value))
            case EgfrEstimate():
                return f"{'at least' if value.is_lower_bound else 'about'} {value.after}"
        if field_name == "margin_mm" and value < 0:
            return "cuts the tumor"
        return pattern.format(value)

    return [
        (label, *(format_cell(option, field_name, pattern) for option in comparison.options))
        for field_name, (label, pattern) in COMPARISON_ROWS.items()
    ]


def format_option_summary(option: ResectionOption) -> str:
    """Return a technique with its cost in parenchyma and its predicted eGFR, as one line."""
    text = f"{format_technique(option).capitalize()}: {option.lost_parenchyma_ml:.1f} mL lost"
    if estimate := option.egfr:
        text += f", eGFR {'at least' if estimate.is_lower_bound else 'about'} {estimate.after}"
    return text


def format_resection_lines(comparison: ResectionComparison) -> Iterator[str]:
    """Yield the planned technique's extent, findings and cuts, and then each alternative."""
    selected = comparison.selected
    yield format_resection_extent(selected)
    yield from selected.findings
    for number, cut in enumerate(selected.cuts, start=1):
        yield f"Cut {number}: {format_cut_structure(cut)}"
    for option in comparison.options:
        if option is not selected:
            yield f"Alternative: {format_option_summary(option)}"


def format_resection_basis(measurements: Measurements, kidney_index: int) -> str:
    """Return what a kidney's remaining parenchyma assumes, such as "a 5 mm margin"."""
    planned_tumors = (
        measurements.tumors[item.tumor_number - 1] for item in measurements.resections
    )
    if any(tumor.kidney_index == kidney_index for tumor in planned_tumors):
        return "the planned technique"
    return f"a {measurements.margin_mm:g} mm margin"


def format_access_values(
    access: TumorAccess, format_missing: Callable[[str | None], str] = format_not_assessable
) -> list[tuple[str, str]]:
    """Return a label and a value for the skin distance and the rib level.

    `format_missing` is as for `format_comparison_rows`.
    """
    distance_mm, reasons = access.skin_distance_mm, access.withheld
    if distance_mm is None:
        distance = format_missing(reasons.get("skin_distance_mm"))
    else:
        distance = f"{distance_mm:.0f} mm"
    level = access.rib_level or format_missing(reasons.get("rib_level"))
    return [("To the skin", distance), ("Rib level", level)]
