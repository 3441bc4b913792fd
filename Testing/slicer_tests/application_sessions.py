"""One case over three sessions. Between them the application quits, or the scene is cleared."""

import json

import slicer
from helpers.scans import create_sphere_mask

from .host import IN_APPLICATION
from .scene_helpers import (
    TUMOR_CENTER_RAS_MM,
    add_ct,
    are_diameters_redrawn,
    click_button,
    get_nodes,
    get_overlays,
    get_table_cells,
    get_visible_nodes,
    paint_segment,
    read_volume_node,
    set_margin_slider,
)


def run_segmentation_session(host, panel, phantom, saved_scene):
    panel.study.ctSelector.setCurrentNode(add_ct(phantom.scan))
    host.waitUntilIdle()
    click_button(panel.study.ui.segmentButton)
    host.waitUntilIdle()
    set_margin_slider(panel, 7)
    _save_scene(host, panel, saved_scene)


def run_editing_session(host, panel, phantom, saved_scene):
    _reload_scene(host, panel, saved_scene)
    ct, node = panel.study.ctSelector.currentNode(), panel.study.segmentationSelector.currentNode()
    click_button(panel.check.ui.editButton)
    paint_segment(
        host, node, ct, "Tumor 1", create_sphere_mask(read_volume_node(ct), TUMOR_CENTER_RAS_MM, 30)
    )
    host.enterModule()
    host.waitUntilIdle()
    set_margin_slider(panel, 8)
    _save_scene(host, panel, saved_scene)


def run_verification_session(host, panel, phantom, saved_scene):
    _reload_scene(host, panel, saved_scene)
    assert get_table_cells(panel.check.table)[0][2] == "60 mm" and panel.logic.marginMm == 8


def _save_scene(host, panel, directory):
    """Saves while the diameters and the margin are visible; neither may be stored or lost."""
    host.waitForPlanning()
    assert get_visible_nodes("MarkupsLine") and get_overlays("margin") and get_overlays("model")
    (directory / "rows.json").write_text(json.dumps(get_table_cells(panel.check.table)))
    host.saveScene(directory)
    host.waitForPlanning()
    # Otherwise Slicer would ask to save again on quitting.
    assert not (IN_APPLICATION and slicer.mrmlScene.GetModifiedSinceRead())
    assert get_visible_nodes("MarkupsLine") and get_overlays("margin") and get_overlays("model")
    scene_xml = next(directory.glob("*.mrml")).read_text("utf-8")
    assert not any(f'name="{node.GetName()}"' in scene_xml for node in get_nodes("Markups"))


def _reload_scene(host, panel, directory):
    (scene,) = directory.glob("*.mrml")
    host.loadScene(scene)
    host.waitUntilIdle()
    assert get_table_cells(panel.check.table) == json.loads((directory / "rows.json").read_text())
    assert are_diameters_redrawn() and panel.ui.steps.currentIndex == 2
