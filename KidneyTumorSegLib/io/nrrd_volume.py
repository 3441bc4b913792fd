"""NRRD reader.

pynrrd is used because ITK ignores the units and the checksum, and some versions mirror LAS space.
"""

import zlib
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from ..image.volume import Array, Volume
from ..utils.errors import InputError
from .validation import MISSING_DATA_FILE_MESSAGE, MISSING_ORIENTATION_MESSAGE, validate_shape
from .volume_selection import extract_volume, format_series_name, parse_volume_index

# The diagonal of the affine from each NRRD space to RAS.
SPACE_TO_RAS_SIGNS = {"LPS": (-1, -1, 1, 1), "LAS": (-1, 1, 1, 1), "RAS": (1, 1, 1, 1)}
MM_PER_NRRD_UNIT = {"m": 1000.0, "cm": 10.0, "um": 0.001}
NRRD_READ_ERRORS = (nrrd.NRRDError, zlib.error, OSError, EOFError, ValueError, KeyError, IndexError)


def read_nrrd(path: Path, series: str | None) -> Volume:
    """Read a `.nrrd` or `.nhdr` file.

    Args:
        path: The file.
        series: The volume of a 4D file or Slicer sequence, counted from 1.

    Raises:
        InputError: The file is corrupt or too large, or lacks its orientation or its data file.
    """
    try:
        _, array, affine = read_nrrd_layers(path)
    except FileNotFoundError as error:
        raise InputError(path, MISSING_DATA_FILE_MESSAGE) from error
    except NRRD_READ_ERRORS as error:
        raise InputError(path, "not a readable NRRD file: corrupt or truncated") from error
    index = parse_volume_index(array.shape, series, path)
    series_name = format_series_name(array.shape, index)
    return Volume(extract_volume(array, index), affine, series=series_name)


def read_nrrd_layers(path: Path) -> tuple[dict[str, Any], Array, Array]:
    """Read all layers or volumes of a NRRD file. A corrupt one raises one of `NRRD_READ_ERRORS`.

    Returns:
        The header, a 4D array whose last axis indexes the layers, and the affine.

    Raises:
        InputError: The file is too large or has no orientation.
    """
    with path.open("rb") as file:
        # pynrrd drops non-ASCII bytes, but Slicer writes segment names in UTF-8.
        lines = [file.readline()]
        while lines[-1].strip():
            lines.append(file.readline())
        header = nrrd.read_header([line.decode(errors="replace") for line in lines])
        validate_shape(header["sizes"].tolist(), path)
        spatial_axes, affine = _parse_geometry(header, path)
        array = np.moveaxis(nrrd.read_data(header, file, str(path)), spatial_axes, range(3))
    return header, array.reshape(*array.shape[:3], -1), affine


def _parse_geometry(header: dict[str, Any], path: Path) -> tuple[list[int], Array]:
    """Return the spatial axes, which are those with a space direction, and their affine."""
    words = header.get("space", "").upper().split("-")
    space = "".join(word[:1] for word in words) if len(words) == 3 else words[0]
    directions = {
        axis: direction
        for axis, direction in enumerate(header.get("space directions", ()))
        if direction is not None and np.isfinite(direction).all()
    }
    if space not in SPACE_TO_RAS_SIGNS or len(directions) != 3:
        raise InputError(path, MISSING_ORIENTATION_MESSAGE)
    affine = np.eye(4)
    affine[:3, :3] = np.transpose(list(directions.values()))
    affine[:3, 3] = header.get("space origin", 0)
    units = header.get("space units", ["mm"] * 3)
    affine[:3] *= [[MM_PER_NRRD_UNIT.get(unit, 1.0)] for unit in units]
    return list(directions), np.diag(SPACE_TO_RAS_SIGNS[space]) @ affine
