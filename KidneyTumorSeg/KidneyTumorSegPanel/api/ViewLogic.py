"""Logic methods that control the 3D view."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from slicer.i18n import tr as _

from KidneyTumorSegLib.rendering.camera_presets import compute_camera_pose
from KidneyTumorSegLib.utils.errors import InputError

from ..NodeTypes import SegmentationNode
from ..scene.CaseAttributes import readNodeCase, updateUserInputs
from ..views import Cameras, PlaneHandle, StructureDisplay
from ..views.StructureSurfaces import findStructureSegmentIds
from .BaseLogic import BaseLogic, measureAndWait, validateNodes


class ViewLogic(BaseLogic):
    """Camera presets, the display of each structure, and the clipping plane."""

    def setView(
        self, segmentationNode: SegmentationNode, preset: str = "tumor", tumorNumber: int = 1
    ) -> None:
        """Move the camera of the 3D views to a preset.

        Args:
            segmentationNode: The segmentation to frame.
            preset: "tumor", "anterior", "posterior", or a side and an approach, such as
                "left transperitoneal" or "right retroperitoneal".
            tumorNumber: The 1-based number of the tumor that the preset "tumor" faces.
        """
        validateNodes(segmentationNode)
        case = measureAndWait(segmentationNode).case
        Cameras.applyCameraPose(compute_camera_pose(case, preset, tumorNumber))

    def showStructure(
        self,
        segmentationNode: SegmentationNode,
        name: str,
        visible: bool = True,
        translucent: bool | None = None,
    ) -> None:
        """Set how one structure appears in the 3D views.

        Args:
            segmentationNode: The segmentation.
            name: Such as "Left kidney", "Tumor 1" or "Cysts", or the name of a segment.
            visible: Whether the structure is displayed.
            translucent: Whether it is translucent. None keeps its opacity.
        """
        validateNodes(segmentationNode)
        segmentation = segmentationNode.GetSegmentation()
        idsByName: dict[str, tuple[str, ...]] = {
            segmentation.GetSegment(segmentId).GetName(): (segmentId,)
            for segmentId in segmentation.GetSegmentIDs()
        }
        idsByName |= findStructureSegmentIds(measureAndWait(segmentationNode))
        if name not in idsByName:
            cause = _("must be one of {names}; got {name!r}")
            raise InputError(
                _("the structure"), cause.format(names=", ".join(idsByName), name=name)
            )
        StructureDisplay.setStructureVisible(segmentationNode, idsByName[name], visible)
        if translucent is not None:
            StructureDisplay.setStructureTranslucent(segmentationNode, idsByName[name], translucent)

    def showContext(
        self,
        segmentationNode: SegmentationNode,
        ribs: bool = True,
        spine: bool = True,
        skin: bool = True,
    ) -> None:
        """Select the context that the panel draws. With any, the plan includes `tumor_access`."""
        validateNodes(segmentationNode)
        inputs = readNodeCase(segmentationNode).record.user_inputs
        updated = replace(inputs, body_context=bool(ribs or spine or skin))
        updateUserInputs(segmentationNode, inputs, updated)
        for key, isShown in (("showRibs", ribs), ("showSpine", spine), ("showSkin", skin)):
            self.getParameterNode().SetParameter(key, str(bool(isShown)))

    def setClippingPlane(
        self, pointRasMm: Sequence[float] | None, normalRas: Sequence[float] | None = None
    ) -> None:
        """Clip the 3D model at a plane that the user can then drag.

        Args:
            pointRasMm: A point of the plane, or None to remove the plane.
            normalRas: Points to the side that is kept. The default is the view direction.
        """
        if pointRasMm is None:
            return PlaneHandle.removeClippingPlane()
        vectors = [pointRasMm, Cameras.getViewDirection() if normalRas is None else normalRas]
        isValid = all(np.shape(vector) == (3,) and np.isfinite(vector).all() for vector in vectors)
        if not isValid or not np.any(vectors[1]):
            cause = _("needs a point and a nonzero normal of 3 finite numbers, got {vectors}")
            raise InputError(_("the clipping plane"), cause.format(vectors=vectors))
        PlaneHandle.setClippingPlane(*np.array(vectors, float).tolist())
