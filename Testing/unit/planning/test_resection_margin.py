"""Margin volume, remaining parenchyma, contact area and distances to other segments."""

import math

import numpy as np
import pytest
from helpers.shapes import (
    BOTH_KIDNEYS,
    GRID_ORIENTATIONS,
    draw_kidneys_with_tumor,
    draw_mask,
    make_ellipsoid,
)

from KidneyTumorSegLib import InputError, plan, resection

GRID_CORNERS = ((-48, -48, -48), (48, 48, 48))


def compute_sphere_volume_ml(radius_mm):
    return 4 / 3 * math.pi * radius_mm**3 / 1000


@pytest.fixture(
    scope="module",
    params=[(axes, slice_mm) for axes in GRID_ORIENTATIONS for slice_mm in (0.5, 1, 3, 5)],
    ids=str,
)
def endophytic_sphere(request):
    """Measurements of a tumor of radius 20 mm inside a kidney of radius 40 mm, on each grid."""
    axes, slice_mm = request.param
    shapes = [(make_ellipsoid((0, 0, 0), 40), 1), (make_ellipsoid((1, 2, 3), 20), 2)]
    return plan(draw_mask(shapes, *GRID_CORNERS, (1, 1, slice_mm), axes), margin_mm=5)


@pytest.fixture(scope="module")
def two_tumor_mask():
    tumors = [(make_ellipsoid((-85, 0, z), 6), 2) for z in (-8, 8)]
    return draw_mask([*BOTH_KIDNEYS, *tumors], axes="coronal")


@pytest.fixture(scope="module")
def two_tumor_resection(two_tumor_mask):
    return resection(two_tumor_mask, 5)


@pytest.fixture(scope="module")
def segment_distances():
    aorta = make_ellipsoid((-95, 35, 0), (8, 8, 500))
    segments = {
        "aorta": draw_mask([(aorta, 1)], spacing=(1, 1, 2.5), axes="flipped"),
        "enclosing": draw_mask([(make_ellipsoid((-95, 0, 0), 30), 5)], spacing=(2, 2, 2)),
        "enclosed": draw_mask([(make_ellipsoid((-95, 0, 0), 3), 1)], spacing=(2, 2, 2)),
        "empty": draw_mask([], spacing=(5, 5, 5)),
    }
    (tumor,) = plan(draw_kidneys_with_tumor((-95, 0, 0), 10), others=segments).tumors
    return {distance.name: distance for distance in tumor.distances}


def test_margin_volume_matches_spherical_shell(endophytic_sphere):
    (tumor,), (kidney,) = endophytic_sphere.tumors, endophytic_sphere.kidneys
    resected_ml = compute_sphere_volume_ml(25)
    assert tumor.volume_ml + tumor.margin_parenchyma_ml == pytest.approx(resected_ml, rel=0.02)
    assert kidney.remaining_ml == pytest.approx(
        compute_sphere_volume_ml(40) - resected_ml, rel=0.02
    )


def test_contact_area_of_endophytic_sphere_is_its_surface_area(endophytic_sphere):
    (tumor,) = endophytic_sphere.tumors
    assert tumor.contact_area_cm2 == pytest.approx(4 * math.pi * 2**2, rel=0.05)


@pytest.mark.parametrize("slice_mm", [1, 5])
def test_contact_area_of_half_exophytic_sphere_is_a_hemisphere(slice_mm):
    def is_in_hemisphere(x, y, z):
        return make_ellipsoid((0, 0, 0), 40)(x, y, z) & (x < 0)

    shapes = [(is_in_hemisphere, 1), (make_ellipsoid((0, 0, 0), 20), 2)]
    (tumor,) = plan(draw_mask(shapes, *GRID_CORNERS, (1, 1, slice_mm))).tumors
    assert tumor.contact_area_cm2 == pytest.approx(2 * math.pi * 2**2, rel=0.05)


def test_margin_mask_is_on_input_grid(two_tumor_mask, two_tumor_resection):
    margin = two_tumor_resection.margin.array
    assert (two_tumor_mask.array[margin] == 1).all()
    centroid = two_tumor_mask.index_to_ras(np.argwhere(margin)).mean(axis=0)
    assert centroid == pytest.approx((-85, 0, 0), abs=0.5)


def test_overlapping_margins_are_subtracted_once(two_tumor_mask, two_tumor_resection):
    removed_ml = two_tumor_resection.margin.array.sum() * two_tumor_mask.voxel_volume_ml
    assert removed_ml < sum(two_tumor_resection.margins_ml) - 0.3
    kidney = plan(two_tumor_mask).kidneys[0]
    assert kidney.remaining_ml == pytest.approx(kidney.volume_ml - removed_ml, abs=0.01)
    assert kidney.remaining_share == two_tumor_resection.remainders[0].fraction


def test_zero_margin_removes_no_parenchyma(two_tumor_mask):
    assert not resection(two_tumor_mask, 0).margin.array.any()


@pytest.mark.parametrize("margin_mm", [-1, 51, math.nan])
def test_out_of_range_margin_is_rejected(margin_mm):
    with pytest.raises(InputError, match="margin"):
        plan(draw_kidneys_with_tumor((-95, 0, 0), 10, spacing=(3, 3, 3)), margin_mm=margin_mm)


def test_distance_to_segment_on_different_grid(segment_distances):
    distance = segment_distances["aorta"]
    assert distance.distance_mm == pytest.approx(17, abs=1)
    assert math.dist(*distance.ends_ras_mm) == pytest.approx(distance.distance_mm, abs=0.1)


@pytest.mark.parametrize("name", ["enclosing", "enclosed"])
def test_distance_to_overlapping_segment_is_zero(segment_distances, name):
    assert segment_distances[name].distance_mm == 0


def test_distance_to_empty_segment_is_none(segment_distances):
    assert segment_distances["empty"].distance_mm is None
