"""Synchronizes the layout, cameras and overlays of Slicer's views with the session."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.image.grid_resampling import get_corners_ras_mm
from KidneyTumorSegLib.image.volume import Array, Volume
from KidneyTumorSegLib.measurement.records import Kidney, PossibleLesion, Tumor
from KidneyTumorSegLib.measurement.resection_records import CuttingPlane
from KidneyTumorSegLib.rendering.camera_presets import CameraPreset, compute_camera_pose

from ..jobs.EventLoop import callDeferred, cancelDeferred
from ..NodeTypes import SegmentationNode
from ..scene.MeasuredCases import MeasuredCase
from ..scene.Snapshots import getReferenceVolume
from ..tasks.PlanningTasks import PlanningState
from ..views import (
    Annotations,
    Cameras,
    ClampOverlays,
    ContextOverlays,
    PlaneHandle,
    PlanOverlays,
    ResectionOverlays,
    ViewControl,
)
from ..views.ColorLegend import ColorLegend
from ..views.Overlays import discardOverlays
from ..views.SurfaceEffects import SurfaceEffect
from ..views.SurfaceModels import SurfaceModelDisplay
from .PanelSession import PLANNING_STEPS, CallbackList, PanelSession
from .Parameters import PlanTab, WorkflowStep

# A function that draws the overlays of one kind, and its arguments after that kind. It may return
# effects on the surface models, which last as long as the overlays.
type DrawCall = tuple[Callable[..., list[SurfaceEffect] | None], tuple[object, ...]]

PHASE_OVERLAY, CLAMP_OVERLAY, PLANE_OVERLAY = "phase", "clamps", "planes"
MIN_FIELD_OF_VIEW_MM = 130
FIELD_OF_VIEW_PER_TUMOR_SIZE, FIELD_OF_VIEW_PER_KIDNEY_SIZE = 2.2, 1.3
# After a layout change, the views have their final pixel sizes only after this delay.
LAYOUT_DELAY_MS = 60


class ViewController:
    """Hides outdated overlays immediately, and draws new ones from the event loop."""

    def __init__(self, session: PanelSession) -> None:
        self.session, self.legend = session, ColorLegend()
        self.modelsChanged = CallbackList([self._updateLegend])
        self.surfaceModels = SurfaceModelDisplay(self.modelsChanged)
        self._effects: dict[str, list[SurfaceEffect]] = {}
        self._drawnOverlays: dict[str, DrawCall] = {}
        self._layoutKey: tuple[WorkflowStep, bool] | None = None
        self._cameraKey: tuple[int, str | None] | None = None
        self._node: SegmentationNode | None = None
        self._isCenteringPending = False
        session.changed.append(self._onSessionChanged)
        session.focusRequested.append(self._onFocusRequested)

    @property
    def isBusy(self) -> bool:
        """Whether surfaces are being built or the views are about to be centered."""
        isCentering = self._isCenteringPending and self.session.measuredCase
        return bool(self.surfaceModels.job or isCentering)

    def cleanup(self) -> None:
        """Cancel pending deferred calls, and remove the surface models and the legend."""
        for callback in (self._drawOverlays, self._centerViews):
            cancelDeferred(callback)
        self.surfaceModels.update(None, None)
        PlaneHandle.removeClippingPlane()
        self.legend.remove()

    def _onSessionChanged(self) -> None:
        required, node = dict(self._iterRequiredOverlays()), self.session.node
        outdated = [
            kind for kind, call in self._drawnOverlays.items() if call != required.get(kind)
        ]
        for kind in outdated:
            del self._drawnOverlays[kind]
            self._effects.pop(kind, None)
            discardOverlays(kind)
            if kind == PHASE_OVERLAY:
                ViewControl.restoreBackgroundVolume(getReferenceVolume(node) if node else None)
        if self._node is not node:
            self._node = node
            self.surfaceModels.update(None, None)
            PlaneHandle.removeClippingPlane()
            self._cameraKey, self._isCenteringPending = None, False
        callDeferred(self._drawOverlays)

    def _drawOverlays(self) -> None:
        session = self.session
        if slicer.mrmlScene.IsBatchProcessing():
            return
        for kind, (draw, arguments) in self._iterRequiredOverlays():
            if kind not in self._drawnOverlays:
                self._drawnOverlays[kind] = (draw, arguments)
                self._effects[kind] = draw(kind, *arguments) or []
        if session.node and session.isEntered:
            ViewControl.removeClosedSurface(session.node)
        effects = [effect for effects in self._effects.values() for effect in effects]
        self.surfaceModels.update(session.node, session.measuredCase, effects)
        self.modelsChanged()
        if self._isCenteringPending and session.measuredCase:
            callDeferred(self._centerViews)

    def _updateLegend(self) -> None:
        self.legend.update(self.surfaceModels.getVisibleTintColors())

    def _iterRequiredOverlays(self) -> Iterator[tuple[str, DrawCall]]:
        """Yield each overlay kind that should be visible. A changed call triggers a redraw."""
        session, latest = self.session, self.session.measurementUpdater.measuredCase
        # Stale measurements are used here, so that R and L stay visible during a brush stroke.
        if latest and any(kidney.side for kidney in latest.measurements.kidneys):
            bounds = _computeRasBounds(
                region.labels for region in latest.case.instances.regions[:2]
            )
            yield "sides", (Annotations.drawLateralityLabels, tuple(map(tuple, bounds.tolist())))
        if (phase := session.displayedPhase) and (scan := session.getRegisteredPhase(phase)):
            yield PHASE_OVERLAY, (self._showPhase, (phase, scan.affine.round(3).tobytes()))
        planning = session.planningUpdater.planning
        if planning is None or session.tumorPair:
            return
        measurements = planning.measuredCase.measurements
        ringedFindings = (*measurements.possible_lesions, *measurements.stray_marks)
        yield "rings", (Annotations.drawLesionRings, (ringedFindings,))
        if not session.isEntered:
            return
        # Only the focused finding is labeled, so that labels never overlap.
        finding = session.focusedFinding
        if isinstance(finding, Tumor):
            tumor = measurements.tumors[session.tumorNumber - 1]
            yield "size", (Annotations.drawDiameters, (tumor,))
        elif isinstance(finding, PossibleLesion):
            yield "size", (Annotations.drawLesionLabel, (finding,))
        yield from self._iterContextOverlays(planning)
        if session.step in PLANNING_STEPS:
            yield from self._iterPlanOverlays(planning)

    def _iterContextOverlays(self, planning: PlanningState) -> Iterator[tuple[str, DrawCall]]:
        parameters = self.session.parameters
        if masks := planning.context and planning.context.masks:
            if parameters.showRibs and masks.ribs:
                yield "ribs", (ContextOverlays.drawBone, (_("Ribs"), masks.ribs))
            if parameters.showSpine and masks.spine:
                yield "spine", (ContextOverlays.drawBone, (_("Spine"), masks.spine))
            if parameters.showSkin and masks.skin:
                yield "skin", (ContextOverlays.drawSkin, (masks.skin,))

    def _iterPlanOverlays(self, planning: PlanningState) -> Iterator[tuple[str, DrawCall]]:
        session, case, tumor = self.session, planning.measuredCase.case, self.session.tumor
        parameters, tab = (
            session.parameters,
            session.planTab if session.step is WorkflowStep.PLAN else None,
        )
        if planning.preview and (parameters.showMargin or parameters.showRemnant):
            if planning.preview.resection:
                draw = ResectionOverlays.drawVirtualResection
                yield "margin", (draw, (planning.preview, parameters.showRemnant))
            elif planning.resection:
                yield "margin", (PlanOverlays.drawResection, (case.instances, planning.resection))
        plan = case.get_resection_plan(session.tumorNumber) if tumor else None
        if plan and plan.technique == "plane" and tab is PlanTab.RESECTION:
            planes = tuple(reference.to_plane() for reference in plan.planes)
            yield (
                PLANE_OVERLAY,
                (ResectionOverlays.drawCuttingPlanes, (planes, self._storeDraggedResectionPlanes)),
            )
        if planning.scores and parameters.showLandmarks:
            isPadua = session.planTab is PlanTab.PADUA
            yield "landmarks", (PlanOverlays.drawLandmarks, (planning.scores, isPadua))
        study = (case.study, case.size_measurements)
        if clamp := planning.measurements.clamp:
            arguments = (*study, clamp.points_ras_mm, self._storeDraggedClampPoints)
            yield CLAMP_OVERLAY, (ClampOverlays.drawClamps, arguments)
        if tumor and tumor.kidney_index is not None and tab is PlanTab.ARTERIES:
            territories = planning.measurements.kidneys[tumor.kidney_index].territories or ()
            if names := tuple(territory.name for territory in territories):
                yield "branches", (ClampOverlays.drawBranchLabels, (*study, names))
            if (name := session.displayedTerritory) in names:
                yield "territory", (ClampOverlays.drawTerritory, (*study, name))

    def _storeDraggedClampPoints(self, pointsRasMm: Sequence[Sequence[float]]) -> None:
        if CLAMP_OVERLAY in self._drawnOverlays:
            self.session.updatePlan(lambda case: case.with_clamps(list(map(tuple, pointsRasMm))))
            self._redrawOverlays(CLAMP_OVERLAY)

    def _storeDraggedResectionPlanes(self, planes: tuple[CuttingPlane, ...]) -> None:
        if PLANE_OVERLAY in self._drawnOverlays:
            number = self.session.tumorNumber
            self.session.updatePlan(lambda case: case.with_resection_plan(number, "plane", planes))
            self._redrawOverlays(PLANE_OVERLAY)

    def _redrawOverlays(self, kind: str) -> None:
        """Return dragged overlays to their stored positions, in case the drag was rejected."""
        self._drawnOverlays.pop(kind, None)
        discardOverlays(kind)
        callDeferred(self._drawOverlays)

    def _showPhase(self, kind: str, phase: str, affineKey: bytes) -> None:
        """Display a registered phase. A changed `affineKey` triggers a redraw."""
        scan, node = self.session.getRegisteredPhase(phase), self.session.node
        if scan and node and (ct := getReferenceVolume(node)):
            name = _("{phase}, registered").format(phase=phase)
            ViewControl.showTemporaryVolume(kind, scan, name, ct)

    def _onFocusRequested(self) -> None:
        session = self.session
        if not session.isEntered or session.step is WorkflowStep.MORE:
            return
        self._onSessionChanged()
        if PHASE_OVERLAY not in self._drawnOverlays:
            ViewControl.showSegmentationOnly(session.node, session.parameters.ct)
        self._isCenteringPending = session.node is not None
        layoutKey = (session.step, bool(session.tumorPair))
        # Within one step, a layout that the user selected is kept.
        isNewLayout = layoutKey != self._layoutKey and ViewControl.setLayout(self._selectLayout())
        self._layoutKey = layoutKey
        callDeferred(self._centerViews, LAYOUT_DELAY_MS if isNewLayout else 0)

    def _selectLayout(self) -> int:
        if self.session.tumorPair:
            return slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView
        if self.session.step in PLANNING_STEPS:
            return slicer.vtkMRMLLayoutNode.SlicerLayoutConventionalWidescreenView
        return slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView

    def _centerViews(self) -> None:
        session, measuredCase = self.session, self.session.measuredCase
        if measuredCase is None or not self._isCenteringPending:
            return
        self._isCenteringPending = False
        if pair := session.tumorPair:
            fieldOfViewMm = _computeFieldOfView(pair.sizeMm)
            views = zip(("Red", "Yellow"), pair.nodes, pair.pointsRasMm, strict=True)
            for viewName, node, pointRasMm in views:
                ViewControl.showInSingleSliceView(viewName, node, pointRasMm, fieldOfViewMm)
            return
        finding = session.focusedFinding if session.step is not WorkflowStep.STUDY else None
        if isinstance(finding, Tumor):
            centerRasMm = Annotations.getLongAxisCenter(finding)
            ViewControl.centerSliceViews(centerRasMm, _computeFieldOfView(finding.size_mm))
        elif isinstance(finding, Kidney):
            structure = measuredCase.case.structures[session.measurements.kidneys.index(finding)]
            bounds = _computeRasBounds([structure.mask])
            fieldOfViewMm = FIELD_OF_VIEW_PER_KIDNEY_SIZE * np.ptp(bounds, axis=0).max()
            ViewControl.centerSliceViews(bounds.mean(axis=0).tolist(), fieldOfViewMm)
        elif finding:
            ViewControl.centerSliceViews(finding.point_ras_mm, MIN_FIELD_OF_VIEW_MM)
        self._faceActiveTumor(measuredCase)

    def _faceActiveTumor(self, measuredCase: MeasuredCase) -> None:
        """Point the 3D views at the active tumor. The user's camera is kept until that changes."""
        tumor, case = self.session.tumor, measuredCase.case
        cameraKey = (self.session.tumorNumber, tumor.side) if tumor else (0, None)
        if case.structures and self._cameraKey != cameraKey:
            self._cameraKey = cameraKey
            Cameras.applyCameraPose(compute_camera_pose(case, CameraPreset.TUMOR, cameraKey[0]))


def _computeFieldOfView(tumorSizeMm: float) -> float:
    return max(MIN_FIELD_OF_VIEW_MM, FIELD_OF_VIEW_PER_TUMOR_SIZE * tumorSizeMm)


def _computeRasBounds(volumes: Iterable[Volume]) -> Array:
    """Return the minimum and maximum RAS corner of the volumes' joint bounding box, as (2, 3)."""
    corners = np.vstack([get_corners_ras_mm(volume, padding_voxels=0.5) for volume in volumes])
    return np.array([corners.min(axis=0), corners.max(axis=0)])
