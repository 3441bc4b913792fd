"""Slice stacks: lists of parallel DICOM slices, sorted by slice location."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import compress

import numpy as np

from ...image.geometry import build_affine_from_lps
from ...image.volume import Array
from .headers import DicomSlice

type SliceStack = list[DicomSlice]

# Slices that are closer than this have the same location.
LOCATION_TOLERANCE_MM = 0.01


def sort_by_location(slices: Iterable[DicomSlice]) -> SliceStack:
    """Sort parallel slices by ascending slice location."""
    return sorted(slices, key=lambda dicom_slice: dicom_slice.location_mm)


def get_slice_locations_mm(slices: list[DicomSlice]) -> Array:
    """Return the slice location of each slice."""
    return np.array([dicom_slice.location_mm for dicom_slice in slices])


def get_stack_length_mm(stack: SliceStack) -> float:
    """Return the distance from the first to the last slice."""
    return stack[-1].location_mm - stack[0].location_mm


def get_mean_spacing_mm(stack: SliceStack) -> float:
    """Return the mean distance between consecutive slices, or 0 for a single slice."""
    return get_stack_length_mm(stack) / max(len(stack) - 1, 1)


def compute_stack_affine(stack: SliceStack, slice_count: int) -> Array:
    """Compute the (column, row, slice) affine of `slice_count` uniform slices spanning `stack`."""
    first = stack[0]
    slice_step_mm = (stack[-1].origin_mm - first.origin_mm) / (slice_count - 1)
    steps_mm = np.column_stack([first.pixel_steps_mm, slice_step_mm])
    return build_affine_from_lps(steps_mm, first.origin_mm)


def deduplicate_locations(slices: Iterable[DicomSlice]) -> SliceStack:
    """Sort parallel slices, and keep the first one at each slice location."""
    stack = sort_by_location(slices)
    is_new = np.diff(get_slice_locations_mm(stack), prepend=-np.inf) >= LOCATION_TOLERANCE_MM
    return list(compress(stack, is_new))


def has_duplicate_locations(slices: list[DicomSlice]) -> bool:
    """Return whether two of the slices have the same slice location."""
    return len(deduplicate_locations(slices)) < len(slices)


def group_slices(
    slices: Iterable[DicomSlice], key: Callable[[DicomSlice], Hashable]
) -> list[list[DicomSlice]]:
    """Group slices by `key`, in order of first occurrence."""
    groups = defaultdict(list)
    for dicom_slice in slices:
        groups[key(dicom_slice)].append(dicom_slice)
    return list(groups.values())
