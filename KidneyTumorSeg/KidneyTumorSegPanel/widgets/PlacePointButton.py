"""A checkable button that starts the placement of one point in the views."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import qt

from ..NodeTypes import SegmentationNode
from ..session.PanelSession import PanelSession
from ..session.Parameters import WorkflowStep
from ..views import ViewControl
from ..views.PointPlacer import PointPlacer


class PlacePointButton:
    """Stays checked until the click. Changing the step, module or segmentation cancels it.

    Args:
        session: The panel's session.
        button: The checkable button.
        step: The workflow step that contains the button.
        hint: The message to show during placement.
        onPoint: Receives the placed point in world coordinates.
        allow3D: Whether clicks in 3D views count, in addition to those in slice views.
    """

    def __init__(
        self,
        session: PanelSession,
        button: qt.QPushButton,
        step: WorkflowStep,
        hint: str,
        onPoint: Callable[[Sequence[float]], None],
        allow3D: bool,
    ) -> None:
        self.placer = PointPlacer(button, self._finishPlacement, allow3D)
        self._session, self._button, self._step = session, button, step
        self._hint, self._onPoint = hint, onPoint
        self._node: SegmentationNode | None = None
        button.connect("clicked()", self._onButtonClicked)
        session.changed.append(self._onSessionChanged)
        session.placementStarted.append(partial(self._finishPlacement, None))

    def _onButtonClicked(self) -> None:
        if not self._button.checked:
            return self._finishPlacement(None)
        self._session.placementStarted()
        self._button.checked, self._node = True, self._session.node
        if self._session.displayedPhase is None:
            ViewControl.showSegmentationOnly(self._node)
        self.placer.startPlacement()
        self._session.showMessage(self._hint)

    def _onSessionChanged(self) -> None:
        session = self._session
        isValid = session.isEntered and session.step is self._step and session.node is self._node
        if self.placer.node and not isValid:
            self._finishPlacement(None)

    def _finishPlacement(self, pointRasMm: Sequence[float] | None) -> None:
        self.placer.stopPlacement()
        self._button.checked = False
        if self._session.message == self._hint:
            self._session.showMessage("")
        if pointRasMm:
            self._onPoint(pointRasMm)
