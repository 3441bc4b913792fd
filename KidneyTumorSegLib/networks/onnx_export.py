"""Exports a Keras ResNet U-Net as an int8 ONNX graph, which shares the weight file's kernels."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from ..image.volume import Array
from ..utils.files import write_atomically
from .description import Member
from .onnx_conversion import UNQUANTIZED_TAG, convert_to_onnx
from .onnx_session import EXTERNAL_KERNEL_PREFIX, INPUT_NAME, WEIGHTS_HASH_KEY
from .resnet_unet import build_resnet_unet
from .weight_files import read_weight_file
from .weights import load_weights

QUANTIZED_OPERATORS = ["Conv", "Add", "Relu", "Clip", "MaxPool", "Transpose", "Gather", "Concat"]


def export_int8_graph(
    member: Member, model_directory: Path, calibration_batches: Iterable[Array]
) -> None:
    """Write the graph of `member`'s stored weights. The batches set each activation's range."""
    network = build_resnet_unet(member)
    weights = read_weight_file(model_directory / member.weights_name)
    load_weights(network, weights)
    model = convert_to_onnx(network)
    onnx.helper.set_model_props(model, {WEIGHTS_HASH_KEY: weights.sha256})
    # The quantizer logs preprocessing advice that does not apply to this graph.
    logging.disable(logging.WARNING)
    try:
        with write_atomically(model_directory / member.graph_name) as temporary_path:
            quantization.quantize_static(
                model,
                temporary_path,
                _CalibrationReader(calibration_batches),
                quantization.QuantFormat.QOperator,
                QUANTIZED_OPERATORS,
                per_channel=True,
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_exclude=[n.name for n in model.graph.node if UNQUANTIZED_TAG in n.name],
            )
            quantized = onnx.load(temporary_path)
            _externalize_kernels(quantized, weights.get_onnx_kernels())
            temporary_path.write_bytes(quantized.SerializeToString())
    finally:
        logging.disable(logging.NOTSET)


def _externalize_kernels(model: onnx.ModelProto, kernels: dict[str, Array]) -> None:
    """Empty each initializer that equals a stored kernel. `OnnxSession` restores it."""
    for initializer in model.graph.initializer:
        name = initializer.name
        if name in kernels and np.array_equal(
            onnx.numpy_helper.to_array(initializer), kernels[name]
        ):
            onnx.external_data_helper.set_external_data(initializer, EXTERNAL_KERNEL_PREFIX + name)
            initializer.ClearField("raw_data")


class _CalibrationReader(quantization.CalibrationDataReader):
    def __init__(self, batches: Iterable[Array]) -> None:
        self._inputs = ({INPUT_NAME: batch.astype(np.float32)} for batch in batches)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._inputs, None)
