"""Discovery of the scans in a directory tree."""

import json
import re
from collections.abc import Hashable, Iterable
from contextlib import suppress
from pathlib import Path

from .readers import KITS_SCAN_FILE_NAME, SCAN_EXTENSIONS, resolve_dicomdir

# The masks and backups that a result directory can contain.
MASK_NAME_PATTERN = re.compile(
    r"(segmentation|ct_labels)(\.kept-\d+)?\.nii\.gz|ct\.kept-\d+\.nii\.gz|.*\.seg\.nrrd", re.I
)


def find_scans(path: Path, excluded_directory: Path) -> list[Path]:
    """List the scans under `path`, recursively. A DICOM study counts as one scan.

    Args:
        path: A scan, or a directory of scans.
        excluded_directory: A directory that is not searched, usually the output directory.

    Returns:
        Paths for `read_scan`. Unreadable paths are included, as is `path` itself if it contains no
        scan, so that the reader reports the cause. A CT that was exported to a result directory
        is a copy, and is listed only if there is no other scan.
    """
    path = resolve_dicomdir(path)
    scans = _search_directory(path, excluded_directory.resolve())[0] if path.is_dir() else []
    return [scan for scan in scans if not _is_exported_ct(scan)] or scans or [path]


def _search_directory(directory: Path, excluded: Path) -> tuple[list[Path], set[Hashable]]:
    """Return the scans under `directory`, and the keys of the DICOM studies among them."""
    try:
        if (directory / KITS_SCAN_FILE_NAME).is_file():
            return [directory / KITS_SCAN_FILE_NAME], set()
        children = [path for path in sorted(directory.iterdir()) if not _is_ignored(path, excluded)]
    except PermissionError:
        return [directory], set()
    local_studies = _read_first_study_key(
        child for child in children if child.is_file() and not _has_scan_extension(child)
    )
    scans, studies, dicom_subdirectories = [], set(local_studies), []
    for child in children:
        if child.is_dir():
            child_scans, child_studies = _search_directory(child, excluded)
            scans += child_scans
            studies |= child_studies
            dicom_subdirectories += [child] if child_studies else []
        elif _has_scan_extension(child) and not _has_mask_name(child):
            scans.append(child)
    if studies and (archives := [scan for scan in scans if scan.suffix.lower() == ".zip"]):
        from .dicom.archives import may_contain_dicom

        # A patient's disc often includes a zipped viewer.
        scans = [scan for scan in scans if scan not in archives or may_contain_dicom(scan)]
    if len(studies) == 1 and len(dicom_subdirectories) > 1:
        from .dicom.patient_matching import contain_single_patient

        # An anonymizer may have given several patients the same IDs.
        if not contain_single_patient(dicom_subdirectories):
            studies = {(study, child) for study in studies for child in dicom_subdirectories}
    # Corrupt files have an empty study key, and are not known to belong together.
    if len(studies) == 1 and all(studies):
        return [directory, *(scan for scan in scans if not scan.is_dir())], studies
    return [directory, *scans] if local_studies else scans, studies


def _is_ignored(path: Path, excluded: Path) -> bool:
    return path.name.startswith(".") or path.name == "__MACOSX" or path.resolve() == excluded


def _has_scan_extension(path: Path) -> bool:
    return path.name.lower().endswith(SCAN_EXTENSIONS)


def _has_mask_name(path: Path) -> bool:
    return MASK_NAME_PATTERN.fullmatch(path.name) is not None


def _is_exported_ct(path: Path) -> bool:
    """Return whether the `case.json` beside `path` lists it among the exported files."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return path.name in json.loads((path.parent / "case.json").read_bytes())["ledger"]["files"]
    return False


def _read_first_study_key(files: Iterable[Path]) -> set[Hashable]:
    """Return a set of at most one key. The DICOM reader detects any other study later."""
    from .dicom.headers import UNKNOWN_STUDY_KEY, read_study_key

    studies: set[Hashable] = set()
    for study in map(read_study_key, files):
        if study == UNKNOWN_STUDY_KEY:
            studies = {study}
        elif study:
            return {study}
    return studies
