"""The parameter node keys, which saved scenes contain, keep their released spelling."""

import types

import pytest
import slicer


@pytest.fixture
def parameters(host):
    """Parameters on a node of their own, so that the open panel does not react."""
    from KidneyTumorSegPanel.session.Parameters import PanelParameters

    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScriptedModuleNode")
    yield PanelParameters(types.SimpleNamespace(getParameterNode=lambda: node))
    slicer.mrmlScene.RemoveNode(node)


def test_values_are_stored_under_released_keys(parameters):
    for attribute, key, value in (
        ("step", "step", 2),
        ("tumorNumber", "tumorNumber", 3),
        ("segmentBestPhase", "bestPhase", False),
        ("showMargin", "showMargin", True),
        ("showLandmarks", "showLandmarks", True),
        ("batchInput", "batchInput", "input"),
        ("batchOutput", "batchOutput", "output"),
        ("batchClinical", "batchClinical", "egfr.csv"),
        ("batchIncludesLoadedVolumes", "batchLoaded", True),
        ("model", "model", "folder"),
        ("modelDirectory", "modelFolder", "weights"),
        ("device", "device", "cpu"),
    ):
        assert getattr(parameters, attribute) != value
        setattr(parameters, attribute, value)
        assert parameters.node.GetParameter(key) == str(value)
        assert getattr(parameters, attribute) == value


def test_node_references_are_stored_under_released_roles(parameters):
    for attribute, role, class_name in (
        ("ct", "ct", "vtkMRMLScalarVolumeNode"),
        ("segmentation", "segmentation", "vtkMRMLSegmentationNode"),
        ("summaryTable", "summary", "vtkMRMLTableNode"),
    ):
        node = slicer.mrmlScene.AddNewNodeByClass(class_name)
        setattr(parameters, attribute, node)
        assert parameters.node.GetNodeReference(role) is node is getattr(parameters, attribute)
