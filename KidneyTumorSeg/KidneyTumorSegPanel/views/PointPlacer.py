"""Interactive placement of a single point in the views."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import qt
import slicer
from slicer.i18n import tr as _

from ..jobs.EventLoop import callDeferred
from ..NodeTypes import Node
from .Overlays import addOverlayNode, discardOverlays

POINT_OVERLAY = "point"


class PointPlacer:
    """Puts Slicer in place mode for one click.

    Args:
        button: Parent widget of the Esc shortcut.
        onFinished: Receives the point in world coordinates, or None if the user canceled.
        allow3D: Whether clicks in 3D views count, in addition to those in slice views.
    """

    def __init__(
        self,
        button: qt.QPushButton,
        onFinished: Callable[[Sequence[float] | None], None],
        allow3D: bool,
    ) -> None:
        self.node: Node | None = None
        self._onFinished, self._allow3D = onFinished, allow3D
        self._observations = slicer.util.VTKObservationMixin()
        self._escapeShortcut = qt.QShortcut(button)
        self._escapeShortcut.setContext(qt.Qt.ApplicationShortcut)
        self._escapeShortcut.setKey(qt.QKeySequence("Esc"))
        self._escapeShortcut.connect("activated()", self._finishPlacement)
        self._escapeShortcut.enabled = False

    def startPlacement(self) -> None:
        """Enter place mode with a new, temporary markup."""
        self.stopPlacement()
        self.node = node = addOverlayNode("vtkMRMLMarkupsFiducialNode", _("Point"), POINT_OVERLAY)
        node.GetDisplayNode().SetPointLabelsVisibility(False)
        for view in [] if self._allow3D else slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            node.GetDisplayNode().AddViewNodeID(view.GetID())
        self._escapeShortcut.enabled = True
        selectionNode = slicer.app.applicationLogic().GetSelectionNode()
        selectionNode.SetReferenceActivePlaceNodeClassName(node.GetClassName())
        selectionNode.SetActivePlaceNodeID(node.GetID())
        interactionNode = slicer.app.applicationLogic().GetInteractionNode()
        interactionNode.SwitchToSinglePlaceMode()
        self._observations.addObserver(node, node.PointPositionDefinedEvent, self._onPlacementEvent)
        self._observations.addObserver(
            interactionNode, interactionNode.InteractionModeChangedEvent, self._onPlacementEvent
        )

    def stopPlacement(self) -> None:
        """Leave place mode without calling `onFinished`."""
        node, self.node = self.node, None
        if node:
            self._escapeShortcut.enabled = False
            self._observations.removeObservers()
            slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
            discardOverlays(POINT_OVERLAY)

    def _onPlacementEvent(self, caller: object, event: str) -> None:
        # The view still needs the markup until it has finished handling the click.
        callDeferred(self._finishPlacement)

    def _finishPlacement(self) -> None:
        if self.node:
            isPlaced = self.node.GetNumberOfDefinedControlPoints() > 0
            point = list(self.node.GetNthControlPointPositionWorld(0)) if isPlaced else None
            self.stopPlacement()
            self._onFinished(point)
