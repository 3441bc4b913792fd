"""The panel fits a laptop screen, and its widget geometry does not depend on its content."""

import numpy as np
import slicer
from helpers.scans import create_sphere_mask

from .host import IN_APPLICATION
from .scene_helpers import (
    POSSIBLE_LESION,
    TUMOR_CENTER_RAS_MM,
    click_button,
    enter_text,
    paint_segment,
    set_lesion_notes,
    show_parent_tabs,
)


def get_pages(panel):
    plan = panel.plan
    steps = (panel.study, panel.check, panel.compare, panel.share, panel.batch, panel.settings)
    return (
        *steps,
        plan.renal,
        plan.padua,
        plan.spare,
        plan.mayo,
        plan.resection,
        plan.arteries,
        plan.view,
    )


def get_widget_geometries(host, panel):
    """Return (x, y, width, height) of each visible widget, by page index and widget name."""
    import qt

    geometries = {}
    for index, page in enumerate(get_pages(panel)):
        show_parent_tabs(page.widget)
        host.waitUntilIdle()
        for name, widget in (vars(page.ui) | vars(panel.ui)).items():
            if name and not name.startswith("qt_") and hasattr(widget, "mapTo") and widget.visible:
                corner = widget.mapTo(panel.widget, qt.QPoint(0, 0))
                geometries[index, name] = (corner.x(), corner.y(), widget.width, widget.height)
    return geometries


def test_long_content_changes_neither_widget_geometry_nor_panel_size(
    host, panel, ct, truth, phantom
):
    host.waitUntilIdle()
    initial_geometries = get_widget_geometries(host, panel)
    assert len(initial_geometries) > 150
    tumors = [create_sphere_mask(phantom.scan, (x, 60, 0), 6) for x in range(-60, 61, 20)]
    tumors.append(create_sphere_mask(phantom.scan, TUMOR_CENTER_RAS_MM, 9))
    paint_segment(host, truth, ct, "Tumor 1", np.logical_or.reduce(tumors))
    set_lesion_notes(truth, [POSSIBLE_LESION], [TUMOR_CENTER_RAS_MM])
    ct.SetName("A long name " * 20)
    panel.session.selectNodes(ct, truth)
    host.exitModule()
    host.enterModule()
    host.waitForPlanning()
    enter_text(panel.plan.resection.ui.egfrEdit, "72")
    panel.session.showMessage("A long message. " * 40, True)
    assert panel.check.table.widget.rowCount > 10
    assert get_widget_geometries(host, panel) == initial_geometries

    click_button(panel.study.ui.segmentButton)
    assert panel.ui.cancelButton.visible and panel.ui.cancelButton.enabled
    click_button(panel.ui.cancelButton)
    if IN_APPLICATION:
        module_panel = slicer.util.findChild(slicer.util.mainWindow(), "ModulePanel")
        area = slicer.util.findChildren(module_panel, className="QScrollArea")[0]
        assert area.verticalScrollBar().maximum == area.horizontalScrollBar().maximum == 0
    else:
        # This is the size of Slicer's module panel on a 1366 x 768 screen.
        assert (host.window.width(), host.window.height()) == (480, 540)
