"""The ensemble's prediction inside one box of a canonical scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..image.axis_resampling import AxisSampling
from ..image.boxes import find_bounding_box, pad_box, translate_box
from ..image.volume import Array, Box, Volume
from ..models.loading import Model
from ..models.manifest import Manifest
from ..networks.description import Member
from ..utils.parallel import parallel_map
from .batching import NO_FLIP, FlipAugmentation
from .member_prediction import NO_CLICKS, ClickPrompt, predict_member
from .network_grid import NetworkGrid, sample_slice_axis
from .voting import combine_member_probabilities, get_ensemble_thresholds, threshold_probabilities

# Probabilities on the scan's grid are stored as uint8, with this value for 1.
PROBABILITY_SCALE = 255
BOX_GROWTH_MM, MAX_BOX_GROWTHS = 25, 4


@dataclass(frozen=True, eq=False)
class Prediction:
    """Labels, and uint8 probabilities with the channels of `voting`, for the voxels in `box`."""

    box: Box
    labels: Array
    probabilities: Array

    def crop_probabilities(self, box: Box) -> Array:
        """Return a view of all channels in `box`, which is in the scan's indices."""
        return self.probabilities[:, *translate_box(box, self.box, -1)]


def select_members(model: Model, members: Sequence[Member], **manifest_changes: object) -> Model:
    """Return `model` with `members` as its ensemble. They may have changed spacings."""
    changes = {"members": tuple(members), **manifest_changes}
    return replace(model, manifest=model.manifest.model_copy(update=changes))


def choose_initial_member_flip(
    manifest: Manifest, member_index: int, is_reversed: bool = False
) -> FlipAugmentation:
    """Alternate the members' first orientations, so that the ensemble sees both in one pass."""
    if not manifest.mirror:
        return NO_FLIP
    starts_flipped = (member_index % 2 == 1) != is_reversed
    is_repeated = manifest.mirror_from_probability < 1
    return FlipAugmentation(
        starts_flipped, manifest.mirror_from_probability if is_repeated else None
    )


def predict_ensemble_in_box(
    scan: Volume,
    box: Box,
    model: Model,
    clicks: ClickPrompt = NO_CLICKS,
    reverses_flips: bool = False,
) -> Prediction:
    """Run every member on `box`, and combine their probabilities on the scan's grid.

    Args:
        scan: The canonical scan.
        box: The region to predict.
        model: The ensemble.
        clicks: The prompt for networks that take clicks.
        reverses_flips: Whether each member starts with the orientation that it otherwise skips.
    """
    manifest = model.manifest
    slice_axis = sample_slice_axis(scan, box, manifest.slice_step_mm)
    target_axes = [slice_axis, *map(AxisSampling.from_range, box[1:])]

    def predict_on_scan_pixels(index: int) -> Array:
        member, flip = (
            manifest.members[index],
            choose_initial_member_flip(manifest, index, reverses_flips),
        )
        grid = NetworkGrid.from_box(scan, box, member, manifest.slice_step_mm)
        channels = predict_member(grid, model.networks[member.name], flip, clicks)
        return np.stack([grid.resample_to_scan(channel, target_axes) for channel in channels])

    # A click has one box, so its members share the cores. Otherwise the boxes do.
    map_members = map if clicks == NO_CLICKS else parallel_map
    indices = range(len(manifest.members))
    combined = combine_member_probabilities(map_members(predict_on_scan_pixels, indices), manifest)
    labels = np.empty(scan.array[box].shape, np.uint8)
    probabilities = np.empty((len(combined), *labels.shape), np.uint8)
    positions = AxisSampling.from_range(box[0]).relative_to(slice_axis).positions
    thresholds = get_ensemble_thresholds(manifest)
    # Probabilities, not labels, are interpolated to thin slices; one at a time, to save memory.
    for index, position in enumerate(positions.clip(0, slice_axis.count - 1).tolist()):
        lower_index, weight = int(position), position % 1
        plane = combined[:, lower_index]
        if weight:
            plane = plane + weight * (combined[:, lower_index + 1] - plane)
        labels[index] = threshold_probabilities(plane, thresholds)
        probabilities[:, index] = plane * PROBABILITY_SCALE + 0.5
    return Prediction(box, labels, probabilities)


def extend_box_sides_touched_by_mask(box: Box, mask: Array, scan: Volume) -> Box:
    """Extend each side of `box` that `mask`, an array of the box's shape, touches."""
    mask_box = find_bounding_box(mask)
    if mask_box is None:
        return box
    mask_box = translate_box(mask_box, box)
    return tuple(
        slice(
            padded.start if extent.start == side.start else side.start,
            padded.stop if extent.stop == side.stop else side.stop,
        )
        for side, extent, padded in zip(
            box, mask_box, pad_box(mask_box, BOX_GROWTH_MM, scan), strict=True
        )
    )
