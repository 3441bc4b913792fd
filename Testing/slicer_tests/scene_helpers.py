"""Helpers that build, edit and read the scene through Slicer's API, independent of the module."""

from dataclasses import replace

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from KidneyTumorSegLib import Volume
from KidneyTumorSegLib.case.lesion_reference import LesionReference
from KidneyTumorSegLib.case.record import (
    PossibleLesionRecord,
    SegmentationAnnotations,
    TumorReviewFlag,
)
from KidneyTumorSegLib.terminology.lumens import LUMEN_NAMES

TUMOR_CENTER_RAS_MM = (-96, -48, -9)
RIGHT_KIDNEY_POINT_RAS_MM = (76, -33, 20)
POSSIBLE_LESION = (RIGHT_KIDNEY_POINT_RAS_MM, 11.0)
SPECIAL_CHARACTERS = 'Zoë\'s 腎臓 "scans"; 100%'
SEGMENTATIONS_LOGIC = slicer.vtkSlicerSegmentationsModuleLogic
DATA_NODE_CLASSES = (
    "SequenceBrowser",
    "Sequence",
    "Markups",
    "Segmentation",
    "Volume",
    "Transform",
    "Table",
)


def remove_data_nodes():
    """Remove the user's nodes. Closing the scene instead would stop the worker."""
    for kind in DATA_NODE_CLASSES:
        for node in slicer.util.getNodesByClass(f"vtkMRML{kind}Node"):
            if not node.GetHideFromEditors():
                slicer.mrmlScene.RemoveNode(node)


def get_nodes(kind):
    return slicer.util.getNodesByClass(f"vtkMRML{kind}Node")


def get_visible_nodes(kind):
    return [node for node in get_nodes(kind) if node.GetDisplayVisibility()]


def get_overlays(kind):
    """Return the visible overlay nodes of `kind` by name."""
    visible = get_visible_nodes("Displayable")
    return {
        node.GetName(): node
        for node in visible
        if node.GetAttribute("KidneyTumorSeg.Overlay") == kind
    }


def are_diameters_redrawn():
    """Return whether diameter lines exist and all are overlays, not nodes of a saved scene."""
    lines = get_nodes("MarkupsLine")
    return bool(lines) and all(line in get_overlays("size").values() for line in lines)


def get_point_lists(name):
    return [node for node in get_nodes("MarkupsFiducial") if node.GetName() == name]


def add_ct(scan, name="CT", kind="vtkMRMLScalarVolumeNode"):
    return slicer.util.addVolumeFromArray(
        scan.array, scan.affine[:, [2, 1, 0, 3]].copy(), name, kind
    )


def read_volume_node(ct):
    """Return the node as a `Volume`. Slicer may have reversed its slice order on loading."""
    matrix = vtk.vtkMatrix4x4()
    ct.GetIJKToRASMatrix(matrix)
    affine = slicer.util.arrayFromVTKMatrix(matrix)[:, [2, 1, 0, 3]]
    return Volume(slicer.util.arrayFromVolume(ct), affine)


def get_ground_truth_segments(phantom):
    labels = phantom.truth.array
    is_left = np.arange(labels.shape[2]) > labels.shape[2] / 2
    kidneys = labels == 1
    return {
        "Left kidney": kidneys & is_left,
        "Right kidney": kidneys & ~is_left,
        "Tumor 1": labels == 2,
    }


def create_oriented_image(ct, array):
    image, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    ct.GetIJKToRASMatrix(matrix)
    image.SetImageToWorldMatrix(matrix)
    image.SetDimensions(array.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(array.astype(np.uint8).ravel(), deep=True))
    return image


def add_segmentation(ct, masks_by_name):
    """Add segments whose IDs equal their names, in shared layers as after loading a file."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "By hand")
    node.CreateDefaultDisplayNodes()
    node.SetAndObserveTransformNodeID(ct.GetTransformNodeID())
    node.SetReferenceImageGeometryParameterFromVolumeNode(ct)
    for name, mask in masks_by_name.items():
        node.AddSegmentFromBinaryLabelmapRepresentation(
            create_oriented_image(ct, mask), name, [1, 1, 1], name
        )
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    return node


def get_segment_ids(node):
    segmentation = node.GetSegmentation()
    return {
        segmentation.GetSegment(segment_id).GetName(): segment_id
        for segment_id in segmentation.GetSegmentIDs()
    }


def export_segment_mask(node, ct, name):
    ids = vtk.vtkStringArray()
    ids.InsertNextValue(get_segment_ids(node)[name])
    exported = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    assert SEGMENTATIONS_LOGIC.ExportSegmentsToLabelmapNode(node, ids, exported, ct)
    array = slicer.util.arrayFromVolume(exported) != 0
    slicer.mrmlScene.RemoveNode(exported)
    return array


def export_label_map(node, ct):
    result = np.zeros(slicer.util.arrayFromVolume(ct).shape, np.uint8)
    for name in (name for name in get_segment_ids(node) if name not in LUMEN_NAMES):
        result[export_segment_mask(node, ct, name)] = (
            1 if "idney" in name else 2 if "Tumor" in name else 3
        )
    return result


def paint_segment(host, node, ct, name, array, erase=False):
    """Apply `array` to the segment `name` as one Segment Editor brush stroke."""
    host.applyBrushStroke(
        node, ct, get_segment_ids(node)[name], create_oriented_image(ct, array), erase
    )


def set_lesion_notes(node, lesions=(), doubtful=(), **record_fields):
    """Store fixed possible lesions and review flags, independent of the model's weights."""
    from KidneyTumorSegPanel.scene.CaseAttributes import readNodeCase, writeNodeCase

    annotations = SegmentationAnnotations(
        tuple(
            PossibleLesionRecord(LesionReference(point, size_mm), "it is faint")
            for point, size_mm in lesions
        ),
        tuple(
            TumorReviewFlag(LesionReference(point), True, "its edge is faint") for point in doubtful
        ),
    )
    case = readNodeCase(node)
    writeNodeCase(
        node, replace(case, record=replace(case.record, annotations=annotations, **record_fields))
    )


def add_linear_transform(matrix):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(np.array(matrix, float)))
    return node


def add_grid_transform(volume, displacement_function):
    """Add a grid transform sampled at each slice's four corners, as the DICOM loader does."""
    slices, rows, columns = volume.array.shape
    indices = np.meshgrid(np.arange(slices), [0, rows - 1], [0, columns - 1], indexing="ij")
    displacements = displacement_function(volume.index_to_ras(np.stack(indices, axis=-1)))
    grid = vtk.vtkImageData()
    grid.SetDimensions(2, 2, slices)
    grid.SetOrigin(volume.affine[:3, 3])
    grid.SetSpacing(volume.spacing_mm[::-1] * (columns - 1, rows - 1, 1))
    grid.GetPointData().SetScalars(
        numpy_to_vtk(displacements.reshape(-1, 3).astype(float), deep=True)
    )
    directions = np.eye(4)
    directions[:3, :3] = (volume.affine[:3, :3] / volume.spacing_mm)[:, ::-1]
    transform = slicer.vtkOrientedGridTransform()
    transform.SetDisplacementGridData(grid)
    transform.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(directions))
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    node.SetAndObserveTransformToParent(transform)
    return node


def get_table_cells(table):
    table = table.widget
    return [
        [
            item.text() if (item := table.item(row, column)) else ""
            for column in range(table.columnCount)
        ]
        for row in range(table.rowCount)
    ]


def click_row(table, prefix):
    row = next(
        index for index, row in enumerate(get_table_cells(table)) if row[0].startswith(prefix)
    )
    show_parent_tabs(table := table.widget)
    center = table.visualItemRect(table.item(row, 0)).center()
    send_mouse_click(table.viewport(), center.x(), center.y())


def send_mouse_click(widget, x, y):
    import qt

    left, none, point = qt.Qt.LeftButton, qt.Qt.NoButton, qt.QPointF(x, y)
    for kind, button, held_buttons in (
        (qt.QEvent.MouseMove, none, none),
        (qt.QEvent.MouseButtonPress, left, left),
        (qt.QEvent.MouseButtonRelease, left, none),
    ):
        event = qt.QMouseEvent(kind, point, point, button, held_buttons, qt.Qt.NoModifier)
        qt.QApplication.sendEvent(widget, event)


def send_key_press(widget, name):
    import qt

    for kind in (qt.QEvent.KeyPress, qt.QEvent.KeyRelease):
        event = qt.QKeyEvent(kind, getattr(qt.Qt, f"Key_{name}"), qt.Qt.NoModifier)
        qt.QApplication.sendEvent(widget, event)


def select_combo_item(combo_box, text):
    """Select an item with the arrow keys, so that the combo box emits `activated`."""
    show_parent_tabs(combo_box)
    offset = combo_box.findText(text) - combo_box.currentIndex
    for _ in range(abs(offset)):
        send_key_press(combo_box, "Down" if offset > 0 else "Up")
    assert combo_box.currentText == text


def show_parent_tabs(widget):
    """Make every tab that contains `widget` current."""
    while parent := widget.parentWidget():
        if parent.inherits("QStackedWidget") and parent.parentWidget().inherits("QTabWidget"):
            parent.parentWidget().setCurrentWidget(widget)
        widget = parent


def click_button(button):
    show_parent_tabs(button)
    assert button.enabled
    button.click()


def enter_text(field, text):
    show_parent_tabs(field)
    field.text = ""
    field.insert(text)
    send_key_press(field, "Return")


def set_margin_slider(panel, margin_mm):
    show_parent_tabs(slider := panel.plan.resection.ui.marginSlider)
    slider.value = margin_mm


def get_panel_message(panel):
    """Return the session's message, asserting that the panel displays it."""
    message = panel.session.message
    assert not message or panel.ui.message.plainText == message
    return message


def get_kidney_volumes(measurements):
    return [(kidney.side, kidney.volume_ml, kidney.cut_off) for kidney in measurements.kidneys]


def get_warning_codes(measurements):
    return [warning.code for warning in measurements.warnings]


def compute_dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())
