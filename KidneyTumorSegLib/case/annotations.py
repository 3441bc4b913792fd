"""Applying a record's review flags, possible lesions and score overrides to the current mask."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..image.grid_alignment import sample_nearest_voxel
from ..image.volume import Volume
from ..measurement.records import Measurements, QualityWarning, Tumor
from ..planning.nephrometry.component_names import format_component_name
from ..planning.nephrometry.scores import MAYO_POINTS, overrule
from ..terminology.labels import TUMOR
from .lesion_reference import LesionReference
from .record import CaseRecord, PossibleLesionRecord, TumorReviewFlag
from .user_inputs import ScoreOverride

# Returns the index of the tumor that a reference identifies, or None if that tumor is gone.
type TumorLookup = Callable[[LesionReference], int | None]


def get_review_flags(
    record: CaseRecord, tumor_index: int, find_tumor_index: TumorLookup
) -> list[TumorReviewFlag]:
    """Return the review flags that were recorded for one tumor, the latest first."""
    flags = reversed(record.annotations.review_flags)
    return [flag for flag in flags if find_tumor_index(flag.reference) == tumor_index]


def apply_review_flags(
    tumors: Sequence[Tumor], record: CaseRecord, find_tumor_index: TumorLookup
) -> Iterator[Tumor]:
    """Yield the tumors with `check_outline` set from the record.

    The latest flag with the tumor's current volume applies, because Undo may have restored an
    earlier mask. If there is none, the latest flag applies.
    """
    reviewed_indices = set(map(find_tumor_index, record.user_inputs.reviewed_tumors))
    for index, tumor in enumerate(tumors):
        if flags := get_review_flags(record, index, find_tumor_index):
            flag = next(
                (item for item in flags if item.reference.matches_lesion_volume(tumor)), flags[0]
            )
            needs_review = flag.needs_review and index not in reviewed_indices
            tumor = replace(tumor, check_outline=needs_review)
        yield tumor


def select_possible_lesions(
    record: CaseRecord, mask: Volume, *, dismissed: bool
) -> Iterator[PossibleLesionRecord]:
    """Yield the dismissed or the pending lesions. One inside a tumor is accepted, so neither."""
    for lesion in record.annotations.lesions:
        reference = lesion.reference
        is_accepted = sample_nearest_voxel(mask, np.array([reference.point_ras_mm]))[0] == TUMOR
        is_dismissed = any(
            map(reference.is_within_mutual_radius, record.user_inputs.dismissed_lesions)
        )
        if not is_accepted and is_dismissed == dismissed:
            yield lesion


def apply_score_overrides(
    measurements: Measurements, overrides: Sequence[ScoreOverride], find_tumor_index: TumorLookup
) -> Measurements:
    """Apply the overrides of all scored tumors, with a warning for each tumor edited since."""
    overrides_by_tumor: dict[int, dict[str, ScoreOverride]] = {}
    for override in overrides:
        index = find_tumor_index(override.reference)
        if index is not None and measurements.tumors[index].components:
            overrides_by_tumor.setdefault(index, {})[override.component] = override
    for index, overrides_by_name in sorted(overrides_by_tumor.items()):
        values = {name: override.value for name, override in overrides_by_name.items()}
        measurements = overrule(measurements, {index + 1: values})
        outdated_names = ", ".join(
            format_component_name(name)
            for name, override in overrides_by_name.items()
            if name not in MAYO_POINTS
            and not override.reference.matches_lesion_volume(measurements.tumors[index])
        )
        if outdated_names:
            message = (
                f"Tumor {index + 1} has changed since you overrode {outdated_names}: review the"
                " override."
            )
            warning = QualityWarning("overruled_before_edit", message)
            measurements = replace(measurements, warnings=(*measurements.warnings, warning))
    return measurements
