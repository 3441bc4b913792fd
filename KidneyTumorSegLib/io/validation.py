"""Validation of CT scans and masks, shared by the file readers and the Slicer module."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..image.hounsfield import MAX_FAT_HU, PADDING_HU
from ..image.volume import Array, Volume
from ..terminology.labels import CYST
from ..utils.errors import InputError
from .hounsfield_offset import detect_offset_hu
from .segments import LABELS_OPTION_HINT

MAX_VOXEL_COUNT = 2_500_000_000
MAX_SCAN_EXTENT_MM = 3000
MIN_SLICE_COUNT = 3
SPACING_RANGE_MM = (0.05, 20.0)
# A CT has at least this fraction of voxels with the attenuation of fat or air.
MIN_FAT_OR_AIR_FRACTION = 0.002
MAX_LABEL_VALUE = 65535
# Labels that were stored as scaled 8-bit integers deviate from integers by up to this much.
LABEL_ROUNDING_TOLERANCE = 0.02
MISSING_DATA_FILE_MESSAGE = "the data file that its header names is missing"
MISSING_ORIENTATION_MESSAGE = "its header has no orientation, so left and right are unknown"


def validate_shape(shape: Sequence[int], source: object, min_slices: int = 1) -> None:
    """Validate the dimensions in a header, before any voxel is allocated.

    Raises:
        InputError: `shape` has fewer than 3 axes, a spatial axis shorter than `min_slices`, or
            more than `MAX_VOXEL_COUNT` voxels.
    """
    size = " x ".join(map(str, shape))
    if len(shape) < 3 or min(shape[:3]) < min_slices:
        raise InputError(
            source, f"not a 3D scan of {min_slices} or more slices: its shape is {size}"
        )
    if math.prod(shape) > MAX_VOXEL_COUNT:
        cause = f"too large: {size} exceeds the limit of {MAX_VOXEL_COUNT:,} voxels"
        raise InputError(source, cause)


def validate_scan(scan: Volume, source: object, min_slices: int = MIN_SLICE_COUNT) -> Volume:
    """Verify that a volume is a CT in Hounsfield units with plausible geometry.

    Args:
        scan: The volume to validate.
        source: Its path or name, for error messages.
        min_slices: The minimum length of each axis.

    Returns:
        The scan in native byte order, with non-finite values replaced by `PADDING_HU`.

    Raises:
        InputError: The geometry is implausible, or the values are constant, offset, or not CT.
    """
    _validate_grid(scan, source, min_slices)
    array = scan.array
    sample = sample_voxels(array)
    if array.dtype.kind == "f" and not np.isfinite(array.sum(dtype=float)):
        array = np.nan_to_num(array, nan=PADDING_HU, posinf=PADDING_HU, neginf=PADDING_HU)
    if not sample.min() < sample.max() and array.min() == array.max():
        raise InputError(source, f"empty: every voxel is {sample.min():g}")
    if offset_hu := detect_offset_hu(sample):
        raise InputError(
            source,
            f"not in Hounsfield units: its values are about {abs(offset_hu)} too"
            f" {'high' if offset_hu > 0 else 'low'}, as when a converter omits the rescale"
            " intercept or applies it twice; convert it again, or remove that offset",
        )
    # The sample keeps its NaN values: otherwise a NaN-padded MR or PET would appear to contain air.
    if np.mean(sample < MAX_FAT_HU) < MIN_FAT_OR_AIR_FRACTION:
        raise InputError(
            source,
            f"not a CT in Hounsfield units: its values range from {np.nanmin(scan.array):g} to"
            f" {np.nanmax(scan.array):g}, with no fat or air (MR, PET, a label map, an 8-bit"
            " image or too narrow a window?)",
        )
    return replace(scan, array=array.astype(array.dtype.newbyteorder("="), copy=False))


def sample_voxels(array: Array) -> Array:
    """Return the values of a regular subgrid with at most 128 voxels along each axis."""
    subsampling = tuple(slice(None, None, 1 + length // 128) for length in array.shape)
    return array[subsampling].ravel(order="K")


def validate_mask(mask: Volume, source: object) -> Volume:
    """Verify that a volume contains only the labels 0 to 3, and return it as uint8.

    Raises:
        InputError: The geometry is implausible, or a voxel has another value.
    """
    labels = to_integer_labels(mask, source)
    if labels.max() > CYST:
        raise InputError(
            source,
            "not a mask of 0 background, 1 kidney, 2 tumor and 3 cyst: it has other values, up to"
            f" {labels.max()}; {LABELS_OPTION_HINT}",
        )
    return Volume(labels, mask.affine, read_warnings=mask.read_warnings)


def to_integer_labels(mask: Volume, source: object) -> Array:
    """Convert the voxels of a label map to the smallest sufficient unsigned integer type.

    Raises:
        InputError: The geometry is implausible, or a value is not within
            `LABEL_ROUNDING_TOLERANCE` of an integer from 0 to `MAX_LABEL_VALUE`.
    """
    _validate_grid(mask, source, min_slices=1)
    array = mask.array
    if array.dtype == np.uint8:
        return array
    low, high = float(array.min()), float(array.max())
    if low >= -LABEL_ROUNDING_TOLERANCE and high <= MAX_LABEL_VALUE:
        dtype = np.min_scalar_type(round(high))
        if array.dtype.kind != "f":
            return array.astype(dtype, copy=False)
        if (labels := _round_labels(array, dtype)) is not None:
            return labels
    raise InputError(
        source,
        f"not a mask: its values, from {low:g} to {high:g}, are not all integers from 0 to"
        f" {MAX_LABEL_VALUE}",
    )


def _round_labels(array: Array, dtype: np.dtype) -> Array | None:
    """Round a float array to `dtype`; return None if a value is not close to an integer."""
    labels = np.empty_like(array, dtype)
    # Plane by plane in memory order, to avoid allocating a second float volume.
    axis = int(np.abs(array.strides).argmax())
    for rounded, plane in zip(labels.swapaxes(0, axis), array.swapaxes(0, axis), strict=True):
        rounded[:] = np.rint(plane)
        if np.abs(plane - rounded).max() > LABEL_ROUNDING_TOLERANCE:
            return None
    return labels


def _validate_grid(volume: Volume, source: object, min_slices: int) -> None:
    validate_shape(volume.array.shape, source, min_slices)
    if volume.array.dtype.kind not in "buif" or volume.array.ndim > 3:
        raise InputError(source, "not a CT or mask: its voxels are not real scalars")
    spacing_mm = volume.spacing_mm
    low, high = SPACING_RANGE_MM
    if not (np.isfinite(volume.affine).all() and low <= min(spacing_mm) <= max(spacing_mm) <= high):
        size = " x ".join(f"{spacing:.3g}" for spacing in spacing_mm)
        raise InputError(source, f"voxel spacing must be {low:g} to {high:g} mm, got {size} mm")
    if (extent_mm := max(spacing_mm * volume.array.shape)) > MAX_SCAN_EXTENT_MM:
        cause = f"extent must be at most {MAX_SCAN_EXTENT_MM} mm, got {extent_mm:.0f} mm"
        raise InputError(source, cause)
    if volume.voxel_volume_ml * 1000 < 0.5 * spacing_mm.prod():
        raise InputError(source, "the axes in its header are far from orthogonal")
