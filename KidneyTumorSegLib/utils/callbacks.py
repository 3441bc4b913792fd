"""Callback types for progress and warnings, and their default implementations."""

import logging
from collections.abc import Callable

# Called with the name of the current stage and the completed fraction, from 0 to 1.
type ProgressCallback = Callable[[str, float], None]
# Called with a message that the user must see, for example that a file was backed up.
type WarningCallback = Callable[[str], None]


def ignore_progress(stage: str, fraction: float) -> None:
    """Discard a progress update. This is the default `ProgressCallback`."""


def log_warning(message: str) -> None:
    """Log `message` at warning level. This is the default `WarningCallback`."""
    logging.getLogger("KidneyTumorSegLib").warning(message)
