"""Fakes of Slicer's widgets, with the properties that the real ones declare."""

from types import SimpleNamespace

import slicer
from PySide6.QtCore import Property, Signal
from PySide6.QtUiTools import QUiLoader
from PySide6.QtWidgets import QComboBox, QWidget

from .error_hooks import trackObserver
from .pythonqt import wrap


def createStoredProperty(valueType, name, default):
    return Property(
        valueType,
        lambda self: self.__dict__.get(f"_{name}", default),
        lambda self, value: self.__dict__.__setitem__(f"_{name}", value),
    )


class ModuleWidget(QWidget):
    isEntered = createStoredProperty(bool, "isEntered", False)


def loadUiFile(path):
    return wrap(QUiLoader().load(path))


def getChildWidgetsByName(widget):
    return SimpleNamespace(
        **{child.objectName(): wrap(child) for child in widget.raw.findChildren(QWidget)}
    )


class NodeComboBox(QComboBox):
    """Like qMRMLNodeComboBox, it selects an adjacent node and emits during a node's removal."""

    signatures = ("currentNodeChanged(vtkMRMLNode*)",)
    currentNodeChanged = Signal(object)
    nodeTypes = createStoredProperty("QStringList", "nodeTypes", [])
    showChildNodeTypes = createStoredProperty(bool, "showChildNodeTypes", True)
    noneEnabled = createStoredProperty(bool, "noneEnabled", False)
    addEnabled = createStoredProperty(bool, "addEnabled", True)
    removeEnabled = createStoredProperty(bool, "removeEnabled", True)

    def __init__(self):
        super().__init__()
        self._nodes, self._current = [None], None
        self.currentIndexChanged.connect(lambda index: self._emitIfChanged())

    def setMRMLScene(self, scene):
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            tag = scene.AddObserver(event, self._onSceneChanged)
            self.destroyed.connect(lambda *_, tag=tag: scene.RemoveObserver(tag))
        self._refreshItems()

    def currentNode(self):
        return self._nodes[self.currentIndex()]

    def setCurrentNode(self, node):
        self.setCurrentIndex(self._nodes.index(node) if node in self._nodes else 0)

    def _onSceneChanged(self, caller, event):
        with trackObserver("of a node selector"):
            self._refreshItems()

    def _refreshItems(self):
        className = self.property("nodeTypes")[0]
        candidates = slicer.util.getNodesByClass(className)
        nodes = [None, *(node for node in candidates if node.GetClassName() == className)]
        fallbackIndex = min(max(self.currentIndex(), 0), len(nodes) - 1)
        self.blockSignals(True)
        self._nodes = nodes
        self.clear()
        self.addItems([node.GetName() if node else "None" for node in nodes])
        self.setCurrentIndex(
            nodes.index(self._current) if self._current in nodes else fallbackIndex
        )
        self.blockSignals(False)
        self._emitIfChanged()

    def _emitIfChanged(self):
        if self.currentNode() is not self._current:
            self._current = self.currentNode()
            self.currentNodeChanged.emit(self._current)
