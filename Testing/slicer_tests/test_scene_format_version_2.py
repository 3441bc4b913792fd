"""Scenes that commits fd58cde and e86b187 wrote, in format version 2, open without loss."""

import json
from pathlib import Path

import pytest
import slicer
from helpers.format_version_2 import FIXTURE_DIRECTORIES, assert_fixture_inputs_applied
from helpers.result_directories import assert_contains_subset

from KidneyTumorSegLib.utils.serialization import to_json_value

STORED_SETTINGS = {
    "tumorNumber": "2",
    "bestPhase": "False",
    "batchInput": "/phantom",
    "batchClinical": "/phantom/patients.csv",
    "batchLoaded": "True",
    "modelFolder": "/phantom/model",
    "device": "cpu",
    "showMargin": "True",
    "showLandmarks": "True",
    "marginMm": "6.0",
}


@pytest.fixture(params=FIXTURE_DIRECTORIES)
def fixture_directory(request, host, panel):
    """Loads the fixture's scene, and afterward removes its settings from the shared panel."""
    assert slicer.mrmlScene.ReadFromMRB(str(request.param / "scene.mrb"))
    host.waitUntilIdle()
    yield request.param
    for name in (*STORED_SETTINGS, "batchOutput"):
        panel.logic.getParameterNode().UnsetParameter(name)
    panel.logic.device = "auto"


def test_scene_retains_every_stored_value(fixture_directory, panel):
    from KidneyTumorSegPanel.scene import SummaryTable
    from KidneyTumorSegPanel.scene.CaseAttributes import readNodeCase

    node = slicer.util.getNode("Segmentation")
    document = json.loads((fixture_directory / "results" / "study" / "case.json").read_bytes())
    # A scene never stores the patient's name.
    document["record"]["entries"]["patient"] = None
    # A scene rounds each point to 0.01 mm.
    for clamp in document["record"]["entries"]["clamps"]:
        clamp["point_ras_mm"] = [round(value, 2) for value in clamp["point_ras_mm"]]
    stored = to_json_value(readNodeCase(node))
    for key in ("entries", "notes", "phases"):
        assert_contains_subset(stored["record"][key], document["record"][key])
    assert stored["record"]["origin"]["model"] == document["record"]["origin"]["model"]
    assert_contains_subset(stored["basis"]["entries"], document["record"]["entries"])
    assert stored["basis"]["mask"] == document["ledger"]["mask"]
    assert_fixture_inputs_applied(panel.logic.plan(node))

    parameter_node = panel.logic.getParameterNode()
    assert {name: parameter_node.GetParameter(name) for name in STORED_SETTINGS} == STORED_SETTINGS
    settings = [getattr(panel.parameters, name) for name in dir(panel.parameters)]
    for expected in ("/phantom", "/phantom/patients.csv", "/phantom/model", "cpu"):
        assert expected in settings
    table = parameter_node.GetNodeReference("summary")
    assert SummaryTable.getScanSource(table, "study") == Path("/phantom/ct.nii.gz")
