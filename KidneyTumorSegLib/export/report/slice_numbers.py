"""Mapping from patient coordinates to the series and image numbers that a PACS displays."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...case.case import Case
from ...image.geometry import lps_to_ras
from ...image.volume import Array, Volume
from ...io.dicom.archives import materialize_dicom_files
from ...io.dicom.headers import DicomSlice, read_slice_headers
from ...utils.errors import InputError


@dataclass(frozen=True, eq=False)
class SliceNumbering:
    """The numbers of a scan's slices.

    Attributes:
        normal: The slices' unit normal, in RAS.
        locations_mm: Each slice's position along `normal`.
        numbers: Each slice's number.
        template: A format string with the fields `numbers` and `s`, the plural suffix.
    """

    normal: Array
    locations_mm: Array
    numbers: list[int]
    template: str

    def format_slice_range(self, points_ras_mm: ArrayLike) -> str:
        """Return the slices that one or more points span, such as "series 5, images 40 to 52"."""
        locations_mm = np.atleast_2d(points_ras_mm) @ self.normal
        extremes_mm = (locations_mm.min(), locations_mm.max())
        numbers = sorted(
            {self.numbers[np.abs(self.locations_mm - mm).argmin()] for mm in extremes_mm}
        )
        plural_suffix = "s" if len(numbers) > 1 else ""
        return self.template.format(s=plural_suffix, numbers=" to ".join(map(str, numbers)))


def read_slice_numbering(case: Case) -> SliceNumbering:
    """Return the CT's DICOM image numbers or, without them, axial slices counted from the top."""
    if case.ct and case.ct.dicom_files:
        with (
            suppress(InputError, OSError, ValueError),
            materialize_dicom_files(case.ct.dicom_files) as files,
        ):
            headers = [header for file in files for header in read_slice_headers(file)]
            return _number_dicom_slices(headers)
    return _number_axial_slices(case.instances.labels)


def _number_dicom_slices(headers: list[DicomSlice]) -> SliceNumbering:
    """Raise ValueError unless there is one series number, and the image numbers are unique."""
    (series_number,) = {int(header.series_number) for header in headers}
    is_multiframe = len({header.path for header in headers}) == 1
    numbers = [h.frame + 1 if is_multiframe else int(h.instance_number) for h in headers]
    if len(set(numbers)) < len(numbers):
        raise ValueError("InstanceNumber is not unique within the series")
    normal_lps = headers[0].normal
    locations_mm = np.array([header.origin_mm @ normal_lps for header in headers])
    template = (f"series {series_number}, " if series_number else "") + "image{s} {numbers}"
    return SliceNumbering(lps_to_ras(normal_lps), locations_mm, numbers, template)


def _number_axial_slices(canonical_grid: Volume) -> SliceNumbering:
    normal, count = np.cross(*canonical_grid.affine[:3, 1:3].T), len(canonical_grid.array)
    normal /= np.linalg.norm(normal)
    locations_mm = canonical_grid.index_to_ras(np.outer(range(count), (1, 0, 0))) @ normal
    template = f"slice{{s}} {{numbers}} of {count} from the top"
    return SliceNumbering(normal, locations_mm, list(range(1, count + 1)), template)
