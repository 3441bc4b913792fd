"""The optimized array operations give the same results as scipy.ndimage and numpy."""

import itertools

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from KidneyTumorSegLib import Volume
from KidneyTumorSegLib.image import memory_order
from KidneyTumorSegLib.image.grid_resampling import (
    resample_above_threshold,
    resample_labels_to_grid,
    resample_to_grid,
)
from KidneyTumorSegLib.image.morphology import (
    apply_binary_opening,
    compute_squared_distance_map,
    dilate_mask,
    erode_mask,
)


def iter_memory_layouts(array):
    """Yield copies of `array` with every axis order in memory, and one with a negative stride."""
    for order in itertools.permutations(range(3)):
        yield array.transpose(order).copy().transpose(np.argsort(order))
    yield array[::-1].copy("F")[::-1]


def iter_resampling_cases():
    """Yield a random volume in each memory layout, with a random axis-aligned grid."""
    rng = np.random.default_rng(0)
    for array in iter_memory_layouts(rng.integers(1, 999, (9, 14, 11), np.int16)):
        affine = np.diag([*rng.uniform(0.4, 2, 3), 1]).round(3)
        affine[:3, 3] = rng.uniform(-2, 2, 3).round(3)
        yield Volume(array, np.eye(4)), Volume(np.empty((13, 12, 10)), affine)


@pytest.fixture(params=[(12, 30, 25), (2, 3, 40)], ids=str)
def mask(request):
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=request.param), 3)
    return field > np.percentile(field, 55)


def test_dilation_matches_ndimage(mask):
    assert (dilate_mask(mask, (1, 0, 3)) == ndimage.maximum_filter(mask, (3, 1, 7))).all()


def test_erosion_matches_ndimage(mask):
    assert (erode_mask(mask) == ndimage.binary_erosion(mask)).all()


def test_opening_with_box_matches_ndimage(mask):
    expected = ndimage.binary_opening(mask, np.ones((1, 5, 5)))
    assert (apply_binary_opening(mask, (0, 2, 2)) == expected).all()


def test_opening_with_disk_matches_ndimage(mask):
    disk = np.hypot(*np.ogrid[-4:5, -4:5]) <= 4.5
    expected = ndimage.binary_opening(mask, disk[None])
    assert (apply_binary_opening(mask, (0, 4, 4), 4.5) == expected).all()


def test_squared_distance_map_matches_ndimage_within_radius(mask):
    expected = np.rint(ndimage.distance_transform_edt(~mask) ** 2).clip(max=17)
    assert (compute_squared_distance_map(mask, (4, 4, 4)).clip(max=17) == expected).all()


def test_linear_resampling_matches_ndimage_in_every_memory_layout():
    for volume, grid in iter_resampling_cases():
        expected = ndimage.affine_transform(
            volume.array, grid.affine, 0, grid.array.shape, np.float32, order=1, cval=-1000
        )
        np.testing.assert_allclose(resample_to_grid(volume, grid).array, expected, atol=1)


def test_label_resampling_matches_ndimage_in_every_memory_layout():
    for volume, grid in iter_resampling_cases():
        expected = ndimage.affine_transform(
            volume.array, grid.affine, 0, grid.array.shape, order=0, mode="grid-constant"
        )
        assert (resample_labels_to_grid(volume, grid).array == expected).all()


def test_thresholded_resampling_matches_full_resampling_above_threshold():
    rng, grid = np.random.default_rng(0), Volume(np.empty((30, 30, 30)), np.eye(4))
    for rotation in Rotation.from_rotvec(rng.uniform(-0.3, 0.3, (6, 3))).as_matrix():
        volume = Volume(1000 * (rng.random((12, 40, 40)) < 0.003), np.diag([3, 0.8, 1.4, 1]))
        transform = np.eye(4)
        transform[:3, :3] = rotation
        expected = resample_to_grid(volume, grid, transform).array.clip(1)
        assert expected.max() > 1
        actual = resample_above_threshold(volume, grid, transform, 1).array.clip(1)
        np.testing.assert_allclose(actual, expected, atol=0.01)


def test_chunks_concatenate_to_fortran_order_bytes(monkeypatch):
    monkeypatch.setattr(memory_order, "WRITE_CHUNK_BYTES", 300)
    original = np.zeros((6, 7, 11), np.int16)
    original[1:4, 2:7, 2:8] = np.arange(90).reshape(3, 5, 6)
    for array in (*iter_memory_layouts(original), original * 0):
        chunks = memory_order.iter_fortran_chunks(array)
        assert b"".join(chunk.tobytes() for chunk in chunks) == array.tobytes("F")
