"""Overlays: display-only MRML nodes, which are never saved with the scene.

Slicer calls observers from inside its loops over the scene's nodes, as in the Save dialog, and
crashes if a node is added or removed there. An observer may call `discardOverlays`, which defers
the removal, but must never add an overlay.
"""

from collections.abc import Sequence
from functools import partial

import slicer
import vtk

from ..jobs.EventLoop import callDeferred
from ..NodeTypes import Node

OVERLAY_ATTRIBUTE = "KidneyTumorSeg.Overlay"
CLIPPING_OVERLAY = "clipping"


def addOverlayNode(className: str, name: str, kind: str) -> Node:
    """Add a display-only node, with its display node, to the scene.

    Args:
        className: MRML class name.
        name: Node name.
        kind: Group tag, by which `discardOverlays` finds the node.

    Returns:
        The new node.
    """
    # A new markup becomes the active place node, and would interrupt a placement in progress.
    selectionNode = slicer.app.applicationLogic().GetSelectionNode()
    activeClassName = selectionNode.GetActivePlaceNodeClassName()
    activeNodeId = selectionNode.GetActivePlaceNodeID()
    node = getattr(slicer, className)()
    node.SetName(name)
    markAsOverlay(node, kind)
    slicer.mrmlScene.AddNode(node)
    selectionNode.SetReferenceActivePlaceNodeClassName(activeClassName)
    selectionNode.SetActivePlaceNodeID(activeNodeId)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetSaveWithScene(False)
    return node


def markAsOverlay(node: Node, kind: str) -> None:
    """Tag a node with `kind` and exclude it from saving. Call this before `AddNode`."""
    # This excludes it from the subject hierarchy, which would save an empty item for it.
    node.SetHideFromEditors(True)
    node.SetSaveWithScene(False)
    node.SetAttribute(OVERLAY_ATTRIBUTE, kind)


def findOverlays(kind: str) -> list[Node]:
    """Return the overlay nodes of `kind` that have not been discarded."""
    classNames = ("vtkMRMLDisplayableNode", "vtkMRMLClipNode")
    nodes = (node for name in classNames for node in slicer.util.getNodesByClass(name))
    return [node for node in nodes if node.GetAttribute(OVERLAY_ATTRIBUTE) == kind]


def addSurfaceOverlay(
    name: str, kind: str, mesh: vtk.vtkPolyData, color: Sequence[float], opacity: float
) -> Node:
    """Add `mesh` as an unpickable model overlay: a surface in 3D and a contour in slice views."""
    modelNode = addOverlayNode("vtkMRMLModelNode", name, kind)
    modelNode.SetSelectable(False)
    modelNode.SetAndObservePolyData(mesh)
    displayNode = modelNode.GetDisplayNode()
    displayNode.SetColor(*color)
    setSurfaceOpacity(displayNode, opacity)
    displayNode.SetDiffuse(0.8)
    displayNode.SetSpecular(0.25)
    displayNode.SetPower(30)
    displayNode.SetBackfaceCulling(False)
    displayNode.SetVisibility2D(True)
    displayNode.SetSliceIntersectionThickness(2)
    applyClipping([modelNode])
    return modelNode


def setSurfaceOpacity(displayNode: Node, opacity: float) -> None:
    """Set a model's opacity, with the lighting and the clipping cap that suit it."""
    displayNode.SetOpacity(opacity)
    displayNode.SetAmbient(0.25 if opacity == 1 else 0.45)
    displayNode.SetClippingCapSurface(opacity == 1)
    displayNode.SetClippingCapColorHSVOffset(0, 0, 0)
    displayNode.SetClippingOutline(opacity < 1)


def applyClipping(modelNodes: Sequence[Node] | None = None) -> None:
    """Clip model overlays, by default all, at the clipping plane, or unclip them without one."""
    clipNodes = (node for node in findOverlays(CLIPPING_OVERLAY) if node.IsA("vtkMRMLClipNode"))
    clipNodeId = next((node.GetID() for node in clipNodes), None)
    for model in modelNodes or slicer.util.getNodesByClass("vtkMRMLModelNode"):
        if model.GetAttribute(OVERLAY_ATTRIBUTE) and (displayNode := model.GetDisplayNode()):
            displayNode.SetAndObserveClipNodeID(clipNodeId)
            displayNode.SetClipping(clipNodeId is not None)


def getVisibleSurfaceColors() -> list[tuple[float, ...]]:
    """Return the RGB colors of the model overlays that are visible in the 3D views."""
    models = slicer.util.getNodesByClass("vtkMRMLModelNode")
    displays = (model.GetDisplayNode() for model in models if model.GetAttribute(OVERLAY_ATTRIBUTE))
    return [display.GetColor() for display in displays if display and display.GetVisibility3D()]


def discardOverlays(kind: str) -> None:
    """Hide all overlays of `kind` immediately, and remove their nodes in a deferred call."""
    for node in findOverlays(kind):
        node.RemoveAttribute(OVERLAY_ATTRIBUTE)
        if node.IsA("vtkMRMLDisplayableNode"):
            node.SetDisplayVisibility(False)
        callDeferred(partial(_removeOverlayNode, node))


def _removeOverlayNode(overlayNode: Node) -> None:
    nodes = [overlayNode]
    if overlayNode.IsA("vtkMRMLDisplayableNode"):
        nodes += [overlayNode.GetDisplayNode(), overlayNode.GetStorageNode()]
    for node in nodes:
        if node and slicer.mrmlScene.IsNodePresent(node):
            slicer.mrmlScene.RemoveNode(node)
