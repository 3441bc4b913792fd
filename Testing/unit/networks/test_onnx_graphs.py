"""The int8 graphs that the CPU runs, against the Keras networks that they were made from."""

import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from helpers.scans import compute_dice, save_nifti

from KidneyTumorSegLib import KidneyTumorSegError, read_scan, segment
from KidneyTumorSegLib.models.loading import compute_model_version
from KidneyTumorSegLib.models.manifest import BUNDLED_MODEL_DIRECTORY, read_manifest
from KidneyTumorSegLib.networks.weight_files import read_weight_file

WITHOUT_KERAS = """
import sys
sys.modules.update(dict.fromkeys(["tensorflow", "keras", "onnx", "h5py"]))
from KidneyTumorSegLib.cli.main import main
main()
"""


@pytest.fixture
def model_directory(tmp_path):
    return shutil.copytree(BUNDLED_MODEL_DIRECTORY, tmp_path / "model")


def embed_kernels(member, model_directory):
    """Return the member's graph as format 2 stored it."""
    model = onnx.load(model_directory / member.graph_name, load_external_data=False)
    stored = read_weight_file(model_directory / member.weights_name).get_onnx_kernels()
    for constant in model.graph.initializer:
        if constant.external_data:
            constant.CopyFrom(onnx.numpy_helper.from_array(stored[constant.name], constant.name))
    return model


def test_graph_with_embedded_kernels_gives_equal_labels(model_directory, small_scan):
    expected = segment(small_scan, model_directory, "cpu", outlines_only=True)
    for member in read_manifest(model_directory).all_members:
        assert (model_directory / member.graph_name).stat().st_size < 100_000
        onnx.save(embed_kernels(member, model_directory), model_directory / member.graph_name)
    result = segment(small_scan, model_directory, "cpu", outlines_only=True)
    assert "int8" in result.device
    assert result.record.provenance.model != expected.record.provenance.model
    assert np.array_equal(result.labels, expected.labels) and result.measurements.tumors


def test_keras_result_agrees_with_int8_graphs(model_directory, whole_scan):
    scan = read_scan(whole_scan).crop((slice(22, 76), slice(170, 390), slice(70, 270)))
    for path in model_directory.glob("*.onnx"):
        path.unlink()
    keras, graphs = (
        segment(scan, m, "cpu", outlines_only=True) for m in (model_directory, "bundled")
    )
    assert "int8" not in keras.device and "int8" in graphs.device
    assert compute_dice(keras.labels == 1, graphs.labels == 1) > 0.99
    sizes_mm = [[tumor.size_mm for tumor in item.measurements.tumors] for item in (keras, graphs)]
    assert sizes_mm[0] and sizes_mm[0] == pytest.approx(sizes_mm[1], abs=1.5)
    assert compute_model_version(model_directory) != compute_model_version("bundled")


def test_command_requires_keras_only_without_graphs(model_directory, small_scan, tmp_path):
    scan = save_nifti(small_scan, tmp_path / "ct.nii")
    arguments = [sys.executable, "-c", WITHOUT_KERAS, "segment", scan, "-o"]
    subprocess.run([*arguments, tmp_path / "light"], check=True)
    assert (tmp_path / "light" / "ct" / "segmentation.nii.gz").exists()
    (model_directory / "k_t.onnx").unlink()
    process = subprocess.run(
        [*arguments, tmp_path / "b", "--model", model_directory], capture_output=True, text=True
    )
    assert process.returncode and "needs tensorflow" in process.stdout + process.stderr


@pytest.mark.parametrize(
    "member", read_manifest(BUNDLED_MODEL_DIRECTORY).all_members, ids=lambda m: m.name
)
def test_int8_weights_cannot_overflow_without_vnni(member):
    """There, each two products of an input up to 255 and a weight are summed in 16 bits."""
    graph = embed_kernels(member, BUNDLED_MODEL_DIRECTORY).graph
    constants = {item.name: onnx.numpy_helper.to_array(item) for item in graph.initializer}
    kernels = [constants[node.input[3]] for node in graph.node if node.op_type == "QLinearConv"]
    assert len(kernels) > 20 and "Conv" not in [node.op_type for node in graph.node]
    assert 2 * 255 * max(np.abs(kernel.astype(int)).max() for kernel in kernels) < 2**15


@pytest.mark.parametrize(
    ("source", "cause"),
    [("kt_t.onnx", "was not made from k_t"), ("manifest.json", "not the graph")],
)
def test_stale_or_corrupt_graph_is_rejected(model_directory, small_scan, source, cause):
    shutil.copy(model_directory / source, model_directory / "k_t.onnx")
    with pytest.raises(KidneyTumorSegError, match=cause):
        segment(small_scan, model_directory, "cpu")
