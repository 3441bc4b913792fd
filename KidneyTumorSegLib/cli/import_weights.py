"""`kidney-tumor-seg import-weights`."""

from pathlib import Path
from typing import Annotated

import typer

from .options import OutputOption


def run_import_weights_command(
    k_t: Annotated[Path, typer.Argument(help="The K/T checkpoint (.h5).")],
    kt_t: Annotated[Path, typer.Argument(help="The KT/T checkpoint (.h5).")],
    output: OutputOption,
) -> None:
    """Create a model directory from local copies of the paper's checkpoints."""
    from ..models import paper

    paper.import_weights(k_t, kt_t, output)
    typer.echo(f"Wrote {output}. Use it with --model {output}.")
