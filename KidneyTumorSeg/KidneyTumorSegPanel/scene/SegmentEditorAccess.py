"""Access to Slicer's Segment Editor, whose undo history the panel's edits share."""

from __future__ import annotations

import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.utils.errors import InputError

from ..NodeTypes import SegmentationNode, VolumeNode
from .Labelmaps import BINARY_LABELMAP
from .Snapshots import getReferenceVolume

# Slicer's default of 10 is too few for a series of clicks. States share their unchanged layers.
MIN_UNDO_STATE_COUNT = 30


def getSegmentEditor(
    node: SegmentationNode, volumeNode: VolumeNode | None = None
) -> slicer.qMRMLSegmentEditorWidget:
    """Return the Segment Editor widget, set to `node` and to `volumeNode` or the node's CT."""
    module = slicer.util.getModuleWidget("SegmentEditor")
    # After a scene is closed, the editor has no parameter node until it is entered.
    module.selectParameterNode()
    module.editor.setSegmentationNode(node)
    if volume := volumeNode or getReferenceVolume(node):
        module.editor.setSourceVolumeNode(volume)
    return module.editor


def saveStateForUndo(node: SegmentationNode) -> None:
    """Push the current state of `node` onto Segment Editor's undo stack.

    Raises:
        InputError: The node's source representation is not a binary labelmap.
    """
    if node.GetSegmentation().GetSourceRepresentationName() != BINARY_LABELMAP:
        cause = _("stored as closed surfaces; open it in Segment Editor once, which converts it")
        raise InputError(node.GetName(), cause)
    editor = getSegmentEditor(node)
    editor.maximumNumberOfUndoStates = max(editor.maximumNumberOfUndoStates, MIN_UNDO_STATE_COUNT)
    editor.saveStateForUndo()
