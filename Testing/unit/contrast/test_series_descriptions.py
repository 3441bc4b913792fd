"""De-identification and parsing of DICOM series descriptions."""

import pytest

from KidneyTumorSegLib.contrast.series_descriptions import (
    parse_described_phase,
    sanitize_description,
)


def test_sanitize_description_removes_name_and_birth_date():
    description = "MÜLLER_Anna 19570412 Late Arterial 1.0 B30f"
    assert sanitize_description(description) == "late arterial 1.0 b30f"


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("Late Arterial", "arterial"),
        ("NON-CONTRAST", "unenhanced"),
        ("5 min delay", "excretory"),
        ("art + delay", None),
        ("Smith", None),
    ],
)
def test_parse_described_phase_requires_exactly_one_match(description, expected):
    assert parse_described_phase(description) == expected
