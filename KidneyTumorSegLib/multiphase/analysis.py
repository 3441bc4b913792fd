"""Analysis of a whole study after its kidneys are segmented."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..contrast.phases import PhaseName
from ..image.orientation import to_canonical
from ..image.volume import LazySeries, Volume
from ..measurement.instances import KidneyInstances
from ..measurement.records import QualityWarning
from ..models.loading import Model
from ..terminology.lumens import Lumens
from .lumen_extraction import extract_lumens
from .phase_records import PhaseRecord
from .registered_phases import (
    RegisteredPhase,
    classify_registered_scan,
    create_phase_record,
    iter_registered_phases,
)

MIN_ANALYZED_KIDNEY_ML = 10


@dataclass(frozen=True, eq=False)
class MultiphaseAnalysis:
    """The result of `analyze_phases`.

    Attributes:
        phase_records: The segmented scan, then the other scans in use, then the rejected ones.
        lumens: Vessel and urinary tract masks, on the canonical grid of the segmented scan.
        scans: The scans in use, other than the segmented one.
        warnings: Warnings about vessels that were omitted.
    """

    phase_records: tuple[PhaseRecord, ...]
    lumens: Lumens
    scans: tuple[Volume, ...]
    warnings: tuple[QualityWarning, ...] = ()


def analyze_phases(
    instances: KidneyInstances,
    ct: Volume,
    other_series: Iterable[LazySeries],
    entered_phases: Mapping[str, PhaseName] | None = None,
    model: Model | None = None,
) -> MultiphaseAnalysis:
    """Register and classify each scan of a study, and segment the lumens.

    Of several scans of one phase, the one with more registered kidneys is used, or else the one
    with thinner slices.

    Args:
        instances: The kidneys in `ct`.
        ct: The segmented scan.
        other_series: The other series of the study. An unreadable one is recorded as rejected.
        entered_phases: Phases that replace the classification, by `hash_scan_voxels`.
        model: The model whose vessel network is used, if it has one.

    Returns:
        The analysis. Without a kidney of `MIN_ANALYZED_KIDNEY_ML`, it has only the record of `ct`.
    """
    kidneys = [
        region for region in instances.regions[:2] if region.parenchyma_ml >= MIN_ANALYZED_KIDNEY_ML
    ]
    ct_record = replace(create_phase_record(ct, entered_phases), is_segmented=True)
    if not kidneys:
        return MultiphaseAnalysis((ct_record,), {}, ())
    segmented = classify_registered_scan(ct, kidneys, [np.eye(4)] * len(kidneys), ct_record)
    selected, rejected = {segmented.record.phase_key: segmented}, []
    for phase in iter_registered_phases(ct, kidneys, other_series, entered_phases):
        if isinstance(phase, PhaseRecord):
            rejected.append(phase)
            continue
        previous = selected.setdefault(phase.record.phase_key, phase)
        if previous is not phase:
            worse, selected[phase.record.phase_key] = sorted(
                (phase, previous), key=_get_phase_sort_key
            )
            if worse is not segmented:
                rejected.append(
                    replace(worse.record, rejection_reason="another series shows this phase")
                )
    other_phases = [phase for phase in selected.values() if phase is not segmented]
    lumens, warnings = extract_lumens(selected, kidneys, to_canonical(ct), model)
    return MultiphaseAnalysis(
        (segmented.record, *(phase.record for phase in other_phases), *rejected),
        lumens,
        tuple(phase.scan for phase in other_phases),
        warnings,
    )


def _get_phase_sort_key(phase: RegisteredPhase) -> tuple[int, float]:
    return sum(transform is not None for transform in phase.transforms), -phase.record.slice_mm
