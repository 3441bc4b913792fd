"""Minimum surface distances from tumors to other segments."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial import KDTree

from ..image.boxes import find_bounding_box
from ..image.grid_alignment import sample_nearest_voxel
from ..image.point_sampling import get_boundary_points_mm
from ..image.volume import Array, Volume
from ..measurement.diameters import round_point
from ..measurement.instances import KidneyInstances
from ..measurement.records import SegmentDistance

# Indexed by tumor, then by segment.
type TumorDistances = list[tuple[SegmentDistance, ...]]

UPPER_BOUND_SAMPLE_COUNT = 300


def measure_tumor_distances(
    instances: KidneyInstances, segments: Mapping[str, Volume]
) -> TumorDistances:
    """Measure the distance from each tumor to each segment.

    Args:
        instances: The tumors.
        segments: Masks by name, on any grids. Nonzero voxels are foreground.

    Returns:
        For each tumor, its distances in the order of `segments`.
    """
    return [
        tuple(
            measure_segment_distance(tumor.component.mask, segment, name)
            for name, segment in segments.items()
        )
        for tumor in instances.tumors
    ]


def measure_segment_distance(
    tumor_mask: Volume, segment: Volume, name: str = ""
) -> SegmentDistance:
    """Measure the minimum distance between the voxel surfaces of two masks.

    Args:
        tumor_mask: Non-empty binary mask.
        segment: Mask on any grid. Nonzero voxels are foreground.
        name: The segment's name, for the result.

    Returns:
        The distance and its endpoints: 0 if the masks touch, None if `segment` is empty.
    """
    box = find_bounding_box(segment.array)
    if box is None:
        return SegmentDistance(name, None, None)
    segment = segment.crop(box).with_array(segment.array[box] != 0)
    tumor_points, segment_points = map(get_boundary_points_mm, (tumor_mask, segment))
    overlap = np.concatenate(
        [
            tumor_points[sample_nearest_voxel(segment, tumor_points)],
            segment_points[sample_nearest_voxel(tumor_mask, segment_points)],
        ]
    )
    if len(overlap):
        return SegmentDistance(name, 0.0, (round_point(overlap[0]), round_point(overlap[0])))
    tree = KDTree(segment_points, balanced_tree=False)
    # An upper bound from a subsample prunes the queries from the far side of the tumor.
    stride = 1 + len(tumor_points) // UPPER_BOUND_SAMPLE_COUNT
    upper_bound_mm = tree.query(tumor_points[::stride])[0].min()
    distances_mm, neighbors = tree.query(tumor_points, distance_upper_bound=upper_bound_mm + 1e-3)
    closest = distances_mm.argmin()
    start, end = tumor_points[closest], segment_points[neighbors[closest]]
    direction = (end - start) / distances_mm[closest]
    # Subtract both half voxels, so that adjacent voxels have distance 0.
    tumor_offset_mm = _compute_half_voxel_mm(tumor_mask, direction)
    segment_offset_mm = _compute_half_voxel_mm(segment, direction)
    distance_mm = max(0.0, float(distances_mm[closest] - tumor_offset_mm - segment_offset_mm))
    start = start + tumor_offset_mm * direction
    endpoints = (round_point(start), round_point(start + distance_mm * direction))
    return SegmentDistance(name, round(distance_mm, 1), endpoints)


def _compute_half_voxel_mm(volume: Volume, direction: Array) -> float:
    """Return the distance from a voxel's center to its boundary along `direction`."""
    return 0.5 / float(np.abs(np.linalg.solve(volume.affine[:3, :3], direction)).max())
