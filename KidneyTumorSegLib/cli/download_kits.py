"""`kidney-tumor-seg download-kits`."""

from typing import Annotated, Literal

import typer

from .options import OutputOption


def run_download_kits_command(
    challenge: Annotated[Literal["kits19", "kits23"], typer.Argument()], output: OutputOption
) -> None:
    """Download a KiTS training set (tens of gigabytes). Rerun it to resume."""
    from ..datasets import kits
    from .progress import show_progress_bar

    with show_progress_bar(log=True) as on_progress:
        kits.download_kits(kits.CHALLENGES[challenge], output, on_progress)
    typer.echo(f"Wrote {output}. The data is by Heller et al., under CC BY-NC-SA 4.0.")
