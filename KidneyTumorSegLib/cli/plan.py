"""`kidney-tumor-seg plan`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from .. import NOTICE
from ..export.kinds import parse_export_kinds
from ..utils.errors import InputError
from .coordinates import parse_coordinates
from .options import (
    EgfrOption,
    ExportOption,
    JsonOption,
    MarginOption,
    parse_user_inputs,
    print_warning,
)

PLANE_METAVAR = "R,A,S,NR,NA,NS"


def run_plan_command(
    result: Annotated[Path, typer.Argument(help="A result directory of `segment` or `measure`.")],
    ct: Annotated[Path | None, typer.Option(help="The CT that was segmented.")] = None,
    tumor: Annotated[int, typer.Option(min=1, help="Number of the tumor to plan.")] = 1,
    resection: Annotated[
        Literal["enucleation", "margin", "plane", "none"] | None,
        typer.Option(help="Technique. 'plane' keeps or proposes planes; 'none' removes the plan."),
    ] = None,
    margin_mm: MarginOption = None,
    plane: Annotated[
        list[str] | None,
        typer.Option(
            metavar=PLANE_METAVAR,
            help="A point on the plane, and its normal into the specimen. Twice for a wedge.",
        ),
    ] = None,
    clamp: Annotated[
        list[str] | None,
        typer.Option(
            metavar="R,A,S",
            help="A point on an artery; repeatable. Or a branch such as L2, 'proposed' or 'none'.",
        ),
    ] = None,
    context: Annotated[
        bool | None, typer.Option(help="Include ribs, spine and skin. Requires --ct.")
    ] = None,
    notes: Annotated[str | None, typer.Option(help="The surgeon's notes, for the report.")] = None,
    egfr: EgfrOption = None,
    export: ExportOption = None,
    as_json: JsonOption = False,
) -> None:
    """Plan a resection and its clamps, and save them in a result directory."""
    from ..batch.measure_masks import MeasureOptions, measure_masks
    from ..batch.surgical_inputs import SurgicalInputs
    from ..export.measurements_json import format_measurements_json
    from ..measurement.resection_records import CuttingPlane
    from ..storage.case_file import CASE_FILE_NAME
    from .summaries import format_case_details

    if not result.is_dir() or not any(
        (result / name).is_file() for name in (CASE_FILE_NAME, "measurements.json")
    ):
        raise typer.BadParameter(f"{result} is not a result directory: run `segment` first")
    if plane and resection not in (None, "plane"):
        raise typer.BadParameter(f"conflicts with --resection {resection}", param_hint="--plane")
    if context and ct is None:
        raise typer.BadParameter("requires --ct", param_hint="--context")
    try:
        parse_export_kinds(export or ())
    except InputError as error:
        raise typer.BadParameter(str(error), param_hint="--export") from None
    values = [parse_coordinates(text, "--plane", PLANE_METAVAR) for text in plane or ()]
    planes = tuple(CuttingPlane(item[:3], item[3:]) for item in values)
    surgical_inputs = SurgicalInputs(
        tumor,
        "plane" if planes else resection,
        planes or None,
        _parse_clamps(clamp) if clamp else None,
        notes,
        context,
    )
    options = MeasureOptions(
        ct,
        entries=parse_user_inputs(margin_mm, egfr, None, None, 1),
        exports=tuple(export or ()),
        surgical_inputs=surgical_inputs,
    )
    directory = result.resolve()
    (item,) = measure_masks([directory], directory.parent, options, print_warning)
    if item.error:
        print_warning(item.error)
    if item.measurements and as_json:
        typer.echo(format_measurements_json(item.measurements).rstrip())
    elif item.measurements:
        typer.echo(format_case_details(item.name, item.measurements))
        typer.echo(f"Results are in {result}. {NOTICE}")
    raise typer.Exit(int(bool(item.error)))


def _parse_clamps(texts: list[str]) -> tuple[tuple[float, ...] | str, ...]:
    if texts == ["none"]:
        return ()
    return tuple(
        parse_coordinates(text, "--clamp", "R,A,S") if "," in text else text for text in texts
    )
