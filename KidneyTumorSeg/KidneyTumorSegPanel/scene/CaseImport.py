"""Creation of a segmentation node from a case that the worker returned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from KidneyTumorSegLib.case.case import Case
from KidneyTumorSegLib.case.hashing import hash_mask
from KidneyTumorSegLib.case.structures import Structure, disambiguate_segment_name
from KidneyTumorSegLib.image.boxes import translate_box
from KidneyTumorSegLib.image.grid_alignment import paste_onto_grid
from KidneyTumorSegLib.image.orientation import Reorientation
from KidneyTumorSegLib.image.volume import Array, Volume
from KidneyTumorSegLib.terminology.labels import OTHER_SEGMENT_COLOR
from KidneyTumorSegLib.terminology.lumens import LUMEN_COLORS, Lumens

from ..NodeTypes import SegmentationNode, VolumeNode
from . import SegmentEditing
from .CaseAttributes import StoredNodeCase, writeNodeCase
from .Labelmaps import CroppedArray, cropForeground, orientedImageFromArray
from .NodeGrids import NodeGrid
from .SegmentRoles import applyLumenTerminology
from .Snapshots import PHASE_ROLE


@dataclass(frozen=True, eq=False)
class PreparedSegments:
    """A case's segments as cropped masks on a volume node's grid. An empty segment is None."""

    grid: NodeGrid
    storedCase: StoredNodeCase
    segments: list[tuple[Structure, CroppedArray]]
    lumens: dict[str, CroppedArray]
    otherSegments: dict[str, CroppedArray | None]


def resampleSegmentsToVolume(case: Case, grid: NodeGrid) -> PreparedSegments:
    """Resample a case's segments to a volume node's voxels. Safe to call in a thread.

    Args:
        case: A case whose mask lies on the world grid of `grid`.
        grid: The volume node's grid.

    Returns:
        The input of `addCaseToScene`.
    """
    segmentNumbers = grid.resampleLabelsToLocal(
        Reorientation.from_volume(case.mask).apply_inverse(case.build_segment_label_map().array)
    )
    segments, labels = [], np.zeros(grid.shape, np.uint8)
    if foreground := cropForeground(segmentNumbers):
        croppedNumbers = np.ascontiguousarray(foreground.array)
        for number, box in enumerate(ndimage.find_objects(croppedNumbers), start=1):
            if box:
                structure = case.segments[number - 1]
                mask = CroppedArray(
                    translate_box(box, foreground.box), croppedNumbers[box] == number
                )
                segments.append((structure, mask))
                labels[mask.box][mask.array] = structure.label
    if case.edited is False:
        case = case.with_provenance(automatic_mask_hash=hash_mask(Volume(labels, grid.localAffine)))

    otherSegments = {
        name: _resampleToNode(region, case.mask, grid)
        for name, region in case.other_segments.items()
    }
    lumens = resampleLumensToVolume(case.lumens, case.mask, grid)
    return PreparedSegments(
        grid, StoredNodeCase(case.record, case.merge_base), segments, lumens, otherSegments
    )


def resampleLumensToVolume(lumens: Lumens, mask: Volume, grid: NodeGrid) -> dict[str, CroppedArray]:
    """Resample the nonempty lumens of the case that has `mask` to a volume node's voxels."""
    resampled = {name: _resampleToNode(lumen, mask, grid) for name, lumen in lumens.items()}
    return {name: cropped for name, cropped in resampled.items() if cropped}


def addCaseToScene(
    volumeNode: VolumeNode,
    prepared: PreparedSegments,
    frame: str | None = None,
    phases: Sequence[VolumeNode] = (),
) -> SegmentationNode:
    """Create a segmentation node that holds the prepared segments and the case record.

    Args:
        volumeNode: The segmented CT.
        prepared: The result of `resampleSegmentsToVolume` for the grid of `volumeNode`.
        frame: The index value of the segmented frame, if the CT is a sequence proxy node.
        phases: The other contrast phases of the study, which the node will reference.

    Returns:
        The new node.
    """
    node, affine = SegmentEditing.addSegmentationNode(volumeNode), prepared.grid.localAffine
    addLabelmapSegment, segmentation = (
        node.AddSegmentFromBinaryLabelmapRepresentation,
        node.GetSegmentation(),
    )
    for structure, mask in prepared.segments:
        SegmentEditing.addSegment(
            node, structure.label, structure.side, orientedImageFromArray(mask, affine)
        )
    for name, mask in prepared.lumens.items():
        addLumenSegment(node, name, mask, affine)
    for name, otherMask in prepared.otherSegments.items():
        if otherMask:
            addLabelmapSegment(
                orientedImageFromArray(otherMask, affine),
                disambiguate_segment_name(name),
                OTHER_SEGMENT_COLOR,
            )
        else:
            segmentation.AddEmptySegment("", disambiguate_segment_name(name), OTHER_SEGMENT_COLOR)
    for phaseVolume in phases:
        node.AddNodeReferenceID(PHASE_ROLE, phaseVolume.GetID())
    writeNodeCase(node, replace(prepared.storedCase, frame=frame))
    return node


def addLumenSegment(
    node: SegmentationNode,
    lumenName: str,
    mask: CroppedArray,
    affine: Array,
    segmentId: str = "",
    segmentName: str = "",
) -> None:
    """Add a tagged segment for a lumen. By default it gets a new ID, and the lumen's name."""
    segmentId = node.AddSegmentFromBinaryLabelmapRepresentation(
        orientedImageFromArray(mask, affine),
        segmentName or lumenName,
        LUMEN_COLORS[lumenName],
        segmentId,
    )
    applyLumenTerminology(node.GetSegmentation().GetSegment(segmentId), lumenName)


def _resampleToNode(region: Volume, mask: Volume, grid: NodeGrid) -> CroppedArray | None:
    pasted = paste_onto_grid(region.with_array((region.array != 0).view(np.uint8)), mask)
    cropped = cropForeground(grid.resampleLabelsToLocal(pasted.array)) if pasted else None
    return cropped and CroppedArray(cropped.box, cropped.array.copy())
