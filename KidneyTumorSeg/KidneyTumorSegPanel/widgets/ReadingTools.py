"""The controls that every step has for reading the CT: attenuation, MIP and hiding the overlays."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.image.grid_resampling import get_foreground_points_mm
from KidneyTumorSegLib.terminology.lumens import RENAL_ARTERIES

from ..jobs.EventLoop import callDeferred, cancelDeferred
from ..NodeTypes import Node, SegmentationNode
from ..session.PanelSession import PanelSession
from ..views import SliceDisplay, ViewControl

MIP_FIELD_OF_VIEW_MM = 200


class ReadingTools:
    """Drives `huLabel`, `mipButton` and `hideButton` of `ui`. Leaving the module resets them."""

    def __init__(self, session: PanelSession, ui: Any) -> None:
        self._session, self._ui = session, ui
        self._node: SegmentationNode | None = None
        self._hiddenDisplayNodes: list[Node] = []
        self._wasEntered = False
        self._observations, scene = slicer.util.VTKObservationMixin(), slicer.mrmlScene
        # A singleton, which closing the scene keeps.
        crosshair = scene.GetFirstNodeByClass("vtkMRMLCrosshairNode") or scene.AddNode(
            slicer.vtkMRMLCrosshairNode()
        )
        self._observations.addObserver(
            crosshair, crosshair.CursorPositionModifiedEvent, self._onCursorMoved
        )
        self._observations.addObserver(scene, scene.NodeAddedEvent, self._onNodeAdded)
        ui.mipButton.connect("clicked(bool)", self._setMipEnabled)
        ui.hideButton.connect("clicked()", self._updateOverlayVisibility)
        session.changed.append(self._onSessionChanged)

    def cleanup(self) -> None:
        """Remove the observers and cancel the pending deferred call."""
        self._observations.removeObservers()
        cancelDeferred(self._updateOverlayVisibility)

    def _onSessionChanged(self) -> None:
        session, ui = self._session, self._ui
        # Painting needs the segments, and a single slice under them.
        hasExited, self._wasEntered = self._wasEntered and not session.isEntered, session.isEntered
        if hasExited and ui.mipButton.checked:
            SliceDisplay.setMipEnabled(False)
        if hasExited or session.node is not self._node:
            self._node, ui.hideButton.checked = session.node, False
            self._updateOverlayVisibility()
            # The scene may have been saved while the overlays were hidden.
            if displayNode := session.node and session.node.GetDisplayNode():
                displayNode.SetVisibility2D(True)
        ui.mipButton.checked = SliceDisplay.isMipEnabled()
        ui.mipButton.enabled = session.parameters.ct is not None
        ui.hideButton.enabled = session.node is not None

    def _onCursorMoved(self, crosshair: Node, event: str) -> None:
        value = SliceDisplay.getValueUnderCursor(crosshair) if self._session.isEntered else None
        self._ui.huLabel.text = "" if value is None else _("{hu:.0f} HU").format(hu=value)

    def _onNodeAdded(self, caller: object, event: str) -> None:
        if self._ui.hideButton.checked:
            callDeferred(self._updateOverlayVisibility)

    def _updateOverlayVisibility(self) -> None:
        if self._ui.hideButton.checked:
            self._hiddenDisplayNodes += SliceDisplay.hideSliceOverlays(self._session.node)
            return
        while self._hiddenDisplayNodes:
            self._hiddenDisplayNodes.pop().SetVisibility2D(True)

    def _setMipEnabled(self, enabled: bool) -> None:
        session, measuredCase = self._session, self._session.measuredCase
        SliceDisplay.setMipEnabled(enabled)
        if not enabled or measuredCase is None:
            return
        if session.displayedPhase != "arterial":
            session.togglePhase("arterial")
        if arteries := measuredCase.case.study.get_lumen(RENAL_ARTERIES):
            centerRasMm = np.median(get_foreground_points_mm(arteries), axis=0)
            ViewControl.centerSliceViews(centerRasMm.tolist(), MIP_FIELD_OF_VIEW_MM)
