"""Reading `case.json`: a case's record, and the checksums of the files saved with it."""

import json
from contextlib import suppress
from pathlib import Path

from ..case.record import FORMAT_VERSION
from ..export.kinds import EXPORT_FILE_NAMES
from ..measurement.records import Measurements
from ..utils.errors import InputError
from ..utils.serialization import from_json_value
from .format_version_1 import migrate_document, migrate_measurements
from .stored_case import StoredCase

CASE_FILE_NAME = "case.json"
MEASUREMENTS_FILE_NAME = EXPORT_FILE_NAMES["json"]


def read_case_file(directory: Path, with_checksums: bool = True) -> StoredCase | None:
    """Read a result directory's `case.json`, or else migrate its `measurements.json`.

    Args:
        directory: The result directory.
        with_checksums: Whether a migration computes checksums, which reads every file.

    Returns:
        The stored case, or None if the directory holds none.

    Raises:
        InputError: If `case.json` is corrupt, or a newer release wrote the result.
    """
    has_case_file = (directory / CASE_FILE_NAME).is_file()
    path = directory / (CASE_FILE_NAME if has_case_file else MEASUREMENTS_FILE_NAME)
    try:
        document = json.loads(path.read_bytes())
        if document["format_version"] > FORMAT_VERSION:
            raise InputError(path, "was written by a newer KidneyTumorSeg; update it")
        if has_case_file:
            return from_json_value(StoredCase, document)
        return migrate_document(document, directory if with_checksums else None)
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError) as error:
        if not has_case_file:
            return None
        problem = f"the key {error} is absent" if isinstance(error, KeyError) else error
        cause = f"is corrupt ({problem}); remove it to continue from the other files"
        raise InputError(path, cause) from error


def read_measurements_file(directory: Path) -> tuple[Measurements, bool] | None:
    """Return the content of `measurements.json` and its `edited` flag; None if it is unreadable."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        document = json.loads((directory / MEASUREMENTS_FILE_NAME).read_bytes())
        if document["format_version"]:
            measurements = migrate_measurements(from_json_value(Measurements, document))
            return measurements, bool(document.get("edited"))
    return None
