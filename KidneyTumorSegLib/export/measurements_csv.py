"""`measurements.csv`: one row per value, with its unit or the reason why it is missing."""

from collections.abc import Iterator
from pathlib import Path

from ..formatting.measurement_text import format_component_basis, format_lesion_reason
from ..formatting.placeholders import format_side
from ..formatting.resection_text import format_cut_structure
from ..measurement.records import Kidney, Measurements, Tumor
from ..measurement.resection_records import ResectionOption, TumorAccess
from .csv_writer import write_csv

MEASUREMENT_COLUMNS = ("structure", "side", "measure", "value", "unit", "note")
KIDNEY_UNITS = {
    "volume_ml": "mL",
    "cut_off": "",
    "length_mm": "mm",
    "share_of_total": "fraction",
    "remaining_ml": "mL",
    "remaining_share": "fraction",
    "arteries": "",
    "veins": "",
}
TUMOR_UNITS = {
    "volume_ml": "mL",
    "cut_off": "",
    "size_mm": "mm",
    "axial_long_axis_mm": "mm",
    "axial_short_axis_mm": "mm",
    "craniocaudal_mm": "mm",
    "max_diameter_mm": "mm",
    "t_category": "",
    "t_borderline": "",
    "possible_thrombus": "",
    "mean_hu": "HU",
    "enhancement_hu": "HU",
    "peak_enhancement_hu": "HU",
    "enhancement": "",
    "contains_fat": "",
    "location": "",
    "renal_score": "points",
    "renal_suffix": "",
    "padua_suffix": "",
    "spare_score": "points",
    "posterior_fat_mm": "mm",
    "exophytic_share": "fraction",
    "sinus_distance_mm": "mm",
    "collecting_system_distance_mm": "mm",
    "vein_distance_mm": "mm",
    "centrality_index": "ratio",
    "contact_area_cm2": "cm2",
    "margin_parenchyma_ml": "mL",
}
# Each is a (low, high) field of `Tumor`, by the prefix of its two rows.
SCORE_RANGE_FIELDS = {
    "mayo_adhesive": "mayo_adhesive_range",
    "renal_score_limit": "renal_score_limits",
    "padua_score_limit": "padua_score_limits",
    "spare_score_limit": "spare_score_limits",
}
ACCESS_UNITS = {
    "skin_distance_mm": "mm",
    "above_rib_11_mm": "mm",
    "above_rib_12_mm": "mm",
    "rib_level": "",
}
RESECTION_UNITS = {
    "technique": "",
    "specimen_ml": "mL",
    "margin_mm": "mm",
    "depth_mm": "mm",
    "area_cm2": "cm2",
    "lost_parenchyma_ml": "mL",
    "devascularized_ml": "mL",
    "opens_collecting_system": "",
    "opens_sinus": "",
}
EGFR_UNIT = "mL/min/1.73 m2"

# The cells `measure`, `value`, `unit` and `note`.
type ValueCells = tuple[str, object, str, str | None]


def write_measurements_csv(measurements: Measurements, path: Path) -> None:
    """Write `measurements` to `path` in long format: kidneys, tumors, then the whole case."""
    rows = (dict(zip(MEASUREMENT_COLUMNS, row, strict=True)) for row in _iter_rows(measurements))
    write_csv(rows, MEASUREMENT_COLUMNS, path)


def _iter_rows(measurements: Measurements) -> Iterator[tuple[object, ...]]:
    for number, kidney in enumerate(measurements.kidneys, start=1):
        for cells in _iter_kidney_values(kidney):
            yield f"kidney {number}", kidney.side, *cells
    for number, tumor in enumerate(measurements.tumors, start=1):
        for cells in (*_iter_tumor_values(tumor), *_iter_plan_values(measurements, number)):
            yield f"tumor {number}", tumor.side, *cells
    for cells in _iter_case_values(measurements):
        yield "case", None, *cells


def _iter_field_values(
    record: Kidney | Tumor | TumorAccess | ResectionOption, units: dict[str, str]
) -> Iterator[ValueCells]:
    for name, unit in units.items():
        if getattr(record, name) is not None or name in record.withheld:
            yield name, getattr(record, name), unit, record.withheld.get(name)


def _iter_kidney_values(kidney: Kidney) -> Iterator[ValueCells]:
    yield from _iter_field_values(kidney, KIDNEY_UNITS)
    for course in kidney.vein_courses:
        note = "retroaortic" if course.is_retroaortic else None
        yield "vein_length_mm", course.length_mm, "mm", note
    for variant in kidney.vascular_variants:
        yield "vascular_variant", variant, "", None


def _iter_plan_values(measurements: Measurements, tumor_number: int) -> Iterator[ValueCells]:
    for access in measurements.tumor_access:
        if access.tumor_number == tumor_number:
            yield from _iter_field_values(access, ACCESS_UNITS)
    for comparison in measurements.resections:
        if comparison.tumor_number == tumor_number:
            for name, value, unit, note in _iter_field_values(comparison.selected, RESECTION_UNITS):
                yield f"resection_{name}", value, unit, note
            for cut in comparison.selected.cuts:
                yield (
                    f"resection_cut_{cut.kind}_mm",
                    cut.diameter_mm,
                    "mm",
                    format_cut_structure(cut),
                )


def _iter_tumor_values(tumor: Tumor) -> Iterator[ValueCells]:
    yield from _iter_field_values(tumor, TUMOR_UNITS)
    for phase, hu in (tumor.attenuation_hu or {}).items():
        yield f"attenuation_{phase}_hu", hu, "HU", None
    for name, value in zip(("low", "high"), tumor.padua_range or (None, None), strict=True):
        yield f"padua_{name}", value, "points", tumor.withheld.get("padua_range")
    for prefix, field in SCORE_RANGE_FIELDS.items():
        limits, reason = getattr(tumor, field), tumor.withheld.get(field)
        if limits or reason:
            for name, value in zip(("low", "high"), limits or (None, None), strict=True):
                yield f"{prefix}_{name}", value, "points", reason
    for aspect in tumor.implausible:
        yield "implausible", aspect, "", None
    for name, component in tumor.components.items():
        unit = "points" if isinstance(component.value, int) else ""
        yield f"component_{name}", component.value, unit, format_component_basis(component)
    for distance in tumor.distances:
        yield "distance_mm", distance.distance_mm, "mm", distance.name


def _iter_case_values(measurements: Measurements) -> Iterator[ValueCells]:
    yield "margin_mm", measurements.margin_mm, "mm", None
    for field in ("egfr", "egfr_partial"):
        if (estimate := getattr(measurements, field)) is None:
            yield f"{field}_after", None, EGFR_UNIT, measurements.withheld.get(field)
            continue
        default_note = "lower bound" if estimate.is_lower_bound else None
        for name in ("before", "after", "low", "high"):
            note = estimate.withheld.get(name, default_note)
            yield f"{field}_{name}", getattr(estimate, name), EGFR_UNIT, note
    for lesion in measurements.possible_lesions:
        location = f"{format_side(lesion.side)}, at RAS {lesion.point_ras_mm}"
        note = location + format_lesion_reason(lesion)
        yield "possible_lesion_mm", lesion.axial_long_axis_mm, "mm", note
    for warning in measurements.warnings:
        yield "warning", warning.code, "", warning.message
