"""Connection of a structure's fragments into one tree, by a minimum spanning tree of their gaps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ...image.boxes import find_connected_components
from ...image.grid_resampling import find_box_containing_points, get_foreground_points_mm
from ...image.surface_distance import extract_surface_points_mm
from ...image.volume import Array, Box, Volume

MIN_FRAGMENT_ML = 0.015
MAX_FRAGMENT_SAMPLE_COUNT = 3000


@dataclass(frozen=True, eq=False)
class Fragment:
    """A connected component: its `box` in the whole mask, and its `mask` cropped to that box."""

    box: Box
    mask: Volume

    @cached_property
    def points_mm(self) -> Array:
        """A subsample of the RAS centers of its surface voxels."""
        points_mm = extract_surface_points_mm(self.mask)
        return points_mm[:: 1 + len(points_mm) // MAX_FRAGMENT_SAMPLE_COUNT]


def find_fragments(mask: Volume) -> list[Fragment]:
    """Return the 26-connected components of `mask` that have at least `MIN_FRAGMENT_ML`."""
    return [
        Fragment(box, mask.crop(box).with_array(component))
        for box, component in find_connected_components(mask.array)
        if np.count_nonzero(component) * mask.voxel_volume_ml >= MIN_FRAGMENT_ML
    ]


def link_fragments(
    grid: Volume,
    root_points_mm: Array,
    fragments: Sequence[Fragment],
    is_terminal: Callable[[Fragment], bool],
    max_gap_mm: float,
    bridge_radius_mm: float,
) -> tuple[Volume, list[Fragment]]:
    """Keep the fragments on a chain from the root to a terminal one, and bridge their gaps.

    Args:
        grid: The grid that the fragments' boxes refer to.
        root_points_mm: Surface points of the structure from which the tree grows.
        fragments: The candidates.
        is_terminal: Whether a fragment is to be kept for its own sake.
        max_gap_mm: The longest bridge.
        bridge_radius_mm: The radius of a bridge, which is a straight tube.

    Returns:
        The mask on `grid`, without the root; and the terminal fragments that no chain reaches.
    """
    # Prim's algorithm. Each link is (gap, parent index or None for the root, start, end).
    links: dict[int, tuple[float, int | None, Array, Array]] = {}
    pending, parent, parent_points_mm = set(range(len(fragments))), None, root_points_mm
    while pending:
        kd_tree = KDTree(parent_points_mm, balanced_tree=False)
        low_mm, high_mm = kd_tree.mins - max_gap_mm, kd_tree.maxes + max_gap_mm
        for index in pending:
            points_mm = fragments[index].points_mm
            points_mm = points_mm[((points_mm > low_mm) & (points_mm < high_mm)).all(axis=1)]
            limit_mm = links[index][0] if index in links else max_gap_mm
            gaps_mm, neighbors = kd_tree.query(points_mm, distance_upper_bound=limit_mm)
            if gaps_mm.min(initial=np.inf) < limit_mm:
                nearest = gaps_mm.argmin()
                start_mm = parent_points_mm[neighbors[nearest]]
                links[index] = gaps_mm[nearest], parent, start_mm, points_mm[nearest]
        if not (reachable := sorted(pending & links.keys())):
            break
        parent = min(reachable, key=lambda index: links[index][0])
        pending.remove(parent)
        parent_points_mm = fragments[parent].points_mm

    terminals = [index for index, fragment in enumerate(fragments) if is_terminal(fragment)]
    result, stack = grid.with_array(np.zeros(grid.array.shape, bool)), list(terminals)
    while stack:
        if link := links.pop(index := stack.pop(), None):
            _, parent, start_mm, end_mm = link
            result.array[fragments[index].box] |= fragments[index].mask.array
            _paint_connecting_tube(result, start_mm, end_mm, bridge_radius_mm)
            stack += [] if parent is None else [parent]
    return result, [fragments[index] for index in terminals if index in pending]


def _paint_connecting_tube(mask: Volume, start_mm: Array, end_mm: Array, radius_mm: float) -> None:
    """Paint a tube between two voxel centers, in place, unless the voxels are adjacent."""
    start, end = mask.ras_to_index(np.array([start_mm, end_mm]))
    if (step_count := round(np.abs(end - start).max())) <= 1:
        return
    axis = np.rint(np.linspace(start, end, 2 * step_count + 1)).astype(int)
    axis_mm = mask.index_to_ras(axis)
    crop = mask.crop(find_box_containing_points(mask, axis_mm, radius_mm))
    points_mm = get_foreground_points_mm(crop.with_array(np.ones(crop.array.shape, bool)))
    crop.array[...] |= (KDTree(axis_mm).query(points_mm)[0] <= radius_mm).reshape(crop.array.shape)
