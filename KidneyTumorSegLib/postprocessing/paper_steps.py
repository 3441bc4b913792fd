"""The five post-processing steps of Causey et al., in the paper's order."""

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from ..image.boxes import (
    CONNECTIVITY_18,
    find_bounding_box,
    find_components_by_size,
    find_connected_components,
)
from ..image.volume import Array, Volume
from ..terminology.labels import BACKGROUND, KIDNEY, TUMOR


def fill_tumor_gaps(mask: Volume) -> None:
    """Fill gaps of one or two voxels along each axis."""
    labels = _crop_to_tumors(mask)
    for axis in range(3):
        view = np.moveaxis(labels, axis, 0)
        tumor = view == TUMOR
        for gap in (1, 2):
            bridged = tumor[: -gap - 1] & tumor[gap + 1 :]
            for offset in range(1, gap + 1):
                view[offset : offset + len(bridged)][bridged] = TUMOR


def fill_tumor_hulls(mask: Volume) -> None:
    """Replace each 2D tumor component by its convex hull, along each axis. This adds volume."""
    labels = _crop_to_tumors(mask)
    for axis in range(3):
        for plane in np.moveaxis(labels, axis, 0):
            component_map, _ = ndimage.label(plane == TUMOR)
            for label, box in enumerate(ndimage.find_objects(component_map), start=1):
                plane[box][_rasterize_convex_hull(component_map[box] == label)] = TUMOR


def drop_single_slices(mask: Volume) -> None:
    """Remove tumors, then kidney regions, that are one voxel thick along any axis."""
    labels = mask.array
    for foreground in (labels == TUMOR, labels != BACKGROUND):
        for box, component in find_connected_components(
            foreground & (labels != BACKGROUND), CONNECTIVITY_18
        ):
            if 1 in component.shape:
                labels[box][component] = BACKGROUND


def keep_five_tumors(mask: Volume) -> None:
    for box, component in find_components_by_size(mask.array == TUMOR, CONNECTIVITY_18)[5:]:
        mask.array[box][component] = BACKGROUND


def keep_two_kidneys(mask: Volume) -> None:
    """Keep the foreground components that contain one of the two largest kidney components."""
    labels = mask.array
    kidneys = np.zeros(labels.shape, bool)
    for box, component in find_components_by_size(labels == KIDNEY, CONNECTIVITY_18)[:2]:
        kidneys[box] |= component
    for box, component in find_connected_components(labels != BACKGROUND, CONNECTIVITY_18):
        if not kidneys[box][component].any():
            labels[box][component] = BACKGROUND


def _rasterize_convex_hull(mask_2d: Array) -> Array:
    """Fill the hull of the pixels' edge midpoints, without the centers on its far sides.

    That is the authors' result. Today's scikit-image takes in all four sides, or none.
    """
    ends = mask_2d & ~(np.roll(mask_2d, 1, 1) & np.roll(mask_2d, -1, 1))
    ends[:, [0, -1]] = mask_2d[:, [0, -1]]
    points = (np.argwhere(ends)[:, None] + [(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)]).reshape(
        -1, 2
    )
    corners: Array = points[ConvexHull(points).vertices]
    row, column = corners[:, :1], corners[:, 1:]
    rise, run = np.roll(row, 1, 0) - row, np.roll(column, 1, 0) - column
    rows, columns = np.arange(len(mask_2d))[:, None], np.arange(mask_2d.shape[1])
    crosses = (column <= columns) != (column + run <= columns)
    crossing = row + rise * (columns - column) / np.where(run, run, 1)
    top = crossing.min(axis=0, where=crosses, initial=np.inf)
    return (top <= rows) & (rows < crossing.max(axis=0, where=crosses, initial=-np.inf))


def _crop_to_tumors(mask: Volume) -> Array:
    return mask.array[find_bounding_box(mask.array == TUMOR) or (slice(0, 0),) * 3]
