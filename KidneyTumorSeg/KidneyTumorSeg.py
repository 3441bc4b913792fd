"""The scripted module. Slicer imports it at every startup, so all heavy imports are lazy."""

import qt
import slicer
from KidneyTumorSegPanel import resourcePath
from KidneyTumorSegPanel.scene.SampleSources import loadPhantom, registerSampleSources
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)


class KidneyTumorSeg(ScriptedLoadableModule):
    """The module's metadata and Sample Data entries."""

    def __init__(self, parent: "slicer.qSlicerScriptedLoadableModule") -> None:
        super().__init__(parent)
        parent.title = _("Kidney Tumor Segmentation")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Markups", "SampleData", "SegmentEditor", "Segmentations", "Tables"]
        parent.contributors = ["The KidneyTumorSeg contributors"]
        parent.icon = qt.QIcon(resourcePath("Icons/KidneyTumorSeg.png"))
        parent.helpText = _(
            "Load a kidney CT with its contrast phases, and follow the steps: segment it, check and"
            " correct the findings, plan, and share the plan. <b>Research software, not a medical"
            " device:</b> verify every contour, side and size against the CT."
        )
        parent.acknowledgementText = _(
            "The bundled model was trained on data of the KiTS challenges (Heller et al.,"
            " University of Minnesota and partners) and of The Cancer Imaging Archive. Its weights"
            " are licensed CC BY-NC-SA 4.0, and the code Apache-2.0."
        )
        slicer.app.connect("startupCompleted()", registerSampleSources)

    def resourcePath(self, filename: str) -> str:
        return resourcePath(filename)


class KidneyTumorSegWidget(ScriptedLoadableModuleWidget):
    """Forwards Slicer's widget life-cycle calls to `MainPanel`."""

    def setup(self) -> None:
        # The base class's setup() is skipped. In developer mode, which installing by drag and drop
        # enables, it adds a "Reload and Test" button that closes the scene without confirmation.
        from KidneyTumorSegPanel.widgets.MainPanel import MainPanel

        # A module that was added to a running Slicer never receives startupCompleted().
        registerSampleSources()
        self.panel = MainPanel(self.layout)
        self.logic = self.panel.logic
        # Reloading creates a new widget while the module is open, and does not call enter().
        if self.parent.isEntered:
            self.enter()

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()

    def resourcePath(self, filename: str) -> str:
        return resourcePath(filename)


class KidneyTumorSegTest(ScriptedLoadableModuleTest):
    """Slicer's self-test. It first installs the worker's environment, if that is missing."""

    def setUp(self) -> None:
        slicer.mrmlScene.Clear(0)

    def test_phantom(self) -> None:
        from KidneyTumorSegPanel.Logic import KidneyTumorSegLogic

        logic = KidneyTumorSegLogic()
        measurements = logic.measure(logic.segment(loadPhantom()))
        self.assertEqual([kidney.side for kidney in measurements.kidneys], ["left", "right"])
        self.assertEqual([tumor.side for tumor in measurements.tumors], ["left"])


def __getattr__(name: str) -> type:
    """Import `KidneyTumorSegLogic` on first access."""
    if name != "KidneyTumorSegLogic":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from KidneyTumorSegPanel.Logic import KidneyTumorSegLogic

    return KidneyTumorSegLogic
