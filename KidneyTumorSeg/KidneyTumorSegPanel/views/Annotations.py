"""View annotations: diameter lines, rings around possible lesions, and laterality labels."""

from collections.abc import Sequence

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from KidneyTumorSegLib.measurement.records import Point, PossibleLesion, StrayMark, Tumor
from KidneyTumorSegLib.measurement.staging import round_to_whole_mm
from KidneyTumorSegLib.rendering.colors import CALIPER_COLOR, LESION_COLOR

from ..NodeTypes import Node
from .Overlays import addOverlayNode, addSurfaceOverlay

# Rings and labels keep this distance from a finding, so that they do not hide its boundary.
ANNOTATION_CLEARANCE_MM = 5
LATERALITY_LABEL_OFFSET_MM = 10


def drawDiameters(kind: str, tumor: Tumor) -> None:
    """Draw the axial long axis in axial views and, if larger, `tumor.size_mm` in coronal views."""
    diameters = [("Axial", tumor.axial_long_axis_mm, tumor.axial_long_axis_ends_ras_mm)]
    exceedsAxial = round_to_whole_mm(tumor.size_mm) > round_to_whole_mm(tumor.axial_long_axis_mm)
    if tumor.size_ends_ras_mm and exceedsAxial:
        diameters.append(("Coronal", tumor.size_mm, tumor.size_ends_ras_mm))
    for orientation, lengthMm, endpoints in diameters:
        views = _getSliceNodes(orientation)
        line = _addMarkup("vtkMRMLMarkupsLineNode", orientation, kind, views, CALIPER_COLOR)
        for endpoint in endpoints:
            line.SetNthControlPointLabel(line.AddControlPointWorld(*endpoint), "")
        line.GetDisplayNode().SetGlyphScale(1.5)
        # The endpoints of a craniocaudal diameter rarely lie in the same coronal slice.
        line.GetDisplayNode().SetSliceProjection(orientation == "Coronal")
        template = _("at least {mm} mm") if tumor.cut_off else _("{mm} mm")
        text = template.format(mm=round_to_whole_mm(lengthMm))
        position = _getLabelPosition(getLongAxisCenter(tumor), tumor.axial_long_axis_mm)
        _addTextLabels(kind, views, CALIPER_COLOR, {text: position})


def getLongAxisCenter(tumor: Tumor) -> Point:
    """Return the RAS midpoint of the tumor's axial long axis, which lies in the measured slice."""
    return tuple(np.mean(tumor.axial_long_axis_ends_ras_mm, axis=0).tolist())


def drawLesionRings(kind: str, findings: Sequence[PossibleLesion | StrayMark]) -> None:
    """Draw a sphere around each finding, which the slice views show as a ring."""
    for finding in findings:
        diameterMm = finding.axial_long_axis_mm if isinstance(finding, PossibleLesion) else 0
        # A markup glyph would cover the lesion, and be visible in only one slice.
        sphere = createSphere(finding.point_ras_mm, diameterMm / 2 + ANNOTATION_CLEARANCE_MM)
        ring = addSurfaceOverlay(_("Ring"), kind, sphere, LESION_COLOR, 0.3)
        ring.GetDisplayNode().SetVisibility3D(isinstance(finding, PossibleLesion))


def drawLesionLabel(kind: str, lesion: PossibleLesion) -> None:
    """Write the diameter of a possible lesion beside its ring, in axial and coronal views."""
    diameterMm = lesion.axial_long_axis_mm
    text = _("{mm} mm?").format(mm=round_to_whole_mm(diameterMm))
    position = _getLabelPosition(lesion.point_ras_mm, diameterMm + ANNOTATION_CLEARANCE_MM)
    _addTextLabels(kind, _getSliceNodes("Axial", "Coronal"), LESION_COLOR, {text: position})


def drawLateralityLabels(kind: str, minRasMm: Point, maxRasMm: Point) -> None:
    """Write R and L in the 3D views, on either side of the bounding box with these corners."""
    _x, y, z = np.mean([minRasMm, maxRasMm], axis=0).tolist()
    positions: dict[str, Point] = {
        _("R"): (maxRasMm[0] + LATERALITY_LABEL_OFFSET_MM, y, z),
        _("L"): (minRasMm[0] - LATERALITY_LABEL_OFFSET_MM / 4, y, z),
    }
    _addTextLabels(kind, slicer.util.getNodesByClass("vtkMRMLViewNode"), (1, 1, 1), positions)


def add3DLabels(kind: str, positionsByText: dict[str, Point]) -> None:
    """Write white labels in the 3D views, which stay legible behind surfaces."""
    views = slicer.util.getNodesByClass("vtkMRMLViewNode")
    display = _addTextLabels(kind, views, (1, 1, 1), positionsByText).GetDisplayNode()
    display.SetTextScale(3)
    display.SetOccludedVisibility(True)
    display.SetOccludedOpacity(1)


def createSphere(center: Sequence[float], radiusMm: float) -> vtk.vtkPolyData:
    """Return a sphere mesh with this RAS center and radius."""
    source = vtk.vtkSphereSource()
    source.SetCenter(*center)
    source.SetRadius(radiusMm)
    source.SetThetaResolution(32)
    source.SetPhiResolution(32)
    source.Update()
    return source.GetOutput()


def _getLabelPosition(center: Point, diameterMm: float) -> Point:
    # Slicer writes text to the right of its point on screen, which is toward the patient's left.
    return (center[0] - diameterMm / 2 - ANNOTATION_CLEARANCE_MM / 2, *center[1:])


def _getSliceNodes(*orientations: str) -> list[Node]:
    sliceNodes = slicer.util.getNodesByClass("vtkMRMLSliceNode")
    return [sliceNode for sliceNode in sliceNodes if sliceNode.GetOrientation() in orientations]


def _addTextLabels(
    kind: str, views: list[Node], color: Sequence[float], positionsByText: dict[str, Point]
) -> Node:
    node = _addMarkup("vtkMRMLMarkupsFiducialNode", _("Label"), kind, views, color)
    for text, position in positionsByText.items():
        node.SetNthControlPointLabel(node.AddControlPointWorld(*position), text)
    node.GetDisplayNode().SetGlyphScale(0)
    node.GetDisplayNode().SetTextScale(4)
    return node


def _addMarkup(
    className: str, name: str, kind: str, views: list[Node], color: Sequence[float]
) -> Node:
    markup = addOverlayNode(className, name, kind)
    # Dragging the markup would not update the measurement that it displays.
    markup.SetLocked(True)
    displayNode = markup.GetDisplayNode()
    for view in views:
        displayNode.AddViewNodeID(view.GetID())
    # An empty list of view IDs would mean all views.
    displayNode.SetVisibility(bool(views))
    displayNode.SetSelectedColor(*color)
    # Slicer's length label has two decimals, and would differ from the rounded table value.
    displayNode.SetPropertiesLabelVisibility(False)
    displayNode.SetPointLabelsVisibility(True)
    return markup
