"""Returns to the kidney the voxels that an edit removed from a lesion inside it."""

import numpy as np

from KidneyTumorSegLib.image.boxes import pad_box, union_boxes
from KidneyTumorSegLib.image.volume import Array, Volume
from KidneyTumorSegLib.postprocessing.trimmed_voxels import find_trimmed_parenchyma
from KidneyTumorSegLib.terminology.labels import KIDNEY

from ..NodeTypes import SegmentationNode
from .AuxiliarySegments import copyAuxiliarySegments
from .Labelmaps import CroppedArray, PositionedArray
from .SegmentEditing import relabelVoxels
from .Snapshots import SegmentationSnapshot


def findTrimmedParenchyma(before: SegmentationSnapshot, labels: Array) -> CroppedArray | None:
    """Return the voxels inside a kidney that were lesion in `before` and are 0 in `labels`."""
    lesionBoxes = [
        mask.box
        for segment in before.segments
        if segment.role != KIDNEY and (mask := segment.getMask().cropToForeground())
    ]
    if not lesionBoxes:
        return None
    labelMap = Volume(before.buildLabelMap(), before.grid.localAffine)
    box = pad_box(union_boxes(lesionBoxes), labelMap.spacing_mm, labelMap)
    ctHu = before.scan.array[box] if before.scan else None
    parenchyma = find_trimmed_parenchyma(labelMap.crop(box), labels[box], ctHu)
    return CroppedArray(box, parenchyma).cropToForeground()


def fillTrimmedVoxels(
    node: SegmentationNode, before: SegmentationSnapshot, after: SegmentationSnapshot
) -> bool:
    """Label as kidney what a manual edit removed from a lesion, in the same undo step.

    Args:
        node: The segmentation to modify.
        before: A snapshot from before the edit.
        after: A current snapshot.

    Returns:
        Whether any voxel changed.
    """
    if not after.grid.hasSameLocalGeometry(before.grid):
        return False
    mask = findTrimmedParenchyma(before, after.buildLabelMap())
    if mask is None:
        return False
    # Voxels that were moved to another segment, such as a vein, are not parenchyma.
    parent = node.GetParentTransformNode()
    for segment in copyAuxiliarySegments(node, after, lambda segment: True):
        if segment.layer:
            labels, grid = segment.layer
            layer = PositionedArray(labels, grid.localAffine, parent)
            values = layer.resampleToGrid(after.grid.localAffine, parent).extractBox(mask.box)
            mask.array[values == segment.labelValue] = False
    if mask.array.any():
        relabelVoxels(node, after, mask, np.full(mask.array.shape, KIDNEY))
    return bool(mask.array.any())
