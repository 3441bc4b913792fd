"""Turns the ensemble's prediction and the refined candidates into the final labels."""

from dataclasses import dataclass, field

import numpy as np

from ..image.boxes import find_connected_components, pad_box, union_boxes
from ..image.volume import Array, Volume
from ..inference.ensemble import PROBABILITY_SCALE, Prediction
from ..inference.localization import compute_mean_coarse_probability
from ..inference.voting import FOREGROUND_CHANNEL, threshold_probabilities
from ..models.manifest import Manifest
from ..postprocessing.cleanup import apply_cleanup_steps
from ..postprocessing.partial_volume import remove_partial_volume_labels
from ..terminology.labels import BACKGROUND, TUMOR
from .candidates import Candidate, CandidateClass, classify_candidate
from .kidney_regions import drop_improbable_regions, drop_third_regions, is_kidney_tissue

EXTRARENAL_REASON = "it may lie outside the kidney"
TOO_SMALL_REASON = "it is too small to characterize"
INTERMEDIATE_REASON = "the model's tumor probability is intermediate"
ATYPICAL_REASON = "its shape or its position relative to the kidney is atypical"
DISAGREEMENT_REASON = "the model's predictions disagree on its contour"
TUMOR_CLASSES = (CandidateClass.TUMOR, CandidateClass.UNCERTAIN_TUMOR)


@dataclass(frozen=True, eq=False)
class PossibleLesionMask:
    """A candidate that is not labeled as tumor, and a clause that says why."""

    mask: Volume
    reason: str


@dataclass(frozen=True, eq=False)
class AutomaticSegmentation:
    """The result on the canonical scan's grid.

    Attributes:
        labels: Background, kidney, tumor and cyst.
        possible_lesions: Candidates for the user to confirm or dismiss.
        tumors_to_review: The reason by mask, for each tumor whose segmentation is uncertain. None
            if the model does not estimate that.
    """

    labels: Array
    possible_lesions: list[PossibleLesionMask] = field(default_factory=list)
    tumors_to_review: dict[Volume, str] | None = None


def label_candidates(
    mask: Volume,
    prediction: Prediction,
    candidates: list[Candidate],
    coarse_map: Volume | None,
    manifest: Manifest,
) -> AutomaticSegmentation:
    """Classify `candidates`, and write the final labels into `mask`, which `prediction` views."""
    thresholds = manifest.candidates
    assert thresholds
    _filter_kidneys_and_reset_tumor_labels(mask, prediction, coarse_map, manifest)
    classes = {candidate: classify_candidate(candidate, thresholds) for candidate in candidates}
    tumors = [
        candidate
        for candidate in candidates
        if classes[candidate] in TUMOR_CLASSES
        and _is_plausible_renal_mass_location(candidate, coarse_map, manifest)
    ]
    for tumor in tumors:
        mask.array[tumor.box][tumor.mask.array] = TUMOR
    region_box = union_boxes([prediction.box, *(tumor.box for tumor in tumors)])
    apply_cleanup_steps(mask.crop(region_box), manifest)

    possible_lesions, tumors_to_review = [], {}
    for candidate, candidate_class in classes.items():
        voxels = candidate.mask.array
        is_kept = candidate in tumors and (mask.array[candidate.box][voxels] == TUMOR).any()
        # No rule on shape or position may remove a large tumor.
        is_large = candidate in tumors and candidate.axial_long_axis_mm >= thresholds.large_mm
        if is_kept or is_large:
            mask.array[candidate.box][voxels] = TUMOR
            remove_partial_volume_labels(mask, candidate.box, manifest.refinement.skin_mm)
            if not is_kept:
                tumors_to_review[candidate.mask] = ATYPICAL_REASON
            elif candidate_class == CandidateClass.UNCERTAIN_TUMOR:
                tumors_to_review[candidate.mask] = INTERMEDIATE_REASON
            elif candidate.disagreement > manifest.refinement.check_outline_dissent:
                tumors_to_review[candidate.mask] = DISAGREEMENT_REASON
        elif candidate_class in TUMOR_CLASSES:
            possible_lesions.append(PossibleLesionMask(candidate.mask, EXTRARENAL_REASON))
        elif candidate_class == CandidateClass.POSSIBLE_LESION and _is_near_kidney(
            candidate, mask, manifest
        ):
            is_confident = candidate.probability >= thresholds.tumor_probability
            reason = TOO_SMALL_REASON if is_confident else INTERMEDIATE_REASON
            possible_lesions.append(PossibleLesionMask(candidate.mask, reason))
    return AutomaticSegmentation(mask.array, possible_lesions, tumors_to_review)


def _filter_kidneys_and_reset_tumor_labels(
    mask: Volume, prediction: Prediction, coarse_map: Volume | None, manifest: Manifest
) -> None:
    """Keep the probable kidneys, and relabel the first pass's tumor voxels as if not tumor."""
    region, was_tumor = mask.crop(prediction.box), prediction.labels == TUMOR
    if coarse_map:
        drop_third_regions(region, coarse_map, manifest.kidneys)
    region.array[was_tumor] = BACKGROUND
    drop_improbable_regions(
        region, prediction.probabilities[FOREGROUND_CHANNEL], coarse_map, manifest.kidneys
    )
    for box, voxels in find_connected_components(was_tumor):
        probabilities = prediction.probabilities[:, *box][:, voxels]
        probability = float(np.median(probabilities[FOREGROUND_CHANNEL])) / PROBABILITY_SCALE
        if is_kidney_tissue(
            region.crop(box).with_array(voxels), probability, coarse_map, manifest.kidneys
        ):
            region.array[box][voxels] = threshold_probabilities(
                probabilities, manifest.thresholds, PROBABILITY_SCALE, with_tumor=False
            )


def _is_plausible_renal_mass_location(
    candidate: Candidate, coarse_map: Volume | None, manifest: Manifest
) -> bool:
    """Whether the localization network, which has the body in view, admits a renal mass here."""
    assert manifest.candidates
    probability = candidate.highest_probability
    if coarse_map is None or probability >= manifest.kidneys.clear_probability:
        return True
    coarse_probability = compute_mean_coarse_probability(coarse_map, candidate.mask)
    return (probability + coarse_probability) / 2 >= manifest.candidates.renal_probability


def _is_near_kidney(candidate: Candidate, mask: Volume, manifest: Manifest) -> bool:
    box = pad_box(candidate.box, manifest.kidneys.beside_mm, mask)
    return bool((mask.array[box] != BACKGROUND).any())
