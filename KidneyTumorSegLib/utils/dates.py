"""Parsing of DICOM dates, without importing pydicom."""

from datetime import date, datetime


def parse_dicom_date(value: object) -> date | None:
    """Parse a DICOM DA value, such as StudyDate.

    Args:
        value: The date as YYYYMMDD, or None.

    Returns:
        The date, or None if `value` is missing or invalid, as it often is after anonymization.
    """
    try:
        return datetime.strptime(str(value), "%Y%m%d").date()
    except ValueError:
        return None
