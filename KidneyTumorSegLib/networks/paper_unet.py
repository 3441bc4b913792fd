"""The paper's U-Net: four levels, two 3 x 3 convolutions a block, no normalization."""

from typing import Any

import keras
from keras import layers

LEVELS = 4


def build_paper_unet(width: int = 32) -> keras.Model:
    """Build the network: two logits a pixel and, at a `width` of 32, 7,759,554 weights."""

    def add_convolution_block(x: Any, name: str, filters: int) -> Any:
        for number in (1, 2):
            x = layers.Conv2D(
                filters, 3, padding="same", activation="relu", name=f"{name}_{number}"
            )(x)
        return x

    x = inputs = keras.Input((None, None, 1))
    skips = []
    for level in range(LEVELS):
        skips.append(add_convolution_block(x, f"down{level}", width << level))
        x = layers.MaxPooling2D()(skips[-1])
    x = add_convolution_block(x, "bottom", width << LEVELS)
    for level in reversed(range(LEVELS)):
        x = layers.Conv2DTranspose(width << level, 2, 2, name=f"enlarge{level}")(x)
        x = add_convolution_block(
            layers.Concatenate()([x, skips[level]]), f"up{level}", width << level
        )
    return keras.Model(inputs, layers.Conv2D(2, 1, name="head", dtype="float32")(x))
