"""The measurements that need a case's other contrast phases or its lumens."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..contrast.phases import PHASE_NAMES
from ..image.grid_resampling import union_masks
from ..image.volume import Array, Volume
from ..measurement.cysts import extract_cyst_masks
from ..measurement.instances import KidneyInstances
from ..measurement.missing_values import MissingReason, mark_missing
from ..measurement.records import Kidney, Measurements, Point, PossibleLesion, QualityWarning, Tumor
from ..measurement.warning_codes import NOT_ENHANCED
from ..multiphase.cyst_assessment import iter_suspicious_cysts
from ..multiphase.enhancement import (
    AttenuationMeasurement,
    LesionRoi,
    add_enhancement,
    measure_attenuation,
)
from ..multiphase.phase_records import UNCLEAR_PHASE, PhaseRecord, hash_scan_voxels
from ..multiphase.source_phases import (
    ARTERY_PHASE_KEYS,
    VEIN_PHASE_KEYS,
    explain_missing_vessels,
    select_source_phase,
)
from ..planning.nephrometry.hilar_structures import score_hilar_structures
from ..planning.resection.body_context import BodyContext, segment_body_context
from ..terminology.lumens import (
    AORTA,
    COLLECTING_SYSTEM,
    RENAL_ARTERIES,
    RENAL_VEINS,
    VENA_CAVA,
    Lumens,
    infer_lumen_name,
)
from ..utils.errors import InputError
from ..vessels.arterial_supply import ArterialSupply
from ..vessels.mip import ArteryMip, compute_artery_mip
from ..vessels.venous_drainage import VenousDrainage
from ..vessels.vessel_tree import build_vessel_tree
from .lesion_reference import LesionReference
from .record import AttenuationRecord
from .resection_planner import KidneyResectionPlanner
from .venous_measurements import add_venous_measurements

# Thicker slices can hide a small accessory renal artery.
MAX_ACCESSORY_ARTERY_SLICE_MM = 1.6


@dataclass(frozen=True, eq=False)
class MultiphaseStudy:
    """A case's scans and lumens, from which enhancement and arterial supply are derived lazily.

    Attributes:
        instances: The kidneys and tumors of the mask.
        ct: The segmented scan, if it is available.
        phase_records: The contrast phase and registration of every scan of the study.
        scans: The other phases that are loaded. Others are read from `ct.other_series` on demand.
        lumens: Binary masks of the vessels and the collecting system, by name.
        other_segments: The user's segments. Those that are named as a lumen count as part of it.
    """

    instances: KidneyInstances
    ct: Volume | None
    phase_records: tuple[PhaseRecord, ...]
    scans: tuple[Volume, ...]
    lumens: Lumens
    other_segments: Mapping[str, Volume]
    _attenuations_by_point: dict[Point, AttenuationMeasurement] = field(default_factory=dict)
    _resection_planners: dict[int, KidneyResectionPlanner] = field(default_factory=dict)

    def add_multiphase_measurements(
        self,
        measurements: Measurements,
        cached_attenuations: Sequence[AttenuationRecord],
        clamps: Sequence[LesionReference],
    ) -> Measurements:
        """Add phases, attenuation, arteries, hilar score components and the clamps' effect.

        Args:
            measurements: The measurements of `instances`.
            cached_attenuations: Used for unchanged lesions while a phase is unavailable.
            clamps: The positions of arterial clamps.

        Returns:
            The extended measurements, with any warnings about the study.
        """
        if self.phase_records:
            measurements = self._add_attenuations(measurements, cached_attenuations)
        kidneys = (
            self._add_arterial_measurements(kidney, i)
            for i, kidney in enumerate(measurements.kidneys)
        )
        measurements = replace(measurements, kidneys=tuple(kidneys))
        measurements = add_venous_measurements(
            measurements,
            self.instances,
            self._venous_drainage,
            self.arterial_supply.tree if self.arterial_supply else None,
            self.get_lumen(RENAL_VEINS),
            self.get_lumen(VENA_CAVA),
        )
        if "excretory" in self._accepted_phases:
            tumors = map(_mark_collecting_system_not_seen, measurements.tumors)
            measurements = replace(measurements, tumors=tuple(tumors))
        main_artery = self.arterial_supply.main_artery_mask if self.arterial_supply else None
        vessel_masks = [mask for mask in (main_artery, self._main_vein_mask) if mask]
        main_vessels = union_masks(vessel_masks, self.instances.labels)
        measurements = score_hilar_structures(
            measurements, self.instances, self.get_lumen(COLLECTING_SYSTEM), main_vessels
        )
        if clamps:
            try:
                points_mm = [clamp.point_ras_mm for clamp in clamps]
                ischemia = self.require_arterial_supply().measure_clamp_ischemia(
                    points_mm, measurements
                )
                measurements = replace(measurements, clamp=ischemia)
            except InputError as error:
                measurements = mark_missing(measurements, ["clamp"], error.cause)
        warnings = (*measurements.warnings, *self._iter_warnings(measurements))
        return replace(measurements, warnings=warnings)

    def get_lumen(self, name: str) -> Volume | None:
        """Return the union of a lumen and of the user's segments that are named as part of it."""
        masks = [self.lumens[name]] if name in self.lumens else []
        masks += [m for key, m in self.other_segments.items() if infer_lumen_name(key) == name]
        return union_masks(masks, self.instances.labels)

    @cached_property
    def arterial_supply(self) -> ArterialSupply | None:
        """The arterial tree and its territories; None without renal arteries and an aorta."""
        arteries, aorta = self.get_lumen(RENAL_ARTERIES), self.get_lumen(AORTA)
        tree = build_vessel_tree(arteries, aorta) if arteries and aorta else None
        slice_mm = self._get_source_slice_mm(ARTERY_PHASE_KEYS)
        return ArterialSupply(self.instances, tree, slice_mm) if tree else None

    def require_arterial_supply(self) -> ArterialSupply:
        """Return `arterial_supply`, or raise an InputError that says why there is none."""
        if self.arterial_supply is None:
            reason = self._explain_missing_arteries()
            raise InputError("the clamp", f"there are no arteries: {reason}")
        return self.arterial_supply

    def get_resection_planner(self, kidney_index: int) -> KidneyResectionPlanner:
        """Return the cached planner of a kidney that has a tumor."""
        if kidney_index not in self._resection_planners:
            supply = self.arterial_supply
            self._resection_planners[kidney_index] = KidneyResectionPlanner(
                self.instances,
                kidney_index,
                self.get_lumen,
                supply.get_perfusion_model(kidney_index)
                if supply
                else self._explain_missing_arteries(),
                are_calyces_visible="excretory" in self._accepted_phases or not self.phase_records,
            )
        return self._resection_planners[kidney_index]

    @cached_property
    def body_context(self) -> BodyContext | None:
        """The ribs, spine and skin; None without the CT or a kidney."""
        return segment_body_context(self.instances, self.lumens.values())

    def find_phase_record(self, scan: Volume) -> PhaseRecord | None:
        """Return the record of the phase that has the voxels of `scan`."""
        voxel_hash = hash_scan_voxels(scan)
        return next(
            (record for record in self.phase_records if record.voxel_hash == voxel_hash), None
        )

    def get_transform_to_ct(self, scan: Volume, point_ras_mm: Point) -> Array | None:
        """Return the 4 x 4 RAS transform from a phase to the CT, for the kidney nearest a point."""
        record, ct = self.find_phase_record(scan), self._reference_ct
        transform = record.get_transform(ct, scan, point_ras_mm) if record and ct else None
        return None if transform is None else np.linalg.inv(transform)

    def get_other_phases(self) -> dict[str, Volume]:
        """Return the accepted, available scans other than the segmented one, by phase name."""
        return {
            phase: scan
            for phase, record in self._accepted_phases.items()
            if not record.is_segmented and (scan := self._get_scan_for_phase_record(record))
        }

    def get_registered_phases(self, point_ras_mm: Point) -> dict[str, Volume]:
        """Return each phase registered to the kidney nearest the point; empty if single-phase."""
        scans = {
            phase: scan
            for phase, record in self._accepted_phases.items()
            if isinstance(scan := self._get_registered_scan(record, point_ras_mm), Volume)
        }
        return scans if len(scans) > 1 else {}

    def compute_artery_mip(self) -> ArteryMip | None:
        """Compute a maximum intensity projection; None without arteries or the arterial phase."""
        record, aorta = self._accepted_phases.get("arterial"), self.get_lumen(AORTA)
        if not (
            record and aorta and self.arterial_supply and self._get_scan_for_phase_record(record)
        ):
            return None

        def get_scan_at(point_ras_mm: Point) -> Volume | None:
            scan = self._get_registered_scan(record, point_ras_mm)
            return scan if isinstance(scan, Volume) else None

        kidneys = [region.labels for region in self.instances.regions[:2]]
        tree = self.arterial_supply.tree
        origins_mm = [tuple(tree.centerlines.points_mm[origin]) for origin in tree.origins]
        return compute_artery_mip(get_scan_at, kidneys, aorta, tree.mask, origins_mm)

    def measure_attenuations(
        self, measurements: Measurements, cached: Sequence[AttenuationRecord]
    ) -> tuple[AttenuationRecord, ...]:
        """Measure each tumor, cyst and possible lesion in every phase, in that order.

        Without phase analysis only the cysts are measured, in the CT.
        """
        if not self.phase_records:
            return self._measure_cysts_in_ct(measurements, cached)
        lesions = self._iter_lesion_masks(measurements)
        return tuple(
            AttenuationRecord(reference, self._measure_lesion_attenuation(reference, mask, cached))
            for reference, mask in lesions
        )

    def find_suspicious_cysts(
        self, measurements: Measurements, cached: Sequence[AttenuationRecord]
    ) -> list[PossibleLesion]:
        """Return each cyst that is not established as benign, as a possible lesion."""
        records = self.measure_attenuations(measurements, cached)
        start = len(measurements.tumors) if self.phase_records else 0
        attenuations = [record.attenuation for record in records[start:]]
        return list(iter_suspicious_cysts(measurements.cysts, attenuations))

    def _measure_cysts_in_ct(
        self, measurements: Measurements, cached: Sequence[AttenuationRecord]
    ) -> tuple[AttenuationRecord, ...]:
        phase = "unenhanced" if measurements.has_warning(NOT_ENHANCED) else UNCLEAR_PHASE
        records = []
        for reference, mask in self._iter_cyst_masks(measurements):
            point_mm, known = reference.point_ras_mm, self._attenuations_by_point
            if self.ct and point_mm not in known:
                scans = {phase: (self.ct, round(float(self.ct.spacing_mm.max()), 2))}
                known[point_mm] = measure_attenuation(LesionRoi.from_mask(mask), scans, phase, True)
            stored = (item.attenuation for item in cached if item.matches_lesion(reference))
            attenuation = known.get(point_mm) or next(stored, AttenuationMeasurement({}, {}))
            records.append(AttenuationRecord(reference, attenuation))
        return tuple(records)

    def _iter_cyst_masks(
        self, measurements: Measurements
    ) -> Iterator[tuple[LesionReference, Volume]]:
        for cyst, mask in zip(measurements.cysts, self._cyst_masks, strict=False):
            yield LesionReference(cyst.point_ras_mm, cyst.axial_long_axis_mm, cyst.volume_ml), mask

    def _iter_lesion_masks(
        self, measurements: Measurements
    ) -> Iterator[tuple[LesionReference, Volume | None]]:
        for tumor, instance in zip(measurements.tumors, self.instances.tumors, strict=True):
            yield LesionReference.from_finding(tumor), instance.component.mask
        yield from self._iter_cyst_masks(measurements)
        for lesion in measurements.possible_lesions:
            yield LesionReference.from_finding(lesion), None

    @cached_property
    def _cyst_masks(self) -> list[Volume]:
        return extract_cyst_masks(self.instances)

    def _add_attenuations(
        self, measurements: Measurements, cached: Sequence[AttenuationRecord]
    ) -> Measurements:
        values = (item.attenuation for item in self.measure_attenuations(measurements, cached))
        return replace(
            measurements,
            phases=tuple(record.to_phase_info() for record in self.phase_records),
            tumors=tuple(add_enhancement(tumor, next(values)) for tumor in measurements.tumors),
            cysts=tuple(add_enhancement(cyst, next(values)) for cyst in measurements.cysts),
            possible_lesions=tuple(
                add_enhancement(lesion, next(values)) for lesion in measurements.possible_lesions
            ),
        )

    def _measure_lesion_attenuation(
        self, reference: LesionReference, mask: Volume | None, cached: Sequence[AttenuationRecord]
    ) -> AttenuationMeasurement:
        if not all(map(self._get_scan_for_phase_record, self._accepted_phases.values())):
            for item in cached:
                if item.matches_lesion(reference):
                    return item.attenuation
        point_mm, size_mm = reference.point_ras_mm, reference.axial_long_axis_mm
        if point_mm not in self._attenuations_by_point:
            roi = LesionRoi.from_mask(mask) if mask else LesionRoi.from_point(point_mm, size_mm)
            scans = {
                phase: (self._get_registered_scan(record, point_mm), record.slice_mm)
                for phase, record in self._accepted_phases.items()
            }
            segmented = next(
                (item.phase_key for item in self.phase_records if item.is_segmented), None
            )
            is_cyst = any(mask is item for item in self._cyst_masks)
            self._attenuations_by_point[point_mm] = measure_attenuation(
                roi, scans, segmented, is_cyst
            )
        return self._attenuations_by_point[point_mm]

    @cached_property
    def _accepted_phases(self) -> dict[str, PhaseRecord]:
        """The records of the scans that were not rejected, in acquisition order."""
        records = sorted(
            (record for record in self.phase_records if not record.rejection_reason),
            key=lambda item: (
                PHASE_NAMES.index(item.phase or "nephrographic"),
                not item.is_segmented,
            ),
        )
        return {record.phase_key: record for record in records}

    @cached_property
    def _reference_ct(self) -> Volume | None:
        """The CT, if it is still the scan that the other phases were registered to."""
        record = self.ct and self.find_phase_record(self.ct)
        return self.ct if record and record.is_segmented else None

    @cached_property
    def _scans_by_hash(self) -> dict[str, Volume]:
        scans = {hash_scan_voxels(scan): scan for scan in self.scans}
        missing_series = {
            record.series
            for record in self._accepted_phases.values()
            if not record.is_segmented and record.voxel_hash not in scans
        }
        for lazy_series in self.ct.other_series if self.ct else ():
            if lazy_series.series in missing_series:
                with suppress(InputError):
                    scan = lazy_series.read()
                    scans[hash_scan_voxels(scan)] = scan
        return scans

    def _get_scan_for_phase_record(self, record: PhaseRecord) -> Volume | None:
        if self._reference_ct is None:
            return None
        return self.ct if record.is_segmented else self._scans_by_hash.get(record.voxel_hash)

    def _get_registered_scan(self, record: PhaseRecord, point_ras_mm: Point) -> Volume | str:
        """Return the phase registered to the kidney nearest the point, or the reason why not."""
        phase = record.phase_key
        if self.ct is None or (scan := self._get_scan_for_phase_record(record)) is None:
            return f"the {phase} phase is not available, and the segmentation is new or has changed"
        if (transform := record.get_transform(self.ct, scan, point_ras_mm)) is None:
            return f"this kidney could not be registered in the {phase} phase"
        return Volume(scan.array, np.linalg.inv(transform) @ scan.affine)

    def _add_arterial_measurements(self, kidney: Kidney, kidney_index: int) -> Kidney:
        if self.arterial_supply:
            return self.arterial_supply.add_artery_measurements(kidney, kidney_index)
        return mark_missing(kidney, ["arteries", "territories"], self._explain_missing_arteries())

    def _explain_missing_arteries(self) -> str:
        if self.get_lumen(RENAL_ARTERIES) and not self.get_lumen(AORTA):
            return "the arteries have no aorta to start from"
        record = select_source_phase(self.phase_records, ARTERY_PHASE_KEYS)
        if not self.phase_records or (record and record.phase != "arterial" and not self.lumens):
            return MissingReason.NO_ARTERIAL_PHASE
        return explain_missing_vessels(self.phase_records, ARTERY_PHASE_KEYS)

    def _get_source_slice_mm(self, phase_keys: tuple[str, ...]) -> float:
        record = select_source_phase(self.phase_records, phase_keys)
        return record.slice_mm if record else 0.0

    @cached_property
    def _venous_drainage(self) -> VenousDrainage | str:
        """The analysis of the renal veins, or the reason that there is none."""
        veins, vena_cava = self.get_lumen(RENAL_VEINS), self.get_lumen(VENA_CAVA)
        if veins is None:
            return explain_missing_vessels(self.phase_records, VEIN_PHASE_KEYS)
        if vena_cava is None:
            return "the veins have no vena cava to end at"
        slice_mm = self._get_source_slice_mm(VEIN_PHASE_KEYS)
        return VenousDrainage(self.instances, veins, vena_cava, self.get_lumen(AORTA), slice_mm)

    @property
    def _main_vein_mask(self) -> Volume | None:
        drainage = self._venous_drainage
        return self.get_lumen(RENAL_VEINS) if isinstance(drainage, str) else drainage.main_vein_mask

    def _iter_warnings(self, measurements: Measurements) -> Iterator[QualityWarning]:
        for record in self.phase_records:
            name = f"Series {record.series}" if record.series else "A phase"
            if record.rejection_reason and record.phase is None:
                yield QualityWarning(
                    "phase_refused", f"{name} is not used: {record.rejection_reason}."
                )
            elif not record.rejection_reason and not all(
                item.to_voxel for item in record.alignments
            ):
                yield QualityWarning(
                    "kidney_not_registered",
                    f"One kidney could not be registered in the {record.phase_key} phase, which is"
                    " not used for it.",
                )
        source = select_source_phase(self.phase_records, ARTERY_PHASE_KEYS)
        slice_mm = source.slice_mm if source else 0.0
        has_artery_count = any(kidney.arteries for kidney in measurements.kidneys)
        if has_artery_count and source and source.phase != "arterial":
            yield QualityWarning(
                "no_arterial_phase",
                "The arteries were not segmented in an arterial phase: there may be more arteries"
                " and branches than were seen.",
            )
        elif has_artery_count and slice_mm > MAX_ACCESSORY_ARTERY_SLICE_MM:
            yield QualityWarning(
                "arterial_slices_thick",
                f"Slices of {slice_mm:g} mm are too thick to show a small accessory artery: there"
                " may be more arteries than were seen.",
            )


def _mark_collecting_system_not_seen(tumor: Tumor) -> Tumor:
    """Set the reason that remains unless a collecting system is found in the tumor's kidney."""
    reason = "the excretory phase shows none in this kidney, or the tumor is truncated"
    return mark_missing(tumor, ["collecting_system_distance_mm"], reason)
