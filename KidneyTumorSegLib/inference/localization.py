"""Localizes the kidneys with one coarse network, on whole slices about a centimeter apart."""

import math

import numpy as np
from scipy import ndimage

from ..image.axis_resampling import compute_resampled_affine
from ..image.boxes import (
    find_bounding_box,
    find_connected_components,
    get_full_box,
    merge_overlapping_boxes,
    pad_box,
)
from ..image.point_sampling import sample_voxel_centers_mm
from ..image.volume import Box, Volume
from ..models.loading import Model
from ..models.thresholds import KidneyThresholds
from ..networks.description import VIEW_AXES, Member
from .member_prediction import predict_member
from .network_grid import NetworkGrid
from .voting import get_foreground_probability

COARSE_SLICE_SPACING_MM, MIN_COARSE_SLICES = 9, 12
SEARCH_MARGIN_MM = (14, 18, 18)
MAX_SAMPLE_POINTS = 2000
# Finer scans are strided to this spacing first. Each coarse pixel still averages several voxels.
STRIDED_SPACING_MM = 1.7
BODY_MIN_HU, BODY_STRIDE, BODY_MARGIN_MM = -20, 4, 12
# Without a second kidney, the first member searches whole slices at this in-plane spacing.
FALLBACK_SPACING_MM = 1.6


def predict_coarse_map(scan: Volume, model: Model, member: Member | None = None) -> Volume:
    """Return the probability of kidney or tumor on a coarse grid over the whole canonical scan.

    `member` defaults to the localization network or, without one, to the first member.
    """
    member = member or model.manifest.locator or model.manifest.members[0]
    slice_axis = VIEW_AXES[member.view][0]
    slice_count = scan.array.shape[slice_axis]
    strides = np.maximum(1, STRIDED_SPACING_MM // scan.spacing_mm).astype(int)
    slice_stride = round(COARSE_SLICE_SPACING_MM / scan.spacing_mm[slice_axis])
    strides[slice_axis] = max(1, min(slice_stride, slice_count // MIN_COARSE_SLICES))
    starts = (np.array(scan.array.shape) - 1) % strides // 2
    to_scan = np.diag([*strides, 1])
    to_scan[:3, 3] = starts
    strided = Volume(
        scan.array[tuple(map(slice, starts, [None] * 3, strides))], scan.affine @ to_scan
    )
    grid = NetworkGrid.from_box(
        strided, _find_body_box(strided), member, model.manifest.slice_step_mm
    )
    probabilities = predict_member(grid, model.networks[member.name])
    foreground = get_foreground_probability(probabilities, member.target)
    affine = compute_resampled_affine(grid.axes, strided.affine)
    return Volume(foreground.transpose(np.argsort(grid.axis_order)), affine)


def find_search_boxes(coarse_map: Volume, scan: Volume, model: Model) -> list[Box]:
    """Return disjoint boxes of `scan` around everything that may be a kidney.

    The localization network expects kidneys in their usual position. If it finds fewer than two,
    the first member searches too.
    """
    manifest, thresholds = model.manifest, model.manifest.kidneys
    regions = _find_largest_component_boxes(coarse_map, scan, thresholds)
    kidney_count = sum(volume_ml >= thresholds.any_kidney_ml for volume_ml, _ in regions)
    if manifest.locator and kidney_count < 2:
        member = manifest.members[0].model_copy(update={"spacing_mm": FALLBACK_SPACING_MM})
        more_regions = _find_largest_component_boxes(
            predict_coarse_map(scan, model, member), scan, thresholds
        )
        regions += [region for region in more_regions if region[0] >= thresholds.smallest_ml]
    return merge_overlapping_boxes([box for _, box in regions])


def compute_mean_coarse_probability(coarse_map: Volume, mask: Volume) -> float:
    indices = coarse_map.ras_to_index(sample_voxel_centers_mm(mask, MAX_SAMPLE_POINTS))
    values = ndimage.map_coordinates(coarse_map.array, indices.T, order=1, mode="nearest")
    return float(values.mean())


def _find_body_box(scan: Volume) -> Box:
    """Return all slices, without the air and fat around the body: half of a usual field of view."""
    is_tissue = scan.array[:, ::BODY_STRIDE, ::BODY_STRIDE] > BODY_MIN_HU
    all_slices, *plane = get_full_box(scan.array)
    if box := find_bounding_box(is_tissue):
        plane = [slice(side.start * BODY_STRIDE, side.stop * BODY_STRIDE) for side in box[1:]]
    return pad_box((all_slices, *plane), BODY_MARGIN_MM, scan)


def _find_largest_component_boxes(
    coarse_map: Volume, scan: Volume, thresholds: KidneyThresholds
) -> list[tuple[float, Box]]:
    """Return the volume in mL, and a padded box of `scan`, of the map's largest components."""
    probability = coarse_map.array
    regions = [
        (probability[box][mask].sum() * coarse_map.voxel_volume_ml, box)
        for box, mask in find_connected_components(probability > thresholds.search_probability)
        if probability[box][mask].max() > thresholds.search_peak_probability
    ]
    regions.sort(key=lambda region: -region[0])
    return [
        (volume_ml, pad_box(_convert_box_to_scan(box, coarse_map, scan), SEARCH_MARGIN_MM, scan))
        for volume_ml, box in regions[: thresholds.search_most_regions]
        if volume_ml >= thresholds.search_smallest_ml
    ]


def _convert_box_to_scan(box: Box, coarse_map: Volume, scan: Volume) -> Box:
    corners = [[side.start for side in box], [side.stop - 1 for side in box]]
    first, last = scan.ras_to_index(coarse_map.index_to_ras(corners)).round(3)
    return tuple(slice(math.floor(a), math.ceil(b) + 1) for a, b in zip(first, last, strict=True))
