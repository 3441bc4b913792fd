"""Migration of a segmentation node's stored record from format version 1."""

from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from KidneyTumorSegLib.case.lesion_reference import LesionReference
from KidneyTumorSegLib.case.record import (
    CaseRecord,
    MergeBase,
    PossibleLesionRecord,
    Provenance,
    SegmentationAnnotations,
    TumorReviewFlag,
)
from KidneyTumorSegLib.case.user_inputs import ScoreOverride, UserInputs
from KidneyTumorSegLib.measurement.laterality import ORIENTATION_CONTRADICTED
from KidneyTumorSegLib.measurement.records import Measurements, QualityWarning
from KidneyTumorSegLib.utils.serialization import from_json_value

from ..NodeTypes import VolumeNode
from .VoxelAnchors import VoxelAnchor


def migrateVersion1Record(
    attribute: dict[str, Any], volume: VolumeNode | None
) -> tuple[CaseRecord, MergeBase | None]:
    """Convert a version 1 node attribute to the current records.

    Args:
        attribute: The parsed JSON of the attribute.
        volume: The node's CT, which resolves the voxel anchors.

    Returns:
        The case record, and the merge base if the node was loaded from a result directory.
    """
    annotations = SegmentationAnnotations(
        tuple(
            PossibleLesionRecord(reference)
            for reference, _finding in _readStoredFindingReferences(
                attribute, "possible_lesions", volume
            )
        ),
        tuple(
            TumorReviewFlag(reference, finding["check_outline"])
            for reference, finding in _readStoredFindingReferences(attribute, "outlines", volume)
            if finding["check_outline"] is not None
        ),
        warnings=tuple(
            from_json_value(QualityWarning, warning) for warning in attribute.get("warnings", [])
        ),
    )
    overrides = tuple(
        ScoreOverride(reference, component, value)
        for reference, finding in _readStoredFindingReferences(attribute, "overrules", volume)
        for component, value in finding["values"].items()
    )
    # An empty hash matches no mask, so an edited segmentation remains marked as edited.
    hashByEdited = {None: None, True: "", False: attribute.get("fingerprint")}
    provenance = Provenance(
        model=attribute.get("model"),
        device=attribute.get("device"),
        automatic_mask_hash=hashByEdited[attribute.get("edited")],
    )
    cachedMeasurements = None
    if attribute.get("sides_withheld"):
        message = _("Laterality is not assessable: the CT's anatomy contradicted its orientation.")
        warning = QualityWarning(ORIENTATION_CONTRADICTED, message)
        cachedMeasurements = Measurements(warnings=(warning,))
    userInputs = UserInputs(egfr=attribute.get("egfr"), overrides=overrides)
    record = CaseRecord(provenance, annotations, userInputs, cachedMeasurements)
    if directory := attribute.get("result_folder"):
        return record, MergeBase(Path(directory).resolve(), attribute["fingerprint"], UserInputs())
    return record, None


def _readStoredFindingReferences(
    attribute: dict[str, Any], key: str, volume: VolumeNode | None
) -> list[tuple[LesionReference, dict[str, Any]]]:
    """Return each finding listed under `key` with its reference in world coordinates."""
    findings = []
    for item in attribute.get(key, []):
        anchor = from_json_value(VoxelAnchor, item | {"pin": item["finding"]})
        findings.append((anchor.resolveReference(volume), item["finding"]))
    return findings
