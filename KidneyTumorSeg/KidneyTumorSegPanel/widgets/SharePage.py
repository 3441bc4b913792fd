"""The Share step: exporting the plan, saving the scene, and saving a batch correction."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.cohort.directory_names import sanitize_name
from KidneyTumorSegLib.export.kinds import DEFAULT_KINDS, DICOM_KINDS, EXPORT_FILE_NAMES
from KidneyTumorSegLib.utils.errors import InputError, KidneyTumorSegError

from ..NodeTypes import SegmentationNode
from ..scene.CaseAttributes import readNodeCase
from ..scene.DicomFiles import isFromDicom
from ..scene.Snapshots import getReferenceVolume
from ..session.PanelSession import PanelSession
from ..tasks.ExportTasks import getExportName
from .Controls import (
    PanelPage,
    getDefaultExportDirectory,
    promptForExportDirectory,
    storeExportDirectory,
)


class SharePage(PanelPage):
    """Export options and buttons. The last export can be opened only until the case changes."""

    def __init__(self, session: PanelSession, layout: qt.QLayout) -> None:
        super().__init__("Share", session, layout)
        self._node: SegmentationNode | None = None
        self._exportDirectory: Path | None = None
        self._exportedRevision = -1
        self.ui.notesEdit.connect("textChanged()", self._storeNotes)
        self.connectButtons(
            exportButton=self._exportCase,
            reportButton=partial(self._openExportedPath, EXPORT_FILE_NAMES["report"]),
            modelButton=partial(self._openExportedPath, EXPORT_FILE_NAMES["model"]),
            directoryButton=partial(self._openExportedPath, ""),
            sceneButton=self._saveScene,
            correctionButton=self._saveCorrection,
        )

    def updateWidgets(self) -> None:
        ui, node, isIdle = self.ui, self.session.node, self.session.isIdle
        updater = self.session.measurementUpdater
        if node is not self._node:
            # One patient's name must never appear on another patient's report.
            self._node, ui.patientEdit.text = node, ""
            ui.dicomBox.checked = ui.ctBox.checked = False
        self._updateNotes()
        ui.dicomBox.enabled = False
        with suppress(InputError):
            ui.dicomBox.enabled = node is not None and isFromDicom(getReferenceVolume(node))
        ui.ctBox.enabled = bool(node and getReferenceVolume(node))
        ui.exportButton.enabled = ui.sceneButton.enabled = bool(node and isIdle)
        isBatchResult = updater.measuredCase and updater.measuredCase.case.merge_base
        ui.correctionButton.enabled = bool(isIdle and isBatchResult)
        for button in (ui.reportButton, ui.modelButton, ui.directoryButton):
            button.enabled = self._exportedRevision == updater.revision

    def _updateNotes(self) -> None:
        """Show the stored notes, unless they are the text being typed, which keeps the cursor."""
        node, edit, notes = self.session.node, self.ui.notesEdit, ""
        with suppress(InputError):
            notes = (readNodeCase(node).record.user_inputs.notes or "") if node else ""
        edit.enabled = node is not None
        if notes != edit.plainText.strip():
            edit.blockSignals(True)
            edit.plainText = notes
            edit.blockSignals(False)

    def _storeNotes(self) -> None:
        if node := self.session.node:
            self.logic.setNotes(node, self.ui.notesEdit.plainText)

    def _exportCase(self) -> None:
        session, ui, node, kinds = self.session, self.ui, self._node, list(DEFAULT_KINDS)
        for checkBox, optionalKinds in ((ui.dicomBox, DICOM_KINDS), (ui.ctBox, ["ct"])):
            kinds += optionalKinds if checkBox.enabled and checkBox.checked else []
        if node and (parentDirectory := promptForExportDirectory()):
            startJob = partial(
                self.logic.startExport,
                node,
                parentDirectory,
                kinds=kinds,
                patient=ui.patientEdit.text,
                reportTumor=session.tumorNumber,
            )
            session.runJob(startJob, partial(self._onExported, session.measurementUpdater.revision))

    def _onExported(self, revision: int, directory: Path) -> None:
        self._exportDirectory, self._exportedRevision = directory, revision
        self.session.showMessage(_("Exported to {directory}").format(directory=directory))

    def _openExportedPath(self, relativePath: str) -> None:
        if self._exportDirectory:
            self.openPath(self._exportDirectory / relativePath)

    def _saveScene(self) -> None:
        if self._node is None:
            return
        fileName = f"{sanitize_name(getExportName(self._node))}.mrb"
        selected = qt.QFileDialog.getSaveFileName(
            slicer.util.mainWindow(),
            _("Save scene"),
            str(Path(getDefaultExportDirectory(), fileName)),
            _("Slicer scene (*.mrb)"),
        )
        if not selected:
            return
        path = Path(selected if selected.lower().endswith(".mrb") else f"{selected}.mrb")
        with self.session.reportErrors(), self.session.measurementUpdater.suspendObservers():
            # The dialog confirms overwriting only for the name without the added extension.
            if path != Path(selected) and path.exists():
                raise InputError(path, _("already exists; select it in the dialog to replace it"))
            if not slicer.util.saveScene(str(path)):
                raise KidneyTumorSegError(_("{path} could not be written.").format(path=path))
            storeExportDirectory(str(path.parent))
            # Slicer deliberately marks every node as modified after it writes a bundle.
            message = _(
                'Saved as "{name}", without the Patient field. Open it with Load file. On'
                " quitting, Slicer asks to save even if nothing has changed."
            )
            self.session.showMessage(message.format(name=path.name))

    def _saveCorrection(self) -> None:
        if node := self._node:
            session, patient = self.session, self.ui.patientEdit.text
            message = _("Saved to {directory}")
            session.runJob(
                partial(self.logic.startSaveCorrection, node, patient, session.tumorNumber),
                lambda directory: session.showMessage(message.format(directory=directory)),
            )
