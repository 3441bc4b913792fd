"""`tumors.csv`: one row per tumor, with every measurement and flag."""

from collections.abc import Iterator
from dataclasses import fields
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

from ..case.user_inputs import UserInputs
from ..contrast.phases import PHASE_NAMES
from ..formatting.measurement_text import format_distance
from ..formatting.summary_text import get_segmented_phase
from ..measurement.records import Measurements, Tumor
from ..multiphase.phase_records import UNCLEAR_PHASE
from ..planning.nephrometry.scores import COMPONENT_CHOICES
from ..utils.serialization import resolve_alias


def _is_scalar_type(annotation: object) -> bool:
    annotation = resolve_alias(annotation)
    if get_origin(annotation) in (Union, UnionType):
        return all(map(_is_scalar_type, get_args(annotation)))
    return annotation in (bool, int, float, str, NoneType) or get_origin(annotation) is Literal


SCALAR_TUMOR_FIELDS = tuple(
    field.name
    for field in fields(Tumor)
    if _is_scalar_type(field.type) and field.name != "kidney_index"
)
KIDNEY_FIELDS = (
    "volume_ml",
    "share_of_total",
    "cut_off",
    "remaining_ml",
    "remaining_share",
    "arteries",
    "veins",
)
EGFR_COLUMNS = (
    "egfr_before",
    *(
        f"egfr_{operation}{suffix}"
        for operation in ("radical", "partial")
        for suffix in ("", "_low", "_high")
    ),
)
POINT_COLUMNS = ("point_r_mm", "point_a_mm", "point_s_mm")
TUMOR_COLUMNS = (
    "name",
    "tumor",
    *dict.fromkeys(
        ("side", "location", "size_mm", "t_category", "check_outline", *SCALAR_TUMOR_FIELDS)
    ),
    *(f"attenuation_{phase}_hu" for phase in (*PHASE_NAMES, UNCLEAR_PHASE)),
    "padua_low",
    "padua_high",
    "mayo_adhesive_low",
    "mayo_adhesive_high",
    "implausible",
    *(f"component_{name}" for name in COMPONENT_CHOICES),
    "overruled",
    "distances",
    *POINT_COLUMNS,
    *(f"kidney_{name}" for name in KIDNEY_FIELDS),
    "kidney_vascular_variants",
    "phase",
    "margin_mm",
    *EGFR_COLUMNS,
    "edited",
    "warnings",
    "withheld",
)


def build_tumor_rows(
    name: str, measurements: Measurements, user_inputs: UserInputs, edited: bool
) -> Iterator[dict[str, object]]:
    """Build the rows of one result.

    Args:
        name: The result's name.
        measurements: Its measurements.
        user_inputs: The values that the user entered for it.
        edited: Whether its mask differs from the automatic one.

    Yields:
        For each tumor, cell values by column name. Columns without a value may be absent.
    """
    case_cells = build_case_cells(measurements, user_inputs) | {"name": name, "edited": edited}
    for number, tumor in enumerate(measurements.tumors, start=1):
        row = case_cells | build_tumor_cells(tumor) | {"tumor": number}
        reasons = tumor.withheld | measurements.withheld
        if tumor.kidney_index is not None:
            kidney = measurements.kidneys[tumor.kidney_index]
            row |= {f"kidney_{field}": getattr(kidney, field) for field in KIDNEY_FIELDS}
            row["kidney_vascular_variants"] = "; ".join(kidney.vascular_variants)
            reasons |= {f"kidney_{k}": v for k, v in kidney.withheld.items() if k in KIDNEY_FIELDS}
        yield row | {"withheld": _format_missing_reasons(reasons)}


def build_tumor_cells(tumor: Tumor) -> dict[str, object]:
    """Return a tumor's own measurements, by column name."""
    padua_low, padua_high = tumor.padua_range or (None, None)
    mayo_low, mayo_high = tumor.mayo_adhesive_range or (None, None)
    components = tumor.components.items()
    return {
        **{field: getattr(tumor, field) for field in SCALAR_TUMOR_FIELDS},
        **{f"component_{name}": component.value for name, component in components},
        **dict(zip(POINT_COLUMNS, tumor.point_ras_mm, strict=True)),
        **{f"attenuation_{phase}_hu": hu for phase, hu in (tumor.attenuation_hu or {}).items()},
        "padua_low": padua_low,
        "padua_high": padua_high,
        "mayo_adhesive_low": mayo_low,
        "mayo_adhesive_high": mayo_high,
        "implausible": " ".join(tumor.implausible),
        "overruled": " ".join(name for name, item in components if item.overruled is not None),
        "distances": "; ".join(
            f"{distance.name}: {format_distance(distance.distance_mm)}"
            for distance in tumor.distances
        ),
    }


def build_case_cells(measurements: Measurements, user_inputs: UserInputs) -> dict[str, object]:
    """Return the case-level cells. The baseline eGFR is included even without an estimate."""
    cells: dict[str, object] = {
        "phase": get_segmented_phase(measurements),
        "margin_mm": measurements.margin_mm,
        "egfr_before": user_inputs.egfr,
        "warnings": " ".join(dict.fromkeys(warning.code for warning in measurements.warnings)),
    }
    estimates = {"egfr_radical": measurements.egfr, "egfr_partial": measurements.egfr_partial}
    for column, estimate in estimates.items():
        if estimate:
            cells[column] = estimate.after
            cells[f"{column}_low"], cells[f"{column}_high"] = estimate.low, estimate.high
    return cells


def _format_missing_reasons(reason_by_field: dict[str, str]) -> str:
    """Group fields by reason, as in "length_mm, volume_ml: first reason | egfr: second reason"."""
    fields_by_reason: dict[str, list[str]] = {}
    for field, reason in reason_by_field.items():
        fields_by_reason.setdefault(reason, []).append(field)
    return " | ".join(f"{', '.join(names)}: {reason}" for reason, names in fields_by_reason.items())
