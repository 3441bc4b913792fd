"""Serialization of `measurements.json`."""

import json

from .. import NOTICE
from ..case.case import Case
from ..case.record import FORMAT_VERSION
from ..measurement.records import Measurements
from ..utils.serialization import to_json_value


def format_measurements_json(measurements: Measurements, **metadata: object) -> str:
    """Return the JSON document of `measurements`, with `metadata` as further top-level keys."""
    document = {"format_version": FORMAT_VERSION, "notice": NOTICE}
    return json.dumps(document | measurements.to_dict() | metadata, indent=2) + "\n"


def format_case_measurements_json(case: Case, mask_sha256: str | None) -> str:
    """Return the JSON document of a case's measurements, provenance and mask file checksum."""
    provenance = to_json_value(case.record.provenance)
    del provenance["automatic_mask"], provenance["automatic_lumens"]
    annotations = case.record.annotations
    provenance["tumor_at"] = [click.point_ras_mm for click in annotations.clicks]
    provenance["background_at"] = [click.point_ras_mm for click in annotations.negative_clicks]
    return format_measurements_json(
        case.measurements,
        device=provenance.pop("device"),
        source_sha256=provenance.pop("source_sha256"),
        origin=provenance,
        model=case.model,
        edited=case.edited,
        mask_sha256=mask_sha256,
    )
