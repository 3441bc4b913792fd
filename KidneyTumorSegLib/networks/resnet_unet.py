"""A U-Net on the first three stages of ResNet-18. No layer runs at full resolution.

The 3D variant adds five slice mixers: residual 3 x 1 x 1 convolutions across the slices of a batch.
"""

from typing import Any

import keras
from keras import layers, ops

from .batch_norm import FusedBatchNorm
from .description import OUTPUT_CHANNELS, SLICE_CHANNELS, Member

type Tensor = Any

NORM_SUFFIX = "_norm"
ENCODER_STAGES = ((64, 1), (128, 2), (256, 2))


def concatenate_neighbor_slice_channels(features: Tensor, neighbors: Tensor) -> Tensor:
    """Concatenate the channels of each slice's previous slice, of itself, and of its next slice.

    `neighbors[slice]` holds the indices of the previous and the next slice.
    """
    previous, following = (ops.take(features, neighbors[:, side], axis=0) for side in (0, 1))
    return ops.concatenate([previous, features, following], axis=-1)


class StackNeighbors(layers.Layer):
    """Applies `concatenate_neighbor_slice_channels`."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        return concatenate_neighbor_slice_channels(*inputs)

    def compute_output_shape(self, shapes: list[tuple[Any, ...]]) -> tuple[Any, ...]:
        return (*shapes[0][:3], 3 * shapes[0][3])


class ConsecutiveNeighbors(layers.Layer):
    """The neighbor indices of a batch of consecutive slices. An end slice is its own neighbor."""

    def call(self, slices: Tensor) -> Tensor:
        slice_count = ops.shape(slices)[0]
        indices = ops.arange(slice_count, dtype="int32")
        return ops.stack(
            [ops.maximum(indices - 1, 0), ops.minimum(indices + 1, slice_count - 1)], 1
        )

    def compute_output_spec(self, slices: Tensor) -> keras.KerasTensor:
        return keras.KerasTensor((None, 2), "int32")


class PixelShuffle(layers.Layer):
    """Doubles height and width by spreading each pixel's channels over 2 x 2 pixels."""

    def call(self, x: Tensor) -> Tensor:
        batch, height, width, channels = ops.shape(x)
        x = ops.reshape(x, (batch, height, width, 2, channels // 2))
        x = ops.transpose(x, (0, 1, 3, 2, 4))
        return ops.reshape(x, (batch, 2 * height, 2 * width, channels // 4))

    def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return (shape[0], None, None, shape[3] // 4)


def build_resnet_unet(
    member: Member, for_training: bool = False, takes_neighbors: bool = False
) -> keras.Model:
    """Build the network that maps slices, with sides a multiple of `SIZE_MULTIPLE`, to logits.

    Args:
        member: Gives the architecture and the number of input channels.
        for_training: Adds batch normalization, which stored weights have folded into the
            convolutions, and implies `takes_neighbors`.
        takes_neighbors: Adds a second input, the neighbor indices, so that a batch can hold several
            runs of slices. Otherwise a batch is one run of consecutive slices.
    """

    def convolve(
        x: Tensor, name: str, filters: int, size: int = 3, stride: int = 1, scale: str = "ones"
    ) -> Tensor:
        if stride > 1 and size > 1:
            # The pretrained encoder expects symmetric padding, which "same" is not at stride 2.
            x = layers.ZeroPadding2D(size // 2)(x)
        padding = "same" if stride == 1 else "valid"
        x = layers.Conv2D(filters, size, stride, padding, use_bias=not for_training, name=name)(x)
        return FusedBatchNorm(name + NORM_SUFFIX, scale)(x) if for_training else x

    def add_residual_block(x: Tensor, name: str, filters: int, stride: int) -> Tensor:
        y = layers.ReLU()(convolve(x, f"{name}_conv1", filters, stride=stride))
        y = convolve(y, f"{name}_conv2", filters)
        if stride > 1:
            x = convolve(x, f"{name}_shortcut", filters, 1, stride)
        return layers.ReLU()(layers.Add()([x, y]))

    def add_cross_slice_residual_block(x: Tensor, name: str) -> Tensor:
        if not member.mixes_slices:
            return x
        # With a scale of zero, the mixer starts as the identity.
        y = convolve(StackNeighbors()([x, neighbors]), f"{name}_mix", x.shape[-1], 1, scale="zeros")
        return layers.ReLU()(layers.Add()([x, y]))

    inputs = [keras.Input((None, None, member.input_channel_count))]
    if for_training or takes_neighbors:
        inputs.append(neighbors := keras.Input((2,), dtype="int32"))
    else:
        neighbors = ConsecutiveNeighbors()(inputs[0])
    click_channels = member.input_channel_count - SLICE_CHANNELS
    x = layers.Rescaling(
        [4.0] * SLICE_CHANNELS + [2.0] * click_channels,
        [-1.5] * SLICE_CHANNELS + [0.0] * click_channels,
    )(inputs[0])
    x = layers.ReLU()(convolve(x, "stem", 64, 7, 2))
    skips = [x]
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage, (filters, stride) in enumerate(ENCODER_STAGES, start=1):
        x = add_residual_block(x, f"stage{stage}_block0", filters, stride)
        x = add_cross_slice_residual_block(
            add_residual_block(x, f"stage{stage}_block1", filters, 1), f"stage{stage}"
        )
        skips.append(x)
    for level, filters in zip((2, 1, 0), member.decoder_filters, strict=True):
        skip = skips[level]
        if x.shape[-1] != skip.shape[-1]:
            x = convolve(x, f"up{level}_match", skip.shape[-1], 1)
        x = layers.Add()([layers.UpSampling2D()(x), skip])
        x = layers.ReLU()(convolve(x, f"up{level}_conv", filters))
        x = add_cross_slice_residual_block(x, f"up{level}") if level else x
    prior = keras.initializers.Constant(-4.0)
    x = layers.Conv2D(4 * OUTPUT_CHANNELS, 3, padding="same", bias_initializer=prior, name="head")(
        x
    )
    return keras.Model(inputs if len(inputs) > 1 else inputs[0], PixelShuffle(dtype="float32")(x))
