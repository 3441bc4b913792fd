"""Smoothing preserves a mask's volume and position."""

import numpy as np
import pytest

from KidneyTumorSegLib.image.implicit_surface import build_implicit_surface
from KidneyTumorSegLib.image.volume import Volume

AFFINE = np.array([[0, -1, 0, 30], [0.8, 0, 0, -5], [0, 0, 3, 100], [0, 0, 0, 1]])


def compute_volume_and_centroid(mask):
    points_mm = mask.index_to_ras(np.argwhere(mask.array))
    return len(points_mm) * mask.voxel_volume_ml, points_mm.mean(axis=0)


def threshold_surface(surface):
    return surface.field.with_array(surface.field.array > surface.level)


@pytest.mark.parametrize("sigma_mm", [None, 2.0, np.array([1, 1, 1.8])])
def test_smoothing_preserves_volume_and_centroid(sigma_mm):
    mask = Volume(np.ones((12, 8, 3), bool), AFFINE)
    surface = build_implicit_surface(mask, 0.5, sigma_mm)
    volume_ml, centroid_mm = compute_volume_and_centroid(threshold_surface(surface))
    expected_ml, expected_mm = compute_volume_and_centroid(mask)
    assert volume_ml == pytest.approx(expected_ml, rel=0.01)
    assert centroid_mm == pytest.approx(expected_mm, abs=0.05)


@pytest.mark.parametrize(("closing_radius_mm", "is_filled"), [(0, False), (6, True)])
def test_closing_fills_a_narrow_cleft(closing_radius_mm, is_filled):
    mask = Volume(np.ones((30, 30, 30), bool), np.eye(4))
    mask.array[12:18, 8:] = False
    interior = threshold_surface(build_implicit_surface(mask, 1, None, closing_radius_mm))
    assert interior.array[tuple(interior.ras_to_index((15, 18, 15)).astype(int))] == is_filled
