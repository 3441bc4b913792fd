"""Parsing of DICOM dates."""

from datetime import date

import pytest

from KidneyTumorSegLib.utils.dates import parse_dicom_date


def test_valid_dicom_date_is_parsed():
    assert parse_dicom_date("19990203") == date(1999, 2, 3)


@pytest.mark.parametrize("value", [None, "", "00000000", "20240230", "ANONYMIZED"])
def test_missing_or_invalid_dicom_date_gives_none(value):
    assert parse_dicom_date(value) is None
