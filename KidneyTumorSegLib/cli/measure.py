"""`kidney-tumor-seg measure`."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from .. import NOTICE
from ..export.kinds import parse_export_kinds
from ..utils.errors import InputError
from .options import (
    ClinicalOption,
    EgfrOption,
    ExportOption,
    JsonOption,
    MarginOption,
    PatientOption,
    parse_user_inputs,
    print_warning,
)

MasksArgument = Annotated[
    list[Path],
    typer.Argument(
        help="Label maps (1 kidney, 2 tumor, 3 cyst), .seg.nrrd, DICOM SEG or mask directories."
    ),
]
LabelsOption = Annotated[
    list[str] | None,
    typer.Option(metavar="KIND=LABELS", help="Label mapping, such as kidney=2,3. Repeatable."),
]
OptionalOutputOption = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Write results and summary tables to this directory."),
]
OverrideOption = Annotated[
    list[str] | None,
    typer.Option(metavar="[TUMOR:]NAME=VALUE", help="Override a score component, such as N=3."),
]


def run_measure_command(
    masks: MasksArgument,
    ct: Annotated[Path | None, typer.Option(help="The CT that the mask belongs to.")] = None,
    series: Annotated[str | None, typer.Option(help="Series of the CT to use.")] = None,
    labels: LabelsOption = None,
    margin_mm: MarginOption = None,
    egfr: EgfrOption = None,
    clinical: ClinicalOption = None,
    overrule: OverrideOption = None,
    as_json: JsonOption = False,
    output: OptionalOutputOption = None,
    export: ExportOption = None,
    patient: PatientOption = None,
    report_tumor: Annotated[
        int | None, typer.Option(min=1, help="Number of the tumor that the report shows.")
    ] = None,
    overwrite: Annotated[bool, typer.Option(help="Replace another case of the same name.")] = False,
) -> None:
    """Measure masks, such as edited ones: sizes, nephrometry and margin. User inputs are kept."""
    if len(masks) > 1 and (ct or as_json or egfr is not None or overrule or patient):
        raise typer.BadParameter("--ct, --json, --egfr, --overrule and --patient require one mask")
    if export and output is None:
        raise typer.BadParameter("requires an output directory (-o)", param_hint="--export")
    from ..batch.measure_masks import MeasureOptions, measure_masks
    from ..export.measurements_json import format_measurements_json
    from ..io.segments import parse_label_mapping
    from .summaries import format_batch_summary, format_case_details, format_case_line

    try:
        parse_export_kinds(export or ())
        parse_label_mapping(labels or ())
        overrides = _parse_overrides(overrule or [])
    except InputError as error:
        raise typer.BadParameter(str(error)) from None
    options = MeasureOptions(
        ct,
        series,
        parse_user_inputs(margin_mm, egfr, patient, clinical, len(masks)),
        overrides,
        tuple(export or ()),
        report_tumor,
        overwrite,
        tuple(labels or ()),
    )
    results, batch_directory = [], output if len(masks) > 1 else None
    for result in measure_masks(masks, output, options, print_warning):
        results.append(result)
        if result.error:
            print_warning(result.error)
        if (measurements := result.measurements) is None:
            continue
        if as_json:
            typer.echo(format_measurements_json(measurements).rstrip())
        elif batch_directory:
            typer.echo(format_case_line(result.name, measurements))
        else:
            heading = f"{result.path}, saved as {result.name}" if output else str(result.path)
            typer.echo(format_case_details(heading, measurements))
    if batch_directory:
        typer.echo(format_batch_summary(results, "mask", batch_directory))
    if not as_json and any(result.measurements for result in results):
        typer.echo(f"Results are in {output}. {NOTICE}" if output else NOTICE)
    raise typer.Exit(int(any(result.error for result in results)))


def _parse_overrides(texts: list[str]) -> dict[int, dict[str, int | str | None]]:
    from ..planning.nephrometry.scores import validate_component_value

    overrides: dict[int, dict[str, int | str | None]] = defaultdict(dict)
    for text in texts:
        match = re.fullmatch(r"(?:([0-9]+):)?(\w+)=(?:([0-9]+)|(\w*))", text)
        if match is None:
            raise InputError(text, "must have the format [TUMOR:]NAME=VALUE, such as N=3 or 2:E=1")
        tumor_number, name, points, category = match.groups()
        value = int(points) if points else category or None
        validate_component_value(name, value)
        overrides[int(tumor_number or 1)][name] = value
    return overrides
