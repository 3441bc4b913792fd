"""Ribs, spine and skin of a generated trunk with analytic distances."""

from functools import cache

import numpy as np
import pytest
from helpers.resection_kidneys import make_tube
from helpers.shapes import BOTH_KIDNEYS, draw_mask, make_ellipsoid

from KidneyTumorSegLib import Case
from KidneyTumorSegLib.image.grid_resampling import get_foreground_points_mm

FAT, BONE = 4, 5
RIB_HEAD_LEVELS_MM = (30, 60, 90)
TUMOR_RADIUS_MM, BODY_RADIUS_MM = 12, 140


@cache
def create_trunk_case(tumor_z_mm, min_x_mm=-150, min_z_mm=-70, max_z_mm=105):
    """A cylindrical trunk on a table. Each rib descends 20 mm, and is level beyond |x| = 80."""
    paths = [
        [
            (10 * side, -55, z),
            (45 * side, -65, z),
            (80 * side, -65, z - 20),
            (122 * side, 0, z - 20),
        ]
        for side in (-1, 1)
        for z in RIB_HEAD_LEVELS_MM
    ]
    tissues = draw_mask(
        [
            (lambda x, y, z: np.hypot(x, y) < BODY_RADIUS_MM, FAT),
            (lambda x, y, z: abs(y + 143) < 2, BONE),
            (lambda x, y, z: np.hypot(x, y + 40) < 22, BONE),
            *((make_tube(path, 5), BONE) for path in paths),
            *((shape, label or FAT) for shape, label in BOTH_KIDNEYS),
            (make_ellipsoid((-92, 0, tumor_z_mm), TUMOR_RADIUS_MM), 2),
        ],
        (min_x_mm, -155, min_z_mm),
        (150, 150, max_z_mm),
        (3, 3, 3),
    )
    ct = tissues.with_array(np.array([-1000, 200, 90, 0, -90, 600], np.int16)[tissues.array])
    return Case(tissues.with_array(tissues.array * (tissues.array < FAT)), ct=ct)


@pytest.mark.parametrize(
    ("tumor_z_mm", "expected"),
    [(25, "between the 11th and 12th ribs"), (-20, "below the 12th rib")],
)
def test_skin_distance_and_rib_level(tumor_z_mm, expected):
    (access,) = create_trunk_case(tumor_z_mm).tumor_access
    assert access.skin_distance_mm == pytest.approx(BODY_RADIUS_MM - 92 - TUMOR_RADIUS_MM, abs=3)
    assert access.above_rib_12_mm == pytest.approx(tumor_z_mm - 10, abs=2)
    assert access.above_rib_11_mm == pytest.approx(tumor_z_mm - 40, abs=2)
    assert access.rib_level.endswith(expected)


def test_masks_exclude_table_and_kidneys():
    context = create_trunk_case(25).body_context
    assert len(context.traced_ribs) == 6
    skin_mm, spine_mm, ribs_mm = map(
        get_foreground_points_mm, (context.skin, context.spine, context.ribs)
    )
    assert np.hypot(*skin_mm[:, :2].T).max() < BODY_RADIUS_MM + 6
    assert np.median(spine_mm[:, :2], axis=0) == pytest.approx((0, -40), abs=3)
    assert ribs_mm[:, 2].min() > 0


def test_values_outside_field_of_view_are_withheld():
    (access,) = create_trunk_case(25, min_x_mm=-118, min_z_mm=-5).tumor_access
    assert (access.skin_distance_mm, access.rib_level) == (None, None)
    assert "outside the field of view" in access.withheld["skin_distance_mm"]


def test_ribs_are_not_numbered_if_scan_ends_near_lowest():
    (access,) = create_trunk_case(25, min_z_mm=-5).tumor_access
    assert "too close to the lowest rib" in access.withheld["rib_level"]


def test_level_refers_to_twelfth_rib_if_eleventh_is_not_traced():
    (access,) = create_trunk_case(25, max_z_mm=42).tumor_access
    assert access.above_rib_11_mm is None
    assert access.above_rib_12_mm == pytest.approx(15, abs=2)
    assert access.rib_level.endswith("above the 12th rib")


def test_context_is_measured_only_on_request():
    case = create_trunk_case(25)
    assert case.measurements.tumor_access == ()
    assert case.with_body_context().measurements.tumor_access == case.tumor_access
    assert Case(case.mask).tumor_access[0].withheld["rib_level"] == "no CT was provided"
