"""Attenuation and enhancement of a lesion across phases."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.studies import TUMOR_CENTER_MM, analyze_study, generate_phase

from KidneyTumorSegLib import Case
from KidneyTumorSegLib.formatting.measurement_text import format_t_category
from KidneyTumorSegLib.image.grid_alignment import sample_nearest_voxel
from KidneyTumorSegLib.terminology.labels import CYST, TUMOR

TUMOR_HU_BY_PHASE = {"unenhanced": 30, "arterial": 130, "excretory": 60}


@pytest.fixture(scope="module")
def cached_record(three_phase_case):
    return three_phase_case.with_cached_ct_measurements().record


@pytest.fixture(scope="module")
def edited_mask(three_phase_case):
    """The mask without the cranial part of the tumor."""
    mask = three_phase_case.mask
    labels = mask.array.copy()
    labels[: round(mask.ras_to_index(TUMOR_CENTER_MM)[0]) - 2] %= TUMOR
    return mask.with_array(labels)


def test_attenuation_is_measured_in_each_phase(three_phase_case):
    (tumor,) = three_phase_case.study_measurements.tumors
    assert tumor.attenuation_hu == pytest.approx(TUMOR_HU_BY_PHASE, abs=3)
    assert tumor.enhancement_hu == pytest.approx(100, abs=4)
    assert (tumor.enhancement, tumor.contains_fat) == ("enhancing", False)


def test_registered_phases_show_tumor_at_same_position(three_phase_case):
    scans = three_phase_case.get_registered_phases(TUMOR_CENTER_MM)
    center_hu = {
        phase: sample_nearest_voxel(scan, TUMOR_CENTER_MM[None])[0] for phase, scan in scans.items()
    }
    assert center_hu == pytest.approx(TUMOR_HU_BY_PHASE, abs=25)


@pytest.mark.parametrize(
    ("label", "arterial_hu", "has_nodule", "expected"),
    [
        (TUMOR, 45, False, "indeterminate"),
        (TUMOR, 34, False, "not enhancing"),
        (TUMOR, 30, True, "enhancing"),
        (CYST, 30, False, "not enhancing"),
    ],
)
def test_enhancement_category(arterial, unenhanced, label, arterial_hu, has_nodule, expected):
    lesion = arterial.mask.array == TUMOR
    scan = arterial.scan.with_array(np.where(lesion, arterial_hu, arterial.scan.array))
    if has_nodule:
        k, j, i = np.rint(scan.ras_to_index(TUMOR_CENTER_MM + 4)).astype(int)
        scan.array[k - 1 : k + 2, j - 2 : j + 3, i - 2 : i + 3] = 130
    mask = arterial.mask.with_array(np.where(lesion, label, arterial.mask.array).astype(np.uint8))
    case = analyze_study(replace(arterial, scan=scan, mask=mask), unenhanced)
    (mass,) = (*case.study_measurements.tumors, *case.study_measurements.cysts)
    assert mass.enhancement == expected
    if label == TUMOR:
        assert ("does not enhance" in format_t_category(mass)) == (expected == "not enhancing")


def test_macroscopic_fat_is_detected_in_unenhanced_phase():
    case = analyze_study(generate_phase("unenhanced", slice_mm=3, tumor_hu=-45))
    (tumor,) = case.study_measurements.tumors
    assert tumor.contains_fat
    assert tumor.withheld["enhancement_hu"] == "there is no contrast-enhanced phase"


def test_cached_attenuation_is_used_without_scans(three_phase_case, cached_record):
    (tumor,) = Case(three_phase_case.mask, record=cached_record).study_measurements.tumors
    assert tumor.attenuation_hu == three_phase_case.study_measurements.tumors[0].attenuation_hu


def test_mask_edit_invalidates_cached_attenuation(three_phase_case, cached_record, edited_mask):
    single_phase_ct = three_phase_case.ct.with_array(three_phase_case.ct.array)
    case = Case(edited_mask, ct=single_phase_ct, record=cached_record)
    (tumor,) = case.study_measurements.tumors
    assert list(tumor.attenuation_hu) == ["arterial"]
    assert "unenhanced phase is not available" in tumor.withheld["enhancement"]


def test_enhancement_is_remeasured_after_mask_edit(three_phase_case, edited_mask):
    (tumor,) = replace(three_phase_case, mask=edited_mask).study_measurements.tumors
    assert tumor.enhancement == "enhancing"
