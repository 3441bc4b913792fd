"""The View tab: camera presets, the display of each structure, and the clipping plane."""

from __future__ import annotations

import qt
from slicer.i18n import tr as _

from KidneyTumorSegLib.formatting.resection_text import format_access_values
from KidneyTumorSegLib.rendering.camera_presets import CameraPreset, compute_camera_pose

from ..session.PanelSession import PanelSession
from ..views import Cameras, PlaneHandle, StructureDisplay
from ..views.Annotations import getLongAxisCenter
from ..views.SurfaceModels import SurfaceModelDisplay
from .Controls import PanelPage, setPlainText

VISIBLE_COLUMN, TRANSLUCENT_COLUMN = range(2)


class ViewPage(PanelPage):
    """Controls the 3D view. Its settings apply in every step."""

    def __init__(
        self, session: PanelSession, layout: qt.QLayout, surfaceModels: SurfaceModelDisplay
    ) -> None:
        super().__init__("View", session, layout)
        self._surfaceModels = surfaceModels
        self._rows: list[tuple[str, bool, bool]] = []
        self.ui.presetBox.addItems(list(_getPresetTitles().values()))
        self.ui.presetBox.connect("activated(int)", self._applyCameraPreset)
        self.ui.clippingBox.connect("clicked(bool)", self._setClipping)
        self._contextBoxes = (self.ui.ribsBox, self.ui.spineBox, self.ui.skinBox)
        for checkBox in self._contextBoxes:
            checkBox.connect("clicked()", self._setBodyContextVisibility)
        self.ui.table.verticalHeader().setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        self.ui.table.connect("cellClicked(int,int)", self._toggleStructureVisibilityOrOpacity)

    def updateWidgets(self) -> None:
        ui, node = self.ui, self.session.node
        ui.presetBox.enabled = bool(self._surfaceModels.models)
        ui.clippingBox.checked = PlaneHandle.hasClippingPlane()
        ui.clippingBox.enabled = ui.presetBox.enabled
        self._updateBodyContextWidgets()
        rows = [
            (
                model.structure.name,
                StructureDisplay.isStructureVisible(node, model.structure.segmentIds),
                StructureDisplay.getStructureOpacity(node, model.structure.segmentIds) < 1,
            )
            for model in self._surfaceModels.models
            if node
        ]
        if rows == self._rows:
            return
        self._rows = rows
        ui.table.setRowCount(len(rows))
        for rowIndex, (name, *states) in enumerate(rows):
            for columnIndex, (text, isChecked) in enumerate(zip((name, ""), states, strict=True)):
                item = qt.QTableWidgetItem(text)
                item.setFlags(qt.Qt.ItemIsEnabled)
                item.setCheckState(qt.Qt.Checked if isChecked else qt.Qt.Unchecked)
                ui.table.setItem(rowIndex, columnIndex, item)
        ui.table.resizeColumnToContents(VISIBLE_COLUMN)

    def _updateBodyContextWidgets(self) -> None:
        session, parameters, lines = self.session, self.parameters, []
        states = (parameters.showRibs, parameters.showSpine, parameters.showSkin)
        for checkBox, isChecked in zip(self._contextBoxes, states, strict=True):
            checkBox.checked, checkBox.enabled = isChecked, session.node is not None
        planning = session.planningUpdater.planning
        if parameters.showsContext and planning and planning.context:
            lines = [
                f"{title}: {value}"
                for access in planning.context.tumorAccess
                if access.tumor_number == session.tumorNumber
                for title, value in format_access_values(access)
            ]
        setPlainText(self.ui.tumorAccess, "\n".join(lines))

    def _setBodyContextVisibility(self) -> None:
        states = [checkBox.checked for checkBox in self._contextBoxes]
        if node := self.session.node:
            self.logic.showContext(node, *states)

    def _toggleStructureVisibilityOrOpacity(self, rowIndex: int, columnIndex: int) -> None:
        node, (_name, isVisible, isTranslucent) = self.session.node, self._rows[rowIndex]
        segmentIds = self._surfaceModels.models[rowIndex].structure.segmentIds
        if node and columnIndex == VISIBLE_COLUMN:
            StructureDisplay.setStructureVisible(node, segmentIds, not isVisible)
        elif node:
            StructureDisplay.setStructureTranslucent(node, segmentIds, not isTranslucent)

    def _applyCameraPreset(self, index: int) -> None:
        session, preset = self.session, list(_getPresetTitles())[index]
        if measuredCase := session.measurementUpdater.measuredCase:
            with session.reportErrors():
                pose = compute_camera_pose(measuredCase.case, preset, session.tumorNumber)
                Cameras.applyCameraPose(pose)

    def _setClipping(self, isEnabled: bool) -> None:
        tumor, pointRasMm = self.session.tumor, None
        if isEnabled:
            pointRasMm = getLongAxisCenter(tumor) if tumor else Cameras.getFocalPoint()
        self.logic.setClippingPlane(pointRasMm)


def _getPresetTitles() -> dict[CameraPreset, str]:
    return {
        CameraPreset.TUMOR: _("Facing the tumor"),
        CameraPreset.ANTERIOR: _("Anterior"),
        CameraPreset.POSTERIOR: _("Posterior"),
        CameraPreset.RIGHT_TRANSPERITONEAL: _("Right transperitoneal"),
        CameraPreset.RIGHT_RETROPERITONEAL: _("Right retroperitoneal"),
        CameraPreset.LEFT_TRANSPERITONEAL: _("Left transperitoneal"),
        CameraPreset.LEFT_RETROPERITONEAL: _("Left retroperitoneal"),
    }
