"""Formats an evaluation as JSON, as terminal tables, and as files."""

from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from ..export.csv_writer import write_csv
from .evaluate import CaseEvaluation, summarize_metrics
from .metrics import MIN_COUNTED_MM, MIN_LARGE_MM, REGIONS, Metrics
from .vessel_metrics import pool_vessel_metrics
from .worst_cases import save_worst_cases

KITS19_COLUMNS = ("kidney_and_tumor_dice", "tumor_dice")


def build_evaluation_document(evaluations: list[CaseEvaluation]) -> dict[str, Any]:
    rows = [evaluation.metrics for evaluation in evaluations]
    member_rows = [e.member_metrics for e in evaluations if e.member_metrics]
    members = {
        name: summarize_metrics([row[name] for row in member_rows])
        for name in (member_rows or [{}])[0]
    }
    document = {"cases": rows, **summarize_metrics(rows), "members": members}
    vessels = pool_vessel_metrics(rows)
    has_vessels = any(value is not None for value in vessels.values())
    return document | {"vessels": vessels} if has_vessels else document


def format_evaluation_tables(document: dict[str, Any], title: str) -> list[Table | str]:
    mean, rows = document["mean"], document["cases"]
    cases = _make_table(
        "Case", "Kidney + tumor Dice", "Tumor Dice", "Size error, mm", "False tumors"
    )
    for row in rows:
        dice = (_format_number(row[column]) for column in KITS19_COLUMNS)
        cases.add_row(
            row["case"],
            *dice,
            _format_number(row.get("size_error_mm"), 1),
            str(row["false_tumors"]),
        )
    models = _make_table("Model", "Kidney + tumor Dice, SD", "Tumor Dice, SD")
    for name, summary in [*document["members"].items(), (title, document)]:
        models.add_row(name, *(_format_mean(summary, column) for column in KITS19_COLUMNS))
    regions = _make_table("KiTS23 region", "Dice, SD", "Surface Dice, SD")
    for name in REGIONS:
        cells = (_format_mean(document, f"{name}_{metric}") for metric in ("dice", "surface_dice"))
        regions.add_row(name.replace("_", " "), *cells)
    totals = {name: sum(row[name] for row in rows) for name in rows[0] if name.endswith("tumors")}
    return [
        cases,
        models,
        regions,
        f"Median size error: {_format_number(document['median'].get('size_error_mm'), 1)} mm",
        f"Fraction with the same T category: {_format_number(mean.get('same_t_category'), 2)}",
        f"Tumors of {MIN_COUNTED_MM} mm or more found, as tumor or possible lesion:"
        f" {totals['found_tumors']} of {totals['true_tumors']}",
        f"Tumors of {MIN_LARGE_MM} mm or more reported as tumors:"
        f" {totals['reported_large_tumors']} of {totals['true_large_tumors']}",
        f"False tumors of {MIN_COUNTED_MM} mm or more, per scan: {mean['false_tumors']:.2f}",
        f"Possible lesions per scan: {mean['possible_lesions']:.2f}",
        *(
            f"Pooled {name.replace('_', ' ').replace('dice', 'Dice')}: {_format_number(value)}"
            for name, value in document.get("vessels", {}).items()
        ),
    ]


def save_evaluation(evaluations: list[CaseEvaluation], output_directory: Path) -> None:
    """Write `cases.csv` and `worst_cases.png`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    columns = list(dict.fromkeys(name for e in evaluations for name in e.metrics))
    rows = [dict.fromkeys(columns) | evaluation.metrics for evaluation in evaluations]
    write_csv(rows, columns, output_directory / "cases.csv")
    titled_slices = [
        (
            f"{e.metrics['case']}: "
            + ", ".join(_format_number(e.metrics[column], 2) for column in KITS19_COLUMNS),
            e.worst_slice,
        )
        for e in sorted(evaluations, key=lambda evaluation: _sum_dice(evaluation.metrics))
    ]
    save_worst_cases(titled_slices, output_directory / "worst_cases.png")


def _sum_dice(metrics: Metrics) -> float:
    return sum(1.0 if metrics[column] is None else metrics[column] for column in KITS19_COLUMNS)


def _make_table(*headers: str) -> Table:
    return Table(*headers, box=box.SIMPLE)


def _format_mean(summary: dict[str, Any], column: str) -> str:
    values = (summary[statistic].get(column) for statistic in ("mean", "standard_deviation"))
    return ", ".join(map(_format_number, values))


def _format_number(value: float | None, decimals: int = 3) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"
