"""Splitting of one DICOM series into contrast phases.

A series can contain several acquisitions. Those that continue each other along the table are
concatenated, repeated slices are dropped, and those that cover the same range are separate phases.
"""

import hashlib
from collections import Counter
from itertools import pairwise

import numpy as np

from ...utils.errors import InputError
from ..validation import MIN_SLICE_COUNT, SPACING_RANGE_MM
from .headers import DicomSlice
from .pixel_data import iter_pixels_hu
from .stacks import (
    LOCATION_TOLERANCE_MM,
    SliceStack,
    get_mean_spacing_mm,
    get_slice_locations_mm,
    get_stack_length_mm,
    group_slices,
    has_duplicate_locations,
    sort_by_location,
)

MAX_ACQUISITION_GAP_MM = SPACING_RANGE_MM[1]
# Consecutive acquisitions of one phase overlap by at most this; different phases overlap by more.
MAX_ACQUISITION_OVERLAP_MM = 40


def split_phases(slices: list[DicomSlice]) -> list[SliceStack]:
    """Split the parallel slices of one series into one stack per contrast phase."""
    ordered = sorted(slices, key=lambda dicom_slice: dicom_slice.acquisition.zfill(12))
    acquisitions = [
        sort_by_location(acquisition)
        for numbered_group in group_slices(ordered, lambda dicom_slice: dicom_slice.acquisition)
        for run in _split_by_instance_number(numbered_group)
        for acquisition in _split_by_directory(run)
    ]
    # A repeated acquisition between two others prevents their concatenation until it is dropped.
    phases = _concatenate_consecutive_acquisitions(
        _drop_repeated_stacks(_concatenate_consecutive_acquisitions(acquisitions))
    )
    ascending = sorted(phases, key=lambda phase: phase[0].location_mm)
    if all(_compute_overlap_mm(*pair) < -LOCATION_TOLERANCE_MM for pair in pairwise(ascending)):
        # Disjoint stacks are one scan with gaps, which the reader must reject.
        return [[dicom_slice for phase in ascending for dicom_slice in phase]]
    return phases


def _split_by_instance_number(slices: list[DicomSlice]) -> list[list[DicomSlice]]:
    """Split wherever the instance number advances but the slice location does not."""
    if len({dicom_slice.instance_number for dicom_slice in slices}) < max(len(slices), 2):
        return [slices]
    ordered = sorted(slices, key=lambda dicom_slice: dicom_slice.instance_number.zfill(12))
    steps_mm = np.diff(get_slice_locations_mm(ordered))
    starts = np.flatnonzero(steps_mm * np.sign(np.median(steps_mm)) < LOCATION_TOLERANCE_MM) + 1
    runs = [ordered[start:stop] for start, stop in pairwise([0, *starts, len(slices)])]
    return runs if min(map(len, runs)) >= MIN_SLICE_COUNT else [slices]


def _split_by_directory(slices: list[DicomSlice]) -> list[list[DicomSlice]]:
    """Resolve duplicate locations, which can be copies or phases in separate directories."""
    if not has_duplicate_locations(slices):
        return [slices]
    return [
        run
        for group in group_slices(slices, lambda dicom_slice: dicom_slice.path.parent)
        for run in _split_by_instance_number(_drop_identical_slices(group))
    ]


def _drop_identical_slices(slices: list[DicomSlice]) -> list[DicomSlice]:
    """Keep only the first of the slices that have the same location and the same pixels."""
    counts = Counter(map(_quantize_location, slices))
    repeated = [
        dicom_slice for dicom_slice in slices if counts[_quantize_location(dicom_slice)] > 1
    ]
    seen, duplicates = set(), set()
    try:
        for dicom_slice, pixels in zip(repeated, iter_pixels_hu(repeated), strict=True):
            key = _quantize_location(dicom_slice), hashlib.sha256(pixels.tobytes()).digest()
            if key in seen:
                duplicates.add(dicom_slice)
            seen.add(key)
    except InputError:  # A corrupt file is an error only if its series is selected.
        return slices
    return [dicom_slice for dicom_slice in slices if dicom_slice not in duplicates]


def _concatenate_consecutive_acquisitions(acquisitions: list[SliceStack]) -> list[SliceStack]:
    """Append each acquisition to the previous one if it continues it along the table."""
    phases: list[SliceStack] = []
    for acquisition in acquisitions:
        if phases and _are_contiguous(phases[-1], acquisition):
            phases[-1] = _merge_stacks(phases[-1], acquisition)
        else:
            phases.append(acquisition)
    return phases


def _are_contiguous(first: SliceStack, second: SliceStack) -> bool:
    lower, upper = sorted((first, second), key=lambda stack: stack[0].location_mm)
    if (
        min(upper[end].location_mm - lower[end].location_mm for end in (0, -1))
        < LOCATION_TOLERANCE_MM
    ):
        return False
    overlap_mm = _compute_overlap_mm(lower, upper)
    shorter_length_mm = min(get_stack_length_mm(lower), get_stack_length_mm(upper))
    if overlap_mm <= min(MAX_ACQUISITION_OVERLAP_MM, shorter_length_mm / 2) + LOCATION_TOLERANCE_MM:
        return overlap_mm >= -MAX_ACQUISITION_GAP_MM
    overlapping = [
        dicom_slice for dicom_slice in upper if dicom_slice.location_mm <= lower[-1].location_mm
    ]
    return _contains_identical_slices(lower, overlapping)


def _merge_stacks(first: SliceStack, second: SliceStack) -> SliceStack:
    """Merge two stacks, keeping the slices of `first` where they overlap."""
    is_overlapping = _compute_overlap_mm(first, second) > -LOCATION_TOLERANCE_MM
    margin_mm = get_mean_spacing_mm(second) / 2 if is_overlapping else 0
    low_mm, high_mm = first[0].location_mm - margin_mm, first[-1].location_mm + margin_mm
    below = [dicom_slice for dicom_slice in second if dicom_slice.location_mm < low_mm]
    above = [dicom_slice for dicom_slice in second if dicom_slice.location_mm > high_mm]
    return below + first + above


def _drop_repeated_stacks(stacks: list[SliceStack]) -> list[SliceStack]:
    """Drop each stack inside a longer one that is a copy of it, or too short to be a phase."""
    kept: list[SliceStack] = []
    for stack in sorted(stacks, key=len, reverse=True):
        min_overlap_mm = get_stack_length_mm(stack) - LOCATION_TOLERANCE_MM
        if not any(
            len(stack) < MIN_SLICE_COUNT or _contains_identical_slices(longer, stack)
            for longer in kept
            if _compute_overlap_mm(longer, stack) > min_overlap_mm
        ):
            kept.append(stack)
    return [stack for stack in stacks if stack in kept]


def _contains_identical_slices(stack: SliceStack, slices: SliceStack) -> bool:
    """Return whether each of `slices` has a slice in `stack` with equal location and pixels."""
    slices_by_location = {_quantize_location(dicom_slice): dicom_slice for dicom_slice in stack}
    locations = list(map(_quantize_location, slices))
    if not all(location in slices_by_location for location in locations):
        return False
    originals = iter_pixels_hu(slices_by_location[location] for location in locations)
    try:
        return all(map(np.array_equal, originals, iter_pixels_hu(slices)))
    except InputError:
        return False


def _compute_overlap_mm(first: SliceStack, second: SliceStack) -> float:
    """Return the length that both stacks cover, or minus the gap between them."""
    high_mm = min(first[-1].location_mm, second[-1].location_mm)
    return high_mm - max(first[0].location_mm, second[0].location_mm)


def _quantize_location(dicom_slice: DicomSlice) -> int:
    return round(dicom_slice.location_mm / LOCATION_TOLERANCE_MM)
