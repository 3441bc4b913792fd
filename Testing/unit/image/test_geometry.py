"""Affine geometry, reorientation, bounding boxes and resampling along the array axes."""

from itertools import product

import numpy as np
import pytest
from helpers.scans import ALL_48_ORIENTATIONS, assert_same_in_patient_space

from KidneyTumorSegLib import Volume
from KidneyTumorSegLib.image.axis_resampling import AxisSampling, resample_axes
from KidneyTumorSegLib.image.boxes import find_bounding_box, merge_overlapping_boxes
from KidneyTumorSegLib.image.geometry import apply_affine, get_box_corners, ras_to_lps
from KidneyTumorSegLib.image.grid_resampling import get_corners_ras_mm
from KidneyTumorSegLib.image.orientation import Reorientation, to_canonical

AFFINE = np.array([[0.7, 0, 0, 5], [0, 0.9, 0, -20], [0, 0, 3, 100], [0, 0, 0, 1]])
VOLUME = Volume(np.arange(60).reshape(3, 4, 5), AFFINE)


def test_apply_affine_rotates_before_translating():
    affine = np.array([[0, -1, 0, 10], [1, 0, 0, 20], [0, 0, 2, 30], [0, 0, 0, 1]])
    assert apply_affine([[1, 2, 3]], affine).tolist() == [[8, 21, 36]]


def test_box_corners_are_all_combinations_of_bounds():
    expected = list(product((1, 4), (2, 5), (3, 6)))
    np.testing.assert_array_equal(get_box_corners((1, 2, 3), (4, 5, 6)), expected)


def test_half_voxel_padding_gives_outer_corners_of_grid():
    corners_mm = get_corners_ras_mm(VOLUME, 0.5)
    np.testing.assert_allclose(corners_mm[[0, -1]], [[4.65, -20.45, 98.5], [6.75, -16.85, 113.5]])


def test_ras_to_lps_negates_first_two_coordinates():
    assert ras_to_lps([[1, 2, 3]]).tolist() == [[-1, -2, 3]]


@pytest.mark.parametrize("reorientation", ALL_48_ORIENTATIONS)
def test_reorientation_preserves_patient_coordinates(reorientation):
    reoriented = reorientation.apply(VOLUME)
    np.testing.assert_allclose(
        reoriented.index_to_ras(np.argwhere(reoriented.array == 17)),
        VOLUME.index_to_ras(np.argwhere(VOLUME.array == 17)),
    )
    assert_same_in_patient_space(reoriented, VOLUME)


def test_inverse_reorientation_restores_original_axis_order():
    for reorientation in ALL_48_ORIENTATIONS:
        volume = reorientation.apply(VOLUME)
        restored = Reorientation.from_volume(volume).apply_inverse(to_canonical(volume).array)
        np.testing.assert_array_equal(restored, volume.array)


def test_canonical_axes_point_inferior_posterior_left():
    volume = to_canonical(Volume(np.zeros((3, 4, 5)), np.eye(4)))
    directions = volume.index_to_ras(np.eye(3)) - volume.index_to_ras([0, 0, 0])
    assert directions.tolist() == [[0, 0, -1], [0, -1, 0], [-1, 0, 0]]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("step", [0.4, 1.0, 2.0, 3.0])
def test_resampling_preserves_linear_gradient(order, step):
    z, y, x = np.indices((30, 34, 38))
    gradient = np.array(100 * z + 10 * y + x, np.int16, order=order)
    axes = [AxisSampling.from_range(slice(8, 20 + axis), step) for axis in range(3)]
    z, y, x = np.ix_(*(axis.positions for axis in axes))
    np.testing.assert_allclose(resample_axes(gradient, axes), 100 * z + 10 * y + x, atol=0.01)


def test_downsampling_does_not_alias():
    stripes = np.broadcast_to(np.arange(40) % 2 * 100, (3, 3, 40))
    axes = [AxisSampling(0, 1, 3), AxisSampling(0, 1, 3), AxisSampling(4, 2, 15)]
    np.testing.assert_allclose(resample_axes(stripes, axes), 50)


def test_window_clips_a_copy_before_interpolation():
    source = np.float32([[[-3024, 100]]])
    axes = [AxisSampling(0, 1, 1), AxisSampling(0, 1, 1), AxisSampling(0.5, 1, 1)]
    assert resample_axes(source, axes, window=(0, 300)).item() == 50
    assert source.min() == -3024


def test_bounding_box_of_empty_mask_is_none():
    assert find_bounding_box(np.zeros((6, 7, 8), bool)) is None


def test_bounding_box_encloses_all_foreground_voxels():
    mask = np.zeros((6, 7, 8), bool, order="F")
    mask[1, 5, 2] = mask[3, 2, 7] = True
    assert find_bounding_box(mask) == (slice(1, 4), slice(2, 6), slice(2, 8))


def test_boxes_are_merged_until_none_overlap():
    first, second = np.s_[0:5, 0:2], np.s_[4:6, 1:9]
    inside_union, disjoint = np.s_[0:1, 7:8], np.s_[8:9, 0:1]
    merged = merge_overlapping_boxes([inside_union, disjoint, first, second])
    assert merged == [np.s_[0:6, 0:9], disjoint]
