"""Directories of labeled scans in the KiTS layout, and their split by patient."""

import hashlib
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..image.orientation import is_same_grid
from ..image.volume import Volume
from ..io.nifti import read_nifti, read_nifti_grid
from ..io.readers import KITS_SCAN_FILE_NAME, MASK_FILE_NAME, read_mask, read_scan
from ..utils.errors import InputError

MAX_LISTED_NAMES = 5
# In order of precedence.
VESSEL_FILE_NAMES = ("vessels.nii.gz", "vessels_model_labelled.nii.gz")
PIN_FILE_NAME = "pins.nii.gz"


@dataclass(frozen=True)
class LabeledScan:
    """The files of one case.

    Attributes:
        patient: The case directory's name, which identifies the patient in every data set.
        scan_path: The CT.
        labels_path: Kidney, tumor and cyst labels.
        is_tumor_free: Whether the labels are a model's, for a scan without a kidney tumor.
        vessels_path: Labels 1 artery, 2 vein and 3 ureter; a larger value means unlabeled.
        pins_path: Annotators' marks inside the vessels, as bits: 1 artery, 2 vein and 4 ureter.
    """

    patient: str
    scan_path: Path
    labels_path: Path
    is_tumor_free: bool = False
    vessels_path: Path | None = None
    pins_path: Path | None = None

    @classmethod
    def from_directory(cls, directory: Path, vessel_directory: Path | None = None) -> Self:
        """Validate a case from its headers alone, so that bad data fails before any long work."""
        scan_path, labels_path = directory / KITS_SCAN_FILE_NAME, directory / MASK_FILE_NAME
        if not labels_path.is_file():
            raise InputError(directory, f"has no {MASK_FILE_NAME}")
        if vessel_directory:
            vessel_directory = vessel_directory / directory.parent.name / directory.name
        vessel_paths = [(vessel_directory or directory) / name for name in VESSEL_FILE_NAMES]
        vessels_path = next((path for path in vessel_paths if path.is_file()), None)
        pins_path = next((vessel_directory or directory).glob(PIN_FILE_NAME), None)
        for path in filter(None, (labels_path, vessels_path, pins_path)):
            if not is_same_grid(read_nifti_grid(scan_path), read_nifti_grid(path)):
                raise InputError(path, f"does not lie on the grid of {KITS_SCAN_FILE_NAME}")
        return cls(
            directory.name, scan_path, labels_path, vessels_path=vessels_path, pins_path=pins_path
        )

    def compute_cache_key(self, *settings: object) -> str:
        """Hash the paths, sizes and modification times of the files, together with `settings`."""
        paths = filter(None, (self.scan_path, self.labels_path, self.vessels_path))
        stamps = [(str(path), path.stat().st_size, path.stat().st_mtime) for path in paths]
        return hashlib.sha256(repr([stamps, settings]).encode()).hexdigest()[:24]

    def read_volumes(self) -> tuple[Volume, Volume]:
        """Return the scan and its labels. A tumor-free scan's may contain an ignore label."""
        read_labels = read_nifti if self.is_tumor_free else read_mask
        return read_scan(self.scan_path, min_slices=1), read_labels(self.labels_path)

    def read_vessel_labels(self) -> Volume | None:
        return read_nifti(self.vessels_path) if self.vessels_path else None


def find_labeled_scans(
    datasets: Iterable[Path], vessel_directory: Path | None = None
) -> list[LabeledScan]:
    """Return the cases in `datasets`, each of which is a case directory or a directory of them.

    Raises:
        InputError: If a data set is empty, or a case lacks labels on its scan's grid.
    """
    cases = []
    for dataset in datasets:
        dataset_cases = [
            LabeledScan.from_directory(path.parent, vessel_directory)
            for pattern in (KITS_SCAN_FILE_NAME, f"*/{KITS_SCAN_FILE_NAME}")
            for path in sorted(dataset.resolve().glob(pattern))
        ]
        if not dataset_cases:
            raise InputError(dataset, f"holds no case directory with an {KITS_SCAN_FILE_NAME}")
        cases += dataset_cases
    return cases


def read_patient_list(path: Path, cases: list[LabeledScan]) -> tuple[set[str], list[str]]:
    """Return the patients of `cases` that a text file names, and its names that match no case.

    One list may serve several data sets, so the cases of sibling data sets match too.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(path, f"cannot be read as UTF-8 text ({error})") from error
    roots = {case.scan_path.parents[:3][-1] for case in cases}
    sibling_scans = [scan for root in roots for scan in root.glob(f"*/*/{KITS_SCAN_FILE_NAME}")]
    known_names = {case.patient.casefold() for case in cases}
    known_names |= {scan.parent.name.casefold() for scan in sibling_scans}
    cells = [cell.strip() for cell in re.split(r'[\n\t,;"]', text)]
    names = [
        name
        for cell in cells
        for name in ([cell] if cell.casefold() in known_names else cell.split())
    ]
    listed_names = {name.casefold() for name in names}
    patients = {case.patient for case in cases if case.patient.casefold() in listed_names}
    if not patients:
        raise InputError(path, "names none of the case directories")
    return patients, [name for name in names if name.casefold() not in known_names]


def format_unmatched_names(names: list[str]) -> str:
    suffix = f" and {len(names) - MAX_LISTED_NAMES} more" if len(names) > MAX_LISTED_NAMES else ""
    return f"no case directory is named {', '.join(names[:MAX_LISTED_NAMES])}{suffix}"


def select_every_fifth_patient(cases: Iterable[LabeledScan]) -> set[str]:
    """Select by a hash of the name, so that adding cases moves no patient across the split."""
    return {case.patient for case in cases if zlib.crc32(case.patient.encode()) % 5 == 0}
