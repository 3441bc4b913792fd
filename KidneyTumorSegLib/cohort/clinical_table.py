"""Reading a CSV table of case names and preoperative eGFR values."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..io.readers import SCAN_EXTENSIONS, PathSource
from ..planning.egfr import MIN_NORMAL_EGFR, VALID_EGFR_RANGE
from ..utils.callbacks import WarningCallback, log_warning
from ..utils.errors import InputError
from .directory_names import sanitize_name
from .spreadsheet import DELIMITERS, parse_csv, read_spreadsheet_text

# Headers are compared in lower case, without punctuation, spaces or bracketed text.
# The earliest of these that the table has is its name column.
NAME_HEADERS = ("name", "case", "caseid", "casename", "id", "patientid", "patient")
EGFR_HEADER_PATTERN = re.compile(r"(last|baseline)?(preop(erative)?)?egfr(before|preop)?(mlmin.*)?")
EGFR_CELL_PATTERN = re.compile(
    r"(>=?|≥|<=?|≤)?\s*(\d+(?:[.,]\d+)?)\s*(\+)?\s*(ml\s*/\s*min.*)?", re.IGNORECASE
)
MISSING_VALUE_MARKERS = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown")
MAX_TABLE_SIZE_MB = 20
MAX_LISTED_NAMES = 10


@dataclass(frozen=True)
class ClinicalRow:
    """One data row. `line_number` is 1-based, and `egfr_text` is the unparsed cell."""

    line_number: int
    name: str
    egfr_text: str


@dataclass(frozen=True)
class ClinicalTable:
    """A table of eGFR values. `rows` are grouped by normalized case name."""

    path: Path
    rows: dict[str, list[ClinicalRow]]

    def get_egfr(self, name: str) -> float | str | None:
        """Return the named case's eGFR, or ">=90" for a bound; None unless it has exactly one."""
        rows = self.rows.get(_normalize_name(name), ())
        values = {_parse_egfr(row.egfr_text) for row in rows} - {None}
        value = values.pop() if len(values) == 1 else None
        if not isinstance(value, float):
            return None
        return (
            f">={value:g}"
            if any(_contains_inequality_symbol(row.egfr_text) for row in rows)
            else value
        )

    def report_unused_rows(
        self, names: Iterable[str], notify: WarningCallback = log_warning
    ) -> None:
        """Report invalid values, unmatched rows and cases without a row.

        Args:
            names: The names of the cases in the batch.
            notify: Called with each message.
        """
        names_by_key = {_normalize_name(name): name for name in names}
        for rows in (rows for key, rows in self.rows.items() if key in names_by_key):
            if self.get_egfr(rows[0].name) is None:
                for problem in _iter_egfr_problem_messages(rows):
                    notify(f"{self.path}, {problem}; {rows[0].name} gets no eGFR from it.")
        unmatched = [rows[0].name for key, rows in self.rows.items() if key not in names_by_key]
        absent = [name for key, name in names_by_key.items() if key not in self.rows]
        if unmatched:
            notify(f"{self.path}: no case in this run matches {', '.join(unmatched)}.")
        if absent:
            notify(f"{self.path} has no row for {_format_truncated_name_list(absent)}.")


def read_clinical(source: PathSource) -> ClinicalTable:
    """Read a CSV file with the columns `name` and `egfr`, below any title and empty rows.

    Args:
        source: The file's path.

    Returns:
        The table, for `GivenEntries.clinical`.

    Raises:
        InputError: If the file is not such a table, or its columns are ambiguous.
    """
    path = Path(source)
    if not path.is_file():
        raise InputError(path, "no such file")
    if path.stat().st_size > MAX_TABLE_SIZE_MB * 1e6:
        raise InputError(path, f"too large for a table of cases: over {MAX_TABLE_SIZE_MB} MB")
    text = read_spreadsheet_text(path)
    # The comma is tried last, because it may be a decimal separator.
    for delimiter in reversed(DELIMITERS):
        try:
            lines = parse_csv(text, delimiter, skip_initial_space=True)
        except csv.Error as error:
            raise InputError(
                path, f"not a readable CSV file ({error}): save it as CSV UTF-8"
            ) from error
        for index, line in enumerate(lines):
            if column_indices := _find_name_and_egfr_columns(line, path):
                rows: dict[str, list[ClinicalRow]] = {}
                for row in _iter_rows(lines, index, column_indices, path):
                    rows.setdefault(_normalize_name(row.name), []).append(row)
                return ClinicalTable(path, rows)
    cause = "needs a header row with `name` and `egfr`; if it is a workbook, save it as CSV UTF-8"
    raise InputError(path, cause)


def _find_name_and_egfr_columns(line: list[str], path: Path) -> tuple[int, int] | None:
    """Return the indices of the name and eGFR columns, if `line` is the header row."""
    headers = [re.sub(r"[(\[].*|[\W_]", "", cell.lower(), flags=re.DOTALL) for cell in line]
    name_indices = [headers.index(header) for header in NAME_HEADERS if header in headers]
    egfr_indices = [i for i, header in enumerate(headers) if EGFR_HEADER_PATTERN.fullmatch(header)]
    if name_indices and len(egfr_indices) > 1:
        duplicates = " and ".join(line[index] for index in egfr_indices)
        raise InputError(path, f"has several eGFR columns, {duplicates}; keep the one to use")
    return (name_indices[0], egfr_indices[0]) if name_indices and egfr_indices else None


def _iter_rows(
    lines: list[list[str]], header_index: int, column_indices: tuple[int, int], path: Path
) -> Iterator[ClinicalRow]:
    header = lines[header_index]
    for line_number, line in enumerate(lines[header_index + 1 :], start=header_index + 2):
        cells = [cell.strip() for cell in line] + [""] * len(header)
        name, egfr_text = (cells[index] for index in column_indices)
        if name and any(cells[len(header) :]):
            raise InputError(
                path,
                f"line {line_number} has more cells than the header row; quote a value that"
                " contains a comma, or save with semicolons",
            )
        if name and line != header:
            yield ClinicalRow(line_number, name, egfr_text)


def _normalize_name(name: str) -> str:
    """Remove letter case, repeated whitespace, a file extension and a formula escape."""
    name = " ".join(unicodedata.normalize("NFC", name).casefold().split()).removeprefix("'")
    extension = next(filter(name.endswith, (".seg.nrrd", *SCAN_EXTENSIONS)), "")
    return sanitize_name(name.removesuffix(extension))


def _parse_egfr(text: str) -> float | str | None:
    """Return the cell's value, or the reason why it is invalid; None for a missing value."""
    if text.casefold() in MISSING_VALUE_MARKERS:
        return None
    if not (match := EGFR_CELL_PATTERN.fullmatch(text.removeprefix("'"))):
        return "is not a number"
    value, (minimum, maximum) = float(match[2].replace(",", ".")), VALID_EGFR_RANGE
    if _contains_inequality_symbol(text) and (
        value < MIN_NORMAL_EGFR or match[1] in ("<", "<=", "≤")
    ):
        return "is only a bound"
    if not minimum <= value <= maximum:
        return f"is outside {minimum} to {maximum} mL/min/1.73 m2"
    return value


def _contains_inequality_symbol(text: str) -> bool:
    return any(symbol in text for symbol in "<>≤≥+")


def _iter_egfr_problem_messages(rows: list[ClinicalRow]) -> Iterator[str]:
    values = [_parse_egfr(row.egfr_text) for row in rows]
    for row, value in zip(rows, values, strict=True):
        if isinstance(value, str):
            yield f'line {row.line_number}: "{row.egfr_text}" {value}'
    if len({value for value in values if isinstance(value, float)}) > 1:
        yield f"lines {' and '.join(str(row.line_number) for row in rows)} differ"


def _format_truncated_name_list(names: list[str]) -> str:
    text, omitted_count = ", ".join(names[:MAX_LISTED_NAMES]), len(names) - MAX_LISTED_NAMES
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text
