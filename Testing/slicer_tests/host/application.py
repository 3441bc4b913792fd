"""The Slicer application as the tests' host."""

import sys

import qt
import slicer

from ..scene_helpers import send_key_press
from .base import Host


class ApplicationHost(Host):
    def __init__(self):
        self.module = sys.modules["KidneyTumorSeg"]
        self.applicationLogic = slicer.app.applicationLogic()
        # A custom build of Slicer may lack Sequences.
        names = {"Volumes", "Segmentations", "Sequences"} & set(slicer.util.moduleNames())
        self.logics = {name: slicer.util.getModuleLogic(name) for name in names}
        layout = slicer.app.layoutManager()
        layout.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        self.sliceLogics = {
            name: layout.sliceWidget(name).sliceLogic() for name in ("Red", "Green", "Yellow")
        }
        self.editor = slicer.util.getModuleWidget("SegmentEditor").editor
        sources = slicer.modules.sampleDataSources["KidneyTumorSeg"]
        self.samples = {source.sampleName: vars(source) for source in sources}
        self.window = slicer.util.mainWindow()
        super().__init__(qt)

    @property
    def selectedModule(self):
        return slicer.util.selectedModule()

    def openPanel(self):
        self.window.resize(1366, 700)
        # Installation by drag and drop enables developer mode.
        qt.QSettings().setValue("Developer/DeveloperMode", "true")
        self.widget = slicer.util.getModuleWidget("KidneyTumorSeg")
        return self.widget

    def get3DViewNodes(self):
        view = slicer.app.layoutManager().threeDWidget(0).threeDView()
        return view.mrmlViewNode(), view.cameraNode()

    def pressEscape(self):
        # Without a window manager, no window would be active.
        qt.QApplication.setActiveWindow(self.window)
        send_key_press(slicer.app.layoutManager().sliceWidget("Red").sliceView(), "Escape")

    def enterModule(self):
        slicer.util.selectModule("KidneyTumorSeg")

    def exitModule(self):
        slicer.util.selectModule("Data")

    def applyBrushStroke(self, node, ct, segmentId, image, erase):
        slicer.util.getModuleWidget("SegmentEditor").selectParameterNode()
        self.editor.setSegmentationNode(node)
        self.editor.setSourceVolumeNode(ct)
        self.editor.setCurrentSegmentID(segmentId)
        brush = self.editor.effectByName("Paint")
        brush.defaultModifierLabelmap()
        brush.saveStateForUndo()
        mode = brush.ModificationModeRemove if erase else brush.ModificationModeAdd
        brush.modifySelectedSegmentByLabelmap(image, mode)

    def saveScene(self, directory):
        """Saves the items that the Save dialog selects by default."""

        def acceptDialogs():
            dialog = qt.QApplication.activeModalWidget()
            if dialog and dialog.inherits("QMessageBox"):
                dialog.button(qt.QMessageBox.YesToAll).click()
            elif dialog and dialog.objectName == "qSlicerSaveDataDialog" and isSavePending:
                isSavePending.clear()
                dialog.setDirectory(str(directory))
                qt.QTimer.singleShot(0, dialog.accept)

        isSavePending, timer = [True], qt.QTimer()
        timer.connect("timeout()", acceptDialogs)
        timer.start(50)
        try:
            assert slicer.app.ioManager().openSaveDataDialog()
        finally:
            timer.stop()

    def loadScene(self, sceneFile):
        slicer.util.loadScene(str(sceneFile))
