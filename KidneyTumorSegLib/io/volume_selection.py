"""Selection of one 3D volume from a 4D file, whose header does not identify its volumes."""

import math
from collections.abc import Sequence

from ..image.volume import Array
from ..utils.errors import InputError


def parse_volume_index(shape: Sequence[int], series: str | None, source: object) -> int:
    """Convert the `series` argument, which counts from 1, to the index of a volume.

    Args:
        shape: The shape of the file, with any non-spatial axes last.
        series: The requested volume. It is ignored if the file has only one.
        source: The file, for error messages.

    Raises:
        InputError: The file has several volumes, and `series` is missing or out of range.
    """
    volume_count = math.prod(shape[3:])
    if volume_count == 1:
        return 0
    if series is None or not (series.isdecimal() and 1 <= int(series) <= volume_count):
        raise InputError(
            source,
            f"not a 3D scan: it contains {volume_count} volumes; choose with --series 1 to"
            f" {volume_count}",
        )
    return int(series) - 1


def format_series_name(shape: Sequence[int], index: int) -> str | None:
    """Return the `series` argument that selects a volume; None if the file has only one."""
    return str(index + 1) if math.prod(shape[3:]) > 1 else None


def extract_volume(array: Array, index: int) -> Array:
    """Return one 3D volume of `array`. If there are others it is copied, so they can be freed."""
    volumes = array.reshape(*array.shape[:3], -1, order="F")
    return volumes[..., index] if volumes.shape[3] == 1 else volumes[..., index].copy(order="K")
