"""Reading of zipped DICOM files, through a private temporary directory that is then removed."""

import posixpath
import shutil
import zlib
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from ...image.volume import LazySeries, Volume
from ...utils.errors import InputError
from ...utils.private_directories import PrivateDirectory
from .datasets import FIRST_GROUP_PREFIXES
from .reader import read_dicom

MAX_EXTRACTED_GB = 20
ZIP_READ_ERRORS = (BadZipFile, EOFError, RuntimeError, zlib.error)


def read_dicom_zip(path: Path, series: str | None) -> Volume:
    """Read a zip archive as `read_dicom` reads a directory.

    Returns:
        The scan. Its `dicom_files` are virtual paths under `path`, for `materialize_dicom_files`.

    Raises:
        InputError: The archive is corrupt, encrypted or too large, or has no valid CT series.
    """
    with _extract_temporarily(path) as (directory, member_names):
        try:
            scan = read_dicom(directory, series)
            return replace(
                scan,
                dicom_files=tuple(path / file.relative_to(directory) for file in scan.dicom_files),
                other_series=tuple(map(_preload_series, scan.other_series)),
            )
        except InputError as error:
            member = member_names.get(error.source)
            raise InputError(f"{path}: {member}" if member else path, error.cause) from error


def may_contain_dicom(path: Path) -> bool:
    """Return whether a zip archive has a DICOM member, or is unreadable."""
    try:
        with ZipFile(path) as archive:
            for member in archive.infolist():
                with archive.open(member) as file:
                    prefix = file.read(132)
                if prefix[128:] == b"DICM" or prefix[:2] in FIRST_GROUP_PREFIXES:
                    return True
    except (*ZIP_READ_ERRORS, OSError):
        return True
    return False


def _preload_series(series: LazySeries) -> LazySeries:
    """Read `series` while its files exist, and defer any `InputError` until it is requested."""
    future: Future[Volume] = Future()
    try:
        future.set_result(replace(series.read(), dicom_files=()))
    except InputError as error:
        future.set_exception(error)
    return LazySeries(series.series, future.result)


@contextmanager
def materialize_dicom_files(files: Sequence[Path]) -> Iterator[tuple[Path, ...]]:
    """Make `dicom_files` of a scan openable, extracting them temporarily if they are zipped.

    Args:
        files: At least one of the `dicom_files` of one scan.

    Yields:
        The corresponding paths on disk.
    """
    archive = files[0].parent.parent
    if not archive.is_file():
        yield tuple(files)
        return
    members = [file.relative_to(archive) for file in files]
    with _extract_temporarily(archive, set(members)) as (directory, _):
        yield tuple(directory / member for member in members)


@contextmanager
def _extract_temporarily(
    path: Path, selection: Collection[Path] | None = None
) -> Iterator[tuple[Path, dict[str, str]]]:
    """Yield the temporary directory, and the archive member name of each extracted path."""
    with PrivateDirectory() as directory:
        yield directory, _extract_members(path, directory, selection)


def _extract_members(
    path: Path, directory: Path, selection: Collection[Path] | None
) -> dict[str, str]:
    """Extract under numbered names, since member names may repeat or be invalid on this system."""
    member_names = {}
    parent_indices: dict[str, int] = {}
    try:
        with ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if sum(member.file_size for member in members) > MAX_EXTRACTED_GB * 1e9:
                raise InputError(path, f"too large: it extracts to over {MAX_EXTRACTED_GB} GB")
            for index, member in enumerate(members):
                parent = posixpath.dirname(member.filename)
                parent_index = parent_indices.setdefault(parent, len(parent_indices))
                # With the CRC in the name, a path does not resolve once the archive has changed.
                target = directory / f"{parent_index:06}" / f"{index:06}-{member.CRC:08x}"
                if selection is not None and target.relative_to(directory) not in selection:
                    continue
                target.parent.mkdir(exist_ok=True)
                member_names[str(target)] = member.filename
                with archive.open(member) as source, target.open("wb") as destination:
                    shutil.copyfileobj(source, destination)
    except ZIP_READ_ERRORS as error:
        raise InputError(path, "not a readable zip: corrupt, truncated or encrypted") from error
    return member_names
