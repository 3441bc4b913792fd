"""Quality warnings about MRML nodes and segments, which the library cannot inspect."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from slicer.i18n import tr as _

from KidneyTumorSegLib.image.boxes import find_bounding_box, touches_border, translate_box
from KidneyTumorSegLib.image.geometry import apply_affine
from KidneyTumorSegLib.image.volume import Array
from KidneyTumorSegLib.io.segments import (
    CroppedSegment,
    build_merged_tumor_warnings,
    build_segment_warnings,
)
from KidneyTumorSegLib.measurement.records import Measurements, QualityWarning
from KidneyTumorSegLib.terminology.labels import CYST, KIDNEY, TUMOR
from KidneyTumorSegLib.terminology.segment_codes import infer_label

from ..NodeTypes import SegmentationNode, VolumeNode
from .SegmentRoles import parseSideFromName
from .Snapshots import SegmentationSnapshot, SegmentSnapshot, getReferenceVolume
from .VolumeNodes import getSequenceFrames

# Translated at import: the warnings are created in a thread, which must not call Qt.
NODE_WARNING_MESSAGES = {
    "roles_assumed": _("The segments have no names: 1 is taken as kidney, 2 as tumor, 3 as cyst."),
    "segments_overlap": _('"{name}" overlaps a tumor. The overlap is counted as tumor.'),
    "side_name_disagrees": _(
        '"{name}" does not lie on that side of the patient. The table goes by position.'
    ),
    "transforms_differ": _(
        "The CT and its segmentation are under different transforms: check that they still match."
    ),
    "scan_edge": _("The segmentation is truncated by the scan's edge: sizes are lower bounds."),
}


def collectNodeWarnings(
    node: SegmentationNode, segmentedFrame: str | None
) -> Iterator[QualityWarning]:
    """Yield warnings about differing transforms and sequence frames. Main thread only.

    Args:
        node: The segmentation.
        segmentedFrame: The index value of the segmented frame, or None if the CT is no sequence.
    """
    volume = getReferenceVolume(node)
    if volume and volume.GetParentTransformNode() is not node.GetParentTransformNode():
        yield createWarning("transforms_differ")
    if segmentedFrame is not None:
        yield _createFrameWarning(volume, segmentedFrame)


def _createFrameWarning(volume: VolumeNode | None, segmentedFrame: str) -> QualityWarning:
    displayedFrame, frames = (volume and getSequenceFrames(volume)) or (
        segmentedFrame,
        [segmentedFrame],
    )
    if displayedFrame == segmentedFrame:
        text = _(
            "Frame {frame} of the sequence ({frames}) was segmented. For another, such as the one"
            " with the most contrast, show it and press Segment."
        )
    else:
        text = _(
            "This segmentation belongs to frame {frame} of the sequence; frame {shown} is shown."
        )
    message = text.format(frame=segmentedFrame, frames=", ".join(frames), shown=displayedFrame)
    return QualityWarning(
        "sequence_frame" if displayedFrame == segmentedFrame else "other_frame_shown", message
    )


def collectSegmentWarnings(
    snapshot: SegmentationSnapshot, measurements: Measurements, labels: Array
) -> Iterator[QualityWarning]:
    """Yield warnings about segment names, overlaps and truncation. Safe to call in a thread.

    Args:
        snapshot: The segmentation.
        measurements: The measurements of `snapshot`.
        labels: The label map of `snapshot` on its local grid.
    """
    if snapshot.rolesAssumed:
        yield createWarning("roles_assumed")
    conflictingNames = [
        segment.name
        for segment in snapshot.segments
        if infer_label(segment.name) not in (None, segment.role)
    ]
    yield from (
        QualityWarning(*fields)
        for fields in build_segment_warnings(snapshot.ignoredNames, conflictingNames)
    )
    tumorSegments = [segment for segment in snapshot.segments if segment.role == TUMOR]
    if len(tumorSegments) > 1:
        croppedSegments = (_cropSegment(segment) for segment in tumorSegments)
        yield from (QualityWarning(*pair) for pair in build_merged_tumor_warnings(croppedSegments))
    for segment in snapshot.segments:
        if (
            segment.role == CYST
            and (labels[segment.layer.box][segment.getMask().array] == TUMOR).any()
        ):
            yield createWarning("segments_overlap", name=segment.name)
    for segment in _findLateralityMismatches(snapshot, measurements):
        yield createWarning("side_name_disagrees", name=segment.name)
    # The library detects truncation at the world grid's border, which under a nonlinear
    # transform may lie outside the scan.
    isTruncated = any(kidney.cut_off for kidney in measurements.kidneys) or any(
        tumor.cut_off for tumor in measurements.tumors
    )
    if snapshot.grid.worldIndexMap and not isTruncated:
        box = find_bounding_box(labels)
        if box and touches_border(box, labels.shape):
            yield createWarning("scan_edge")


def _cropSegment(segment: SegmentSnapshot) -> CroppedSegment:
    cropped = CroppedSegment.from_full_mask(segment.name, segment.role, segment.getMask().array)
    return replace(cropped, box=translate_box(cropped.box, segment.layer.box))


def _findLateralityMismatches(
    snapshot: SegmentationSnapshot, measurements: Measurements
) -> list[SegmentSnapshot]:
    """Return the kidney segments whose position contradicts the side in their name."""
    segmentsBySide = {}
    for segment in snapshot.segments:
        if segment.role == KIDNEY and (side := parseSideFromName(segment.name)):
            voxels = np.argwhere(segment.layer.array[::2, ::4, ::4] == segment.labelValue)
            if len(voxels):
                centroid = voxels.mean(axis=0) * (2, 4, 4) + [
                    axisRange.start for axisRange in segment.layer.box
                ]
                segmentsBySide[side] = segment, _getWorldX(snapshot, centroid)
    measuredSides = {kidney.side for kidney in measurements.kidneys}
    if len(segmentsBySide) == 2 and segmentsBySide["left"][1] > segmentsBySide["right"][1]:
        return [segment for segment, _x in segmentsBySide.values()]
    return [
        segment
        for side, (segment, _x) in segmentsBySide.items()
        if not measuredSides & {side, None}
    ]


def _getWorldX(snapshot: SegmentationSnapshot, voxel: Array) -> float:
    """Return the approximate world R coordinate, in millimeters, of a local voxel index."""
    grid = snapshot.grid
    if grid.localIndexMap:
        samples = grid.localIndexMap.samples
        fraction = voxel / np.maximum(1, np.array(grid.shape) - 1)
        voxel = samples[tuple(np.rint(fraction * (np.array(samples.shape[:3]) - 1)).astype(int))]
    return float(apply_affine(voxel, grid.worldAffine)[0])


def createWarning(code: str, **values: str) -> QualityWarning:
    """Create the warning `code`, with `values` substituted into its message."""
    return QualityWarning(code, NODE_WARNING_MESSAGES[code].format(**values))
