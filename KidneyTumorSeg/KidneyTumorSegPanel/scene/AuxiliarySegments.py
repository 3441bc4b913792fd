"""Segments other than kidney, tumor and cyst: vessels, collecting system and user segments."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import slicer

from KidneyTumorSegLib.cohort.directory_names import iter_candidate_names
from KidneyTumorSegLib.image.volume import Volume

from ..NodeTypes import SegmentationNode
from .Labelmaps import (
    BINARY_LABELMAP,
    CroppedArray,
    PositionedArray,
    arrayFromOrientedImage,
    cropForeground,
    getImageAffine,
)
from .NodeGrids import NodeGrid, getNodeGrid
from .SegmentRoles import getLumenName, getSegmentRoles
from .Snapshots import SegmentationSnapshot


@dataclass(frozen=True, eq=False)
class AuxiliarySegment:
    """A copy of one auxiliary segment, which a background thread may read.

    Attributes:
        name: The segment name, unique among the segments copied together.
        labelValue: The segment's value in `layer`.
        layer: A copy of its labelmap layer with that layer's grid, or None if the layer is empty.
        lumen: The library's lumen name if the segment was segmented automatically, else None.
        color: RGB in [0, 1].
        segmentId: Its ID in the segmentation.
    """

    name: str
    labelValue: int
    layer: tuple[CroppedArray, NodeGrid] | None
    lumen: str | None
    color: tuple[float, ...]
    segmentId: str

    def toWorldMask(self) -> Volume:
        """Return the binary mask in world coordinates, cropped to its foreground."""
        emptyMask = Volume(np.zeros((1, 1, 1), bool), np.eye(4))
        if self.layer is None:
            return emptyMask
        labels, grid = self.layer
        mask = CroppedArray(labels.box, labels.array == self.labelValue).cropToForeground()
        if mask and grid.worldIndexMap:
            fullMask = mask.extractBox(tuple(slice(0, length) for length in grid.shape))
            mask = cropForeground(grid.resampleLabelsToWorld(fullMask.view(np.uint8)).array)
        if mask is None:
            return emptyMask
        affine = grid.worldAffine.copy()
        affine[:3, 3] += affine[:3, :3] @ [axisRange.start for axisRange in mask.box]
        return Volume(mask.array != 0, affine)


def copyAuxiliarySegments(
    node: SegmentationNode,
    snapshot: SegmentationSnapshot,
    predicate: Callable[[slicer.vtkSegment], object] = lambda segment: not getLumenName(segment),
    maxCount: int | None = None,
) -> list[AuxiliarySegment]:
    """Copy the auxiliary segments of a segmentation node.

    Args:
        node: The segmentation.
        snapshot: A snapshot of `node` taken since its last edit.
        predicate: Selects the segments. The default selects those that the user created.
        maxCount: The maximum number of segments to copy, or None for all.

    Returns:
        The copies in segment order. Duplicate names get a numeric suffix.
    """
    segmentation = node.GetSegmentation()
    roles, _assumed = getSegmentRoles(segmentation)
    segmentIds = [segmentId for segmentId in segmentation.GetSegmentIDs() if segmentId not in roles]
    layers, copies = {}, dict[str, AuxiliarySegment]()
    for segmentId in [
        segmentId for segmentId in segmentIds if predicate(segmentation.GetSegment(segmentId))
    ][:maxCount]:
        segment, layerIndex = (
            segmentation.GetSegment(segmentId),
            segmentation.GetLayerIndex(segmentId),
        )
        if layerIndex not in layers:
            layers[layerIndex] = _copyLayer(
                segment.GetRepresentation(BINARY_LABELMAP), node, snapshot
            )
        name = next(
            candidate
            for candidate in iter_candidate_names(segment.GetName() or "")
            if candidate not in copies
        )
        copies[name] = AuxiliarySegment(
            name,
            segment.GetLabelValue(),
            layers[layerIndex],
            getLumenName(segment),
            segment.GetColor(),
            segmentId,
        )
    return list(copies.values())


def _copyLayer(
    image: slicer.vtkOrientedImageData, node: SegmentationNode, snapshot: SegmentationSnapshot
) -> tuple[CroppedArray, NodeGrid] | None:
    labels = arrayFromOrientedImage(image).cropToForeground() if image else None
    if labels is None:
        return None
    parent, affine = node.GetParentTransformNode(), getImageAffine(image)
    if parent is None or parent.IsTransformToWorldLinear():
        grid = getNodeGrid(labels.array.shape, affine, parent)
    else:
        # Sampling a nonlinear transform is slow, so reuse the snapshot's index maps.
        grid = snapshot.grid
        labels = PositionedArray(labels, affine, parent).resampleToGrid(
            grid.localAffine, snapshot.parent
        )
    return CroppedArray(labels.box, labels.array.copy()), grid
