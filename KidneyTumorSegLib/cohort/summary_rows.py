"""The columns of `summary.csv`, and the row of one result or failure."""

from collections.abc import Mapping

from ..case.user_inputs import UserInputs
from ..measurement.records import Measurements
from .tumor_table import build_case_cells, build_tumor_cells

type SummaryRow = dict[str, str]

LARGEST_TUMOR_FIELDS = (
    "side",
    "location",
    "volume_ml",
    "size_mm",
    "axial_long_axis_mm",
    "max_diameter_mm",
    "t_category",
    "renal_score",
    "renal_suffix",
    "padua_low",
    "padua_high",
    "overruled",
    "exophytic_share",
    "sinus_distance_mm",
    "centrality_index",
    "contact_area_cm2",
    "mean_hu",
    "enhancement",
    "enhancement_hu",
    "collecting_system_distance_mm",
)
SUMMARY_COLUMNS = (
    "name",
    "status",
    "left_kidney_ml",
    "right_kidney_ml",
    "unknown_side_kidney_ml",
    "left_kidney_arteries",
    "right_kidney_arteries",
    "phase",
    "tumors",
    *(f"largest_tumor_{field}" for field in LARGEST_TUMOR_FIELDS),
    "egfr_before",
    "egfr_radical",
    "egfr_partial",
    "check_outline",
    "possible_lesions",
    "warnings",
    "error",
)


def build_result_row(
    name: str, measurements: Measurements, user_inputs: UserInputs, edited: bool
) -> SummaryRow:
    """Build the row of one result, with the values of its largest tumor."""
    kidneys, tumors = measurements.kidneys, measurements.tumors
    volumes_ml: dict[str, float] = {}
    for kidney in kidneys:
        column = f"{kidney.side or 'unknown_side'}_kidney_ml"
        volumes_ml[column] = round(volumes_ml.get(column, 0) + kidney.volume_ml, 3)
    largest_tumor_cells = build_tumor_cells(tumors[0]) if tumors else {}
    review_flags = [tumor.check_outline for tumor in tumors if tumor.check_outline is not None]
    return build_summary_row(
        {
            "name": name,
            "status": "edited" if edited else "done",
            "tumors": len(tumors),
            "check_outline": any(review_flags) if review_flags else None,
            "possible_lesions": len(measurements.possible_lesions),
            **volumes_ml,
            **{f"{kidney.side}_kidney_arteries": kidney.arteries for kidney in kidneys},
            **{f"largest_tumor_{field}": value for field, value in largest_tumor_cells.items()},
            **build_case_cells(measurements, user_inputs),
        }
    )


def build_summary_row(values: Mapping[str, object]) -> SummaryRow:
    """Format the values of `SUMMARY_COLUMNS` as cells. An absent value gives an empty cell."""
    return {column: format_cell(values.get(column)) for column in SUMMARY_COLUMNS}


def format_cell(value: object) -> str:
    """Convert a value to text, escaping any file-name bytes that are not valid UTF-8."""
    return "" if value is None else str(value).encode(errors="backslashreplace").decode()
