"""Training batches from a scan with a known sphere, built on the Keras back end."""

import numpy as np
import pytest
from helpers.scans import create_sphere_mask

from KidneyTumorSegLib import Volume
from KidneyTumorSegLib.networks.device import choose_device
from KidneyTumorSegLib.training.patch_settings import choose_patch_settings
from KidneyTumorSegLib.training.patch_table import INTEGER_COLUMNS, PasteKind
from KidneyTumorSegLib.training.recipe import BUNDLED_MANIFEST
from KidneyTumorSegLib.training.sampler import PatchSampler
from KidneyTumorSegLib.training.scan_cache import (
    make_cached_scan,
    read_cached_scan,
    write_cached_scan,
)
from KidneyTumorSegLib.training.scan_pool import pack_scans

MEMBER = BUNDLED_MANIFEST.members[1]
SLICE_COUNT = 96


@pytest.fixture(scope="module")
def cached_scan():
    affine = np.array([[0, 0, -1.0, 0], [0, -1.0, 0, 0], [-3.0, 0, 0, 0], [0, 0, 0, 1]])
    grid = Volume(np.zeros((24, 110, 110), np.uint8), affine)
    labels = create_sphere_mask(grid, (-50, -55, -36), 32).astype(np.uint8)
    labels[create_sphere_mask(grid, (-80, -55, -36), 12)] = 2
    scan = grid.with_array(np.array([-30, 200, 90], np.int16)[labels])
    return make_cached_scan(scan, grid.with_array(labels), None, False, "axial", 2.5)


@pytest.fixture(scope="module")
def batch(cached_scan):
    choose_device()
    from KidneyTumorSegLib.training.batch_generator import BatchGenerator

    voxels, scans = pack_scans([cached_scan], cached_scan.levels.size)
    settings = choose_patch_settings(MEMBER, is_locator=False)
    generator = BatchGenerator(MEMBER, settings, SLICE_COUNT, len(voxels), seed=0)
    generator.voxels.assign(voxels)
    tables = PatchSampler(scans, settings, np.random.default_rng(2)).draw_batch(SLICE_COUNT)
    columns = dict(zip(INTEGER_COLUMNS, tables[0].T, strict=True))
    return generator.predict_on_batch(tables) | columns


def test_cached_scan_round_trip(cached_scan, tmp_path):
    write_cached_scan(cached_scan, tmp_path / "scan")
    restored = read_cached_scan(tmp_path / "scan")
    np.testing.assert_array_equal(restored.levels, cached_scan.levels)
    assert restored.compute_mean_hu(restored.labels == 2) == pytest.approx(90, abs=3)
    assert (restored.slice_spacing_mm, set(restored.centers)) == (3, set(cached_scan.centers))


def test_targets_stay_aligned_with_augmented_image(batch):
    image, foreground = batch["inputs"][..., 1], batch["targets"][..., 0]
    assert np.median(image[foreground > 0.9]) > np.percentile(image[foreground < 0.1], 95)


def test_neighbor_channels_do_not_cross_runs(batch):
    inputs, previous = batch["inputs"], batch["previous"]
    np.testing.assert_array_equal(batch["run"][previous], batch["run"])
    np.testing.assert_array_equal(inputs[..., 0], inputs[previous, ..., 1])


def test_pasted_tumor_is_labeled(batch):
    runs = np.unique(batch["run"][batch["paste"] == PasteKind.TUMOR])
    assert len(runs)
    assert all(batch["targets"][batch["run"] == run, ..., 1].max() > 0.5 for run in runs)


def test_corrective_click_lies_in_the_largest_error():
    choose_device()
    import keras

    from KidneyTumorSegLib.training.click_simulation import click_deepest_error
    from KidneyTumorSegLib.training.patches import RunRandom

    errors = np.zeros((24, 32, 32), np.float32)
    errors[1::2, 10:22, 12:24] = errors[::2, 2:6, 2:6] = 1
    indices = np.arange(24)[:, None, None]
    table = {
        "run": indices // 2 * 2,
        "z_mm": indices % 2 * np.float32(3),
        "pixel_mm": np.float32(1),
    }
    table = {
        name: keras.ops.convert_to_tensor(column, "int32" if name == "run" else "float32")
        for name, column in table.items()
    }
    random = RunRandom(table["run"], keras.random.SeedGenerator(0))
    clicks = np.argwhere(
        np.asarray(click_deepest_error(keras.ops.array(errors), table, random)) == 0
    )
    assert 6 <= len(clicks) <= 12
    assert (clicks[:, 0] % 2 == 1).all() and (np.abs(clicks[:, 1:] - [15.5, 17.5]) < 4).all()
