"""Reads a network's `.safetensors` file, without Keras."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from ..image.volume import Array
from ..utils.errors import ModelError


@dataclass(frozen=True, eq=False)
class WeightFile:
    """The tensors `<layer>.kernel`, `<layer>.bias` and, for an int8 kernel, `<layer>.step`."""

    path: Path
    tensors: dict[str, Array]
    sha256: str

    def dequantize_layer(self, name: str) -> tuple[Array, Array]:
        """Return the float32 kernel and bias of the convolution `name`."""
        kernel, bias = (self.tensors[f"{name}.{part}"] for part in ("kernel", "bias"))
        scale = self.tensors.get(f"{name}.step", np.float32(1))
        return kernel.astype(np.float32) * scale, bias.astype(np.float32)

    def get_onnx_kernels(self) -> dict[str, Array]:
        """Return views of the kernels in ONNX's axis order, under the quantizer's names."""
        return {
            f"{name}_quantized": tensor.transpose(3, 2, 0, 1)
            for name, tensor in self.tensors.items()
            if tensor.ndim == 4
        }


def read_weight_file(path: Path) -> WeightFile:
    """Read `path`.

    Raises:
        ModelError: If it is missing or corrupt.
    """
    try:
        content = path.read_bytes()
        return WeightFile(path, safetensors.load(content), hashlib.sha256(content).hexdigest())
    except (OSError, SafetensorError) as error:
        raise ModelError(path, f"not the weights of this network ({error})") from error
