"""Centerline trees of the branches of a great vessel, derived from editable masks."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..image.grid_alignment import sample_nearest_voxel
from ..image.grid_resampling import get_foreground_points_mm, unravel_indices
from ..image.surface_distance import extract_surface_points_mm
from ..image.volume import Array, Volume
from .centerlines import Centerlines, VoxelGraph

# Vessels that are separate this far from the great vessel's wall count as two.
PROXIMAL_SEGMENT_MM = 4
MIN_VESSEL_EXTENT_MM = 12
RADIUS_COST_CAP_MM = 1.5


@dataclass(frozen=True, eq=False)
class VesselTree:
    """The branches of a great vessel, such as the renal arteries of the aorta.

    Attributes:
        centerlines: One tree per vessel.
        origins: Root nodes on the great vessel, from cranial to caudal.
        disconnected_roots: Root nodes of the vessels that do not reach the great vessel.
        mask: Binary mask of the branches.
        great_vessel_wall_mm: RAS points on the surface of the great vessel.
        component_labels: For each node, the label of its connected component in `mask`.
    """

    centerlines: Centerlines
    origins: list[int]
    disconnected_roots: list[int]
    mask: Volume
    great_vessel_wall_mm: Array
    component_labels: Array

    def compute_clock_hour(self, origin: int) -> int:
        """Return the clock position of node `origin`: 12 is anterior, 3 the patient's left."""
        origin_mm, wall_mm = self.centerlines.points_mm[origin], self.great_vessel_wall_mm
        z_distances_mm = np.abs(wall_mm[:, 2] - origin_mm[2])
        ring_mm = wall_mm[z_distances_mm <= z_distances_mm.min() + 3]
        right_mm, anterior_mm, _ = origin_mm - (ring_mm.min(0) + ring_mm.max(0)) / 2
        return round(math.degrees(math.atan2(-right_mm, anterior_mm)) / 30) % 12 or 12

    def extract_trunk_mask(self, origins: list[int]) -> Volume:
        """Return the voxels of the vessels at `origins`, up to their first bifurcations."""
        is_trunk = np.zeros(len(self.centerlines.parents), bool)
        for origin in origins:
            is_trunk[self.centerlines.get_branch_nodes(origin)] = True
        kd_tree = KDTree(self.centerlines.points_mm)
        trunks = np.zeros_like(self.mask.array)
        trunks[self.mask.array] = is_trunk[kd_tree.query(get_foreground_points_mm(self.mask))[1]]
        return self.mask.with_array(trunks)


def build_vessel_tree(branches: Volume, great_vessel: Volume) -> VesselTree | None:
    """Extract the centerline trees of a vessel mask.

    Args:
        branches: Binary mask of the branches, such as the renal arteries.
        great_vessel: Binary mask of the vessel that they join, such as the aorta, on any grid.

    Returns:
        The trees, or None if no branch extends `MIN_VESSEL_EXTENT_MM` outside `great_vessel`.
    """
    indices = unravel_indices(np.flatnonzero(branches.array), branches.array.shape)
    indices = indices[~sample_nearest_voxel(great_vessel, branches.index_to_ras(indices))]
    if len(indices) < 2:
        return None
    graph, all_voxels = VoxelGraph(indices, branches), np.ones(len(indices), bool)
    wall_mm = extract_surface_points_mm(great_vessel)
    wall_kd_tree = KDTree(wall_mm, balanced_tree=False)
    depths_mm, components = _compute_depths_mm(graph, branches), graph.label_components(all_voxels)

    contact_mm = max(2.5, 1.1 * math.hypot(*np.sort(branches.spacing_mm)[1:]))
    proximal_mm = contact_mm + PROXIMAL_SEGMENT_MM / 2
    # Unbounded queries are slow, and only disconnected components need them.
    distances_mm = wall_kd_tree.query(graph.points_mm, distance_upper_bound=proximal_mm + 1)[0]
    proximal_segments = graph.label_components(distances_mm <= proximal_mm)
    touches_wall = distances_mm <= contact_mm
    disconnected_labels = np.setdiff1d(components, components[touches_wall])
    is_disconnected = np.isin(components, disconnected_labels)
    distances_mm[is_disconnected] = wall_kd_tree.query(graph.points_mm[is_disconnected])[0]

    def select_root_voxel(voxel_mask: Array) -> int:
        """Return the most central of the voxels nearest to the great vessel."""
        return int(np.where(voxel_mask, distances_mm - depths_mm / 2, np.inf).argmin())

    origin_voxels = [
        select_root_voxel(proximal_segments == label)
        for label in np.unique(proximal_segments[touches_wall])
    ]
    sources = origin_voxels + [select_root_voxel(components == n) for n in disconnected_labels]
    # Without the cap, a thin vessel would lose its branches to a thick one that it touches.
    costs = depths_mm.clip(max=RADIUS_COST_CAP_MM) ** -2 + 0.3 * depths_mm**-2
    tolerance_mm = max(1.5, float(branches.spacing_mm.max()))
    centerlines = graph.extract_centerlines(
        costs, np.array(sources), all_voxels, depths_mm, tolerance_mm
    )

    points_mm = centerlines.points_mm
    extents_mm = np.linalg.norm(points_mm - points_mm[centerlines.root_index_by_node], axis=1)
    roots = np.unique(centerlines.root_index_by_node[extents_mm >= MIN_VESSEL_EXTENT_MM]).tolist()
    if not roots:
        return None
    roots.sort(key=lambda root: -points_mm[root, 2])
    origins = [root for root in roots if centerlines.voxel_ids[root] in origin_voxels]
    disconnected_roots = [root for root in roots if root not in origins]
    component_labels = components[centerlines.voxel_ids]
    return VesselTree(centerlines, origins, disconnected_roots, branches, wall_mm, component_labels)


def _compute_depths_mm(graph: VoxelGraph, mask: Volume) -> Array:
    """Return each voxel's distance to the background, faster than a dense distance transform."""
    offsets = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    neighbors_mm = mask.index_to_ras((graph.indices[:, None] + offsets).reshape(-1, 3))
    background_mm = neighbors_mm[~sample_nearest_voxel(mask, neighbors_mm)]
    return KDTree(background_mm, balanced_tree=False).query(graph.points_mm)[0]
