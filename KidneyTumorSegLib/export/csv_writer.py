"""CSV files that spreadsheets open with the right encoding and without evaluating text."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ..utils.files import write_atomically


class UnescapedCell(str):
    """A cell that the user wrote, and which may therefore be an intentional formula."""


def write_csv(
    rows: Iterable[Mapping[str, object]], columns: Sequence[str], path: Path, delimiter: str = ","
) -> None:
    """Write a CSV file atomically, escaping formulas.

    Args:
        rows: Cell values by column name. A missing value becomes an empty cell.
        columns: The header, in order.
        path: The file to write.
        delimiter: The field separator.
    """
    # Excel reads a CSV file as UTF-8 only if it starts with a byte order mark.
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        writer = csv.DictWriter(file, columns, delimiter=delimiter)
        writer.writeheader()
        writer.writerows({key: escape_formula(value) for key, value in row.items()} for row in rows)


def escape_formula(value: object) -> object:
    """Prefix an apostrophe to text such as `=1+1`, which a spreadsheet would evaluate."""
    if not isinstance(value, str) or isinstance(value, UnescapedCell):
        return value
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
