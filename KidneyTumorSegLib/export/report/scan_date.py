"""The study date of a case's CT."""

from contextlib import suppress
from datetime import date

from pydicom import dcmread

from ...case.case import Case
from ...io.dicom.archives import materialize_dicom_files
from ...utils.dates import parse_dicom_date
from ...utils.errors import InputError


def read_scan_date(case: Case) -> date | None:
    """Return the CT's StudyDate, or None if its DICOM files are unavailable or lack one."""
    if case.ct and (files := case.ct.dicom_files[:1]):
        with suppress(InputError, OSError, ValueError), materialize_dicom_files(files) as (file,):
            header = dcmread(file, specific_tags=["StudyDate"], force=True)
            return parse_dicom_date(header.get("StudyDate"))
    return None
