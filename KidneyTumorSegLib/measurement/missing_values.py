"""Reasons why a measurement is not assessable, and their entry in a record's `withheld` field.

Functions pass reasons as `MissingReason` members. A record stores only the display text, which no
code reads back: results saved by earlier releases have other wording.
"""

from collections.abc import Iterable
from dataclasses import Field, replace
from enum import StrEnum
from typing import Any, ClassVar, Protocol


class MissingReason(StrEnum):
    """Why a measurement is not assessable. The value is the text shown to clinicians."""

    NO_CT = "no CT was provided"
    NOT_ENHANCED = "kidney segmentation is unreliable on unenhanced CT"
    NO_PHASE_ANALYSIS = "contrast phases were not analyzed"
    NO_ARTERIAL_PHASE = "no arterial phase was found"
    NO_EXCRETORY_PHASE = "no excretory phase was found"

    KIDNEY_TRUNCATED = "the kidney extends beyond the scan"
    EITHER_KIDNEY_TRUNCATED = "a kidney extends beyond the scan"
    KIDNEYS_FUSED = "the kidneys are fused or joined by a mass"
    SOLITARY_KIDNEY = "only one kidney was found"
    TOO_LITTLE_PARENCHYMA = "too little parenchyma was segmented"
    NO_SINUS = "no renal sinus was found"
    NO_LONG_AXIS = "the kidney has no distinct long axis"
    NO_HILUM_DIRECTION = "the direction of the hilum is indeterminate"
    KIDNEY_MALROTATED = "the kidney is malrotated: neither surface faces anteriorly"
    POSTERIOR_CAPSULE_COVERED = "a mass covers the posterior renal capsule at the hilum"
    BODY_WALL_NOT_IMAGED = "the scan does not include the posterior body wall"

    NO_TUMOR = "no tumor was found"
    BILATERAL_TUMORS = "both kidneys have a tumor"
    TUMOR_TRUNCATED = "the tumor extends beyond the scan"
    TUMOR_DETACHED = "no kidney parenchyma is segmented beside the tumor"
    ANY_TUMOR_DETACHED = "no kidney parenchyma is segmented beside a tumor"
    TUMOR_ON_MINOR_COMPONENT = "the tumor is not in contact with the main part of its kidney"

    EGFR_NOT_GIVEN = "no eGFR was entered"
    NO_RESECTION = "the resection was not simulated"
    NOT_MEASURED_BY_RELEASE = "an earlier release did not measure it: measure again with the CT"
    NEEDS_USER_INPUT = "for the surgeon to enter"


class RecordWithReasons(Protocol):
    """A dataclass whose `withheld` maps the name of each missing field to the reason."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    def withheld(self) -> dict[str, str]: ...


def mark_missing[R: RecordWithReasons](record: R, field_names: Iterable[str], reason: str) -> R:
    """Record why fields have no value.

    Args:
        record: The record to copy.
        field_names: Names of the missing fields. Their values are not modified.
        reason: A `MissingReason`, or display text that contains case-specific values.

    Returns:
        A copy of `record` with `reason` under each name in `withheld`.
    """
    return replace(record, withheld=record.withheld | dict.fromkeys(field_names, str(reason)))


def clear_missing[R: RecordWithReasons](record: R, field_names: Iterable[str]) -> R:
    """Return a copy of `record` without the `withheld` entries for `field_names`."""
    cleared = set(field_names)
    withheld = {name: text for name, text in record.withheld.items() if name not in cleared}
    return replace(record, withheld=withheld)
