"""`kidney-tumor-seg segment`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .. import NOTICE
from ..export.kinds import parse_export_kinds
from ..utils.errors import InputError
from .coordinates import parse_coordinates
from .options import (
    CleanupOption,
    ClinicalOption,
    DeviceOption,
    EgfrOption,
    ExportOption,
    MarginOption,
    ModelOption,
    OutputOption,
    PatientOption,
    parse_user_inputs,
    print_warning,
)

if TYPE_CHECKING:
    from ..cohort.output_directory import BatchItemResult


def run_segment_command(
    inputs: Annotated[
        list[Path],
        typer.Argument(help="Scans (NIfTI, NRRD, MetaImage, DICOM), or directories of scans."),
    ],
    output: OutputOption,
    model: ModelOption = "bundled",
    device: DeviceOption = "auto",
    cleanup: CleanupOption = True,
    tumor_at: Annotated[
        list[str] | None,
        typer.Option(metavar="R,A,S", help="A point in a tumor, in RAS millimeters. Repeatable."),
    ] = None,
    background_at: Annotated[
        list[str] | None,
        typer.Option(metavar="R,A,S", help="A point that is wrongly labeled tumor. Repeatable."),
    ] = None,
    series: Annotated[
        str | None, typer.Option(help="Series of a DICOM study, or volume of a 4D file.")
    ] = None,
    phase: Annotated[
        list[Path] | None,
        typer.Option(metavar="SCAN", help="Another phase of the same study. Repeatable."),
    ] = None,
    outlines_only: Annotated[
        bool, typer.Option("--outlines-only", help="Skip phase analysis and vessels, for speed.")
    ] = False,
    margin_mm: MarginOption = None,
    egfr: EgfrOption = None,
    clinical: ClinicalOption = None,
    patient: PatientOption = None,
    export: ExportOption = None,
    overwrite: Annotated[bool, typer.Option(help="Segment again, keeping user inputs.")] = False,
) -> None:
    """Segment CT scans. Write each mask and its measurements, summary tables and an index page."""
    tumor_points = _parse_points(tumor_at or [], "--tumor-at", len(inputs))
    background_points = _parse_points(background_at or [], "--background-at", len(inputs))
    try:
        parse_export_kinds(export or ())
    except InputError as error:
        raise typer.BadParameter(str(error), param_hint="--export") from None
    entries = parse_user_inputs(margin_mm, egfr, patient, clinical, len(inputs))
    from ..batch.segment_scans import segment_batch
    from .progress import show_progress_bar
    from .summaries import format_batch_summary

    printer = _ResultPrinter()
    with show_progress_bar() as on_progress:
        results = segment_batch(
            inputs,
            output,
            model,
            device,
            cleanup,
            tumor_points,
            overwrite,
            on_progress,
            printer.print_result,
            series,
            export or (),
            print_warning,
            phase or (),
            entries,
            printer.set_input_count,
            outlines_only,
            background_points,
        )
    if len(results) > 1:
        typer.echo(format_batch_summary(results, "scan", output))
    if any(result.measurements for result in results):
        typer.echo(f"Results are in {output}. {NOTICE}")
    raise typer.Exit(int(any(result.error for result in results)))


def _parse_points(texts: list[str], option: str, scan_count: int) -> list[tuple[float, ...]]:
    if texts and scan_count > 1:
        raise typer.BadParameter(f"requires one scan, got {scan_count}", param_hint=option)
    return [parse_coordinates(text, option, "R,A,S") for text in texts]


class _ResultPrinter:
    """Prints all measurements of a single scan, or one line per scan of a batch."""

    input_count = 1

    def set_input_count(self, count: int) -> None:
        self.input_count = count

    def print_result(self, result: "BatchItemResult") -> None:
        from .summaries import format_case_details, format_case_line

        # A result whose export failed has both an error and measurements.
        if result.error:
            print(result.error, file=sys.stderr)
        if result.measurements is None:
            if not result.error:
                print(f"{result.name}: already done", flush=True)
        elif self.input_count > 1:
            name = result.name if result.device else f"{result.name}, kept"
            print(format_case_line(name, result.measurements), flush=True)
        else:
            action = (
                f"segmented on {result.device}" if result.device else "kept, and measured again"
            )
            print(format_case_details(f"{result.name}, {action}", result.measurements), flush=True)
