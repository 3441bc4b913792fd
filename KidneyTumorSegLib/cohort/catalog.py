"""A cache of each result's table rows and index card, so that only changed results are read."""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..case.hashing import hash_file, hash_mask
from ..case.user_inputs import UserInputs
from ..export.kinds import MASK_FILE_NAMES, get_export_kind
from ..storage.case_file import (
    CASE_FILE_NAME,
    MEASUREMENTS_FILE_NAME,
    read_case_file,
    read_measurements_file,
)
from ..storage.result_directory import ResultDirectory
from ..storage.save_rules import STATE_DIRECTORY_NAME
from ..storage.stored_case import ChecksumManifest
from ..utils.errors import InputError
from ..utils.files import write_atomically
from ..utils.serialization import to_json_value
from ..utils.version import get_software_version
from .index_page import IndexCard, build_index_card
from .summary_rows import SUMMARY_COLUMNS, SummaryRow, build_result_row, format_cell
from .tumor_table import TUMOR_COLUMNS, build_tumor_rows

CATALOG_FILE_NAME = "catalog.json"


class CatalogEntry(NamedTuple):
    """One result directory as JSON values, which load quickly. Absent data is empty.

    Attributes:
        file_stats: Times and sizes, which change whenever the directory's files do.
        provenance: The serialized `Provenance`.
        summary_row: The row of `summary.csv`.
        tumor_rows: The rows of `tumors.csv`, in the order of `TUMOR_COLUMNS`.
        index_card: The fields of the `IndexCard`.
    """

    file_stats: list[int]
    provenance: dict[str, Any]
    summary_row: SummaryRow
    tumor_rows: list[list[object]]
    index_card: list[Any]


def read_catalog(
    output_directory: Path, changed_names: Collection[str] = ()
) -> dict[str, CatalogEntry]:
    """Return the current entry of every subdirectory, sorted by name.

    Args:
        output_directory: The cohort's directory.
        changed_names: Results to read again even if their file times and sizes are unchanged.
    """
    cached_entries: dict[str, list[Any]] = {}
    with suppress(OSError, ValueError, KeyError):
        document = json.loads(_get_catalog_path(output_directory).read_bytes())
        cached_entries = (
            document["entries"] if document["schema"] == _get_catalog_cache_key() else {}
        )
    catalog = {}
    for child in sorted(os.scandir(output_directory), key=lambda child: child.name):
        if not child.name.startswith(".") and child.is_dir():
            file_stats, cached = _read_file_stats(child.path), cached_entries.get(child.name)
            if cached and cached[0] == file_stats and child.name not in changed_names:
                catalog[child.name] = CatalogEntry(*cached)
            else:
                catalog[child.name] = _read_entry(Path(child), file_stats)
    return catalog


def write_catalog(output_directory: Path, catalog: dict[str, CatalogEntry]) -> None:
    """Store the entries for the next call of `read_catalog`."""
    with write_atomically(_get_catalog_path(output_directory)) as path:
        path.write_text(
            json.dumps({"schema": _get_catalog_cache_key(), "entries": catalog}), encoding="utf-8"
        )


def _get_catalog_path(output_directory: Path) -> Path:
    return output_directory / STATE_DIRECTORY_NAME / CATALOG_FILE_NAME


def _get_catalog_cache_key() -> list[str]:
    """Return the cache key. A catalog from another version or with other columns is discarded."""
    field_names = (*CatalogEntry._fields, *SUMMARY_COLUMNS, *TUMOR_COLUMNS, *IndexCard._fields)
    return [get_software_version(), *field_names]


def _read_file_stats(directory: str) -> list[int]:
    values = []
    for name in (".", CASE_FILE_NAME, MEASUREMENTS_FILE_NAME, *MASK_FILE_NAMES):
        with suppress(OSError):
            stat = os.stat(os.path.join(directory, name))
            values += [stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size]
    return values


def _read_entry(directory: Path, file_stats: list[int]) -> CatalogEntry:
    stored = None
    with suppress(InputError, OSError):
        stored = read_case_file(directory, with_checksums=False)
    provenance = to_json_value(stored.record.provenance) if stored else {}
    if not (content := read_measurements_file(directory)):
        return CatalogEntry(file_stats, provenance, {}, [], [])
    measurements, edited = content
    name, inputs = directory.name, stored.record.user_inputs if stored else UserInputs()
    tumor_rows = build_tumor_rows(format_cell(name), measurements, inputs, edited)
    export_names = list(filter(get_export_kind, os.listdir(directory)))
    row = build_result_row(name, measurements, inputs, edited)
    card = build_index_card(name, measurements, edited, export_names)
    if stored and _has_unmeasured_edit(directory, stored.checksums):
        row, card = row | {"status": "outdated"}, card.mark_outdated()
    return CatalogEntry(
        file_stats,
        provenance,
        row,
        [[row.get(column) for column in TUMOR_COLUMNS] for row in tumor_rows],
        list(card),
    )


def _has_unmeasured_edit(directory: Path, checksums: ChecksumManifest) -> bool:
    """Return whether the mask was edited after the last save, or has become unreadable."""
    try:
        paths = filter(Path.exists, (directory / name for name in MASK_FILE_NAMES))
        if not checksums.mask_hash or all(
            hash_file(path) == checksums.file_hashes.get(path.name) for path in paths
        ):
            return False
        result = ResultDirectory(directory)
        mask = result.read_mask_file(result.select_mask_file()).labels
    except (InputError, OSError):
        return True
    return hash_mask(mask) != checksums.mask_hash
