"""Verifies that a CT from Slicer still has the geometry of its source DICOM files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..image.geometry import build_affine_from_lps
from ..image.volume import Array, Volume
from ..io.dicom.archives import materialize_dicom_files
from ..io.dicom.headers import DicomSlice, read_slice_headers
from ..io.dicom.pixel_data import iter_pixels_hu
from ..utils.errors import InputError

ERROR_SUBJECT = "DICOM SEG"
SAMPLED_SLICE_FRACTIONS = (0.25, 0.5, 0.75)
SHIFT_PIXELS = 2


def attach_dicom_files(ct: Volume | None, files: list[str]) -> Volume:
    """Returns `ct` with its source `files`, which the DICOM exports reference.

    A SEG is aligned with its images by patient coordinates, so it would be misplaced on the
    original images if the CT was transformed.

    Raises:
        InputError: There is no CT, a file is missing, or the CT no longer matches the files.
    """
    if ct is None or not files:
        raise InputError(ERROR_SUBJECT, "needs a CT that was loaded from DICOM")
    paths = tuple(dict.fromkeys(map(Path, files)))
    with materialize_dicom_files(paths) as readable_paths:
        if not all(path.is_file() for path in readable_paths):
            raise InputError(ERROR_SUBJECT, "the CT's DICOM files can no longer be found")
        slices = [
            dicom_slice for path in readable_paths for dicom_slice in read_slice_headers(path)
        ]
        slices.sort(key=lambda dicom_slice: dicom_slice.location_mm)
        sampled_slices = (
            slices[int(len(slices) * fraction)] for fraction in SAMPLED_SLICE_FRACTIONS
        )
        if not slices or not all(
            _matches_dicom_slice(ct, dicom_slice) for dicom_slice in sampled_slices
        ):
            cause = "the CT no longer matches its DICOM files: it was moved, transformed or changed"
            raise InputError(ERROR_SUBJECT, cause)
    return replace(ct, dicom_files=paths)


def _matches_dicom_slice(ct: Volume, frame: DicomSlice) -> bool:
    """Whether `ct` matches `frame` much better unshifted than shifted.

    Equality cannot be required, because a non-uniformly spaced series is resampled.
    """
    (dicom_pixels_hu,) = iter_pixels_hu([frame])
    steps_mm = np.column_stack([frame.normal, frame.pixel_steps_mm[:, ::-1]])

    def compute_mean_error(plane: Array) -> float:
        return float(np.abs(plane - dicom_pixels_hu)[(slice(SHIFT_PIXELS + 1, -1),) * 2].mean())

    def sample_ct_plane(offset_mm: float) -> Array:
        to_ras = build_affine_from_lps(steps_mm, frame.origin_mm + offset_mm * frame.normal)
        to_ct, shape = np.linalg.inv(ct.affine) @ to_ras, (1, *dicom_pixels_hu.shape)
        return ndimage.affine_transform(
            ct.array, to_ct, output_shape=shape, output=np.float32, order=1, mode="nearest"
        )[0]

    ct_plane, slice_mm = sample_ct_plane(0), float(ct.spacing_mm.max())
    in_plane_shift_error = compute_mean_error(np.roll(ct_plane, SHIFT_PIXELS, axis=(0, 1)))
    through_plane_shift_error = min(
        compute_mean_error(sample_ct_plane(-slice_mm)),
        compute_mean_error(sample_ct_plane(slice_mm)),
    )
    return compute_mean_error(ct_plane) < min(
        0.5 * in_plane_shift_error, 0.75 * through_plane_shift_error
    )
