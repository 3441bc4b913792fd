"""Artery counts, courses and perfusion territories, on synthetic trees and on real CT."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from helpers.studies import (
    ARTERIAL_TREES,
    TUMOR_CENTER_MM,
    analyze_study,
    compute_true_territory_fractions,
    generate_phase,
)

from KidneyTumorSegLib import Case, Volume, read_mask, read_scan
from KidneyTumorSegLib.image.grid_alignment import sample_nearest_voxel
from KidneyTumorSegLib.image.grid_resampling import (
    create_axis_aligned_grid,
    get_foreground_points_mm,
)
from KidneyTumorSegLib.pipeline import add_multiphase_analysis
from KidneyTumorSegLib.terminology.lumens import RENAL_ARTERIES

# Slice spacing in mm, noise in HU, and whether a rib and calcified plaque are added.
SCAN_SETTINGS = {
    "single": (2.5, 15, True),
    "early_branching": (0.5, 35, True),
    "two": (3, 15, True),
    "three": (1, 30, True),
    "adjacent": (2, 15, False),
    "crossing": (1, 20, False),
}


def trace_synthetic_tree(name):
    arteries, settings = ARTERIAL_TREES[name], SCAN_SETTINGS[name]
    phase = generate_phase("arterial", arteries, *settings)
    case = analyze_study(phase)
    (kidney,) = case.study_measurements.kidneys
    return SimpleNamespace(
        arteries=arteries, slice_mm=settings[0], phase=phase, case=case, kidney=kidney
    )


@pytest.fixture(scope="module")
def get_traced_tree():
    return cache(trace_synthetic_tree)


@pytest.fixture(params=SCAN_SETTINGS)
def tree(request, get_traced_tree):
    return get_traced_tree(request.param)


@pytest.fixture(scope="module")
def real_case(whole_scan):
    return add_multiphase_analysis(Case(read_mask(whole_scan.parent), ct=read_scan(whole_scan)))


def erase_arteries_in_box(case, low_mm, high_mm):
    arteries = case.lumens[RENAL_ARTERIES]
    points_mm, mask = get_foreground_points_mm(arteries), arteries.array.copy()
    mask[arteries.array] = ~((points_mm >= low_mm) & (points_mm <= high_mm)).all(axis=1)
    return case.with_lumens({**case.lumens, RENAL_ARTERIES: arteries.with_array(mask)})


def test_artery_count_is_exact(tree):
    assert tree.kidney.arteries == len(tree.arteries)


def test_artery_origins_match_ground_truth(tree):
    for course, artery in zip(tree.kidney.artery_courses, tree.arteries, strict=True):
        assert course.origin_ras_mm == pytest.approx(artery.origin, abs=4)
        assert course.clock_hour in (8, 9, 10)


def test_territory_fractions_are_within_5_percent(tree):
    expected = compute_true_territory_fractions(tree.phase, tree.arteries)
    for artery in tree.arteries:
        for name in artery.branch_names:
            (fraction,) = tree.case.clamp([artery.get_branch_points_mm(name)[1]]).parenchyma_shares
            assert fraction == pytest.approx(expected[name], abs=0.05)


def test_territory_fractions_sum_to_one(tree):
    total = sum(territory.parenchyma_share for territory in tree.kidney.territories)
    assert total == pytest.approx(1, 0.01)


def test_artery_mask_excludes_bone_and_other_vessels(tree):
    rib, vein, vertebra, mesenteric_artery = (40, -44, 34), (30, 7, -4), (0, -14, 0), (-6, 26, 0)
    points_mm = np.array([rib, vein, vertebra, mesenteric_artery])
    assert not sample_nearest_voxel(tree.case.lumens[RENAL_ARTERIES], points_mm).any()


def test_thick_arterial_slices_raise_warning(tree):
    codes = {warning.code for warning in tree.case.study_measurements.warnings}
    assert ("arterial_slices_thick" in codes) == (tree.slice_mm >= 2)


@pytest.mark.parametrize("name", ["single", "early_branching"])
def test_length_to_first_bifurcation_matches_ground_truth(get_traced_tree, name):
    tree = get_traced_tree(name)
    length_mm = tree.kidney.artery_courses[0].length_to_branch_mm
    # The lumens separate slightly distal to the point where their axes meet.
    assert 0 <= length_mm - tree.arteries[0].trunk_mm <= 7


def test_erasing_accessory_artery_updates_measurements(three_phase_case):
    case = erase_arteries_in_box(three_phase_case, (-99, -99, -99), (99, 99, -12))
    (kidney,) = case.study_measurements.kidneys
    assert kidney.arteries == 1
    assert {territory.artery for territory in kidney.territories} == {1}


def test_artery_count_is_missing_if_artery_is_disconnected(three_phase_case):
    case = erase_arteries_in_box(three_phase_case, (10, -99, -99), (20, 99, -12))
    (kidney,) = case.study_measurements.kidneys
    assert kidney.arteries is None and "does not reach the aorta" in kidney.withheld["arteries"]


def test_artery_count_is_missing_without_arterial_phase():
    case = analyze_study(generate_phase("nephrographic", slice_mm=3))
    assert not case.lumens
    assert "no arterial phase" in case.study_measurements.kidneys[0].withheld["arteries"]


def test_artery_count_is_missing_if_kidney_is_truncated(arterial):
    box = (slice(0, 42), slice(0, 999), slice(0, 999))
    truncated = replace(arterial, scan=arterial.scan.crop(box), mask=arterial.mask.crop(box))
    (kidney,) = analyze_study(truncated).study_measurements.kidneys
    assert kidney.arteries is None and "beyond the scan" in kidney.withheld["arteries"]


def test_artery_count_is_missing_in_5_mm_slices():
    (kidney,) = analyze_study(generate_phase("arterial", slice_mm=5)).study_measurements.kidneys
    assert kidney.arteries is None and "slices of 5 mm" in kidney.withheld["arteries"]


@pytest.mark.parametrize(("name", "expected"), [("Right renal vein", "yes"), ("Portal vein", "no")])
def test_user_drawn_renal_vein_sets_hilar_suffix(three_phase_case, name, expected):
    grid = create_axis_aligned_grid(TUMOR_CENTER_MM - np.array([(30, 2, 2), (12, -2, -2)]), 1)
    vein = Volume(np.ones(grid.array.shape, bool), grid.affine)
    (tumor,) = replace(three_phase_case, other_segments={name: vein}).measurements.tumors
    assert tumor.components["hilar"].estimated == expected


def test_mip_shows_arteries_without_bone(three_phase_case):
    mip = three_phase_case.compute_artery_mip()
    assert len(mip.origins_px) == 2 and mip.hu.max() < 420
    for column, row in mip.origins_px:
        assert mip.hu[round(row) - 3 : round(row) + 4, round(column) - 8].max() > 170


def test_real_ct_has_one_artery_per_kidney_with_expected_course(real_case):
    (left,), (right,) = (kidney.artery_courses for kidney in real_case.study_measurements.kidneys)
    assert left.clock_hour in (3, 4) and right.clock_hour in (9, 10)
    assert 18 < right.length_to_branch_mm < 32 < left.length_to_branch_mm < 55


def test_real_ct_peripheral_tumors_are_not_hilar(real_case):
    tumors = real_case.measurements.tumors
    assert {tumor.components["hilar"].estimated for tumor in tumors} == {"no"}
