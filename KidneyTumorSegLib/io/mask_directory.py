"""Reader for a directory with one binary mask file per structure, as TotalSegmentator writes."""

from collections.abc import Callable, Mapping
from itertools import combinations
from pathlib import Path

import numpy as np

from ..image.boxes import union_cropped_masks
from ..image.grid_alignment import paste_onto_grid
from ..image.volume import Volume
from ..terminology.segment_codes import infer_label, tokenize_name
from ..utils.errors import InputError
from .segments import CroppedSegment, LabelMapping, MaskFile, merge_segments
from .validation import to_integer_labels


def read_mask_directory(
    directory: Path,
    files: Mapping[str, Path],
    read_volume: Callable[[Path], Volume],
    label_mapping: LabelMapping,
) -> MaskFile:
    """Merge binary mask files into one label map.

    A file that is not a kidney, tumor or cyst is skipped if it is empty or invalid, as a CT is.

    Args:
        directory: The directory, for error messages.
        files: The file of each structure, by structure name.
        read_volume: Reads one file.
        label_mapping: The user's labels for structure names.

    Raises:
        InputError: A kidney, tumor or cyst file is invalid, or the files mix patients.
    """
    labels = {name: label_mapping.get(name.casefold()) or infer_label(name) for name in files}
    grid: Volume | None = None
    segments = []
    # Kidneys come first, so that a kidney's file defines the grid.
    for name in sorted(files, key=lambda name: labels[name] or np.inf):
        try:
            mask = _to_binary_mask(read_volume(files[name]), files[name])
            grid = grid or mask
            if (pasted := paste_onto_grid(mask, grid)) is None:
                raise InputError(files[name], "is not on the grid of the other structures")
        except InputError:
            if labels[name]:
                raise
            continue
        segment = CroppedSegment.from_full_mask(name, labels[name], pasted.array)
        if segment.label or segment.mask.any():
            segments.append(segment)
    if grid is None:
        raise InputError(directory, "contains no binary mask, such as kidney_left.nii.gz")
    _validate_single_patient(segments, directory)
    return merge_segments(segments, grid, directory, label_mapping)


def _to_binary_mask(mask: Volume, path: Path) -> Volume:
    labels = to_integer_labels(mask, path)
    foreground = labels != 0
    if labels.min(where=foreground, initial=labels.max()) != labels.max():
        raise InputError(path, "not a binary mask: it has several labels; give the file itself")
    return mask.with_array(foreground)


def _validate_single_patient(segments: list[CroppedSegment], directory: Path) -> None:
    """Reject `tumor_01` and `tumor_02` if they overlap, since they are then not two tumors."""
    labeled = [segment for segment in segments if segment.label and segment.mask.any()]
    for first, second in combinations(labeled, 2):
        if tokenize_name(first.name) == tokenize_name(second.name) and _segments_overlap(
            first, second
        ):
            raise InputError(
                directory,
                f"{first.name} and {second.name} overlap, like masks of several patients or"
                " readers; give the files themselves",
            )


def _segments_overlap(first: CroppedSegment, second: CroppedSegment) -> bool:
    """Return whether the intersection exceeds 10% of the sum of both voxel counts."""
    _, union = union_cropped_masks([(first.box, first.mask), (second.box, second.mask)])
    return bool(union.sum() < 0.9 * (first.mask.sum() + second.mask.sum()))
