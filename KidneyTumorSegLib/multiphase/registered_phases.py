"""Reading, registration and phase classification of each scan of a study."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..contrast.phase_classification import MIN_ENHANCED_HU, PhaseFeatures, compute_phase_features
from ..contrast.phases import PhaseName
from ..contrast.series_descriptions import parse_described_phase
from ..image.orientation import to_canonical
from ..image.volume import Array, LazySeries, Volume
from ..measurement.regions import ForegroundRegion
from ..terminology.labels import KIDNEY
from ..utils.errors import InputError
from .phase_records import KidneyAlignment, PhaseRecord, hash_scan_voxels


@dataclass(frozen=True, eq=False)
class RegisteredPhase:
    """A scan that is classified and registered to the segmented scan.

    Attributes:
        record: Its stored metadata.
        scan: The scan, on its own grid.
        features: The features that determined its phase.
        transforms: For each kidney, the RAS transform from the segmented scan to `scan`, or None
            if the registration failed.
    """

    record: PhaseRecord
    scan: Volume
    features: PhaseFeatures
    transforms: list[Array | None]


def create_phase_record(
    scan: Volume, entered_phases: Mapping[str, PhaseName] | None = None
) -> PhaseRecord:
    """Return the record of `scan`, without a registration, and with a phase only if entered."""
    slice_mm = round(float(scan.spacing_mm.max()), 2)
    voxel_hash = hash_scan_voxels(scan)
    phase = (entered_phases or {}).get(voxel_hash)
    return PhaseRecord(phase, scan.series, voxel_hash, slice_mm, scan.description)


def classify_registered_scan(
    scan: Volume,
    kidneys: list[ForegroundRegion],
    transforms: list[Array | None],
    record: PhaseRecord,
) -> RegisteredPhase:
    """Classify the phase of a scan, using the kidney masks of the segmented scan.

    Args:
        scan: Any scan of the study.
        kidneys: The kidneys in the segmented scan.
        transforms: For each kidney, the RAS transform to `scan`, or None.
        record: The record of `scan`. A phase that it already has is kept.

    Returns:
        The scan, with the phase set in a copy of `record`.
    """
    masks = [
        Volume(kidney.labels.array == KIDNEY, transform @ kidney.labels.affine)
        for kidney, transform in zip(kidneys, transforms, strict=True)
        if transform is not None
    ]
    features = compute_phase_features(scan, masks)
    phase = record.phase or features.classify(parse_described_phase(scan.description))
    return RegisteredPhase(replace(record, phase=phase), scan, features, transforms)


def iter_registered_phases(
    ct: Volume,
    kidneys: list[ForegroundRegion],
    other_series: Iterable[LazySeries],
    entered_phases: Mapping[str, PhaseName] | None = None,
) -> Iterator[RegisteredPhase | PhaseRecord]:
    """Read and register one series at a time, to limit memory. Duplicates are skipped.

    Args:
        ct: The segmented scan.
        kidneys: The kidneys in `ct`.
        other_series: The other series of the study.
        entered_phases: As for `analyze_phases`.

    Yields:
        A `RegisteredPhase` for each usable series, and only a record for each rejected one.
    """
    seen_hashes = {hash_scan_voxels(ct)}
    for series in other_series:
        try:
            scan = replace(series.read(), series=series.series)
        except InputError as error:
            yield PhaseRecord(None, series.series, "", 0.0, rejection_reason=error.cause)
            continue
        if (record := create_phase_record(scan, entered_phases)).voxel_hash not in seen_hashes:
            seen_hashes.add(record.voxel_hash)
            yield _register_scan(ct, kidneys, scan, record)


def _register_scan(
    ct: Volume, kidneys: list[ForegroundRegion], scan: Volume, record: PhaseRecord
) -> RegisteredPhase | PhaseRecord:
    # SimpleITK and scikit-image are slow to import, and most studies have a single phase.
    from .registration import RegistrationFailure, register_kidneys

    fixed, moving = to_canonical(ct), to_canonical(scan)
    transforms = register_kidneys(fixed, [kidney.labels for kidney in kidneys], moving)
    if isinstance(transforms, RegistrationFailure):
        return replace(record, phase=None, rejection_reason=transforms.message)
    alignments = []
    for kidney, transform in zip(kidneys, transforms, strict=True):
        center_index = tuple(fixed.ras_to_index(kidney.center_mm).round(1).tolist())
        index_transform = None
        if transform is not None:
            matrix = (np.linalg.inv(moving.affine) @ transform @ fixed.affine).round(6)
            index_transform = tuple(map(tuple, matrix.tolist()))
        alignments.append(KidneyAlignment(center_index, index_transform))
    aligned_record = replace(record, alignments=tuple(alignments))
    phase = classify_registered_scan(scan, kidneys, transforms, aligned_record)
    if phase.record.phase is None and phase.features.cortex_hu < MIN_ENHANCED_HU:
        return replace(record, rejection_reason="it is unclear whether it is contrast-enhanced")
    return phase
