"""Progress and error messages of the worker. Imports only the standard library."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ProgressEvent:
    """The progress of a request. In a batch, `finished` is the scan that was just processed."""

    stage: str
    fraction: float
    finished: "ScanFinishedEvent | None" = None


@dataclass(frozen=True)
class ScanFinishedEvent:
    """A processed batch item. `name` is its result directory's; a scene volume has no `path`."""

    name: str
    path: str | None
    error: str | None


@dataclass(frozen=True)
class ErrorResponse:
    """A failed request. `stack_trace` is set for unexpected errors, and omits their message."""

    message: str
    stack_trace: str = ""
