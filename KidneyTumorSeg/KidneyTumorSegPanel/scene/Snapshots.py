"""Immutable copies of a segmentation, which a thread can measure while the user edits it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import slicer
import vtk

from KidneyTumorSegLib.image.boxes import translate_box, union_boxes
from KidneyTumorSegLib.image.geometry import apply_affine
from KidneyTumorSegLib.image.volume import Array
from KidneyTumorSegLib.io.segments import paint_label_map

from ..NodeTypes import SegmentationNode, TransformNode, VolumeNode
from .Labelmaps import (
    BINARY_LABELMAP,
    CroppedArray,
    PositionedArray,
    arrayFromOrientedImage,
    boxFromExtent,
    getImageAffine,
)
from .NodeGrids import NodeGrid, affineFromVtkMatrix, getNodeGrid, transformPoints
from .SegmentRoles import getLumenName, getSegmentRoles
from .VolumeNodes import (
    VolumeSnapshot,
    getLocalAffine,
    getVolumeShape,
    hasVoxels,
    isScalarVolume,
    takeVolumeSnapshot,
)

REFERENCE_GEOMETRY = "Reference image geometry"
PHASE_ROLE = "KidneyTumorSegPhase"


@dataclass(frozen=True, eq=False)
class SegmentSnapshot:
    """One kidney, tumor or cyst segment: the voxels of `layer` that equal `labelValue`."""

    id: str
    name: str
    role: int
    layer: CroppedArray
    labelValue: int

    def getMask(self) -> CroppedArray:
        return CroppedArray(self.layer.box, self.layer.array == self.labelValue)


@dataclass(frozen=True, eq=False)
class SegmentationSnapshot:
    """A copy of a segmentation's kidney, tumor and cyst segments on one grid.

    Attributes:
        grid: The CT's grid or, if no CT contains all segments, the segmentation's grid.
        parent: The parent transform node of `grid`.
        scan: The CT, if `grid` is its grid.
        segments: The segments whose labelmap layer is not empty.
        ignoredNames: The names of segments that have no role and no lumen tag.
        rolesAssumed: Whether the roles were assumed from the label values.
    """

    grid: NodeGrid
    parent: TransformNode | None
    scan: VolumeSnapshot | None
    segments: list[SegmentSnapshot]
    ignoredNames: list[str]
    rolesAssumed: bool

    def buildLabelMap(self) -> Array:
        """Merge the segments into a label map on the local grid, with the library's precedence."""
        masks = (
            (segment.role, segment.layer.box, segment.getMask().array) for segment in self.segments
        )
        return paint_label_map(self.grid.shape, masks)

    def getVoxelIndex(self, pointRasMm: Sequence[float]) -> Array:
        """Return the index of the local voxel nearest to a world point."""
        localPoint = transformPoints(pointRasMm, None, self.parent)
        return np.rint(apply_affine(localPoint, np.linalg.inv(self.grid.localAffine))).astype(int)


def getReferenceVolume(node: SegmentationNode) -> VolumeNode | None:
    """Return the segmentation's reference geometry volume, if it is a nonempty scalar volume."""
    volume = node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())
    return volume if isScalarVolume(volume) and hasVoxels(volume) else None


def getPhaseVolumes(node: SegmentationNode) -> list[VolumeNode]:
    """Return the other contrast phases that the segmentation references and that are loaded."""
    count = node.GetNumberOfNodeReferences(PHASE_ROLE)
    volumes = (node.GetNthNodeReference(PHASE_ROLE, index) for index in range(count))
    return [volume for volume in volumes if isScalarVolume(volume) and hasVoxels(volume)]


def findLatestSegmentation(ct: VolumeNode) -> SegmentationNode | None:
    """Return the most recently added segmentation whose reference volume is `ct`."""
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    return next((node for node in reversed(nodes) if getReferenceVolume(node) is ct), None)


def takeSegmentationSnapshot(
    node: SegmentationNode, volumeNode: VolumeNode | None = None
) -> SegmentationSnapshot:
    """Copy the current state of a segmentation node. Main thread only.

    Args:
        node: The segmentation. A binary labelmap representation is created if it has none.
        volumeNode: The CT, in place of the node's reference volume.
    """
    segmentation = node.GetSegmentation()
    if segmentation.GetNumberOfSegments() and not segmentation.ContainsRepresentation(
        BINARY_LABELMAP
    ):
        node.CreateBinaryLabelmapRepresentation()
    roles, rolesAssumed = getSegmentRoles(segmentation)
    segments = {
        segmentId: segmentation.GetSegment(segmentId) for segmentId in segmentation.GetSegmentIDs()
    }
    layerIndices = {segmentId: segmentation.GetLayerIndex(segmentId) for segmentId in roles}
    images = {
        layerIndices[segmentId]: segments[segmentId].GetRepresentation(BINARY_LABELMAP)
        for segmentId in roles
    }
    layers = {
        layerIndex: PositionedArray(labels, getImageAffine(image), node.GetParentTransformNode())
        for layerIndex, image in images.items()
        if image and (labels := arrayFromOrientedImage(image).cropToForeground())
    }

    volume = volumeNode or getReferenceVolume(node)
    if volume and all(_isInsideVolume(layer, volume) for layer in layers.values()):
        scan, parent = takeVolumeSnapshot(volume), volume.GetParentTransformNode()
        grid = scan.grid
    else:
        scan, parent = None, node.GetParentTransformNode()
        grid = _buildGridFromLayers(node, list(layers.values()))
    copies = {layerIndex: _copyLayer(layer, grid, parent) for layerIndex, layer in layers.items()}
    segmentSnapshots = [
        SegmentSnapshot(
            segmentId,
            segments[segmentId].GetName() or "",
            role,
            copies[layerIndex],
            segments[segmentId].GetLabelValue(),
        )
        for segmentId, role in roles.items()
        if (layerIndex := layerIndices[segmentId]) in copies
    ]
    otherSegments = (segment for segmentId, segment in segments.items() if segmentId not in roles)
    ignoredNames = [
        segment.GetName() or "" for segment in otherSegments if not getLumenName(segment)
    ]
    return SegmentationSnapshot(grid, parent, scan, segmentSnapshots, ignoredNames, rolesAssumed)


def _copyLayer(
    layer: PositionedArray, grid: NodeGrid, parent: TransformNode | None
) -> CroppedArray:
    labels = layer.resampleToGrid(grid.localAffine, parent)
    box = tuple(
        slice(min(max(0, axisRange.start), length), max(0, min(length, axisRange.stop)))
        for axisRange, length in zip(labels.box, grid.shape, strict=True)
    )
    return CroppedArray(box, labels.extractBox(box))


def _isInsideVolume(layer: PositionedArray, volume: VolumeNode) -> bool:
    corners = layer.transformCorners(getLocalAffine(volume), volume.GetParentTransformNode())
    return bool((corners > -1).all() and (corners < getVolumeShape(volume)).all())


def _buildGridFromLayers(node: SegmentationNode, layers: list[PositionedArray]) -> NodeGrid:
    """Span the reference geometry or, without one, pad the layers so that none is truncated."""
    parent = node.GetParentTransformNode()
    if not layers:
        return getNodeGrid((3, 3, 3), np.eye(4), None)
    affine = layers[0].affine.copy()
    box = union_boxes(layer.resampleToGrid(affine, parent).box for layer in layers)
    matrix, extent = vtk.vtkMatrix4x4(), [0] * 6
    geometry = node.GetSegmentation().GetConversionParameter(REFERENCE_GEOMETRY)
    if slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, matrix, extent):
        corners = CroppedArray(boxFromExtent(tuple(extent)), np.empty(0)).getCornerIndices()
        indices = np.rint(
            apply_affine(corners, np.linalg.inv(affine) @ affineFromVtkMatrix(matrix))
        ).astype(int)
        box = union_boxes([box, tuple(map(slice, indices.min(axis=0), indices.max(axis=0) + 1))])
    else:
        box = union_boxes([translate_box(box, (slice(1, 1),) * 3, sign) for sign in (-1, 1)])
    affine[:3, 3] = apply_affine([axisRange.start for axisRange in box], affine)
    return getNodeGrid(
        tuple(int(axisRange.stop - axisRange.start) for axisRange in box), affine, parent
    )
