"""The versioned JSON attribute in which the extension stores its data on a node."""

import json
from typing import Any

from slicer.i18n import tr as _

from KidneyTumorSegLib.case.record import FORMAT_VERSION
from KidneyTumorSegLib.utils.errors import InputError
from KidneyTumorSegLib.utils.serialization import NO_CONVERTERS, Converters, to_json_value

from ..NodeTypes import Node

RECORD_ATTRIBUTE = "KidneyTumorSeg.Record"


def readNodeRecord(node: Node, recordJson: str | None = None) -> dict[str, Any]:
    """Parse the JSON attribute, or its earlier value `recordJson`. An absent one gives {}.

    Raises:
        InputError: Its `format_version` is newer than this release can read.
    """
    text = node.GetAttribute(RECORD_ATTRIBUTE) if recordJson is None else recordJson
    record = json.loads(text or "{}")
    if record.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(node.GetName(), _("saved by a newer KidneyTumorSeg; update the extension"))
    return record


def writeNodeRecord(node: Node, record: object, converters: Converters = NO_CONVERTERS) -> None:
    """Serialize `record` to the node's attribute, with the current `format_version`."""
    jsonValue = to_json_value(record, converters) | {"format_version": FORMAT_VERSION}
    node.SetAttribute(RECORD_ATTRIBUTE, json.dumps(jsonValue))
