"""Centerline extraction from shortest paths in a voxel graph, similar to TEASAR."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from ..image.volume import Array, Volume

MIN_BRANCH_LENGTH_MM = 5
NO_PARENT = -1
# The 13 offsets of the 26-neighborhood that follow the center in C order.
FORWARD_NEIGHBOR_OFFSETS = np.argwhere(np.ones((3, 3, 3)))[14:] - 1


@dataclass(frozen=True, eq=False)
class Centerlines:
    """A forest of centerline nodes, in which each node follows its parent.

    Attributes:
        points_mm: RAS position of each node.
        parents: Parent of each node, or `NO_PARENT` for a root.
        voxel_ids: Index of each node in the `VoxelGraph` that it was extracted from.
    """

    points_mm: Array
    parents: Array
    voxel_ids: Array

    @cached_property
    def children(self) -> list[list[int]]:
        """The children of each node."""
        children: list[list[int]] = [[] for _ in self.parents]
        for node in np.flatnonzero(self.parents != NO_PARENT).tolist():
            children[self.parents[node]].append(node)
        return children

    @cached_property
    def root_index_by_node(self) -> Array:
        """The root of each node."""
        roots = np.arange(len(self.parents))
        for node in np.flatnonzero(self.parents != NO_PARENT):
            roots[node] = roots[self.parents[node]]
        return roots

    @cached_property
    def node_depths(self) -> Array:
        """The number of edges between each node and its root."""
        depths: list[int] = []
        for parent in self.parents.tolist():
            depths.append(0 if parent == NO_PARENT else depths[parent] + 1)
        return np.array(depths)

    def get_branch_nodes(self, node: int) -> list[int]:
        """Return the nodes from `node` to the next bifurcation or endpoint, inclusive."""
        nodes = [node]
        while len(self.children[nodes[-1]]) == 1:
            nodes += self.children[nodes[-1]]
        return nodes

    def get_path_to_root(self, node: int) -> list[int]:
        """Return the nodes from `node` to its root, inclusive."""
        path = [node]
        while (parent := int(self.parents[path[-1]])) != NO_PARENT:
            path.append(parent)
        return path

    def get_subtree_mask(self, node: int) -> Array:
        """Return a boolean per node that is true for `node` and its descendants."""
        mask, stack = np.zeros(len(self.parents), bool), [node]
        while stack:
            mask[node := stack.pop()] = True
            stack += self.children[node]
        return mask

    def select_nodes(self, node_mask: Array) -> "Centerlines":
        """Return the nodes in `node_mask`, which must include the ancestors of each."""
        new_indices = np.append(np.cumsum(node_mask) - 1, NO_PARENT)
        parents = new_indices[self.parents[node_mask]]
        return Centerlines(self.points_mm[node_mask], parents, self.voxel_ids[node_mask])


class VoxelGraph:
    """The 26-connected adjacency graph of a set of voxels.

    Args:
        indices: Voxel indices, of shape (n, 3). A voxel's ID is its row.
        grid: The volume that `indices` refer to.
    """

    def __init__(self, indices: Array, grid: Volume) -> None:
        self.indices, self.points_mm = indices, grid.index_to_ras(indices)
        self._edge_starts, self._edge_ends, self._edge_lengths_mm = _find_edges(indices, grid)

    def label_components(self, voxel_mask: Array) -> Array:
        """Return the connected-component label of each voxel in `voxel_mask`, and -1 elsewhere."""
        edges = np.flatnonzero(voxel_mask[self._edge_starts] & voxel_mask[self._edge_ends])
        adjacency = self._build_adjacency(self._edge_lengths_mm, edges)
        return np.where(voxel_mask, csgraph.connected_components(adjacency, directed=False)[1], -1)

    def extract_centerlines(
        self, costs: Array, sources: Array, targets: Array, radii_mm: Array, tolerance_mm: float
    ) -> Centerlines:
        """Trace the shortest path to the farthest target, then to each target not yet covered.

        Args:
            costs: Cost per millimeter of passing through each voxel.
            sources: IDs of the voxels that may be roots.
            targets: Boolean per voxel: whether it must be covered, if it is reachable.
            radii_mm: Vessel radius at each voxel. A path joins an earlier one within this radius.
            tolerance_mm: A path covers the targets within its radius plus this distance.

        Returns:
            One tree per source that has a path of at least `MIN_BRANCH_LENGTH_MM`.
        """
        weights = self._edge_lengths_mm * ((costs[self._edge_starts] + costs[self._edge_ends]) / 2)
        total_costs, predecessors, _ = csgraph.dijkstra(
            self._build_adjacency(weights, slice(None)),
            directed=False,
            indices=sources,
            return_predecessors=True,
            min_only=True,
        )
        targets, parents = targets & np.isfinite(total_costs), np.maximum(predecessors, NO_PARENT)
        forest = Centerlines(self.points_mm, parents, np.arange(len(parents)))
        paths = forest.select_nodes(include_ancestors(targets, parents))
        return _prune_paths(
            paths, targets[paths.voxel_ids], radii_mm[paths.voxel_ids], tolerance_mm
        )

    def _build_adjacency(self, weights: Array, edges: Array | slice) -> sparse.csr_matrix:
        count = len(self.indices)
        indptr = np.append(0, np.bincount(self._edge_starts[edges], minlength=count).cumsum())
        return sparse.csr_matrix((weights[edges], self._edge_ends[edges], indptr), (count, count))


def include_ancestors(node_mask: Array, parents: Array) -> Array:
    """Extend a selection of nodes to their roots.

    Args:
        node_mask: Boolean per node.
        parents: Parent of each node, or `NO_PARENT`.

    Returns:
        A copy of `node_mask` that is also true for every ancestor of a selected node.
    """
    node_mask, frontier = node_mask.copy(), np.flatnonzero(node_mask)
    while len(frontier):
        frontier = parents[frontier]
        frontier = frontier[(frontier != NO_PARENT) & ~node_mask[frontier]]
        node_mask[frontier] = True
    return node_mask


def compute_path_length_mm(points_mm: Array) -> float:
    """Return the length of a voxel path, over every fourth point to reduce the staircase effect."""
    vertices_mm = np.concatenate([points_mm[:-1:4], points_mm[-1:]])
    return float(np.linalg.norm(np.diff(vertices_mm, axis=0), axis=1).sum())


def _find_edges(indices: Array, grid: Volume) -> tuple[Array, Array, Array]:
    """Return the start ID (sorted), end ID and length in mm of each pair of adjacent voxels."""
    # The padding keeps offsets from leaving the grid or wrapping around.
    shape = np.array(grid.array.shape) + 2
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    flat_indices, voxel_ids = (indices + 1) @ strides, np.full(shape.prod(), -1, np.int32)
    voxel_ids[flat_indices] = np.arange(len(flat_indices))
    neighbors = voxel_ids.take(flat_indices[:, None] + FORWARD_NEIGHBOR_OFFSETS @ strides).ravel()
    edges = np.flatnonzero(neighbors >= 0)
    starts = edges // len(FORWARD_NEIGHBOR_OFFSETS)
    lengths_mm = np.linalg.norm(FORWARD_NEIGHBOR_OFFSETS @ grid.affine[:3, :3].T, axis=1)
    return starts, neighbors[edges], lengths_mm[edges - starts * len(FORWARD_NEIGHBOR_OFFSETS)]


def _prune_paths(
    paths: Centerlines, targets: Array, radii_mm: Array, tolerance_mm: float
) -> Centerlines:
    """Reduce a shortest-path forest, with nodes in any order, to one path per vessel."""
    kd_tree, predecessors = KDTree(paths.points_mm, balanced_tree=False), paths.parents.tolist()
    is_covered, is_in_vessel = ~targets, np.zeros(len(targets), bool)
    nodes: list[int] = []
    parents: list[int] = []
    for endpoint in np.argsort(-_compute_root_distances_mm(paths), kind="stable").tolist():
        if is_covered[endpoint]:
            continue
        path = [endpoint]
        while not is_in_vessel[path[-1]] and predecessors[path[-1]] != NO_PARENT:
            path.append(predecessors[path[-1]])
        points_mm = paths.points_mm[path]
        is_covered[_find_points_within_radii(kd_tree, points_mm, radii_mm[path] + tolerance_mm)] = (
            True
        )
        if np.linalg.norm(points_mm[0] - points_mm[-1]) < MIN_BRANCH_LENGTH_MM:
            continue
        parent = NO_PARENT
        if is_in_vessel[path[-1]]:
            parent = int(((paths.points_mm[nodes] - points_mm[-1]) ** 2).sum(axis=1).argmin())
        is_in_vessel[_find_points_within_radii(kd_tree, points_mm, radii_mm[path])] = True
        parents += [parent, *range(len(nodes), len(nodes) + len(path) - 1)]
        nodes += path[::-1]
    return Centerlines(paths.points_mm[nodes], np.array(parents, int), paths.voxel_ids[nodes])


def _compute_root_distances_mm(paths: Centerlines) -> Array:
    """Return the path length from each node to its root, by pointer jumping."""
    ancestors = np.where(paths.parents == NO_PARENT, np.arange(len(paths.parents)), paths.parents)
    distances_mm = np.linalg.norm(paths.points_mm - paths.points_mm[ancestors], axis=1)
    while (ancestors != ancestors[ancestors]).any():
        distances_mm, ancestors = distances_mm + distances_mm[ancestors], ancestors[ancestors]
    return distances_mm


def _find_points_within_radii(kd_tree: KDTree, points_mm: Array, radii_mm: Array) -> Array:
    return np.concatenate(kd_tree.query_ball_point(points_mm, radii_mm)).astype(int)
