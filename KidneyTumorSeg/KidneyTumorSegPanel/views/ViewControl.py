"""Sets the volumes, segmentation visibility, layout and cameras of Slicer's views."""

from collections.abc import Sequence

import numpy as np
import slicer

from KidneyTumorSegLib.image.volume import Volume

from ..NodeTypes import Node, SegmentationNode, VolumeNode
from ..scene.Labelmaps import BINARY_LABELMAP
from ..scene.NodeGrids import vtkMatrixFromAffine
from ..scene.NodeRecords import RECORD_ATTRIBUTE
from ..scene.Snapshots import getReferenceVolume
from ..scene.VolumeNodes import applySoftTissueWindow, convertToSlicerDtype
from .Overlays import addOverlayNode

CLOSED_SURFACE = "Closed surface"


def showSegmentationOnly(node: SegmentationNode | None, volume: VolumeNode | None = None) -> None:
    """Show a segmentation on its CT, and hide segmentations that could be confused with it.

    Those are this module's other results, and all segmentations of other CTs, which may belong
    to another patient.

    Args:
        node: The segmentation to show, if any.
        volume: The background volume to use if `node` has no reference volume.
    """
    volume = (node and getReferenceVolume(node)) or volume
    for other in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        hasOtherCt = volume and getReferenceVolume(other) not in (None, volume)
        displayNode = other.GetDisplayNode()
        if displayNode and (other is node or hasOtherCt or other.GetAttribute(RECORD_ATTRIBUTE)):
            displayNode.SetVisibility(other is node)
            displayNode.RemoveAllViewNodeIDs()
    if volume:
        composites = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
        if any(composite.GetBackgroundVolumeID() != volume.GetID() for composite in composites):
            slicer.util.setSliceViewerLayers(background=volume, fit=True)


def showResult(node: SegmentationNode) -> None:
    """Show a new segmentation on its CT, with a soft-tissue window."""
    showSegmentationOnly(node)
    if volume := getReferenceVolume(node):
        applySoftTissueWindow(volume)


def showTemporaryVolume(kind: str, scan: Volume, name: str, ct: VolumeNode) -> None:
    """Show `scan` as the slice background, keeping the slice positions and the window of `ct`."""
    volume = addOverlayNode("vtkMRMLScalarVolumeNode", name, kind)
    slicer.util.updateVolumeFromArray(volume, convertToSlicerDtype(scan).array)
    volume.SetIJKToRASMatrix(vtkMatrixFromAffine(scan.affine))
    if ctDisplay := ct.GetDisplayNode():
        volume.GetDisplayNode().SetAutoWindowLevel(False)
        volume.GetDisplayNode().SetWindowLevel(ctDisplay.GetWindow(), ctDisplay.GetLevel())
    for composite in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        composite.SetBackgroundVolumeID(volume.GetID())


def restoreBackgroundVolume(ct: VolumeNode | None) -> None:
    """Replace the volume of `showTemporaryVolume` by `ct` in the slice views."""
    for composite in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        background = slicer.mrmlScene.GetNodeByID(composite.GetBackgroundVolumeID() or "")
        if background and background.GetHideFromEditors():
            composite.SetBackgroundVolumeID(ct.GetID() if ct else None)


def showInSingleSliceView(
    viewName: str, node: SegmentationNode, pointRasMm: Sequence[float], fieldOfViewMm: float
) -> None:
    """Show a segmentation and its CT only in view `viewName`, axially through `pointRasMm`."""
    sliceNode, composite = getSliceNode(viewName), getSliceCompositeNode(viewName)
    volume = getReferenceVolume(node)
    if sliceNode and composite:
        composite.SetLinkedControl(False)
        composite.SetBackgroundVolumeID(volume.GetID() if volume else None)
        node.GetDisplayNode().SetDisplayableOnlyInView(sliceNode.GetID())
        node.GetDisplayNode().SetVisibility(True)
        sliceNode.SetOrientationToAxial()
        _centerSliceView(sliceNode, pointRasMm, fieldOfViewMm)


def setLayout(layoutId: int) -> bool:
    """Switch to one of Slicer's view layouts. Return False if it was already active."""
    layoutManager = slicer.app.layoutManager()
    if layoutManager.layout == layoutId:
        return False
    layoutManager.setLayout(layoutId)
    # The side-by-side comparison leaves the yellow view axial.
    if yellowSlice := getSliceNode("Yellow"):
        yellowSlice.SetOrientationToSagittal()
    return True


def centerSliceViews(pointRasMm: Sequence[float], fieldOfViewMm: float) -> None:
    """Center every slice view on `pointRasMm`, with `fieldOfViewMm` along its shorter side."""
    for sliceNode in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        _centerSliceView(sliceNode, pointRasMm, fieldOfViewMm)


def hasClosedSurface(node: SegmentationNode) -> bool:
    """Return whether `node` has a closed surface representation, as after Show 3D."""
    return node.GetSegmentation().ContainsRepresentation(CLOSED_SURFACE)


def removeClosedSurface(node: SegmentationNode) -> None:
    """Remove the derived closed surface of a result of this module. Show 3D recreates it."""
    isLabelmap = node.GetSegmentation().GetSourceRepresentationName() == BINARY_LABELMAP
    if node.GetAttribute(RECORD_ATTRIBUTE) and isLabelmap and hasClosedSurface(node):
        node.RemoveClosedSurfaceRepresentation()


def getSliceNode(viewName: str) -> Node | None:
    """Return the slice node of the view with this layout name, such as "Red"."""
    return slicer.mrmlScene.GetSingletonNode(viewName, "vtkMRMLSliceNode")


def getSliceCompositeNode(viewName: str) -> Node | None:
    """Return the slice composite node of the view with this layout name, such as "Red"."""
    return slicer.mrmlScene.GetSingletonNode(viewName, "vtkMRMLSliceCompositeNode")


def getBackgroundVolume() -> VolumeNode | None:
    """Return the background volume of the red slice view."""
    composite = getSliceCompositeNode("Red")
    volumeId = composite.GetBackgroundVolumeID() if composite else None
    return slicer.mrmlScene.GetNodeByID(volumeId) if volumeId else None


def _centerSliceView(sliceNode: Node, pointRasMm: Sequence[float], fieldOfViewMm: float) -> None:
    sizePixels = np.maximum(sliceNode.GetDimensions()[:2], 1)
    sizeMm = fieldOfViewMm * sizePixels / sizePixels.min()
    sliceNode.SetFieldOfView(*sizeMm, sliceNode.GetFieldOfView()[2])
    sliceNode.SetXYZOrigin(0, 0, 0)
    sliceNode.JumpSliceByCentering(*pointRasMm)
