"""Choose arterial clamps by dynamic programming over the centerline tree."""

from collections.abc import Iterable

import numpy as np

from ..image.volume import Array
from .centerlines import Centerlines
from .perfusion import CLAMP_OFFSET_MM

DEFAULT_MAX_CLAMP_COUNT = 3

# By clamp count: the minimum ischemic weight, and the clamp nodes that achieve it.
type Solutions = dict[int, tuple[int, tuple[int, ...]]]


def select_clamp_nodes(
    centerlines: Centerlines,
    origins: list[int],
    is_target: Array,
    is_accessible: Array,
    weights: Array,
    max_count: int = DEFAULT_MAX_CLAMP_COUNT,
) -> tuple[int, ...]:
    """Find the clamps that occlude all target nodes and the least total weight.

    Args:
        centerlines: The arterial trees.
        origins: The roots of one kidney's arteries, which are always accessible.
        is_target: For each node, whether it must be at or distal to a clamp.
        is_accessible: For each node, whether a clamp can be placed there.
        weights: For each node, the number of parenchymal voxels that it perfuses.
        max_count: The maximum clamp count. It is exceeded only if more arteries have a target.

    Returns:
        The nodes of the optimum, with the fewest clamps among equal solutions.
    """

    def find_best_clamps_for_subtree(start: int) -> Solutions:
        subtree, branch = centerlines.get_subtree_mask(start), centerlines.get_branch_nodes(start)
        if not is_target[subtree].any():
            return {0: (0, ())}
        solutions: Solutions = {}
        if (targets := np.flatnonzero(is_target[branch])).size:
            branch = branch[: targets[0] + 1]
        else:
            solutions = _combine_subtree_clamp_solutions(
                map(find_best_clamps_for_subtree, centerlines.children[branch[-1]])
            )
        candidates = [node for node in branch if is_accessible[node] or node in origins]
        weight = int(weights[subtree].sum())
        if candidates and (1 not in solutions or weight <= solutions[1][0]):
            offsets_mm = centerlines.points_mm[candidates] - centerlines.points_mm[start]
            best = np.abs(np.linalg.norm(offsets_mm, axis=1) - CLAMP_OFFSET_MM).argmin()
            solutions[1] = (weight, (candidates[best],))
        return solutions

    solutions = _combine_subtree_clamp_solutions(map(find_best_clamps_for_subtree, origins))
    counts = [count for count in solutions if count <= max(max_count, min(solutions))]
    return solutions[min(counts, key=lambda count: (solutions[count][0], count))][1]


def _combine_subtree_clamp_solutions(subtrees: Iterable[Solutions]) -> Solutions:
    """Return the best combination of one solution per subtree, for each total clamp count."""
    combined: Solutions = {0: (0, ())}
    for subtree in subtrees:
        previous, combined = combined, {}
        for first_weight, first_nodes in previous.values():
            for second_weight, second_nodes in subtree.values():
                solution = (first_weight + second_weight, first_nodes + second_nodes)
                count = len(solution[1])
                combined[count] = min(combined.get(count, solution), solution)
    return combined
