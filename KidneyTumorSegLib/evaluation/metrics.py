"""One case's metrics: overlap, surface distance, detection and size."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from ..image.boxes import CONNECTIVITY_26, find_bounding_box, get_box_around_index
from ..image.orientation import to_canonical
from ..image.volume import Array, Volume
from ..measurement.measure import measure
from ..measurement.records import Measurements, Point, Tumor
from ..terminology.labels import BACKGROUND, CYST, KIDNEY, TUMOR

type Metrics = dict[str, Any]

# KiTS23's three regions, each with its tolerance for surface Dice. KiTS19's are the outer two.
REGIONS = {
    "kidney_and_tumor": ((KIDNEY, TUMOR, CYST), 1.033),
    "masses": ((TUMOR, CYST), 1.133),
    "tumor": ((TUMOR,), 1.15),
}
MIN_COUNTED_MM, MIN_LARGE_MM = 10, 25
POINT_TOLERANCE_MM = 3


def compute_dice(predicted: Array, expected: Array) -> float | None:
    """Return None if both masks are empty, so that a case without tumor cannot raise the mean."""
    total = int(np.count_nonzero(predicted) + np.count_nonzero(expected))
    return 2 * int(np.count_nonzero(predicted & expected)) / total if total else None


def compute_kits19_dice(predicted: Array, expected: Array) -> Metrics:
    return {
        "kidney_and_tumor_dice": compute_dice(predicted != BACKGROUND, expected != BACKGROUND),
        "tumor_dice": compute_dice(predicted == TUMOR, expected == TUMOR),
    }


def compute_case_metrics(mask: Volume, ground_truth: Volume, measurements: Measurements) -> Metrics:
    """Compare `mask`, whose `measurements` are those that users see, with `ground_truth`."""
    true_tumors = measure(ground_truth).tumors
    mask, ground_truth = to_canonical(mask), to_canonical(ground_truth)
    box = find_bounding_box(mask.array | ground_truth.array) or (slice(0, 1),) * 3
    mask, ground_truth = mask.crop(box), ground_truth.crop(box)
    metrics: Metrics = {}
    for name, (labels, tolerance_mm) in REGIONS.items():
        predicted, expected = np.isin(mask.array, labels), np.isin(ground_truth.array, labels)
        metrics[f"{name}_dice"] = compute_dice(predicted, expected)
        metrics[f"{name}_surface_dice"] = _compute_surface_dice(
            predicted, expected, ground_truth.spacing_mm, tolerance_mm
        )
    predicted_masks = _extract_tumor_masks(mask, measurements.tumors)
    true_masks = _extract_tumor_masks(ground_truth, true_tumors)
    lesion_points = [lesion.point_ras_mm for lesion in measurements.possible_lesions]
    metrics |= count_detections(
        list(zip(true_masks, (tumor.size_mm for tumor in true_tumors), strict=True)),
        list(zip(predicted_masks, (tumor.size_mm for tumor in measurements.tumors), strict=True)),
        lesion_points,
    )
    metrics |= dict.fromkeys(("true_size_mm", "size_error_mm", "same_t_category", "check_outline"))
    if true_tumors:
        overlaps = [
            np.count_nonzero(true_masks[0].array & other.array) for other in predicted_masks
        ]
        match = measurements.tumors[int(np.argmax(overlaps))] if any(overlaps) else None
        metrics |= _compare_tumor_sizes(true_tumors[0], match)
    return metrics


def count_detections(
    true_tumors: list[tuple[Volume, float]],
    predicted_tumors: list[tuple[Volume, float]],
    possible_lesion_points: list[Point],
) -> Metrics:
    """Count lesions. Each tumor is a boolean mask on one common grid, and its size in mm.

    A true tumor is reported if a predicted tumor overlaps it, and found if it is reported or a
    possible lesion's point lies in it.
    """
    counts = dict.fromkeys(
        (
            "true_tumors",
            "found_tumors",
            "reported_tumors",
            "true_large_tumors",
            "reported_large_tumors",
        ),
        0,
    )
    for mask, size_mm in true_tumors:
        is_reported = any((mask.array & other.array).any() for other, _ in predicted_tumors)
        is_listed = any(_has_foreground_near_point(mask, point) for point in possible_lesion_points)
        if size_mm >= MIN_COUNTED_MM:
            counts["true_tumors"] += 1
            counts["found_tumors"] += is_reported or is_listed
            counts["reported_tumors"] += is_reported
        if size_mm >= MIN_LARGE_MM:
            counts["true_large_tumors"] += 1
            counts["reported_large_tumors"] += is_reported
    false_count = sum(
        size_mm >= MIN_COUNTED_MM
        and not any((mask.array & true.array).any() for true, _ in true_tumors)
        for mask, size_mm in predicted_tumors
    )
    return counts | {"false_tumors": false_count, "possible_lesions": len(possible_lesion_points)}


def _compare_tumor_sizes(true_tumor: Tumor, match: Tumor | None) -> Metrics:
    """A missed tumor measures 0 mm."""
    return {
        "true_size_mm": true_tumor.size_mm,
        "size_error_mm": round(abs((match.size_mm if match else 0) - true_tumor.size_mm), 1),
        "same_t_category": match is not None and match.t_category == true_tumor.t_category,
        "check_outline": match.check_outline if match else None,
    }


def _extract_tumor_masks(labels: Volume, tumors: Sequence[Tumor]) -> list[Volume]:
    component_map, _ = ndimage.label(labels.array == TUMOR, CONNECTIVITY_26)
    indices = [
        tuple(np.rint(labels.ras_to_index(tumor.point_ras_mm)).astype(int)) for tumor in tumors
    ]
    return [
        labels.with_array((component_map == component_map[index]) & (component_map > 0))
        for index in indices
    ]


def _compute_surface_dice(
    predicted: Array, expected: Array, spacing_mm: Array, tolerance_mm: float
) -> float | None:
    if not (predicted.any() and expected.any()):
        return compute_dice(predicted, expected)
    import surface_distance

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        distances = surface_distance.compute_surface_distances(expected, predicted, spacing_mm)
    return float(surface_distance.compute_surface_dice_at_tolerance(distances, tolerance_mm))


def _has_foreground_near_point(mask: Volume, point_ras_mm: Point) -> bool:
    box = get_box_around_index(mask.ras_to_index(point_ras_mm), POINT_TOLERANCE_MM, mask)
    return bool(mask.array[box].any())
