"""The Settings tab: model, inference device and the worker's Python environment."""

from __future__ import annotations

from functools import partial

import qt
from slicer.i18n import tr as _

from KidneyTumorSegLib.networks.device import DeviceChoice

from ..installation.Environment import INSTALL_DIRECTORY_SETTING, PYTHON_SETTING, readSetting
from ..session.PanelSession import PanelSession
from ..session.Parameters import MODEL_FROM_DIRECTORY
from .Controls import PanelPage, PathField

# Stored values, in the order of the combo box items in Settings.ui.
MODEL_ITEMS = ("bundled", "paper", MODEL_FROM_DIRECTORY)
DEVICE_ITEMS: tuple[DeviceChoice, ...] = ("auto", "cpu", "gpu")


class SettingsPage(PanelPage):
    """The model and device are stored in the scene, and the paths in the application settings."""

    def __init__(self, session: PanelSession, layout: qt.QLayout) -> None:
        super().__init__("Settings", session, layout)
        ui = self.ui
        ui.modelBox.connect(
            "activated(int)", lambda index: self._setParameter("model", MODEL_ITEMS[index])
        )
        ui.deviceBox.connect(
            "activated(int)", lambda index: self._setParameter("device", DEVICE_ITEMS[index])
        )
        self.modelField = PathField(
            ui.modelEdit, ui.modelButton, partial(self._setParameter, "modelDirectory")
        )
        self.pythonField = PathField(
            ui.pythonEdit, ui.pythonButton, partial(self._writeSetting, PYTHON_SETTING)
        )
        self.installLocationField = PathField(
            ui.installLocationEdit,
            ui.installLocationButton,
            partial(self._writeSetting, INSTALL_DIRECTORY_SETTING),
        )
        self.pythonField.displayValue(readSetting(PYTHON_SETTING))
        self.installLocationField.displayValue(readSetting(INSTALL_DIRECTORY_SETTING))
        self.connectButtons(installButton=self._installEnvironment)

    def updateWidgets(self) -> None:
        ui, model, device = self.ui, self.parameters.model, self.parameters.device
        ui.modelBox.currentIndex = MODEL_ITEMS.index(model) if model in MODEL_ITEMS else 0
        ui.deviceBox.currentIndex = DEVICE_ITEMS.index(device) if device in DEVICE_ITEMS else 0
        self.modelField.displayValue(self.parameters.modelDirectory)
        ui.modelEdit.enabled = ui.modelButton.enabled = model == MODEL_FROM_DIRECTORY
        for field in (self.pythonField, self.installLocationField):
            field.edit.enabled = field.browseButton.enabled = self.session.isIdle
        ui.installButton.enabled = self.session.isIdle

    def _installEnvironment(self) -> None:
        self.session.runJob(
            self.logic.startSetUp,
            lambda device: self.session.showMessage(_("Installation complete.")),
        )

    def _setParameter(self, attribute: str, value: str) -> None:
        setattr(self.parameters, attribute, value)
        self.session.preloadModel()

    def _writeSetting(self, key: str, value: str) -> None:
        qt.QSettings().setValue(key, value)
        self.session.preloadModel()
