"""Positions the cameras of the 3D views."""

import numpy as np
import slicer

from KidneyTumorSegLib.image.volume import Array
from KidneyTumorSegLib.rendering.camera_presets import CameraPose

VIEW_GRADIENT_BOTTOM_COLOR, VIEW_GRADIENT_TOP_COLOR = (0.07, 0.08, 0.1), (0.22, 0.25, 0.3)
FRAMING_SCALE = 1.15
# The camera is kept when the layout changes, so it is framed for the narrowest 3D view.
MAX_FRAMING_ASPECT_RATIO = 1.0


def applyCameraPose(pose: CameraPose) -> None:
    """Orient the camera of every 3D view, and move it back until the pose's points fit."""
    axes = np.array([np.cross(pose.up, pose.toward_camera), pose.up, pose.toward_camera])
    projectedMm = pose.points_ras_mm @ axes.T
    center = (projectedMm.min(axis=0) + projectedMm.max(axis=0)) / 2 @ axes
    widthMm, heightMm, depthMm = np.ptp(projectedMm, axis=0)
    widget = slicer.app.layoutManager().threeDWidget(0)
    aspectRatio = (
        min(MAX_FRAMING_ASPECT_RATIO, widget.width / max(1, widget.height)) if widget else 1
    )
    halfHeightMm = FRAMING_SCALE * max(heightMm, widthMm / aspectRatio) / 2
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        distanceMm = halfHeightMm / np.tan(np.radians(camera.GetViewAngle() / 2)) + depthMm / 4
        camera.SetFocalPoint(*center)
        camera.SetPosition(*(center + distanceMm * pose.toward_camera))
        camera.SetViewUp(*pose.up)
        camera.SetParallelScale(halfHeightMm)
        camera.ResetClippingRange()
    for view in slicer.util.getNodesByClass("vtkMRMLViewNode"):
        # Slicer's box does not follow the camera, so both kidneys could lie beyond its R label.
        view.SetBoxVisible(False)
        view.SetAxisLabelsVisible(False)
        view.SetBackgroundColor(*VIEW_GRADIENT_BOTTOM_COLOR)
        view.SetBackgroundColor2(*VIEW_GRADIENT_TOP_COLOR)
        if view.GetOrientationMarkerType() == view.OrientationMarkerTypeNone:
            view.SetOrientationMarkerType(view.OrientationMarkerTypeAxes)
            view.SetOrientationMarkerSize(view.OrientationMarkerSizeSmall)


def getViewDirection() -> Array:
    """Return the RAS unit vector along which the first 3D view looks; posterior without one."""
    camera = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCameraNode")
    return np.array(camera.GetCamera().GetDirectionOfProjection() if camera else (0.0, -1.0, 0.0))


def getFocalPoint() -> tuple[float, ...]:
    """Return the RAS point at the center of the first 3D view; the origin without one."""
    camera = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCameraNode")
    return camera.GetFocalPoint() if camera else (0.0, 0.0, 0.0)


def resetClippingRanges() -> None:
    """Fit each camera's near and far planes to the models that are displayed."""
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        camera.ResetClippingRange()
