"""The data that a case stores beside its mask, in result directories and Slicer scenes alike."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Self

from ..measurement.records import Measurements, Point, QualityWarning
from ..multiphase.enhancement import AttenuationMeasurement
from ..multiphase.phase_records import PhaseRecord
from ..planning.nephrometry.scores import overrule
from ..utils.serialization import stored_dataclass, stored_field
from .lesion_reference import LesionReference
from .user_inputs import ScoreOverride, UserInputs

FORMAT_VERSION = 3
# Warnings from reading and segmenting the CT. Measuring the mask cannot reproduce them.
PERSISTENT_WARNING_CODES = (
    "series_chosen",
    "files_skipped",
    "uneven_slices",
    "late_phase",
    "hull_enlarges_tumors",
    "gpu_failed",
    "other_body",
    "better_phase",
    "nonstandard_reconstruction",
    "qform_differs",
)
# Warnings about a mask file or a user input, which are not properties of the mask's voxels.
TRANSIENT_WARNING_CODES = (
    "other_segments",
    "segment_name_disagrees",
    "plane_crosses_tumor",
    "segments_merged",
    "overruled_before_edit",
)
# Warnings that show that the measurements were made with the CT, or replace such measurements.
CT_WARNING_CODES = ("orientation_contradicted", "not_enhanced", "scored_without_ct")
# Releases up to 0.4.0 stored a sentence with this start inside the `series_chosen` message.
LEGACY_FILES_SKIPPED_PREFIX = "Files left out as damaged or without a position"


@stored_dataclass
class Provenance:
    """The inputs and software that produced a case. Paths may name a patient, so they are hashed.

    Attributes:
        scan_sha256: The hash of the CT's voxels.
        series: The DICOM series that was read, if there was a choice.
        source_sha256: The hash of the scan's path, or of the mask's if it was only measured.
        model: The model's name and version.
        cleanup: Whether post-processing was applied.
        device: The device that ran the model.
        software: The value of `get_software_version` at segmentation.
        automatic_mask_hash: The hash of the model's mask. An empty string means that the mask
            was edited before a hash was recorded.
        automatic_lumens_hash: The hash of the automatically segmented lumens.
    """

    scan_sha256: str | None = stored_field("scan_sha256", default=None)
    series: str | None = stored_field("series", default=None)
    source_sha256: str | None = stored_field("source_sha256", default=None)
    model: str | None = stored_field("model", default=None)
    cleanup: bool = stored_field("cleanup", default=True)
    device: str | None = stored_field("device", default=None)
    software: str | None = stored_field("software", default=None)
    automatic_mask_hash: str | None = stored_field("automatic_mask", default=None)
    automatic_lumens_hash: str | None = stored_field("automatic_lumens", default=None)


@stored_dataclass
class PossibleLesionRecord:
    """An indeterminate lesion, and the reason why the model did not label it as a tumor."""

    reference: LesionReference = stored_field("pin")
    reason: str | None = stored_field("reason", default=None)


@stored_dataclass
class TumorReviewFlag:
    """Whether the model's mask of one tumor is uncertain enough to need review, and why."""

    reference: LesionReference = stored_field("pin")
    needs_review: bool = stored_field("doubtful")
    reason: str | None = stored_field("reason", default=None)


@stored_dataclass
class AttenuationRecord:
    """The attenuation of one lesion in each contrast phase, as last measured."""

    reference: LesionReference = stored_field("pin")
    attenuation: AttenuationMeasurement = stored_field("reading")

    def matches_lesion(self, lesion: LesionReference) -> bool:
        """Return whether `lesion` has the recorded position and volume."""
        return self.reference.matches_lesion_volume(
            lesion
        ) and self.reference.is_within_mutual_radius(lesion)


@stored_dataclass
class SegmentationAnnotations:
    """The output of segmentation other than the mask. `warnings` persist through any edit."""

    lesions: tuple[PossibleLesionRecord, ...] = stored_field("lesions", default=())
    review_flags: tuple[TumorReviewFlag, ...] = stored_field("outlines", default=())
    clicks: tuple[LesionReference, ...] = stored_field("clicks", default=())
    warnings: tuple[QualityWarning, ...] = stored_field("cautions", default=())
    negative_clicks: tuple[LesionReference, ...] = stored_field("negative_clicks", default=())

    def __post_init__(self) -> None:
        object.__setattr__(self, "warnings", tuple(_migrate_warnings(self.warnings)))


@stored_dataclass
class CaseRecord:
    """All data of a case that cannot be derived from its mask.

    Attributes:
        provenance: The inputs and software that produced the mask.
        annotations: Possible lesions, review flags, clicks and warnings from segmentation.
        user_inputs: The values that the user entered.
        cached_ct_measurements: The last sizes and nephrometry that were computed with the CT.
            They are used only while the CT is unavailable.
        phases: The contrast phase and registration of each scan of the study.
        cached_attenuations: Used only while the scans of `phases` are unavailable.
    """

    provenance: Provenance = stored_field("origin", default_factory=Provenance)
    annotations: SegmentationAnnotations = stored_field(
        "notes", default_factory=SegmentationAnnotations
    )
    user_inputs: UserInputs = stored_field("entries", default_factory=UserInputs)
    cached_ct_measurements: Measurements | None = stored_field("seen_on_ct", default=None)
    phases: tuple[PhaseRecord, ...] = stored_field("phases", default=())
    cached_attenuations: tuple[AttenuationRecord, ...] = stored_field("seen_in_phases", default=())

    @classmethod
    def from_measurements(cls, measurements: Measurements) -> Self:
        """Extract the annotations and user inputs from measurements that have no record."""
        tumors = [(LesionReference.from_finding(tumor), tumor) for tumor in measurements.tumors]
        overrides = tuple(
            ScoreOverride(reference, name, component.overruled)
            for reference, tumor in tumors
            for name, component in tumor.components.items()
            if component.overruled is not None
        )
        annotations = SegmentationAnnotations(
            lesions=tuple(
                PossibleLesionRecord(LesionReference.from_finding(lesion), lesion.reason)
                for lesion in measurements.possible_lesions
                if not lesion.is_cyst
            ),
            review_flags=tuple(
                TumorReviewFlag(reference, tumor.check_outline)
                for reference, tumor in tumors
                if tumor.check_outline is not None
            ),
            warnings=tuple(w for w in measurements.warnings if w.code in PERSISTENT_WARNING_CODES),
        )
        estimate = measurements.egfr or measurements.egfr_partial
        inputs = UserInputs(
            measurements.margin_mm,
            estimate.before if estimate else None,
            overrides,
            egfr_is_lower_bound=bool(estimate and estimate.is_lower_bound),
        )
        used_ct = any(tumor.mean_hu is not None for tumor in measurements.tumors)
        used_ct |= any(warning.code in CT_WARNING_CODES for warning in measurements.warnings)
        cached = strip_user_inputs(measurements) if used_ct else None
        return cls(Provenance(), annotations, inputs, cached)

    def with_click(self, point_ras_mm: Point, review_flag: TumorReviewFlag) -> Self:
        """Return a copy that records a click, and the review flag of the tumor mask it produced.

        An earlier review of that tumor no longer counts.
        """
        annotations = replace(
            self.annotations,
            clicks=(*self.annotations.clicks, LesionReference(point_ras_mm)),
            review_flags=(*self.annotations.review_flags, review_flag),
        )
        reviewed = tuple(
            reference
            for reference in self.user_inputs.reviewed_tumors
            if not reference.is_within_mutual_radius(review_flag.reference)
        )
        inputs = replace(self.user_inputs, reviewed_tumors=reviewed)
        return replace(self, annotations=annotations, user_inputs=inputs)

    def with_negative_click(self, point_ras_mm: Point) -> Self:
        """Return a copy that records a negative click, and dismisses a possible lesion there."""
        clicks = (*self.annotations.negative_clicks, LesionReference(point_ras_mm))
        click = LesionReference.from_click(point_ras_mm)
        references = (lesion.reference for lesion in self.annotations.lesions)
        dismissed = (
            *self.user_inputs.dismissed_lesions,
            *filter(click.is_within_mutual_radius, references),
        )
        return replace(
            self,
            annotations=replace(self.annotations, negative_clicks=clicks),
            user_inputs=replace(
                self.user_inputs, dismissed_lesions=tuple(dict.fromkeys(dismissed))
            ),
        )


@stored_dataclass
class MergeBase:
    """The state of a result directory when a case was loaded from it.

    Saving merges against this state, so that changes made by another process are not lost.
    """

    directory: Path = stored_field("folder")
    mask_hash: str = stored_field("mask")
    user_inputs: UserInputs = stored_field("entries")


def strip_user_inputs(measurements: Measurements) -> Measurements:
    """Return the measurements without overrides, eGFR, annotations and their warnings."""
    cleared_overrides = {
        number: dict.fromkeys(tumor.components)
        for number, tumor in enumerate(measurements.tumors, start=1)
        if tumor.components
    }
    measurements = overrule(measurements, cleared_overrides)
    excluded_codes = PERSISTENT_WARNING_CODES + TRANSIENT_WARNING_CODES
    return Measurements(
        measurements.kidneys,
        measurements.tumors,
        warnings=tuple(w for w in measurements.warnings if w.code not in excluded_codes),
        stray_marks=measurements.stray_marks,
        cysts=measurements.cysts,
    )


def _migrate_warnings(warnings: tuple[QualityWarning, ...]) -> Iterator[QualityWarning]:
    """Split the `series_chosen` warning of releases up to 0.4.0 into today's two warnings."""
    for warning in warnings:
        series_text, prefix, count_text = warning.message.partition(LEGACY_FILES_SKIPPED_PREFIX)
        if warning.code == "series_chosen" and prefix:
            yield replace(warning, message=series_text.rstrip())
            yield QualityWarning("files_skipped", prefix + count_text)
        else:
            yield warning
