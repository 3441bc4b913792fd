"""Displays each segment as a smoothed surface model, and each kidney as a translucent envelope."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import slicer
import vtk

from KidneyTumorSegLib.rendering.colors import Color
from KidneyTumorSegLib.terminology.labels import KIDNEY, TUMOR

from ..jobs.Job import Job, JobSteps, runInThread
from ..NodeTypes import Node, SegmentationNode
from ..scene.AuxiliarySegments import copyAuxiliarySegments
from ..scene.MeasuredCases import MeasuredCase
from .Cameras import resetClippingRanges
from .Overlays import addSurfaceOverlay, discardOverlays, setSurfaceOpacity
from .StructureDisplay import getStructureOpacity, isStructureVisible
from .StructureSurfaces import StructureSurface, SurfaceCache, buildStructureSurfaces
from .SurfaceEffects import (
    COLOR_ARRAY_NAME,
    SpecimenRemoval,
    StyledMesh,
    SurfaceEffect,
    buildStyledMesh,
)
from .ViewControl import hasClosedSurface

MODEL_OVERLAY = "model"
# Surfaces for all segments of a whole-body segmentation would take minutes.
MAX_AUXILIARY_SURFACES = 20
# The tumor is lit from all sides, so that it stays distinct behind translucent surfaces.
TUMOR_AMBIENT = 0.45


@dataclass(eq=False)
class SurfaceModel:
    """The model node of one structure, and the effects that its current mesh includes."""

    structure: StructureSurface
    node: Node
    effects: tuple[SurfaceEffect, ...] = ()
    styledMesh: StyledMesh | None = None


class SurfaceModelDisplay:
    """Builds surface models in a thread. The previous ones stay visible until they are replaced.

    Args:
        onChange: Called when the models or their display properties have changed. It may be called
            from a VTK observer.
    """

    def __init__(self, onChange: Callable[[], None]) -> None:
        self.job: Job[list[StructureSurface]] | None = None
        self.models: list[SurfaceModel] = []
        self._onChange = onChange
        self._node: SegmentationNode | None = None
        self._snapshot: object = None
        self._surfaceCache: SurfaceCache = {}
        self._effects: Sequence[SurfaceEffect] = ()
        self._observations = slicer.util.VTKObservationMixin()

    def update(
        self,
        node: SegmentationNode | None,
        measuredCase: MeasuredCase | None,
        effects: Sequence[SurfaceEffect] = (),
    ) -> None:
        """Rebuild the models if the segmentation has changed, and their meshes if `effects` have.

        Args:
            node: The segmentation to display, or None to remove the models.
            measuredCase: Its measured case, or None while that is stale.
            effects: The tints and the specimen removal to apply.
        """
        if node is not self._node:
            self._node, self._surfaceCache = node, {}
            self._discardModels()
            self._observations.removeObservers()
            if node:
                self._observations.addObserver(node, node.DisplayModifiedEvent, self._applyDisplay)
        # Slicer's own surfaces, from Show 3D in Segment Editor, replace the models.
        if node and hasClosedSurface(node):
            measuredCase = None
            self._discardModels()
        snapshot = measuredCase.snapshot if node and measuredCase else None
        if snapshot is not self._snapshot:
            self._snapshot = snapshot
            if self.job:
                self.job.cancel()
            if node and measuredCase:
                self.job = job = Job(lambda report: self._buildSurfaces(node, measuredCase), [node])
                job.onDone.append(partial(self._drawModels, job))
        if effects != self._effects:
            self._effects = effects
            self._updateMeshes()

    def getVisibleTintColors(self) -> dict[str, Color]:
        """Return the color of each tint on a visible model, by legend entry."""
        return {
            name: color
            for model in self.models
            if model.styledMesh and model.node.GetDisplayNode().GetVisibility3D()
            for name, color in model.styledMesh.tintColors.items()
        }

    def _buildSurfaces(
        self, node: SegmentationNode, measuredCase: MeasuredCase
    ) -> JobSteps[list[StructureSurface]]:
        auxiliarySegments = copyAuxiliarySegments(
            node, measuredCase.snapshot, lambda segment: True, MAX_AUXILIARY_SURFACES
        )
        structures, self._surfaceCache = yield from runInThread(
            partial(buildStructureSurfaces, measuredCase, auxiliarySegments, self._surfaceCache)
        )
        return structures

    def _drawModels(self, job: Job[list[StructureSurface]]) -> None:
        self.job = None
        if job.result is None:
            return
        self._discardModels()
        for structure in job.result:
            mesh = vtk.vtkPolyData()
            node = addSurfaceOverlay(structure.name, MODEL_OVERLAY, mesh, structure.color, 1)
            node.GetDisplayNode().SetVisibility2D(False)
            self.models.append(SurfaceModel(structure, node))
        self._updateMeshes()
        # A scene is saved without the models, so its stored clipping range does not fit them.
        resetClippingRanges()

    def _discardModels(self) -> None:
        self.models = []
        discardOverlays(MODEL_OVERLAY)

    def _updateMeshes(self) -> None:
        for model in self.models:
            structure = model.structure
            effects = tuple(
                effect
                for effect in self._effects
                if isinstance(effect, SpecimenRemoval) or effect.kind == structure.kind
            )
            if model.styledMesh is None or effects != model.effects:
                styled = buildStyledMesh(
                    structure.surface, structure.kind, structure.color, effects
                )
                model.effects, model.styledMesh = effects, styled
                model.node.SetAndObservePolyData(styled.mesh)
                display = model.node.GetDisplayNode()
                display.SetActiveScalarName(COLOR_ARRAY_NAME if styled.tintColors else None)
                display.SetScalarRangeFlag(display.UseDirectMapping)
                display.SetScalarVisibility(bool(styled.tintColors))
        self._applyDisplay()

    def _applyDisplay(self, caller: object = None, event: str = "") -> None:
        """Copy the segments' visibility and opacity to the models."""
        for model in self.models:
            structure, styled, display = (
                model.structure,
                model.styledMesh,
                model.node.GetDisplayNode(),
            )
            if self._node is None or styled is None or display is None:
                continue
            opacity = getStructureOpacity(self._node, structure.segmentIds)
            # A translucent remnant would show the structures behind the bed as if they were cut.
            opacity = 1 if styled.isCut and structure.kind == KIDNEY else opacity
            isResected = not styled.mesh.GetNumberOfPoints()
            display.SetVisibility3D(
                isStructureVisible(self._node, structure.segmentIds) and not isResected
            )
            setSurfaceOpacity(display, opacity)
            if structure.kind == TUMOR:
                display.SetAmbient(TUMOR_AMBIENT)
            # Translucent kidneys are not pickable, so that a click reaches an artery inside them.
            model.node.SetSelectable(opacity == 1)
        self._onChange()
