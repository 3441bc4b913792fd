"""The choice of the contrast phase from which each lumen is segmented."""

from collections.abc import Iterable

from .phase_records import UNCLEAR_PHASE, PhaseRecord

# Phase keys, from the one that shows the structure best. An unenhanced scan shows none reliably.
ARTERY_PHASE_KEYS = ("arterial", UNCLEAR_PHASE, "nephrographic", "excretory")
VEIN_PHASE_KEYS = ("nephrographic", UNCLEAR_PHASE, "arterial", "excretory")
MAX_VESSEL_SLICE_MM = 6.5


def select_source_phase(
    records: Iterable[PhaseRecord], phase_keys: tuple[str, ...]
) -> PhaseRecord | None:
    """Select the phase for one kind of vessel.

    Args:
        records: The scans of a study.
        phase_keys: The usable phases, in order of preference.

    Returns:
        The first usable phase among those with the fewest unregistered kidneys, or None.
    """
    usable = [
        record
        for record in records
        if not record.rejection_reason
        and record.phase_key in phase_keys
        and record.slice_mm <= MAX_VESSEL_SLICE_MM
    ]

    def get_phase_record_sort_key(record: PhaseRecord) -> tuple[int, int]:
        unregistered_count = sum(not alignment.to_voxel for alignment in record.alignments)
        return unregistered_count, phase_keys.index(record.phase_key)

    return min(usable, key=get_phase_record_sort_key, default=None)


def explain_missing_vessels(records: Iterable[PhaseRecord], phase_keys: tuple[str, ...]) -> str:
    """Return why a study has no vessels of the kind that `phase_keys` show."""
    accepted = [record for record in records if not record.rejection_reason]
    if not accepted:
        return "the vessels were not segmented"
    if record := select_source_phase(accepted, phase_keys):
        return f"none was found in slices of {record.slice_mm:g} mm"
    if slices_mm := [record.slice_mm for record in accepted if record.phase_key in phase_keys]:
        return f"slices of {min(slices_mm):g} mm are too thick to show the vessels"
    return "there is no contrast-enhanced phase"
