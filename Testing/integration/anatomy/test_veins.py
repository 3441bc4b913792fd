"""Vein measurements, variants and thrombus on drawn tubes; and the vessel network's trees."""

from itertools import pairwise

import numpy as np
import pytest
from helpers.studies import TWO_ARTERIES, generate_phase
from scipy import ndimage
from scipy.spatial import KDTree

from KidneyTumorSegLib import Case, read_mask, read_scan
from KidneyTumorSegLib.demo.phantom import create_phantom
from KidneyTumorSegLib.evaluation.vessel_metrics import compute_vessel_metrics, pool_vessel_metrics
from KidneyTumorSegLib.image.grid_resampling import create_axis_aligned_grid, union_masks
from KidneyTumorSegLib.io.segments import build_segment_warnings
from KidneyTumorSegLib.models.loading import load_model
from KidneyTumorSegLib.pipeline import add_multiphase_analysis
from KidneyTumorSegLib.terminology.lumens import AORTA, RENAL_ARTERIES, RENAL_VEINS, VENA_CAVA

GRID = create_axis_aligned_grid(np.array([[-125, -56, -56], [110, 30, 56]]), 2)
POINTS_MM = GRID.index_to_ras(np.moveaxis(np.indices(GRID.array.shape), 0, -1))
RIGHT_VEIN = [(22, 0, 0), (70, -20, 0)]
ANTERIOR_VEIN = [(22, 0, 10), (0, 16, 10), (-18, 16, 10), (-70, -20, 0)]
POSTERIOR_VEIN = [(22, 0, -20), (0, -16, -20), (-18, -16, -20), (-70, -20, 0)]
TUMOR_MM = (-100, -20, 0)


def draw_tube(points, radius_mm):
    axis_mm = np.concatenate([np.linspace(*ends, 60) for ends in pairwise(points)])
    return np.isfinite(KDTree(axis_mm).query(POINTS_MM, distance_upper_bound=radius_mm)[0])


def measure_drawn_case(veins, artery=None, thrombus=None):
    """Return the measurements of two kidneys, left first, with a tumor in the left one."""
    labels = np.zeros(GRID.array.shape, np.uint8)
    for x_mm in (-80, 80):
        labels[np.linalg.norm((POINTS_MM - (x_mm, -20, 0)) / (22, 22, 46), axis=-1) < 1] = 1
    labels[np.linalg.norm(POINTS_MM - TUMOR_MM, axis=-1) < 16] = 2
    if thrombus:
        labels[draw_tube([TUMOR_MM, *thrombus], 4.5)] = 2
    lumens = {
        AORTA: np.hypot(POINTS_MM[..., 0] + 9, POINTS_MM[..., 1]) < 9,
        VENA_CAVA: np.hypot(POINTS_MM[..., 0] - 22, POINTS_MM[..., 1]) < 10,
        RENAL_VEINS: np.any([draw_tube(points, 4.5) for points in veins], axis=0),
    } | ({RENAL_ARTERIES: draw_tube(artery, 3)} if artery else {})
    masks = {name: GRID.with_array(mask & (labels != 2)) for name, mask in lumens.items()}
    return Case(GRID.with_array(labels), lumens=masks).study_measurements


def test_normal_veins_have_expected_measurements():
    measurements = measure_drawn_case([RIGHT_VEIN, ANTERIOR_VEIN])
    (left, right), (tumor,) = measurements.kidneys, measurements.tumors
    assert (left.veins, right.veins, left.vascular_variants) == (1, 1, ())
    assert right.vein_courses[0].length_mm == pytest.approx(29, abs=5)
    assert left.vein_courses[0].length_mm == pytest.approx(85, abs=8)
    assert tumor.vein_distance_mm == pytest.approx(9.5, abs=2)
    assert not measurements.has_warning("possible_venous_thrombus")


@pytest.mark.parametrize(
    ("veins", "expected"),
    [
        ([POSTERIOR_VEIN], "retroaortic vein"),
        ([ANTERIOR_VEIN, POSTERIOR_VEIN], "circumaortic vein"),
    ],
)
def test_vein_posterior_to_aorta_is_a_variant(veins, expected):
    left = measure_drawn_case(veins).kidneys[0]
    assert (left.veins, left.vascular_variants) == (len(veins), (expected,))


@pytest.mark.parametrize(("y_mm", "expected"), [(15, ("precaval artery",)), (-15, ())])
def test_artery_anterior_to_vena_cava_is_a_variant(y_mm, expected):
    artery = [(-9, 0, -20), (12, y_mm, -20), (32, y_mm, -20), (70, -20, -10)]
    assert measure_drawn_case([RIGHT_VEIN], artery).kidneys[1].vascular_variants == expected


def test_vein_distance_is_missing_without_ipsilateral_vein():
    (tumor,) = measure_drawn_case([RIGHT_VEIN]).tumors
    assert tumor.vein_distance_mm is None and "no vein" in tumor.withheld["vein_distance_mm"]


@pytest.mark.parametrize(
    ("thrombus", "expected"),
    [([(-70, -20, 0), (-44, -2, 5)], "renal vein"), (ANTERIOR_VEIN[::-1], "vena cava")],
)
def test_tumor_inside_vein_raises_thrombus_warning(thrombus, expected):
    measurements = measure_drawn_case([ANTERIOR_VEIN], thrombus=thrombus)
    assert measurements.tumors[0].possible_thrombus == expected
    assert measurements.has_warning("possible_venous_thrombus")


def test_tumor_that_abuts_vein_is_no_thrombus():
    (tumor,) = measure_drawn_case([[*ANTERIOR_VEIN, (-84, -20, 0)]]).tumors
    assert (tumor.vein_distance_mm, tumor.possible_thrombus) == (0, None)


def test_drawn_vessel_raises_no_not_counted_warning():
    assert not build_segment_warnings(["Left renal vein", "IVC"], [])


def test_vessel_metrics_of_known_overlap():
    labels = np.zeros(GRID.array.shape, np.uint8)
    labels[:4], labels[4:8] = 1, 2
    truth, empty = GRID.with_array(labels), GRID.with_array(np.zeros_like(labels))
    metrics = compute_vessel_metrics({AORTA: truth.with_array(labels > 0)}, empty, truth, truth)
    expected = {"artery_dice": 2 / 3, "vein_dice": 0, "ureter_dice": None}
    assert pool_vessel_metrics([metrics]) == pytest.approx(expected | {"correct_pin_fraction": 0.5})


def analyze_with_network(mask, scan):
    return add_multiphase_analysis(Case(mask, ct=scan), load_model("bundled", "cpu"))


def test_network_gives_connected_trees_in_real_ct(whole_scan):
    case = analyze_with_network(read_mask(whole_scan.parent), read_scan(whole_scan))
    assert [(k.arteries, k.veins) for k in case.study_measurements.kidneys] == [(1, 1), (1, 1)]
    for names in ((AORTA, RENAL_ARTERIES), (VENA_CAVA, RENAL_VEINS)):
        tree = union_masks([case.lumens[name] for name in names], case.instances.labels)
        assert ndimage.label(tree.array, np.ones((3, 3, 3)))[1] == 1


def test_network_keeps_synthetic_artery_count():
    phase = generate_phase("arterial", TWO_ARTERIES)
    assert analyze_with_network(phase.mask, phase.scan).study_measurements.kidneys[0].arteries == 2


def test_unenhanced_scan_has_no_vessels(unenhanced):
    case = analyze_with_network(unenhanced.mask, unenhanced.scan)
    assert not case.lumens
    assert "no contrast-enhanced phase" in case.study_measurements.kidneys[0].withheld["veins"]


def test_phantom_artery_can_be_clamped():
    phantom = create_phantom()
    case = analyze_with_network(phantom.truth, phantom.scan)
    assert case.clamp([(-27, -7, 4)]).whole_tumors == (True,)
