"""The three stages that each scan of a batch passes through: read, segment and write."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..case.case import Case
from ..case.lesion_reference import LesionReference
from ..case.record import CaseRecord
from ..cohort.output_directory import BatchItemResult
from ..export.kinds import get_export_kind, parse_export_kinds
from ..image.grid_alignment import sample_nearest_voxel
from ..image.volume import Volume
from ..io.additional_phases import attach_phases
from ..io.readers import PathSource
from ..models.loading import Model, load_model
from ..multiphase.phase_records import hash_scan_voxels
from ..networks.device import DeviceChoice
from ..pipeline import add_multiphase_analysis, list_clicks, segment_tumor_at_point, segment_volume
from ..storage.result_directory import ResultDirectory
from ..storage.save_rules import OVERWRITE_ADVICE, merge_stored_case
from ..storage.saving import ExportError, save_case
from ..terminology.labels import TUMOR
from ..utils.callbacks import ProgressCallback, WarningCallback
from ..utils.errors import InputError, KidneyTumorSegError, ModelError, format_failure
from ..utils.version import get_software_version
from .given_entries import GivenEntries
from .result_finder import ResultFinder, ScanInput


@dataclass(eq=False)
class ScanTask:
    """The state of one scan between the stages. After an error, later stages do nothing.

    Attributes:
        scan_input: The input.
        result_name: The name of its result directory.
        scan: The CT; None if the result is up to date.
        stored_case: The existing result, if it must be updated.
        case: The case to save.
        device: The device that ran the model; None if the model did not run.
        error: The message of the error that ended the task.
    """

    scan_input: ScanInput
    result_name: str = ""
    scan: Volume | None = None
    stored_case: Case | None = None
    case: Case | None = None
    device: str | None = None
    error: str | None = None

    @contextmanager
    def capture_errors(self) -> Iterator[None]:
        """Record an exception as the task's error, unless it would affect every scan."""
        try:
            yield
        except Exception as error:
            if _affects_every_scan(error):
                raise
            self.scan = self.stored_case = self.case = None
            self.error = format_failure(self.scan_input.path or self.scan_input.name, error)


@dataclass(frozen=True)
class ScanProcessor:
    """The stages of one batch, each for its own thread. See `segment_batch` for the options."""

    finder: ResultFinder
    model: PathSource
    model_version: str
    device: DeviceChoice
    cleanup: bool
    tumor_at: Sequence[Sequence[float]]
    background_at: Sequence[Sequence[float]]
    overwrite: bool
    export_kinds: Sequence[str]
    notify: WarningCallback
    phase_scans: Sequence[Volume]
    entries: GivenEntries
    outlines_only: bool

    @cached_property
    def loaded_model(self) -> Model:
        return load_model(self.model, self.device)

    @property
    def clicks(self) -> list[tuple[Sequence[float], bool]]:
        return list_clicks(self.tumor_at, self.background_at)

    def read_input(self, scan_input: ScanInput) -> ScanTask:
        """Read the scan, and its existing result if that must be updated."""
        task = ScanTask(scan_input)
        with task.capture_errors():
            task.scan = scan = attach_phases(self.finder.read_input(scan_input), self.phase_scans)
            with self.finder.claim_result_directory(scan_input) as directory:
                task.result_name = directory.path.name
                if self.overwrite or not directory.mask_files:
                    return task
                if not self.clicks:
                    self._validate_same_model(directory)
                if self._is_up_to_date(directory, scan):
                    task.scan = None
                else:
                    task.stored_case = directory.load_case(scan, notify=self.notify)
        return task

    def segment_scan(self, task: ScanTask, progress: ProgressCallback) -> None:
        """Set `task.case`, by running the model or by updating the stored case."""
        with task.capture_errors():
            if task.scan is None:
                return
            stored = task.stored_case
            if stored and (self.clicks or not _should_segment_again(stored)):
                needs_analysis = self._needs_multiphase_analysis(stored.record)
                case = (
                    add_multiphase_analysis(stored, self.loaded_model) if needs_analysis else stored
                )
                for point, is_positive in self.clicks:
                    if not _is_click_already_applied(stored, point, is_positive):
                        progress("Applying a click", 0.5)
                        case, task.device = segment_tumor_at_point(
                            case, point, self.model, self.device, is_positive
                        )
                task.case = case
            else:
                progress("Loading the model", 0.05)
                options = (self.device, self.cleanup, self.tumor_at, progress, self.outlines_only)
                result = segment_volume(task.scan, self.loaded_model, *options, self.background_at)
                scan_hash = self.finder.get_scan_hash(task.scan_input)
                task.case, task.device = (
                    result.with_provenance(scan_sha256=scan_hash),
                    result.device,
                )

    def write_result(self, task: ScanTask) -> BatchItemResult:
        """Save `task.case`, if there is one, and return the task's result."""
        scan_input = task.scan_input
        if task.case is not None:
            with task.capture_errors(), self.finder.claim_result_directory(scan_input) as directory:
                return self._save_task_case(task, task.case, directory)
        name = task.result_name or self.finder.output.get_failure_name(scan_input)
        return BatchItemResult(name, scan_input.path, error=task.error)

    def _is_up_to_date(self, directory: ResultDirectory, scan: Volume) -> bool:
        record, provenance = directory.record, directory.record.provenance
        kinds = parse_export_kinds(self.export_kinds, dicom=bool(scan.dicom_files)) | {"preview"}
        is_unedited = provenance.automatic_mask_hash == directory.checksums.mask_hash
        return (
            not self.clicks
            and kinds <= set(map(get_export_kind, directory.files))
            and not self._needs_multiphase_analysis(record)
            and self.entries.are_already_applied(record.user_inputs, directory.path.name)
            and directory.is_current
            and not (is_unedited and provenance.software != get_software_version())
        )

    def _needs_multiphase_analysis(self, record: CaseRecord) -> bool:
        """Return whether a phase is new to the result, or it was made with `outlines_only`."""
        if self.outlines_only:
            return False
        analyzed_hashes = {phase.voxel_hash for phase in record.phases}
        was_skipped = not analyzed_hashes and record.provenance.software == get_software_version()
        return was_skipped or not analyzed_hashes >= set(map(hash_scan_voxels, self.phase_scans))

    def _validate_same_model(self, directory: ResultDirectory) -> None:
        provenance = directory.record.provenance
        # A software update may ship new weights under the same model name.
        is_update = provenance.software != get_software_version() and (
            (provenance.model or "").rpartition(" ")[0] == self.model_version.rpartition(" ")[0]
        )
        is_same_model = provenance.model == self.model_version or is_update
        if not is_same_model or provenance.cleanup != self.cleanup:
            cause = f"holds the result of another model or options; {OVERWRITE_ADVICE}"
            raise InputError(directory.path, cause)

    def _save_task_case(
        self, task: ScanTask, case: Case, directory: ResultDirectory
    ) -> BatchItemResult:
        name, path, stored = directory.path.name, task.scan_input.path, task.stored_case
        may_replace = self.overwrite or not directory.mask_files
        if not (may_replace or (stored and directory.has_same_mask_as(stored))):
            # Another process, or the user, saved a mask after the read stage.
            if self.clicks:
                raise InputError(directory.path, "was changed meanwhile; give the point again")
            return BatchItemResult(name, path)
        case = case.with_provenance(source_sha256=task.scan_input.source_sha256)
        case = self.entries.apply_to_case(merge_stored_case(case, directory), name)
        only_adds_exports = (
            case.merge_base is not None
            and not task.device
            and directory.is_current
            and case.record.phases == directory.record.phases
            and case.user_inputs == directory.record.user_inputs
        )
        kinds, message = ("nifti", *self.export_kinds), None
        try:
            case = save_case(case, directory, kinds, self.notify, rewrite_valid=False)
        except ExportError as error:
            case, message = error.saved_case, format_failure(path or name, error)
        measurements = None if only_adds_exports else case.measurements
        return BatchItemResult(name, path, measurements, task.device, message)


def _should_segment_again(case: Case) -> bool:
    """Return whether another software version produced the case, and nobody has edited it."""
    is_outdated = case.record.provenance.software != get_software_version()
    return is_outdated and case.edited is False and not case.lumens_edited


def _is_click_already_applied(case: Case, point_ras_mm: Sequence[float], is_positive: bool) -> bool:
    """Return whether an earlier run had this click, and the mask still agrees with it."""
    point = tuple(map(float, point_ras_mm))
    if not is_positive:
        is_tumor = sample_nearest_voxel(case.mask, np.array([point]))[0] == TUMOR
        return LesionReference(point) in case.record.annotations.negative_clicks and not is_tumor
    return (
        LesionReference(point) in case.record.annotations.clicks
        and case.find_tumor_index(LesionReference.from_click(point)) is not None
    )


def _affects_every_scan(error: Exception) -> bool:
    """Return whether the error is about a missing package, device or model, not about one scan."""
    is_setup_error = isinstance(error, KidneyTumorSegError) and not isinstance(error, InputError)
    return is_setup_error or isinstance(error, ImportError | ModelError)
