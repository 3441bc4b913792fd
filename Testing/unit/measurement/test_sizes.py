"""Volumes, diameters and T categories of analytic shapes."""

import math
import subprocess
import sys

import numpy as np
import pytest
from helpers.shapes import (
    BOTH_KIDNEYS,
    GRID_ORIENTATIONS,
    create_ct_for_mask,
    draw_kidneys_with_tumor,
    draw_mask,
    get_warning_codes,
    make_ellipsoid,
)

from KidneyTumorSegLib import InputError, Volume, measure, plan
from KidneyTumorSegLib.image.boxes import find_bounding_box
from KidneyTumorSegLib.measurement.missing_values import MissingReason
from KidneyTumorSegLib.measurement.staging import get_t_category, is_t_category_borderline

SLICE_THICKNESSES_MM = (0.5, 1, 3, 5)


@pytest.fixture(scope="module")
def left_tumor_mask():
    return draw_kidneys_with_tumor((-95, 0, 0), 12, spacing=(1, 1, 3))


@pytest.fixture(scope="module")
def ellipsoidal_tumor():
    (tumor,) = measure(draw_kidneys_with_tumor((-95, 0, 0), (12, 18, 22))).tumors
    return tumor


@pytest.fixture(scope="module")
def three_tumors():
    spheres = [((-95, 0, 0), 8), ((90, 0, 0), 12), ((-80, 0, 35), 3)]
    return measure(draw_mask([*BOTH_KIDNEYS, *((make_ellipsoid(*s), 2) for s in spheres)])).tumors


@pytest.fixture(scope="module")
def truncated_measurements():
    return measure(draw_kidneys_with_tumor((-95, 0, -25), 12, low=(-130, -50, -30)))


@pytest.mark.parametrize("slice_mm", SLICE_THICKNESSES_MM)
@pytest.mark.parametrize("axes", GRID_ORIENTATIONS)
def test_tumor_sizes_match_ellipsoid_on_any_grid(axes, slice_mm):
    shapes = [(make_ellipsoid((1, 2, 3), (26, 19, 32)), 2)]
    mask = draw_mask(shapes, (-36, -30, -40), (36, 30, 44), (0.8, 0.8, slice_mm), axes)
    (tumor,) = measure(mask).tumors
    voxel_mm = max(0.8, slice_mm)
    in_plane_mm = 0.8 if axes in ("axial", "flipped") else voxel_mm
    assert tumor.volume_ml == pytest.approx(4 / 3 * math.pi * 26 * 19 * 32 / 1000, rel=0.02)
    assert tumor.axial_long_axis_mm == pytest.approx(52, abs=in_plane_mm)
    assert tumor.axial_short_axis_mm == pytest.approx(38, abs=in_plane_mm)
    assert tumor.craniocaudal_mm == pytest.approx(64, abs=voxel_mm)
    assert tumor.max_diameter_mm == pytest.approx(64, abs=voxel_mm)
    assert (tumor.t_category, tumor.cut_off) == ("T1b", False)


@pytest.mark.parametrize("radius_mm", np.arange(30, 35, 0.5))
def test_craniocaudal_error_is_within_one_slice_at_any_slice_offset(radius_mm):
    shapes = [(make_ellipsoid((0, 0, 0), (15, 15, radius_mm)), 2)]
    (tumor,) = measure(draw_mask(shapes, (-20, -20, -45), (20, 20, 45), (1, 1, 5))).tumors
    assert tumor.max_diameter_mm == pytest.approx(2 * radius_mm, abs=5)
    assert tumor.craniocaudal_mm == pytest.approx(2 * radius_mm, abs=5)


@pytest.mark.parametrize("slice_mm", SLICE_THICKNESSES_MM)
@pytest.mark.parametrize("axes", GRID_ORIENTATIONS)
def test_kidney_measurements_match_ellipsoids_on_any_grid(axes, slice_mm):
    shapes = [
        (make_ellipsoid((-45, 0, 0), (24, 20, 50)), 1),
        (make_ellipsoid((45, 0, 0), (20, 20, 40)), 1),
    ]
    mask = draw_mask(shapes, (-75, -27, -57), (72, 27, 57), (1.2, 1.2, slice_mm), axes)
    left, right = measure(mask).kidneys
    assert (left.side, right.side) == ("left", "right")
    assert (left.volume_ml, right.volume_ml) == pytest.approx((100.5, 67.0), rel=0.02)
    assert (left.length_mm, right.length_mm) == pytest.approx((100, 80), abs=max(1.2, slice_mm))
    assert (left.share_of_total, right.share_of_total) == pytest.approx((0.6, 0.4), abs=0.005)


def test_diameter_endpoints_match_reported_lengths(ellipsoidal_tumor):
    tumor = ellipsoidal_tumor
    long_mm = math.dist(*tumor.axial_long_axis_ends_ras_mm)
    short_mm = math.dist(*tumor.axial_short_axis_ends_ras_mm)
    assert long_mm == pytest.approx(tumor.axial_long_axis_mm, abs=0.1)
    assert short_mm == pytest.approx(tumor.axial_short_axis_mm, abs=0.1)
    assert math.dist(*tumor.max_diameter_ends_ras_mm) == pytest.approx(44, abs=1)


def test_short_axis_is_perpendicular_to_long_axis(ellipsoidal_tumor):
    (long_axis,) = np.diff(ellipsoidal_tumor.axial_long_axis_ends_ras_mm, axis=0)
    (short_axis,) = np.diff(ellipsoidal_tumor.axial_short_axis_ends_ras_mm, axis=0)
    assert long_axis @ short_axis == pytest.approx(0, abs=1)


def test_long_axis_is_centered_on_tumor(ellipsoidal_tumor):
    midpoint = np.mean(ellipsoidal_tumor.axial_long_axis_ends_ras_mm, axis=0)
    assert midpoint[:2] == pytest.approx((-95, 0), abs=1.5)


@pytest.mark.parametrize(
    ("size_mm", "category"),
    [(40.4, "T1a"), (40.5, "T1b"), (70.4, "T1b"), (70.5, "T2a"), (100.4, "T2a"), (100.5, "T2b")],
)
def test_t_category_boundaries_use_rounded_size(size_mm, category):
    assert get_t_category(size_mm) == category


@pytest.mark.parametrize(
    ("size_mm", "expected"), [(36, False), (37, True), (43, True), (44, False)]
)
def test_t_category_is_borderline_within_3_mm_of_limit(size_mm, expected):
    assert is_t_category_borderline(size_mm, size_mm) == expected


@pytest.mark.parametrize(("max_diameter_mm", "expected"), [(40, False), (41, True)])
def test_t_category_is_borderline_if_3d_diameter_upstages(max_diameter_mm, expected):
    assert is_t_category_borderline(30, max_diameter_mm) == expected


@pytest.mark.parametrize(("radii", "axis"), [((34.5, 30, 47.5), 2), ((47.5, 30, 34.5), 0)])
def test_staging_uses_greater_of_axial_or_craniocaudal_diameter(radii, axis):
    mask = draw_kidneys_with_tumor((-120, 0, 0), radii, low=(-175, -50, -70), spacing=(1, 1, 3))
    (tumor,) = plan(mask).tumors
    assert (tumor.size_mm, tumor.t_category) == (pytest.approx(95, abs=2), "T2a")
    assert (tumor.components["R"].value, tumor.components["size"].value) == (3, 3)
    start, end = tumor.size_ends_ras_mm
    assert abs(start[axis] - end[axis]) == pytest.approx(95, abs=2)


def test_tumors_are_sorted_by_decreasing_volume(three_tumors):
    assert [tumor.side for tumor in three_tumors] == ["right", "left", "left"]
    assert three_tumors[0].volume_ml > three_tumors[1].volume_ml > three_tumors[2].volume_ml


def test_6_mm_tumor_is_measured(three_tumors):
    assert three_tumors[2].axial_long_axis_mm == pytest.approx(6, abs=1)


def test_mean_attenuation_matches_ct(left_tumor_mask):
    ct = create_ct_for_mask(left_tumor_mask, tumor_hu=63)
    assert measure(left_tumor_mask, ct).tumors[0].mean_hu == 63


def test_mean_attenuation_is_missing_without_ct(left_tumor_mask):
    (tumor,) = measure(left_tumor_mask).tumors
    assert (tumor.mean_hu, tumor.withheld["mean_hu"]) == (None, MissingReason.NO_CT)


def test_truncated_structures_emit_warnings(truncated_measurements):
    assert {"kidney_cut_off", "tumor_cut_off"} <= set(get_warning_codes(truncated_measurements))


@pytest.mark.parametrize(
    ("field_name", "reason"),
    [
        ("length_mm", MissingReason.KIDNEY_TRUNCATED),
        ("share_of_total", MissingReason.EITHER_KIDNEY_TRUNCATED),
    ],
)
def test_truncated_kidney_measurement_is_missing(truncated_measurements, field_name, reason):
    kidneys = truncated_measurements.kidneys
    actual = [(getattr(kidney, field_name), kidney.withheld[field_name]) for kidney in kidneys]
    assert actual == [(None, reason)] * 2


def test_cropped_transposed_mask_gives_same_measurements(left_tumor_mask):
    cropped = left_tumor_mask.crop(find_bounding_box(left_tumor_mask.array))
    transposed = Volume(cropped.array.T, cropped.affine[:, [2, 1, 0, 3]])
    ct = create_ct_for_mask(left_tumor_mask)
    assert measure(transposed, ct) == measure(left_tumor_mask, ct)


@pytest.mark.parametrize(
    ("shift_mm", "scale"),
    [(1, 1), (100, 1), (0, 1.01)],
    ids=["half-voxel shift", "outside the scan", "different spacing"],
)
def test_mask_not_on_ct_grid_is_rejected(shift_mm, scale):
    mask = draw_kidneys_with_tumor((-95, 0, 0), 12, spacing=(2, 2, 2))
    affine = mask.affine.copy()
    affine[2, 3] += shift_mm
    affine[0, 0] *= scale
    with pytest.raises(InputError, match="does not lie on the CT"):
        measure(Volume(mask.array, affine), create_ct_for_mask(mask))


def test_unknown_label_values_are_rejected():
    with pytest.raises(InputError, match="other values"):
        measure(draw_mask([(make_ellipsoid((0, 0, 0), 20), 7)], spacing=(3, 3, 3)))


def test_measurement_runs_without_packages_that_slicer_lacks():
    script = """
import sys
sys.modules.update(dict.fromkeys("skimage nibabel matplotlib nrrd pydantic typer jinja2".split()))
import numpy as np
import KidneyTumorSegLib as kts
from KidneyTumorSegLib.formatting.measurement_text import format_measurements
from KidneyTumorSegLib.planning import distances, egfr
mask = kts.Volume(np.pad(np.full((9, 9, 9), 2), 9, constant_values=1), np.eye(4))
print(*format_measurements(kts.overrule(kts.measure(mask), {})), kts.resection(mask).margins_ml)
kts.sinus_mask(mask)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "Tumor 1" in process.stdout and process.returncode == 0, process.stderr
