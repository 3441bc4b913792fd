"""Keeps the default names of the segments equal to the panel's names of the findings."""

import re
from itertools import count

from KidneyTumorSegLib.terminology.labels import TUMOR

from ..NodeTypes import SegmentationNode
from .MeasuredCases import MeasuredCase
from .SegmentEditing import formatTumorName
from .SegmentRoles import getSegmentRoles


def renumberTumorSegments(node: SegmentationNode, measuredCase: MeasuredCase) -> None:
    """Name each segment that has a default name after the largest tumor in it.

    A name that the user entered is kept. Renaming clears Segment Editor's redo states.

    Args:
        node: The segmentation to modify.
        measuredCase: The measurements of its current state.
    """
    segmentation, numbersById = node.GetSegmentation(), dict[str, int]()
    tumors = measuredCase.measurements.tumors
    for number, tumor in enumerate(tumors, start=1):
        if snapshotSegment := measuredCase.findSegment(tumor):
            numbersById.setdefault(snapshotSegment.id, number)
    unusedNumbers = count(len(tumors) + 1)
    for segmentId, role in getSegmentRoles(segmentation)[0].items():
        segment = segmentation.GetSegment(segmentId)
        digits = re.search(r"\d+", name := segment.GetName() or "")
        if role == TUMOR and digits and name == formatTumorName(int(digits[0])):
            segment.SetName(formatTumorName(numbersById.get(segmentId) or next(unusedNumbers)))
