"""Saves and loads a Keras network's weights, with batch normalization folded in."""

from pathlib import Path

import keras
import numpy as np
from safetensors import numpy as safetensors

from ..image.volume import Array
from ..utils.errors import ModelError
from ..utils.files import write_atomically
from .resnet_unet import NORM_SUFFIX
from .weight_files import WeightFile

# A processor without VNNI sums two products in 16 bits, which larger weights would overflow.
MAX_QUANTIZED_WEIGHT = 64
# An output channel whose weights are all smaller is stored as zeros, as ONNX's quantizer does.
MIN_CHANNEL_MAGNITUDE = 1e-4


def get_convolutions(network: keras.Model) -> list[keras.layers.Layer]:
    layer_types = (keras.layers.Conv2D, keras.layers.Conv2DTranspose)
    return [layer for layer in network.layers if isinstance(layer, layer_types)]


def save_weights(network: keras.Model, path: Path, quantize: bool = True) -> None:
    """Write `network` to `path`. With `quantize`, kernels are int8 with a scale for each output."""
    tensors: dict[str, Array] = {}
    for layer in get_convolutions(network):
        if layer.use_bias:
            kernel, bias = layer.get_weights()
        else:
            norm = network.get_layer(layer.name + NORM_SUFFIX)
            gamma, beta, mean, variance = norm.get_weights()
            gain = gamma / np.sqrt(variance + norm.epsilon)
            kernel, bias = layer.get_weights()[0] * gain, beta - mean * gain
        if quantize:
            magnitude = np.abs(kernel).max(axis=(0, 1, 2))
            scale = np.where(magnitude < MIN_CHANNEL_MAGNITUDE, 1, magnitude / MAX_QUANTIZED_WEIGHT)
            tensors[f"{layer.name}.step"] = scale = scale.astype(np.float32)
            kernel = np.rint(kernel / scale).astype(np.int8)
        tensors[f"{layer.name}.kernel"] = np.ascontiguousarray(kernel)
        tensors[f"{layer.name}.bias"] = bias.astype(np.float32)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(safetensors.save(tensors))


def load_weights(network: keras.Model, weights: WeightFile) -> None:
    """Set the weights of a network that has no batch normalization.

    Raises:
        ModelError: If `weights` belongs to another architecture.
    """
    try:
        for layer in get_convolutions(network):
            layer.set_weights(weights.dequantize_layer(layer.name))
    except (KeyError, ValueError) as error:
        raise ModelError(weights.path, f"not the weights of this network ({error})") from error
