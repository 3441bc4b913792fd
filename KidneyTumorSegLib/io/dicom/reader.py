"""Assembly of a DICOM series into a `Volume`. Gantry tilt becomes shear in the affine."""

from dataclasses import replace
from functools import partial
from hashlib import sha256
from itertools import groupby
from pathlib import Path

import numpy as np
from scipy import ndimage

from ...image.geometry import compute_uniform_locations_mm, has_uniform_spacing
from ...image.volume import Array, LazySeries, Volume
from ...utils.errors import InputError
from ...utils.parallel import parallel_map
from ..validation import validate_scan, validate_shape
from .datasets import SEGMENTATION_MODALITIES, read_modality
from .headers import read_slice_headers
from .patient_matching import have_conflicting_patient_headers, is_same_body
from .pixel_data import iter_pixels_hu
from .reconstructions import Suitability
from .series_grouping import find_slice_stacks
from .series_selection import SeriesSelector
from .stacks import (
    SliceStack,
    compute_stack_affine,
    get_slice_locations_mm,
    has_duplicate_locations,
)

MIXED_PHASES_MESSAGE = "contains several phases that its headers do not distinguish"


def read_dicom(source: Path, series: str | None = None) -> Volume:
    """Read one series of a DICOM study.

    Args:
        source: A directory, or a multi-frame file.
        series: The series name, such as "4" or "4.2". The default is the series that is best
            suited to segmentation.

    Returns:
        The scan in Hounsfield units, with the remaining series of the study in `other_series`.

    Raises:
        InputError: `source` has no valid CT series of that name, or mixes patients.
    """
    if source.is_file():
        _validate_multi_frame_file(source)
    stacks, skipped_file_count = find_slice_stacks(source)
    selector = SeriesSelector(stacks)
    if series is not None and series not in stacks:
        raise InputError(source, f"has no series {series}; it has {selector.format_series_list()}")
    usable_names = selector.list_series(Suitability.SHIFTED_ATTENUATION)
    if not (series or usable_names):
        cause = f"has only projections or material maps: {selector.format_series_list()}"
        raise InputError(source, f"{cause}; if a series is an ordinary CT, give it with --series")
    name = series or selector.select_best_series()
    warnings = {}
    if len(stacks) > 1:
        reason = "as the best suited to segmentation; choose another with --series"
        warnings["series_chosen"] = (
            f"Series {name} was used, {'as requested' if series else reason}."
            f" The study has {selector.format_series_list()}."
        )
    if skipped_file_count:
        warnings.setdefault("series_chosen", f"Series {name} was used.")
        warnings["files_skipped"] = (
            f"DICOM files skipped as corrupt or without a position: {skipped_file_count}."
        )
    reconstruction = stacks[name][0].reconstruction
    if reconstruction.suitability != Suitability.STANDARD:
        is_noisy = reconstruction.suitability == Suitability.NOISY
        warnings["nonstandard_reconstruction"] = (
            f"Series {name} is not a standard soft-tissue reconstruction ({reconstruction.name}):"
            f" the segmentation {'is' if is_noisy else 'and the attenuations are'} less reliable."
        )
    usable_stacks = {usable_name: stacks[usable_name] for usable_name in usable_names}
    mismatched_names = [] if series else _find_mismatched_series(usable_stacks, name, source)
    if mismatched_names:
        warnings["other_body"] = (
            f"Series {', '.join(mismatched_names)} does not show the anatomy of series {name} at"
            " the same position, and was not used. It may be another patient's: read it with"
            " --series."
        )
    other_series = tuple(
        LazySeries(other_name, partial(_read_other_series, stacks, other_name, name, source))
        for other_name in selector.list_other_series(name)
        if other_name not in mismatched_names
    )
    scan = _assemble_volume(stacks[name], source, warnings)
    return replace(scan, series=name if len(stacks) > 1 else None, other_series=other_series)


def _validate_multi_frame_file(path: Path) -> None:
    if description := SEGMENTATION_MODALITIES.get(read_modality(path)):
        raise InputError(path, f"not a scan: it is {description}; give the CT that it refers to")
    frame_count = len(read_slice_headers(path))
    if frame_count == 0:
        raise InputError(path, "not a 3D scan in NIfTI, NRRD, MetaImage or DICOM format")
    if frame_count == 1:
        raise InputError(path, "not a 3D scan: it is one DICOM slice; give its directory")


def _read_other_series(
    stacks: dict[str, SliceStack], name: str, primary_name: str, source: Path
) -> Volume:
    if have_conflicting_patient_headers(stacks[name], stacks[primary_name]):
        raise InputError(source, "its headers are those of another patient or scan")
    return replace(validate_scan(_assemble_volume(stacks[name], source, {}), source), series=name)


def _find_mismatched_series(stacks: dict[str, SliceStack], name: str, source: Path) -> list[str]:
    """Return the series that cannot be confirmed to show the same patient as series `name`."""
    mismatched_names = [
        other_name
        for other_name, stack in stacks.items()
        if other_name != name and not is_same_body(stack, stacks[name])
    ]
    for other_name in mismatched_names:
        if have_conflicting_patient_headers(stacks[other_name], stacks[name]):
            raise InputError(
                source,
                f"seems to mix patients who have the same IDs: series {name} and {other_name} show"
                " different bodies; put each in its own directory, or choose with --series",
            )
    return mismatched_names


def compute_stack_grid(stack: SliceStack) -> Volume:
    """Compute the uniform grid onto which `stack` is read, with axes (column, row, slice)."""
    slice_count = len(compute_uniform_locations_mm(get_slice_locations_mm(stack)))
    shape = (*stack[0].columns_rows, slice_count)
    return Volume(np.broadcast_to(0, shape), compute_stack_affine(stack, slice_count))


def _assemble_volume(stack: SliceStack, source: Path, warnings: dict[str, str]) -> Volume:
    first, locations_mm = stack[0], get_slice_locations_mm(stack)
    _validate_stack(stack, locations_mm, source)
    uniform_mm = compute_uniform_locations_mm(locations_mm)
    validate_shape((*first.columns_rows, len(uniform_mm)), source)
    array = _decode_stack(stack)
    if not has_uniform_spacing(locations_mm):
        array = _interpolate_slices(array, np.interp(uniform_mm, locations_mm, range(len(stack))))
        spacings_mm = np.diff(locations_mm)
        warnings = warnings | {
            "uneven_slices": f"The slice spacing varies from {spacings_mm.min():.1f} to"
            f" {spacings_mm.max():.1f} mm. The scan was resampled to a uniform spacing of"
            f" {uniform_mm[1] - uniform_mm[0]:.1f} mm."
        }
    # Some anonymizers give each slice its own study UID, which then identifies nothing.
    has_study_key = first.study_key == stack[-1].study_key
    return Volume(
        array.T,
        compute_stack_grid(stack).affine,
        dicom_files=tuple(dict.fromkeys(dicom_slice.path for dicom_slice in stack)),
        read_warnings=tuple(warnings.items()),
        description=first.description,
        study_hash=sha256(repr(first.study_key).encode()).hexdigest() if has_study_key else "",
    )


def _decode_stack(stack: SliceStack) -> Array:
    """Decode the files in parallel, into an int16 array with axes (slice, row, column)."""
    array = np.empty((len(stack), *stack[0].columns_rows[::-1]), np.int16)

    def decode_file(indices: list[int]) -> None:
        for index, pixels in zip(indices, iter_pixels_hu(stack[i] for i in indices), strict=True):
            array[index] = pixels

    indices_by_file = groupby(range(len(stack)), key=lambda index: stack[index].path)
    parallel_map(decode_file, [list(indices) for _, indices in indices_by_file])
    return array


def _validate_stack(stack: SliceStack, locations_mm: Array, source: Path) -> None:
    if has_duplicate_locations(stack):
        raise InputError(source, MIXED_PHASES_MESSAGE)
    origins_mm = np.array([dicom_slice.origin_mm for dicom_slice in stack])
    fractions = (locations_mm - locations_mm[0]) / (locations_mm[-1] - locations_mm[0])
    collinear_mm = origins_mm[0] + fractions[:, None] * (origins_mm[-1] - origins_mm[0])
    if np.abs(origins_mm - collinear_mm).max() > 0.5:
        raise InputError(source, "its slices are misaligned: their positions are not collinear")
    # One or two large spacings are a gap; a longer run is a change of slice thickness.
    spacings_mm = np.diff(locations_mm)
    local_median_mm = ndimage.median_filter(spacings_mm, 5, mode="mirror")
    gap_indices = np.flatnonzero(spacings_mm > 1.75 * local_median_mm)
    if len(gap_indices):
        index = gap_indices[0]
        raise InputError(
            source,
            f"a slice is missing: slices {index + 1} and {index + 2} are {spacings_mm[index]:.1f}"
            f" mm apart, but the neighboring spacing is {local_median_mm[index]:.1f} mm",
        )
    # Two interleaved phases with a small offset give alternating short and long spacings.
    if np.median(np.abs(np.diff(spacings_mm))) > 0.25 * spacings_mm.mean():
        raise InputError(source, MIXED_PHASES_MESSAGE)


def _interpolate_slices(array: Array, indices: Array) -> Array:
    """Interpolate linearly at continuous slice indices, one plane at a time to bound memory."""
    result = np.empty((len(indices), *array.shape[1:]), array.dtype)
    for plane, index in zip(result, indices, strict=True):
        lower_index = min(int(index), len(array) - 2)
        weight = index - lower_index
        plane[:] = np.rint((1 - weight) * array[lower_index] + weight * array[lower_index + 1])
    return result
