"""Simulated user clicks, as distance maps in millimeters."""

import keras
from keras import ops

from ..networks.description import CLICK_DECAYS_MM
from ..networks.resnet_unet import Tensor
from .patch_table import NO_CLICK_MM
from .patches import RunRandom, make_pixel_grid
from .tensor_filters import average_in_window

# An error is clicked only if it fills this fraction of a window around the click.
ERROR_WINDOW_PIXELS, MIN_ERROR_FRACTION = 5, 0.4
CORRECTION_PROBABILITY = 0.8


def encode_clicks(positive_mm: Tensor, negative_mm: Tensor) -> Tensor:
    """Return the click channels for the distances from the nearest positive and negative click."""
    distances_mm = ops.stack([positive_mm, positive_mm, negative_mm], axis=-1)
    return ops.exp(-distances_mm / ops.convert_to_tensor(CLICK_DECAYS_MM, "float32"))


def compute_click_distances(
    table: dict[str, Tensor], click: tuple[Tensor, Tensor, Tensor], side_pixels: int
) -> Tensor:
    """Return each pixel's distance in mm from `click`, given as (z in mm, row, column)."""
    y, x = make_pixel_grid(side_pixels)
    in_plane_mm2 = ((y - click[1]) ** 2 + (x - click[2]) ** 2) * table["pixel_mm"] ** 2
    return ops.sqrt(in_plane_mm2 + (table["z_mm"] - click[0]) ** 2)


def click_deepest_error(errors: Tensor, table: dict[str, Tensor], random: RunRandom) -> Tensor:
    """Return the distances from one click for each run, deep inside its largest error.

    Args:
        errors: A mask of false negatives or of false positives.
        table: The parameters of the same slices.
        random: Decides which runs are clicked.

    Returns:
        Distances in mm for the slices of `errors`; very large for a run without a click.
    """
    slice_count, side_pixels = errors.shape[:2]
    depth = average_in_window(errors, ERROR_WINDOW_PIXELS)
    is_eligible = ops.cast(depth > MIN_ERROR_FRACTION, "float32") * errors
    jitter = keras.random.uniform(errors.shape, 1, 1.2, seed=random.seed)
    score = (depth + average_in_window(errors, 3 * ERROR_WINDOW_PIXELS)) * jitter * is_eligible
    score = ops.reshape(score, (slice_count, -1))
    runs = table["run"][:, 0]
    is_same_run = ops.cast(ops.equal(runs, ops.transpose(runs)), "float32")
    run_scores = is_same_run * ops.max(score, axis=1)[None]
    best_slice = ops.argmax(run_scores, axis=1)
    pixel_index = ops.take(ops.argmax(score, axis=1), best_slice)[:, None, None]
    click = (
        ops.take(table["z_mm"], best_slice, axis=0),
        ops.cast(pixel_index // side_pixels, "float32"),
        ops.cast(pixel_index % side_pixels, "float32"),
    )
    has_error = ops.cast(ops.max(run_scores, axis=1)[:, None, None] > 0, "float32")
    is_clicked = has_error * random.sample_bernoulli(CORRECTION_PROBABILITY)
    return compute_click_distances(table, click, side_pixels) + (1 - is_clicked) * NO_CLICK_MM
