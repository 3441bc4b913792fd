"""The real networks behind simulated GPU failures."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers.scans import compute_dice

from KidneyTumorSegLib import segment
from KidneyTumorSegLib.models.loading import load_model
from KidneyTumorSegLib.models.manifest import BUNDLED_MODEL_DIRECTORY
from KidneyTumorSegLib.networks.device import GpuError, choose_device
from KidneyTumorSegLib.worker.handlers import handle_request
from KidneyTumorSegLib.worker.messages import ClickRequest, CtPayload, ModelChoice


def make_fake_gpu_model(wrap_network):
    model = load_model(device="cpu")
    networks = {name: wrap_network(network) for name, network in model.networks.items()}
    return replace(model, device=replace(model.device, kind="GPU"), networks=networks)


def limit_batch_size(max_slices):
    def wrap_network(network):
        def predict_batch(batch):
            if len(batch) > max_slices:
                raise MemoryError
            return network(batch)

        return predict_batch

    return wrap_network


def make_failing_network(network):
    def predict_batch(batch):
        raise GpuError("the GPU failed")

    return predict_batch


def assert_same_segmentation(result, expected):
    assert all(compute_dice(result.labels == n, expected.labels == n) > 0.97 for n in (1, 2))


def get_warning_codes(result):
    return [warning.code for warning in result.measurements.warnings]


@pytest.fixture
def fake_gpu(monkeypatch):
    monkeypatch.setattr("KidneyTumorSegLib.networks.device._find_gpu", lambda: ("New", (12, 0)))
    monkeypatch.setattr("KidneyTumorSegLib.networks.device._find_gpu_obstacle", lambda: None)
    monkeypatch.setattr("KidneyTumorSegLib.models.loading._gpu_failures", {})


def test_auto_device_prefers_int8_graphs_to_starting_a_gpu(fake_gpu):
    assert choose_device("auto", has_graphs=True).policy == "int8"
    assert choose_device("auto", has_graphs=False).kind == "GPU"
    assert choose_device("gpu", has_graphs=True).kind == "GPU"


def test_out_of_memory_error_halves_the_batch(small_scan, small_result):
    result = segment(small_scan, make_fake_gpu_model(limit_batch_size(16)), outlines_only=True)
    assert result.device.startswith("GPU")
    assert_same_segmentation(result, small_result)


def test_keras_network_never_gets_a_batch_of_one(small_scan):
    sizes = set()

    def record_batch_sizes(network):
        return lambda batch: sizes.add(len(batch)) or network(batch)

    scan = small_scan.crop((slice(0, 47), slice(0, 110), slice(0, 260)))
    segment(scan, make_fake_gpu_model(record_batch_sizes), outlines_only=True)
    assert min(sizes) >= 2


@pytest.mark.parametrize("wrap_network", [limit_batch_size(0), make_failing_network])
def test_gpu_failure_falls_back_to_cpu_with_warning(small_scan, small_result, wrap_network):
    result = segment(small_scan, make_fake_gpu_model(wrap_network))
    assert result.device.startswith("CPU") and "gpu_failed" in get_warning_codes(result)
    assert_same_segmentation(result, small_result)


def test_gpu_that_cannot_build_networks_is_tried_once(fake_gpu, monkeypatch, tmp_path):
    import tensorflow as tf

    from KidneyTumorSegLib.networks import keras_runtime

    attempts = []

    def load_without_gpu_kernels(member, directory, device):
        if device.kind == "GPU":
            attempts.append(member)
            raise tf.errors.InternalError(None, None, "CUDA_ERROR_INVALID_PTX")

    monkeypatch.setattr(keras_runtime, "load_keras_network", load_without_gpu_kernels)
    directory = shutil.copytree(BUNDLED_MODEL_DIRECTORY, tmp_path / "model")
    (directory / "k_t.onnx").unlink()
    assert "the GPU failed with InternalError" in str(load_model(directory).device)
    assert load_model(directory).device.replaces_gpu and len(attempts) == 1
    with pytest.raises(GpuError, match="A GPU was asked for"):
        load_model(directory, "gpu")


def test_worker_click_reports_cpu_fallback(phantom):
    mask = phantom.truth.with_array(np.minimum(phantom.truth.array, 1))
    choice = ModelChoice(make_fake_gpu_model(make_failing_network), "auto")
    reply = handle_request(
        ClickRequest(CtPayload(phantom.scan), mask, (-96, -48, -9), choice), print
    )
    assert "CPU" in reply.device and "the GPU failed" in reply.device
    assert (reply.mask.array == 2).any()
