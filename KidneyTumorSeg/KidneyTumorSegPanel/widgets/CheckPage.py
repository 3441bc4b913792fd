"""The Check step: review and correction of the findings."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import qt
from slicer.i18n import tr as _

from KidneyTumorSegLib.formatting.summary_text import format_quality_warnings
from KidneyTumorSegLib.measurement.records import (
    Cyst,
    Kidney,
    Measurements,
    PossibleLesion,
    Side,
    StrayMark,
    Tumor,
)
from KidneyTumorSegLib.measurement.warning_codes import SIDE_ENTERED

from ..NodeTypes import SegmentationNode
from ..scene.SegmentEditing import ensureEmptyTumorSegment
from ..scene.SegmentEditorAccess import getSegmentEditor
from ..scene.SegmentNames import renumberTumorSegments
from ..scene.Snapshots import getReferenceVolume
from ..session.PanelSession import PanelSession
from ..session.Parameters import WorkflowStep
from ..views import ViewControl
from .Controls import WARNING_BACKGROUND, PanelPage, ReadOnlyTable, setPlainText
from .FindingFormatting import formatFindingDetails, formatFindingRows, formatSide
from .PlacePointButton import PlacePointButton

SIDE_CHOICES: tuple[Side | None, ...] = (None, "left", "right")


class CheckPage(PanelPage):
    """The findings table, with buttons that add, relabel, erase or edit a finding."""

    def __init__(self, session: PanelSession, layout: qt.QLayout) -> None:
        super().__init__("Check", session, layout)
        self.table = ReadOnlyTable(self.ui.table, session.selectFinding)
        positiveHint = _("Click inside the missed tumor in a slice view. Press Esc to cancel.")
        negativeHint = _("Click inside what is not tumor in a slice view. Press Esc to cancel.")
        # A click in a 3D view would land on a surface, not inside the tumor.
        self.placePointButton, self.placeNegativePointButton = (
            PlacePointButton(session, button, WorkflowStep.CHECK, hint, onPoint, allow3D=False)
            for button, hint, onPoint in (
                (self.ui.pointButton, positiveHint, self._addTumor),
                (self.ui.negativePointButton, negativeHint, self._removeTumor),
            )
        )
        self.ui.sideBox.addItems([_("Set side..."), *map(formatSide, SIDE_CHOICES[1:])])
        self.ui.sideBox.connect("activated(int)", self._storeEnteredKidneySide)
        self.connectButtons(
            acceptButton=self._acceptPossibleLesion,
            dismissButton=self._dismissFinding,
            tumorButton=partial(self._relabelFinding, "tumor"),
            cystButton=partial(self._relabelFinding, "cyst"),
            kidneyButton=partial(self._relabelFinding, "kidney"),
            eraseButton=self._eraseFinding,
            editButton=self._openSegmentEditor,
            reviewedButton=self._markReviewed,
        )

    def updateWidgets(self) -> None:
        session, ui, node = self.session, self.ui, self.session.node
        finding, updater = session.selectedFinding, session.measurementUpdater
        # During an edit, the previous rows stay visible but disabled.
        ui.table.enabled = ui.details.enabled = not updater.isStale
        if not (updater.isStale and updater.measuredCase):
            self._updateFindingsTable()
        isPossibleLesion = isinstance(finding, PossibleLesion)
        needsReview = isinstance(finding, Tumor) and bool(finding.check_outline)
        ui.pointButton.enabled = bool(node and session.isIdle and getReferenceVolume(node))
        ui.negativePointButton.enabled = ui.pointButton.enabled
        ui.acceptButton.enabled = isPossibleLesion and ui.pointButton.enabled
        ui.dismissButton.enabled = isPossibleLesion
        ui.reviewedButton.enabled = needsReview
        ui.eraseButton.enabled = isinstance(finding, Tumor | Cyst | StrayMark)
        ui.tumorButton.enabled = isinstance(finding, Cyst)
        ui.cystButton.enabled = isinstance(finding, Tumor)
        ui.kidneyButton.enabled = isinstance(finding, Tumor | Cyst)
        ui.editButton.enabled = bool(node)
        self._updateSideBox()

    def _updateSideBox(self) -> None:
        measurements, kidneyIndex = self.session.measurements, self._getSelectedKidneyIndex()
        side = None if kidneyIndex is None else measurements.kidneys[kidneyIndex].side
        isEntered = measurements.has_warning(SIDE_ENTERED)
        self.ui.sideBox.enabled = kidneyIndex is not None and (isEntered or side is None)
        self.ui.sideBox.currentIndex = SIDE_CHOICES.index(side) if isEntered else 0

    def _getSelectedKidneyIndex(self) -> int | None:
        finding = self.session.selectedFinding
        if isinstance(finding, Kidney):
            return self.session.measurements.kidneys.index(finding)
        return finding.kidney_index if isinstance(finding, Tumor) else None

    def _storeEnteredKidneySide(self, index: int) -> None:
        with self.session.reportErrors():
            if (kidneyIndex := self._getSelectedKidneyIndex()) is not None:
                self.logic.setSide(self._node, SIDE_CHOICES[index], kidneyIndex)
        self._updateSideBox()

    def _updateFindingsTable(self) -> None:
        session, measuredCase = self.session, self.session.measuredCase
        measurements, rowIndex = session.measurements, session.selection.rowIndex
        self.table.setRows(formatFindingRows(measurements))
        self.table.setSelectedRow(rowIndex if measuredCase else None)
        details = ""
        if measuredCase and rowIndex is not None and session.selectedFinding:
            details = formatFindingDetails(measuredCase, rowIndex, session.selectedFinding)
        elif measurements.kidneys and not measurements.tumors:
            details = _("No tumor found. If you see one, use Click to add tumor.")
        setPlainText(self.ui.details, details)
        if error := session.measurementUpdater.error:
            lines = [str(error)]
        else:
            lines = format_quality_warnings(Measurements(warnings=session.warnings))
        setPlainText(self.ui.warnings, "\n".join(lines), WARNING_BACKGROUND)

    @property
    def _node(self) -> SegmentationNode:
        assert self.session.node, "the buttons are enabled only if a segmentation is selected"
        return self.session.node

    def _acceptPossibleLesion(self) -> None:
        finding = self.session.selectedFinding
        if isinstance(finding, PossibleLesion) and finding.is_cyst:
            with self.session.reportErrors():
                self.logic.mark(self._node, finding.point_ras_mm, "tumor")
        elif isinstance(finding, PossibleLesion):
            self._addTumor(finding.point_ras_mm)

    def _addTumor(self, pointRasMm: Sequence[float]) -> None:
        session, node = self.session, self._node

        def onSuccess(hasChanged: bool) -> None:
            if not hasChanged:
                session.showMessage(_("The segmentation at this point is unchanged."))
            elif node is session.node:
                session.selection.selectPendingTumor(pointRasMm)
                session.showMessage(
                    _("Tumor added. Further clicks refine it, and Undo reverts each.")
                )

        session.runJob(lambda: self.logic.startAddTumor(node, pointRasMm), onSuccess)

    def _removeTumor(self, pointRasMm: Sequence[float]) -> None:
        session, node = self.session, self._node

        def onSuccess(hasChanged: bool) -> None:
            if hasChanged:
                session.showMessage(_("Tumor removed near the click. Undo reverts it."))
            else:
                session.showMessage(_("The segmentation has no tumor at this point."))

        session.runJob(lambda: self.logic.startRemoveTumor(node, pointRasMm), onSuccess)

    def _markReviewed(self) -> None:
        with self.session.reportErrors():
            if isinstance(finding := self.session.selectedFinding, Tumor):
                self.logic.markReviewed(self._node, finding)

    def _dismissFinding(self) -> None:
        with self.session.reportErrors():
            if isinstance(finding := self.session.selectedFinding, PossibleLesion):
                self.logic.dismiss(self._node, finding)

    def _relabelFinding(self, labelName: str) -> None:
        with self.session.reportErrors():
            if isinstance(finding := self.session.selectedFinding, Tumor | Cyst):
                self.logic.mark(self._node, finding.point_ras_mm, labelName)

    def _eraseFinding(self) -> None:
        with self.session.reportErrors():
            if isinstance(finding := self.session.selectedFinding, Tumor | Cyst | StrayMark):
                self.logic.erase(self._node, finding.point_ras_mm)

    def _openSegmentEditor(self) -> None:
        # The editor gets the node before it is entered, or it would select a node by itself.
        editor = getSegmentEditor(self._node)
        segmentId = self._getSegmentIdToEdit()
        if measuredCase := self.session.measuredCase:
            renumberTumorSegments(self._node, measuredCase)
        ViewControl.showSegmentationOnly(self._node)
        self.session.openLinkedModule("SegmentEditor")
        if segmentId:
            editor.setCurrentSegmentID(segmentId)

    def _getSegmentIdToEdit(self) -> str | None:
        """Return the segment ID of the selected finding, or else of the active tumor."""
        measuredCase = self.session.measuredCase
        finding = self.session.selectedFinding or self.session.tumor
        if isinstance(finding, PossibleLesion) and not finding.is_cyst:
            return ensureEmptyTumorSegment(self._node)
        segment = measuredCase.findSegment(finding) if measuredCase and finding else None
        return segment.id if segment else None
