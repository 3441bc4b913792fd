"""Updating the files at the top of an output directory: both tables and the index page."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..case.hashing import hash_file
from ..export.csv_writer import write_csv
from ..storage.save_rules import STATE_DIRECTORY_NAME
from ..utils.callbacks import WarningCallback
from ..utils.files import replace_unless_locked, write_atomically
from .catalog import read_catalog, write_catalog
from .index_page import IndexCard, render_index_page
from .summary_rows import format_cell
from .summary_table import update_summary
from .tumor_table import TUMOR_COLUMNS

TUMORS_FILE_NAME = "tumors.csv"
INDEX_FILE_NAME = "index.html"
# The absolute path of each failed input, by name. Its error message shows that path too.
FAILED_PATHS_FILE_NAME = "failures.json"


def update_overview(
    output_directory: Path,
    errors: Mapping[str, str | None],
    failed_paths: Mapping[str, Path],
    notify: WarningCallback,
) -> None:
    """Write `summary.csv`, `tumors.csv` and `index.html`. The caller holds the summary's lock.

    Args:
        output_directory: The cohort's directory.
        errors: The error message of each input that has just finished, or None if it succeeded.
        failed_paths: The path of each of those inputs that failed.
        notify: Called when a file is backed up, or is locked by another program.
    """
    errors = _clear_errors_of_removed_inputs(output_directory, errors, failed_paths)
    catalog = read_catalog(output_directory, errors)
    entries = {format_cell(name): entry for name, entry in catalog.items() if entry.summary_row}
    result_rows = [entry.summary_row for entry in entries.values()]
    summary_rows = update_summary(output_directory, result_rows, errors, notify)
    write_catalog(output_directory, catalog)

    state_directory = output_directory / STATE_DIRECTORY_NAME
    tumor_rows = (
        dict(zip(TUMOR_COLUMNS, cells, strict=True))
        for entry in entries.values()
        for cells in entry.tumor_rows
    )
    write_csv(tumor_rows, TUMOR_COLUMNS, state_directory / TUMORS_FILE_NAME)
    _move_staged_file_with_backup(state_directory / TUMORS_FILE_NAME, output_directory, notify)

    cards = {}
    for row in summary_rows:
        entry = entries.get(row["name"])
        card = IndexCard._make(entry.index_card) if entry else IndexCard()
        cards[row["name"]] = card.with_error(row["error"]) if row["error"] else card
    (state_directory / INDEX_FILE_NAME).write_text(render_index_page(cards), encoding="utf-8")
    _move_staged_file_with_backup(state_directory / INDEX_FILE_NAME, output_directory, notify)


def _clear_errors_of_removed_inputs(
    output_directory: Path, errors: Mapping[str, str | None], failed_paths: Mapping[str, Path]
) -> dict[str, str | None]:
    """Record `failed_paths`, and return `errors` with None for each earlier one that is gone."""
    state_path = output_directory / STATE_DIRECTORY_NAME / FAILED_PATHS_FILE_NAME
    stored_paths: dict[str, str] = {}
    with suppress(FileNotFoundError, ValueError):
        stored_paths = json.loads(state_path.read_bytes())
    paths = {name: path for name, path in stored_paths.items() if os.path.lexists(path)}
    cleared_errors = dict.fromkeys(stored_paths.keys() - paths.keys())
    paths = {name: path for name, path in paths.items() if name not in errors}
    # An input that failed because it never existed stays listed.
    paths |= {name: os.path.abspath(path) for name, path in failed_paths.items() if path.exists()}
    if paths != stored_paths:
        with write_atomically(state_path) as temporary_path:
            temporary_path.write_text(json.dumps(paths), encoding="utf-8")
    return cleared_errors | dict(errors)


def _move_staged_file_with_backup(
    staged_path: Path, output_directory: Path, notify: WarningCallback
) -> None:
    """Move a staged file into the output directory, backing up a version that the user changed."""
    destination, new_hash = output_directory / staged_path.name, hash_file(staged_path)
    hashes_path = staged_path.with_name(f"{staged_path.name}.sha256")
    old_hashes = hashes_path.read_text("ascii").split() if hashes_path.exists() else []
    # Recorded first, because the process may be killed as soon as the file is in place.
    hashes_path.write_text(" ".join([*old_hashes, new_hash]), "ascii")
    is_modified = destination.exists() and hash_file(destination) not in (*old_hashes, new_hash)
    if replace_unless_locked(staged_path, destination, notify, back_up=is_modified):
        hashes_path.write_text(new_hash, "ascii")
