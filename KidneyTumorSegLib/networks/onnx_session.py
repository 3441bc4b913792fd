"""Runs a network's int8 ONNX graph on the CPU, without Keras."""

from pathlib import Path

import numpy as np

from ..image.volume import Array
from ..utils.errors import ModelError
from .description import Member
from .weight_files import read_weight_file

INPUT_NAME = "slices"
WEIGHTS_HASH_KEY = "weights_sha256"
# Prefixes the name of each kernel that a graph takes from the weight file.
EXTERNAL_KERNEL_PREFIX = "weights/"


class OnnxSession:
    """A predict function. Each call uses one core, and several threads may call it at once."""

    def __init__(self, member: Member, model_directory: Path) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options, path = onnxruntime.SessionOptions(), model_directory / member.graph_name
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # An arena would keep the peak of every session allocated at once.
        options.enable_cpu_mem_arena = False
        graph, weights = path.read_bytes(), read_weight_file(model_directory / member.weights_name)
        external_kernels = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(kernel))
            for name, kernel in weights.get_onnx_kernels().items()
            if (EXTERNAL_KERNEL_PREFIX + name).encode() in graph
        }
        try:
            options.add_external_initializers(
                list(external_kernels), list(external_kernels.values())
            )
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no other base class.
            raise ModelError(path, f"not the graph of this network ({error})") from error
        if (
            self._session.get_modelmeta().custom_metadata_map.get(WEIGHTS_HASH_KEY)
            != weights.sha256
        ):
            raise ModelError(path, f"was not made from {member.weights_name}; delete it")

    def __call__(self, batch: Array) -> Array:
        return self._session.run(None, {INPUT_NAME: batch})[0]
