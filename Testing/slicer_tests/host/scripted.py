"""A fake of `slicer.ScriptedLoadableModule`, which slicer-core lacks."""

import unittest

import slicer
from PySide6.QtWidgets import QPushButton


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        """Adds the button that Slicer's developer mode adds."""
        self.reloadTestMenuButton = QPushButton("Reload and Test")
        self.layout.addWidget(self.reloadTestMenuButton)


class ScriptedLoadableModuleLogic:
    def getParameterNode(self):
        tag = type(self).__name__.removesuffix("Logic")
        node = slicer.mrmlScene.GetSingletonNode(tag, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(tag)
            node = slicer.mrmlScene.AddNode(node)
        return node


class ScriptedLoadableModuleTest(unittest.TestCase):
    pass
