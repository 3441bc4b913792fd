"""Merging of named segments into one label map, and parsing of the `--labels` option."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
from scipy import ndimage

from ..image.boxes import (
    boxes_overlap,
    find_bounding_box,
    intersect_boxes,
    translate_box,
    union_cropped_masks,
)
from ..image.volume import Array, Box, Volume
from ..terminology.labels import CYST, KIDNEY, TUMOR
from ..terminology.lumens import infer_lumen_name
from ..terminology.segment_codes import infer_label
from ..utils.errors import InputError

# Maps a file's label value or case-folded segment name to KIDNEY, TUMOR or CYST.
type LabelMapping = Mapping[str, int]

EMPTY_SEGMENT_BOX = (slice(0, 1),) * 3
LABELS_BY_NAME = {"kidney": KIDNEY, "tumor": TUMOR, "cyst": CYST}
MAX_LISTED_SEGMENT_NAMES = 8
SEGMENTS_MERGED = "segments_merged"
LABELS_OPTION_HINT = "specify its labels, as in --labels kidney=2,3 --labels tumor=4"


@dataclass(frozen=True, eq=False)
class CroppedSegment:
    """One segment of a mask file, cropped to its bounding box.

    Attributes:
        name: The segment name.
        label: `KIDNEY`, `TUMOR` or `CYST`; None for any other structure.
        box: The bounding box on the grid of the file.
        mask: The binary mask inside `box`.
        number: The label value or segment number in the file, if that identifies the segment.
    """

    name: str
    label: int | None
    box: Box
    mask: Array
    number: int | None = None

    @classmethod
    def from_full_mask(
        cls, name: str, label: int | None, mask: Array, number: int | None = None
    ) -> "CroppedSegment":
        """Create a segment from a boolean array that covers the whole grid."""
        box = find_bounding_box(mask) or EMPTY_SEGMENT_BOX
        return cls(name, label, box, mask[box].copy(), number)


@dataclass(frozen=True, eq=False)
class MaskFile:
    """The contents of a segmentation file.

    Attributes:
        labels: The label map of kidney, tumor and cyst.
        has_named_segments: Whether the file or the user defined the meaning of each label.
        other_segments: The cropped mask of every other segment, by name.
    """

    labels: Volume
    has_named_segments: bool = False
    other_segments: dict[str, Volume] = field(default_factory=dict)


def parse_label_mapping(labels: str | Iterable[str]) -> LabelMapping:
    """Parse `--labels` values, such as `kidney=2,3` or `kidney=2,3,tumor=Segment_4`.

    Raises:
        InputError: A value is malformed, or maps one segment to two labels.
    """
    mapping: dict[str, int] = {}
    for text in [labels] if isinstance(labels, str) else labels:
        prefix, *tokens = re.split(r"(?:^|[,;\s])\s*(\w+)\s*=", text)
        if prefix.strip() or not tokens:
            raise InputError(text, "labels must have the form kidney=2,3 or tumor=4")
        for name, values in zip(tokens[::2], tokens[1::2], strict=True):
            if (label := LABELS_BY_NAME.get(name.lower())) is None:
                raise InputError(text, f"the label must be kidney, tumor or cyst, got {name}")
            keys = [key for value in re.split("[,;+]", values) if (key := value.strip().casefold())]
            if not keys or "0" in keys:
                raise InputError(text, f"{name} needs a segment name, or a number other than 0")
            for key in keys:
                if mapping.setdefault(key, label) != label:
                    raise InputError(text, f"{key} is mapped to two labels")
    return mapping


def merge_segments(
    segments: Sequence[CroppedSegment], grid: Volume, source: object, label_mapping: LabelMapping
) -> MaskFile:
    """Merge segments into one label map.

    Args:
        segments: The segments of one file.
        grid: The grid that their boxes refer to.
        source: The file, for error messages.
        label_mapping: The user's labels, which override those of the file.

    Raises:
        InputError: There are segments, but none is a kidney, tumor or cyst.
    """
    misnamed = [
        segment.name
        for segment in segments
        if segment.label
        and infer_label(segment.name) not in (None, segment.label)
        and not _get_mapped_label(segment, label_mapping)
    ]
    segments = [
        replace(segment, label=_get_mapped_label(segment, label_mapping) or segment.label)
        for segment in segments
    ]
    if segments and not any(segment.label for segment in segments):
        names = ", ".join(segment.name for segment in segments)
        cause = f"no segment is named or coded as kidney, tumor or cyst: {names}"
        raise InputError(source, f"{cause}; {LABELS_OPTION_HINT}")
    regions = ((segment.label, segment.box, segment.mask) for segment in segments if segment.label)
    labels = paint_label_map(grid.array.shape, regions)
    unlabeled = [segment for segment in segments if segment.label is None]
    other_segments = {
        name: _union_segments([segment for segment in unlabeled if segment.name == name], grid)
        for name in dict.fromkeys(segment.name for segment in unlabeled)
    }
    warnings = build_segment_warnings(list(other_segments), misnamed)
    warnings += build_merged_tumor_warnings(segments)
    return MaskFile(Volume(labels, grid.affine, read_warnings=warnings), True, other_segments)


def paint_label_map(shape: tuple[int, ...], regions: Iterable[tuple[int, Box, Array]]) -> Array:
    """Build a uint8 label map from (label, box, mask) regions.

    Where regions overlap, tumor takes precedence over cyst, and cyst over kidney.
    """
    labels = np.zeros(shape, np.uint8)
    paint_order = (KIDNEY, CYST, TUMOR)
    for label, box, mask in sorted(regions, key=lambda region: paint_order.index(region[0])):
        labels[box][mask] = label
    return labels


def build_segment_warnings(
    unlabeled_names: Sequence[str], misnamed: Iterable[str]
) -> tuple[tuple[str, str], ...]:
    """Build the (code, message) warnings about the segments of a mask.

    Args:
        unlabeled_names: The segments that are not counted. One may be a tumor that was not named.
        misnamed: The segments whose name contradicts their terminology.
    """
    warnings = []
    unlabeled_names = [name for name in unlabeled_names if not infer_lumen_name(name)]
    if unlabeled_names:
        names = ", ".join(unlabeled_names[:MAX_LISTED_SEGMENT_NAMES])
        if len(unlabeled_names) > MAX_LISTED_SEGMENT_NAMES:
            names += ", ..."
        message = f"Not counted as kidney, tumor or cyst: {names}. To count a segment, rename it."
        warnings.append(("other_segments", message))
    for name in misnamed:
        message = f'"{name}" is counted by its terminology, which its name contradicts.'
        warnings.append(("segment_name_disagrees", message))
    return tuple(warnings)


def build_merged_tumor_warnings(segments: Iterable[CroppedSegment]) -> tuple[tuple[str, str], ...]:
    """Build a (code, message) warning for each two tumor segments that form one component."""
    tumors = [segment for segment in segments if segment.label == TUMOR]
    return tuple(
        (
            SEGMENTS_MERGED,
            f'"{first.name}" and "{second.name}" touch, so they are merged and measured as one'
            " tumor. If they are two, its size and T category are too high: erase a gap between"
            " them.",
        )
        for first, second in combinations(tumors, 2)
        if _are_adjacent(first, second)
    )


def _are_adjacent(first: CroppedSegment, second: CroppedSegment) -> bool:
    """Return whether two segments overlap or are 26-connected."""
    padded_box = tuple(slice(extent.start - 1, extent.stop + 1) for extent in first.box)
    if not boxes_overlap(padded_box, second.box):
        return False
    box = intersect_boxes(padded_box, second.box)
    dilated = ndimage.maximum_filter(np.pad(first.mask, 1), 3)[translate_box(box, padded_box, -1)]
    return bool((dilated & second.mask[translate_box(box, second.box, -1)]).any())


def _get_mapped_label(segment: CroppedSegment, label_mapping: LabelMapping) -> int | None:
    by_name = label_mapping.get(segment.name.strip().casefold())
    return by_name or label_mapping.get(str(segment.number))


def _union_segments(segments: list[CroppedSegment], grid: Volume) -> Volume:
    box, union = union_cropped_masks([(segment.box, segment.mask) for segment in segments])
    return grid.crop(box).with_array(union)
