"""The measured values of the DICOM SR.

Slicer's loader takes its column headings from the first measurement group, and fills each row by
position. The numeric items of every group are therefore a prefix of those of the first. A value
outside that prefix is a text item, since the loader cannot parse a numeric item without a value.
"""

from dataclasses import dataclass
from itertools import takewhile

from highdicom import sr
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from ...measurement.records import Measurements

PRIVATE_CODING_SCHEME = "99KIDNEYTUMORSEG"
MAX_CODE_VALUE_LENGTH = 16
ML_UNIT = Code("ml", "UCUM", "milliliter")
MM_UNIT = Code("mm", "UCUM", "millimeter")
HU_UNIT = Code("[hnsf'U]", "UCUM", "Hounsfield unit")
SCORE_UNIT = Code("{score}", "UCUM", "score")
COUNT_UNIT = Code("{count}", "UCUM", "count")
# (concept, unit) by field of Kidney, Tumor or ResectionOption. A string is the meaning of a private
# code.
CONCEPTS_BY_FIELD: dict[str, tuple[Code | str, Code]] = {
    "volume_ml": (codes.SCT.Volume, ML_UNIT),
    "max_diameter_mm": (codes.cid7470.Maximum3DDiameterOfAMesh, MM_UNIT),
    "size_mm": ("Size for staging", MM_UNIT),
    "axial_long_axis_mm": (codes.SCT.LongAxis, MM_UNIT),
    "axial_short_axis_mm": (codes.SCT.ShortAxis, MM_UNIT),
    "craniocaudal_mm": (codes.DCM.Height, MM_UNIT),
    "mean_hu": (codes.DCM.AttenuationCoefficient, HU_UNIT),
    "enhancement_hu": ("Enhancement", HU_UNIT),
    "peak_enhancement_hu": ("Peak enhancement", HU_UNIT),
    "renal_score": ("R.E.N.A.L. nephrometry score", SCORE_UNIT),
    "spare_score": ("SPARE nephrometry score", SCORE_UNIT),
    "sinus_distance_mm": ("Distance to the renal sinus", MM_UNIT),
    "collecting_system_distance_mm": ("Distance to the collecting system", MM_UNIT),
    "vein_distance_mm": ("Distance to the renal vein", MM_UNIT),
    "specimen_ml": ("Planned specimen volume", ML_UNIT),
    "removed_parenchyma_ml": ("Parenchyma in the planned specimen", ML_UNIT),
    "devascularized_ml": ("Parenchyma devascularized by the plan", ML_UNIT),
    "depth_mm": ("Depth of the planned resection", MM_UNIT),
    "remaining_ml": ("Parenchyma remaining after resection", ML_UNIT),
    "arteries": ("Number of renal arteries", COUNT_UNIT),
    "veins": ("Number of renal veins", COUNT_UNIT),
}


@dataclass(frozen=True)
class MeasurementRow:
    """The content items of one kidney or tumor."""

    numeric_items: list[sr.Measurement]
    text_items: list[sr.TextContentItem]


def build_measurement_rows(measurements: Measurements) -> list[MeasurementRow]:
    """Return the items of each kidney, followed by those of each tumor."""
    plans = {plan.tumor_number: plan.selected for plan in measurements.resections}
    # A kidney's length is its maximum 3D diameter.
    kidney_rows = [
        _get_available_measurement_values(kidney)
        | ({"max_diameter_mm": kidney.length_mm} if kidney.length_mm else {})
        for kidney in measurements.kidneys
    ]
    tumor_rows = [
        _get_available_measurement_values(tumor)
        | _get_available_measurement_values(plans.get(number))
        for number, tumor in enumerate(measurements.tumors, start=1)
    ]
    columns = _order_columns_by_row_coverage(tumor_rows or kidney_rows)
    return [_build_row(values, columns) for values in (*kidney_rows, *tumor_rows)]


def _order_columns_by_row_coverage(rows: list[dict[str, float]]) -> list[str]:
    """Order the fields greedily, so that the most rows have a value in each next column."""
    columns: list[str] = []
    while fields := [
        field
        for field in CONCEPTS_BY_FIELD
        if field not in columns and any(field in row for row in rows)
    ]:
        counts = [sum(field in row for row in rows) for field in fields]
        columns.append(fields[counts.index(max(counts))])
        rows = [row for row in rows if columns[-1] in row]
    return columns


def _get_available_measurement_values(record: object) -> dict[str, float]:
    values = ((field, getattr(record, field, None)) for field in CONCEPTS_BY_FIELD)
    return {field: float(value) for field, value in values if value is not None}


def _build_row(values: dict[str, float], columns: list[str]) -> MeasurementRow:
    numeric_fields = list(takewhile(values.__contains__, columns))
    row = MeasurementRow([], [])
    for field in dict.fromkeys([*numeric_fields, *values]):
        concept, unit = CONCEPTS_BY_FIELD[field]
        if isinstance(concept, str):
            concept = Code(field[:MAX_CODE_VALUE_LENGTH], PRIVATE_CODING_SCHEME, concept)
        if field in numeric_fields:
            derivation = codes.SCT.Mean if field == "mean_hu" else None
            row.numeric_items.append(
                sr.Measurement(concept, values[field], unit, derivation=derivation)
            )
        else:
            text = f"{values[field]:g} ({unit.meaning})"
            row.text_items.append(sr.TextContentItem(concept, text, "CONTAINS"))
    return row
