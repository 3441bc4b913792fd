"""Add nephrometry scores, contact areas and polar lines to the size measurements."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ..measurement import warning_codes
from ..measurement.instances import KidneyInstances, TumorInstance
from ..measurement.missing_values import MissingReason, mark_missing
from ..measurement.quality_warnings import create_kidney_warning
from ..measurement.records import Kidney, Measurements, QualityWarning, Tumor
from ..utils.parallel import limit_blas_threads, parallel_map
from .assembly import find_tumor_exclusion
from .contact_area import measure_contact_area_cm2
from .nephrometry.landmarks import KidneyLandmarks, find_landmarks, get_missing_landmark_reason
from .nephrometry.tumor_scoring import score_tumor

# With less visible fat, the sinus depends more on the shape prior than on the image.
MIN_RELIABLE_SINUS_FAT_ML = 2

type LandmarksByKidney = dict[int, KidneyLandmarks | MissingReason]


@limit_blas_threads()
def add_nephrometry(instances: KidneyInstances, sizes: Measurements) -> Measurements:
    """Add nephrometry scores, contact areas and polar lines.

    Args:
        instances: The kidneys and tumors.
        sizes: The result of `measure_instances` for them.

    Returns:
        A copy of `sizes` with these fields, or the reasons why they are missing.
    """
    kidney_indices = instances.tumor_kidney_indices
    results = parallel_map(partial(find_landmarks, instances), kidney_indices)
    landmarks = dict(zip(kidney_indices, results, strict=True))
    kidneys = list(sizes.kidneys)
    for index in kidney_indices:
        kidneys[index] = _add_polar_lines(kidneys[index], landmarks[index])
    tumors = parallel_map(
        lambda pair: _add_tumor_scores(*pair, instances, landmarks),
        zip(sizes.tumors, instances.tumors, strict=True),
    )
    warnings = (*sizes.warnings, *_collect_sinus_warnings(sizes, landmarks))
    return replace(sizes, kidneys=tuple(kidneys), tumors=tuple(tumors), warnings=warnings)


def _collect_sinus_warnings(
    sizes: Measurements, landmarks_by_kidney: LandmarksByKidney
) -> Iterator[QualityWarning]:
    for index, landmarks in landmarks_by_kidney.items():
        sinus = landmarks.sinus if isinstance(landmarks, KidneyLandmarks) else None
        if sinus and sinus.fat_ml < MIN_RELIABLE_SINUS_FAT_ML:
            yield create_kidney_warning(warning_codes.SINUS_PARTLY_SEEN, sizes.kidneys[index].side)


def _add_tumor_scores(
    tumor: Tumor, instance: TumorInstance, instances: KidneyInstances, landmarks: LandmarksByKidney
) -> Tumor:
    mask = instance.component.mask
    if reason := find_tumor_exclusion(tumor):
        return score_tumor(mark_missing(tumor, ["contact_area_cm2"], reason), mask, reason)
    assert instance.kidney_index is not None
    tumor = replace(tumor, contact_area_cm2=measure_contact_area_cm2(mask, instances.labels))
    main_component = instances.kidneys[instance.kidney_index].components[0]
    if instance.component.region is not main_component.region:
        return score_tumor(tumor, mask, MissingReason.TUMOR_ON_MINOR_COMPONENT)
    return score_tumor(tumor, mask, landmarks[instance.kidney_index], instances.scan)


def _add_polar_lines(kidney: Kidney, landmarks: KidneyLandmarks | MissingReason) -> Kidney:
    if isinstance(landmarks, KidneyLandmarks) and landmarks.polar_lines:
        return replace(kidney, polar_lines=landmarks.polar_lines, sinus_lines=landmarks.sinus_lines)
    reason = get_missing_landmark_reason(landmarks)
    return mark_missing(kidney, ("polar_lines", "sinus_lines"), reason)
