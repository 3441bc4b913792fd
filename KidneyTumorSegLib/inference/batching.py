"""Runs one network over a stack of slices, in batches, with flip test-time augmentation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..image.volume import Array
from ..networks.description import OUTPUT_CHANNELS, SIZE_MULTIPLE, TUMOR_CHANNEL, PredictFunction
from ..networks.onnx_session import OnnxSession
from ..utils.parallel import parallel_map

# Larger batches of independent slices fall out of a CPU's cache, and run slower.
KERAS_BATCH_PIXELS, ONNX_BATCH_PIXELS = 8 * 128 * 128, 3 * 128 * 128
# A network that mixes slices takes long runs, because each repeats context slices at both ends.
RUN_PIXELS, MIN_RUN_SLICES, CONTEXT_SLICES = 64 * 128 * 128, 12, 3
# On a CPU without AVX-512, TensorFlow runs a batch of one some hundred times slower.
MIN_KERAS_BATCH_SIZE = 2


@dataclass(frozen=True)
class FlipAugmentation:
    """Which left-right orientations of a slice are predicted.

    Attributes:
        starts_flipped: Whether the first prediction is of the flipped slice.
        min_tumor_probability: A slice that reaches this anywhere is also predicted in the other
            orientation, and the two are averaged. None turns that off.
    """

    starts_flipped: bool = False
    min_tumor_probability: float | None = None


NO_FLIP = FlipAugmentation()


def predict_slices(
    predict_batch: PredictFunction,
    slices: Array,
    input_indices: Array,
    extra_channels: Sequence[Array] = (),
    flip: FlipAugmentation = NO_FLIP,
    mixes_slices: bool = False,
) -> Array:
    """Predict each row of `input_indices`.

    Args:
        predict_batch: The network.
        slices: Normalized slices `[slice, row, column]`.
        input_indices: For each prediction, the slices that are its first input channels.
        extra_channels: The remaining input channels, broadcastable to `[prediction, row, column]`.
        flip: The test-time augmentation.
        mixes_slices: Whether each prediction depends on its neighbors in the batch.

    Returns:
        Probabilities `[channel, prediction, row, column]`. A missing channel is zero.
    """
    count, (height, width) = len(input_indices), slices.shape[1:]
    padded_shape = [-(-length // SIZE_MULTIPLE) * SIZE_MULTIPLE for length in (height, width)]
    is_onnx = isinstance(predict_batch, OnnxSession)
    context = CONTEXT_SLICES if mixes_slices else 0
    channels = [np.broadcast_to(channel, (count, height, width)) for channel in extra_channels]
    probabilities = np.zeros((OUTPUT_CHANNELS, count, height, width), np.float32)

    def predict_rows(rows: Array, is_flipped: bool) -> Array:
        first = min(context, rows[0])
        before, after = np.arange(rows[0] - first, rows[0]), rows[-1] + np.arange(1, context + 1)
        batch_rows = np.concatenate([before, rows, after[after < count]])
        if not is_onnx:
            batch_rows = np.resize(batch_rows, max(len(batch_rows), MIN_KERAS_BATCH_SIZE))
        shape = (len(batch_rows), *padded_shape, input_indices.shape[1] + len(channels))
        batch, columns = np.zeros(shape, np.float32), slice(None, None, -1 if is_flipped else 1)
        for inputs, row in zip(batch, batch_rows, strict=True):
            planes = [*slices[input_indices[row]], *(channel[row] for channel in channels)]
            for index, plane in enumerate(planes):
                inputs[:height, :width, index] = plane[:, columns]
        try:
            logits = np.asarray(predict_batch(batch))[first : first + len(rows), :height, :width]
        except MemoryError:
            if len(rows) == 1:
                raise
            halves = [predict_rows(half, is_flipped) for half in np.array_split(rows, 2)]
            return np.concatenate(halves, axis=1)
        # The sigmoid is computed through tanh, which numpy vectorizes.
        result = np.multiply(np.moveaxis(logits, -1, 0)[..., columns], 0.5, order="C")
        np.tanh(result, out=result)
        result += 1
        result /= 2
        return result

    def predict_with_flip(rows: Array) -> None:
        result = predict_rows(rows, flip.starts_flipped)
        if flip.min_tumor_probability is not None:
            peaks = result[TUMOR_CHANNEL].max(axis=(1, 2))
            repeated = np.flatnonzero(peaks >= flip.min_tumor_probability)
            if len(repeated):
                repeated = np.arange(repeated[0], repeated[-1] + 1) if mixes_slices else repeated
                result[:, repeated] += predict_rows(rows[repeated], not flip.starts_flipped)
                result[:, repeated] /= 2
        probabilities[: len(result), rows[0] : rows[-1] + 1] = result

    slice_pixels = padded_shape[0] * padded_shape[1]
    if mixes_slices:
        batch_size = max(MIN_RUN_SLICES, RUN_PIXELS // slice_pixels)
    elif is_onnx:
        batch_size = max(1, ONNX_BATCH_PIXELS // slice_pixels)
    else:
        batch_size = max(MIN_KERAS_BATCH_SIZE, KERAS_BATCH_PIXELS // slice_pixels)
    batches = np.array_split(np.arange(count), -(-count // batch_size))
    list(parallel_map(predict_with_flip, batches) if is_onnx else map(predict_with_flip, batches))
    return probabilities
