"""A tumor with an implausible shape, attenuation or position is never staged without a warning."""

import pytest
from helpers.shapes import (
    BOTH_KIDNEYS,
    create_ct_for_mask,
    draw_mask,
    get_warning_codes,
    make_ellipsoid,
)

from KidneyTumorSegLib import measure

TUMOR = make_ellipsoid((-98, 0, 0), 15)


def draw_tumors(*shapes, slice_mm=3):
    shapes = [*BOTH_KIDNEYS, *((shape, 2) for shape in shapes)]
    return draw_mask(shapes, (-135, -60, -65), (105, 50, 65), (1.2, 1.2, slice_mm))


def make_stroke(center, length_mm, radius_mm):
    return make_ellipsoid(center, (radius_mm, length_mm / 2, radius_mm))


@pytest.mark.parametrize(
    ("shapes", "tumor_hu", "expected"),
    [
        ([TUMOR], 80, ()),
        ([TUMOR, make_ellipsoid((-106, 10, 6), 11)], 10, ()),
        ([make_ellipsoid((-98, 0, 0), (14, 14, 28))], 80, ()),
        ([TUMOR, make_stroke((-104, -16, 0), 28, 3)], 80, ("shape",)),
        ([make_stroke((-101, 0, 0), 21, 2.5)], 80, ("shape",)),
        ([make_ellipsoid((-108, 0, 0), 10.5)], -28, ("attenuation",)),
        ([make_ellipsoid((-98, 0, 0), 19), make_stroke((-98, -18, 0), 20, 3)], 80, ("shape",)),
        ([TUMOR], 600, ("attenuation",)),
        ([make_ellipsoid((0, 30, 0), 10)], 50, ("position",)),
        ([make_stroke((0, 25, 0), 40, 5)], -90, ("shape", "attenuation", "position")),
    ],
)
def test_implausible_aspects_are_reported_with_warning(shapes, tumor_hu, expected):
    mask = draw_tumors(*shapes)
    measurements = measure(mask, create_ct_for_mask(mask, tumor_hu))
    assert measurements.tumors[0].implausible == expected
    assert ("implausible_tumor" in get_warning_codes(measurements)) == bool(expected)


def test_attached_stroke_that_changes_stage_is_reported_without_ct():
    measurements = measure(draw_tumors(TUMOR, make_stroke((-104, -16, 0), 28, 3), slice_mm=1))
    assert measurements.tumors[0].t_category == "T1b"
    assert "a narrow part protrudes" in measurements.warnings[-1].message
