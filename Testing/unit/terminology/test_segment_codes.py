"""Inference of a segment's label from its SNOMED codes and name."""

import pytest

from KidneyTumorSegLib.terminology.labels import CYST, KIDNEY, TUMOR
from KidneyTumorSegLib.terminology.segment_codes import (
    format_terminology_entry,
    infer_label,
    parse_terminology_entry,
)


@pytest.mark.parametrize(
    ("name_and_codes", "expected_label"),
    [
        (("A", "4147007", "18639004"), TUMOR),
        (("A", "108369006", "9846003"), TUMOR),
        (("A", "86049000"), TUMOR),
        (("A", "M-03000", "T-71000"), TUMOR),
        (("A", "52988006", "818981001", "Lesion", "Abdomen"), TUMOR),
        (("A", "C9385", "", "Renal Cell Carcinoma"), TUMOR),
        (("A", "4147007", "50403003", "Mass", "Cortex of kidney"), TUMOR),
        (("A", "18639004"), KIDNEY),
        (("Cyst 1", "52988006", "", "Lesion"), CYST),
        (("ccRCC", "85756007", "", "Tissue"), TUMOR),
        (("Kidney_L",), KIDNEY),
        (("Liver lesion", "52988006"), None),
        (("Tumor", "85756007", "10200004", "Tissue", "Liver"), None),
        (("A", "4147007", "23451007", "Mass", "Adrenal gland"), None),
    ],
)
def test_label_is_inferred_from_common_codes_or_names(name_and_codes, expected_label):
    assert infer_label(*name_and_codes) == expected_label


@pytest.mark.parametrize("side", ["left", None])
@pytest.mark.parametrize("label", [KIDNEY, TUMOR, CYST])
def test_terminology_entry_round_trip_preserves_label(label, side):
    entry = format_terminology_entry(label, side)
    assert infer_label("Segment_1", *parse_terminology_entry(entry)) == label
