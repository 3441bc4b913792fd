"""The pipeline from one scan to its case, shared by the CLI, the Slicer panel and `evaluate`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .case.annotations import get_review_flags
from .case.case import Case
from .case.hashing import hash_lumens, hash_scan
from .case.lesion_reference import LesionReference
from .case.record import (
    CaseRecord,
    PossibleLesionRecord,
    Provenance,
    SegmentationAnnotations,
    TumorReviewFlag,
)
from .cohort.export_case import export_all
from .image.grid_alignment import paste_onto_grid, sample_nearest_voxel
from .image.orientation import Reorientation, to_canonical
from .image.volume import Array, Volume
from .inference.member_prediction import ClickPrompt
from .io.additional_phases import attach_phases
from .io.readers import PathSource, read_scan
from .measurement.diameters import find_interior_point, measure_axial_long_axis_mm
from .measurement.records import QualityWarning
from .measurement.warning_codes import VESSEL_NOT_CONNECTED, VESSELS_NOT_SEGMENTED
from .models.loading import Model, load_model, run_with_cpu_fallback
from .multiphase.analysis import MultiphaseAnalysis, analyze_phases
from .multiphase.phase_records import PhaseRecord
from .networks.device import DeviceChoice

# Imported eagerly: the nephrometry thread must not import scikit-image while registration does.
from .planning import plan  # noqa: F401
from .segmentation.automatic import AutomaticSegmentation, segment_automatically
from .segmentation.interactive import apply_click, validate_click_support, validate_point
from .utils.callbacks import ProgressCallback, ignore_progress
from .utils.errors import InputError
from .utils.parallel import limit_blas_threads, run_concurrently
from .utils.version import get_software_version

PHASE_WARNING_CODES = ("late_phase", "better_phase", VESSELS_NOT_SEGMENTED, VESSEL_NOT_CONNECTED)
CLICK_REVIEW_REASON = "the model's tumor probability at the click was low"


class SegmentedCase(Case):
    """The case that `segment` returns. Its mask is on the input scan's grid."""

    @property
    def labels(self) -> Array:
        """The label array: 0 background, 1 kidney, 2 tumor, 3 cyst."""
        return self.mask.array

    @property
    def device(self) -> str:
        """The device that ran the model."""
        return self.record.provenance.device or ""

    def save(self, directory: PathSource, overwrite: bool = False) -> None:
        """Write `segmentation.nii.gz`, `measurements.json` and `case.json`.

        Args:
            directory: The result directory, which is created if necessary.
            overwrite: Whether to replace another scan's result, or an edited mask.

        Raises:
            InputError: If `directory` holds such a result and `overwrite` is false.
        """
        export_all(self, directory, "nifti", overwrite)


def segment(
    scan: PathSource | Volume,
    model: PathSource | Model = "bundled",
    device: DeviceChoice = "auto",
    cleanup: bool = True,
    tumor_at: Sequence[Sequence[float]] = (),
    progress: ProgressCallback = ignore_progress,
    phases: Sequence[PathSource | Volume] = (),
    outlines_only: bool = False,
    background_at: Sequence[Sequence[float]] = (),
) -> SegmentedCase:
    """Segment and measure the kidneys, tumors and cysts of one CT.

    Args:
        scan: Any input of `read_scan`.
        model: "bundled", "paper", a model directory or a loaded model.
        device: "auto", "cpu" or "gpu".
        cleanup: Whether to apply the model's post-processing.
        tumor_at: Points in RAS millimeters, each inside a tumor that the result must contain.
        progress: Called with the name of each stage and the completed fraction.
        phases: Other contrast phases of the study. Those of a DICOM study are found automatically.
        outlines_only: Whether to skip phase classification and vessel segmentation.
        background_at: Points in RAS millimeters that are not tumor, applied after `tumor_at`.

    Returns:
        The case, with its measurements computed.

    Raises:
        InputError: If the scan, a point or the model cannot be used.
    """
    progress("Reading the scan", 0.0)
    scan = attach_phases(read_scan(scan), phases)
    options = (device, cleanup, tumor_at, progress, outlines_only, background_at)
    case, scan_hash = run_concurrently(
        partial(segment_volume, scan, model, *options),
        partial(hash_scan, scan),
    )
    return case.with_provenance(scan_sha256=scan_hash)


def segment_volume(
    scan: Volume,
    model: PathSource | Model,
    device: DeviceChoice,
    cleanup: bool,
    tumor_at: Sequence[Sequence[float]],
    progress: ProgressCallback,
    outlines_only: bool = False,
    background_at: Sequence[Sequence[float]] = (),
) -> SegmentedCase:
    """Run `segment` on a loaded scan. The caller must add the scan's hash to the provenance."""
    clicks = list_clicks(tumor_at, background_at)
    for point, _ in clicks:
        validate_point(scan, point)
    progress("Loading the model", 0.05)
    model = load_model(model, device, progress)
    if clicks:
        validate_click_support(model)

    def run_model(model: Model) -> SegmentedCase:
        case = _segment_automatically(scan, model, cleanup, progress)
        for point, is_positive in clicks:
            progress("Applying a click", 0.85)
            case = _apply_click_to_case(case, point, is_positive, model)
        return case

    case, model = run_with_cpu_fallback(run_model, model, device)
    with limit_blas_threads():
        if not outlines_only:
            progress("Analyzing the phases and vessels", 0.87)
            # Vessel segmentation leaves a core idle at times, and nephrometry needs no vessels.
            analysis, _ = run_concurrently(
                partial(_analyze_contrast_phases, case, model),
                lambda: case.nephrometry_measurements,
            )
            case = _apply_multiphase_analysis(case, analysis)
        progress("Measuring", 0.95)
        case.measurements  # noqa: B018
    return case


def segment_without_measuring(
    scan: Volume, model: PathSource | Model, device: DeviceChoice, progress: ProgressCallback
) -> SegmentedCase:
    """Run only the first stage of `segment`, for a caller that displays the mask at once."""
    progress("Loading the model", 0.05)
    loaded_model = load_model(model, device, progress)
    run_model = partial(_segment_automatically, scan, cleanup=True, progress=progress)
    case, scan_hash = run_concurrently(
        lambda: run_with_cpu_fallback(run_model, loaded_model, device)[0],
        partial(hash_scan, scan),
    )
    return case.with_provenance(scan_sha256=scan_hash)


def list_clicks(
    tumor_at: Sequence[Sequence[float]], background_at: Sequence[Sequence[float]]
) -> list[tuple[Sequence[float], bool]]:
    """Return each point with whether it is a positive click, in the order of application."""
    return [(point, True) for point in tumor_at] + [(point, False) for point in background_at]


@limit_blas_threads()
def add_multiphase_analysis[CaseType: Case](case: CaseType, model: Model | None = None) -> CaseType:
    """Classify and register the phases of the CT's study, and segment their lumens.

    Args:
        case: A case with its CT.
        model: Supplies the vessel network. Without one, only thresholds are used.

    Returns:
        A copy with the phase records and the lumens. Lumens that the user edited are retained.
    """
    return _apply_multiphase_analysis(case, _analyze_contrast_phases(case, model))


def segment_tumor_at_point[CaseType: Case](
    case: CaseType,
    point_ras_mm: Sequence[float],
    model: PathSource | Model = "bundled",
    device: DeviceChoice = "auto",
    is_positive: bool = True,
) -> tuple[CaseType, str]:
    """Correct the tumor mask near one click, retaining all other edits and the user's inputs.

    Clicks accumulate: the networks also see each earlier click that the mask still agrees with.

    Args:
        case: A case with its CT.
        point_ras_mm: The clicked point.
        model: As for `segment`.
        device: As for `segment`.
        is_positive: Whether the point is tumor. A negative click on a possible lesion dismisses it.

    Returns:
        The updated case, and the name of the device that ran the model.

    Raises:
        InputError: If the mask is not on the CT's grid, or the point or the model cannot be used.
    """
    run_model = partial(_apply_click_to_case, case, point_ras_mm, is_positive)
    case, used_model = run_with_cpu_fallback(run_model, load_model(model, device), device)
    return case, str(used_model.device)


def _analyze_contrast_phases(case: Case, model: Model | None) -> MultiphaseAnalysis:
    assert case.ct, "multiphase analysis requires case.ct"
    phases = {entry.voxel_hash: entry.phase for entry in case.user_inputs.entered_phases}
    return analyze_phases(case.instances, case.ct, case.ct.other_series, phases, model)


def _apply_multiphase_analysis[CaseType: Case](
    case: CaseType, analysis: MultiphaseAnalysis
) -> CaseType:
    provenance, annotations = case.record.provenance, case.record.annotations
    warnings = [item for item in annotations.warnings if item.code not in PHASE_WARNING_CODES]
    warnings += [*_iter_phase_warnings(analysis.phase_records), *analysis.warnings]
    record = replace(
        case.record,
        provenance=replace(provenance, automatic_lumens_hash=hash_lumens(analysis.lumens)),
        annotations=replace(annotations, warnings=tuple(warnings)),
        phases=analysis.phase_records,
        cached_attenuations=(),
    )
    lumens = {**analysis.lumens, **(case.lumens if case.lumens_edited else {})}
    return case.with_lumens(lumens, analysis.scans).with_record(record)


def _iter_phase_warnings(records: Sequence[PhaseRecord]) -> Iterator[QualityWarning]:
    segmented_phase, *other_phases = (
        record.phase for record in records if not record.rejection_reason
    )
    if segmented_phase == "excretory":
        yield QualityWarning("late_phase", "This is an excretory phase: a tumor may be missed.")
    better_phases = [phase for phase in ("arterial", "nephrographic") if phase in other_phases]
    if better_phases and segmented_phase in ("unenhanced", "excretory"):
        message = f"Tumors show better in the {better_phases[0]} phase: segment that."
        yield QualityWarning("better_phase", message)


def _apply_click_to_case[CaseType: Case](
    case: CaseType, point_ras_mm: Sequence[float], is_positive: bool, model: Model
) -> CaseType:
    mask = case.ct and paste_onto_grid(case.mask, case.ct)
    if case.ct is None or mask is None:
        raise InputError("the mask", "does not lie on the CT's grid")
    annotations, point = case.record.annotations, tuple(map(float, point_ras_mm))
    earlier_clicks = ClickPrompt(
        tuple(click.point_ras_mm for click in annotations.clicks),
        tuple(click.point_ras_mm for click in annotations.negative_clicks),
    )
    result = apply_click(case.ct, mask, point, model, is_positive, earlier_clicks)
    case = replace(case, mask=replace(result.mask, read_warnings=case.mask.read_warnings))
    if not is_positive:
        return case.with_record(case.record.with_negative_click(point))
    index = case.find_tumor_index(LesionReference.from_click(point))
    reference = LesionReference(point) if index is None else case.get_tumor_reference(index + 1)
    needs_review, reason = result.needs_review, CLICK_REVIEW_REASON if result.needs_review else None
    if needs_review is None:
        flags = [] if index is None else get_review_flags(case.record, index, case.find_tumor_index)
        needs_review = any(flag.needs_review for flag in flags[:1])
        reason = flags[0].reason if flags else None
    review_flag = TumorReviewFlag(reference, needs_review, reason)
    return case.with_record(case.record.with_click(point, review_flag))


def _segment_automatically(
    scan: Volume, model: Model, cleanup: bool, progress: ProgressCallback
) -> SegmentedCase:
    reorientation = Reorientation.from_volume(scan)
    prediction = segment_automatically(reorientation.apply(scan), model, cleanup, progress)
    case = SegmentedCase(scan.with_array(reorientation.apply_inverse(prediction.labels)), ct=scan)
    provenance = Provenance(
        series=scan.series,
        model=model.version,
        cleanup=cleanup,
        device=str(model.device),
        software=get_software_version(),
        automatic_mask_hash=case.mask_hash,
    )
    annotations = SegmentationAnnotations(
        lesions=_build_possible_lesion_records(prediction),
        review_flags=tuple(_iter_review_flags(prediction, case)),
        warnings=(*case.persistent_warnings, *_iter_model_warnings(model, cleanup)),
    )
    return case.with_record(CaseRecord(provenance, annotations))


def _build_possible_lesion_records(
    prediction: AutomaticSegmentation,
) -> tuple[PossibleLesionRecord, ...]:
    """Return the records in order of decreasing axial long axis."""
    records = []
    for lesion in prediction.possible_lesions:
        mask = to_canonical(lesion.mask)
        reference = LesionReference(find_interior_point(mask), measure_axial_long_axis_mm(mask))
        records.append(PossibleLesionRecord(reference, lesion.reason))
    return tuple(sorted(records, key=lambda record: -record.reference.axial_long_axis_mm))


def _iter_review_flags(prediction: AutomaticSegmentation, case: Case) -> Iterator[TumorReviewFlag]:
    if prediction.tumors_to_review is not None:
        for tumor in case.size_measurements.tumors:
            points_mm = np.array([tumor.point_ras_mm])
            reasons = prediction.tumors_to_review.items()
            reason = next(
                (text for m, text in reasons if sample_nearest_voxel(m, points_mm)[0]), None
            )
            yield TumorReviewFlag(LesionReference.from_finding(tumor), bool(reason), reason)


def _iter_model_warnings(model: Model, cleanup: bool) -> Iterator[QualityWarning]:
    if model.device.replaces_gpu:
        yield QualityWarning("gpu_failed", f"The CPU was used: {model.device.detail}.")
    if cleanup and "fill_tumor_hulls" in model.manifest.cleanup:
        yield QualityWarning(
            "hull_enlarges_tumors",
            "This model fills each tumor's convex hull, which overestimates tumor size.",
        )
