"""Sinus distance and exophytic fraction are robust to slice thickness and a partial-volume rim."""

import numpy as np
import pytest
from helpers.perturbations import add_partial_volume_rim, reslice_volume
from helpers.shapes import draw_kidneys_with_tumor

from KidneyTumorSegLib import Case, read_mask, read_scan
from KidneyTumorSegLib.image.boxes import pad_box


def score_largest_tumor(mask, ct=None):
    return Case(mask, ct=ct).nephrometry_measurements.tumors[0]


def get_tumor_kidney_box(instances, padding_mm):
    return pad_box(instances.tumors[0].component.region.box, padding_mm, instances.labels)


def assert_measurements_agree(tumors):
    assert np.ptp([tumor.sinus_distance_mm for tumor in tumors]) <= 2
    assert np.ptp([tumor.exophytic_share for tumor in tumors]) <= 0.1


@pytest.mark.parametrize("case_id", ["00022", "00141"])
def test_nephrometry_is_stable_under_real_mask_perturbations(data, case_id):
    instances = Case(read_mask(data / "masks" / f"case_{case_id}.nii.gz")).instances
    mask = instances.labels.crop(get_tumor_kidney_box(instances, 8))
    variants = [reslice_volume(mask, slice_mm) for slice_mm in (1, 3, 5)]
    variants.append(add_partial_volume_rim(variants[0], 2))
    assert_measurements_agree([score_largest_tumor(variant) for variant in variants])


def test_nephrometry_is_stable_when_real_ct_is_resliced(whole_scan):
    instances = Case(read_mask(whole_scan.parent), ct=read_scan(whole_scan)).instances
    box = get_tumor_kidney_box(instances, 12)
    mask, ct = instances.labels.crop(box), instances.scan.crop(box)
    resliced = score_largest_tumor(reslice_volume(mask, 5), reslice_volume(ct, 5))
    assert_measurements_agree([score_largest_tumor(mask, ct), resliced])


@pytest.mark.parametrize(("center", "radius"), [((-100, 0, 0), 12), ((-70, 0, 52), 18)])
def test_partial_volume_rim_does_not_change_exophytic_fraction(center, radius):
    mask = draw_kidneys_with_tumor(center, radius)
    expected = score_largest_tumor(mask).exophytic_share
    actual = score_largest_tumor(add_partial_volume_rim(mask, 2)).exophytic_share
    assert expected > 0.4 and actual == pytest.approx(expected, abs=0.03)
