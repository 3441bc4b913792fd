"""Atomic writes, backups, and the replacement of files that another program has locked."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from .callbacks import WarningCallback

TEMPORARY_PREFIX = ".partial-"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Write a file or directory so that `path` is either complete or unchanged.

    Yields:
        A temporary path with the same extension. It is renamed to `path` if the block succeeds,
        and removed otherwise.
    """
    temporary_path = _get_temporary_path(path)
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        _remove_path(temporary_path)


@contextmanager
def create_staging_directory(parent: Path) -> Iterator[Path]:
    """Create an empty temporary directory inside `parent`, and remove it on exit.

    `tempfile` is not used: on Windows, only their owner could open the files moved out of it.
    """
    directory = _get_temporary_path(parent / "files")
    directory.mkdir()
    try:
        yield directory
    finally:
        _remove_path(directory)


def create_backup(path: Path) -> Path:
    """Copy `report.pdf` to `report.kept-N.pdf`, with the lowest unused N, and return the copy."""
    stem, _, extension = path.name.partition(".")
    candidates = (path.with_name(f"{stem}.kept-{number}.{extension}") for number in count(1))
    backup = next(candidate for candidate in candidates if not candidate.exists())
    return Path(shutil.copyfile(path, backup))


def replace_unless_locked(
    source: Path, destination: Path, on_warning: WarningCallback, *, back_up: bool = False
) -> bool:
    """Move `source` over `destination`, or to a fallback name if `destination` is locked.

    On Windows, a file that is open in a spreadsheet program cannot be replaced. The fallback for
    `summary.csv` is `summary.new.csv`; the next successful replacement removes it.

    Args:
        source: The new file, on the same file system as `destination`.
        destination: The file to replace or create.
        on_warning: Called when a backup was created or `destination` is locked.
        back_up: Whether `destination` has user changes, which must be backed up first.

    Returns:
        Whether `destination` was replaced.
    """
    fallback = destination.with_suffix(f".new{destination.suffix}")
    backup = None
    try:
        if back_up:
            backup = create_backup(destination)
        source.replace(destination)
    except PermissionError:
        if backup:
            backup.unlink()
        on_warning(
            f"{destination} cannot be replaced; is it open? Until the next run, see"
            f" {fallback.name}."
        )
        with suppress(PermissionError):
            source.replace(fallback)
        return False
    if backup:
        on_warning(f"{destination} may contain your own changes, so it is kept as {backup.name}.")
    with suppress(PermissionError):
        fallback.unlink(missing_ok=True)
    return True


def remove_temporary_files(path: Path) -> None:
    """Remove the temporary files that killed processes left while writing `path` or inside it."""
    for temporary_path in path.glob(f"{TEMPORARY_PREFIX}*"):
        _remove_path(temporary_path)
    for temporary_path in path.parent.glob(f"{TEMPORARY_PREFIX}*"):
        if temporary_path.name.removeprefix(TEMPORARY_PREFIX).partition("-")[2] == path.name:
            _remove_path(temporary_path)


def _get_temporary_path(path: Path) -> Path:
    return path.with_name(f"{TEMPORARY_PREFIX}{os.getpid()}-{path.name}")


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
