"""Grouping of DICOM files into slice stacks: one per series, or per phase of a series."""

import filecmp
import os
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from operator import attrgetter
from pathlib import Path

import numpy as np

from ...utils.errors import InputError
from ..validation import MIN_SLICE_COUNT
from .acquisitions import split_phases
from .headers import DicomSlice, read_slice_headers
from .stacks import SliceStack, deduplicate_locations, group_slices, has_duplicate_locations


def find_slice_stacks(source: Path) -> tuple[dict[str, SliceStack], int]:
    """Group the CT slices of one study into stacks.

    Args:
        source: A directory, which is searched recursively, or a multi-frame file.

    Returns:
        The stacks, by the names that `--series` accepts, and the number of files that were
        skipped because of an invalid header.

    Raises:
        InputError: `source` mixes studies or patients, or contains no CT stack.
    """
    slices, errors = [], []
    for path in list_files(source):
        try:
            slices += read_slice_headers(path)
        except InputError as error:
            errors.append(error)
    ct_slices = _drop_file_copies(
        dicom_slice for dicom_slice in slices if not dicom_slice.non_ct_reason
    )
    if (study_count := _count_studies(ct_slices)) > 1:
        cause = f"mixes {study_count} studies or patients; put each in its own directory"
        raise InputError(source, cause)
    stacks = _build_stacks(_group_by_series(ct_slices))
    # An anonymizer may also have given each slice its own series number.
    stacks = stacks or _build_stacks(group_slices(ct_slices, attrgetter("columns_rows")))
    if not stacks:
        raise errors[0] if errors else InputError(source, _explain_missing_stack(slices))
    return _name_stacks(stacks), len(errors)


def list_files(source: Path) -> list[Path]:
    """List the files under a directory, recursively and sorted; for a file, only that file."""
    walk = os.walk(source, followlinks=True)
    paths = [source, *(Path(directory, name) for directory, _, names in walk for name in names)]
    return sorted(filter(os.path.isfile, paths))


def _count_studies(slices: list[DicomSlice]) -> int:
    """Count the distinct study keys, ignoring the study UID if it differs in every slice."""
    study_keys = {dicom_slice.study_key for dicom_slice in slices}
    if len(study_keys) == len(slices) >= MIN_SLICE_COUNT:
        return len({study_key[1:] for study_key in study_keys})
    return len(study_keys)


def _group_by_series(slices: list[DicomSlice]) -> Iterator[list[DicomSlice]]:
    """Group by series number and UID. Slices with a UID of their own are grouped by number."""
    for same_number in group_slices(slices, attrgetter("series_number", "columns_rows")):
        groups = group_slices(same_number, attrgetter("series_uid"))
        series = [group for group in groups if len(group) >= MIN_SLICE_COUNT]
        ungrouped = [
            dicom_slice for group in groups if len(group) < MIN_SLICE_COUNT for dicom_slice in group
        ]
        if len(series) == 1 and not has_duplicate_locations(same_number):
            yield same_number
        else:
            yield from filter(None, (*series, ungrouped))


def _build_stacks(all_series: Iterable[list[DicomSlice]]) -> list[SliceStack]:
    return [
        phase
        for series in all_series
        for parallel_slices in _group_by_orientation(series)
        # Bolus tracking acquires many slices at one location.
        if len(deduplicate_locations(parallel_slices)) >= MIN_SLICE_COUNT
        for phase in split_phases(parallel_slices)
        if len(deduplicate_locations(phase)) >= MIN_SLICE_COUNT
    ]


def _explain_missing_stack(slices: list[DicomSlice]) -> str:
    reasons = sorted({dicom_slice.non_ct_reason for dicom_slice in slices})
    if not reasons:
        return (
            "contains no scan: no DICOM slice with a position and an orientation, only scouts or"
            " other files"
        )
    if all(reasons):
        return f"not a CT: {'; '.join(reasons)}"
    return f"not a 3D scan: no series has {MIN_SLICE_COUNT} or more slice locations"


def _drop_file_copies(slices: Iterable[DicomSlice]) -> list[DicomSlice]:
    """Drop repeated instances. Anonymizers may reuse UIDs, so across directories compare bytes."""
    kept = []
    for first, *duplicates in group_slices(slices, _get_instance_key):
        kept.append(first)
        kept.extend(
            duplicate
            for duplicate in duplicates
            if duplicate.path.parent != first.path.parent
            and not filecmp.cmp(duplicate.path, first.path, shallow=False)
        )
    return kept


def _get_instance_key(dicom_slice: DicomSlice) -> Hashable:
    return (
        dicom_slice.study_key,
        dicom_slice.series_number,
        dicom_slice.acquisition,
        dicom_slice.instance_uid or dicom_slice.path,
        dicom_slice.frame,
        *dicom_slice.origin_mm,
    )


def _group_by_orientation(slices: list[DicomSlice]) -> list[list[DicomSlice]]:
    """Group slices whose orientation and pixel spacing are equal within rounding."""
    groups: list[list[DicomSlice]] = []
    for dicom_slice in slices:
        for group in groups:
            if np.abs(group[0].pixel_steps_mm - dicom_slice.pixel_steps_mm).max() < 1e-3:
                group.append(dicom_slice)
                break
        else:
            groups.append([dicom_slice])
    return groups


def _name_stacks(stacks: list[SliceStack]) -> dict[str, SliceStack]:
    """Name series 4 `4`, or its phases `4.1` and `4.2`. A description may identify the patient."""
    totals = Counter(stack[0].series_number for stack in stacks)
    counts: Counter[str] = Counter()
    stacks_by_name = {}
    for stack in sorted(stacks, key=_get_acquisition_order):
        number = stack[0].series_number
        counts[number] += 1
        stacks_by_name[number if totals[number] == 1 else f"{number}.{counts[number]}"] = stack
    return stacks_by_name


def _get_acquisition_order(stack: SliceStack) -> tuple[str, ...]:
    first = stack[0]
    return first.series_number.zfill(12), first.acquisition.zfill(12), first.series_uid
