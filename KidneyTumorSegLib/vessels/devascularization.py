"""The arterial branches that a resection divides, and the parenchyma that they supplied."""

from dataclasses import replace

import numpy as np

from ..image.grid_alignment import sample_nearest_voxel
from ..image.volume import Array, Volume
from ..measurement.resection_records import CutStructure
from ..terminology.lumens import format_territory_name
from .centerlines import NO_PARENT
from .perfusion import PerfusionModel


def find_divided_nodes(model: PerfusionModel, region: Volume) -> dict[int, Array]:
    """Find where the centerlines of one kidney's arteries first enter an excised region.

    Args:
        model: The kidney's perfusion model.
        region: The binary mask of the excised region.

    Returns:
        For each such node, the node mask of its subtree. The subtrees are disjoint.
    """
    centerlines = model.centerlines
    is_excised = sample_nearest_voxel(region, centerlines.points_mm)
    is_excised &= np.isin(centerlines.root_index_by_node, model.origins)
    subtrees, is_occluded = {}, np.zeros(len(is_excised), bool)
    # A node follows its parent, so proximal nodes are visited first.
    for node in np.flatnonzero(is_excised).tolist():
        parent = centerlines.parents[node]
        if parent == NO_PARENT or not is_occluded[parent]:
            subtrees[node] = centerlines.get_subtree_mask(node)
            is_occluded |= subtrees[node]
    return subtrees


def annotate_artery_cuts(
    cuts: tuple[CutStructure, ...],
    model: PerfusionModel,
    devascularized_ml_by_node: dict[int, float],
    kidney_name: str,
) -> tuple[CutStructure, ...]:
    """Set `branch` and `devascularized_ml` of each cut.

    Args:
        cuts: The cuts of the kidney's arteries.
        model: The kidney's perfusion model.
        devascularized_ml_by_node: The remaining parenchyma distal to each divided node.
        kidney_name: The prefix of the territory names, such as "Left kidney".

    Returns:
        The cuts. The volume of each divided node is assigned to the nearest one.
    """
    if not cuts:
        return cuts
    centerlines, volumes_ml = model.centerlines, [0.0] * len(cuts)
    cut_points_mm = np.array([cut.point_ras_mm for cut in cuts])
    distances_mm = np.linalg.norm(centerlines.points_mm[:, None] - cut_points_mm, axis=2)
    for node, volume_ml in devascularized_ml_by_node.items():
        volumes_ml[distances_mm[node].argmin()] += volume_ml
    annotated = []
    for cut, node, volume_ml in zip(cuts, distances_mm.argmin(axis=0), volumes_ml, strict=True):
        path = centerlines.get_path_to_root(int(node))
        names = (
            format_territory_name(kidney_name, number)
            for number, territory_node in enumerate(model.territory_nodes, start=1)
            if territory_node in path
        )
        annotated.append(
            replace(cut, branch=next(names, None), devascularized_ml=round(volume_ml, 3))
        )
    return tuple(annotated)
