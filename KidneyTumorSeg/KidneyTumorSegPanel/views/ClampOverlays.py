"""Overlays of selective clamping: branch labels, a perfusion territory, and draggable clamps."""

from collections.abc import Callable, Sequence
from functools import partial

import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.case.study import MultiphaseStudy
from KidneyTumorSegLib.image.volume import Volume
from KidneyTumorSegLib.measurement.records import Measurements, Point
from KidneyTumorSegLib.rendering.colors import CLAMP_COLOR, Color
from KidneyTumorSegLib.terminology.lumens import RENAL_ARTERIES, TERRITORY_COLORS

from ..jobs.EventLoop import callDeferred
from .Annotations import add3DLabels
from .Overlays import addOverlayNode, addSurfaceOverlay
from .SurfaceEffects import SurfaceEffect, SurfaceTint
from .SurfaceSmoothing import extractMesh, smoothMask

CLAMP_MARKER_DIAMETER_MM = 7
SELECTED_TERRITORY_COLOR, SELECTED_BRANCH_COLOR = TERRITORY_COLORS[-1], (0.2, 0.95, 0.9)
# These differ from the veins' blue.
ISCHEMIC_TINT_COLOR, OCCLUDED_ARTERY_COLOR = (0.5, 0.35, 0.85), (0.72, 0.72, 0.78)


def drawBranchLabels(
    kind: str, study: MultiphaseStudy, measurements: Measurements, territoryNames: tuple[str, ...]
) -> None:
    """Label the artery of each of these territories in the 3D views."""
    branches = study.require_arterial_supply().iter_branches(measurements)
    add3DLabels(kind, {b.label: b.point_ras_mm for b in branches if b.name in territoryNames})


def drawTerritory(
    kind: str, study: MultiphaseStudy, measurements: Measurements, name: str
) -> list[SurfaceEffect]:
    """Highlight the perfusion territory that has this `name`, and its artery."""
    supply = study.require_arterial_supply()
    mask = next(mask for key, mask in supply.iter_territory_segments(measurements) if key == name)
    branch = next(branch for branch in supply.iter_branches(measurements) if branch.name == name)
    return [
        _drawParenchyma(_("Perfusion territory"), kind, study, mask, SELECTED_TERRITORY_COLOR),
        _tintArteries(_("Selected branch"), study, branch.mask, SELECTED_BRANCH_COLOR),
    ]


def drawClamps(
    kind: str,
    study: MultiphaseStudy,
    measurements: Measurements,
    pointsRasMm: tuple[Point, ...],
    onMoved: Callable[[Sequence[Sequence[float]]], None],
) -> list[SurfaceEffect]:
    """Draw the clamps, the arteries beyond them and the ischemic territory.

    `onMoved` receives all clamp positions from the event loop, after one is dragged or deleted.
    """
    clamp = study.require_arterial_supply().simulate_clamp(pointsRasMm, measurements)
    markers = addOverlayNode("vtkMRMLMarkupsFiducialNode", _("Clamp"), kind)
    for number, point in enumerate(clamp.points_ras_mm, start=1):
        label = _("Clamp {number}").format(number=number)
        markers.SetNthControlPointLabel(markers.AddControlPointWorld(*point), label)
    display = markers.GetDisplayNode()
    display.SetSelectedColor(*CLAMP_COLOR)
    display.SetUseGlyphScale(False)
    display.SetGlyphSize(CLAMP_MARKER_DIAMETER_MM)
    display.SetOccludedVisibility(True)
    display.SetOccludedOpacity(0.8)

    def onInteractionEnded(caller: object, event: str) -> None:
        points = slicer.util.arrayFromMarkupsControlPoints(markers, world=True).tolist()
        if markers.GetDisplayVisibility():
            callDeferred(partial(onMoved, points))

    observations = slicer.util.VTKObservationMixin()
    for event in (markers.PointEndInteractionEvent, markers.PointRemovedEvent):
        observations.addObserver(markers, event, onInteractionEnded)
    return [
        _tintArteries(_("Beyond a clamp"), study, clamp.distal_arteries, OCCLUDED_ARTERY_COLOR),
        _drawParenchyma(_("Ischemic territory"), kind, study, clamp.starved, ISCHEMIC_TINT_COLOR),
    ]


def _drawParenchyma(
    name: str, kind: str, study: MultiphaseStudy, mask: Volume, color: Color
) -> SurfaceTint:
    """Draw the contours of `mask` in the slice views, and return its tint for the 3D views."""
    if surface := smoothMask(mask):
        model = addSurfaceOverlay(name, kind, extractMesh(surface), color, 1)
        model.GetDisplayNode().SetVisibility3D(False)
    kidneys = [kidney.components[0].mask for kidney in study.instances.kidneys]
    return SurfaceTint.fromParenchyma(name, color, kidneys, mask)


def _tintArteries(name: str, study: MultiphaseStudy, mask: Volume, color: Color) -> SurfaceTint:
    arteries = study.require_arterial_supply().tree.mask
    return SurfaceTint.fromMasks(name, RENAL_ARTERIES, color, [arteries], mask)
