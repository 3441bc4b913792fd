"""Recognition of lumen and territory segments by name."""

import pytest

from KidneyTumorSegLib.terminology.lumens import (
    RENAL_ARTERIES,
    format_territory_name,
    infer_lumen_name,
    is_generated_segment_name,
)


@pytest.mark.parametrize(
    ("segment_name", "expected"), [("accessory artery 2", RENAL_ARTERIES), ("splenic artery", None)]
)
def test_infer_lumen_name_accepts_only_renal_structures(segment_name, expected):
    assert infer_lumen_name(segment_name) == expected


@pytest.mark.parametrize("kidney_name", ["Left kidney", "Right kidney", "Kidney 1"])
def test_territory_name_is_recognized_as_generated(kidney_name):
    assert is_generated_segment_name(format_territory_name(kidney_name, 12))


@pytest.mark.parametrize("segment_name", ["Accessory artery", "Liver territory 1"])
def test_user_segment_name_is_not_recognized_as_generated(segment_name):
    assert not is_generated_segment_name(segment_name)
