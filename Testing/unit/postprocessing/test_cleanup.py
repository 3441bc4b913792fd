"""The post-processing steps, on known shapes and against the paper's program."""

from typing import get_args

import numpy as np
import pytest

from KidneyTumorSegLib import Volume, read_mask
from KidneyTumorSegLib.image.orientation import to_canonical
from KidneyTumorSegLib.models.manifest import BUNDLED_MODEL_DIRECTORY, CleanupStep, read_manifest
from KidneyTumorSegLib.postprocessing.cleanup import apply_cleanup_steps

MANIFEST = read_manifest(BUNDLED_MODEL_DIRECTORY)


def apply_step(step, labels):
    mask = Volume(labels.astype(np.uint8), np.eye(4))
    apply_cleanup_steps(mask, MANIFEST.model_copy(update={"cleanup": (step,)}))
    return mask.array


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(("gap", "filled"), [(1, True), (2, True), (3, False)])
def test_tumor_gaps_up_to_two_voxels_are_filled(axis, gap, filled):
    labels = np.full((9, 9, 9), 2)
    labels.swapaxes(0, axis)[3 : 3 + gap] = 1
    assert (apply_step("fill_tumor_gaps", labels) == (2 if filled else labels)).all()


@pytest.mark.parametrize("step", get_args(CleanupStep.__value__))
def test_empty_mask_stays_empty(step):
    assert not apply_step(step, np.zeros((4, 4, 4))).any()


@pytest.mark.parametrize("case", range(3))
@pytest.mark.parametrize(
    ("step", "name", "region"),
    [
        ("fill_tumor_hulls", "hull", lambda labels: labels == 2),
        ("drop_single_slices", "single_slice", lambda labels: labels == 2),
        ("keep_five_tumors", "largest_five", lambda labels: labels == 2),
        ("keep_two_kidneys", "two_regions", lambda labels: labels > 0),
    ],
)
def test_paper_step_matches_reference_output(data, case, step, name, region):
    reference = np.load(data.parent / "reference" / "cleanup.npz")
    actual = region(apply_step(step, reference[f"input_{case}"]))
    assert np.count_nonzero(actual != (reference[f"{name}_{case}"] > 0)) == 0


def test_small_stray_component_is_removed_but_divided_kidney_is_kept():
    labels = np.zeros((70, 50, 160))
    labels[5:35, 10:40, 10:40] = labels[38:60, 10:40, 10:40] = 1
    kidney = labels.copy()
    labels[20:30, 20:30, 130:140] = 1
    np.testing.assert_array_equal(apply_step("drop_stray_regions", labels), kidney)
    labels[15:40, 15:40, 125:150] = 1
    np.testing.assert_array_equal(apply_step("drop_stray_regions", labels), labels)


def test_full_sized_pelvic_kidney_is_kept():
    labels = np.zeros((140, 50, 50))
    labels[5:60, 5:45, 5:45] = labels[85:135, 5:45, 5:45] = 1
    np.testing.assert_array_equal(apply_step("drop_stray_regions", labels), labels)


def test_bundled_cleanup_changes_true_masks_under_one_percent(data):
    for path in sorted((data / "masks").glob("*.nii.gz"))[::6]:
        mask = to_canonical(read_mask(path))
        before = np.bincount(mask.array.ravel("K"))
        apply_cleanup_steps(mask, MANIFEST)
        np.testing.assert_allclose(np.bincount(mask.array.ravel("K")), before, rtol=0.01)
