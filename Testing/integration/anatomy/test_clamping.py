"""Clamp simulation on a kidney with a main artery and a lower-pole accessory artery."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.studies import TUMOR_CENTER_MM, TWO_ARTERIES

from KidneyTumorSegLib import InputError
from KidneyTumorSegLib.case.lesion_reference import LesionReference
from KidneyTumorSegLib.image.grid_alignment import sample_nearest_voxel
from KidneyTumorSegLib.vessels.arterial_supply import format_tumor_bed_ischemia

MAIN_MM, ACCESSORY_MM = ((artery.origin + artery.bifurcation) / 2 for artery in TWO_ARTERIES)


@pytest.fixture(scope="module")
def accessory_clamp(three_phase_case):
    return three_phase_case.clamp([ACCESSORY_MM])


@pytest.fixture(scope="module")
def main_clamp(three_phase_case):
    return three_phase_case.clamp([MAIN_MM])


def test_accessory_clamp_makes_lower_pole_ischemic(accessory_clamp):
    poles_mm = np.array([(72, -26, -42), (72, -26, 42)])
    assert sample_nearest_voxel(accessory_clamp.starved, poles_mm).tolist() == [1, 0]
    assert accessory_clamp.tumor_bed_shares[0] > 0.7


def test_accessory_clamp_summary_names_one_territory(accessory_clamp):
    assert accessory_clamp.summary.count("of territory") == 1
    bed_fraction = accessory_clamp.tumor_bed_shares[0]
    assert format_tumor_bed_ischemia(1, bed_fraction) in accessory_clamp.summary


def test_main_clamp_leaves_lower_pole_tumor_perfused(main_clamp):
    assert main_clamp.whole_tumors == (False,)


def test_ischemic_fractions_of_all_arteries_sum_to_one(main_clamp, accessory_clamp):
    total = main_clamp.parenchyma_shares[0] + accessory_clamp.parenchyma_shares[0]
    assert total == pytest.approx(1, abs=0.002)


def test_clamping_all_arteries_reports_complete_ischemia(three_phase_case):
    clamp = three_phase_case.clamp([MAIN_MM, ACCESSORY_MM])
    territories = three_phase_case.measurements.kidneys[0].territories
    assert clamp.whole_tumors == (True,)
    assert clamp.summary.count("all of territory") == len(territories)
    assert "Tumor 1 would be ischemic in all of its bed." in clamp.summary
    assert "estimate" in clamp.summary


def test_stored_clamp_appears_in_measurements(three_phase_case, accessory_clamp):
    clamps = (LesionReference(tuple(ACCESSORY_MM)),)
    case = three_phase_case.with_user_inputs(replace(three_phase_case.user_inputs, clamps=clamps))
    assert case.study_measurements.clamp.parenchyma_shares == accessory_clamp.parenchyma_shares


def test_clamp_far_from_arteries_is_rejected(three_phase_case):
    with pytest.raises(InputError, match="no renal artery lies within"):
        three_phase_case.clamp([TUMOR_CENTER_MM])


@pytest.mark.parametrize(
    ("fraction", "expected"),
    [
        (0.8, "Tumor 2 would be ischemic in 80% of its bed."),
        (0.001, "Tumor 2 would remain perfused."),
        (None, "Tumor 2 has no estimate of its perfusion."),
    ],
)
def test_format_tumor_bed_ischemia(fraction, expected):
    assert format_tumor_bed_ischemia(2, fraction) == expected
