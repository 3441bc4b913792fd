"""Minimal-path tracing of the renal arteries from the aorta into a kidney, in an arterial phase.

Bone, bowel and the arteries of other organs are rejected because they do not enter the kidney.
Every attenuation threshold is relative to the scan's aorta and renal cortex.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ...contrast.phase_classification import PhaseFeatures
from ...image.boxes import CONNECTIVITY_26
from ...image.geometry import apply_affine
from ...image.grid_alignment import sample_nearest_voxel
from ...image.grid_resampling import (
    create_axis_aligned_grid,
    find_box_containing_points,
    get_corners_ras_mm,
    resample_to_grid,
    unravel_indices,
)
from ...image.hounsfield import AIR_HU
from ...image.morphology import dilate_mask
from ...image.volume import Array, Volume
from ..centerlines import NO_PARENT, Centerlines, compute_path_length_mm, include_ancestors
from .aorta import SOFT_TISSUE_BASELINE_HU, THRESHOLD_GRID_MM
from .vesselness import ArteryCandidates, find_artery_candidates

MIN_ENTRY_DEPTH_MM, HILUM_TOLERANCE_MM, MIN_EXTRARENAL_LENGTH_MM = 3, 2, 10
JUNCTION_NODE_COUNT, MIN_DEFINITE_NODE_COUNT, DISTAL_NODE_COUNT = 2, 3, 10
MIN_SEPARATION_MM, MERGE_DISTANCE_MM = 5, 2
MIN_APPROACH_FRACTION = 0.6
MAX_TORTUOSITY = 1.9
MAX_GAP_LENGTH_MM = 9
MAX_GAP_FRACTION = 0.25
MAX_ARTERY_RADIUS_MM = 4.5


def trace_arteries(
    scan: Volume,
    transform: Array,
    features: PhaseFeatures,
    aorta: Volume,
    labels: Volume,
    grid: Volume,
) -> Volume | None:
    """Segment the arteries of one kidney.

    Args:
        scan: The arterial phase, in canonical axis order.
        transform: RAS transform from the segmented scan to `scan`.
        features: Phase features of `scan`.
        aorta: Binary mask of the aorta, in the segmented scan's space.
        labels: Label map of the kidney in the segmented scan.
        grid: The segmented scan, in canonical axis order.

    Returns:
        A binary mask cropped from `grid`, or None if no artery is found.
    """
    assert features.aorta, "segment_aorta requires features.aorta"
    corners_mm = np.concatenate([get_corners_ras_mm(labels), get_corners_ras_mm(aorta)])
    hu = resample_to_grid(
        scan, create_axis_aligned_grid(corners_mm, THRESHOLD_GRID_MM, (0, 8, 3)), transform
    )
    spine_x_mm = (
        features.aorta.spine_x_mm - (apply_affine(corners_mm, transform) - corners_mm)[:, 0].mean()
    )
    if (candidates := find_artery_candidates(hu, aorta, spine_x_mm, labels, features)) is None:
        return None
    centerlines = _trace_from_aorta(candidates)
    centerlines += [*_trace_merging_arteries(candidates, centerlines[0])] if centerlines else []
    centerlines += _trace_disconnected_arteries(candidates, centerlines)
    if not centerlines:
        return None
    voxel_ids = np.concatenate([tree.voxel_ids for tree in centerlines])
    points_mm = candidates.graph.points_mm[voxel_ids]
    background_hu = np.where(
        sample_nearest_voxel(labels, points_mm), features.cortex_hu, SOFT_TISSUE_BASELINE_HU
    )
    half_maxima_hu = (
        candidates.hu[voxel_ids].clip(background_hu, features.aorta_hu) + background_hu
    ) / 2
    centerline_mask = _rasterize_centerlines(
        centerlines, grid.crop(find_box_containing_points(grid, points_mm, MAX_ARTERY_RADIUS_MM))
    )
    registered = Volume(scan.array, np.linalg.inv(transform) @ scan.affine)
    return _grow_lumen(
        centerline_mask,
        points_mm,
        _estimate_radii_mm(hu, points_mm, half_maxima_hu),
        half_maxima_hu,
        registered,
    )


def _estimate_radii_mm(hu: Volume, points_mm: Array, half_maxima_hu: Array) -> Array:
    """Return the half width at half maximum, over narrow directions to ignore adjacent vessels."""
    directions = np.argwhere(np.ones((3, 3, 3)))[np.arange(27) != 13] - 1
    distances_mm = np.arange(0.5, MAX_ARTERY_RADIUS_MM, 0.5)
    rays = distances_mm[:, None, None] * directions / np.linalg.norm(directions, axis=1)[:, None]
    indices = hu.ras_to_index(points_mm[:, None, None] + rays)
    values = ndimage.map_coordinates(hu.array, np.moveaxis(indices, -1, 0), order=1)
    is_in_lumen = np.logical_and.accumulate(values > half_maxima_hu[:, None, None], axis=1)
    return np.percentile(is_in_lumen.sum(axis=1), 35, axis=1) * 0.5 + 0.6


def _trace_from_aorta(candidates: ArteryCandidates) -> list[Centerlines]:
    """Trace to all definite intrarenal artery voxels, and along each faint accessory artery."""
    sources = np.flatnonzero(candidates.aorta_distances_mm <= 1.5 * THRESHOLD_GRID_MM)
    if not len(sources):
        return []
    centerlines = candidates.extract_centerlines(
        sources, (candidates.depths_mm > -HILUM_TOLERANCE_MM) & ~candidates.is_gap
    )
    depths_mm, is_gap = (
        candidates.depths_mm[centerlines.voxel_ids],
        candidates.is_gap[centerlines.voxel_ids],
    )
    plausible = (
        _find_plausible_nodes(
            centerlines, candidates.gap_weights[centerlines.voxel_ids], depths_mm < 0
        )
        & ~is_gap
    )
    terminal_branches = (
        plausible
        & _find_confirmed_nodes(centerlines, candidates.is_definite[centerlines.voxel_ids])
        & (depths_mm > -HILUM_TOLERANCE_MM)
    )
    selected = np.zeros(len(is_gap), bool)
    for root in np.unique(centerlines.root_index_by_node):
        members = centerlines.root_index_by_node == root
        entering = np.flatnonzero(members & plausible & (depths_mm >= MIN_ENTRY_DEPTH_MM))
        if terminal_branches[entering].any():
            selected |= members & terminal_branches
        elif len(entering):
            endpoint = int(entering[depths_mm[entering].argmax()])
            selected[endpoint] = (
                is_gap[centerlines.get_path_to_root(endpoint)].mean() <= MAX_GAP_FRACTION
            )
    return (
        [centerlines.select_nodes(include_ancestors(selected, centerlines.parents))]
        if selected.any()
        else []
    )


def _trace_merging_arteries(
    candidates: ArteryCandidates, traced: Centerlines
) -> Iterator[Centerlines]:
    """Yield arteries that approach the kidney and touch `traced`, which absorbed their branches."""
    kd_tree = KDTree(traced.points_mm)
    distances_mm = kd_tree.query(
        candidates.graph.points_mm, distance_upper_bound=MIN_SEPARATION_MM + 1
    )[0]
    sources = np.flatnonzero(
        (candidates.aorta_distances_mm <= 1.5 * THRESHOLD_GRID_MM)
        & (distances_mm > MIN_SEPARATION_MM)
    )
    if not len(sources):
        return
    penalized = replace(
        candidates, costs=candidates.costs * np.where(distances_mm < MIN_SEPARATION_MM - 1, 50, 1)
    )
    centerlines = penalized.extract_centerlines(
        sources, candidates.is_definite & (distances_mm <= MERGE_DISTANCE_MM)
    )
    for root in np.unique(centerlines.root_index_by_node):
        contacts = np.flatnonzero(
            (centerlines.root_index_by_node == root)
            & (distances_mm[centerlines.voxel_ids] <= MERGE_DISTANCE_MM)
        )
        path = centerlines.get_path_to_root(
            int(contacts[centerlines.node_depths[contacts].argmin()])
        )
        voxel_ids = centerlines.voxel_ids[path]
        separate = voxel_ids[
            (distances_mm[voxel_ids] > MIN_SEPARATION_MM)
            & (candidates.aorta_distances_mm[voxel_ids] > 2)
        ]
        if (
            len(separate) < MIN_DEFINITE_NODE_COUNT + 2
            or candidates.is_definite[separate].mean() < 0.5
            or candidates.is_gap[voxel_ids].sum() > 2
        ):
            continue
        approach_mm = candidates.depths_mm[voxel_ids[0]] - candidates.depths_mm[voxel_ids[-1]]
        if approach_mm >= MIN_APPROACH_FRACTION * compute_path_length_mm(
            centerlines.points_mm[path]
        ):
            yield centerlines.select_nodes(np.isin(np.arange(len(centerlines.voxel_ids)), path))


def _find_confirmed_nodes(centerlines: Centerlines, is_definite: Array) -> Array:
    """Mask each branch that has enough definite nodes, up to just beyond the last one.

    This rejects a vein that only touches an artery.
    """
    confirmed, count = np.zeros(len(is_definite), bool), len(is_definite)
    for path in np.split(
        np.arange(count), np.flatnonzero(centerlines.parents != np.arange(count) - 1)
    ):
        members = path[JUNCTION_NODE_COUNT:]
        if is_definite[members].sum() >= MIN_DEFINITE_NODE_COUNT:
            confirmed[path[path <= members[is_definite[members]][-1] + DISTAL_NODE_COUNT]] = True
    return confirmed


def _find_plausible_nodes(centerlines: Centerlines, gap_weights: Array, outside: Array) -> Array:
    """Mask the nodes whose path from the aorta has no long gap and no extrarenal detour."""
    (lengths_mm, gap_lengths_mm), is_continuous = (
        np.zeros((2, len(gap_weights))),
        np.ones(len(gap_weights), bool),
    )
    for node in np.flatnonzero(centerlines.parents != NO_PARENT):
        parent = centerlines.parents[node]
        step_mm = math.dist(*centerlines.points_mm[[node, parent]])
        lengths_mm[node] = lengths_mm[parent] + step_mm * outside[node]
        gap_lengths_mm[node] = max(0, gap_lengths_mm[parent] + step_mm * (gap_weights[node] or -1))
        is_continuous[node] = is_continuous[parent] and gap_lengths_mm[node] <= MAX_GAP_LENGTH_MM
    straight_mm = np.linalg.norm(
        centerlines.points_mm - centerlines.points_mm[centerlines.root_index_by_node], axis=1
    )
    return is_continuous & (lengths_mm <= MAX_TORTUOSITY * straight_mm + 5)


def _trace_disconnected_arteries(
    candidates: ArteryCandidates, connected: list[Centerlines]
) -> list[Centerlines]:
    """Trace the arteries that enter the kidney but have no path to the aorta."""
    definite_labels, sources = candidates.graph.label_components(candidates.is_definite), []
    for centerlines in connected:
        definite_labels[np.isin(definite_labels, definite_labels[centerlines.voxel_ids])] = -1
    for label in np.unique(
        definite_labels[(definite_labels >= 0) & (candidates.depths_mm > 2 * MIN_ENTRY_DEPTH_MM)]
    ):
        members = np.flatnonzero(definite_labels == label)
        if candidates.depths_mm[members].min() < -MIN_EXTRARENAL_LENGTH_MM:
            sources.append(members[candidates.depths_mm[members].argmin()])
    if not sources:
        return []
    return [
        candidates.extract_centerlines(
            np.array(sources), np.isin(definite_labels, definite_labels[sources])
        )
    ]


def _rasterize_centerlines(centerlines: list[Centerlines], grid: Volume) -> Volume:
    """Rasterize nodes and edges, so that each artery is connected at any voxel spacing."""
    mask = np.zeros(grid.array.shape, bool)
    for tree in centerlines:
        parents = np.where(tree.parents == NO_PARENT, range(len(tree.parents)), tree.parents)
        indices = grid.ras_to_index(
            np.linspace(tree.points_mm, tree.points_mm[parents], 8).reshape(-1, 3)
        )
        mask[*np.rint(indices).astype(int).clip(0, np.array(mask.shape) - 1).T] = True
    return grid.with_array(mask)


def _grow_lumen(
    centerline_mask: Volume, points_mm: Array, radii_mm: Array, half_maxima_hu: Array, scan: Volume
) -> Volume:
    """Add the connected voxels within each point's radius that exceed its half maximum."""
    radii_voxels = np.ceil(radii_mm.max() / centerline_mask.spacing_mm).astype(int).tolist()
    neighborhood = unravel_indices(
        np.flatnonzero(dilate_mask(centerline_mask.array, radii_voxels)),
        centerline_mask.array.shape,
    )
    distances_mm, nearest = KDTree(points_mm).query(
        neighborhood_mm := centerline_mask.index_to_ras(neighborhood)
    )
    indices = scan.ras_to_index(neighborhood_mm).round(4)
    hu = ndimage.map_coordinates(scan.array, indices.T, np.float32, order=1, cval=AIR_HU)
    mask = centerline_mask.array.copy()
    mask[*neighborhood[(hu > half_maxima_hu[nearest]) & (distances_mm <= radii_mm[nearest])].T] = (
        True
    )
    components, _ = ndimage.label(mask, CONNECTIVITY_26)
    mask[mask] = np.isin(components[mask], components[centerline_mask.array])
    return centerline_mask.with_array(mask)
