"""Chooses the device and precision of the networks, and imports the Keras back end on demand.

TensorFlow is the back end unless KERAS_BACKEND names another: `torch` has a GPU on native Windows,
and `jax` compiles a whole training step.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Literal

from ..utils.errors import KidneyTumorSegError

# Not a `type` statement: callers inspect it with `get_args`.
DeviceChoice = Literal["auto", "cpu", "gpu"]

FLOAT32_VARIABLE = "KIDNEY_TUMOR_SEG_FLOAT32"
# The precision of the ONNX graphs, which run without Keras.
INT8_POLICY = "int8"


class GpuError(KidneyTumorSegError):
    """A GPU was requested or chosen, but cannot run the networks."""


@dataclass(frozen=True)
class Device:
    """Where the networks run.

    Attributes:
        kind: The type of processor.
        policy: A Keras dtype policy, or `INT8_POLICY`.
        detail: The GPU's name, or why the CPU is used.
        replaces_gpu: Whether the CPU is a fallback after a GPU failure.
    """

    kind: Literal["CPU", "GPU"]
    policy: str
    detail: str
    replaces_gpu: bool = False

    def __str__(self) -> str:
        return f"{self.kind}, {self.policy.removeprefix('mixed_')} ({self.detail})"

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make Keras networks that are built or run in this context use this device and policy."""
        import keras

        previous_policy = keras.config.dtype_policy()
        keras.config.set_dtype_policy(self.policy)
        try:
            with keras.device(f"{self.kind.lower()}:0"):
                yield
        finally:
            keras.config.set_dtype_policy(previous_policy)


@contextmanager
def convert_gpu_errors(device: Device) -> Iterator[None]:
    """Raise `GpuError` for whatever a back end raises on a GPU that it has no kernels for."""
    try:
        yield
    except Exception as error:
        if device.kind == "CPU" or isinstance(error, KidneyTumorSegError):
            raise
        raise GpuError(f"the GPU failed with {type(error).__name__}") from error


def choose_device(choice: DeviceChoice = "auto", has_graphs: bool = False) -> Device:
    """Resolve `choice` to a device.

    Args:
        choice: The user's choice.
        has_graphs: Whether the model has int8 graphs. "auto" then takes the CPU, which needs no
            slow back-end import.

    Raises:
        GpuError: If `choice` is "gpu" and none is usable.
    """
    if choice not in ("auto", "cpu", "gpu"):
        raise KidneyTumorSegError(f"The device must be auto, cpu or gpu, not {choice!r}.")
    if choice == "cpu":
        return make_cpu_device("as requested", has_graphs)
    if has_graphs and allows_int8(choice):
        return make_cpu_device(_find_gpu_obstacle() or "int8 needs no GPU start-up", has_graphs)
    may_have_gpu = find_spec(get_backend_name()) and (choice == "gpu" or not _find_gpu_obstacle())
    if gpu := _find_gpu() if may_have_gpu else None:
        name, capability = gpu
        has_tensor_cores = capability >= (7, 0) and not os.environ.get(FLOAT32_VARIABLE)
        return Device("GPU", "mixed_float16" if has_tensor_cores else "float32", name)
    if choice == "gpu":
        raise GpuError(f"A GPU was asked for, but cannot be used: {explain_missing_gpu()}.")
    return make_cpu_device(explain_missing_gpu(), has_graphs)


def choose_training_device(choice: DeviceChoice) -> Device:
    """Like `choose_device`, but without float16, whose gradients would need loss scaling."""
    device = choose_device(choice)
    if device.policy != "mixed_float16":
        return device
    gpu = _find_gpu()
    has_bfloat16 = gpu is not None and gpu[1] >= (8, 0)
    return replace(device, policy="mixed_bfloat16" if has_bfloat16 else "float32")


def allows_int8(choice: DeviceChoice) -> bool:
    """Whether a model's int8 graphs, if it has them, are used for `choice`."""
    return choice != "gpu" and not os.environ.get(FLOAT32_VARIABLE)


def make_cpu_device(reason: str, has_graphs: bool, replaces_gpu: bool = False) -> Device:
    if has_graphs and allows_int8("cpu"):
        return Device("CPU", INT8_POLICY, reason, replaces_gpu)
    _import_backend()
    uses_bfloat16 = _cpu_has_bfloat16() and not os.environ.get(FLOAT32_VARIABLE)
    return Device("CPU", "mixed_bfloat16" if uses_bfloat16 else "float32", reason, replaces_gpu)


def get_backend_name() -> str:
    return os.environ.setdefault("KERAS_BACKEND", "tensorflow")


def explain_missing_gpu() -> str:
    if obstacle := _find_gpu_obstacle():
        return obstacle
    if get_backend_name() != "tensorflow":
        return f"{get_backend_name()} has no CUDA support that fits the NVIDIA driver"
    return "TensorFlow cannot use the NVIDIA driver; install the package's [gpu] extra"


def _find_gpu_obstacle() -> str | None:
    """Return what rules out a GPU, as far as that is known without importing the back end."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU"
    if not shutil.which("nvidia-smi"):
        return "no NVIDIA GPU or driver found"
    if not find_spec(get_backend_name()):
        return "the GPU is not set up"
    if sys.platform == "win32" and get_backend_name() == "tensorflow":
        return "TensorFlow has no GPU on Windows; use torch with KERAS_BACKEND=torch"
    return None


@cache
def _import_backend() -> ModuleType:
    name = get_backend_name()
    if not find_spec(name):
        raise KidneyTumorSegError(
            f"This needs {name}, which is not installed. In Slicer, choose the larger set-up."
        )
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Otherwise the back end reserves all of the GPU's memory, which Slicer's 3D view shares.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    with _suppress_stderr():
        module = import_module(name)
        if name == "tensorflow":
            module.config.list_physical_devices()
    return module


@cache
def _find_gpu() -> tuple[str, tuple[int, int]] | None:
    """Return the first GPU's name and compute capability."""
    backend = _import_backend()
    if get_backend_name() == "torch":
        cuda = backend.cuda
        return (
            (cuda.get_device_name(), cuda.get_device_capability()) if cuda.is_available() else None
        )
    if get_backend_name() == "jax":
        for gpu in (device for device in backend.devices() if device.platform == "gpu"):
            major, minor = map(int, gpu.compute_capability.split("."))
            return gpu.device_kind, (major, minor)
        return None
    for gpu in backend.config.list_physical_devices("GPU"):
        details = backend.config.experimental.get_device_details(gpu)
        return details.get("device_name", gpu.name), details.get("compute_capability", (0, 0))
    return None


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """TensorFlow's C++ code prints notices that look like errors before it reads its log level."""
    sys.stderr.flush()
    original_descriptor = os.dup(2)
    try:
        with open(os.devnull, "w") as null_file:
            os.dup2(null_file.fileno(), 2)
        yield
    finally:
        os.dup2(original_descriptor, 2)
        os.close(original_descriptor)


def _cpu_has_bfloat16() -> bool:
    """Without the instructions, bfloat16 is emulated and slower than float32."""
    is_isa_limited = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper() not in ("", "DEFAULT", "ALL")
    if is_isa_limited or os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "0" or sys.platform != "linux":
        return False
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text()
