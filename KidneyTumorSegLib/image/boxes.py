"""Bounding boxes, and connected components cropped to their bounding boxes.

Cropping makes time and memory depend on the size of the kidneys instead of the size of the scan.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from .volume import Array, Box, Volume

CONNECTIVITY_26 = np.ones((3, 3, 3), bool)
CONNECTIVITY_18 = ndimage.generate_binary_structure(3, 2)
# Larger masks are split at their empty planes before connected-component labeling.
MIN_SPLIT_VOXEL_COUNT = 500_000


def get_full_box(array: Array) -> Box:
    """Return the box that covers all of `array`."""
    return tuple(slice(0, length) for length in array.shape)


def find_bounding_box(array: Array) -> Box | None:
    """Return the bounding box of the nonzero voxels of a 3D array, or None if there are none."""
    outermost_axis = int(np.argmax(np.abs(array.strides)))
    box = list(get_full_box(array))
    for axis in sorted(range(3), key=lambda axis: axis != outermost_axis):
        other_axes = tuple(other for other in range(3) if other != axis)
        nonzero_indices = np.flatnonzero(array[tuple(box)].any(axis=other_axes))
        if not len(nonzero_indices):
            return None
        box[axis] = slice(int(nonzero_indices[0]), int(nonzero_indices[-1]) + 1)
    return tuple(box)


def pad_box(box: Box, margin_mm: ArrayLike, volume: Volume) -> Box:
    """Pad a box on all sides, and clip it to a volume.

    Args:
        box: A box in the indices of `volume`.
        margin_mm: The padding, for all axes or per axis. It is rounded up to whole voxels.
        volume: The volume that gives the voxel spacing and the bounds.
    """
    margins = np.ceil(np.asarray(margin_mm) / volume.spacing_mm - 1e-3).astype(int).tolist()
    return tuple(
        slice(max(0, extent.start - margin), min(length, extent.stop + margin))
        for extent, margin, length in zip(box, margins, volume.array.shape, strict=True)
    )


def get_box_around_index(index: Array, radius_mm: ArrayLike, volume: Volume) -> Box:
    """Return the box within `radius_mm` of a voxel index, clipped to `volume`. It may be empty."""
    voxel_box = tuple(slice(start, start + 1) for start in np.rint(index).astype(int).tolist())
    box = pad_box(voxel_box, radius_mm, volume)
    return tuple(slice(extent.start, max(extent.start, extent.stop)) for extent in box)


def union_boxes(boxes: Iterable[Box]) -> Box:
    """Return the smallest box that contains all `boxes`."""
    return tuple(
        slice(min(extent.start for extent in extents), max(extent.stop for extent in extents))
        for extents in zip(*boxes, strict=True)
    )


def union_cropped_masks(regions: list[tuple[Box, Array]]) -> tuple[Box, Array]:
    """Compute the union of cropped binary masks on one grid.

    Args:
        regions: At least one pair of a box and the binary mask inside that box.

    Returns:
        The union, as such a pair.
    """
    union_box = union_boxes(box for box, _ in regions)
    union = np.zeros([extent.stop - extent.start for extent in union_box], bool)
    for box, mask in regions:
        union[translate_box(box, union_box, -1)] |= mask
    return union_box, union


def boxes_overlap(first: Box, second: Box) -> bool:
    """Return whether two boxes have a voxel in common."""
    return all(a.start < b.stop and b.start < a.stop for a, b in zip(first, second, strict=True))


def intersect_boxes(first: Box, second: Box) -> Box:
    """Return the intersection of two overlapping boxes."""
    pairs = zip(first, second, strict=True)
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)


def merge_overlapping_boxes(boxes: list[Box]) -> list[Box]:
    """Replace overlapping boxes by their union until no two boxes overlap."""
    for first, second in combinations(boxes, 2):
        if boxes_overlap(first, second):
            remaining = [box for box in boxes if box is not first and box is not second]
            return merge_overlapping_boxes([union_boxes([first, second]), *remaining])
    return boxes


def translate_box(box: Box, crop_box: Box, sign: int = 1) -> Box:
    """Convert a box between the indices of a crop and those of the full volume.

    Args:
        box: The box to convert.
        crop_box: The position of the crop in the full volume.
        sign: 1 converts from the crop to the full volume, and -1 the other way.
    """
    return tuple(
        slice(extent.start + sign * offset.start, extent.stop + sign * offset.start)
        for extent, offset in zip(box, crop_box, strict=True)
    )


def touches_border(box: Box, shape: tuple[int, ...]) -> bool:
    """Return whether `box` reaches the border of an array of this `shape`."""
    pairs = zip(box, shape, strict=True)
    return any(extent.start == 0 or extent.stop == length for extent, length in pairs)


def find_connected_components(
    mask: Array, connectivity: Array = CONNECTIVITY_26
) -> Iterator[tuple[Box, Array]]:
    """Find the connected components of a binary mask.

    Args:
        mask: A 3D array whose nonzero voxels are foreground.
        connectivity: The structuring element, as for `scipy.ndimage.label`.

    Yields:
        The bounding box of each component, and its binary mask inside that box.
    """
    for cluster_box in _find_cluster_boxes(mask):
        labeled, _ = ndimage.label(np.ascontiguousarray(mask[cluster_box]), connectivity)
        for label, box in enumerate(ndimage.find_objects(labeled), start=1):
            yield translate_box(box, cluster_box), labeled[box] == label


def _find_cluster_boxes(mask: Array) -> Iterator[Box]:
    """Cover the foreground with boxes, splitting a large one at empty planes along axis 2."""
    foreground_box = find_bounding_box(mask)
    if foreground_box is None:
        return
    cropped = mask[foreground_box]
    if cropped.size < MIN_SPLIT_VOXEL_COUNT:
        yield foreground_box
        return
    for (columns,) in ndimage.find_objects(ndimage.label(cropped.any(axis=(0, 1)))[0]):
        slab_box = (*get_full_box(cropped)[:2], columns)
        cluster_box = find_bounding_box(cropped[slab_box])
        assert cluster_box
        yield translate_box(translate_box(cluster_box, slab_box), foreground_box)


def find_components_by_size(
    mask: Array, connectivity: Array = CONNECTIVITY_26
) -> list[tuple[Box, Array]]:
    """Return the result of `find_connected_components`, sorted by descending voxel count."""
    components = find_connected_components(mask, connectivity)
    return sorted(components, key=lambda component: -np.count_nonzero(component[1]))
