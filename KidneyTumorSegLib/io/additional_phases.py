"""Attachment of separately supplied contrast phases to a scan."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ..image.volume import LazySeries, Volume
from ..utils.errors import InputError
from .readers import PathSource, read_scan


def attach_phases(scan: Volume, phases: Sequence[PathSource | Volume]) -> Volume:
    """Return `scan` with `phases` appended to its `other_series`.

    Args:
        scan: The scan to segment.
        phases: Other phases of the same study. A DICOM directory contributes all of its series.

    Raises:
        InputError: A phase cannot be read.
    """
    other_series = list(scan.other_series)
    for phase in map(read_scan, phases):
        for other in (LazySeries(phase.series, partial(replace, phase)), *phase.other_series):
            other_series.append(LazySeries(other.series, partial(_read_if_same_study, other, scan)))
    return replace(scan, other_series=tuple(other_series)) if phases else scan


def _read_if_same_study(series: LazySeries, scan: Volume) -> Volume:
    phase = series.read()
    if scan.study_hash and phase.study_hash and scan.study_hash != phase.study_hash:
        raise InputError("the phase", "its headers are those of another study or patient")
    return phase
