"""Display options of the slice views for reading the CT: attenuation, MIP and hidden overlays."""

import numpy as np
import slicer
import vtk

from KidneyTumorSegLib.image.geometry import apply_affine

from ..NodeTypes import Node, SegmentationNode
from ..scene.NodeGrids import transformPoints
from ..scene.VolumeNodes import getLocalAffine, getVolumeShape, hasVoxels, isScalarVolume
from .Overlays import OVERLAY_ATTRIBUTE
from .PointPlacer import POINT_OVERLAY
from .ViewControl import getSliceCompositeNode

MIP_THICKNESS_MM = 30


def getValueUnderCursor(crosshair: Node) -> float | None:
    """Return the background voxel's value at the cursor; None outside a slice view's volume."""
    pointRasMm = [0.0] * 3
    sliceNode = crosshair.GetCursorPositionXYZ([0.0] * 3)
    if sliceNode is None or not crosshair.GetCursorPositionRAS(pointRasMm):
        return None
    composite = getSliceCompositeNode(sliceNode.GetLayoutName())
    volume = composite and slicer.mrmlScene.GetNodeByID(composite.GetBackgroundVolumeID() or "")
    if not (isScalarVolume(volume) and hasVoxels(volume)):
        return None
    localPoint = transformPoints(pointRasMm, None, volume.GetParentTransformNode())
    voxel = np.rint(apply_affine(localPoint, np.linalg.inv(getLocalAffine(volume)))).astype(int)
    if (voxel < 0).any() or (voxel >= getVolumeShape(volume)).any():
        return None
    return float(slicer.util.arrayFromVolume(volume)[tuple(voxel)])


def isMipEnabled() -> bool:
    """Return whether any slice view shows a slab in place of a slice."""
    sliceNodes = slicer.util.getNodesByClass("vtkMRMLSliceNode")
    return any(sliceNode.GetSlabReconstructionEnabled() for sliceNode in sliceNodes)


def setMipEnabled(enabled: bool) -> None:
    """Switch all slice views between a maximum intensity projection of a slab, and a slice."""
    for sliceNode in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        if enabled:
            sliceNode.SetSlabReconstructionType(vtk.VTK_IMAGE_SLAB_MAX)
            sliceNode.SetSlabReconstructionThickness(MIP_THICKNESS_MM)
            # Slicer spaces the samples in units of the view's voxel depth, not in millimeters.
            depthMm = sliceNode.GetFieldOfView()[2] / sliceNode.GetDimensions()[2]
            sliceNode.SetSlabReconstructionOversamplingFactor(depthMm)
        sliceNode.SetSlabReconstructionEnabled(enabled)


def hideSliceOverlays(node: SegmentationNode | None) -> list[Node]:
    """Hide `node` and all overlays in the slice views, and return the changed display nodes."""
    overlays = (
        overlay
        for overlay in slicer.util.getNodesByClass("vtkMRMLDisplayableNode")
        if overlay.GetAttribute(OVERLAY_ATTRIBUTE) not in (None, POINT_OVERLAY)
        and not isScalarVolume(overlay)
    )
    displayNodes = (item.GetDisplayNode() for item in (node, *overlays) if item)
    visible = [display for display in displayNodes if display and display.GetVisibility2D()]
    for displayNode in visible:
        displayNode.SetVisibility2D(False)
    return visible
