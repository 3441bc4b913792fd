"""Undo and redo of the panel's edits and Segment Editor's, in the order in which they were made."""

from collections.abc import Callable
from dataclasses import fields, replace

from slicer.i18n import tr as _

from KidneyTumorSegLib.utils.errors import KidneyTumorSegError

from ..NodeTypes import SegmentationNode
from .CaseAttributes import parseNodeCase, readNodeCase, writeNodeCase
from .EditHistory import Edit, NodeState, VoxelHash, getEditHistory, getNodeState, getSegmentLayers
from .SegmentEditorAccess import getSegmentEditor


def undoEdit(node: SegmentationNode) -> str | None:
    """Revert the latest edit, and return its description, or None if there is none.

    Raises:
        KidneyTumorSegError: Segment Editor has discarded the voxels from before the latest edit.
            The next call reverts the edit before it.
    """
    synchronizeHistory(node)
    history, voxelHash = getEditHistory(node), getNodeState(node).voxelHash
    edit = history.undoStack[-1] if history.undoStack else None
    if edit and not edit.changesVoxels and edit.after.voxelHash == voxelHash:
        return _revertRecord(node, edit)
    if _restoreOtherVoxels(node, getSegmentEditor(node).undo):
        return synchronizeHistory(node) or _("manual edit")
    if edit is None:
        return None
    history.undoStack = [item for item in history.undoStack if not item.changesVoxels]
    _rebaseRecordEditsOntoVoxelHash(history.undoStack, voxelHash)
    raise KidneyTumorSegError(
        _("The last change of the segments cannot be undone: Segment Editor has discarded it.")
    )


def redoEdit(node: SegmentationNode) -> str | None:
    """Repeat the latest undone edit, and return its description, or None if there is none."""
    synchronizeHistory(node)
    history, voxelHash = getEditHistory(node), getNodeState(node).voxelHash
    edit = history.redoStack[-1] if history.redoStack else None
    if edit and not edit.changesVoxels and edit.before.voxelHash == voxelHash:
        return _reapplyRecord(node, edit)
    if _restoreOtherVoxels(node, getSegmentEditor(node).redo):
        return synchronizeHistory(node) or _("manual edit")
    return None


def synchronizeHistory(node: SegmentationNode) -> str | None:
    """Update the record if Segment Editor has undone or redone the voxels of a panel edit.

    Returns:
        The description of the last such edit, or None.
    """
    history, description = getEditHistory(node), None
    if not any(edit.changesVoxels for edit in (*history.undoStack, *history.redoStack)):
        return None
    voxelHash = getNodeState(node).voxelHash
    for stack, getTargetState, moveEdit in (
        (history.undoStack, lambda edit: edit.before, _revertRecord),
        (history.redoStack, lambda edit: edit.after, _reapplyRecord),
    ):
        # Several steps may have been taken since the last call.
        edits = [edit for edit in reversed(stack) if edit.changesVoxels]
        hashes = [getTargetState(edit).voxelHash for edit in edits]
        isCurrent = edits and voxelHash in {edits[0].before.voxelHash, edits[0].after.voxelHash}
        if voxelHash in (hashes[:1] if isCurrent else hashes):
            edits = edits[: hashes.index(voxelHash) + 1]
            laterEdits = stack[stack.index(edits[-1]) :]
            _rebaseRecordEditsOntoVoxelHash(
                [edit for edit in laterEdits if not edit.changesVoxels], voxelHash
            )
            for edit in edits:
                description = moveEdit(node, edit)
            break
    return description


def _restoreOtherVoxels(node: SegmentationNode, restoreState: Callable[[], None]) -> bool:
    """Step through Segment Editor's history until the voxels differ. False at its end."""

    def getModifiedTimes() -> list[int]:
        return [image.GetMTime() for image in getSegmentLayers(node).values()]

    initialHash = getNodeState(node).voxelHash
    while getNodeState(node).voxelHash == initialHash:
        modifiedTimes = getModifiedTimes()
        restoreState()
        if getModifiedTimes() == modifiedTimes:
            return False
    return True


def _rebaseRecordEditsOntoVoxelHash(edits: list[Edit], voxelHash: VoxelHash) -> None:
    """Make edits of the record alone undoable at the segments that have `voxelHash`."""
    for edit in edits:
        edit.before = replace(edit.before, voxelHash=voxelHash)
        edit.after = replace(edit.after, voxelHash=voxelHash)


def _revertRecord(node: SegmentationNode, edit: Edit) -> str:
    history = getEditHistory(node)
    history.undoStack.remove(edit)
    history.redoStack.append(edit)
    _applyRecordDifference(node, edit.after, edit.before)
    return edit.description


def _reapplyRecord(node: SegmentationNode, edit: Edit) -> str:
    history = getEditHistory(node)
    history.redoStack.remove(edit)
    history.undoStack.append(edit)
    _applyRecordDifference(node, edit.before, edit.after)
    return edit.description


def _applyRecordDifference(node: SegmentationNode, source: NodeState, target: NodeState) -> None:
    """Change only the fields that differ between two states, which keeps any later change."""
    if source.recordJson == target.recordJson:
        return
    storedCase = readNodeCase(node)
    old, new = (parseNodeCase(node, state.recordJson).record for state in (source, target))
    changes = {
        field.name: getattr(new, field.name)
        for field in fields(new)
        if getattr(new, field.name) != getattr(old, field.name)
    }
    current = storedCase.record
    if current.user_inputs != old.user_inputs:
        changes["user_inputs"] = current.user_inputs.with_three_way_merge(
            old.user_inputs, new.user_inputs
        )
    writeNodeCase(node, replace(storedCase, record=replace(current, **changes)))
