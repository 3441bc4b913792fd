"""Tolerant reading of DICOM data sets: with or without a preamble, and with decimal commas."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import pydicom
from pydicom.datadict import DicomDictionary
from pydicom.dataset import FileMetaDataset
from pydicom.errors import InvalidDicomError

# A file without a preamble starts with an element of group 0002 or 0008.
FIRST_GROUP_PREFIXES = (b"\x02\x00", b"\x08\x00")
FUNCTIONAL_GROUP_KEYWORDS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
# The description of each modality that contains a segmentation, for error messages.
SEGMENTATION_MODALITIES = {"SEG": "a DICOM SEG", "RTSTRUCT": "an RT structure set"}

# pydicom's warnings quote header values, which may identify the patient.
warnings.filterwarnings("ignore", module="pydicom")


def read_dataset(path: Path, with_pixels: bool = False, with_frames: bool = True) -> Any:
    """Read a DICOM file, and normalize the decimal commas in its numbers.

    Args:
        path: The file.
        with_pixels: Whether to read the pixel data.
        with_frames: Whether to keep the per-frame functional groups, which are slow to parse.

    Returns:
        The pydicom data set, which is empty if the file is not DICOM.
    """
    dataset = _read_raw_dataset(path, with_pixels)
    if not with_frames:
        dataset.pop("PerFrameFunctionalGroupsSequence", None)
    _normalize_decimal_commas(dataset)
    return dataset


def read_modality(path: Path) -> str:
    """Return the Modality of a file, or an empty string if it is corrupt or not DICOM."""
    with suppress(Exception):  # pydicom raises many exception types for a corrupt header
        return str(_read_raw_dataset(path, with_pixels=False).get("Modality") or "")
    return ""


def _read_raw_dataset(path: Path, with_pixels: bool) -> Any:
    with path.open("rb") as file:
        with suppress(InvalidDicomError):
            return pydicom.dcmread(file, stop_before_pixels=not with_pixels)
        file.seek(0)
        if file.read(2) in FIRST_GROUP_PREFIXES:
            file.seek(0)
            # A non-DICOM file can start with the same two bytes.
            with suppress(Exception):
                return pydicom.dcmread(file, stop_before_pixels=not with_pixels, force=True)
    return pydicom.FileDataset(path, {}, file_meta=FileMetaDataset())


def _normalize_decimal_commas(dataset: Any, nested: bool = False) -> None:
    """Rewrite raw DS and IS values, at top level and in functional groups, before parsing."""
    for element in list(dataset.values()):
        vr, *_, keyword = DicomDictionary.get(element.tag, ("", ""))
        if vr in ("DS", "IS") and isinstance(element.value, bytes) and b"," in element.value:
            value = b"\\".join(map(_replace_commas, element.value.split(b"\\")))
            dataset[element.tag] = element._replace(value=value)
        elif vr == "SQ" and (nested or keyword in FUNCTIONAL_GROUP_KEYWORDS):
            for item in dataset[element.tag].value:
                _normalize_decimal_commas(item, nested=True)


def _replace_commas(value: bytes) -> bytes:
    """Treat the comma as a decimal point in `0,78`, and as a delimiter in `0.7,0.7` or `1,0,0`."""
    is_decimal = value.count(b",") == 1 and b"." not in value
    return value.replace(b",", b"." if is_decimal else b"\\")
