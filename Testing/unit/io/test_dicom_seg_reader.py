"""Reading of DICOM SEG files that other programs wrote."""

import shutil

import highdicom
import numpy as np
import pydicom
import pytest
from helpers.sample_case import write_ct_series
from helpers.shapes import (
    LEFT_KIDNEY,
    create_ct_for_mask,
    draw_mask,
    get_warning_codes,
    make_ellipsoid,
)
from pydicom.data import get_testdata_file
from pydicom.sr.coding import Code
from pydicom.uid import RLELossless

from KidneyTumorSegLib import InputError, measure, read_mask, read_scan
from KidneyTumorSegLib.image.grid_alignment import are_masks_equal

KIDNEY_CODE, MASS_CODE = Code("64033007", "SCT", "Kidney"), Code("4147007", "SCT", "Mass")
LIVER_CODE = Code("10200004", "SCT", "Liver")
# highdicom requires these attributes, but accepts empty values.
REQUIRED_KEYWORDS = (
    *("PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


@pytest.fixture(scope="module")
def mask():
    shapes = [(LEFT_KIDNEY, 1), (make_ellipsoid((-87, 12, 25), 14), 2)]
    return draw_mask(shapes, (-115, -36, -66), (-30, 36, 66), (1.5, 2, 3))


@pytest.fixture
def write_seg(mask, tmp_path):
    """Return a function that writes `mask` with highdicom, beside its CT series."""
    ct_directory = write_ct_series(create_ct_for_mask(mask), tmp_path / "ct")

    def write(
        seg_type="BINARY",
        code=MASS_CODE,
        region=KIDNEY_CODE,
        planes=None,
        declared_spacing_mm=None,
        **options,
    ):
        planes = list(planes or range(mask.array.shape[2]))
        sources = [pydicom.dcmread(ct_directory / f"{plane}.dcm") for plane in planes]
        for source in sources:
            source.update(dict.fromkeys(REQUIRED_KEYWORDS))
            if declared_spacing_mm:
                source.SpacingBetweenSlices = declared_spacing_mm
        pixels = mask.array.T[planes]
        if seg_type == "FRACTIONAL":
            fractions = [np.where(pixels == label, 0.6, 0.4 * (pixels > 0)) for label in (1, 2)]
            pixels = np.stack(fractions, -1)
        segments = [
            highdicom.seg.SegmentDescription(1, "A", KIDNEY_CODE, KIDNEY_CODE, "MANUAL"),
            highdicom.seg.SegmentDescription(
                2, "B", code, code, "MANUAL", anatomic_regions=[region]
            ),
        ]
        metadata = highdicom.UID(), 1, highdicom.UID(), 1, "a", "b", "1", "1"
        seg = highdicom.seg.Segmentation(sources, pixels, seg_type, segments, *metadata, **options)
        seg.save_as(tmp_path / "IM000001")
        return tmp_path / "IM000001"

    return write


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"seg_type": "LABELMAP"},
        {"seg_type": "LABELMAP", "transfer_syntax_uid": RLELossless, "omit_empty_frames": False},
        {"seg_type": "FRACTIONAL"},
        {"seg_type": "FRACTIONAL", "max_fractional_value": 100},
        {"region": Code("18639004", "SCT", "Left kidney")},
        {"code": Code("86049000", "SCT", "Neoplasm, Primary")},
        {"code": Code("C9385", "NCIt", "Renal Cell Carcinoma")},
        {"declared_spacing_mm": 1.5},
        {"declared_spacing_mm": 5},
    ],
    ids=str,
)
def test_highdicom_seg_variants_give_original_mask(write_seg, mask, options):
    actual = read_mask(write_seg(**options))
    assert are_masks_equal(actual, mask) and actual.read_warnings == ()


def test_thicker_slices_are_not_read_as_gaps(write_seg, mask):
    actual = read_mask(write_seg(planes=[*range(20), *range(20, 46, 2)]))
    assert np.count_nonzero(actual.array) == pytest.approx(np.count_nonzero(mask.array), rel=0.02)


def test_liver_mass_is_excluded_with_warning(write_seg):
    measurements = measure(write_seg(region=LIVER_CODE))
    assert not measurements.tumors and "other_segments" in get_warning_codes(measurements)


def test_labels_argument_overrides_segment_codes(write_seg, mask):
    assert are_masks_equal(read_mask(write_seg(region=LIVER_CODE), "tumor=2"), mask)


def test_seg_is_found_in_study_directory(write_seg, mask):
    assert are_masks_equal(read_mask(write_seg().parent), mask)


def test_seg_is_rejected_as_scan(write_seg):
    with pytest.raises(InputError, match="it is a DICOM SEG"):
        read_scan(write_seg())


def test_directory_with_two_seg_files_is_rejected(write_seg, tmp_path):
    shutil.copy(write_seg(), tmp_path / "IM000002")
    with pytest.raises(InputError, match="contains 2 SEG files"):
        read_mask(tmp_path)


def test_rt_structure_set_is_rejected_with_specific_error(tmp_path):
    path = shutil.copy(get_testdata_file("rtstruct.dcm", download=False), tmp_path)
    for read, source in ((read_mask, path), (read_mask, tmp_path), (read_scan, path)):
        with pytest.raises(InputError, match="it is an RT structure set"):
            read(source)
