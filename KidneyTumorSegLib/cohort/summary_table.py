"""`summary.csv`: one row for each result or failure, and any columns that the user added."""

import csv
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from ..export.csv_writer import UnescapedCell, escape_formula, write_csv
from ..storage.save_rules import STATE_DIRECTORY_NAME
from ..utils.callbacks import WarningCallback
from ..utils.errors import InputError
from ..utils.files import remove_temporary_files, replace_unless_locked, write_atomically
from .spreadsheet import DELIMITERS, parse_csv, read_spreadsheet_text
from .summary_rows import SUMMARY_COLUMNS, SummaryRow, build_summary_row, format_cell

SUMMARY_FILE_NAME = "summary.csv"
# Holds the latest "rows", and those that were last "written" to `summary.csv`.
SUMMARY_STATE_FILE_NAME = "summary.json"


@dataclass(frozen=True)
class _ExistingTable:
    """The content of `summary.csv`. Cells without a header are joined under the key ""."""

    header: list[str] = field(default_factory=list)
    delimiter: str = ","
    rows: list[SummaryRow] = field(default_factory=list)
    is_corrupt: bool = False


def read_summary(output_directory: Path) -> list[SummaryRow]:
    """Return the rows of the last update, even if `summary.csv` was locked then."""
    state = _read_summary_state(output_directory)
    return [build_summary_row(row) for row in state["rows"]] if state else []


def update_summary(
    output_directory: Path,
    result_rows: Iterable[SummaryRow],
    errors: Mapping[str, str | None],
    notify: WarningCallback,
) -> list[SummaryRow]:
    """Write `summary.csv`, retaining the user's columns and backing up any other change.

    Args:
        output_directory: The cohort's directory.
        result_rows: The row of each existing result.
        errors: The error message of each input since the last update, or None if it succeeded.
        notify: Called when the file is backed up, or is locked by another program.

    Returns:
        The rows of all results and failures, sorted by name.
    """
    path, state_directory = (
        output_directory / SUMMARY_FILE_NAME,
        output_directory / STATE_DIRECTORY_NAME,
    )
    try:
        table = _read_table(path)
    except PermissionError:
        # If the file can be replaced after all, the unread content is backed up.
        table = _ExistingTable(is_corrupt=True)
    state = _read_summary_state(output_directory) or _derive_state_from_table(table)
    rows_by_name = {row["name"]: row for row in result_rows}
    errors_by_name = {row["name"]: row["error"] for row in state["rows"]}
    errors_by_name |= {format_cell(name): format_cell(error) for name, error in errors.items()}
    for name, error in errors_by_name.items():
        if error:
            row = rows_by_name.get(name) or build_summary_row({"name": name, "status": "failed"})
            rows_by_name[name] = row | {"error": error}
    rows = state["rows"] = [rows_by_name[name] for name in sorted(rows_by_name)]

    user_cells, has_other_changes = _extract_user_cells(table, state["written"], rows_by_name)
    existing_columns = filter(None, table.header) if "name" in table.header else ()
    columns = list(dict.fromkeys([*existing_columns, *SUMMARY_COLUMNS]))
    remove_temporary_files(state_directory)
    output_rows = (_mark_unescaped_cells(row) | user_cells.get(row["name"], {}) for row in rows)
    write_csv(output_rows, columns, state_directory / path.name, table.delimiter)
    if replace_unless_locked(state_directory / path.name, path, notify, back_up=has_other_changes):
        state["written"] = rows
    with write_atomically(state_directory / SUMMARY_STATE_FILE_NAME) as state_path:
        state_path.write_text(json.dumps(state), encoding="utf-8")
    return rows


def _read_summary_state(output_directory: Path) -> dict[str, list[SummaryRow]] | None:
    path = output_directory / STATE_DIRECTORY_NAME / SUMMARY_STATE_FILE_NAME
    with suppress(FileNotFoundError, ValueError):
        return json.loads(path.read_bytes())
    return None


def _derive_state_from_table(table: _ExistingTable) -> dict[str, list[SummaryRow]]:
    """Derive the state from the table itself, which is all that format version 1 stored."""
    rows = [
        {column: _unescape_formula(row.get(column, "")) for column in SUMMARY_COLUMNS}
        for row in table.rows
        if row.get("status")
    ]
    return {"rows": rows, "written": rows}


def _read_table(path: Path) -> _ExistingTable:
    if not path.exists():
        return _ExistingTable()
    try:
        text = read_spreadsheet_text(path)
        delimiter = max(DELIMITERS, key=text.partition("\n")[0].count)
        header, *lines = parse_csv(text, delimiter) or [[]]
    except (InputError, csv.Error):
        return _ExistingTable(is_corrupt=True)
    rows = []
    for line in filter(any, lines):
        cells = list(zip_longest(header, line, fillvalue=""))
        rows.append(dict(cells) | {"": "".join(cell for column, cell in cells if not column)})
    return _ExistingTable(header, delimiter, rows, is_corrupt=any(header) and "name" not in header)


def _extract_user_cells(
    table: _ExistingTable, written_rows: list[SummaryRow], new_rows: Mapping[str, SummaryRow]
) -> tuple[dict[str, dict[str, UnescapedCell]], bool]:
    """Return the user's cells by row name, and whether the table has changes besides those."""
    user_columns = [column for column in table.header if column and column not in SUMMARY_COLUMNS]
    written_by_name = {row["name"]: row for row in written_rows}
    user_cells: dict[str, dict[str, UnescapedCell]] = {}
    has_other_changes = table.is_corrupt or len(set(user_columns)) < len(user_columns)
    for row in table.rows:
        name = _unescape_formula(row.get("name", ""))
        cells = {column: UnescapedCell(row[column]) for column in user_columns if row.get(column)}
        generated_columns = [column for column in row if column not in user_columns]
        # A killed process may have written the new row without updating the state.
        has_other_changes |= not any(
            all(_is_same_cell(row[column], known.get(column, "")) for column in generated_columns)
            for known in (written_by_name.get(name, {}), new_rows.get(name, {}))
        )
        has_other_changes |= bool(cells) and (name not in new_rows or name in user_cells)
        if "name" in table.header:
            user_cells[name] = cells
    return user_cells, has_other_changes


def _mark_unescaped_cells(row: SummaryRow) -> dict[str, str]:
    """Exempt all but free text from formula escaping, so that negative numbers stay numbers."""
    return {
        column: text if column in ("name", "error") else UnescapedCell(text)
        for column, text in row.items()
    }


def _is_same_cell(actual: str, expected: str) -> bool:
    """Compare cells, ignoring how a spreadsheet program reformats booleans and numbers."""
    if actual == expected or (expected in ("True", "False") and actual == expected.upper()):
        return True
    with suppress(ValueError):
        return float(actual.replace(",", ".")) == float(expected)
    return _unescape_formula(actual) == expected


def _unescape_formula(text: str) -> str:
    return text[1:] if escape_formula(text[1:]) == text else text
