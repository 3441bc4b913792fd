"""Extracts tumor candidates from a probability map, and classifies them by their probability."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from ..image.boxes import find_connected_components, translate_box
from ..image.volume import Box, Volume
from ..inference.ensemble import PROBABILITY_SCALE, Prediction
from ..inference.voting import CYST_CHANNEL, DISAGREEMENT_CHANNEL
from ..measurement.diameters import measure_axial_long_axis_mm
from ..models.manifest import Manifest
from ..models.thresholds import CandidateThresholds
from ..networks.description import TUMOR_CHANNEL


class CandidateClass(Enum):
    """The decision on a candidate. An `UNCERTAIN_TUMOR` is a tumor that is flagged for review."""

    TUMOR = auto()
    UNCERTAIN_TUMOR = auto()
    POSSIBLE_LESION = auto()
    REJECTED = auto()


@dataclass(frozen=True, eq=False)
class Candidate:
    """A connected component of tumor probability.

    Attributes:
        box: Its bounding box in the canonical scan.
        mask: Its voxels, as a boolean volume of that box.
        probability: Its mean tumor probability, averaged over the first pass and refinement.
        ensemble_probability: The same for the first pass alone.
        disagreement: The members' range of probabilities plus the voxels that refinement
            changed, as a fraction of its volume.
        axial_long_axis_mm: Its size.
    """

    box: Box
    mask: Volume
    probability: float
    ensemble_probability: float
    disagreement: float
    axial_long_axis_mm: float

    @property
    def highest_probability(self) -> float:
        return max(self.probability, self.ensemble_probability)


def find_candidates(scan: Volume, prediction: Prediction, manifest: Manifest) -> list[Candidate]:
    """Return the candidates in `prediction`.

    A faint lesion is thresholded at half its own peak, so that it does not shrink out of sight.
    """
    assert manifest.candidates
    tumor_probability = prediction.probabilities[TUMOR_CHANNEL]
    min_peak = manifest.candidates.candidate_peak_probability * PROBABILITY_SCALE
    candidates = []
    for halo_box, halo in find_connected_components(tumor_probability > min_peak / 2):
        values = tumor_probability[halo_box]
        threshold = min(manifest.thresholds.tumor * PROBABILITY_SCALE, values[halo].max() / 2)
        for local_box, voxels in find_connected_components(halo & (values > threshold)):
            if values[local_box][voxels].max() < min_peak:
                continue
            box = translate_box(translate_box(local_box, halo_box), prediction.box)
            mask = scan.crop(box).with_array(voxels)
            size_mm = measure_axial_long_axis_mm(mask)
            if size_mm >= manifest.candidates.candidate_mm:
                means = (
                    prediction.crop_probabilities(box)[:, voxels].mean(axis=1) / PROBABILITY_SCALE
                )
                probability, disagreement = means[[TUMOR_CHANNEL, DISAGREEMENT_CHANNEL]].tolist()
                # A mass of soft-tissue attenuation is no simple cyst, whatever the networks say.
                if np.median(scan.array[box][voxels]) >= manifest.candidates.solid_hu:
                    probability = min(1, probability + float(means[CYST_CHANNEL]))
                candidates.append(
                    Candidate(box, mask, probability, probability, disagreement, size_mm)
                )
    return candidates


def classify_candidate(candidate: Candidate, thresholds: CandidateThresholds) -> CandidateClass:
    """Decide by probability. A large mass needs less, because losing it costs more than a click."""
    probability, size_mm = candidate.probability, candidate.axial_long_axis_mm
    if probability >= thresholds.tumor_probability and size_mm >= thresholds.tumor_mm:
        return CandidateClass.TUMOR
    # Refinement can confirm a candidate, but cannot hide one that the ensemble believes in.
    is_believed = candidate.ensemble_probability >= thresholds.tumor_probability
    if size_mm >= thresholds.large_mm and (
        is_believed or probability >= thresholds.large_probability
    ):
        return CandidateClass.UNCERTAIN_TUMOR
    if candidate.highest_probability >= thresholds.possible_probability:
        return CandidateClass.POSSIBLE_LESION
    return CandidateClass.REJECTED
