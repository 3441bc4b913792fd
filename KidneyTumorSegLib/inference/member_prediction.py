"""One network's probabilities on its own grid."""

from dataclasses import dataclass

import numpy as np

from ..image.volume import Array
from ..networks.description import CLICK_DECAYS_MM, PredictFunction
from .batching import NO_FLIP, FlipAugmentation, predict_slices
from .network_grid import NetworkGrid
from .square_matrix import resize_from_matrix, resize_to_matrix

type Point = tuple[float, ...]


@dataclass(frozen=True)
class ClickPrompt:
    """Points in RAS millimeters that are tumor (`positive`) and that are not (`negative`).

    Distances from them are multiplied by `distance_scale` before they are encoded.
    """

    positive: tuple[Point, ...] = ()
    negative: tuple[Point, ...] = ()
    distance_scale: float = 1


NO_CLICKS = ClickPrompt()


def predict_member(
    grid: NetworkGrid,
    predict_batch: PredictFunction,
    flip: FlipAugmentation = NO_FLIP,
    clicks: ClickPrompt = NO_CLICKS,
) -> Array:
    """Return the probabilities `[channel, slice, row, column]` of `grid.member` on `grid`."""
    member, slices = grid.member, grid.get_normalized_slices()
    indices = np.arange(len(slices))[:, None]
    # The columns of a sagittal slice run front to back, which is no symmetry of the body.
    flip = NO_FLIP if member.view == "sagittal" else flip
    if member.architecture == "paper_unet":
        squares = resize_to_matrix(slices, member.matrix)
        channels = predict_slices(predict_batch, squares, indices, flip=flip)
        return np.stack([resize_from_matrix(channel, *slices.shape[1:]) for channel in channels])
    offset = 1 if member.mixes_slices else max(1, round(member.neighbor_mm / grid.slice_spacing_mm))
    triples = (indices + np.array([-offset, 0, offset])).clip(0, len(slices) - 1)
    positive_mm, negative_mm = map(grid.compute_distances_mm, (clicks.positive, clicks.negative))
    click_channels = [
        np.exp(distances_mm * np.float32(-clicks.distance_scale / decay_mm))
        for distances_mm, decay_mm in zip(
            (positive_mm, positive_mm, negative_mm),
            CLICK_DECAYS_MM[: member.click_channel_count],
            strict=False,
        )
    ]
    return predict_slices(predict_batch, slices, triples, click_channels, flip, member.mixes_slices)
