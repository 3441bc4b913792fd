"""The module's response to scene events: saving, loading, node removal and module switches."""

import gc
import weakref
from pathlib import Path

import numpy as np
import pytest
import slicer
from helpers.scans import create_sphere_mask

from . import application_sessions
from .scene_helpers import (
    POSSIBLE_LESION,
    RIGHT_KIDNEY_POINT_RAS_MM,
    TUMOR_CENTER_RAS_MM,
    add_ct,
    add_linear_transform,
    add_segmentation,
    click_button,
    click_row,
    get_ground_truth_segments,
    get_nodes,
    get_overlays,
    get_panel_message,
    get_table_cells,
    get_visible_nodes,
    paint_segment,
    remove_data_nodes,
    set_lesion_notes,
    set_margin_slider,
)


def test_scene_round_trip_preserves_case(host, panel, phantom, tmp_path):
    for run_session in (
        application_sessions.run_segmentation_session,
        application_sessions.run_editing_session,
        application_sessions.run_verification_session,
    ):
        run_session(host, panel, phantom, tmp_path)
        remove_data_nodes()
        panel.logic.marginMm = 5
        host.waitUntilIdle()


def test_loaded_scene_restores_selected_tumor(host, shown, ct, truth, phantom, tmp_path):
    paint_segment(
        host, truth, ct, "Tumor 1", create_sphere_mask(phantom.scan, RIGHT_KIDNEY_POINT_RAS_MM, 8)
    )
    host.waitUntilIdle()
    click_row(shown.check.table, "Tumor 2")
    host.saveScene(tmp_path)
    remove_data_nodes()
    host.waitUntilIdle()
    host.loadScene(next(tmp_path.glob("*.mrml")))
    host.waitUntilIdle()
    assert shown.ui.headline.currentText.startswith("Tumor 2: Right")


@pytest.mark.parametrize("state", ["idle", "measuring", "placing_point", "editing", "adding_tumor"])
@pytest.mark.parametrize("kind", ["CT", "transform", "segmentation"])
def test_node_removal_leaves_panel_consistent(host, shown, ct, truth, kind, state):
    check, transform = shown.check, add_linear_transform(np.eye(4))
    for node in (ct, truth):
        node.SetAndObserveTransformNodeID(transform.GetID())
    set_lesion_notes(truth, [POSSIBLE_LESION])
    set_margin_slider(shown, 6)
    host.waitUntil(lambda: get_overlays("margin") and get_overlays("model"))
    assert get_visible_nodes("MarkupsLine") and get_overlays("rings")
    if state == "measuring":
        truth.Modified()
    elif state == "adding_tumor":
        shown.session.runJob(
            lambda: shown.logic.startAddTumor(truth, TUMOR_CENTER_RAS_MM), lambda changed: None
        )
        host.waitUntil(lambda: shown.logic.runner.job.stage)
    elif state != "idle":
        click_button(check.ui.pointButton if state == "placing_point" else check.ui.editButton)

    slicer.mrmlScene.RemoveNode({"CT": ct, "transform": transform, "segmentation": truth}[kind])
    host.waitUntilIdle()
    host.enterModule()
    host.waitUntilIdle()
    if kind == "segmentation":
        assert (
            not get_table_cells(check.table)
            and not get_nodes("Markups")
            and not get_visible_nodes("Model")
        )
    else:
        assert get_table_cells(check.table)[0][0].startswith("Tumor 1")


def test_segmentation_job_survives_selection_changes(host, shown, ct, truth, phantom):
    other_ct = add_ct(phantom.scan, "Other")
    shown.study.ctSelector.setCurrentNode(other_ct)
    host.waitUntilIdle()
    click_button(shown.study.ui.segmentButton)
    for switch in (
        host.exitModule,
        host.enterModule,
        lambda: shown.study.ctSelector.setCurrentNode(ct),
    ) * 2:
        switch()
        host.waitUntil(lambda: True)
    assert shown.logic.runner.isBusy and shown.study.segmentationSelector.currentNode() is truth
    host.waitUntilIdle()
    node = shown.study.segmentationSelector.currentNode()
    assert node.GetName().startswith("Other kidneys") and get_visible_nodes("Segmentation") == [
        node
    ]
    assert shown.study.ctSelector.currentNode() is other_ct and not get_panel_message(shown)


def test_host_detects_observer_that_adds_node(host, ct):
    observations = slicer.util.VTKObservationMixin()
    observations.addObserver(ct, "ModifiedEvent", lambda *_: add_linear_transform(np.eye(4)))
    ct.Modified()
    observations.removeObservers()
    with pytest.raises(AssertionError, match="added or removed a node"):
        host.waitUntilIdle()


def test_module_adds_observers_only_through_observation_mixin(host):
    # The test host checks only observers that `VTKObservationMixin` added.
    sources = Path(host.module.__file__).parent.rglob("*.py")
    assert not [path for path in sources if ".AddObserver(" in path.read_text("utf-8")]


def test_finished_job_releases_its_measured_case(host, logic, truth):
    job = logic.startPlan(truth)
    measured_case = weakref.ref(job.wait().measuredCase)
    del job
    host.waitUntilIdle()
    gc.collect()
    assert measured_case() is None


def test_developer_mode_has_no_reload_test_button(host):
    assert not hasattr(host.widget, "reloadTestMenuButton")


@pytest.mark.fake_application
def test_reloaded_panel_restores_entered_state(host, monkeypatch):
    from PySide6.QtWidgets import QVBoxLayout

    from .host.pythonqt import wrap
    from .host.widgets import ModuleWidget

    monkeypatch.setattr(host.module.KidneyTumorSegLogic, "preloadModel", lambda self: None)
    window = ModuleWidget()
    QVBoxLayout(window)
    window.setProperty("isEntered", True)
    widget = host.module.KidneyTumorSegWidget(wrap(window))
    widget.setup()
    is_entered = widget.panel.session.isEntered
    widget.cleanup()
    assert is_entered


def test_segmentation_removal_in_batch_process_state_clears_table(host, ct, truth, phantom):
    scene, panel = slicer.mrmlScene, host.widget.panel
    add_segmentation(ct, get_ground_truth_segments(phantom))
    panel.session.selectNodes(ct, truth)
    host.waitUntilIdle()
    assert panel.check.table.widget.rowCount and truth.GetName() in host.statusMessages[-1]

    scene.StartState(scene.BatchProcessState)
    scene.RemoveNode(truth)
    scene.EndState(scene.BatchProcessState)
    host.waitUntilIdle()
    assert panel.study.segmentationSelector.currentNode() is None
    assert not panel.check.table.widget.rowCount and host.statusMessages[-1] == ""
