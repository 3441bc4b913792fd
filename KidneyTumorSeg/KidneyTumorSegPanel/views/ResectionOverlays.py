"""Overlays of the virtual resection: the specimen or the remnant, the cuts, and the planes."""

from collections.abc import Callable
from functools import partial

import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.image.volume import Volume
from KidneyTumorSegLib.measurement.resection_records import CuttingPlane
from KidneyTumorSegLib.rendering.colors import MARGIN_COLOR
from KidneyTumorSegLib.terminology.lumens import (
    COLLECTING_SYSTEM,
    LUMEN_COLORS,
    RENAL_ARTERIES,
    RENAL_VEINS,
)

from ..jobs.EventLoop import callDeferred
from ..tasks.PlanningTasks import ResectionPreview
from .Annotations import add3DLabels, createSphere
from .Overlays import addSurfaceOverlay
from .PlaneHandle import addPlaneHandle
from .SurfaceEffects import SpecimenRemoval, SurfaceEffect, SurfaceTint
from .SurfaceSmoothing import extractMesh, smoothMask

SPECIMEN_OPACITY = 0.25
DEVASCULARIZED_COLOR = (0.45, 0.4, 0.5)
MIN_CUT_MARKER_RADIUS_MM, MAX_CUT_MARKER_RADIUS_MM = 1.8, 3
CUTTING_PLANE_SIZE_MM = 70
LUMENS_BY_CUT_KIND = {"artery": RENAL_ARTERIES, "vein": RENAL_VEINS, "calyx": COLLECTING_SYSTEM}


def drawSpecimen(kind: str, specimen: Volume) -> None:
    """Draw the binary mask `specimen` as a translucent surface and as slice contours."""
    if surface := smoothMask(specimen):
        addSurfaceOverlay(
            _("Resection"), kind, extractMesh(surface), MARGIN_COLOR, SPECIMEN_OPACITY
        )


def drawVirtualResection(
    kind: str, preview: ResectionPreview, showRemnant: bool
) -> list[SurfaceEffect]:
    """Draw the specimen or, if `showRemnant`, remove it and number the cuts as the panel does."""
    resection, effects = preview.resection, list[SurfaceEffect]()
    if resection is None or (surface := smoothMask(resection.specimen)) is None:
        return effects
    mesh = extractMesh(surface)
    specimen = addSurfaceOverlay(_("Resection"), kind, mesh, MARGIN_COLOR, SPECIMEN_OPACITY)
    if resection.remnant and resection.devascularized:
        masks = ([resection.remnant], resection.devascularized)
        effects.append(
            SurfaceTint.fromParenchyma(_("Devascularized"), DEVASCULARIZED_COLOR, *masks)
        )
    if not showRemnant:
        return effects
    specimen.GetDisplayNode().SetVisibility3D(False)
    cuts = dict(enumerate(resection.option.cuts, start=1))
    for number, cut in cuts.items():
        radiusMm = min(max(cut.diameter_mm / 2, MIN_CUT_MARKER_RADIUS_MM), MAX_CUT_MARKER_RADIUS_MM)
        marker, lumen = createSphere(cut.point_ras_mm, radiusMm), LUMENS_BY_CUT_KIND[cut.kind]
        name = _("Cut {number}").format(number=number)
        addSurfaceOverlay(name, kind, marker, LUMEN_COLORS[lumen], 1)
    add3DLabels(kind, {str(number): cut.point_ras_mm for number, cut in cuts.items()})
    return [*effects, SpecimenRemoval(surface)]


def drawCuttingPlanes(
    kind: str,
    planes: tuple[CuttingPlane, ...],
    onMoved: Callable[[tuple[CuttingPlane, ...]], None],
) -> None:
    """Draw draggable planes. `onMoved` receives all of them from the event loop after a drag."""
    nodes = [
        addPlaneHandle(
            _("Cutting plane {number}").format(number=number),
            kind,
            plane.point_ras_mm,
            plane.normal_ras,
            MARGIN_COLOR,
            CUTTING_PLANE_SIZE_MM,
        )
        for number, plane in enumerate(planes, start=1)
    ]

    def onDragEnded(caller: object, event: str) -> None:
        moved = (CuttingPlane(tuple(n.GetOriginWorld()), tuple(n.GetNormalWorld())) for n in nodes)
        callDeferred(partial(onMoved, tuple(moved)))

    observations = slicer.util.VTKObservationMixin()
    for node in nodes:
        observations.addObserver(node, node.PointEndInteractionEvent, onDragEnded)
