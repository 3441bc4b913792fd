"""Parsing of slice metadata from single-frame and enhanced multi-frame DICOM headers."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage

from ...contrast.series_descriptions import sanitize_description
from ...image.volume import Array
from ...utils.errors import InputError
from .datasets import read_dataset
from .reconstructions import Reconstruction, classify_reconstruction

# The study UID, patient ID, patient name and study date. Anonymizers may reuse the UID alone.
type StudyKey = tuple[str, ...]

UNKNOWN_STUDY_KEY: StudyKey = ()
CORRUPT_DICOM_MESSAGE = "not a readable DICOM file: corrupt or truncated"
MISSING_GEOMETRY_MESSAGE = "its header has no orientation, position or pixel spacing"
# Many programs write US (unspecified) for Hounsfield units.
HOUNSFIELD_RESCALE_TYPES = ("HU", "HOUNSFIELD", "US")
PROJECTION_IMAGE_TYPES = {"MIP", "MINIP", "VRT", "MAXIMUM", "MINIMUM"}
PROJECTION_TECHNIQUES = ("MAX_IP", "MIN_IP", "VOLUME_RENDER", "SURFACE_RENDER")


@dataclass(frozen=True, eq=False)
class DicomSlice:
    """The metadata of one DICOM image, or of one frame of a multi-frame file.

    Attributes:
        frame: The frame index in the file.
        non_ct_reason: Why this is not a CT slice in Hounsfield units; empty if it is one.
        demographics: The patient's sex and birth date.
        description: The series description, reduced to known technical words.
        acquisition: The acquisition number, followed by any temporal position index.
        origin_mm: The center of the first pixel, in LPS.
        pixel_steps_mm: A 3 x 2 matrix of the LPS offsets to the next column and the next row.
        pixel_format: BitsAllocated, BitsStored and PixelRepresentation.
    """

    path: Path
    frame: int
    non_ct_reason: str
    study_key: StudyKey = field(repr=False)
    demographics: tuple[str, ...] = field(repr=False)
    series_uid: str
    series_number: str
    description: str
    reconstruction: Reconstruction
    acquisition: str
    instance_number: str
    instance_uid: str
    class_uid: str
    slope: float
    intercept: float
    columns_rows: tuple[int, int]
    origin_mm: Array
    pixel_steps_mm: Array
    pixel_format: tuple[int | None, ...]

    @cached_property
    def normal(self) -> Array:
        """The unit normal of the image plane, in LPS."""
        normal = np.cross(*self.pixel_steps_mm.T)
        return normal / np.linalg.norm(normal)

    @property
    def pixel_spacing_mm(self) -> float:
        """The distance between adjacent columns."""
        return float(np.linalg.norm(self.pixel_steps_mm[:, 0]))

    @cached_property
    def location_mm(self) -> float:
        """The slice location: the position of the image plane along its normal."""
        return float(self.origin_mm @ self.normal)


def read_slice_headers(path: Path) -> list[DicomSlice]:
    """Read the metadata of each slice in a file.

    Returns:
        One item per frame. The list is empty for a file without cross-sectional images, such as a
        localizer, a report or a non-DICOM file.

    Raises:
        InputError: The header is corrupt, or is that of a CT image without geometry.
    """
    try:
        header = read_dataset(path)
        if "LOCALIZER" in _tokenize_image_type(header) or "SegmentSequence" in header:
            return []
        frames = _flatten_functional_groups(header)
        if all(map(_has_geometry, frames)) and "Columns" in header:
            return [
                _parse_slice_header(header, frame, path, index)
                for index, frame in enumerate(frames)
            ]
    except Exception as error:  # pydicom raises many exception types for a corrupt header
        raise InputError(path, CORRUPT_DICOM_MESSAGE) from error
    sop_class = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    if sop_class in (CTImageStorage, EnhancedCTImageStorage):
        # pydicom reads a truncated header up to its end without raising.
        cause = MISSING_GEOMETRY_MESSAGE if "Columns" in header else CORRUPT_DICOM_MESSAGE
        raise InputError(path, cause)
    return []


def read_study_key(path: Path) -> StudyKey | None:
    """Read the key that identifies the study of a file.

    Returns:
        The key; `UNKNOWN_STUDY_KEY` for a corrupt file; None for a file without slices.
    """
    with suppress(InputError):
        return next((dicom_slice.study_key for dicom_slice in read_slice_headers(path)), None)
    with suppress(Exception):
        if "Columns" in (header := read_dataset(path)):
            return _get_study_key(header)
    return UNKNOWN_STUDY_KEY


def _get_study_key(header: Any) -> StudyKey:
    uid = header.get("StudyInstanceUID") or header.get("SeriesInstanceUID")
    identifiers = map(header.get, ("PatientID", "PatientName", "StudyDate"))
    return tuple(str(value or "").strip("^ ").upper() for value in (uid, *identifiers))


def _flatten_functional_groups(header: Any) -> list[Any]:
    """Return one data set per frame, with its shared and per-frame attributes at top level."""
    frames = []
    for frame_groups in header.get("PerFrameFunctionalGroupsSequence", ()):
        frames.append(pydicom.Dataset())
        for groups in (*header.get("SharedFunctionalGroupsSequence", ()), frame_groups):
            for group in groups:
                if group.VR == "SQ" and group.value and not group.is_private:
                    frames[-1].update(group.value[0])
    return frames or [header]


def _has_geometry(frame: Any) -> bool:
    keywords = ("ImageOrientationPatient", "ImagePositionPatient", "PixelSpacing")
    return all(map(frame.get, keywords)) and bool(np.cross(*_get_pixel_steps_mm(frame).T).any())


def _get_pixel_steps_mm(frame: Any) -> Array:
    directions = np.array(frame.ImageOrientationPatient, float).reshape(2, 3).T
    # PixelSpacing lists the distance between rows first.
    return directions * np.array(frame.PixelSpacing, float)[::-1]


def _parse_slice_header(header: Any, frame: Any, path: Path, frame_index: int) -> DicomSlice:
    def get_text(*keywords: str) -> str:
        values = (dataset.get(keyword) for keyword in keywords for dataset in (frame, header))
        return str(next(filter(None, values), ""))

    temporal_index = get_text("TemporalPositionIndex", "TemporalPositionIdentifier")
    technique = get_text("VolumeBasedCalculationTechnique")
    return DicomSlice(
        path=path,
        frame=frame_index,
        non_ct_reason=_get_non_ct_reason(header, get_text("RescaleType"), technique),
        study_key=_get_study_key(header),
        demographics=(get_text("PatientSex"), get_text("PatientBirthDate")),
        series_uid=get_text("SeriesInstanceUID"),
        series_number=get_text("SeriesNumber") or "0",
        description=sanitize_description(get_text("SeriesDescription")),
        reconstruction=classify_reconstruction(
            get_text("SeriesDescription"),
            get_text("FrameType", "ImageType"),
            get_text("ConvolutionKernel"),
            get_text("MonoenergeticEnergyEquivalent"),
        ),
        acquisition=get_text("FrameAcquisitionNumber", "AcquisitionNumber")
        + (temporal_index and temporal_index.zfill(4)),
        instance_number=get_text("InstanceNumber"),
        instance_uid=get_text("SOPInstanceUID"),
        class_uid=get_text("SOPClassUID") or CTImageStorage,
        slope=float(get_text("RescaleSlope") or 1),
        intercept=float(get_text("RescaleIntercept") or 0),
        columns_rows=(int(header.Columns), int(header.Rows)),
        origin_mm=np.array(frame.ImagePositionPatient, float).reshape(3),
        pixel_steps_mm=_get_pixel_steps_mm(frame),
        pixel_format=tuple(map(header.get, ("BitsAllocated", "BitsStored", "PixelRepresentation"))),
    )


def _get_non_ct_reason(header: Any, rescale_type: str, technique: str) -> str:
    if (modality := header.get("Modality") or "missing") != "CT":
        return f"its modality is {modality}"
    if header.get("BitsAllocated") == 8:
        return "it contains 8-bit or color images"
    if rescale_type and not rescale_type.upper().startswith(HOUNSFIELD_RESCALE_TYPES):
        return f"its values are in {rescale_type}, not Hounsfield units"
    if technique in PROJECTION_TECHNIQUES or PROJECTION_IMAGE_TYPES & _tokenize_image_type(header):
        return "it contains projections, such as MIP"
    return ""


def _tokenize_image_type(header: Any) -> set[str]:
    """Split ImageType into words, since Siemens writes values such as `CT_SOM5 MIP`."""
    return set(re.findall("[A-Z]+", str(header.get("ImageType"))))
