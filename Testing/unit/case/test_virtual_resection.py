"""Virtual resections and proposed clamps on generated kidneys with analytic answers."""

import math
from dataclasses import replace

import numpy as np
import pytest
from helpers.resection_kidneys import LATERAL_TUMOR, UPPER_POLE_TUMOR, create_resection_case

from KidneyTumorSegLib import Case, CuttingPlane, InputError, export_all, open_case
from KidneyTumorSegLib.image.grid_resampling import get_foreground_points_mm
from KidneyTumorSegLib.multiphase.phase_records import PhaseRecord
from KidneyTumorSegLib.storage.save_rules import hash_measurements


def measure_margin(case, margin_mm):
    return case.entering(margin_mm=margin_mm).simulate_resection(1, "margin").option


def plan_upper_pole(case, z_mm):
    return case.with_resection_plan(1, "plane", [CuttingPlane((-70, 0, z_mm), (0, 0, 1))])


def compute_polar_cap_ml(z_mm):
    """The volume of the kidney's ellipsoid above `z_mm`."""
    height = 1 - z_mm / 55
    return math.pi * 30 * 25 * 55 * height**2 * (3 - height) / 3000


def measure_volume_ml(mask):
    return np.count_nonzero(mask.array) * mask.voxel_volume_ml


@pytest.mark.parametrize(
    ("margin_mm", "calyx_count", "vein_count"), [(0, 0, 0), (3, 0, 0), (8, 1, 0), (15, 1, 2)]
)
def test_margin_cuts_structures_within_its_width(margin_mm, calyx_count, vein_count):
    option = measure_margin(create_resection_case(LATERAL_TUMOR), margin_mm)
    assert (len(option.cut_calyces), len(option.cut_veins)) == (calyx_count, vein_count)
    assert option.opens_collecting_system == bool(calyx_count)
    assert ("Opens the collecting system." in option.findings) == bool(calyx_count)
    assert option.cut_arteries == ()
    assert option.devascularized_ml == 0
    for cut in option.cuts:
        distance_mm = math.dist(cut.point_ras_mm, LATERAL_TUMOR[0])
        assert distance_mm == pytest.approx(12 + margin_mm, abs=1.5)
    assert option.depth_mm == pytest.approx(12 + margin_mm, abs=2 if margin_mm < 10 else 4)


def test_sinus_opens_at_its_measured_distance():
    case = create_resection_case(LATERAL_TUMOR)
    distance_mm = case.measurements.tumors[0].sinus_distance_mm
    assert measure_margin(case, distance_mm - 2).opens_sinus is False
    assert "Opens the renal sinus." in measure_margin(case, distance_mm + 1).findings


@pytest.mark.parametrize(("spacing", "axes"), [((1, 1, 1), "axial"), ((1, 1, 3), "tilted")])
def test_polar_resection_matches_ellipsoid_section(spacing, axes):
    case = create_resection_case(UPPER_POLE_TUMOR, has_lumens=False, spacing=spacing, axes=axes)
    option = plan_upper_pole(case, 30).compare_resections(1).selected
    assert option.area_cm2 == pytest.approx(math.pi * 7.5 * (1 - (30 / 55) ** 2), rel=0.06)
    assert option.margin_mm == pytest.approx(15, abs=1)
    # The tumor replaces about 1.6 mL of the cap.
    assert option.removed_parenchyma_ml == pytest.approx(compute_polar_cap_ml(30) - 1.6, rel=0.05)
    assert option.depth_mm == pytest.approx(18.5, abs=2)


def test_enucleation_area_of_endophytic_sphere():
    case = create_resection_case(((-82, 0, 0), 10), has_lumens=False)
    option = case.simulate_resection(1, "enucleation").option
    assert option.area_cm2 == pytest.approx(4 * math.pi, rel=0.05)
    assert option.specimen_ml == pytest.approx(4.19, rel=0.03)
    assert option.lost_parenchyma_ml == 0


def test_divided_branch_devascularizes_its_remaining_territory():
    """A tumor on the upper branch costs the entire upper half of the kidney."""
    case = create_resection_case(((-70, 0, 21), 4)).entering(margin_mm=2)
    resection = case.with_resection_plan(1, "margin").simulate_resection(1)
    option, kidney_ml = resection.option, case.size_measurements.kidneys[0].volume_ml
    proximal, distal = sorted(option.cut_arteries, key=lambda cut: cut.point_ras_mm[2])
    assert proximal.point_ras_mm == pytest.approx((-70, 0, 15), abs=2)
    assert distal.point_ras_mm == pytest.approx((-70, 0, 27), abs=2)
    assert distal.diameter_mm == pytest.approx(4, abs=0.7)
    assert (proximal.devascularized_ml, distal.devascularized_ml) == (option.devascularized_ml, 0)
    assert proximal.branch.startswith("Left kidney territory")
    assert option.lost_parenchyma_ml == pytest.approx(kidney_ml / 2, rel=0.04)
    assert option.remaining_ml == pytest.approx(kidney_ml - option.lost_parenchyma_ml, abs=0.01)
    assert measure_volume_ml(resection.devascularized) == pytest.approx(
        option.devascularized_ml, abs=0.01
    )
    assert get_foreground_points_mm(resection.devascularized)[:, 2].min() > -2
    assert any("counts as lost" in finding for finding in option.findings)


def test_wedge_removes_intersection_of_half_spaces():
    case = create_resection_case(LATERAL_TUMOR, has_lumens=False)
    planes = [CuttingPlane((-75, 0, 0), (-1, 0, sign)) for sign in (1, -1)]
    resection = case.with_resection_plan(1, "plane", planes).simulate_resection(1)
    x, _, z = get_foreground_points_mm(resection.specimen).T
    assert (np.abs(z) <= -75 - x + 0.01).all()
    assert x.max() == pytest.approx(-75, abs=1)
    assert resection.option.margin_mm == pytest.approx(25 / math.sqrt(2) - 12, abs=0.7)
    kidney_ml = case.size_measurements.kidneys[0].volume_ml
    assert measure_volume_ml(resection.remnant) == pytest.approx(
        kidney_ml - resection.option.removed_parenchyma_ml, abs=0.01
    )


@pytest.mark.parametrize("seed", range(3))
def test_wider_resection_never_costs_less(seed):
    random = np.random.default_rng(seed)
    center = tuple(random.uniform((-88, -10, -35), (-72, 10, 35)).tolist())
    case = create_resection_case((center, random.uniform(5, 12)), spacing=(2, 2, 2))
    case, normal = case.entering(egfr=70), random.normal(size=3)
    normal /= np.linalg.norm(normal)
    widths_mm = [0, *np.sort(random.uniform(0, 30, 5)).tolist()]
    margins = [measure_margin(case, width_mm) for width_mm in widths_mm]
    offsets_mm = [100, *(25 - 1.5 * width_mm for width_mm in widths_mm)]
    planes = [CuttingPlane(tuple(center + mm * normal), tuple(normal)) for mm in offsets_mm]
    sections = [case.with_resection_plan(1, "plane", [p]).simulate_resection(1) for p in planes]
    radical = case.compare_resections(1).options[-1]
    for options in (margins, [section.option for section in sections]):
        assert options[-1].devascularized_ml is not None
        assert options[-1].lost_parenchyma_ml > options[0].lost_parenchyma_ml
        costs = [
            (item.lost_parenchyma_ml, -item.remaining_ml, -item.egfr.after)
            for item in (*options, radical)
        ]
        assert np.diff(costs, axis=0).min() >= -0.002


def test_measurements_follow_selected_plan():
    case = create_resection_case(UPPER_POLE_TUMOR).entering(egfr=72)
    assert case.measurements.resections == ()
    measurements = plan_upper_pole(case, 30).measurements
    enucleation, margin, plane, radical = measurements.resections[0].options
    assert margin.removed_parenchyma_ml == case.measurements.tumors[0].margin_parenchyma_ml
    assert measurements.kidneys[0].remaining_ml == plane.remaining_ml
    assert (measurements.egfr_partial, measurements.egfr) == (plane.egfr, radical.egfr)
    assert enucleation.egfr.after > plane.egfr.after > radical.egfr.after


def test_two_tumors_share_one_remnant():
    case = create_resection_case(LATERAL_TUMOR, UPPER_POLE_TUMOR, has_lumens=False)
    case = case.with_resection_plan(1, "margin").with_resection_plan(2, "margin")
    first, second = (comparison.selected for comparison in case.measurements.resections)
    lost_ml = first.lost_parenchyma_ml + second.lost_parenchyma_ml
    expected_ml = case.measurements.kidneys[0].volume_ml - lost_ml
    assert first.remaining_ml == second.remaining_ml == pytest.approx(expected_ml, abs=0.01)


def test_proposed_plane_keeps_margin_at_pole():
    case = create_resection_case(UPPER_POLE_TUMOR).entering(margin_mm=3)
    option = case.with_resection_plan(1, "plane").compare_resections(1).selected
    assert option.margin_mm == pytest.approx(3, abs=0.1)
    assert option.planes[0].normal_ras[2] > 0.95


def test_wedge_is_proposed_for_central_tumor():
    case = create_resection_case(((-82, 0, 0), 10), has_lumens=False)
    option = case.with_resection_plan(1, "plane").compare_resections(1).selected
    assert len(option.planes) == 2
    assert option.margin_mm == pytest.approx(5, abs=0.1)
    single = case.with_resection_plan(1, "plane", ()).compare_resections(1).selected
    assert len(single.planes) == 1
    assert option.remaining_share > single.remaining_share


def test_changed_notes_outdate_saved_report():
    case = create_resection_case(UPPER_POLE_TUMOR)
    assert hash_measurements(case.with_notes("Note")) != hash_measurements(case)


def test_missing_lumens_are_not_reported_as_intact():
    option = measure_margin(create_resection_case(LATERAL_TUMOR, has_lumens=False), 8)
    names = ["cut_arteries", "cut_veins", "opens_collecting_system", "devascularized_ml"]
    assert [getattr(option, name) for name in names] == [None] * 4
    assert set(names) <= set(option.withheld)
    assert sum("not assessable" in finding for finding in option.findings) == 4


def test_open_sinus_without_excretory_phase_does_not_exclude_open_calyx():
    case = plan_upper_pole(create_resection_case(UPPER_POLE_TUMOR), 10)
    assert case.compare_resections(1).selected.opens_collecting_system is False
    phases = (PhaseRecord("arterial", None, "", 1.0, is_segmented=True),)
    option = case.with_record(replace(case.record, phases=phases)).compare_resections(1).selected
    assert option.opens_sinus
    assert option.opens_collecting_system is None


def test_plan_survives_saving_and_reopening(tmp_path):
    case = plan_upper_pole(create_resection_case(UPPER_POLE_TUMOR), 30).with_notes(" <b>Note\n2 ")
    case = case.with_clamps(case.propose_clamps())
    export_all(case, tmp_path / "result", ["json", "nifti", "seg.nrrd"])
    reopened = open_case(tmp_path / "result", case.ct)
    assert reopened.user_inputs == case.user_inputs
    assert reopened.user_inputs.notes == "<b>Note\n2"
    assert reopened.measurements.resections == case.measurements.resections


def test_plan_follows_edited_and_renumbered_tumor():
    planned = plan_upper_pole(create_resection_case(UPPER_POLE_TUMOR), 42)
    assert not planned.measurements.has_warning("plane_crosses_tumor")
    mask = create_resection_case(((-70, 0, 52), 13), ((-100, 0, 0), 16)).mask
    measurements = Case(mask, record=planned.record).measurements
    (comparison,) = measurements.resections
    assert (comparison.tumor_number, comparison.technique) == (2, "plane")
    assert comparison.selected.margin_mm == pytest.approx(-3, abs=0.6)
    assert measurements.has_warning("plane_crosses_tumor")


def test_plan_of_erased_tumor_is_retained_but_inactive():
    record = plan_upper_pole(create_resection_case(UPPER_POLE_TUMOR), 30).record
    case = create_resection_case(LATERAL_TUMOR).with_record(record)
    assert case.measurements.resections == ()
    assert len(case.with_resection_plan(1, "margin").user_inputs.resection_plans) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2, "margin"), "has no tumor 2"),
        ((1, "wedge"), "must be one of"),
        ((1, "plane", [CuttingPlane((0, 0, 0), (0, 0, 0))]), "must not be zero"),
        ((1, "plane", [CuttingPlane((0, math.nan, 0), (0, 0, 1))]), "3 finite coordinates"),
        ((1, "plane", [CuttingPlane((0, 0, 0), (0, 0, 1))] * 3), "1 or 2 planes, got 3"),
    ],
)
def test_invalid_plan_is_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        create_resection_case(LATERAL_TUMOR).with_resection_plan(*arguments)


def test_polar_tumor_needs_only_its_branch_clamped():
    case = create_resection_case(UPPER_POLE_TUMOR)
    clamp = case.clamp(case.propose_clamps())
    assert len(clamp.points_ras_mm) == 1
    assert clamp.parenchyma_shares[0] == pytest.approx(0.5, abs=0.03)
    assert clamp.whole_tumors == (True,)
    distal_mm = get_foreground_points_mm(clamp.distal_arteries)
    assert distal_mm[:, 2].min() > -2
    assert distal_mm[:, 2].max() > 40


def test_tumor_between_territories_needs_main_artery_clamped():
    case = create_resection_case(LATERAL_TUMOR)
    (point_mm,) = case.propose_clamps()
    assert point_mm[0] > -25
    assert case.clamp([point_mm]).parenchyma_shares[0] == 1


def test_branches_match_territories():
    case = create_resection_case(LATERAL_TUMOR)
    assert [branch.label for branch in case.arterial_branches] == ["L1", "L2"]
    for branch in case.arterial_branches:
        artery_z, territory_z = (
            get_foreground_points_mm(mask)[:, 2].mean()
            for mask in (branch.mask, case.territory_segments[branch.name])
        )
        assert artery_z * territory_z > 200


def test_clamp_proposal_without_arteries_names_reason():
    with pytest.raises(InputError, match="not assessable"):
        create_resection_case(LATERAL_TUMOR, has_lumens=False).propose_clamps()
