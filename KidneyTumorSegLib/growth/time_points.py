"""Load one scan of a longitudinal comparison: its case, contrast phase and DICOM attributes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path

from ..case.case import Case
from ..case.scan_identity import is_recorded_scan
from ..contrast.phase_classification import classify_phase
from ..export.kinds import DICOM_KINDS, EXPORT_FILE_NAMES
from ..image.grid_alignment import paste_onto_grid
from ..image.volume import Volume
from ..io.dicom.archives import materialize_dicom_files
from ..io.readers import MASK_FILE_NAME, PathSource, read_mask, read_scan
from ..measurement.missing_values import MissingReason
from ..measurement.records import Side
from ..measurement.warning_codes import NOT_ENHANCED
from ..planning.nephrometry.landmarks import KidneyLandmarks, find_landmarks
from ..storage.result_directory import ResultDirectory
from ..utils.dates import parse_dicom_date
from ..utils.errors import InputError
from .kidney_surfaces import KidneySurface, extract_kidney_surface

DEMOGRAPHIC_DISPLAY_NAMES = {
    "PatientID": "patient ID",
    "PatientBirthDate": "birth date",
    "PatientSex": "sex",
}
# Results saved before phase classification record their phase only through these warnings.
PHASES_BY_WARNING_CODE = {NOT_ENHANCED: "unenhanced", "late_phase": "excretory"}


@dataclass(frozen=True, eq=False)
class TimePoint:
    """One scan of a comparison.

    Attributes:
        case: Its segmentation and measurements.
        ct: Its CT, for images and phase classification, if available.
        header: StudyDate and demographics by DICOM keyword; empty without DICOM.
    """

    case: Case
    ct: Volume | None
    header: dict[str, str]

    @cached_property
    def kidney_surfaces(self) -> list[tuple[Side | None, KidneySurface]]:
        """The side and surface of each kidney."""
        instances = self.case.instances
        pairs = zip(self.case.annotated_measurements.kidneys, instances.kidneys, strict=True)
        return [
            (kidney.side, extract_kidney_surface(instance.components[0], instances.labels))
            for kidney, instance in pairs
        ]

    @cached_property
    def landmarks(self) -> dict[int, KidneyLandmarks | MissingReason]:
        """The landmarks of each kidney with a tumor, by kidney index."""
        instances = self.case.instances
        return {index: find_landmarks(instances, index) for index in instances.tumor_kidney_indices}

    @cached_property
    def phase(self) -> str | None:
        """The contrast phase: as stored, else classified from the CT, else implied by a warning."""
        stored_phases = (record.phase for record in self.case.record.phases if record.is_segmented)
        if phase := next(stored_phases, None):
            return phase
        kidney_masks = [kidney.components[0].mask for kidney in self.case.instances.kidneys]
        if self.ct and (phase := classify_phase(self.ct, kidney_masks)):
            return phase
        codes = (warning.code for warning in self.case.annotated_measurements.warnings)
        return next(filter(None, map(PHASES_BY_WARNING_CODE.get, codes)), None)

    @property
    def study_date(self) -> date | None:
        """The DICOM StudyDate, or None if it is absent or invalid."""
        return parse_dicom_date(self.header.get("StudyDate", ""))


def load_time_point(result: Case | PathSource, ct: PathSource | Volume | None = None) -> TimePoint:
    """Load one result for comparison.

    Args:
        result: A case, a result directory or a mask file.
        ct: Its CT. By default, the case's own CT or the one exported to the directory.

    Returns:
        The time point. Its header comes from the CT, or else from the directory's DICOM exports.

    Raises:
        InputError: If an input is unreadable, `result` contains several results, or `ct` is not
            the scan that was segmented.
    """
    case, exports = (result, {}) if isinstance(result, Case) else _load_result(Path(result))
    scan = case.ct if ct is None else _read_matching_scan(case, ct)
    if scan is None and "ct" in exports:
        scan = read_scan(exports["ct"], min_slices=1)
    if ct is not None and not case.record.cached_ct_measurements:
        case = Case(case.mask, ct=scan, record=case.record)
    dicom_exports = [exports[kind] for kind in DICOM_KINDS if kind in exports]
    return TimePoint(case, scan, _read_dicom_header((scan and scan.dicom_files) or dicom_exports))


def find_demographic_mismatch(time_points: Sequence[TimePoint]) -> str | None:
    """Return the display name of the first patient attribute on which the headers disagree."""
    for keyword, display_name in DEMOGRAPHIC_DISPLAY_NAMES.items():
        if len({time_point.header.get(keyword) for time_point in time_points} - {None, ""}) > 1:
            return display_name
    return None


def _load_result(path: Path) -> tuple[Case, dict[str, Path]]:
    """Return the case of a result directory or mask, and the paths of its exports by kind."""
    directory = ResultDirectory(path)
    if directory.has_case or directory.mask_files:
        names = EXPORT_FILE_NAMES.items()
        exports = {kind: directory.path / name for kind, name in names if name in directory.files}
        return directory.load_case(), exports
    if any(directory.path.glob(f"*/{MASK_FILE_NAME}")):
        raise InputError(directory.path, "contains several results; give the directory of one")
    return Case(read_mask(directory.path)), {}


def _read_matching_scan(case: Case, ct: PathSource | Volume) -> Volume:
    """Read `ct`, and reject it unless it is the case's scan: another would give a wrong date."""
    scan = read_scan(ct, 1, case.record.provenance.series)
    if paste_onto_grid(case.mask, scan) is None or not is_recorded_scan(replace(case, ct=scan)):
        source = "the CT" if isinstance(ct, Volume) else ct
        raise InputError(
            source, "is not the scan of its result; give the CTs in the results' order"
        )
    return scan


def _read_dicom_header(paths: Sequence[Path]) -> dict[str, str]:
    if not paths:
        return {}
    from pydicom import dcmread

    keywords = ["StudyDate", *DEMOGRAPHIC_DISPLAY_NAMES]
    with materialize_dicom_files(paths[:1]) as (path,):
        dataset = dcmread(path, specific_tags=list(keywords), force=True)
    return {keyword: str(dataset.get(keyword) or "").strip() for keyword in keywords}
