"""`kidney-tumor-seg compare`."""

from pathlib import Path
from typing import Annotated

import typer

from .. import NOTICE
from .options import JsonOption

ResultsArgument = Annotated[
    list[Path], typer.Argument(help="Two or more result directories or masks, earliest first.")
]
DaysOption = Annotated[
    list[float] | None, typer.Option(help="Interval between consecutive scans. Repeatable.")
]
DatesOption = Annotated[
    list[str] | None, typer.Option(metavar="YYYY-MM-DD", help="Date of each scan. Repeatable.")
]
ScansOption = Annotated[
    list[Path] | None,
    typer.Option(help="CT of each result, for images and DICOM study dates. Repeatable."),
]
ComparisonOutputOption = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Write comparison.html, with images, and its JSON here."),
]


def run_compare_command(
    results: ResultsArgument,
    days: DaysOption = None,
    date: DatesOption = None,
    ct: ScansOption = None,
    as_json: JsonOption = False,
    output: ComparisonOutputOption = None,
    same_patient: Annotated[
        bool,
        typer.Option("--same-patient", help="Compare scans despite signs of different patients."),
    ] = False,
    keep_dates: Annotated[
        bool, typer.Option("--keep-dates", help="Show and store the dates, which are patient data.")
    ] = False,
) -> None:
    """Match one patient's tumors across scans, and compute their growth."""
    from ..growth import compare as growth
    from ..growth.comparison_text import format_comparison_json, format_comparison_lines

    time_points = growth.load_time_points(results, ct)
    comparison = growth.compare(
        *time_points,
        days=days or None,
        dates=date or None,
        same_patient=same_patient,
        keep_dates=keep_dates,
    )
    lines = list(format_comparison_lines(comparison))
    if comparison.intervals_days is None:
        lines.append("For growth rates, give --days, each --date, or each DICOM scan with --ct.")
    if output:
        from ..growth.comparison_page import write_comparison

        lines.append(f"The images are in {write_comparison(comparison, time_points, output)}.")
    typer.echo(format_comparison_json(comparison) if as_json else "\n".join([*lines, NOTICE]))
