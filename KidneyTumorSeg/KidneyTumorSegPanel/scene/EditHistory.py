"""The log of the panel's edits of one segmentation node, from which `UndoRedo` reverts them.

Segment Editor's history holds voxels only. This log holds the case record before and after each
edit, and a hash of the voxels, which orders the edit among Segment Editor's own.
"""

import time
import zlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import slicer
from scipy import ndimage

from ..NodeTypes import SegmentationNode
from .Labelmaps import BINARY_LABELMAP, arrayFromOrientedImage
from .NodeRecords import RECORD_ATTRIBUTE

# Dragging a slider or a handle changes one input many times, which is one edit.
MERGE_INTERVAL_SECONDS = 0.5

# The ID, position and checksum of each nonempty segment.
type VoxelHash = frozenset[tuple[str, Hashable]]


@dataclass(frozen=True)
class NodeState:
    """The JSON of a node's case record, and the hash of its segments' voxels."""

    recordJson: str
    voxelHash: VoxelHash


@dataclass(eq=False)
class Edit:
    """One action of the panel or the console. `description` is display text."""

    description: str
    before: NodeState
    after: NodeState
    mergeKey: Hashable
    timestampSeconds: float

    @property
    def changesVoxels(self) -> bool:
        return self.before.voxelHash != self.after.voxelHash


@dataclass(eq=False)
class EditHistory:
    """The undo and redo stacks of one node, and its voxel hashes by labelmap modification time."""

    undoStack: list[Edit] = field(default_factory=list)
    redoStack: list[Edit] = field(default_factory=list)
    layerHashes: dict[int, dict[int, Hashable]] = field(default_factory=dict)


def getEditHistory(node: SegmentationNode) -> EditHistory:
    """Return the node's history, which is not saved with the scene."""
    # VTK keeps the attributes of a Python wrapper for the lifetime of its C++ object.
    return vars(node).setdefault("kidneyTumorSegEditHistory", EditHistory())


@contextmanager
def recordEdit(
    node: SegmentationNode, description: str, mergeKey: Hashable = None
) -> Iterator[None]:
    """Record all changes of `node` inside the block as one undoable edit.

    Args:
        node: The segmentation. Call `saveStateForUndo` before changing its voxels.
        description: Display text that names the edit.
        mergeKey: Unless None, consecutive edits with this key merge if they are less than
            `MERGE_INTERVAL_SECONDS` apart.
    """
    history, before = getEditHistory(node), getNodeState(node)
    yield
    edit = Edit(description, before, getNodeState(node), mergeKey, time.monotonic())
    if edit.before == edit.after:
        return
    previous = history.undoStack[-1] if history.undoStack else None
    if (
        previous
        and mergeKey is not None
        and (previous.mergeKey, previous.after) == (mergeKey, before)
        and edit.timestampSeconds - previous.timestampSeconds < MERGE_INTERVAL_SECONDS
    ):
        edit.before = history.undoStack.pop().before
    history.undoStack.append(edit)
    history.redoStack.clear()


def getNodeState(node: SegmentationNode) -> NodeState:
    """Return the current state. Names, label values and empty segments do not affect its hash."""
    history, layers = getEditHistory(node), getSegmentLayers(node)
    cachedHashes, history.layerHashes = history.layerHashes, {}
    for image in {image.GetMTime(): image for image in layers.values()}.values():
        modifiedTime = image.GetMTime()
        history.layerHashes[modifiedTime] = cachedHashes.get(modifiedTime) or _hashLabels(image)
    segmentation = node.GetSegmentation()
    voxelHash = frozenset(
        (segmentId, labelHash)
        for segmentId, image in layers.items()
        if (
            labelHash := history.layerHashes[image.GetMTime()].get(
                segmentation.GetSegment(segmentId).GetLabelValue()
            )
        )
    )
    return NodeState(node.GetAttribute(RECORD_ATTRIBUTE) or "", voxelHash)


def getSegmentLayers(node: SegmentationNode) -> dict[str, slicer.vtkOrientedImageData]:
    """Return the binary labelmap of each segment that has one, by segment ID."""
    segmentation = node.GetSegmentation()
    return {
        segmentId: image
        for segmentId in segmentation.GetSegmentIDs()
        if (image := segmentation.GetSegment(segmentId).GetRepresentation(BINARY_LABELMAP))
    }


def _hashLabels(image: slicer.vtkOrientedImageData) -> dict[int, Hashable]:
    """Return the position and the checksum of each label value's voxels."""
    labels, hashes = arrayFromOrientedImage(image).cropToForeground(), dict[int, Hashable]()
    if labels is None:
        return hashes
    array = labels.array.astype(int) if labels.array.dtype.kind == "f" else labels.array
    for value, box in enumerate(ndimage.find_objects(array), start=1):
        if box:
            start = tuple(a.start + b.start for a, b in zip(box, labels.box, strict=True))
            hashes[value] = start, zlib.crc32(np.packbits(array[box] == value).tobytes())
    return hashes
