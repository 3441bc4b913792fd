"""Overlays of the plan: margins and nephrometry landmarks.

They are model nodes, not segments, so they never enter a measurement, export or undo history.
"""

from collections.abc import Sequence
from functools import cache

import slicer
import vtk
from slicer.i18n import tr as _

from KidneyTumorSegLib.image.boxes import pad_box, union_boxes
from KidneyTumorSegLib.image.volume import Volume
from KidneyTumorSegLib.measurement.instances import KidneyInstances
from KidneyTumorSegLib.planning.margin import Resection
from KidneyTumorSegLib.rendering.colors import (
    SINUS_COLOR,
)
from KidneyTumorSegLib.terminology.labels import TUMOR
from KidneyTumorSegLib.worker.messages import ScoreResponse

from ..NodeTypes import SegmentationNode
from ..scene.MeasuredCases import getInvalidatingEvents
from ..tasks.PlanningTasks import PlanningState
from .Overlays import addSurfaceOverlay, discardOverlays
from .ResectionOverlays import drawSpecimen
from .SurfaceSmoothing import extractMesh, smoothMask

POLAR_DISK_RADIUS_MM = 40
CONSOLE_OVERLAY = "console"


def drawResection(kind: str, instances: KidneyInstances, resection: Resection) -> None:
    """Draw the resection volume, which is all tumors with their margins, as overlay `kind`."""
    if instances.tumors:
        paddingMm = 2 * resection.margin_mm + instances.labels.spacing_mm
        tumorBox = union_boxes(tumor.component.box for tumor in instances.tumors)
        box = pad_box(tumorBox, paddingMm, instances.labels)
        labels = instances.labels.crop(box)
        resected = labels.with_array((labels.array == TUMOR) | resection.margin.array[box])
        drawSpecimen(kind, resected)


def drawLandmarks(kind: str, scores: ScoreResponse, isPadua: bool = False) -> None:
    """Draw the renal sinus, with PADUA sinus lines if `isPadua`, else R.E.N.A.L. polar lines."""
    if scores.sinus:
        _drawMask(_("Sinus"), kind, scores.sinus, SINUS_COLOR, 0.25)
    for kidney in scores.scores.kidneys:
        if lines := kidney.sinus_lines if isPadua else kidney.polar_lines:
            centers = {_("Upper line"): lines.upper_ras_mm, _("Lower line"): lines.lower_ras_mm}
            for name, center in centers.items():
                addSurfaceOverlay(name, kind, _createDisk(center, lines.axis_ras), SINUS_COLOR, 0.2)


class ConsolePlanOverlays:
    """The overlays of `showPlan`. The next edit removes them, even if the panel is closed."""

    def __init__(self) -> None:
        self.node: SegmentationNode | None = None
        self._observations = slicer.util.VTKObservationMixin()

    def observeNode(self, node: SegmentationNode) -> None:
        """Remove the overlays now, and again when `node` is edited or deleted."""
        self._removeOverlays()
        self.node, scene = node, slicer.mrmlScene
        for observed, event in (*getInvalidatingEvents(node), (scene, scene.StartCloseEvent)):
            self._observations.addObserver(observed, event, self._removeOverlays)
        self._observations.addObserver(scene, scene.NodeRemovedEvent, self._onNodeRemoved)

    def drawPlanning(self, planning: PlanningState, showMargin: bool, showLandmarks: bool) -> None:
        """Draw the resection volume and the nephrometry landmarks of `planning`, as requested."""
        case = planning.measuredCase.case
        if showMargin and planning.measurements.resections:
            for comparison in planning.measurements.resections:
                specimen = case.simulate_resection(comparison.tumor_number).specimen
                drawSpecimen(CONSOLE_OVERLAY, specimen)
        elif showMargin and planning.resection:
            drawResection(CONSOLE_OVERLAY, case.instances, planning.resection)
        if showLandmarks and planning.scores:
            drawLandmarks(CONSOLE_OVERLAY, planning.scores)

    def _removeOverlays(self, caller: object = None, event: str = "") -> None:
        self._observations.removeObservers()
        self.node = None
        discardOverlays(CONSOLE_OVERLAY)

    def _onNodeRemoved(self, caller: object, event: str) -> None:
        if self.node and not slicer.mrmlScene.IsNodePresent(self.node):
            self._removeOverlays()


@cache
def getConsolePlanOverlays() -> ConsolePlanOverlays:
    """Return the instance that all logic objects share."""
    return ConsolePlanOverlays()


def _drawMask(name: str, kind: str, mask: Volume, color: Sequence[float], opacity: float) -> None:
    if surface := smoothMask(mask):
        addSurfaceOverlay(name, kind, extractMesh(surface), color, opacity)


def _createDisk(center: Sequence[float], normal: Sequence[float]) -> vtk.vtkPolyData:
    source = vtk.vtkRegularPolygonSource()
    source.SetCenter(*center)
    source.SetNormal(*normal)
    source.SetRadius(POLAR_DISK_RADIUS_MM)
    source.SetNumberOfSides(48)
    source.GeneratePolylineOff()
    source.Update()
    return source.GetOutput()
