"""The CT on the mask's grid, as a NIfTI image and label pair for ITK and radiomics tools."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from ..case.case import Case
from ..image.gantry_tilt import remove_gantry_tilt
from ..image.hounsfield import PADDING_HU
from ..image.orientation import Reorientation, is_same_grid, to_canonical
from ..image.volume import Volume
from ..io.nifti import has_orthogonal_axes, write_nifti
from ..utils.errors import InputError
from .kinds import EXPORT_FILE_NAMES, UNTILTED_MASK_FILE_NAME


def write_ct_pair(case: Case, output_directory: Path) -> None:
    """Write `ct.nii.gz`. ITK rejects gantry tilt, so it is removed, with a matching mask file.

    Raises:
        InputError: If the case has no CT.
    """
    if case.ct is None:
        raise InputError("--export ct", "needs the CT")
    scan = _reindex_to_mask_grid(case.ct, case.mask)
    if not has_orthogonal_axes(case.mask):
        scan = remove_gantry_tilt(_move_slice_axis_last(scan), fill_value=PADDING_HU)
        mask = remove_gantry_tilt(_move_slice_axis_last(case.mask))
        write_nifti(mask, output_directory / UNTILTED_MASK_FILE_NAME)
    write_nifti(scan, output_directory / EXPORT_FILE_NAMES["ct"])


def _reindex_to_mask_grid(scan: Volume, mask: Volume) -> Volume:
    """Crop and reorient `scan` like `mask`, whose voxels must coincide with the scan's."""
    canonical_scan = to_canonical(scan)
    if is_same_grid(canonical_scan, to_canonical(mask)):
        return mask.with_array(Reorientation.from_volume(mask).apply_inverse(canonical_scan.array))
    mask_to_scan = np.rint(np.linalg.inv(scan.affine) @ mask.affine)
    array = ndimage.affine_transform(
        scan.array, mask_to_scan, output_shape=mask.array.shape, order=0, cval=PADDING_HU
    )
    return mask.with_array(array)


def _move_slice_axis_last(volume: Volume) -> Volume:
    """Put the two most nearly orthogonal axes first; among equals, the coarsest axis goes last."""
    directions = volume.affine[:3, :3] / volume.spacing_mm
    cosines = np.abs(directions.T @ directions).round(4)
    slice_axis = min(range(3), key=lambda a: (cosines[a - 1, a - 2], -volume.spacing_mm[a]))
    axis_order = (*(axis for axis in range(3) if axis != slice_axis), slice_axis)
    return Reorientation(axis_order, ()).apply(volume)
