"""Real training on the phantom, for a few steps."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers.scans import save_nifti

from KidneyTumorSegLib import InputError, KidneyTumorSegError, read_mask, read_scan, segment
from KidneyTumorSegLib.models.manifest import BUNDLED_MODEL_DIRECTORY, read_manifest
from KidneyTumorSegLib.networks.device import choose_device
from KidneyTumorSegLib.networks.weight_files import read_weight_file
from KidneyTumorSegLib.training.preparation import TrainingData, read_slice_cache
from KidneyTumorSegLib.training.recipe import RECIPES
from KidneyTumorSegLib.training.train import train_model

QUICK = replace(RECIPES["bundled"], steps=4, epoch_steps=2, batch_size=4, pretrained=False)
QUICK_PAPER = replace(
    RECIPES["paper"].with_network_size(4, 64), steps=40, epoch_steps=10, learning_rate=3e-3
)


def run_training(dataset, recipe, interrupt_at=None, only_member=None, cache_only=False, **data):
    """Train into `model` beside `dataset`, and return the reported (network name, step) pairs."""
    steps = []

    def record_step(stage, fraction):
        if stage.startswith("Training"):
            steps.append((stage.split()[1], round(fraction * recipe.steps)))
            if steps[-1] == interrupt_at:
                raise KeyboardInterrupt

    data = {"datasets": [dataset], "validation_list": dataset.parent / "held_out.txt"} | data
    model_directory = dataset.parent / "model"
    train_model(
        TrainingData(**data), model_directory, recipe, only_member, "auto", record_step, cache_only
    )
    return steps


def test_interrupted_training_resumes_from_cache_alone(dataset, small_scan, tmp_path, monkeypatch):
    choose_device()
    monkeypatch.setattr("KidneyTumorSegLib.training.patch_loop.CHECKPOINT_INTERVAL_S", 0)
    recipe = QUICK.with_members(QUICK.manifest.members[:1])
    run_training(dataset, recipe, only_member="k_t", cache_only=True)
    shutil.rmtree(dataset)
    with pytest.raises(KeyboardInterrupt):
        run_training(dataset, recipe, ("k_t", 2), "k_t", datasets=[])
    assert run_training(dataset, recipe, only_member="k_t", datasets=[]) == [("k_t", 4)]
    result = segment(small_scan, tmp_path / "model", outlines_only=True)
    assert "int8" in result.device and result.labels.shape == small_scan.array.shape


def test_cache_holds_pseudo_labels_but_no_validation_patient(dataset, small_scan, tmp_path):
    right_kidney = small_scan.crop((slice(14, 32), slice(0, 99), slice(0, 99)))
    spine = small_scan.crop((slice(0, 9), slice(0, 99), slice(100, 160)))
    run_training(
        dataset,
        QUICK.with_member_for_view("coronal"),
        cache_only=True,
        tumor_free_scans=[save_nifti(right_kidney, tmp_path / "a.nii")],
        kidney_free_scans=[save_nifti(spine, tmp_path / "b.nii")],
    )
    work_directory = tmp_path / "model" / "training"
    patients = json.loads((work_directory / "cache" / "axial" / "index.json").read_text())
    assert list(patients.values()) == ["case_00002", "case_00003", "a", "b"]
    scans = read_slice_cache("coronal", work_directory, print)
    assert [np.mean(scan.labels == 1) > 0.05 for scan in scans[2:]] == [True, False]
    assert {scan.pixel_mm for scan in scans} == {1.5}


def test_resuming_with_another_split_is_rejected(dataset):
    run_training(dataset, QUICK, cache_only=True)
    (dataset.parent / "held_out.txt").write_text("case_00002\n")
    with pytest.raises(InputError, match="begun with other data"):
        run_training(dataset, QUICK)


def test_vessel_network_requires_vessel_labels(dataset):
    with pytest.raises(InputError, match="no training case has vessel labels"):
        run_training(dataset, QUICK, only_member="vessels")


def test_vessel_network_is_trained_from_case_labels(dataset, tmp_path):
    labels = read_mask(dataset / "case_00002" / "segmentation.nii.gz")
    save_nifti(labels, dataset / "case_00002" / "vessels.nii.gz")
    assert run_training(dataset, QUICK, only_member="vessels")[-1] == ("vessels", 4)
    assert (
        tmp_path / "model" / read_manifest(tmp_path / "model").vessel_network.graph_name
    ).exists()


@pytest.fixture
def slice_batch(small_scan):
    slices = (small_scan.array[14:22, :96, 130:258].clip(-79, 304) + 79) / np.float32(383)
    indices = (np.arange(8)[:, None] + [-1, 0, 1]).clip(0, 7)
    inputs = np.pad(slices[indices].transpose(0, 2, 3, 1), [(0, 0)] * 3 + [(0, 3)])
    return inputs, indices[:, [0, 2]].astype(np.int32)


def test_folding_batch_norm_preserves_logits(slice_batch, tmp_path):
    choose_device()
    from KidneyTumorSegLib.networks.resnet_unet import build_resnet_unet
    from KidneyTumorSegLib.networks.weights import load_weights, save_weights

    member, batch = QUICK.manifest.members[0], [slice_batch[0][:, :32, :48], slice_batch[1]]
    trained, folded = build_resnet_unet(member, for_training=True), build_resnet_unet(member)
    trained.get_layer("stage2_mix_norm").gamma.assign(np.ones(128))
    for _ in range(20):
        trained(batch, training=True)
    expected = np.asarray(trained(batch))
    assert np.std(expected) > 0.1
    for quantize, tolerance in [(False, 1e-3), (True, 0.05 * np.ptp(expected))]:
        save_weights(trained, tmp_path / "weights", quantize)
        load_weights(folded, read_weight_file(tmp_path / "weights"))
        np.testing.assert_allclose(folded(batch[0]), expected, atol=tolerance)


def test_warm_start_preserves_logits(slice_batch):
    choose_device()
    from KidneyTumorSegLib.networks.resnet_unet import build_resnet_unet
    from KidneyTumorSegLib.networks.weights import load_weights
    from KidneyTumorSegLib.training.warm_start import load_trained_weights

    stored_member, member = (
        read_manifest(BUNDLED_MODEL_DIRECTORY).members[1],
        QUICK.manifest.members[1],
    )
    path = BUNDLED_MODEL_DIRECTORY / stored_member.weights_name
    unfolded, folded = (
        build_resnet_unet(member, for_training=True),
        build_resnet_unet(stored_member),
    )
    load_weights(folded, read_weight_file(path))
    load_trained_weights(unfolded, member, path, *slice_batch)
    expected = np.asarray(folded(slice_batch[0][..., : stored_member.input_channel_count]))
    assert np.ptp(expected) > 10
    for training in (False, True):
        np.testing.assert_allclose(
            unfolded(list(slice_batch), training=training), expected, atol=0.1
        )


def test_paper_recipe_resumes_with_decreasing_loss(dataset, small_scan, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run_training(dataset, QUICK_PAPER, interrupt_at=("k_t", 25))
    assert run_training(dataset, QUICK_PAPER)[0] == ("k_t", 21)
    epochs = json.loads((tmp_path / "model" / "training" / "k_t.seed0.json").read_text())
    assert [epoch["step"] for epoch in epochs] == [10, 20, 30, 40]
    assert epochs[-1]["loss"] < 0.7 * epochs[0]["loss"]
    assert (tmp_path / "model" / "kt_t.curves.png").exists()
    result = segment(small_scan, tmp_path / "model", cleanup=False)
    assert result.record.provenance.model.startswith("model ")


def test_scan_with_kidney_hu_below_intensity_window_is_excluded(dataset):
    for number in (2, 3):
        path = dataset / f"case_{number:05}" / "imaging.nii.gz"
        scan = read_scan(path)
        save_nifti(scan.with_array(np.where(scan.array > -100, -100, scan.array)), path)
    stages = []
    with pytest.raises(InputError, match="no training case holds a tumor"):
        held_out = dataset.parent / "held_out.txt"
        train_model(
            TrainingData([dataset], held_out),
            dataset.parent / "m",
            QUICK,
            progress=lambda *a: stages.append(a),
        )
    assert any(stage.startswith("Leaving out case_00003") for stage, _ in stages)


def test_stalled_seed_is_replaced(dataset, monkeypatch):
    choose_device()
    monkeypatch.setattr("KidneyTumorSegLib.training.paper_loop.MAX_SEED_COUNT", 2)
    with pytest.raises(KidneyTumorSegError, match="none of 2 seeds"):
        run_training(dataset, replace(QUICK_PAPER, epoch_steps=1, learning_rate=1e-12))
    logs = sorted((dataset.parent / "model" / "training").glob("k_t.seed*.json"))
    assert [len(json.loads(log.read_text())) for log in logs] == [8, 8]


def test_invalid_start_is_rejected_before_any_work(dataset):
    with pytest.raises(InputError, match="needs --validation"):
        train_model(
            TrainingData([dataset]),
            dataset.parent / "model",
            replace(QUICK, start_from=BUNDLED_MODEL_DIRECTORY),
        )
    with pytest.raises(InputError, match="not a member"):
        run_training(dataset, QUICK, only_member="outliner")
    with pytest.raises(KidneyTumorSegError, match="not a model directory"):
        run_training(dataset, replace(QUICK, start_from=dataset))
    with pytest.raises(KidneyTumorSegError, match="only the bundled kind"):
        run_training(dataset, replace(QUICK_PAPER, start_from=BUNDLED_MODEL_DIRECTORY))
    assert not (dataset.parent / "model").exists()


def test_missing_or_mismatched_labels_are_rejected_before_any_work(dataset):
    path = dataset / "case_00003" / "segmentation.nii.gz"
    labels = read_mask(path)
    save_nifti(labels.with_array(labels.array[1:]), path)
    with pytest.raises(InputError, match=r"case_00003.*does not lie on the grid"):
        run_training(dataset, QUICK)
    path.unlink()
    with pytest.raises(InputError, match="case_00003: has no segmentation"):
        run_training(dataset, QUICK)
    assert not (dataset.parent / "model").exists()
