"""Laterality is either correct or reported as not assessable."""

import numpy as np
import pytest
from helpers.shapes import (
    LEFT_KIDNEY,
    RIGHT_KIDNEY,
    create_ct_for_mask,
    draw_mask,
    get_warning_codes,
    make_ellipsoid,
)

from KidneyTumorSegLib import Case, Volume, measure, plan, read_mask, read_scan
from KidneyTumorSegLib.measurement.laterality import apply_orientation_conflict
from KidneyTumorSegLib.measurement.missing_values import MissingReason

COARSE_GRID = {"spacing": (2, 2, 3)}
LEFT_FLANK_GRID = {"low": (-240, -80, -70), "high": (30, 50, 70), **COARSE_GRID}


def mirror_header(volume, *ras_axes):
    signs = [-1 if axis in ras_axes else 1 for axis in range(4)]
    return Volume(volume.array, np.diag(signs) @ volume.affine)


def create_ct_with_spine(mask, grid, spine_radii=(20, 22), tumor_hu=80):
    ct = create_ct_for_mask(mask, tumor_hu)
    spine = draw_mask([(make_ellipsoid((0, -30, 0), (*spine_radii, np.inf)), 1)], **grid)
    ct.array[spine.array == 1] = 400
    return ct


def draw_left_kidney_with_tumor(radius, **grid):
    return draw_mask([(LEFT_KIDNEY, 1), (make_ellipsoid((-95, 0, 0), radius), 2)], **grid)


@pytest.fixture(scope="module")
def solitary_kidney_record():
    """The record of a left solitary kidney that was measured with its CT."""
    mask = draw_left_kidney_with_tumor(10, **LEFT_FLANK_GRID)
    ct = create_ct_with_spine(mask, LEFT_FLANK_GRID)
    return Case(mask, ct=ct).with_cached_ct_measurements().record


@pytest.fixture(scope="module")
def horseshoe_measurements():
    isthmus, tumor = make_ellipsoid((0, 5, -40), (70, 10, 12)), make_ellipsoid((95, 0, 10), 12)
    shapes = [(LEFT_KIDNEY, 1), (RIGHT_KIDNEY, 1), (isthmus, 1), (tumor, 2)]
    return plan(draw_mask(shapes, **COARSE_GRID), egfr=80)


@pytest.fixture(scope="module")
def real_mask_and_scan(whole_scan):
    return read_mask(whole_scan.parent), read_scan(whole_scan)


@pytest.mark.parametrize(
    ("kidney", "side", "x"), [(LEFT_KIDNEY, "left", -30), (RIGHT_KIDNEY, "right", 30)]
)
def test_spine_determines_side_of_solitary_kidney(kidney, side, x):
    # The image center is lateral to the kidney, so it would give the wrong side.
    min_x, max_x = sorted((-x, 8 * x))
    grid = {"low": (min_x, -80, -70), "high": (max_x, 50, 70), **COARSE_GRID}
    mask = draw_mask([(kidney, 1)], **grid)
    measurements = measure(mask, create_ct_with_spine(mask, grid))
    assert [kidney.side for kidney in measurements.kidneys] == [side]
    assert get_warning_codes(measurements) == ["one_kidney"]
    assert measurements.kidneys[0].withheld["share_of_total"] == MissingReason.SOLITARY_KIDNEY


def test_hyperdense_tumor_is_not_detected_as_spine():
    grid = {"low": (-190, -80, -70), "high": (40, 50, 70), **COARSE_GRID}
    mask = draw_mask([(LEFT_KIDNEY, 1), (make_ellipsoid((-130, 0, 0), (35, 35, 60)), 2)], **grid)
    ct = create_ct_with_spine(mask, grid, spine_radii=(16, 18), tumor_hu=220)
    assert measure(mask, ct).tumors[0].side == "left"


@pytest.mark.parametrize(("min_x", "max_x"), [(-150, 150), (-330, 30)])
def test_image_center_is_not_used_as_midline(min_x, max_x):
    mask = draw_mask([(LEFT_KIDNEY, 1)], (min_x, -50, -70), (max_x, 50, 70), **COARSE_GRID)
    measurements = measure(mask)
    assert measurements.kidneys[0].side is None
    assert get_warning_codes(measurements) == ["one_kidney", "side_unknown"]


def test_edited_solitary_kidney_keeps_cached_side(solitary_kidney_record):
    edited_mask = draw_left_kidney_with_tumor(14, **LEFT_FLANK_GRID)
    measurements = Case(edited_mask, record=solitary_kidney_record).annotated_measurements
    assert (measurements.kidneys[0].side, measurements.tumors[0].side) == ("left", "left")
    assert "side_unknown" not in get_warning_codes(measurements)


def test_cached_side_is_not_applied_to_displaced_kidney(solitary_kidney_record):
    mask = draw_mask([(make_ellipsoid((-190, 0, 0), (30, 25, 55)), 1)], **LEFT_FLANK_GRID)
    assert Case(mask, record=solitary_kidney_record).annotated_measurements.kidneys[0].side is None


def test_solitary_kidney_in_cropped_mask_has_no_side():
    measurements = measure(draw_left_kidney_with_tumor(12, high=(0, 50, 85), **COARSE_GRID))
    assert (measurements.kidneys[0].side, measurements.tumors[0].side) == (None, None)
    assert "side_unknown" in get_warning_codes(measurements)


def test_horseshoe_kidney_is_split_at_midline(horseshoe_measurements):
    assert [kidney.side for kidney in horseshoe_measurements.kidneys] == ["left", "right"]
    assert [tumor.side for tumor in horseshoe_measurements.tumors] == ["right"]
    assert "kidneys_fused" in get_warning_codes(horseshoe_measurements)


def test_horseshoe_kidney_has_no_planning_measurements(horseshoe_measurements):
    (tumor,) = horseshoe_measurements.tumors
    assert (tumor.renal_score, horseshoe_measurements.egfr) == (None, None)
    assert tumor.withheld["renal_score"] == MissingReason.KIDNEYS_FUSED
    assert horseshoe_measurements.withheld["egfr"] == MissingReason.KIDNEYS_FUSED
    assert horseshoe_measurements.kidneys[1].remaining_share is None


def test_tumor_crossing_midline_takes_side_of_its_kidney():
    shapes = [(LEFT_KIDNEY, 1), (RIGHT_KIDNEY, 1), (make_ellipsoid((-15, 0, 0), (45, 20, 20)), 2)]
    (tumor,) = measure(draw_mask(shapes, **COARSE_GRID)).tumors
    assert (tumor.side, tumor.kidney_index) == ("left", 0)


def test_mirrored_header_removes_laterality(phantom):
    assert measure(phantom.truth, phantom.scan).tumors[0].side == "left"
    measurements = measure(mirror_header(phantom.truth, 0), mirror_header(phantom.scan, 0))
    assert get_warning_codes(measurements)[0] == "orientation_contradicted"
    assert {record.side for record in (*measurements.kidneys, *measurements.tumors)} == {None}


def test_orientation_conflict_removes_side_from_warning_messages():
    shapes = [(LEFT_KIDNEY, 1), (RIGHT_KIDNEY, 1)]
    measurements = measure(draw_mask(shapes, low=(-90, -50, -85), **COARSE_GRID))
    (original,) = measurements.warnings
    _, updated = apply_orientation_conflict(measurements, "the spine is anterior").warnings
    assert (original.code, updated.code) == ("kidney_cut_off", "kidney_cut_off")
    assert "left" in original.message and "left" not in updated.message


@pytest.mark.parametrize("ras_axes", [(), (0,), (1,), (2,), (0, 1)])
def test_flipped_header_is_detected_in_real_scan(real_mask_and_scan, ras_axes):
    measurements = measure(*(mirror_header(volume, *ras_axes) for volume in real_mask_and_scan))
    assert {tumor.side for tumor in measurements.tumors} == {None if ras_axes else "right"}
