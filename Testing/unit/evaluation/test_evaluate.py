"""The `evaluate` command, on the validation slabs and on masks with known errors."""

import csv
import json

import numpy as np
import pytest
from helpers.scans import save_nifti

from KidneyTumorSegLib import Volume


def test_bundled_model_dice_on_validation_slabs(command, data):
    process = command("evaluate", data / "slabs", "--cases", data / "validation.txt", "--json")
    scores = json.loads(process.stdout)
    assert len(scores["cases"]) == 36
    assert scores["mean"]["kidney_and_tumor_dice"] >= 0.965
    assert scores["mean"]["tumor_dice"] >= 0.82
    assert list(scores["members"]) == ["K/T axial", "KT/T axial"]


def test_metrics_of_predictions_with_known_errors(command, tmp_path):
    # The origin is shifted, because a scan with an identity affine is rejected.
    affine = np.eye(4) + np.outer([-20.5, 10.5, 300, 0], [0, 0, 0, 1])
    truth = Volume(np.zeros((100, 60, 60), np.uint8), affine)
    truth.array[5:95, 5:55, 5:55] = 1
    predicted = truth.with_array(truth.array.copy())
    truth.array[10:51, 10:41, 10:20] = 2  # 40 x 30 mm between centers: 50 mm across
    predicted.array[10:31, 10:41, 10:20] = 2  # 20 x 30 mm: 36.1 mm across
    truth.array[70:85, 10:25, 40:50] = 2  # missed
    predicted.array[70:85, 35:50, 40:50] = 2  # false
    for case, mask in [("exact", truth), ("wrong", predicted)]:
        save_nifti(
            truth.with_array(truth.array * np.int16(99) - 100), tmp_path / case / "imaging.nii.gz"
        )
        save_nifti(truth, tmp_path / case / "segmentation.nii.gz")
        save_nifti(mask, tmp_path / "masks" / f"{case}.nii.gz")
    arguments = ["evaluate", tmp_path, "--predictions", tmp_path / "masks"]

    scores = json.loads(command(*arguments, "--json").stdout)
    exact, wrong = scores["cases"]
    assert exact["tumor_dice"] == exact["masses_surface_dice"] == 1
    tumor_dice = 2 * 21 * 310 / ((41 + 21) * 310 + 2 * 2250)
    assert wrong["tumor_dice"] == pytest.approx(tumor_dice)
    assert 0.2 < wrong["tumor_surface_dice"] < 0.7
    assert (wrong["true_tumors"], wrong["found_tumors"], wrong["false_tumors"]) == (2, 1, 1)
    assert wrong["size_error_mm"] == pytest.approx(13.9, abs=0.3)
    assert wrong["same_t_category"] is False
    assert scores["standard_deviation"]["tumor_dice"] == pytest.approx((1 - tumor_dice) / 2)

    printed = command(*arguments, "-o", tmp_path / "out").stdout
    assert f"{(1 + tumor_dice) / 2:.3f}, {(1 - tumor_dice) / 2:.3f}" in printed
    with (tmp_path / "out" / "cases.csv").open(encoding="utf-8-sig") as file:
        assert [row["false_tumors"] for row in csv.DictReader(file)] == ["0", "1"]
    assert (tmp_path / "out" / "worst_cases.png").exists()

    (tmp_path / "masks" / "wrong.nii.gz").unlink()
    missing = command(*arguments)
    assert missing.returncode == 1 and "wrong.nii.gz" in missing.stderr
