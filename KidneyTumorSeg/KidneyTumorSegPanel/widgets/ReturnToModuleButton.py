"""A status bar button that returns to this module after the panel has opened another one."""

import qt
import slicer
from slicer.i18n import tr as _


class ReturnToModuleButton:
    """Adds the button, initially hidden, to the status bar of Slicer's main window."""

    def __init__(self) -> None:
        self.button = qt.QPushButton(_("Back to Kidney Tumor Segmentation"))
        self.button.styleSheet = "QPushButton { font-weight: bold; }"
        self.button.connect("clicked()", lambda: slicer.util.selectModule("KidneyTumorSeg"))
        if window := slicer.util.mainWindow():
            window.statusBar().insertPermanentWidget(0, self.button)
        self.button.hide()

    def setVisible(self, visible: bool) -> None:
        """Show or hide the button. It stays hidden if Slicer has no main window."""
        self.button.visible = visible and self.button.parentWidget() is not None
