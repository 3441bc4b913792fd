"""Assignment of each vessel of a tree to the kidney that it reaches."""

import numpy as np
from scipy.spatial import KDTree

from ..measurement.instances import KidneyInstances
from .vessel_tree import VesselTree

MAX_VESSEL_KIDNEY_DISTANCE_MM = 15


def assign_vessels_to_kidneys(tree: VesselTree, instances: KidneyInstances) -> dict[int, int]:
    """Assign each vessel to the nearest kidney within `MAX_VESSEL_KIDNEY_DISTANCE_MM`.

    Args:
        tree: The vessels, including those that do not reach the great vessel.
        instances: The kidneys.

    Returns:
        The kidney index by root node. A vessel that reaches no kidney is omitted.
    """
    if not instances.kidneys:
        return {}
    kd_trees = [
        KDTree(kidney.components[0].region.sample_points_mm, balanced_tree=False)
        for kidney in instances.kidneys
    ]
    kidney_indices = {}
    for root in (*tree.origins, *tree.disconnected_roots):
        in_vessel = tree.centerlines.root_index_by_node == root
        # A vessel that merges into another is assigned through their common component.
        in_component = tree.component_labels == tree.component_labels[root]
        for node_mask in (in_vessel, in_component):
            points_mm = tree.centerlines.points_mm[node_mask]
            distances_mm = [kd_tree.query(points_mm)[0].min() for kd_tree in kd_trees]
            if min(distances_mm) <= MAX_VESSEL_KIDNEY_DISTANCE_MM:
                kidney_indices[root] = int(np.argmin(distances_mm))
                break
    return kidney_indices
