"""The published ensemble, on checkpoints with seeded weights in the authors' format."""

import lzma

import numpy as np
import pytest
from helpers.http_server import serve_files
from helpers.scans import ALL_48_ORIENTATIONS

from KidneyTumorSegLib import InputError, read_scan, segment
from KidneyTumorSegLib.image.boxes import get_full_box
from KidneyTumorSegLib.image.orientation import to_canonical
from KidneyTumorSegLib.inference.member_prediction import predict_member
from KidneyTumorSegLib.inference.network_grid import NetworkGrid
from KidneyTumorSegLib.inference.square_matrix import resize_from_matrix, resize_to_matrix
from KidneyTumorSegLib.inference.voting import threshold_probabilities
from KidneyTumorSegLib.models import paper
from KidneyTumorSegLib.models.loading import load_model
from KidneyTumorSegLib.networks.device import FLOAT32_VARIABLE
from KidneyTumorSegLib.utils.download import DownloadError


@pytest.fixture(scope="module")
def checkpoints(data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("checkpoints")
    for name in ("k_t", "kt_t"):
        packed = (data.parent / "reference" / f"seeded_{name}.h5.xz").read_bytes()
        (directory / f"{name}.h5").write_bytes(lzma.decompress(packed))
    return directory / "k_t.h5", directory / "kt_t.h5"


@pytest.fixture(scope="module")
def directory(command, checkpoints, tmp_path_factory):
    directory = tmp_path_factory.mktemp("models") / "paper"
    process = command("import-weights", *checkpoints, "-o", directory)
    assert process.returncode == 0, process.stderr
    return directory


@pytest.fixture(scope="module")
def reference(data):
    return np.load(data.parent / "reference" / "network.npz")


@pytest.fixture(scope="module")
def four_slices(whole_scan, reference):
    scan = read_scan(whole_scan)
    return scan.with_array(scan.array[reference["slice_indices"]])


def test_member_probabilities_match_reference(directory, four_slices, reference, monkeypatch):
    monkeypatch.setenv(FLOAT32_VARIABLE, "1")
    model = load_model(directory)
    for member in model.manifest.members:
        first_slice = (slice(0, 1), *get_full_box(four_slices.array)[1:])
        grid = NetworkGrid.from_box(four_slices, first_slice, member, 0.25)
        probabilities = predict_member(grid, model.networks[member.name])[:, 0]
        assert np.abs(probabilities[:2].transpose(1, 2, 0) - reference[member.name]).max() < 1e-3
        labels = threshold_probabilities(probabilities, model.manifest.thresholds)
        assert np.mean(labels == reference[f"labels_{member.name}"][0]) >= 0.9999


@pytest.mark.parametrize(("float32", "agreement"), [("1", 0.9999), ("", 0.99)])
def test_vote_matches_reference_from_another_orientation(
    directory, four_slices, reference, monkeypatch, float32, agreement
):
    monkeypatch.setenv(FLOAT32_VARIABLE, float32)
    result = segment(ALL_48_ORIENTATIONS[45].apply(four_slices), directory, cleanup=False)
    assert np.mean(to_canonical(result.mask).array == reference["vote"]) >= agreement


def test_square_matrix_resize_round_trip():
    rows, columns = np.indices((60, 100))
    blob = np.exp(-((rows - 20) ** 2 + (columns - 70) ** 2) / 80, dtype=np.float32)[None]
    assert resize_to_matrix(blob, 64).shape == (1, 64, 64)
    np.testing.assert_allclose(
        resize_from_matrix(resize_to_matrix(blob, 64), 60, 100), blob, atol=0.03
    )


def test_invalid_checkpoint_is_rejected(checkpoints, tmp_path):
    import h5py

    (tmp_path / "text.h5").write_text("weights")
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file.attrs["layer_names"] = ["dense"]
        file.create_group("dense").attrs["weight_names"] = ["kernel"]
        file["dense/kernel"] = np.zeros(3)
    for name, cause in [("text.h5", "not a Keras 2"), ("other.h5", "its layers differ")]:
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            paper.import_weights(checkpoints[0], tmp_path / name, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_first_use_download_resumes_and_verifies_hash(
    checkpoints, four_slices, tmp_path, monkeypatch
):
    monkeypatch.setattr(paper, "get_paper_cache_directory", lambda: tmp_path / "cache")
    monkeypatch.setattr(
        paper, "BLOB_SHA1", {p.name: paper.compute_git_blob_sha1(p) for p in checkpoints}
    )
    with serve_files(
        {"/k_t.h5": checkpoints[0].read_bytes(), "/kt_t.h5": b"a login page"}
    ) as server:
        monkeypatch.setattr(paper, "WEIGHTS_URL", server.url)
        server.cut_next = True
        with pytest.raises(DownloadError, match="cut off"):
            load_model("paper")
        with pytest.raises(DownloadError, match="wrong hash"):
            load_model("paper")
        server.files["/kt_t.h5"] = checkpoints[1].read_bytes()
        stages = set()
        load_model("paper", progress=lambda stage, fraction: stages.add(stage))
    assert stages == {"Downloading kt_t.h5"}
    result = segment(four_slices.crop((slice(0, 3), slice(0, 512), slice(0, 512))), "paper")
    assert "hull_enlarges_tumors" in [warning.code for warning in result.measurements.warnings]


def test_blob_hash_equals_git_hash(tmp_path):
    (tmp_path / "file").write_bytes(b"hello\n")
    assert (
        paper.compute_git_blob_sha1(tmp_path / "file") == "ce013625030ba8dba906f756967f9e9ca394464a"
    )
