"""Options shared by several subcommands. Typer does not resolve `type` statements."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ..export.kinds import EXPORT_KINDS
from ..utils.errors import InputError

if TYPE_CHECKING:
    from ..batch.given_entries import GivenEntries

OutputOption = Annotated[Path, typer.Option("--output", "-o", help="Output directory.")]
ModelOption = Annotated[
    str, typer.Option("--model", help="'bundled', 'paper', or a model directory.")
]
DeviceOption = Annotated[
    Literal["auto", "cpu", "gpu"], typer.Option(help="Device on which the networks run.")
]
CleanupOption = Annotated[bool, typer.Option(help="Post-process the prediction.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DatasetsArgument = Annotated[
    list[Path], typer.Argument(help="Directories of cases in the KiTS layout.")
]
ExportOption = Annotated[
    list[str] | None,
    typer.Option(metavar="KINDS", help=f"Any of {','.join(EXPORT_KINDS)}, or all."),
]
MarginOption = Annotated[
    float | None, typer.Option(min=0, max=50, help="Resection margin. Default for a new case: 5.")
]
EgfrOption = Annotated[
    str | None,
    typer.Option(metavar="NUMBER", help="Preoperative eGFR, in mL/min/1.73 m2, or '>=90'."),
]
PatientOption = Annotated[
    str | None,
    typer.Option(help="Name or ID for the report, which then also shows the scan date."),
]
ClinicalOption = Annotated[
    Path | None,
    typer.Option(metavar="TABLE.csv", help="eGFR of each case, in columns `name` and `egfr`."),
]


def parse_user_inputs(
    margin_mm: float | None,
    egfr: str | None,
    patient: str | None,
    table_path: Path | None,
    case_count: int,
) -> "GivenEntries":
    """Combine and validate the user's inputs before any work starts.

    Args:
        margin_mm: Value of `--margin-mm`.
        egfr: Value of `--egfr`.
        patient: Value of `--patient`.
        table_path: Value of `--clinical`.
        case_count: Number of inputs on the command line.

    Returns:
        The inputs to apply to each case.

    Raises:
        typer.BadParameter: If a value or the table is invalid, or a single-patient option is
            given for several cases.
    """
    from ..batch.given_entries import GivenEntries
    from ..cohort.clinical_table import read_clinical

    try:
        entries = GivenEntries(
            margin_mm, egfr, patient, read_clinical(table_path) if table_path else None
        )
        entries.validate(case_count)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None
    return entries


def print_warning(message: str) -> None:
    """Print `message` to standard error."""
    typer.echo(message, err=True)
