"""Export of a node's segments to `.seg.nrrd`, with tumors numbered as in the report."""

import re
from pathlib import Path

import numpy as np
import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.image.grid_alignment import sample_nearest_voxel
from KidneyTumorSegLib.terminology.labels import TUMOR
from KidneyTumorSegLib.terminology.segment_codes import format_terminology_entry
from KidneyTumorSegLib.utils.errors import InputError

from ..jobs.Job import JobSteps, runInThread
from ..NodeTypes import SegmentationNode
from .Labelmaps import BINARY_LABELMAP
from .MeasuredCases import MeasuredCase
from .SegmentRoles import getSegmentRole, getSegmentRoles

TUMOR_NUMBER_PATTERN = re.compile(r"tumou?rs?[\W_]*(\d+(?:, \d+)*)", re.IGNORECASE)
PREVIOUS_NAME_PREFIX = ' (was "'


def copySegmentationNode(node: SegmentationNode) -> SegmentationNode:
    """Deep-copy a node outside the scene, since writing merges layers and renames segments."""
    nodeCopy = slicer.vtkMRMLSegmentationNode()
    nodeCopy.SetName(node.GetName())
    nodeCopy.GetSegmentation().DeepCopy(node.GetSegmentation())
    return nodeCopy


def writeSegNrrd(
    nodeCopy: SegmentationNode, measuredCase: MeasuredCase, path: Path
) -> JobSteps[None]:
    """Job steps that renumber the tumor segments and write them. No segments give no file.

    Args:
        nodeCopy: The result of `copySegmentationNode`, which is modified.
        measuredCase: The case of the same segmentation state.
        path: The output file.

    Raises:
        InputError: The storage node could not write the file.
    """
    segmentation = nodeCopy.GetSegmentation()
    if not segmentation.GetNumberOfSegments():
        return
    tumorNumbers = yield from runInThread(lambda: _findTumorNumbersBySegment(measuredCase))
    for segmentId, role in getSegmentRoles(segmentation)[0].items():
        segment = segmentation.GetSegment(segmentId)
        segment.SetName(
            _renumberSegmentName(segment.GetName() or "", tumorNumbers.get(segmentId, []))
        )
        # A role inferred from the previous name must survive renaming.
        if getSegmentRole(segment) != role and not measuredCase.snapshot.rolesAssumed:
            segment.SetTerminology(format_terminology_entry(role, None))
    if segmentation.GetSourceRepresentationName() != BINARY_LABELMAP:
        nodeCopy.CreateBinaryLabelmapRepresentation()
        nodeCopy.SetSourceRepresentationToBinaryLabelmap()
    storageNode = slicer.vtkMRMLSegmentationStorageNode()
    storageNode.SetCropToMinimumExtent(True)
    storageNode.SetFileName(str(path))
    if not storageNode.WriteData(nodeCopy):
        raise InputError(
            nodeCopy.GetName(), _("its segments could not be written; is the disk full?")
        )


def _findTumorNumbersBySegment(measuredCase: MeasuredCase) -> dict[str, list[int]]:
    """Map each tumor segment's ID to the numbers of the tumors that it overlaps."""
    grid, tumorNumbers = measuredCase.snapshot.grid, {}
    tumorMasks = (tumor.component.mask for tumor in measuredCase.case.instances.tumors)
    tumorPoints = [mask.index_to_ras(np.argwhere(mask.array)) for mask in tumorMasks]
    for segment in measuredCase.snapshot.segments:
        if segment.role == TUMOR:
            voxels = np.zeros(grid.shape, np.uint8)
            voxels[segment.layer.box] = segment.getMask().array
            segmentMask = grid.resampleLabelsToWorld(voxels)
            tumorNumbers[segment.id] = [
                number
                for number, points in enumerate(tumorPoints, 1)
                if sample_nearest_voxel(segmentMask, points).any()
            ]
    return tumorNumbers


def _renumberSegmentName(name: str, numbers: list[int]) -> str:
    """Correct the tumor numbers in a name. A custom name is appended in parentheses."""
    nameMatch, numberList = (
        TUMOR_NUMBER_PATTERN.search(name.partition(PREVIOUS_NAME_PREFIX)[0]),
        ", ".join(map(str, numbers)),
    )
    if not nameMatch or nameMatch[1] == numberList:
        return name
    # Not translated, because the report is in English.
    newName = f"Tumor{'s' * (len(numbers) > 1)} {numberList}" if numbers else "No tumor"
    return (
        newName if name == f"Tumor {nameMatch[1]}" else f'{newName}{PREVIOUS_NAME_PREFIX}{name}")'
    )
