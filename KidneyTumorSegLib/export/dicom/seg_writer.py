"""Writer for a DICOM SEG that references the source images. Its header identifies the patient."""

import math
from collections.abc import Iterable
from pathlib import Path

import highdicom
import numpy as np
from highdicom.seg import Segmentation, SegmentDescription
from pydicom import Dataset
from pydicom.pixels import pack_bits, unpack_bits
from pydicom.uid import CTImageStorage

from ...case.case import Case
from ...image.boxes import translate_box, union_boxes
from ...image.grid_alignment import locate_on_grid
from ...image.grid_resampling import union_masks
from ...image.volume import Volume
from ...utils.errors import InputError
from .common import (
    build_series_arguments,
    open_source_files,
    read_source_header,
    translate_header_errors,
)
from .seg_descriptions import build_segment_descriptions
from .seg_frames import SegFrames, read_source_slices

# These are not copied from the source, because SegFrames supplies the geometry.
SOURCE_GEOMETRY_KEYWORDS = [
    "SpacingBetweenSlices",
    "NumberOfFrames",
    "SharedFunctionalGroupsSequence",
    "PerFrameFunctionalGroupsSequence",
]


def write_dicom_seg(case: Case, path: Path) -> None:
    """Write the kidneys, tumors, cysts, lumens and territories as one binary SEG.

    Args:
        case: A case whose CT was read from DICOM.
        path: Output file.

    Raises:
        InputError: If the mask is empty, or the CT's DICOM files are unavailable or invalid.
    """
    with open_source_files(case, "SEG") as files, translate_header_errors("SEG"):
        if not case.segments:
            raise InputError("DICOM SEG", "cannot store an empty mask")
        # Segments overlap between layers, but not within one.
        box = union_boxes(structure.box for structure in case.segments)
        layers, next_number = [case.build_segment_label_map().crop(box)], len(case.segments) + 1
        for masks in filter(None, (case.lumens, case.territory_segments)):
            layers.append(_build_label_map(masks.values(), next_number, case.instances.labels))
            next_number += len(masks)
        sources, descriptions = read_source_slices(files), build_segment_descriptions(case)
        seg, *other_segs = (
            _encode_layer(SegFrames.from_label_map(sources, layer), descriptions)
            for layer in layers
        )
        for other_seg in other_segs:
            _append_frames(seg, other_seg)
        seg.save_as(path)


def _encode_layer(frames: SegFrames, descriptions: list[SegmentDescription]) -> Segmentation:
    seg = Segmentation(
        source_images=[_to_single_frame_header(read_source_header(frames.sources[0].path))],
        pixel_array=frames.label_map.array.T[frames.occupied_planes],
        segmentation_type="BINARY",
        segment_descriptions=descriptions,
        content_label="KIDNEY_TUMOR",
        omit_empty_frames=True,
        **build_series_arguments("SEG", "Kidneys and tumors"),
        **frames.build_geometry_arguments(),
    )
    frames.add_source_references(seg)
    return seg


def _build_label_map(masks: Iterable[Volume], first_number: int, grid: Volume) -> Volume:
    """Return a crop of `grid` in which `masks` are numbered from `first_number`."""
    aligned = {number: union_masks([mask], grid) for number, mask in enumerate(masks, first_number)}
    boxes = {
        number: box
        for number, mask in aligned.items()
        if mask and (box := locate_on_grid(mask, grid))
    }
    outer_box = union_boxes(boxes.values() or [(slice(0, 1),) * 3])
    labels = np.zeros(grid.array[outer_box].shape, np.min_scalar_type(max(aligned)))
    for number, mask in aligned.items():
        if mask:
            labels[translate_box(boxes[number], outer_box, -1)][mask.array] = number
    return grid.crop(outer_box).with_array(labels)


def _append_frames(seg: Dataset, other: Dataset) -> None:
    """Append the frames of `other`. For overlaps, highdicom needs a full volume per segment."""
    bit_count, other_bit_count = (
        int(dataset.NumberOfFrames) * dataset.Rows * dataset.Columns for dataset in (seg, other)
    )
    if bit_count % 8:
        bits = (
            unpack_bits(seg.PixelData)[:bit_count],
            unpack_bits(other.PixelData)[:other_bit_count],
        )
        packed = pack_bits(np.concatenate(bits), pad=False)
    else:
        packed = seg.PixelData[: bit_count // 8] + other.PixelData[: math.ceil(other_bit_count / 8)]
    seg.PixelData, seg.SegmentsOverlap = packed + b"\0" * (len(packed) % 2), "YES"
    frames = seg.PerFrameFunctionalGroupsSequence
    frames.extend(other.PerFrameFunctionalGroupsSequence)
    seg.NumberOfFrames = len(frames)
    orientation = seg.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence[0]
    normal = np.cross(*np.reshape(orientation.ImageOrientationPatient, (2, 3)).astype(float))
    origins_mm = np.array([f.PlanePositionSequence[0].ImagePositionPatient for f in frames], float)
    ranks = np.unique((origins_mm @ normal).round(3), return_inverse=True)[1] + 1
    for frame, rank in zip(frames, ranks.tolist(), strict=True):
        content = frame.FrameContentSequence[0]
        content.DimensionIndexValues = [content.DimensionIndexValues[0], rank]


def _to_single_frame_header(header: Dataset) -> Dataset:
    """Modify `header` into that of a single-frame CT image with placeholder geometry."""
    for keyword in SOURCE_GEOMETRY_KEYWORDS:
        header.pop(keyword, None)
    header.FrameOfReferenceUID = header.get("FrameOfReferenceUID") or highdicom.UID()
    header.SOPClassUID, header.SliceThickness = CTImageStorage, 1
    header.PixelSpacing, header.ImagePositionPatient = [1, 1], [0, 0, 0]
    header.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    return header
