"""NIfTI reader and writer. nibabel handles the header, and the voxels are streamed directly."""

import logging
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Any, cast

import nibabel
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from ..image.geometry import apply_affine, get_box_corners
from ..image.memory_order import iter_fortran_chunks
from ..image.volume import Array, Volume
from ..utils.errors import InputError
from .validation import MISSING_ORIENTATION_MESSAGE, validate_shape
from .volume_selection import extract_volume, format_series_name, parse_volume_index

MM_PER_NIFTI_UNIT = {"meter": 1000.0, "micron": 0.001}
# The theoretical limit of the deflate format.
MAX_COMPRESSION_RATIO = 1032
READ_CHUNK_BYTES = 1 << 22
MAX_QFORM_DISPLACEMENT_MM = 1
NIFTI_READ_ERRORS: tuple[type[Exception], ...] = (
    *(OSError, EOFError, ValueError, KeyError, OverflowError),
    *(zlib.error, cast(type[Exception], isal_zlib.error), ImageFileError, HeaderDataError),
)

# nibabel would log its own report of a corrupt header in addition to the InputError.
logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)


def read_nifti_grid(path: Path) -> Volume:
    """Read the shape and affine of a NIfTI file, without its voxels.

    Raises:
        InputError: The header is corrupt, or its orientation is missing or ambiguous.
    """
    with _open_nifti(path) as image:
        return Volume(np.broadcast_to(np.uint8(0), image.shape[:3]), _get_affine_mm(image, path))


def read_nifti(path: Path, series: str | None = None) -> Volume:
    """Read a `.nii` or `.nii.gz` file, applying its intensity scaling.

    Args:
        path: The file.
        series: The volume of a 4D file, counted from 1.

    Raises:
        InputError: The file is corrupt or too large, or its orientation is missing or ambiguous.
    """
    with _open_nifti(path) as image:
        index = parse_volume_index(image.shape, series, path)
        affine = _get_affine_mm(image, path)
        warnings = tuple(_iter_qform_warnings(image, affine))
        array = extract_volume(_read_unscaled_voxels(image.dataobj, path), index)
    slope, intercept = image.dataobj.slope, image.dataobj.inter
    if (slope, intercept) != (1, 0) and array.dtype.kind in "iuf":
        # nibabel's scaling would convert the whole scan to float64.
        array = array.astype(np.float32)
        array *= slope
        array += intercept
    return Volume(
        array, affine, read_warnings=warnings, series=format_series_name(image.shape, index)
    )


def write_nifti(volume: Volume, path: Path) -> None:
    """Write `volume` as NIfTI-1, with gzip compression if `path` ends in `.gz`."""
    image = nibabel.Nifti1Image(volume.array, volume.affine)
    image.header.set_xyzt_units("mm")
    image.set_sform(volume.affine, "scanner")
    # A qform cannot represent gantry tilt, and must not contradict the sform.
    if has_orthogonal_axes(volume):
        image.set_qform(volume.affine, "scanner")
    image.header.set_slope_inter(1, 0)
    with _open_byte_stream(path, "wb") as file:
        image.header.write_to(file)
        # nibabel would transpose every voxel, although a mask is mostly background.
        for chunk in iter_fortran_chunks(volume.array.astype(image.get_data_dtype(), copy=False)):
            file.write(chunk.data)


def has_orthogonal_axes(volume: Volume) -> bool:
    """Return whether the affine of `volume` is free of shear."""
    directions = volume.affine[:3, :3] / volume.spacing_mm
    return np.allclose(directions.T @ directions, np.eye(3), atol=1e-4)


@contextmanager
def _open_byte_stream(path: Path, mode: str) -> Iterator[BufferedIOBase]:
    """Open `path`, through ISA-L if it is gzipped, which is several times faster than zlib."""
    with path.open(mode) as file:
        if path.suffix.lower() != ".gz":
            yield cast(BufferedIOBase, file)
        else:
            # Without a file name and a timestamp, the output is reproducible.
            with igzip.IGzipFile("", mode, 1, file, mtime=0) as stream:
                yield stream


@contextmanager
def _open_nifti(path: Path) -> Iterator[Any]:
    """Yield the nibabel image, and convert read errors in the block to `InputError`."""
    try:
        image: Any = nibabel.load(path, mmap=False)
        validate_shape(image.shape, path)
        yield image
    except PermissionError:
        raise
    except NIFTI_READ_ERRORS as error:
        raise InputError(path, "not a readable NIfTI file: corrupt or truncated") from error


def _read_unscaled_voxels(proxy: Any, path: Path) -> Array:
    """Read the voxels. Unlike nibabel, verify the declared size first and the checksum last."""
    byte_count = math.prod(proxy.shape) * proxy.dtype.itemsize
    if not 0 <= byte_count <= MAX_COMPRESSION_RATIO * path.stat().st_size:
        raise EOFError
    content = np.empty(byte_count, np.uint8)
    with _open_byte_stream(path, "rb") as file:
        file.seek(proxy.offset)
        chunks = np.array_split(content, 1 + byte_count // READ_CHUNK_BYTES)
        if sum(file.readinto(chunk.data) for chunk in chunks) < byte_count:
            raise EOFError
        # gzip verifies the checksum only when it reaches the end of the stream.
        file.read(READ_CHUNK_BYTES)
    return content.view(proxy.dtype).reshape(proxy.shape, order="F")


def _get_affine_mm(image: Any, path: Path) -> Array:
    sform, qform = image.get_sform(coded=True)[0], image.get_qform(coded=True)[0]
    if sform is None and qform is None:
        raise InputError(path, MISSING_ORIENTATION_MESSAGE)
    if sform is not None and qform is not None:
        _validate_sform_matches_qform(sform[:3, :3], qform[:3, :3], path)
    elif sform is not None:
        # Some writers fill only the sform, and leave pixdim at 1.
        pixdim = np.array(image.header.get_zooms()[:3])
        if (pixdim != 1).any() and _have_different_spacings(sform[:3, :3], np.diag(pixdim)):
            raise InputError(path, "its sform and pixdim have different voxel spacings")
    affine = np.array(image.affine)
    affine[:3] *= _get_mm_per_unit(image)
    return affine


def _validate_sform_matches_qform(sform: Array, qform: Array, path: Path) -> None:
    """Reject contradictory matrices, because programs differ in which one takes precedence."""
    volume_ratio = np.linalg.det(sform) / np.linalg.det(qform)
    if volume_ratio < 0 or ((sform * qform).sum(axis=0) < -0.01).any():
        raise InputError(path, "its sform and qform mirror each other: left and right are unknown")
    if _have_different_spacings(sform, qform):
        raise InputError(path, "its sform and qform have different voxel spacings")


def _have_different_spacings(sform: Array, qform: Array) -> bool:
    """Under gantry tilt, a qform preserves either the spacings or the voxel volume."""
    volume_ratio = abs(np.linalg.det(sform) / np.linalg.det(qform))
    spacing_ratios = np.linalg.norm(sform, axis=0) / np.linalg.norm(qform, axis=0)
    return bool(abs(volume_ratio - 1) > 0.02 and np.abs(spacing_ratios - 1).max() > 0.02)


def _iter_qform_warnings(image: Any, affine: Array) -> Iterator[tuple[str, str]]:
    """Yield a warning if a program that prefers the qform, as ITK can, would displace the scan."""
    sform, qform = image.get_sform(coded=True)[0], image.get_qform(coded=True)[0]
    if sform is None or qform is None:
        return
    # A qform cannot represent gantry tilt, so only the origins of a tilted scan are comparable.
    is_orthogonal = has_orthogonal_axes(Volume(np.empty((0, 0, 0)), affine))
    corners = get_box_corners(0, np.multiply(image.shape[:3], is_orthogonal))
    offsets = apply_affine(corners, sform) - apply_affine(corners, qform)
    distance_mm = np.linalg.norm(offsets, axis=1).max() * _get_mm_per_unit(image)
    if distance_mm > MAX_QFORM_DISPLACEMENT_MM:
        message = (
            f"The NIfTI file's sform and qform are {distance_mm:.0f} mm apart. The sform was used."
            " A program that uses the qform, such as one built on ITK, shows that file displaced"
            " from this result: use the CT of --export ct there."
        )
        yield "qform_differs", message


def _get_mm_per_unit(image: Any) -> float:
    return MM_PER_NIFTI_UNIT.get(image.header.get_xyzt_units()[0], 1.0)
