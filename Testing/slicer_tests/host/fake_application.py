"""A minimal fake of the Slicer application around the real slicer-core."""

import atexit
import importlib
import os
import sys
import tempfile
import types
from pathlib import Path

import slicer
from PySide6 import QtCore, QtWidgets
from PySide6.QtTest import QTest

from . import pythonqt, scripted, widgets
from .base import Host
from .pythonqt import QtClassProxy, wrap

LOGICS = ("Volumes", "SegmentationsModule", "Markups", "Tables", "Sequences")


class FakeLayoutManager:
    """Only records the requested layout."""

    layout = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView

    def __init__(self):
        self._threeD = QtWidgets.QWidget()
        self._threeD.setFixedSize(400, 300)
        QtWidgets.QVBoxLayout(self._threeD)

    def setLayout(self, layout):
        self.layout = layout

    def threeDWidget(self, index):
        return wrap(self._threeD)


class FakeApplication(QtCore.QObject):
    aboutToQuit = QtCore.Signal()
    startupCompleted = QtCore.Signal()

    def __init__(self, logic):
        super().__init__()
        self._logic, self._layouts = logic, FakeLayoutManager()

    def layoutManager(self):
        return self._layouts

    def applicationLogic(self):
        return self._logic

    def processEvents(self):
        QtCore.QCoreApplication.processEvents()


class FakeEditorWidget(types.SimpleNamespace):
    maximumNumberOfUndoStates = property(
        lambda self: self.logic.GetMaximumNumberOfUndoStates(),
        lambda self, count: self.logic.SetMaximumNumberOfUndoStates(count),
    )


class FakeSegmentEditor:
    """The slots of qMRMLSegmentEditorWidget that the module uses, on the real editor logic."""

    def __init__(self, applicationLogic):
        self.logic = slicer.vtkSlicerSegmentEditorLogic()
        self.logic.SetMRMLApplicationLogic(applicationLogic)
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.logic.SetMaximumNumberOfUndoStates(10)
        self.editor = FakeEditorWidget(
            logic=self.logic,
            setSegmentationNode=self.logic.SetSegmentationNode,
            setSourceVolumeNode=self.logic.SetSourceVolumeNode,
            setCurrentSegmentID=self.logic.SetCurrentSegmentID,
            segmentationNode=self.logic.GetSegmentationNode,
            sourceVolumeNode=self.logic.GetSourceVolumeNode,
            currentSegmentID=self.logic.GetCurrentSegmentID,
            saveStateForUndo=self.logic.SaveStateForUndo,
            undo=self.logic.Undo,
            redo=self.logic.Redo,
        )

    def selectParameterNode(self):
        node = slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
        if node is None:
            node = slicer.vtkMRMLSegmentEditorNode()
            node.SetSingletonTag("SegmentEditor")
            node = slicer.mrmlScene.AddNode(node)
        self.logic.SetSegmentEditorNode(node)


class FakeApplicationHost(Host):
    def __init__(self, moduleDirectory):
        self.qt = QtWidgets.QApplication([])
        self._temporary = tempfile.TemporaryDirectory()
        self._isolateSettings(self._temporary.name)
        self.samples, self.selectedModule = {}, None
        self._startCore()
        self._addMissingModules()
        super().__init__(pythonqt.installQtModule())
        sys.path.insert(0, str(moduleDirectory))
        self.module = importlib.import_module("KidneyTumorSeg")
        self.description = types.SimpleNamespace(path=self.module.__file__)
        self.module.KidneyTumorSeg(self.description)
        self.application.startupCompleted.emit()
        atexit.register(self._quit)

    def openPanel(self):
        self.window = widgets.ModuleWidget()
        QtWidgets.QVBoxLayout(self.window)
        self.widget = self.module.KidneyTumorSegWidget(wrap(self.window))
        self.widget.setup()
        self.window.resize(480, 540)
        self.window.show()
        return self.widget

    def get3DViewNodes(self):
        """Returns the 3D view node and its camera node."""
        scene = slicer.mrmlScene
        classNames = ("vtkMRMLViewNode", "vtkMRMLCameraNode")
        return [
            scene.GetFirstNodeByClass(name) or scene.AddNewNodeByClass(name) for name in classNames
        ]

    def pressEscape(self):
        self.window.activateWindow()
        self.waitUntil(self.window.isActiveWindow)
        QTest.keyClick(self.window, QtCore.Qt.Key_Escape)

    def enterModule(self):
        self._selectModule("KidneyTumorSeg")

    def exitModule(self):
        self._selectModule("Data")

    def applyBrushStroke(self, node, ct, segmentId, image, erase):
        self.segmentEditor.selectParameterNode()
        editor = self.segmentEditor.logic
        editor.SetSegmentationNode(node)
        editor.SetSourceVolumeNode(ct)
        editor.SetCurrentSegmentID(segmentId)
        editor.UpdateReferenceGeometryImage()
        editor.SaveStateForUndo()
        mode = editor.ModificationModeRemove if erase else editor.ModificationModeAdd
        editor.ModifySegmentByLabelmap(node, segmentId, image, mode, True, False)

    def saveScene(self, directory):
        """Writes one file per node and one for the scene, as the Save dialog does."""
        scene = slicer.mrmlScene
        scene.SetRootDirectory(str(directory))
        for node in slicer.util.getNodesByClass("vtkMRMLStorableNode"):
            if node.GetSaveWithScene() and not node.GetHideFromEditors():
                node.AddDefaultStorageNode()
                if storage := node.GetStorageNode():
                    name = f"{node.GetName()}.{storage.GetDefaultWriteFileExtension()}"
                    storage.SetFileName(str(directory / name))
                    assert storage.WriteData(node)
        assert scene.Commit(str(directory / "Scene.mrml"))

    def loadScene(self, sceneFile):
        if sceneFile.suffix == ".mrb":
            assert slicer.mrmlScene.ReadFromMRB(str(sceneFile))
            return
        slicer.mrmlScene.SetURL(str(sceneFile))
        assert slicer.mrmlScene.Import()

    def _quit(self):
        """Detaches the logics from the scene before Python frees them, as Slicer does."""
        self.application.aboutToQuit.emit()
        slicer.mrmlScene.RemoveAllObservers()
        for logic in (self.segmentEditor.logic, *self.sliceLogics.values(), *self.logics.values()):
            logic.SetMRMLScene(None)

    def _isolateSettings(self, directory):
        self.qt.setOrganizationName("KidneyTumorSegTests")
        QtCore.QSettings.setDefaultFormat(QtCore.QSettings.IniFormat)
        QtCore.QSettings.setPath(QtCore.QSettings.IniFormat, QtCore.QSettings.UserScope, directory)
        QtCore.QSettings().setValue("KidneyTumorSeg/EnvironmentFolder", directory)

    def _startCore(self):
        slicer.mrmlScene = scene = slicer.vtkMRMLScene()
        cache, transfers = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(str(Path(self._temporary.name, "cache")))
        transfers.SetCacheManager(cache)
        scene.SetCacheManager(cache)
        scene.SetDataIOManager(transfers)
        self.applicationLogic = logic = slicer.vtkSlicerApplicationLogic()
        logic.SetMRMLScene(scene)
        logic.SetTemporaryPath(self._temporary.name)
        self.logics = {"Colors": slicer.vtkSlicerColorLogic()}
        self.logics |= {
            n.removesuffix("Module"): getattr(slicer, f"vtkSlicer{n}Logic")() for n in LOGICS
        }
        logic.SetHomeDirectory(self._temporary.name)
        logic.SetShareDirectory(".")
        Path(self._temporary.name, "ColorFiles").mkdir()
        for name, module in self.logics.items():
            module.SetMRMLApplicationLogic(logic)
            logic.SetModuleLogic(name, module)
            module.SetMRMLScene(scene)
        self.sliceLogics = {}
        for name, orientation in (("Red", "Axial"), ("Green", "Coronal"), ("Yellow", "Sagittal")):
            view = self.sliceLogics[name] = slicer.vtkMRMLSliceLogic()
            view.SetMRMLApplicationLogic(logic)
            view.SetMRMLScene(scene)
            view.AddSliceNode(name).SetOrientation(orientation)
        self.segmentEditor = FakeSegmentEditor(logic)
        self.editor = self.segmentEditor.editor

    def _addMissingModules(self):
        self.application = FakeApplication(self.applicationLogic)
        slicer.app = wrap(self.application)
        slicer.qMRMLNodeComboBox = QtClassProxy(widgets.NodeComboBox)
        _installFakeModule(
            "slicer.i18n", tr=lambda text: text, translate=lambda context, text: text
        )
        _installFakeModule(
            "SampleData",
            SampleDataLogic=types.SimpleNamespace(
                registerCustomSampleDataSource=self._registerSampleData
            ),
        )
        sys.modules["slicer.ScriptedLoadableModule"] = scripted
        util = slicer.util
        util.mainWindow = lambda: None
        util.showStatusMessage = lambda message, duration=0: None
        util.startupEnvironment = lambda: dict(os.environ)
        util.getModuleWidget = {"SegmentEditor": self.segmentEditor}.__getitem__
        util.loadUI, util.childWidgetVariables = widgets.loadUiFile, widgets.getChildWidgetsByName
        util.setApplicationLogoVisible = util.setDataProbeVisible = lambda visible: None
        util.saveScene = slicer.mrmlScene.WriteToMRB
        util.selectModule = self._selectModule
        util.setSliceViewerLayers = self._showBackground

    def _registerSampleData(self, *, sampleName, **source):
        # Sample Data would list it twice: it compares entries as text, a function's address too.
        assert str(self.samples.setdefault(sampleName, source)) == str(source)

    def _selectModule(self, name):
        self.selectedModule = name
        (self.widget.enter if name == "KidneyTumorSeg" else self.widget.exit)()

    def _showBackground(self, background, fit=False):
        for view in self.sliceLogics.values():
            view.GetSliceCompositeNode().SetBackgroundVolumeID(background.GetID())
            if fit:
                view.FitSliceToBackground()


def _installFakeModule(name, **members):
    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update(members)
