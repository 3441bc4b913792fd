"""Selection of the scan to segment from a multiphase study."""

from collections.abc import Sequence

import numpy as np

from ..image.grid_resampling import get_corners_ras_mm
from ..image.volume import Volume
from .phase_classification import MIN_ENHANCED_HU, PhaseFeatures, compute_phase_features

PREFERRED_SLICE_SPACING_MM = 2.5
COVERAGE_TOLERANCE_MM = 20
SCAN_END_TOLERANCE_MM = 3
MIN_KIDNEY_COVERAGE_MM = 80
# Reconstructions of one acquisition agree in aortic attenuation to this ratio.
SAME_PHASE_AORTA_RATIO = 0.85


def select_scan_to_segment(scans: Sequence[Volume]) -> int:
    """Select the earliest enhanced phase that covers the kidneys.

    Args:
        scans: At least one scan, all of the same study.

    Returns:
        An index into `scans`.
    """
    features = [compute_phase_features(scan) for scan in scans]
    slice_spacings_mm = [float(scan.spacing_mm.max()) for scan in scans]
    return select_scan_by_features(scans, features, slice_spacings_mm)


def select_scan_by_features(
    scans: Sequence[Volume], features: Sequence[PhaseFeatures], slice_spacings_mm: Sequence[float]
) -> int:
    """Select the scan with the brightest aorta among those that cover the kidneys.

    The aorta washes out from phase to phase, and the model was trained on the late arterial phase.
    Among reconstructions of one phase, the nearest to `PREFERRED_SLICE_SPACING_MM` is selected.

    Args:
        scans: The scans, or subsamples of their slices. Only their extents are used.
        features: Phase features of each scan.
        slice_spacings_mm: Slice spacing of each scan, before any subsampling.

    Returns:
        An index into `scans`.
    """
    indices = list(range(len(scans)))
    enhanced = [index for index in indices if features[index].aorta_hu >= MIN_ENHANCED_HU]
    with_kidneys = [index for index in indices if features[index].kidney_z_range_mm]
    candidates = [index for index in enhanced if index in with_kidneys]
    candidates = candidates or with_kidneys or enhanced or indices
    z_ranges_mm = np.array([np.sort(get_corners_ras_mm(scan)[:, 2])[[0, -1]] for scan in scans])
    longest = max(candidates, key=lambda index: np.ptp(z_ranges_mm[index]))
    longest_low_mm, longest_high_mm = z_ranges_mm[longest]

    def truncates_kidneys(index: int) -> bool:
        kidney_z_range_mm = features[index].kidney_z_range_mm
        low_mm, high_mm = z_ranges_mm[index]
        if kidney_z_range_mm is None or features[longest].kidney_z_range_mm is None:
            return bool(high_mm - low_mm < longest_high_mm - longest_low_mm - COVERAGE_TOLERANCE_MM)
        lower_pole_mm = kidney_z_range_mm[0]
        is_truncated_caudally = (
            lower_pole_mm < low_mm + SCAN_END_TOLERANCE_MM
            and longest_low_mm < low_mm - COVERAGE_TOLERANCE_MM
        )
        # Liver and spleen reach the top of any scan, so measure from the lower poles instead.
        is_truncated_cranially = high_mm < min(
            lower_pole_mm + MIN_KIDNEY_COVERAGE_MM, longest_high_mm - COVERAGE_TOLERANCE_MM
        )
        return bool(is_truncated_cranially or is_truncated_caudally)

    def get_sort_key(index: int) -> tuple[float, float]:
        spacing_error = abs(np.log(slice_spacings_mm[index] / PREFERRED_SLICE_SPACING_MM))
        return round(spacing_error, 1), -features[index].aorta_hu

    candidates = [index for index in candidates if not truncates_kidneys(index)]
    max_aorta_hu = max(features[index].aorta_hu for index in candidates)
    min_aorta_hu = min(SAME_PHASE_AORTA_RATIO * max_aorta_hu, max_aorta_hu - 10)
    same_phase = [index for index in candidates if features[index].aorta_hu >= min_aorta_hu]
    return min(same_phase, key=get_sort_key)
