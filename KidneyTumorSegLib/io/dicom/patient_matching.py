"""Detection of different patients who have identical IDs after anonymization.

The phases of one study show the same body at the same table position, so the pixels are compared.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy import ndimage

from ...image.volume import Array
from ...utils.errors import InputError
from .headers import DicomSlice
from .pixel_data import iter_pixels_hu
from .series_grouping import find_slice_stacks
from .stacks import (
    LOCATION_TOLERANCE_MM,
    SliceStack,
    get_mean_spacing_mm,
    get_slice_locations_mm,
    get_stack_length_mm,
)

MAX_COMPARED_SLICES = 6
COMPARISON_SPACING_MM = 4
# The boundaries between air and fat, and between fat and denser tissue.
TISSUE_CLASS_THRESHOLDS_HU = (-400, -20)
MIN_TISSUE_AGREEMENT = 0.7


def contain_single_patient(directories: Iterable[Path]) -> bool:
    """Return whether DICOM directories are confirmed to show one patient.

    The longest series of each directory is compared, and reading stops at the first mismatch.
    Directories without a valid series are ignored.
    """
    groups: list[list[SliceStack]] = []
    for directory in directories:
        try:
            stack = max(find_slice_stacks(directory)[0].values(), key=get_stack_length_mm)
        except InputError:
            continue
        if any(
            have_conflicting_patient_headers(stack, other) for group in groups for other in group
        ):
            return False
        matches = [_matches_patient_group(stack, group) for group in groups]
        if False in matches:
            return False
        matching_groups = [group for group, match in zip(groups, matches, strict=True) if match]
        groups = [group for group in groups if group not in matching_groups]
        groups.append([*(other for group in matching_groups for other in group), stack])
    return len(groups) <= 1


def _matches_patient_group(stack: SliceStack, group: list[SliceStack]) -> bool | None:
    """Compare `stack` with the longest stack of `group` that it overlaps; None if there is none."""
    longest_first = sorted(group, key=get_stack_length_mm, reverse=True)
    matches = (is_same_body(stack, other) for other in longest_first)
    return next((match for match in matches if match is not None), None)


def have_conflicting_patient_headers(first: SliceStack, second: SliceStack) -> bool:
    """Return whether two stacks differ in sex or birth date, or reuse one series number."""
    first_slice, second_slice = first[0], second[0]
    demographics = zip(first_slice.demographics, second_slice.demographics, strict=True)
    if any(a and b and a != b for a, b in demographics):
        return True
    if first_slice.series_number != second_slice.series_number or first_slice.series_number == "0":
        return False
    if first_slice.series_uid != second_slice.series_uid:
        return True
    # The parts of one series in several directories have no slice location in common.
    distances_mm = np.abs(get_slice_locations_mm(first)[:, None] - get_slice_locations_mm(second))
    return bool(distances_mm.min() < LOCATION_TOLERANCE_MM)


def is_same_body(first: SliceStack, second: SliceStack) -> bool | None:
    """Return whether two stacks show the same body at the same position; None without overlap."""
    agreement = _compute_tissue_agreement(first, second)
    return None if agreement is None else agreement >= MIN_TISSUE_AGREEMENT


def _compute_tissue_agreement(first: SliceStack, second: SliceStack) -> float | None:
    """Return the fraction of the points in either body that have the same tissue class in both."""
    max_distance_mm = max(map(get_mean_spacing_mm, (first, second))) + LOCATION_TOLERANCE_MM
    locations_mm, normal = get_slice_locations_mm(second), second[0].normal

    def find_nearest_slices(points_mm: Array) -> Array:
        """Return the index of the nearest slice of `second` for each point, or -1 outside it."""
        projected_mm = points_mm @ normal
        indices = np.rint(np.interp(projected_mm, locations_mm, range(len(second)))).astype(int)
        return np.where(
            np.abs(locations_mm[indices] - projected_mm) <= max_distance_mm, indices, -1
        )

    first_slices = _subsample_evenly(
        [
            dicom_slice
            for dicom_slice in first
            if (find_nearest_slices(_create_sample_points_mm(dicom_slice, 40)) >= 0).any()
        ]
    )
    if not first_slices:
        return None
    points_mm = np.concatenate(
        [
            _create_sample_points_mm(dicom_slice, COMPARISON_SPACING_MM)
            for dicom_slice in first_slices
        ]
    )
    first_indices = np.repeat(range(len(first_slices)), len(points_mm) // len(first_slices))
    second_indices = find_nearest_slices(points_mm)
    sampled_indices = _subsample_evenly(np.unique(second_indices[second_indices >= 0]).tolist())
    second_slices = {index: second[index] for index in sampled_indices}
    with suppress(InputError):
        first_classes = _classify_tissue(dict(enumerate(first_slices)), first_indices, points_mm)
        second_classes = _classify_tissue(second_slices, second_indices, points_mm)
        in_both_images = np.minimum(first_classes, second_classes) >= 0
        in_body = in_both_images & (np.maximum(first_classes, second_classes) > 0)
        if in_body.any():
            return float(np.mean(first_classes[in_body] == second_classes[in_body]))
    return None


def _classify_tissue(
    slices: dict[int, DicomSlice], slice_indices: Array, points_mm: Array
) -> Array:
    """Classify each point in its slice: 0 air, 1 fat, 2 denser tissue, -1 outside the image."""
    classes = np.full(len(points_mm), -1)
    images = iter_pixels_hu(slices.values())
    for (index, dicom_slice), pixels in zip(slices.items(), images, strict=True):
        kernel_size = max(1, round(COMPARISON_SPACING_MM / dicom_slice.pixel_spacing_mm))
        smoothed = ndimage.uniform_filter(pixels, kernel_size)
        offsets_mm = points_mm[slice_indices == index] - dicom_slice.origin_mm
        coordinates = np.linalg.pinv(dicom_slice.pixel_steps_mm) @ offsets_mm.T
        values_hu = ndimage.map_coordinates(smoothed, coordinates[::-1], order=0, cval=np.nan)
        # Scanners pad the corners outside the circular field of view.
        last_index = (np.array(dicom_slice.columns_rows) - 1).clip(1)
        normalized = 2 * np.floor(coordinates.T + 0.5) / last_index - 1
        in_field_of_view = np.isfinite(values_hu) & (np.hypot(*normalized.T) <= 1)
        slice_classes = np.digitize(values_hu, TISSUE_CLASS_THRESHOLDS_HU)
        classes[slice_indices == index] = np.where(in_field_of_view, slice_classes, -1)
    return classes


def _create_sample_points_mm(dicom_slice: DicomSlice, spacing_mm: float) -> Array:
    """Return a regular grid of LPS points that covers the slice."""
    axes = (
        np.linspace(
            0, length - 1, max(8, round(length * dicom_slice.pixel_spacing_mm / spacing_mm))
        )
        for length in dicom_slice.columns_rows
    )
    coordinates = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    return coordinates @ dicom_slice.pixel_steps_mm.T + dicom_slice.origin_mm


def _subsample_evenly[T](items: list[T]) -> list[T]:
    stride = max(1, math.ceil(len(items) / MAX_COMPARED_SLICES))
    return items[stride // 2 :: stride]
