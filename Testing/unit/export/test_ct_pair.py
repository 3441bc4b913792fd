"""`--export ct` writes an image and label pair that ITK accepts, and preserves user files."""

import numpy as np
import pytest
import SimpleITK as sitk
from helpers.sample_case import create_sample_case, create_sample_mask
from helpers.shapes import create_ct_for_mask

from KidneyTumorSegLib import Case, InputError, export_all, open_case
from KidneyTumorSegLib.image.orientation import to_canonical


@pytest.mark.parametrize("geometry", ["axial", "oblique", "tilted", "cropped and reordered"])
def test_itk_label_statistics_match_the_source(tmp_path, geometry):
    mask = create_sample_mask("axial" if " " in geometry else geometry)
    ct = create_ct_for_mask(mask)
    mask = to_canonical(mask.crop(np.s_[3:-2, 1:-1, 1:-2])) if " " in geometry else mask
    export_all(Case(mask, ct=ct), tmp_path, "ct")
    mask_name = "ct_labels.nii.gz" if geometry == "tilted" else "segmentation.nii.gz"
    scan, labels = (sitk.ReadImage(tmp_path / name) for name in ("ct.nii.gz", mask_name))
    # This filter rejects images that do not occupy the same physical space.
    statistics = sitk.LabelStatisticsImageFilter()
    statistics.Execute(scan, labels)
    for label, hu in {1: 180, 2: 80, 3: 10}.items():
        assert statistics.GetMinimum(label) == statistics.GetMaximum(label) == hu
        volume_ml = statistics.GetCount(label) * np.prod(labels.GetSpacing()) / 1000
        assert volume_ml == pytest.approx(
            (mask.array == label).sum() * mask.voxel_volume_ml, rel=1e-4
        )


def test_exported_ct_is_kept_when_saving_without_a_ct(tmp_path):
    export_all(create_sample_case(), tmp_path, "ct")
    original_bytes, case = (tmp_path / "ct.nii.gz").read_bytes(), open_case(tmp_path)
    case.mask.array[case.mask.array == 3] = 1
    export_all(Case(case.mask, record=case.record, merge_base=case.merge_base), tmp_path, "nifti")
    assert (tmp_path / "ct.nii.gz").read_bytes() == original_bytes


def test_ct_export_requires_a_ct(tmp_path):
    with pytest.raises(InputError, match="needs the CT"):
        export_all(Case(create_sample_mask()), tmp_path, "ct")


def test_user_file_named_ct_is_preserved(tmp_path):
    (user_path := tmp_path / "ct.nii.gz").write_text("mine")
    for margin_mm in (5, 7):
        export_all(create_sample_case(margin_mm=margin_mm), tmp_path, "nifti")
    assert user_path.read_text() == "mine"
    export_all(create_sample_case(), tmp_path, "ct")
    assert (tmp_path / "ct.kept-1.nii.gz").read_text() == "mine"
