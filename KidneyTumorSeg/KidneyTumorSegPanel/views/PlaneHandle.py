"""A plane that the user moves and rotates in the views, and the clipping plane that uses it."""

from collections.abc import Sequence

import slicer
from slicer.i18n import tr as _

from ..NodeTypes import Node
from .Overlays import (
    CLIPPING_OVERLAY,
    addOverlayNode,
    applyClipping,
    discardOverlays,
    findOverlays,
    markAsOverlay,
)

CLIPPING_PLANE_COLOR, CLIPPING_PLANE_SIZE_MM = (0.8, 0.85, 0.9), 130
HANDLE_SCALE_PERCENT = 2.5


def addPlaneHandle(
    name: str,
    kind: str,
    pointRasMm: Sequence[float],
    normalRas: Sequence[float],
    color: Sequence[float],
    sizeMm: float,
) -> Node:
    """Add a square plane overlay, with an arrow that moves it and two rings that tilt it."""
    plane = addOverlayNode("vtkMRMLMarkupsPlaneNode", name, kind)
    plane.SetPlaneType(plane.PlaneTypePointNormal)
    plane.SetSizeMode(plane.SizeModeAbsolute)
    plane.SetOriginWorld(pointRasMm)
    plane.SetNormalWorld(normalRas)
    plane.SetSizeWorld(sizeMm, sizeMm)
    plane.SetFixedNumberOfControlPoints(True)
    # The center point would snap to the surface under the cursor, and jump in depth.
    plane.SetNthControlPointLocked(0, True)
    display = plane.GetDisplayNode()
    display.SetSelectedColor(*color)
    display.SetFillOpacity(0.08)
    display.SetGlyphScale(1)
    display.SetNormalVisibility(False)
    display.SetPropertiesLabelVisibility(False)
    display.SetPointLabelsVisibility(False)
    display.SetHandlesInteractive(True)
    display.SetInteractionHandleScale(HANDLE_SCALE_PERCENT)
    display.SetScaleHandleVisibility(False)
    display.SetTranslationHandleVisibility(True)
    display.SetTranslationHandleComponentVisibility(False, False, True, False)
    display.SetRotationHandleVisibility(True)
    display.SetRotationHandleComponentVisibility(True, True, False, False)
    return plane


def setClippingPlane(pointRasMm: Sequence[float], normalRas: Sequence[float]) -> None:
    """Clip the surface overlays, keeping the side to which `normalRas` points."""
    removeClippingPlane()
    style = (CLIPPING_PLANE_COLOR, CLIPPING_PLANE_SIZE_MM)
    plane = addPlaneHandle(_("Clipping plane"), CLIPPING_OVERLAY, pointRasMm, normalRas, *style)
    plane.GetDisplayNode().SetVisibility2D(False)
    clipNode = slicer.vtkMRMLClipNode()
    markAsOverlay(clipNode, CLIPPING_OVERLAY)
    slicer.mrmlScene.AddNode(clipNode)
    clipNode.SetAndObserveClippingNodeID(plane.GetID())
    clipNode.SetClippingNodeState(plane, clipNode.ClipPositiveSpace)
    applyClipping()


def removeClippingPlane() -> None:
    """Remove the clipping plane, if there is one."""
    discardOverlays(CLIPPING_OVERLAY)
    applyClipping()


def hasClippingPlane() -> bool:
    """Return whether a clipping plane is active."""
    return bool(findOverlays(CLIPPING_OVERLAY))
