"""Entry point of the `kidney-tumor-seg` command."""

import atexit
import gc
import io
import os
import sys
from typing import cast

import typer

from .. import NOTICE
from ..utils.errors import KidneyTumorSegError
from ..utils.private_directories import install_termination_handler, remove_abandoned_directories
from .compare import run_compare_command
from .demo import run_demo_command
from .doctor import run_doctor_command
from .download_kits import run_download_kits_command
from .evaluate import evaluate
from .import_weights import run_import_weights_command
from .measure import run_measure_command
from .plan import run_plan_command
from .segment import run_segment_command
from .train import train

GC_ALLOCATION_THRESHOLD = 100_000

app = typer.Typer(
    help=f"Kidneys, kidney tumors and their sizes from CT. {NOTICE}",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("demo")(run_demo_command)
app.command("segment")(run_segment_command)
app.command("measure")(run_measure_command)
app.command("plan")(run_plan_command)
app.command("compare")(run_compare_command)
app.command("evaluate")(evaluate)
app.command("train")(train)
app.command("import-weights")(run_import_weights_command)
app.command("download-kits")(run_download_kits_command)
app.command("doctor")(run_doctor_command)


def main() -> None:
    """Run the command. An expected error prints one line and exits with status 1."""
    # A file name may contain characters that the terminal's encoding lacks.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    # The library's thread pools already use all cores, so OpenBLAS threads would only busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports allocate many long-lived objects. Scanning them in every garbage collection, and
    # again at exit, would take 10% of a short run.
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)
    install_termination_handler()
    remove_abandoned_directories()
    try:
        app(prog_name="kidney-tumor-seg")
    except (KidneyTumorSegError, OSError) as error:
        sys.exit(str(error))
