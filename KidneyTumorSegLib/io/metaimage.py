"""MetaImage reader.

SimpleITK is not used: it returns wrong voxels without an error when the checksum fails, and it
prints its own messages to stderr.
"""

import math
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..image.geometry import build_affine_from_lps
from ..image.volume import Array, Volume
from ..utils.errors import InputError
from .validation import MISSING_DATA_FILE_MESSAGE, MISSING_ORIENTATION_MESSAGE, validate_shape
from .volume_selection import extract_volume, format_series_name, parse_volume_index

# MetaIO's LONG has four bytes on every platform.
ELEMENT_DTYPES = {"CHAR": "i1", "SHORT": "i2", "INT": "i4", "LONG": "i4", "LONG_LONG": "i8"}
ELEMENT_DTYPES |= {f"U{name}": code.replace("i", "u") for name, code in ELEMENT_DTYPES.items()}
ELEMENT_DTYPES |= {"FLOAT": "f4", "DOUBLE": "f8"}
HEADER_KEY_ALIASES = {
    "Orientation": "TransformMatrix",
    "Rotation": "TransformMatrix",
    "Position": "Offset",
    "Origin": "Offset",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}


def read_metaimage(path: Path, series: str | None) -> Volume:
    """Read a `.mha` or `.mhd` file.

    Args:
        path: The file.
        series: The volume of a 4D or multi-channel file, counted from 1.

    Raises:
        InputError: The file is corrupt or too large, or lacks its geometry or its data file.
    """
    try:
        with path.open("rb") as file:
            header = _read_header(file)
            shape = [int(length) for length in header["DimSize"].split()]
            channel_count = int(header.get("ElementNumberOfChannels", 1))
            validate_shape(shape, path)
            validate_shape((*shape, channel_count), path)
            index = parse_volume_index((*shape, channel_count), series, path)
            affine = _parse_affine(header, len(shape), path)
            name = header["ElementDataFile"]
            content = file.read() if name.upper() == "LOCAL" else (path.parent / name).read_bytes()
        voxels = _decode_voxels(header, content, channel_count * math.prod(shape))
    except FileNotFoundError as error:
        raise InputError(path, MISSING_DATA_FILE_MESSAGE) from error
    except (KeyError, ValueError, zlib.error) as error:
        raise InputError(path, "not a readable MetaImage file: corrupt or truncated") from error
    array = np.moveaxis(voxels.reshape(channel_count, *shape, order="F"), 0, -1)
    series_name = format_series_name(array.shape, index)
    return Volume(extract_volume(array, index), affine, series=series_name)


def _read_header(file: BinaryIO) -> dict[str, str]:
    header: dict[str, str] = {}
    while "ElementDataFile" not in header and (line := file.readline()):
        key, _, value = (part.strip() for part in line.decode(errors="replace").partition("="))
        header[HEADER_KEY_ALIASES.get(key, key)] = value
    return header


def _parse_affine(header: dict[str, str], dimension_count: int, path: Path) -> Array:
    """Interpret TransformMatrix as LPS regardless of AnatomicalOrientation, as ITK does."""
    if "TransformMatrix" not in header:
        raise InputError(path, MISSING_ORIENTATION_MESSAGE)
    spacing = header.get("ElementSpacing") or header.get("ElementSize")
    if not spacing:
        raise InputError(path, "its header has no voxel spacing")
    directions = np.array(header["TransformMatrix"].split(), float).reshape(dimension_count, -1).T
    steps_mm = directions * np.array(spacing.split(), float)
    origin_mm = np.array(header.get("Offset", "0 0 0").split(), float)
    return build_affine_from_lps(steps_mm[:3, :3], origin_mm[:3])


def _decode_voxels(header: dict[str, str], content: bytes, value_count: int) -> Array:
    def is_header_flag_true(key: str) -> bool:
        return header.get(key, "").startswith(("T", "t", "1"))

    code = ELEMENT_DTYPES[header["ElementType"].removeprefix("MET_")]
    dtype = np.dtype((">" if is_header_flag_true("BinaryDataByteOrderMSB") else "<") + code)
    header_size = int(header.get("HeaderSize", 0))
    if is_header_flag_true("CompressedData"):
        content, header_size = zlib.decompress(content[max(header_size, 0) :]), 0
    # HeaderSize = -1 means that the voxels are the last bytes of the file.
    offset = len(content) - value_count * dtype.itemsize if header_size < 0 else header_size
    return np.frombuffer(content, dtype, value_count, offset).copy()
