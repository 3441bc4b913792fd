"""Measures whether a scan's tumors survive perturbations of that scan."""

from dataclasses import dataclass

import numpy as np

from ..image.boxes import find_connected_components
from ..image.grid_alignment import sample_nearest_voxel
from ..image.orientation import to_canonical
from ..image.point_sampling import sample_voxel_centers_mm
from ..image.volume import Volume
from ..measurement.diameters import measure_axial_long_axis_mm
from ..models.loading import Model
from ..segmentation.automatic import segment_automatically
from ..terminology.labels import TUMOR
from .perturbations import PERTURBATIONS, Perturbation, perturb_scan

SIZE_TOLERANCE_MM = 3


@dataclass(frozen=True)
class RobustnessTrial:
    """How a perturbed scan's result differs. A vanished tumor is not even a possible lesion."""

    perturbation: Perturbation
    vanished_count: int
    tumor_count_change: int
    size_change_mm: float

    @property
    def is_stable(self) -> bool:
        has_same_tumors = not self.vanished_count and not self.tumor_count_change
        return has_same_tumors and self.size_change_mm <= SIZE_TOLERANCE_MM


def run_robustness_trials(
    scan: Volume, model: Model, trial_count: int, seed: int = 0
) -> list[RobustnessTrial]:
    """Segment `trial_count` seeded perturbations of `scan`, taking each kind in turn."""
    scan, random = to_canonical(scan), np.random.default_rng(seed)
    expected_tumors, _ = _segment_lesions(scan, model)
    trials = []
    for index in range(trial_count):
        perturbation = PERTURBATIONS[index % len(PERTURBATIONS)]
        tumors, possible_lesions = _segment_lesions(perturb_scan(scan, perturbation, random), model)
        vanished_count = sum(
            not _find_overlapping(tumor, tumors + possible_lesions) for tumor in expected_tumors
        )
        size_changes_mm = [
            abs(
                max(map(measure_axial_long_axis_mm, _find_overlapping(tumor, tumors)), default=0.0)
                - measure_axial_long_axis_mm(tumor)
            )
            for tumor in expected_tumors
        ]
        count_change = len(tumors) - len(expected_tumors)
        trials.append(
            RobustnessTrial(
                perturbation, vanished_count, count_change, max(size_changes_mm, default=0)
            )
        )
    return trials


def _segment_lesions(scan: Volume, model: Model) -> tuple[list[Volume], list[Volume]]:
    """Return the masks of the tumors and of the possible lesions."""
    result = segment_automatically(scan, model)
    components = find_connected_components(result.labels == TUMOR)
    tumors = [scan.crop(box).with_array(voxels) for box, voxels in components]
    return tumors, [lesion.mask for lesion in result.possible_lesions]


def _find_overlapping(mask: Volume, others: list[Volume]) -> list[Volume]:
    points_mm = sample_voxel_centers_mm(mask)
    return [other for other in others if sample_nearest_voxel(other, points_mm).any()]
