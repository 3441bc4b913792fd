"""Initializes a network from a model's stored weights, whose batch normalization is folded in."""

from pathlib import Path

import keras
import numpy as np

from ..image.volume import Array
from ..networks.description import Member
from ..networks.resnet_unet import NORM_SUFFIX, build_resnet_unet
from ..networks.weight_files import read_weight_file
from ..networks.weights import get_convolutions

# Batch normalization ignores a kernel's scale, but Adam does not. This is the pretrained encoder's.
KERNEL_RMS = 0.15


def load_trained_weights(
    network: keras.Model, member: Member, weights_path: Path, inputs: Array, neighbors: Array
) -> None:
    """Unfold each stored convolution into a convolution and a batch normalization.

    The statistics come from `inputs`, so the output is unchanged in training and in inference.
    Weights of a 2D network fit too: slice mixers stay the identity, and new inputs start at zero.
    """
    weights = read_weight_file(weights_path)
    stored = {
        layer.name: weights.dequantize_layer(layer.name)
        for layer in get_convolutions(network)
        if f"{layer.name}.kernel" in weights.tensors
    }
    kernel, bias = stored["stem"]
    added_channels = member.input_channel_count - kernel.shape[2]
    stored["stem"] = np.pad(kernel, [(0, 0), (0, 0), (0, added_channels), (0, 0)]), bias
    folded = build_resnet_unet(member, takes_neighbors=True)
    for layer in get_convolutions(folded):
        layer.set_weights(stored.get(layer.name) or [0 * part for part in layer.get_weights()])
    probe = keras.Model(folded.inputs, {name: folded.get_layer(name).output for name in stored})
    for name, activations in probe.predict_on_batch([inputs, neighbors]).items():
        kernel, bias = stored[name]
        layer = network.get_layer(name)
        if layer.use_bias:
            layer.set_weights([kernel, bias])
            continue
        norm = network.get_layer(name + NORM_SUFFIX)
        values = np.asarray(activations, np.float32).reshape(-1, len(bias))
        mean, variance = values.mean(axis=0, dtype=float), values.var(axis=0, dtype=float)
        scale = KERNEL_RMS / np.maximum(np.sqrt(np.square(kernel).mean(axis=(0, 1, 2))), 1e-6)
        gamma = np.sqrt(variance + norm.epsilon / scale**2)
        layer.set_weights([kernel * scale])
        norm.set_weights([gamma, mean, (mean - bias) * scale, variance * scale**2])
