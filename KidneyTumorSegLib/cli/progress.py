"""Terminal progress bar."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

PROGRESS_LOG_INTERVAL_S = 30


@contextmanager
def show_progress_bar(log: bool = False) -> Iterator[Callable[[str, float], None]]:
    """Show a progress bar with the remaining time, if standard error is a terminal.

    Args:
        log: Whether to print periodic progress lines when there is no terminal.

    Yields:
        A callback that takes the stage name and the completed fraction.
    """
    console = Console(stderr=True)
    is_hidden = not console.is_terminal
    last_log_time = time.monotonic()
    with Progress(
        console=console, transient=True, disable=is_hidden, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("Starting", total=1.0)

        def update_progress(stage: str, fraction: float) -> None:
            nonlocal last_log_time
            if fraction < bar.tasks[0].completed:
                bar.reset(task)
            bar.update(task, description=stage, completed=fraction)
            if (
                log
                and is_hidden
                and (fraction == 1 or time.monotonic() - last_log_time >= PROGRESS_LOG_INTERVAL_S)
            ):
                last_log_time = time.monotonic()
                print(f"{fraction:4.0%} {stage}", file=sys.stderr, flush=True)

        yield update_progress
