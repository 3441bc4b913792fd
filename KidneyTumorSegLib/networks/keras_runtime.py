"""Runs a network's stored weights on a Keras back end."""

from pathlib import Path

import keras

from ..image.volume import Array
from .description import Member, PredictFunction
from .device import Device, GpuError, get_backend_name
from .paper_unet import build_paper_unet
from .resnet_unet import build_resnet_unet
from .weight_files import read_weight_file
from .weights import load_weights

# A predict function, the back end's out-of-memory error, and its other runtime errors.
type BackendFunction = tuple[PredictFunction, type[Exception], type[Exception]]


def load_keras_network(member: Member, model_directory: Path, device: Device) -> PredictFunction:
    """Return a predict function that raises `MemoryError` or `GpuError` on every back end."""
    with device.activate():
        is_paper = member.architecture == "paper_unet"
        network = build_paper_unet(member.width) if is_paper else build_resnet_unet(member)
        load_weights(network, read_weight_file(model_directory / member.weights_name))
    wrappers = {"tensorflow": _wrap_for_tensorflow, "torch": _wrap_for_torch}
    run, memory_error, runtime_error = wrappers.get(get_backend_name(), _wrap_for_jax)(network)

    def predict_batch(batch: Array) -> Array:
        try:
            with device.activate():
                return run(batch)
        except memory_error as error:
            raise MemoryError from error
        except runtime_error as error:
            if device.kind == "CPU":
                raise
            raise GpuError(f"the GPU failed with {type(error).__name__}") from error

    return predict_batch


def _wrap_for_tensorflow(network: keras.Model) -> BackendFunction:
    import tensorflow as tf

    # One graph serves every input size; Keras's own `predict` would trace again for each.
    signature = [tf.TensorSpec(network.input_shape)]
    graph = tf.function(network, input_signature=signature, autograph=False)
    return lambda batch: graph(batch).numpy(), tf.errors.ResourceExhaustedError, tf.errors.OpError


def _wrap_for_torch(network: keras.Model) -> BackendFunction:
    import torch

    @torch.no_grad()
    def predict_batch(batch: Array) -> Array:
        return network(batch).cpu().numpy()

    return predict_batch, torch.OutOfMemoryError, RuntimeError


def _wrap_for_jax(network: keras.Model) -> BackendFunction:
    return lambda batch: keras.ops.convert_to_numpy(network(batch)), MemoryError, RuntimeError
