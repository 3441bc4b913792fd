"""Loads a model directory onto a device, and falls back to the CPU if the GPU fails."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ..io.readers import PathSource
from ..networks.description import Member, PredictFunction
from ..networks.device import (
    INT8_POLICY,
    Device,
    DeviceChoice,
    GpuError,
    allows_int8,
    choose_device,
    convert_gpu_errors,
    make_cpu_device,
)
from ..networks.onnx_session import OnnxSession
from ..utils.callbacks import ProgressCallback, ignore_progress
from ..utils.errors import ModelError
from .manifest import BUNDLED_MODEL_DIRECTORY, Manifest, read_manifest, read_raw_manifest

# Why each GPU could not build the networks, so that it is not tried again.
_gpu_failures: dict[Device, str] = {}


@dataclass(frozen=True, eq=False)
class Model:
    """A loaded model. `networks` has a predict function for each member's name."""

    manifest: Manifest
    networks: dict[str, PredictFunction]
    device: Device
    version: str
    directory: Path


def resolve_model_directory(
    model: PathSource, progress: ProgressCallback = ignore_progress
) -> Path:
    """Return the directory of "bundled", of "paper" (downloading it if needed), or of a path."""
    if model == "paper":
        from .paper import ensure_paper_model

        return ensure_paper_model(progress)
    return BUNDLED_MODEL_DIRECTORY if model == "bundled" else Path(model)


def compute_model_version(model: PathSource, progress: ProgressCallback = ignore_progress) -> str:
    """Return the model's name and a hash of its files, without loading any network."""
    directory = resolve_model_directory(model, progress)
    manifest = read_manifest(directory)
    # The manifest is hashed as stored, so that a migration keeps the version that results name.
    stored = json.dumps(read_raw_manifest(directory), separators=(",", ":"), ensure_ascii=False)
    digest = hashlib.sha256(stored.encode())
    for member in manifest.all_members:
        weights_path, graph_path = directory / member.weights_name, directory / member.graph_name
        if not weights_path.is_file():
            raise ModelError(directory, f"{member.weights_name} is missing; has training finished?")
        digest.update(weights_path.read_bytes())
        if graph_path.is_file():
            digest.update(graph_path.read_bytes())
    return f"{manifest.name} {digest.hexdigest()[:12]}"


def has_int8_graphs(model_directory: Path) -> bool:
    members = read_manifest(model_directory).all_members
    return all((model_directory / member.graph_name).is_file() for member in members)


def loads_without_keras(model: PathSource, device: DeviceChoice) -> bool:
    return has_int8_graphs(resolve_model_directory(model)) and allows_int8(device)


def load_model(
    model: PathSource | Model = "bundled",
    device: DeviceChoice = "auto",
    progress: ProgressCallback = ignore_progress,
) -> Model:
    """Load a model. It stays cached for as long as its files do not change.

    Args:
        model: "bundled", "paper", a model directory, or a loaded model, which is returned as is.
        device: Where the networks run.
        progress: Reports the download of the paper's weights.

    Raises:
        ModelError: If the directory holds no valid model.
        GpuError: If `device` is "gpu" and none works.
    """
    if isinstance(model, Model):
        return model
    directory, version = resolve_model_directory(model, progress), compute_model_version(model)
    chosen_device = choose_device(device, has_int8_graphs(directory))
    if device == "gpu" or chosen_device not in _gpu_failures:
        try:
            with convert_gpu_errors(chosen_device):
                return _load_networks(directory, version, chosen_device)
        except GpuError as error:
            if device == "gpu":
                raise GpuError(f"A GPU was asked for, but {error}.") from error
            _gpu_failures[chosen_device] = str(error)
    return _load_cpu_fallback(directory, version, _gpu_failures[chosen_device])


def run_with_cpu_fallback[T](
    function: Callable[[Model], T], model: Model, device: DeviceChoice
) -> tuple[T, Model]:
    """Return `function(model)` and the model that was used: a CPU copy if the GPU failed.

    If `device` is "gpu", the failure is raised instead.
    """
    try:
        return function(model), model
    except (GpuError, MemoryError) as error:
        if model.device.kind == "CPU" or device == "gpu":
            raise
        reason = str(error) or "the GPU ran out of memory"
    model = _load_cpu_fallback(model.directory, model.version, reason)
    return function(model), model


def _load_cpu_fallback(directory: Path, version: str, reason: str) -> Model:
    device = make_cpu_device(reason, has_int8_graphs(directory), replaces_gpu=True)
    return _load_networks(directory, version, device)


@lru_cache(maxsize=2)
def _load_networks(directory: Path, version: str, device: Device) -> Model:
    def load_network(member: Member) -> PredictFunction:
        if device.policy == INT8_POLICY:
            return OnnxSession(member, directory)
        from ..networks.keras_runtime import load_keras_network

        return load_keras_network(member, directory, device)

    manifest = read_manifest(directory)
    networks = {member.name: load_network(member) for member in manifest.all_members}
    return Model(manifest, networks, device, version, directory)
