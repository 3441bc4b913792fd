"""Estimated perfusion territories: a Voronoi partition of the parenchyma by terminal branches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ..image.grid_resampling import (
    create_axis_aligned_grid,
    get_corners_ras_mm,
    get_foreground_points_mm,
    resample_mask_to_grid,
)
from ..image.volume import Array, Volume
from ..measurement.diameters import round_point
from ..measurement.study_records import PerfusionTerritory
from ..terminology.lumens import format_territory_name
from .centerlines import NO_PARENT, Centerlines
from .territory_limits import compute_fraction_limits

PERFUSION_SAMPLE_SPACING_MM = 2.0
TERMINAL_SEGMENT_MM = 15
TUMOR_BED_MM = 5
# Fractions of the parenchyma. A territory above the maximum is split at its next bifurcation.
MIN_TERRITORY_FRACTION, MAX_TERRITORY_FRACTION = 0.01, 0.4
# Distance of the suggested clamp point from the start of its branch.
CLAMP_OFFSET_MM = 4
NEAREST_NODE_BATCH_SIZE = 1000
LIMIT_SAMPLE_COUNT = 1500


@dataclass(frozen=True, eq=False)
class PerfusionModel:
    """Assigns each point of one kidney's parenchyma to the nearest terminal arterial segment.

    A `node_mask` argument holds one boolean per node of `centerlines`.

    Attributes:
        centerlines: Arterial centerlines, which may include those of the other kidney.
        origins: Root nodes of this kidney's arteries.
        parenchyma: Binary mask of this kidney's parenchyma.
        tumors: Binary masks of this kidney's tumors, by 1-based tumor number.
        slice_mm: Slice spacing of the arterial phase, or 0 if it is unknown.
    """

    centerlines: Centerlines
    origins: list[int]
    parenchyma: Volume
    tumors: dict[int, Volume]
    slice_mm: float = 0

    @cached_property
    def endpoints(self) -> list[int]:
        """The leaf nodes of this kidney's arteries."""
        nodes = np.flatnonzero(np.isin(self.centerlines.root_index_by_node, self.origins)).tolist()
        return [node for node in nodes if not self.centerlines.children[node]]

    @cached_property
    def territory_nodes(self) -> list[int]:
        """The first node of each branch that has a territory, by decreasing territory size."""
        centerlines, fractions, stack = self.centerlines, {}, list(self.origins)
        while stack:
            node = stack.pop()
            fraction = self.compute_parenchyma_fraction(centerlines.get_subtree_mask(node))
            children = centerlines.children[centerlines.get_branch_nodes(node)[-1]]
            if children and fraction > MAX_TERRITORY_FRACTION:
                stack += children
            elif fraction >= MIN_TERRITORY_FRACTION or node in self.origins:
                fractions[node] = fraction
        return sorted(fractions, key=lambda node: -fractions[node])

    def compute_parenchyma_fraction(self, node_mask: Array) -> float:
        """Return the fraction of the parenchyma that the nodes in `node_mask` perfuse."""
        return round(float(node_mask[self._sample_nodes].mean()), 3)

    def compute_tumor_bed_fractions(self, node_mask: Array) -> dict[int, float]:
        """Return, by tumor number, the fraction of the tumor bed that `node_mask` perfuses."""
        return {
            number: round(float(node_mask[nodes].mean()), 3)
            for number, nodes in self._tumor_bed_nodes.items()
        }

    def compute_perfused_mask(self, node_mask: Array) -> Volume:
        """Return the parenchyma that the nodes in `node_mask` perfuse."""
        mask = np.zeros_like(self.parenchyma.array)
        mask[self.parenchyma.array] = node_mask[self._voxel_nodes]
        return self.parenchyma.with_array(mask)

    def count_voxels_per_node(self, mask: Array) -> Array:
        """Count the voxels of `mask`, on the grid of `parenchyma`, that each node perfuses."""
        nodes = self._voxel_nodes[mask[self.parenchyma.array]]
        return np.bincount(nodes, minlength=len(self.centerlines.parents))

    def get_tumor_bed_node_mask(self, tumor_number: int) -> Array:
        """Return the mask of the nodes that perfuse a tumor's bed."""
        nodes = np.arange(len(self.centerlines.parents))
        return np.isin(nodes, self._tumor_bed_nodes.get(tumor_number, ()))

    def measure_territories(self, kidney_name: str) -> tuple[PerfusionTerritory, ...]:
        """Return a record for each of `territory_nodes`, named after `kidney_name`."""
        return tuple(
            self._measure_territory(node, format_territory_name(kidney_name, number))
            for number, node in enumerate(self.territory_nodes, start=1)
        )

    def _measure_territory(self, node: int, name: str) -> PerfusionTerritory:
        subtree = self.centerlines.get_subtree_mask(node)
        branch_mm = self.centerlines.points_mm[self.centerlines.get_branch_nodes(node)]
        offsets_mm = np.linalg.norm(branch_mm - branch_mm[0], axis=1)
        bed_fractions = self.compute_tumor_bed_fractions(subtree)
        return PerfusionTerritory(
            name,
            self.origins.index(self.centerlines.root_index_by_node[node]) + 1,
            round_point(branch_mm[np.abs(offsets_mm - CLAMP_OFFSET_MM).argmin()]),
            self.compute_parenchyma_fraction(subtree),
            {str(number): fraction for number, fraction in bed_fractions.items()},
            parenchyma_share_limits=self._compute_fraction_uncertainty_range(
                self._sample_points_mm, subtree
            ),
            tumor_bed_share_limits={
                str(number): limits
                for number, is_in_bed in self._tumor_bed_masks.items()
                if (
                    limits := self._compute_fraction_uncertainty_range(
                        self._sample_points_mm[is_in_bed], subtree
                    )
                )
            },
        )

    def _compute_fraction_uncertainty_range(
        self, points_mm: Array, node_mask: Array
    ) -> tuple[float, float] | None:
        if not self.slice_mm:
            return None
        nodes, stride = self._terminal_nodes, 1 + len(points_mm) // LIMIT_SAMPLE_COUNT
        distances_mm = cdist(points_mm[::stride], self.centerlines.points_mm[nodes])
        return compute_fraction_limits(distances_mm, node_mask[nodes], self.slice_mm)

    @cached_property
    def _terminal_nodes(self) -> Array:
        """The distal nodes of each terminal branch. A trunk that passes by perfuses nothing."""
        centerlines, points_mm, nodes = self.centerlines, self.centerlines.points_mm, []
        for endpoint in self.endpoints:
            node = endpoint
            while node != NO_PARENT and len(centerlines.children[node]) < 2:
                if np.linalg.norm(points_mm[node] - points_mm[endpoint]) > TERMINAL_SEGMENT_MM:
                    break
                nodes.append(node)
                node = centerlines.parents[node]
        return np.array(nodes)

    @cached_property
    def _sample_points_mm(self) -> Array:
        return _sample_mask_points_mm(self.parenchyma)

    @cached_property
    def _sample_nodes(self) -> Array:
        """The nearest terminal node of each sample point."""
        kd_tree = KDTree(self.centerlines.points_mm[self._terminal_nodes])
        return self._terminal_nodes[kd_tree.query(self._sample_points_mm)[1]]

    @cached_property
    def _voxel_nodes(self) -> Array:
        """The nearest terminal node of each voxel. With few nodes, brute force beats a k-d tree."""
        nodes_mm = self.centerlines.points_mm[self._terminal_nodes]
        center_mm = nodes_mm.mean(axis=0)
        nodes_mm -= center_mm
        # (x, y, z, 1) @ weights is half the squared distance to each node, minus a constant.
        weights = np.vstack([-nodes_mm.T, (nodes_mm**2).sum(axis=1) / 2]).astype(np.float32)
        points = np.ones((np.count_nonzero(self.parenchyma.array), 4), np.float32)
        points[:, :3] = get_foreground_points_mm(self.parenchyma) - center_mm
        batches = np.array_split(points, 1 + len(points) // NEAREST_NODE_BATCH_SIZE)
        nearest = np.concatenate([(batch @ weights).argmin(axis=1) for batch in batches])
        return self._terminal_nodes[nearest]

    @cached_property
    def _tumor_bed_nodes(self) -> dict[int, Array]:
        """By tumor number, the nearest terminal node of each sample point in the tumor bed."""
        return {number: self._sample_nodes[mask] for number, mask in self._tumor_bed_masks.items()}

    @cached_property
    def _tumor_bed_masks(self) -> dict[int, Array]:
        """By tumor number, whether each sample point is in the tumor bed."""
        masks = {}
        for number, tumor in self.tumors.items():
            kd_tree = KDTree(_sample_mask_points_mm(tumor), balanced_tree=False)
            distances_mm, _ = kd_tree.query(
                self._sample_points_mm, distance_upper_bound=TUMOR_BED_MM + 1
            )
            if (is_in_bed := np.isfinite(distances_mm)).any():
                masks[number] = is_in_bed
        return masks


def _sample_mask_points_mm(mask: Volume) -> Array:
    """Sample `mask` on a regular grid, or return all its voxels if the grid misses it."""
    grid = create_axis_aligned_grid(get_corners_ras_mm(mask), PERFUSION_SAMPLE_SPACING_MM)
    points_mm = get_foreground_points_mm(resample_mask_to_grid(mask, grid))
    return points_mm if len(points_mm) else get_foreground_points_mm(mask)
