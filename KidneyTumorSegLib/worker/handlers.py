"""The worker's request handlers.

To add a request, define it in `messages`, and register its handler here.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import singledispatch
from pathlib import Path

from ..batch.given_entries import GivenEntries
from ..batch.result_finder import ScanInput
from ..batch.segment_scans import segment_batch
from ..case.case import Case
from ..case.record import CaseRecord
from ..cohort.clinical_table import read_clinical
from ..cohort.directory_names import iter_candidate_names, sanitize_name
from ..cohort.output_directory import BatchItemResult, OutputDirectory, lock_result_directory
from ..export.kinds import DICOM_KINDS, get_export_kind, parse_export_kinds
from ..growth.comparison_page import write_comparison
from ..image.boxes import find_bounding_box
from ..image.grid_alignment import paste_onto_grid
from ..image.orientation import is_same_grid, to_canonical
from ..image.volume import Volume
from ..io.additional_phases import attach_phases
from ..io.readers import read_scan
from ..measurement.records import QualityWarning
from ..measurement.warning_codes import VESSELS_NOT_SEGMENTED
from ..models.loading import load_model
from ..pipeline import add_multiphase_analysis, segment_tumor_at_point, segment_without_measuring
from ..planning.nephrometry.landmarks import sinus_mask
from ..storage.result_directory import ResultDirectory
from ..storage.saving import ExportError, save_case
from ..utils.callbacks import ProgressCallback, log_warning
from ..utils.errors import InputError
from . import messages
from .dicom_source import attach_dicom_files
from .events import ProgressEvent, ScanFinishedEvent
from .messages import CasePayload, CtPayload

type ProgressSender = Callable[[ProgressEvent], None]

_cached_ct: list[Volume] = []


@singledispatch
def handle_request(request: object, send_progress: ProgressSender) -> object:
    """Executes `request`, and returns its response."""
    raise TypeError(f"No handler is registered for {type(request).__name__}")


@handle_request.register
def _handle_load_model(request: messages.LoadModelRequest, send_progress: ProgressSender) -> str:
    return str(load_model(request.choice.model, request.choice.device).device)


@handle_request.register
def _handle_segmentation_request(
    request: messages.SegmentRequest, send_progress: ProgressSender
) -> CasePayload:
    model, device = request.choice.model, request.choice.device
    progress = _create_progress_callback(send_progress)
    result = segment_without_measuring(_resolve_ct(request.ct), model, device, progress)
    message = "The vessels are not segmented yet, and the contrast phases are not analyzed."
    annotations = result.record.annotations
    warnings = (*annotations.warnings, QualityWarning(VESSELS_NOT_SEGMENTED, message))
    record = replace(result.record, annotations=replace(annotations, warnings=warnings))
    return CasePayload.from_case(result.with_record(record))


@handle_request.register
def _handle_multiphase_analysis(
    request: messages.VesselRequest, send_progress: ProgressSender
) -> CasePayload:
    case = request.case.to_case(attach_phases(_resolve_ct(request.ct), request.phases))
    case = add_multiphase_analysis(case, load_model(request.choice.model, request.choice.device))
    return CasePayload.from_case(case.with_cached_ct_measurements())


@handle_request.register
def _handle_click_correction(
    request: messages.ClickRequest, send_progress: ProgressSender
) -> messages.ClickResponse:
    record, choice = CaseRecord(annotations=request.annotations), request.choice
    case = Case(request.mask, ct=_resolve_ct(request.ct), record=record)
    send_progress(ProgressEvent("Applying a click", 0.3))
    case, device = segment_tumor_at_point(
        case, request.point_ras_mm, choice.model, choice.device, request.is_positive
    )
    review_flag = case.record.annotations.review_flags[-1] if request.is_positive else None
    return messages.ClickResponse(case.mask, review_flag, device)


@handle_request.register
def _handle_nephrometry_scoring(
    request: messages.ScoreRequest, send_progress: ProgressSender
) -> messages.ScoreResponse:
    case = Case(request.mask, ct=_resolve_ct(request.ct) if request.ct else None)
    sinus = sinus_mask(case.mask, case.ct)
    box = find_bounding_box(sinus.array)
    return messages.ScoreResponse(case.nephrometry_measurements, sinus.crop(box) if box else None)


@handle_request.register
def _handle_case_export(request: messages.ExportRequest, send_progress: ProgressSender) -> Path:
    case = request.case.to_case(_resolve_ct(request.ct) if request.ct else None, request.phases)
    # The files are optional for the report, which takes its instance numbers from them.
    needs_dicom = not parse_export_kinds(request.kinds, dicom=False).isdisjoint(DICOM_KINDS)
    case = _attach_dicom_source(case, request.dicom_files, needs_dicom)
    directory = _find_unused_directory(request.parent_directory, request.name)
    with lock_result_directory(directory) as result_directory:
        save_case(
            case,
            result_directory,
            request.kinds,
            log_warning,
            request.attachments_directory.iterdir(),
        )
    return directory


@handle_request.register
def _handle_comparison_export(
    request: messages.ComparisonRequest, send_progress: ProgressSender
) -> Path:
    cases = [case.to_case(ct) for case, ct in zip(request.cases, request.cts, strict=True)]
    return write_comparison(
        request.comparison, cases, _find_unused_directory(request.parent_directory, "comparison")
    )


@handle_request.register
def _handle_result_save(
    request: messages.SaveRequest, send_progress: ProgressSender
) -> messages.SaveResponse:
    case = request.case.to_case(_resolve_ct(request.ct) if request.ct else None, request.phases)
    notices: list[str] = []
    assert case.merge_base, "SaveRequest needs a case that was loaded from a result directory"
    path, output = case.merge_base.directory, OutputDirectory(case.merge_base.directory.parent)
    with output.lock(path.name):
        directory = ResultDirectory(path)
        if not directory.has_case or not directory.is_same_patient(case):
            raise InputError(path, "no longer holds this scan's result; use Export")
        mask = (
            _reorient_to_grid(case.mask, directory.read_mask_file(directory.mask_files[0]).labels)
            if directory.mask_files
            else case.mask
        )
        if mask is None:
            raise InputError(path, "the CT has changed or moved since it was opened; use Export")
        case = replace(
            case, mask=mask, record=replace(case.record, provenance=directory.record.provenance)
        )
        if {"report", *DICOM_KINDS} & set(map(get_export_kind, directory.files)):
            case = _attach_dicom_source(case, request.dicom_files, required=False)
        try:
            saved = save_case(case, directory, ["nifti"], notices.append)
        except ExportError as error:
            # The segmentation was saved, so the scene must receive the new merge base.
            saved = error.saved_case
            notices.append(str(error))
    output.update_summaries([BatchItemResult(path.name, None)], notices.append)
    assert saved.merge_base
    return messages.SaveResponse(saved.merge_base, tuple(notices))


@handle_request.register
def _handle_batch_segmentation(
    request: messages.BatchRequest, send_progress: ProgressSender
) -> tuple[str, ...]:
    notices: list[str] = []

    def on_item_finished(item: BatchItemResult) -> None:
        # Cancel kills this process, so the summary is updated after every scan.
        OutputDirectory(request.output_directory).update_summaries([item], notices.append)
        path = str(item.path) if item.path else None
        send_progress(ProgressEvent("", 0.0, ScanFinishedEvent(item.name, path, item.error)))

    segment_batch(
        [
            source if isinstance(source, Path) else ScanInput(source.name, None, source.volume.read)
            for source in request.inputs
        ],
        request.output_directory,
        request.choice.model,
        request.choice.device,
        progress=_create_progress_callback(send_progress),
        on_item_finished=on_item_finished,
        notify=notices.append,
        entries=GivenEntries(
            clinical=read_clinical(request.clinical_table) if request.clinical_table else None
        ),
    )
    return tuple(dict.fromkeys(notices))


@handle_request.register
def _handle_result_open(
    request: messages.OpenRequest, send_progress: ProgressSender
) -> messages.OpenResponse:
    send_progress(ProgressEvent("Reading the scan", 0.1))
    notices: list[str] = []
    with OutputDirectory(request.result_directory.parent).lock(request.result_directory.name):
        case = ResultDirectory(request.result_directory).load_case(notify=notices.append)
    if isinstance(request.ct, Path):
        ct = read_scan(request.ct, series=case.record.provenance.series)
    else:
        ct = _resolve_ct(request.ct)
    if (mask := _reorient_to_grid(case.mask, ct)) is None:
        raise InputError(
            request.result_directory, "its mask does not lie on this CT, which has changed or moved"
        )
    case = replace(case, mask=mask, ct=ct).with_cached_ct_measurements()
    loaded_ct = ct if isinstance(request.ct, Path) else None
    return messages.OpenResponse(
        CasePayload.from_case(case), loaded_ct, tuple(notices), case.study.get_other_phases()
    )


def _resolve_ct(payload: CtPayload) -> Volume:
    if payload.volume:
        _cached_ct[:] = [payload.volume]
    return _cached_ct[0]


def _find_unused_directory(parent: Path, name: str) -> Path:
    """Returns a path in `parent` that is based on `name` and does not exist yet."""
    parent.mkdir(parents=True, exist_ok=True)
    candidates = (parent / candidate for candidate in iter_candidate_names(sanitize_name(name)))
    return next(directory for directory in candidates if not directory.exists())


def _create_progress_callback(send_progress: ProgressSender) -> ProgressCallback:
    return lambda stage, share: send_progress(ProgressEvent(stage, float(share)))


def _reorient_to_grid(mask: Volume, grid: Volume) -> Volume | None:
    """Returns `mask` in the axis order of `grid`, or None if their voxel positions differ."""
    reoriented = (
        paste_onto_grid(mask, grid)
        if is_same_grid(to_canonical(mask), to_canonical(grid))
        else None
    )
    return reoriented and replace(reoriented, read_warnings=mask.read_warnings)


def _attach_dicom_source(case: Case, files: tuple[str, ...], required: bool) -> Case:
    """Returns `case` with its CT's DICOM `files`; unchanged if they are invalid and optional."""
    with suppress(*(() if required else (InputError,))):
        return replace(case, ct=attach_dicom_files(case.ct, list(files)))
    return case
