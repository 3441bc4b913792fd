"""The export kinds that `--export` accepts, and their file names."""

import re
from collections.abc import Iterable

from ..utils.errors import InputError

EXPORT_FILE_NAMES = {
    "report": "report.html",
    "model": "model.html",
    "json": "measurements.json",
    "csv": "measurements.csv",
    "nifti": "segmentation.nii.gz",
    "seg.nrrd": "segmentation.seg.nrrd",
    "stl": "*.stl",
    "ct": "ct.nii.gz",
    "dicom-seg": "segmentation.dcm",
    "dicom-sr": "measurements.dcm",
    "dicom-pdf": "report.dcm",
}
# The mask on the grid of `ct.nii.gz`, written only if gantry tilt was removed.
UNTILTED_MASK_FILE_NAME = "ct_labels.nii.gz"
# The thumbnail on the index page.
PREVIEW_FILE_NAME = "preview.jpg"
STL_FILE_NAME_PATTERN = (
    r"(((left|right)_kidney|kidney_\d+)(_territory_\d+)?|tumor_\d+|cysts"
    r"|aorta|renal_arteries|inferior_vena_cava|renal_veins|collecting_system|ureters)\.stl"
)
EXPORT_KINDS = tuple(EXPORT_FILE_NAMES)
# These files identify the patient.
DICOM_KINDS = ("dicom-seg", "dicom-sr", "dicom-pdf")
# Safe to write by default: these contain neither patient identifiers nor the whole scan.
DEFAULT_KINDS = tuple(kind for kind in EXPORT_KINDS if kind not in (*DICOM_KINDS, "ct"))
MASK_KINDS = ("nifti", "seg.nrrd", "dicom-seg")
# Slicer's own segmentation node, which only the panel exports.
SLICER_SEGMENTS_FILE_NAME = "segments.seg.nrrd"
# Written automatically with the mask of a case that has lumens.
ANATOMY_FILE_NAME = "anatomy.seg.nrrd"
MASK_FILE_NAMES = (*(EXPORT_FILE_NAMES[kind] for kind in MASK_KINDS), SLICER_SEGMENTS_FILE_NAME)
KIND_BY_FILE_NAME = {name: kind for kind, name in EXPORT_FILE_NAMES.items()} | {
    "report.pdf": "report",
    "model.glb": "model",
    UNTILTED_MASK_FILE_NAME: "ct",
    PREVIEW_FILE_NAME: "preview",
    ANATOMY_FILE_NAME: "anatomy",
    SLICER_SEGMENTS_FILE_NAME: "slicer",
}
# Requesting a key also writes its value, which it references.
KIND_DEPENDENCIES = {"dicom-sr": "dicom-seg", "ct": "nifti"}


def get_export_kind(file_name: str) -> str | None:
    """Return the export kind that writes `file_name`, or None for any other file."""
    return (
        "stl"
        if re.fullmatch(STL_FILE_NAME_PATTERN, file_name)
        else KIND_BY_FILE_NAME.get(file_name)
    )


def parse_export_kinds(kinds: str | Iterable[str], dicom: bool = True, ct: bool = True) -> set[str]:
    """Parse export kinds, expanding "all" and adding dependencies.

    Args:
        kinds: Case-insensitive names. Each string may be a comma-separated list.
        dicom: Whether "all" includes the DICOM kinds.
        ct: Whether "all" includes the scan.

    Returns:
        A subset of `EXPORT_KINDS`.

    Raises:
        InputError: If a name is unknown.
    """
    joined = kinds if isinstance(kinds, str) else ",".join(kinds)
    names = {name.strip().lower() for name in joined.split(",")} - {""}
    if unknown := sorted(names - {"all", *EXPORT_KINDS}):
        raise InputError(
            unknown[0], f"unknown export kind: choose from {', '.join(EXPORT_KINDS)} or all"
        )
    if "all" in names:
        names |= {*DEFAULT_KINDS, *(DICOM_KINDS if dicom else ()), *(["ct"] if ct else ())}
    return names - {"all"} | {KIND_DEPENDENCIES[name] for name in names & KIND_DEPENDENCIES.keys()}
