"""Verification that a CT is the one that a stored case was segmented or measured with."""

from ..measurement.records import Measurements
from ..multiphase.phase_records import hash_scan_voxels
from ..utils.errors import InputError
from .cached_measurements import describe_same_mask
from .case import Case
from .hashing import hash_scan


def is_recorded_scan(case: Case) -> bool:
    """Return whether `case.ct` is the recorded scan, in any file format and axis order.

    It is also true if the case has no CT, or its record identifies none.
    """
    record, scan = case.record, case.ct
    if scan is None or record.provenance.scan_sha256 is None:
        return True
    if hash_scan_voxels(scan) in (
        phase.voxel_hash for phase in record.phases if phase.is_segmented
    ):
        return True
    if record.provenance.scan_sha256 == hash_scan(scan):
        return True
    cached = record.cached_ct_measurements
    return cached is not None and _has_same_attenuation(case.size_measurements, cached)


def validate_recorded_scan(case: Case, source: object, advice: str = "give that scan") -> None:
    """Reject a CT that merely has the same grid as the recorded scan.

    Args:
        case: A stored case, with the CT that the user gave.
        source: The path or name of that CT.
        advice: The remedy, for the error message.

    Raises:
        InputError: If `is_recorded_scan` is false.
    """
    if not is_recorded_scan(case):
        cause = "is not the scan of its result, and may be another patient's or another phase"
        raise InputError(source, f"{cause}; {advice}")


def _has_same_attenuation(current: Measurements, cached: Measurements) -> bool:
    """Identify a converted or cropped copy of a scan that has no phase record."""
    current_hu, cached_hu = ([tumor.mean_hu for tumor in m.tumors] for m in (current, cached))
    return bool(current_hu) and current_hu == cached_hu and describe_same_mask(current, cached)
