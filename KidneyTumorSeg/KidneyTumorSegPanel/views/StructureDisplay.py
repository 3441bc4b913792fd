"""Visibility and opacity of structures, stored in their segments' display properties.

Slicer's eye icons and opacity sliders set the same properties, and the scene saves them.
"""

import json
from collections.abc import Sequence

from KidneyTumorSegLib.terminology.labels import KIDNEY

from ..NodeTypes import Node, SegmentationNode
from ..scene.SegmentRoles import getSegmentRoles

TRANSLUCENT_OPACITY = 0.3
# Slicer's default opacity is 1, which would hide an endophytic tumor. A kidney is therefore opaque
# only if this display node attribute, a JSON list, contains its segment ID.
OPAQUE_SEGMENTS_ATTRIBUTE = "KidneyTumorSeg.OpaqueSegments"


def isStructureVisible(node: SegmentationNode, segmentIds: Sequence[str]) -> bool:
    """Return whether one of these segments is visible in the 3D views."""
    display = node.GetDisplayNode()
    if display is None:
        return True
    isSegmentVisible = not segmentIds or any(
        display.GetSegmentVisibility(segmentId) and display.GetSegmentVisibility3D(segmentId)
        for segmentId in _filterExistingSegments(node, segmentIds)
    )
    return bool(display.GetVisibility() and display.GetVisibility3D() and isSegmentVisible)


def getStructureOpacity(node: SegmentationNode, segmentIds: Sequence[str]) -> float:
    """Return the highest 3D opacity of these segments, in [0, 1]."""
    display, segmentIds = node.GetDisplayNode(), _filterExistingSegments(node, segmentIds)
    if display is None or not segmentIds:
        return TRANSLUCENT_OPACITY
    opacity = max(map(display.GetSegmentOpacity3D, segmentIds))
    isKidney = getSegmentRoles(node.GetSegmentation())[0].get(segmentIds[0]) == KIDNEY
    if isKidney and opacity == 1 and _readOpaqueSegmentIds(display).isdisjoint(segmentIds):
        opacity = TRANSLUCENT_OPACITY
    return opacity * display.GetOpacity3D() * display.GetOpacity()


def setStructureVisible(node: SegmentationNode, segmentIds: Sequence[str], visible: bool) -> None:
    """Show or hide segments in the 3D views. Hiding keeps their contours in the slice views."""
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    for segmentId in _filterExistingSegments(node, segmentIds):
        display.SetSegmentVisibility3D(segmentId, visible)
        if visible:
            display.SetSegmentVisibility(segmentId, True)
            display.SetVisibility(True)
            display.SetVisibility3D(True)


def setStructureTranslucent(
    node: SegmentationNode, segmentIds: Sequence[str], translucent: bool
) -> None:
    """Set the 3D opacity of segments to `TRANSLUCENT_OPACITY`, or else to 1."""
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    opaqueIds = _readOpaqueSegmentIds(display)
    opaqueIds = opaqueIds.difference(segmentIds) if translucent else opaqueIds.union(segmentIds)
    display.SetAttribute(OPAQUE_SEGMENTS_ATTRIBUTE, json.dumps(sorted(opaqueIds)))
    for segmentId in _filterExistingSegments(node, segmentIds):
        display.SetSegmentOpacity3D(segmentId, TRANSLUCENT_OPACITY if translucent else 1)


def _readOpaqueSegmentIds(display: Node) -> set[str]:
    return set(json.loads(display.GetAttribute(OPAQUE_SEGMENTS_ATTRIBUTE) or "[]"))


def _filterExistingSegments(node: SegmentationNode, segmentIds: Sequence[str]) -> list[str]:
    """A surface model outlives a deleted segment until the segmentation is remeasured."""
    return list(filter(node.GetSegmentation().GetSegment, segmentIds))
