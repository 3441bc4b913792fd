"""The clamp selection, against an exhaustive search on random trees."""

from itertools import combinations

import numpy as np
import pytest

from KidneyTumorSegLib.vessels.centerlines import NO_PARENT, Centerlines
from KidneyTumorSegLib.vessels.clamp_proposal import select_clamp_nodes

NODE_COUNT, ORIGINS = 14, [0, 1]


@pytest.mark.parametrize("seed", range(20))
def test_selection_has_minimum_ischemic_weight(seed):
    random = np.random.default_rng(seed)
    parents = [NO_PARENT] * 2 + [random.integers(node) for node in range(2, NODE_COUNT)]
    tree = Centerlines(
        random.normal(size=(NODE_COUNT, 3)), np.array(parents), np.arange(NODE_COUNT)
    )
    # As in a perfusion model, only terminal nodes perfuse parenchyma.
    is_leaf = np.array([not children for children in tree.children])
    weights = is_leaf * random.integers(1, 100, NODE_COUNT)
    is_target = random.random(NODE_COUNT) < 0.25
    is_accessible = random.random(NODE_COUNT) < 0.8
    subtrees = np.array([tree.get_subtree_mask(node) for node in range(NODE_COUNT)])

    def compute_cost(nodes):
        occluded = subtrees[list(nodes)].any(axis=0)
        return (weights[occluded].sum() if occluded[is_target].all() else np.inf, len(nodes))

    candidates = sorted({*np.flatnonzero(is_accessible).tolist(), *ORIGINS})
    subsets = [nodes for count in range(4) for nodes in combinations(candidates, count)]
    selected = select_clamp_nodes(tree, ORIGINS, is_target, is_accessible, weights)
    assert set(selected) <= set(candidates)
    assert compute_cost(selected) == min(map(compute_cost, subsets))
