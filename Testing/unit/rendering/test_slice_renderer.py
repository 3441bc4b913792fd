"""Masks and CT values appear at the pixels that their RAS coordinates give."""

import numpy as np
import pytest
from helpers.rendered_images import find_color_pixels
from scipy.spatial.transform import Rotation

from KidneyTumorSegLib import Volume
from KidneyTumorSegLib.rendering.slice_renderer import AXIAL, CORONAL, SAGITTAL, SliceRenderer

# 2 pixels per millimeter.
WIDTH_MM, SIZE_PX = 200, (400, 300)
SPHERE_CENTER_MM, SPHERE_RADIUS_MM = np.array([30, 20, -10]), 10
# The sphere is to the patient's right, anterior and inferior.
EXPECTED_CENTERS_PX = [(AXIAL, (140, 110)), (CORONAL, (140, 170)), (SAGITTAL, (160, 170))]


@pytest.fixture(scope="module")
def sphere():
    """A mask that tightly encloses the sphere, on an oblique grid."""
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", (20, 35, 110), degrees=True).as_matrix() / 2
    affine[:3, 3] = SPHERE_CENTER_MM - affine[:3, :3] @ (20, 20, 20)
    return Volume(np.linalg.norm(np.indices((41, 41, 41)) - 20, axis=0) <= 20, affine)


def create_renderer(plane, origin_mm=SPHERE_CENTER_MM):
    return SliceRenderer(plane, plane.project_point((0, 0, 0), origin_mm), WIDTH_MM, SIZE_PX)


def assert_disk_at(renderer, color, center_px):
    # The bottom rows contain the scale bar.
    pixels = np.asarray(renderer.to_image(show_orientation=False), float)[:-50]
    matches = find_color_pixels(pixels, color, min_brightness=130)
    assert matches.mean(axis=0) + 0.5 == pytest.approx(center_px, abs=0.6)
    assert np.ptp(matches, axis=0) == pytest.approx(4 * SPHERE_RADIUS_MM, abs=2.5)


@pytest.mark.parametrize(("plane", "center_px"), EXPECTED_CENTERS_PX)
@pytest.mark.parametrize("opacity", [0, 1])
def test_mask_is_drawn_at_its_position_and_size(sphere, plane, center_px, opacity):
    renderer = create_renderer(plane)
    renderer.draw_mask(sphere, (1, 0, 0), opacity)
    assert_disk_at(renderer, (1, 0, 0), center_px)


@pytest.mark.parametrize(("plane", "center_px"), EXPECTED_CENTERS_PX)
def test_ct_is_drawn_at_its_position_and_size(sphere, plane, center_px):
    renderer = create_renderer(plane)
    renderer.draw_ct(sphere.with_array(np.where(sphere.array, 240, -160).astype(np.int16)))
    assert_disk_at(renderer, (1, 1, 1), center_px)


@pytest.mark.parametrize("center_mm", [(0, 0, 5), (500, 0, -10)], ids=["above", "beside"])
def test_mask_outside_the_view_draws_nothing(sphere, center_mm):
    renderer, empty = (SliceRenderer(AXIAL, center_mm, WIDTH_MM, SIZE_PX) for _ in range(2))
    renderer.draw_mask(sphere, (1, 0, 0), 1, "1")
    assert renderer.to_jpeg() == empty.to_jpeg()
