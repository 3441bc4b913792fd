"""`kidney-tumor-seg demo`."""

from pathlib import Path

import typer

from .options import OutputOption


def run_demo_command(output: OutputOption = Path("demo-output")) -> None:
    """Segment a synthetic phantom, and compare the measured tumor size with the ground truth."""
    from ..demo.run import run_demo

    for line in run_demo(output):
        typer.echo(line)
