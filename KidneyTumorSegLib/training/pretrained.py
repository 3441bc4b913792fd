"""Initializes the encoder with ImageNet weights, which a few hundred patients cannot replace."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import load_file, save

from ..utils.errors import InputError
from ..utils.files import write_atomically

if TYPE_CHECKING:
    import keras

ENCODER_REPOSITORY = "timm/resnet18.a1_in1k"
ENCODER_FILE_NAME = "encoder.safetensors"
# The center slice takes most of the stem's response to a gray image, and its neighbors the rest.
STEM_SLICE_WEIGHTS = (0.15, 0.7, 0.15)


def download_encoder(work_directory: Path) -> None:
    """Store the stages of ResNet-18 that the U-Net uses in `work_directory`, unless present."""
    path = work_directory / ENCODER_FILE_NAME
    if path.exists():
        return
    from huggingface_hub import hf_hub_download

    try:
        tensors = load_file(hf_hub_download(ENCODER_REPOSITORY, "model.safetensors"))
    except OSError as error:
        cause = "cannot be downloaded from huggingface.co; --no-pretrained trains without it"
        raise InputError(ENCODER_REPOSITORY, cause) from error
    used = {
        name: tensor.astype(np.float16) if tensor.ndim == 4 else tensor
        for name, tensor in tensors.items()
        if not name.startswith(("layer4", "fc"))
    }
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(used))


def load_encoder(network: "keras.Model", work_directory: Path) -> None:
    """Copy the weights that `download_encoder` stored into a network that is built for training."""
    from ..networks.resnet_unet import NORM_SUFFIX

    tensors = load_file(work_directory / ENCODER_FILE_NAME)
    source_names = {"stem": ("conv1", "bn1")}
    for stage in (1, 2, 3):
        for block in (0, 1):
            name, source = f"stage{stage}_block{block}", f"layer{stage}.{block}"
            for index in (1, 2):
                source_names[f"{name}_conv{index}"] = f"{source}.conv{index}", f"{source}.bn{index}"
            if stage > 1 and block == 0:
                source_names[f"{name}_shortcut"] = (
                    f"{source}.downsample.0",
                    f"{source}.downsample.1",
                )
    for name, (convolution_name, norm_name) in source_names.items():
        layer = network.get_layer(name)
        kernel = tensors[f"{convolution_name}.weight"].transpose(2, 3, 1, 0).astype(np.float32)
        if name == "stem":
            channel_weights = np.zeros((layer.kernel.shape[2], 1), np.float32)
            channel_weights[: len(STEM_SLICE_WEIGHTS), 0] = STEM_SLICE_WEIGHTS
            kernel = kernel.sum(axis=2, keepdims=True) * channel_weights
        layer.set_weights([kernel])
        parts = ("weight", "bias", "running_mean", "running_var")
        norm_weights = [tensors[f"{norm_name}.{part}"] for part in parts]
        network.get_layer(name + NORM_SUFFIX).set_weights(norm_weights)
