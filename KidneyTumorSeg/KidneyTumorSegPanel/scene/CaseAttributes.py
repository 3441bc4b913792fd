"""Reading and writing the case record stored in a segmentation node's attribute."""

from dataclasses import fields, replace

from slicer.i18n import tr as _

from KidneyTumorSegLib.case.lesion_reference import LesionReference
from KidneyTumorSegLib.case.record import (
    CaseRecord,
    MergeBase,
)
from KidneyTumorSegLib.case.user_inputs import UserInputs
from KidneyTumorSegLib.utils.serialization import (
    from_json_value,
    stored_dataclass,
    stored_field,
    to_json_value,
)

from ..NodeTypes import SegmentationNode
from .EditHistory import recordEdit
from .NodeRecords import readNodeRecord, writeNodeRecord
from .RecordMigration import migrateVersion1Record
from .Snapshots import getReferenceVolume
from .VoxelAnchors import VoxelAnchor

DRAGGABLE_INPUTS = {"margin_mm", "clamps", "resection_plans"}


@stored_dataclass
class StoredNodeCase:
    """The part of a case that a segmentation node stores in addition to its segments.

    Attributes:
        record: The case record. Its `automatic_mask_hash` is of the node's local voxels, before any
            parent transform.
        mergeBase: The state of the result directory from which the node was loaded, if any.
        frame: The index value of the segmented frame, if the CT is a sequence proxy node.
    """

    record: CaseRecord = stored_field("record", default_factory=CaseRecord)
    mergeBase: MergeBase | None = stored_field("basis", default=None)
    frame: str | None = stored_field("frame", default=None)


def readNodeCase(node: SegmentationNode) -> StoredNodeCase:
    """Deserialize the node's stored case, migrating format version 1.

    Returns:
        The stored case, with lesion references at their current world positions. A node without the
        attribute gives an empty case.

    Raises:
        InputError: A newer version of the extension wrote the attribute.
    """
    return parseNodeCase(node, None)


def parseNodeCase(node: SegmentationNode, recordJson: str | None) -> StoredNodeCase:
    """Like `readNodeCase`, for the earlier value `recordJson` of the node's attribute."""
    attribute, volume = readNodeRecord(node, recordJson), getReferenceVolume(node)
    if attribute.get("format_version") == 1:
        return StoredNodeCase(*migrateVersion1Record(attribute, volume), attribute.get("frame"))

    def deserializeReference(value: object) -> LesionReference:
        return from_json_value(VoxelAnchor, value).resolveReference(volume)

    return from_json_value(StoredNodeCase, attribute, {LesionReference: deserializeReference})


def writeNodeCase(node: SegmentationNode, storedCase: StoredNodeCase) -> None:
    """Serialize `storedCase` to the node, anchoring lesion references to voxels of its CT."""
    volume = getReferenceVolume(node)

    def serializeReference(reference: LesionReference) -> dict[str, object]:
        return to_json_value(VoxelAnchor.fromReference(reference, volume))

    def removePatientName(userInputs: UserInputs) -> UserInputs:
        """The patient name for the report must not be saved with the scene."""
        return replace(userInputs, patient=None)

    record = replace(
        storedCase.record, user_inputs=removePatientName(storedCase.record.user_inputs)
    )
    mergeBase = storedCase.mergeBase and replace(
        storedCase.mergeBase, user_inputs=removePatientName(storedCase.mergeBase.user_inputs)
    )
    writeNodeRecord(
        node,
        StoredNodeCase(record, mergeBase, storedCase.frame),
        {LesionReference: serializeReference},
    )


def updateUserInputs(node: SegmentationNode, before: UserInputs, after: UserInputs) -> None:
    """Apply the difference between two sets of user inputs to the node's, as one undoable edit.

    Args:
        node: The segmentation.
        before: The user inputs that the caller started from.
        after: The modified user inputs. Fields equal to `before` keep their stored value.
    """
    storedCase = readNodeCase(node)
    oldInputs = storedCase.record.user_inputs
    newInputs = oldInputs.with_three_way_merge(before, after)
    changes = {
        field.name: (getattr(oldInputs, field.name), getattr(newInputs, field.name))
        for field in fields(newInputs)
        if getattr(oldInputs, field.name) != getattr(newInputs, field.name)
    }
    if not changes:
        return
    # A drag changes a value or moves an item, and neither adds nor removes one.
    isDrag = changes.keys() <= DRAGGABLE_INPUTS and all(
        not isinstance(old, tuple) or len(old) == len(new) for old, new in changes.values()
    )
    with recordEdit(
        node, _getUserInputDisplayName(next(iter(changes))), tuple(changes) if isDrag else None
    ):
        writeNodeCase(
            node, replace(storedCase, record=replace(storedCase.record, user_inputs=newInputs))
        )


def _getUserInputDisplayName(fieldName: str) -> str:
    return {
        "margin_mm": _("resection margin"),
        "egfr": _("eGFR"),
        "overrides": _("score override"),
        "dismissed_lesions": _("dismissal of a possible lesion"),
        "reviewed_tumors": _("review of a tumor"),
        "clamps": _("clamps"),
        "resection_plans": _("resection plan"),
        "notes": _("notes"),
        "entered_side": _("side"),
    }.get(fieldName, _("change of the plan"))
