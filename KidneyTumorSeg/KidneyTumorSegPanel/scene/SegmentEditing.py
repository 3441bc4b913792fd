"""Creation of segmentation nodes and segments, and relabeling of their voxels."""

from itertools import count

import numpy as np
import slicer
from scipy import ndimage
from slicer.i18n import tr as _

from KidneyTumorSegLib.image.boxes import boxes_overlap, find_bounding_box, pad_box, union_boxes
from KidneyTumorSegLib.image.volume import Array, Volume
from KidneyTumorSegLib.terminology.labels import CYST, KIDNEY, TUMOR

from ..NodeTypes import SegmentationNode, VolumeNode
from .Labelmaps import (
    BINARY_LABELMAP,
    CroppedArray,
    PositionedArray,
    arrayFromOrientedImage,
    getImageAffine,
    orientedImageFromArray,
)
from .NodeGrids import NodeGrid
from .SegmentRoles import applyRoleTerminology, getSegmentRole
from .Snapshots import SegmentationSnapshot, SegmentSnapshot

KIDNEY_OPACITY_3D = 0.3
MAX_KIDNEY_MERGE_DISTANCE_MM = 15


def addSegmentationNode(volumeNode: VolumeNode) -> SegmentationNode:
    """Add an empty segmentation for the volume. Existing nodes may hold edits: none is reused."""
    scene = slicer.mrmlScene
    name = scene.GenerateUniqueName(_("{ct} kidneys").format(ct=volumeNode.GetName()))
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    node.SetAndObserveTransformNodeID(volumeNode.GetTransformNodeID())
    node.SetReferenceImageGeometryParameterFromVolumeNode(volumeNode)
    # Surface nets, which are several times faster than the default conversion for Show 3D.
    node.GetSegmentation().SetConversionParameter("Conversion method", "1")
    node.GetDisplayNode().SetOpacity2DFill(0.15)
    # Use the CT's parent item, which for a DICOM series is its study.
    hierarchy = scene.GetSubjectHierarchyNode()
    if item := hierarchy.GetItemByDataNode(volumeNode):
        hierarchy.CreateItem(hierarchy.GetItemParent(item), node)
    return node


def ensureEmptyTumorSegment(node: SegmentationNode) -> str:
    """Return the ID of an empty tumor segment, adding one if necessary."""
    segmentation = node.GetSegmentation()
    for segmentId in segmentation.GetSegmentIDs():
        segment = segmentation.GetSegment(segmentId)
        if getSegmentRole(segment) == TUMOR and not _hasVoxels(segment):
            return segmentId
    segmentId = segmentation.AddEmptySegment("", _generateSegmentName(TUMOR, None, segmentation))
    applyRoleTerminology(segmentation.GetSegment(segmentId), TUMOR, None)
    return segmentId


def findChangedVoxels(before: Array, after: Array) -> tuple[CroppedArray, Array] | None:
    """Compare two label maps of equal shape.

    Returns:
        The cropped mask of differing voxels and the labels of `after` in its box, or None if the
        label maps are equal.
    """
    boxes = [box for box in (find_bounding_box(before), find_bounding_box(after)) if box]
    unionBox = union_boxes(boxes) if boxes else None
    changed = (
        CroppedArray(unionBox, before[unionBox] != after[unionBox]).cropToForeground()
        if unionBox
        else None
    )
    return (changed, after[changed.box]) if changed else None


def relabelVoxels(
    node: SegmentationNode, snapshot: SegmentationSnapshot, changed: CroppedArray, labels: Array
) -> None:
    """Move voxels to the segment of their new label, and remove segments that become empty.

    Args:
        node: The segmentation to modify.
        snapshot: A current snapshot of `node`.
        changed: The voxels to relabel, on the snapshot's local grid. No other voxel is modified.
        labels: The new labels in `changed.box`.
    """
    segmentation = node.GetSegmentation()
    segments = [segment for segment in snapshot.segments if segmentation.GetSegment(segment.id)]
    for segment in segments if snapshot.rolesAssumed else []:
        # Roles are assumed only while no segment has a terminology, so make them all explicit.
        applyRoleTerminology(segmentation.GetSegment(segment.id), segment.role, None)
    additions = [
        (role, mask, _findTargetSegmentId(role, mask, segments, snapshot.grid))
        for role in (KIDNEY, TUMOR, CYST)
        if (mask := CroppedArray(changed.box, changed.array & (labels == role)).cropToForeground())
    ]
    for segment in segments:
        segmentMask = segment.layer.extractBox(changed.box) == segment.labelValue
        removed = segmentMask & changed.array & (labels != segment.role)
        if mask := CroppedArray(changed.box, removed).cropToForeground():
            _addOrRemoveVoxels(node, segment.id, snapshot, mask, add=False)
            if not _hasVoxels(segmentation.GetSegment(segment.id)):
                segmentation.RemoveSegment(segment.id)
    for role, mask, segmentId in additions:
        if segmentId and segmentation.GetSegment(segmentId):
            _addOrRemoveVoxels(node, segmentId, snapshot, mask, add=True)
        else:
            addSegment(
                node,
                role,
                None,
                orientedImageFromArray(*_resampleToSegmentGrid(node, segments, snapshot, mask)),
            )


def _findTargetSegmentId(
    role: int, mask: CroppedArray, segments: list[SegmentSnapshot], grid: NodeGrid
) -> str | None:
    """Return the adjacent tumor segment, the nearest kidney segment or the first cyst segment."""
    masksById = {
        segment.id: voxels
        for segment in segments
        if segment.role == role and (voxels := segment.getMask().cropToForeground())
    }
    if role == CYST:
        return next(iter(masksById), None)
    geometry = Volume(np.broadcast_to(0, grid.shape), grid.localAffine)
    if role == TUMOR:
        box = pad_box(mask.box, geometry.spacing_mm, geometry)
        dilated = ndimage.maximum_filter(mask.extractBox(box), 3)
        return next(
            (
                segmentId
                for segmentId, voxels in masksById.items()
                if (voxels.extractBox(box) & dilated).any()
            ),
            None,
        )
    box = pad_box(mask.box, MAX_KIDNEY_MERGE_DISTANCE_MM, geometry)
    nearbyVoxelCounts = {
        segmentId: int(voxels.extractBox(box).sum())
        for segmentId, voxels in masksById.items()
        if boxes_overlap(voxels.box, box)
    }
    return max(
        (segmentId for segmentId in nearbyVoxelCounts if nearbyVoxelCounts[segmentId]),
        key=nearbyVoxelCounts.__getitem__,
        default=None,
    )


def addSegment(
    node: SegmentationNode, role: int, side: str | None, image: slicer.vtkOrientedImageData
) -> None:
    """Add a segment with the standard name, terminology and color of its role.

    Args:
        node: The segmentation to modify.
        role: `KIDNEY`, `TUMOR` or `CYST`.
        side: "left", "right" or None.
        image: The segment's binary labelmap.
    """
    segmentation = node.GetSegmentation()
    segment = slicer.vtkSegment()
    segment.SetName(_generateSegmentName(role, side, segmentation))
    applyRoleTerminology(segment, role, side)
    segment.AddRepresentation(BINARY_LABELMAP, image)
    segmentation.AddSegment(segment)
    segmentId, displayNode = segmentation.GetSegmentIdBySegment(segment), node.GetDisplayNode()
    if role == KIDNEY and displayNode:
        displayNode.SetSegmentOpacity3D(segmentId, KIDNEY_OPACITY_3D)
        displayNode.SetSegmentOpacity2DFill(segmentId, 0.5)


def _generateSegmentName(role: int, side: str | None, segmentation: slicer.vtkSegmentation) -> str:
    if role == KIDNEY:
        return {"left": _("Left kidney"), "right": _("Right kidney"), None: _("Kidney")}[side]
    if role == CYST:
        return _("Cysts")
    existingNames = {
        segmentation.GetSegment(segmentId).GetName() for segmentId in segmentation.GetSegmentIDs()
    }
    return next(
        name for number in count(1) if (name := formatTumorName(number)) not in existingNames
    )


def formatTumorName(number: int) -> str:
    """Return the translated segment name of the tumor with this 1-based number."""
    return _("Tumor {number}").format(number=number)


def _resampleToSegmentGrid(
    node: SegmentationNode,
    segments: list[SegmentSnapshot],
    snapshot: SegmentationSnapshot,
    mask: CroppedArray,
) -> tuple[CroppedArray, Array]:
    """Return `mask` on the segments' grid, which may be oversampled, and that grid's affine."""
    vtkSegments = (node.GetSegmentation().GetSegment(segment.id) for segment in segments)
    images = (
        vtkSegment.GetRepresentation(BINARY_LABELMAP) for vtkSegment in vtkSegments if vtkSegment
    )
    affine = next(map(getImageAffine, images), snapshot.grid.localAffine)
    positioned = PositionedArray(mask, snapshot.grid.localAffine, snapshot.parent)
    return positioned.resampleToGrid(affine, node.GetParentTransformNode()), affine


def _addOrRemoveVoxels(
    node: SegmentationNode,
    segmentId: str,
    snapshot: SegmentationSnapshot,
    mask: CroppedArray,
    add: bool,
) -> None:
    targets = [segment for segment in snapshot.segments if segment.id == segmentId]
    mask, affine = _resampleToSegmentGrid(node, targets, snapshot, mask)
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    image = orientedImageFromArray(CroppedArray(mask.box, (mask.array != 0) == add), affine)
    mode = logic.MODE_MERGE_MASK if add else logic.MODE_MERGE_MIN
    logic.SetBinaryLabelmapToSegment(image, node, segmentId, mode, image.GetExtent())


def _hasVoxels(segment: slicer.vtkSegment) -> bool:
    labels = arrayFromOrientedImage(segment.GetRepresentation(BINARY_LABELMAP)).array
    return bool((labels == segment.GetLabelValue()).any())
