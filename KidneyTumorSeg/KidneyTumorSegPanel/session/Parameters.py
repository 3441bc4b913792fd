"""Typed access to the module's parameter node, which is saved with the scene."""

from enum import IntEnum

from KidneyTumorSegLib.case.record import FORMAT_VERSION

from ..Logic import KidneyTumorSegLogic
from ..NodeTypes import Node, SegmentationNode, TableNode, VolumeNode
from ..scene.SummaryTable import SUMMARY_REFERENCE_ROLE


class WorkflowStep(IntEnum):
    """Tab indices of the panel. Saved scenes store these values."""

    STUDY, CHECK, PLAN, COMPARE, SHARE, MORE = range(6)


class PlanTab(IntEnum):
    """Tab indices within the Plan step."""

    RENAL, PADUA, SPARE, MAYO, RESECTION, ARTERIES, VIEW = range(7)


class _ValueParameter[T: (str, bool, int)]:
    """Descriptor for a value that the parameter node stores as a string under `key`."""

    def __init__(self, key: str, default: T) -> None:
        self.key = key
        self.default: T = default

    def __get__(self, instance: "PanelParameters", owner: type) -> T:
        text = instance.node.GetParameter(self.key) or str(self.default)
        return text == "True" if isinstance(self.default, bool) else type(self.default)(text)

    def __set__(self, instance: "PanelParameters", value: T) -> None:
        instance.writeFormatVersion()
        instance.node.SetParameter(self.key, str(value))


class _NodeParameter[T: Node]:
    """Descriptor for a node that the parameter node references with `role`."""

    def __init__(self, role: str) -> None:
        self.role = role

    def __get__(self, instance: "PanelParameters", owner: type) -> T | None:
        return instance.node.GetNodeReference(self.role)

    def __set__(self, instance: "PanelParameters", node: T | None) -> None:
        instance.writeFormatVersion()
        instance.node.SetNodeReferenceID(self.role, node.GetID() if node else None)


class PanelParameters:
    """The panel's persistent settings.

    Saved scenes contain the key strings, so those must never change. Attributes may be renamed.
    """

    ct = _NodeParameter[VolumeNode]("ct")
    segmentation = _NodeParameter[SegmentationNode]("segmentation")
    summaryTable = _NodeParameter[TableNode](SUMMARY_REFERENCE_ROLE)
    step = _ValueParameter("step", int(WorkflowStep.STUDY))
    tumorNumber = _ValueParameter("tumorNumber", 0)
    segmentBestPhase = _ValueParameter("bestPhase", True)
    showMargin = _ValueParameter("showMargin", False)
    showRemnant = _ValueParameter("showRemnant", False)
    showRibs = _ValueParameter("showRibs", False)
    showSpine = _ValueParameter("showSpine", False)
    showSkin = _ValueParameter("showSkin", False)
    showLandmarks = _ValueParameter("showLandmarks", False)
    batchInput = _ValueParameter("batchInput", "")
    batchOutput = _ValueParameter("batchOutput", "")
    batchClinical = _ValueParameter("batchClinical", "")
    batchIncludesLoadedVolumes = _ValueParameter("batchLoaded", False)
    model = _ValueParameter("model", "bundled")
    modelDirectory = _ValueParameter("modelFolder", "")
    device = _ValueParameter("device", "auto")

    def __init__(self, logic: KidneyTumorSegLogic) -> None:
        self._logic = logic

    @property
    def node(self) -> Node:
        """The parameter node. It is not cached, because closing or loading a scene replaces it."""
        return self._logic.getParameterNode()

    @property
    def showsContext(self) -> bool:
        """Whether the ribs, the spine or the skin are displayed."""
        return self.showRibs or self.showSpine or self.showSkin

    def writeFormatVersion(self) -> None:
        """Record the storage format version in the parameter node."""
        self.node.SetParameter("format_version", str(FORMAT_VERSION))


# The stored value of `PanelParameters.model` that selects `PanelParameters.modelDirectory`.
MODEL_FROM_DIRECTORY = "folder"
