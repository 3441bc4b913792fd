"""Reader for DICOM Segmentation (SEG) files: binary, fractional or label map.

highdicom's reader is not used, because it rejects the frames of a series with gantry tilt.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.pixels import iter_pixels
from pydicom.uid import ImplicitVRLittleEndian
from scipy import ndimage

from ...image.boxes import find_bounding_box, union_cropped_masks
from ...image.gantry_tilt import create_untilted_grid, has_gantry_tilt, restore_gantry_tilt
from ...image.geometry import (
    UNIFORM_SPACING_TOLERANCE,
    build_affine_from_lps,
    compute_uniform_locations_mm,
    lps_to_ras,
)
from ...image.volume import Array, Box, Volume
from ...terminology.segment_codes import infer_label
from ...utils.errors import InputError
from ..segments import EMPTY_SEGMENT_BOX, CroppedSegment, LabelMapping, MaskFile, merge_segments
from ..validation import validate_shape
from .datasets import SEGMENTATION_MODALITIES, read_dataset, read_modality
from .series_grouping import list_files

# The in-plane box and cropped mask of one segment, by the index of the stored plane.
type PlaneMasks = dict[int, tuple[Box, Array]]

# The private element in which an exported SEG stores the shape and affine of its CT. Empty frames
# are omitted, so nothing else shows where the scan ends and whether a kidney is truncated.
SCAN_GRID_PRIVATE_TAG = (0x0071, 0x01, "KidneyTumorSeg scan grid 1")
RT_STRUCTURE_SET_MESSAGE = (
    "it is an RT structure set, which is not supported; open it in Slicer with SlicerRT, and"
    " measure it there or save it as .seg.nrrd"
)


def find_dicom_seg(directory: Path) -> Path | None:
    """Find the SEG file under a directory.

    Returns:
        The SEG; failing that an RT structure set, which the reader rejects by name; or None.

    Raises:
        InputError: There are several such files.
    """
    modalities = {path: read_modality(path) for path in list_files(directory)}
    for modality in SEGMENTATION_MODALITIES:
        paths = [path for path in modalities if modalities[path] == modality]
        if len(paths) > 1:
            raise InputError(directory, f"contains {len(paths)} {modality} files; give one of them")
        if paths:
            return paths[0]
    return None


def read_dicom_seg(path: Path, label_mapping: LabelMapping) -> MaskFile:
    """Read a DICOM SEG and merge its segments.

    Args:
        path: The file.
        label_mapping: The user's labels for segment numbers or names.

    Raises:
        InputError: The file is corrupt, is not a SEG, or has no kidney, tumor or cyst.
    """
    try:
        seg = read_dataset(path, with_pixels=True)
        _validate_modality(seg, path)
        scan_grid = _read_scan_grid(seg, path)
        tilted_grid = scan_grid if scan_grid and has_gantry_tilt(scan_grid) else None
        frame_grid = create_untilted_grid(tilted_grid) if tilted_grid else scan_grid
        segments, grid = _read_segments(seg, path, frame_grid)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # pydicom raises many exception types for a corrupt file
        raise InputError(path, "not a readable DICOM SEG: corrupt or truncated") from error
    mask_file = merge_segments(segments, grid, path, label_mapping)
    if tilted_grid and (labels := restore_gantry_tilt(mask_file.labels, tilted_grid)):
        labels = replace(labels, read_warnings=mask_file.labels.read_warnings)
        return replace(mask_file, labels=labels)
    return mask_file


def _validate_modality(seg: Any, path: Path) -> None:
    if not seg and not seg.file_meta:
        raise InputError(path, "not a mask in NIfTI, NRRD, MetaImage or DICOM SEG format")
    if seg.Modality == "RTSTRUCT":
        raise InputError(path, RT_STRUCTURE_SET_MESSAGE)
    if seg.Modality != "SEG":
        raise InputError(path, f"not a mask: its modality is {seg.Modality}, not SEG")


def _read_scan_grid(seg: Any, path: Path) -> Volume | None:
    try:
        value = seg.get_private_item(*SCAN_GRID_PRIVATE_TAG).value
    except KeyError:
        return None
    # After a PACS has converted the file to implicit VR, a private element is raw bytes.
    values = np.frombuffer(value, "<f8") if isinstance(value, bytes) else np.array(value)
    shape = values[:3].astype(int).tolist()
    validate_shape(shape, path)
    return Volume(np.broadcast_to(0, shape), values[3:].reshape(4, 4))


def _read_segments(
    seg: Any, path: Path, scan_grid: Volume | None
) -> tuple[list[CroppedSegment], Volume]:
    """Read the segments onto `scan_grid` if the frames lie on it, or else onto their own grid."""
    frames = seg.PerFrameFunctionalGroupsSequence
    measures = _get_functional_group(seg, frames[0], "PixelMeasuresSequence")
    orientation = _get_functional_group(seg, frames[0], "PlaneOrientationSequence")
    directions = np.array(orientation.ImageOrientationPatient, float).reshape(2, 3).T
    normal = np.cross(*directions.T)
    positions = (_get_functional_group(seg, frame, "PlanePositionSequence") for frame in frames)
    origins_mm = np.array([position.ImagePositionPatient for position in positions], float)
    locations_mm, frame_planes = np.unique((origins_mm @ normal).round(3), return_inverse=True)
    columns_rows = (int(seg.Columns), int(seg.Rows))
    validate_shape((*columns_rows, len(locations_mm)), path)
    masks, has_empty_frames = _decode_frames(seg, frame_planes)

    if scan_grid and scan_grid.array.shape[:2] == columns_rows:
        origin_indices = scan_grid.ras_to_index(lps_to_ras(origins_mm))
        plane_map = np.full(scan_grid.array.shape[2], -1)
        slice_indices = origin_indices[:, 2].round().astype(int).clip(0, len(plane_map) - 1)
        deviation = np.abs(origin_indices - np.outer(slice_indices, (0, 0, 1))).max()
        if deviation <= 2 * UNIFORM_SPACING_TOLERANCE:
            plane_map[slice_indices] = frame_planes
            return _build_segments(seg, masks, plane_map), scan_grid
    declared_spacing_mm = abs(float(measures.get("SpacingBetweenSlices") or 0))
    plane_map = _map_uniform_planes(locations_mm, declared_spacing_mm, has_empty_frames)
    shape = (*columns_rows, len(plane_map))
    validate_shape(shape, path)
    first_mm, last_mm = origins_mm[frame_planes.argmin()], origins_mm[frame_planes.argmax()]
    if len(plane_map) > 1:
        slice_step_mm = (last_mm - first_mm) / (len(plane_map) - 1)
    else:
        slice_step_mm = normal * (declared_spacing_mm or float(measures.SliceThickness))
    pixel_steps_mm = directions * np.array(measures.PixelSpacing, float)[::-1]
    affine = build_affine_from_lps(np.column_stack([pixel_steps_mm, slice_step_mm]), first_mm)
    return _build_segments(seg, masks, plane_map), Volume(np.broadcast_to(0, shape), affine)


def _decode_frames(seg: Any, frame_planes: Array) -> tuple[dict[int, PlaneMasks], bool]:
    """Return the masks of each segment number, and whether any frame is empty."""
    masks: dict[int, PlaneMasks] = {int(item.SegmentNumber): {} for item in seg.SegmentSequence}
    has_empty_frames = False
    frames = seg.PerFrameFunctionalGroupsSequence
    for frame, plane, pixels in zip(frames, frame_planes, _iter_frame_pixels(seg), strict=True):
        frame_masks = list(_extract_frame_masks(seg, frame, pixels.T))
        for number, box, mask in frame_masks:
            masks[number][plane] = box, mask
        has_empty_frames |= not frame_masks
    return masks, has_empty_frames


def _build_segments(
    seg: Any, masks: dict[int, PlaneMasks], plane_map: Array
) -> list[CroppedSegment]:
    return [
        _build_segment(item, masks[number], plane_map)
        for item in seg.SegmentSequence
        # A label map SEG also describes its background as a segment.
        if (number := int(item.SegmentNumber)) != _get_background_number(seg)
    ]


def _get_background_number(seg: Any) -> int:
    return int(seg.get("PixelPaddingValue") or 0) if seg.SegmentationType == "LABELMAP" else -1


def _iter_frame_pixels(seg: Any) -> Iterator[Array]:
    """Decode each frame. pydicom fails on 1-bit frames that do not start at a byte boundary."""
    syntax = seg.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian).value
    if syntax.is_compressed or seg.BitsAllocated > 1:
        yield from iter_pixels(seg)
        return
    packed, pixel_count = np.frombuffer(seg.PixelData, np.uint8), seg.Rows * seg.Columns
    for frame in range(int(seg.NumberOfFrames)):
        byte, bit = divmod(frame * pixel_count, 8)
        bits = np.unpackbits(packed[byte : byte + pixel_count // 8 + 2], bitorder="little")
        yield bits[bit : bit + pixel_count].reshape(seg.Rows, seg.Columns)


def _extract_frame_masks(seg: Any, frame: Any, pixels: Array) -> Iterator[tuple[int, Box, Array]]:
    """Yield the number, bounding box and cropped mask of each segment in a frame."""
    if seg.SegmentationType == "LABELMAP":
        for number, box in enumerate(ndimage.find_objects(pixels.astype(np.int32) + 1)):
            if box and number != _get_background_number(seg):
                yield number, box, pixels[box] == number
        return
    max_value = int(seg.MaximumFractionalValue) if seg.SegmentationType == "FRACTIONAL" else 1
    mask = pixels >= (max_value + 1) // 2
    if box := find_bounding_box(mask[..., None]):
        identification = _get_functional_group(seg, frame, "SegmentIdentificationSequence")
        yield identification.ReferencedSegmentNumber, box[:2], mask[box[:2]].copy()


def _map_uniform_planes(
    locations_mm: Array, declared_spacing_mm: float, has_empty_frames: bool
) -> Array:
    """Return the index of the stored plane for each plane of a uniform grid, or -1 for none."""
    if len(locations_mm) == 1:
        return np.array([0])
    uniform_mm = compute_uniform_locations_mm(locations_mm)
    distances_mm = np.abs(uniform_mm[:, None] - locations_mm)
    if has_empty_frames:
        return distances_mm.argmin(axis=1)
    # The empty frames were omitted. A single large spacing is then a gap of empty slices, but a
    # run of them means thicker slices or a wrong SpacingBetweenSlices.
    spacings_mm = np.diff(locations_mm)
    for spacing_mm in filter(None, (declared_spacing_mm, spacings_mm.min())):
        indices = (locations_mm - locations_mm[0]) / spacing_mm
        is_on_grid = np.abs(indices - indices.round()).max() <= UNIFORM_SPACING_TOLERANCE
        is_large = spacings_mm > 1.5 * spacing_mm
        is_run = is_large[1:] & is_large[:-1] & (np.abs(np.diff(spacings_mm)) < spacing_mm / 2)
        if is_on_grid and not is_run.any():
            plane_map = np.full(round(indices[-1]) + 1, -1)
            plane_map[indices.round().astype(int)] = np.arange(len(indices))
            return plane_map
    local_median_mm = ndimage.median_filter(spacings_mm, 5, mode="mirror")
    thickness_mm = np.interp(uniform_mm, locations_mm[1:] - spacings_mm / 2, local_median_mm)
    return np.where(
        distances_mm.min(axis=1) <= 0.75 * thickness_mm, distances_mm.argmin(axis=1), -1
    )


def _get_functional_group(seg: Any, frame: Any, keyword: str) -> Any:
    return (frame.get(keyword) or seg.SharedFunctionalGroupsSequence[0][keyword].value)[0]


def _build_segment(item: Any, plane_masks: PlaneMasks, plane_map: Array) -> CroppedSegment:
    """Stack the 2D masks of one SegmentSequence item on the output grid."""
    concepts = [
        (item.get(keyword) or [{}])[0]
        for keyword in ("SegmentedPropertyTypeCodeSequence", "AnatomicRegionSequence")
    ]
    codes = (
        str(concept.get(key) or "") for key in ("CodeValue", "CodeMeaning") for concept in concepts
    )
    name = str(item.get("SegmentLabel") or f"segment {item.SegmentNumber}")
    regions = [
        ((*plane_masks[plane][0], slice(index, index + 1)), plane_masks[plane][1][..., None])
        for index, plane in enumerate(plane_map)
        if plane in plane_masks
    ]
    box, mask = union_cropped_masks(regions or [(EMPTY_SEGMENT_BOX, np.zeros((1, 1, 1), bool))])
    return CroppedSegment(name, infer_label(name, *codes), box, mask, int(item.SegmentNumber))
