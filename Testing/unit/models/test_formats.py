"""Model directories of earlier formats, and invalid manifests."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers.scans import compute_dice
from safetensors.numpy import load_file, save_file

from KidneyTumorSegLib import KidneyTumorSegError, add_tumor, segment
from KidneyTumorSegLib.models.loading import compute_model_version, load_model
from KidneyTumorSegLib.models.manifest import BUNDLED_MODEL_DIRECTORY, read_manifest
from KidneyTumorSegLib.models.thresholds import CandidateThresholds

DATA_DIRECTORY = Path(__file__).parents[2] / "data" / "models"
FORMAT_1_DIRECTORY = DATA_DIRECTORY / "format_1"
STORED_MANIFESTS = {
    1: FORMAT_1_DIRECTORY / "bundled_manifest.json",
    2: DATA_DIRECTORY / "format_2_manifest.json",
    3: DATA_DIRECTORY / "format_3_manifest.json",
}


def edit_manifest(directory, change):
    stored = json.loads((directory / "manifest.json").read_text())
    change(stored)
    (directory / "manifest.json").write_text(json.dumps(stored))


def write_2d_model(directory, format_version):
    """Write a released manifest, with the bundled kernels cut down to the 2D architecture."""
    shutil.copy(STORED_MANIFESTS[format_version], directory / "manifest.json")
    for member in read_manifest(directory).all_members:
        source = BUNDLED_MODEL_DIRECTORY / member.weights_name
        tensors = load_file(source if source.exists() else source.with_stem("kt_t"))
        tensors = {name: tensor for name, tensor in tensors.items() if "_mix" not in name}
        tensors["stem.kernel"] = np.ascontiguousarray(tensors["stem.kernel"][:, :, :5])
        for key in [key for key in tensors if key.endswith(".step") and format_version == 1]:
            kernel = key.replace(".step", ".kernel")
            tensors[kernel] = (tensors[kernel] * tensors.pop(key)).astype(np.float16)
        save_file(tensors, directory / member.weights_name)
    return directory


def test_format_1_model_keeps_its_version_and_logits():
    expected = json.loads((FORMAT_1_DIRECTORY / "answer.json").read_text())
    assert compute_model_version(FORMAT_1_DIRECTORY / "phantom") == expected["version"]
    batch = np.random.default_rng(0).random((2, 16, 16, 1), np.float32)
    networks = load_model(FORMAT_1_DIRECTORY / "phantom").networks.values()
    for network, logits in zip(networks, expected["logits"], strict=True):
        np.testing.assert_allclose(network(batch)[0, 8, :, 0], logits, atol=0.05)


@pytest.mark.parametrize("format_version", [1, 3])
def test_earlier_format_segments_without_being_rewritten(
    format_version, small_scan, small_result, tmp_path
):
    directory = write_2d_model(tmp_path, format_version)
    result = segment(small_scan, directory, outlines_only=True)
    assert compute_dice(result.labels == 2, small_result.labels == 2) > 0.95
    assert compute_dice(result.labels == 1, small_result.labels == 1) > 0.95
    assert (directory / "manifest.json").read_bytes() == STORED_MANIFESTS[
        format_version
    ].read_bytes()
    without_tumor = result.mask.with_array(np.minimum(result.labels, 1))
    clicked = add_tumor(small_scan, without_tumor, (-96, -48, -9), directory)
    assert compute_dice(clicked.array == 2, result.labels == 2) > 0.9


@pytest.mark.parametrize("format_version", STORED_MANIFESTS)
def test_earlier_format_gets_probability_thresholds(format_version, tmp_path):
    shutil.copy(STORED_MANIFESTS[format_version], tmp_path / "manifest.json")
    manifest = read_manifest(tmp_path)
    assert manifest.candidates.tumor_probability == CandidateThresholds().tumor_probability
    assert manifest.refinement_network.name == "outliner"


def test_format_1_size_thresholds_carry_over(tmp_path):
    shutil.copy(STORED_MANIFESTS[1], tmp_path / "manifest.json")
    changes = {"tumor_mm": 12, "possible_mm": 9, "check_outline_dissent": 0.2}
    edit_manifest(tmp_path, lambda stored: stored["judging"].update(changes))
    manifest = read_manifest(tmp_path)
    assert (manifest.candidates.tumor_mm, manifest.candidates.candidate_mm) == (12, 9)
    assert manifest.refinement.check_outline_dissent == 0.2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 5}, "format_version"),
        ({"cleanup": ["polish"]}, "cleanup"),
        ({"judging": {"tumor_mn": 8}}, "tumor_mn"),
    ],
)
def test_invalid_manifest_error_names_the_key(tmp_path, change, cause):
    shutil.copy(STORED_MANIFESTS[1], tmp_path / "manifest.json")
    edit_manifest(tmp_path, lambda stored: stored.update(change))
    with pytest.raises(KidneyTumorSegError, match=cause):
        read_manifest(tmp_path)


def test_bundled_manifest_states_every_threshold():
    stored = json.loads((BUNDLED_MODEL_DIRECTORY / "manifest.json").read_text())
    assert stored == read_manifest(BUNDLED_MODEL_DIRECTORY).model_dump(mode="json")


def test_threshold_change_alters_model_version(tmp_path):
    directory = shutil.copytree(BUNDLED_MODEL_DIRECTORY, tmp_path / "model")
    edit_manifest(directory, lambda stored: stored["kidneys"].update(across_mm=50))
    assert compute_model_version(directory) != compute_model_version("bundled")
