"""Decoding the CSV files that spreadsheet programs save."""

import csv
import io
from pathlib import Path

from ..utils.errors import InputError

# Excel saves "CSV UTF-8", "Unicode Text" and, on Western Windows, "CSV" in these encodings.
SPREADSHEET_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# Locales with a decimal comma separate cells with semicolons.
DELIMITERS = ",;\t"


def read_spreadsheet_text(path: Path) -> str:
    """Decode a file in one of `SPREADSHEET_ENCODINGS`, or raise an InputError."""
    # Slicer imports this package, and may lack the library.
    from charset_normalizer import from_path

    match = from_path(path, cp_isolation=SPREADSHEET_ENCODINGS, threshold=1).best()
    if match is None:
        raise InputError(path, "not a text table: save it as CSV UTF-8")
    return str(match)


def parse_csv(text: str, delimiter: str, *, skip_initial_space: bool = False) -> list[list[str]]:
    """Split CSV text into rows of cells."""
    file = io.StringIO(text, newline="")
    return list(csv.reader(file, delimiter=delimiter, skipinitialspace=skip_initial_space))
