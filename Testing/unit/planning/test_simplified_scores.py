"""SPARE, the Mayo Adhesive Probability, the tumor's named part, and the scores' ranges."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.shapes import (
    KIDNEY_RADII_MM,
    LEFT_KIDNEY,
    POLAR_LINE_Z,
    SINUS_FLOOR_X,
    create_ct_for_mask,
    draw_kidneys_with_tumor,
    draw_mask,
    make_ellipsoid,
)

from KidneyTumorSegLib import Case, overrule, plan
from KidneyTumorSegLib.case.record import CaseRecord
from KidneyTumorSegLib.measurement.missing_values import MissingReason
from KidneyTumorSegLib.measurement.records import PolarLines
from KidneyTumorSegLib.planning.nephrometry.longitudinal_position import score_longitudinal_position
from KidneyTumorSegLib.utils.serialization import from_json_value, to_json_value

GRID = {"low": (-125, -70, -70), "high": (105, 40, 70), "spacing": (1.2, 1.2, 2)}
POLAR_LINES = PolarLines((0, 0, 15), (0, 0, -15), (0, 0, 1))
SINUS_LINES = PolarLines((0, 0, 32), (0, 0, -32), (0, 0, 1))


@pytest.fixture(scope="module")
def mask():
    return draw_kidneys_with_tumor((-102, 0, 0), 10, **GRID)


@pytest.fixture(scope="module")
def measurements(mask):
    return plan(mask)


def score_sphere(center_z, radius_mm, error_mm=0.5):
    points = np.random.default_rng(0).uniform(-1, 1, (12000, 3))
    points_mm = points[np.linalg.norm(points, axis=1) < 1] * radius_mm + (0, 0, center_z)
    return score_longitudinal_position(points_mm, POLAR_LINES, SINUS_LINES, error_mm)


def create_ct_with_body_wall(mask, fat_mm):
    """Return a CT with muscle `fat_mm` behind the kidneys, and a 1.2 mm fascia halfway to it."""
    capsule_y = -KIDNEY_RADII_MM[1]
    shapes = [
        (lambda x, y, z: abs(y - capsule_y + fat_mm / 2) < 0.6, 1),
        (lambda x, y, z: y < capsule_y - fat_mm, 1),
    ]
    ct = create_ct_for_mask(mask)
    ct.array[(draw_mask(shapes, **GRID).array > 0) & (mask.array == 0)] = 50
    return ct


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, 0),
        ({"rim": 2}, 2),
        ({"sinus": 2}, 3),
        ({"E": 2}, 1),
        ({"E": 3, "size": 2}, 4),
        ({"rim": 2, "sinus": 2, "E": 2, "size": 3}, 10),
    ],
)
def test_spare_weights_four_padua_components(measurements, overrides, expected):
    assert overrule(measurements, {1: overrides}).tumors[0].spare_score == expected


def test_spare_is_missing_with_reason_for_detached_tumor():
    mask = draw_mask([(LEFT_KIDNEY, 1), (make_ellipsoid((0, 0, 0), 10), 2)], spacing=(2, 2, 2))
    (tumor,) = plan(mask).tumors
    assert tumor.spare_score is None
    assert tumor.withheld["spare_score"] == MissingReason.TUMOR_DETACHED


@pytest.mark.parametrize(("fat_mm", "points"), [(6, 0), (15, 1), (28, 2)])
def test_posterior_fat_is_measured_across_thin_fascia(mask, fat_mm, points):
    (tumor,) = plan(mask, create_ct_with_body_wall(mask, fat_mm)).tumors
    assert tumor.posterior_fat_mm == pytest.approx(fat_mm, abs=2)
    assert tumor.mayo_adhesive_range == (points, points + 3)


def test_posterior_fat_needs_ct_with_body_wall(mask, measurements):
    assert measurements.tumors[0].withheld["mayo_adhesive_range"] == MissingReason.NO_CT
    (tumor,) = plan(mask, create_ct_for_mask(mask)).tumors
    assert tumor.withheld["posterior_fat_mm"] == MissingReason.BODY_WALL_NOT_IMAGED


@pytest.mark.parametrize(("stranding", "expected"), [("none", 1), ("mild", 3), ("severe", 4)])
def test_entered_stranding_is_stored_and_completes_mayo_score(mask, stranding, expected):
    case = Case(mask, ct=create_ct_with_body_wall(mask, 15))
    case = case.entering(overrules={1: {"stranding": stranding}}).with_cached_ct_measurements()
    record = from_json_value(CaseRecord, to_json_value(case.record))
    (tumor,) = Case(mask, record=record).measurements.tumors
    assert tumor.mayo_adhesive_range == (expected, expected)


def test_components_of_earlier_release_accept_mayo_inputs(measurements):
    (tumor,) = measurements.tumors
    names = set(tumor.components) - {"fat_thickness", "stranding"}
    tumor = replace(tumor, components={name: tumor.components[name] for name in names})
    overrides = {1: {"fat_thickness": 0, "stranding": "mild"}}
    (tumor,) = overrule(replace(measurements, tumors=(tumor,)), overrides).tumors
    assert tumor.mayo_adhesive_range == (2, 2)


@pytest.mark.parametrize(
    ("center_z", "radius_mm", "part", "polar_points"),
    [
        (0, 10, "interpolar", 2),
        (23, 10, "upper interpolar", 2),
        (-23, 10, "lower interpolar", 2),
        (-36, 10, "lower pole", 1),
        (0, 100, "pole to pole", 2),
    ],
)
def test_named_part_agrees_with_padua_location(center_z, radius_mm, part, polar_points):
    actual_part, components = score_sphere(center_z, radius_mm)
    assert (actual_part, components["polar"].value) == (part, polar_points)


def test_location_follows_override_of_padua_location():
    measurements = plan(draw_kidneys_with_tumor((-92, 0, -38), 9, **GRID))
    assert measurements.tumors[0].location == "left lower pole, lateral"
    (tumor,) = overrule(measurements, {1: {"polar": 2}}).tumors
    assert tumor.location == "left lower interpolar, lateral"


@pytest.mark.parametrize(("overlap_mm", "points"), [(-1, 1), (2, 1), (3, 1), (5, 2)])
def test_renal_location_tolerates_touching_polar_line(overlap_mm, points):
    assert score_sphere(30 - overlap_mm, 15)[1]["L"].value == points


@pytest.mark.parametrize(("slice_mm", "expected"), [(0.5, None), (5, (1, 2))])
def test_location_range_widens_with_slice_thickness(slice_mm, expected):
    assert score_sphere(25, 15, slice_mm / 2)[1]["L"].points_range == expected


def test_score_limits_cover_nearness_at_class_boundary_until_overridden():
    center = (SINUS_FLOOR_X - 7 - 12, 0, 0)
    assert center[2] + 12 < POLAR_LINE_Z
    measurements = plan(draw_kidneys_with_tumor(center, 12, spacing=(1.2, 1.2, 5)))
    (tumor,) = measurements.tumors
    assert tumor.components["N"].points_range == (1, 2)
    assert tumor.renal_score_limits[0] <= tumor.renal_score <= tumor.renal_score_limits[1]
    assert overrule(measurements, {1: {"N": 2, "E": 3}}).tumors[0].renal_score_limits is None


@pytest.mark.parametrize(
    ("name", "component", "expected"),
    [("Renal vein", "hilar", "yes"), ("Collecting system", "collecting_system", 2)],
)
def test_other_segment_named_as_lumen_is_scored(mask, name, component, expected):
    segment = draw_mask([(make_ellipsoid((-82, 0, 0), (11, 3, 3)), 1)], **GRID)
    (tumor,) = plan(mask, others={name: segment}).tumors
    assert tumor.components[component].estimated == expected
