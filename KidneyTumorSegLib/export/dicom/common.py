"""Helpers shared by the DICOM SEG, SR and encapsulated PDF writers."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import highdicom
from pydicom import Dataset
from pydicom.sr.coding import Code

from ... import __version__
from ...case.case import Case
from ...io.dicom.archives import materialize_dicom_files
from ...io.dicom.datasets import read_dataset
from ...utils.errors import InputError

PRODUCT_NAME = "KidneyTumorSeg"
SERIES_NUMBERS = {"SEG": 9001, "SR": 9002, "PDF": 9003}
# Type 2 attributes must be present, but may be empty. Anonymizers often remove them.
TYPE_2_KEYWORDS = [
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
    "PositionReferenceIndicator",
]


@contextmanager
def open_source_files(
    case: Case, object_type: str, max_count: int | None = None
) -> Iterator[tuple[Path, ...]]:
    """Make the CT's DICOM files available on disk, extracting them from an archive if needed.

    Args:
        case: The case to export.
        object_type: "SEG" or "PDF", for error messages.
        max_count: Maximum number of files, or None for all.

    Yields:
        Paths that are valid until the context exits.

    Raises:
        InputError: If the CT was not read from DICOM, or its files were moved or replaced.
    """
    if case.ct is None or not case.ct.dicom_files:
        raise InputError(
            f"DICOM {object_type}", "needs the CT as DICOM files, to reference the source images"
        )
    with materialize_dicom_files(case.ct.dicom_files[:max_count]) as files:
        if not all(file.is_file() for file in files):
            cause = "the CT's DICOM files are no longer where they were read"
            raise InputError(f"DICOM {object_type}", cause)
        yield files


@contextmanager
def translate_header_errors(object_type: str) -> Iterator[None]:
    """Convert errors from invalid source headers to `InputError`.

    Python warnings are suppressed, because they may quote the patient's name.
    """
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except (AttributeError, ValueError) as error:
            cause = f"the CT's DICOM headers are invalid or incomplete: {error}"
            raise InputError(f"DICOM {object_type}", cause) from error


def read_source_header(path: Path) -> Dataset:
    """Read the header that supplies the patient and study, adding absent Type 2 attributes."""
    header = read_dataset(path, with_frames=False)
    for keyword in TYPE_2_KEYWORDS:
        header.setdefault(keyword, None)
    # highdicom would copy this optional sequence, which is often malformed.
    header.pop("ProcedureCodeSequence", None)
    return header


def build_series_arguments(object_type: str, description: str) -> dict[str, Any]:
    """Return the highdicom keyword arguments for the only instance of a new series."""
    return {
        "series_instance_uid": highdicom.UID(),
        "series_number": SERIES_NUMBERS[object_type],
        "series_description": f"{description} (research use only)",
        "sop_instance_uid": highdicom.UID(),
        "instance_number": 1,
        "manufacturer": PRODUCT_NAME,
        "manufacturer_model_name": PRODUCT_NAME,
        "software_versions": __version__,
        "device_serial_number": "0",
    }


def to_snomed_code(code: tuple[str, str]) -> Code:
    """Convert a (code value, code meaning) pair to a SNOMED CT `Code`."""
    return Code(code[0], "SCT", code[1])


def build_dataset(**attributes: object) -> Dataset:
    """Build a dataset from DICOM keywords and their values."""
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item
