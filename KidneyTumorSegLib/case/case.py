"""One patient's mask, CT and record, and the measurements that are derived from them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..image.volume import Volume
from ..measurement.instances import KidneyInstances, find_instances
from ..measurement.measure import measure_instances
from ..measurement.records import Measurements, Point, PossibleLesion, QualityWarning, Side
from ..planning.assembly import assemble_measurements
from ..planning.distances import TumorDistances, measure_tumor_distances
from ..planning.margin import DEFAULT_MARGIN_MM, Resection, simulate_resection
from ..planning.nephrometry.scores import ScoreOverrides, validate_component_value
from ..terminology.lumens import Lumens
from ..utils.errors import InputError
from ..vessels.arterial_supply import ClampResult
from ..vessels.mip import ArteryMip
from .annotations import (
    apply_review_flags,
    apply_score_overrides,
    get_review_flags,
    select_possible_lesions,
)
from .cached_measurements import describe_same_mask, merge_cached_measurements
from .entered_side import apply_entered_side
from .hashing import hash_lumens, hash_mask, hash_scan
from .lesion_reference import LesionReference
from .record import CaseRecord, MergeBase
from .structures import Structure, build_stray_mark_structures, build_structures
from .study import MultiphaseStudy
from .surgical_planning import SurgicalPlanning
from .user_inputs import ScoreOverride, UserInputs


@dataclass(frozen=True, eq=False)
class Case(SurgicalPlanning):
    """An immutable case. It stores what cannot be derived, and derives the rest lazily.

    Args:
        mask: The label map: 1 kidney, 2 tumor, 3 cyst.
        planned: The output of `plan` for this mask and CT, as an alternative to `record`. The case
            takes its margin, eGFR, overrides and distances, and measures everything else itself.
        ct: The CT on the mask's grid, if it is available.
        record: Provenance, annotations and user inputs.
        other_segments: Named binary masks, such as the aorta, to which distances are measured.
        merge_base: The state of the result directory that the case was loaded from.
        lumens: Binary masks of the vessels and the collecting system, by name.
        phase_scans: The study's other contrast phases.

    Raises:
        InputError: If `planned` is of another mask.
    """

    mask: Volume
    planned: InitVar[Measurements | None] = None
    ct: Volume | None = None
    record: CaseRecord = field(default_factory=CaseRecord)
    other_segments: Mapping[str, Volume] = field(default_factory=dict)
    merge_base: MergeBase | None = None
    lumens: Lumens = field(default_factory=dict)
    phase_scans: tuple[Volume, ...] = ()
    # The distances in `planned`, which cannot be derived without the segments that `plan` had.
    _planned_distances: TumorDistances | None = field(default=None, init=False, repr=False)
    _tumor_indices: dict[LesionReference, int | None] = field(
        default_factory=dict, init=False, repr=False
    )

    def __post_init__(self, planned: Measurements | None) -> None:
        if planned is None:
            return
        if not describe_same_mask(planned, self.size_measurements):
            raise InputError("the measurements", "are not those of this mask and CT: measure again")
        record = replace(CaseRecord.from_measurements(planned), provenance=self.record.provenance)
        object.__setattr__(self, "record", record)
        object.__setattr__(self, "_planned_distances", [t.distances for t in planned.tumors])

    @cached_property
    def instances(self) -> KidneyInstances:
        """The kidneys and tumors of the mask, as connected components."""
        return find_instances(replace(self.mask, read_warnings=()), self.ct)

    @cached_property
    def mask_hash(self) -> str:
        return hash_mask(self.mask)

    @cached_property
    def size_measurements(self) -> Measurements:
        """Laterality and sizes, from the mask and the CT alone."""
        return measure_instances(self.instances)

    @cached_property
    def nephrometry_measurements(self) -> Measurements:
        """`size_measurements` with nephrometry scores, which need packages that Slicer lacks."""
        from ..planning.plan import add_nephrometry

        return add_nephrometry(self.instances, self.size_measurements)

    @cached_property
    def annotated_measurements(self) -> Measurements:
        """`size_measurements` with the record's possible lesions, review flags and warnings."""
        return self._merge_record_into_measurements(self.size_measurements)

    @cached_property
    def study_measurements(self) -> Measurements:
        """`annotated_measurements` with enhancement, arteries and perfusion territories."""
        return self._add_study_measurements(self.annotated_measurements)

    @cached_property
    def measurements(self) -> Measurements:
        """All measurements, with the user's inputs applied."""
        distances = self._planned_distances
        if self.other_segments:
            distances = measure_tumor_distances(self.instances, self.other_segments)
        resection = simulate_resection(self.instances, self.margin_mm)
        return self.assemble_measurements(self.nephrometry_measurements, resection, distances)

    def assemble_measurements(
        self,
        nephrometry: Measurements | None,
        resection: Resection | None,
        distances: TumorDistances | None,
    ) -> Measurements:
        """Combine the slow parts of the measurements with the record and the study.

        This is the only route to complete measurements. The Slicer panel computes the parts
        asynchronously, and passes None for those that are not ready, which omits their fields.

        Args:
            nephrometry: The value of `nephrometry_measurements`.
            resection: The simulated resection at the case's margin.
            distances: Each tumor's distances to other segments.

        Returns:
            The measurements, with the user's inputs applied.
        """
        inputs = self.user_inputs
        measurements = self._merge_record_into_measurements(nephrometry or self.size_measurements)
        measurements = assemble_measurements(
            measurements, resection, distances, inputs.egfr, inputs.egfr_is_lower_bound
        )
        measurements = self._add_study_measurements(measurements)
        if resection:
            measurements = self._add_surgical_plans(measurements)
        return apply_score_overrides(measurements, inputs.overrides, self.find_tumor_index)

    @cached_property
    def study(self) -> MultiphaseStudy:
        scans, phases, segments = self.phase_scans, self.record.phases, self.other_segments
        return MultiphaseStudy(self.instances, self.ct, phases, scans, self.lumens, segments)

    @cached_property
    def territory_segments(self) -> dict[str, Volume]:
        """The binary mask of each arterial branch's perfusion territory, by segment name."""
        supply = self.study.arterial_supply
        return dict(supply.iter_territory_segments(self.annotated_measurements)) if supply else {}

    def clamp(self, points_ras_mm: Sequence[Point]) -> ClampResult:
        """Estimate the ischemic territory of arterial clamps, without storing them.

        Raises:
            InputError: If the case has no arteries, or a point is not on a renal artery.
        """
        supply = self.study.require_arterial_supply()
        return supply.simulate_clamp(points_ras_mm, self.annotated_measurements)

    def get_registered_phases(self, point_ras_mm: Point) -> dict[str, Volume]:
        """Return each phase registered to the kidney nearest the point; empty if single-phase."""
        return self.study.get_registered_phases(point_ras_mm)

    def compute_artery_mip(self) -> ArteryMip | None:
        """Compute a maximum intensity projection of the renal arteries, if there are any."""
        return self.study.compute_artery_mip()

    @property
    def lumens_edited(self) -> bool:
        """Whether the case has lumens that differ from the automatically segmented ones."""
        automatic_hash = self.record.provenance.automatic_lumens_hash
        return bool(self.lumens) and automatic_hash != hash_lumens(self.lumens)

    @property
    def user_inputs(self) -> UserInputs:
        return self.record.user_inputs

    @property
    def margin_mm(self) -> float:
        margin_mm = self.user_inputs.margin_mm
        return DEFAULT_MARGIN_MM if margin_mm is None else margin_mm

    @property
    def model(self) -> str | None:
        return self.record.provenance.model

    @property
    def edited(self) -> bool | None:
        """Whether the mask differs from the model's output; None if that is unknown."""
        automatic_hash = self.record.provenance.automatic_mask_hash
        return None if automatic_hash is None else automatic_hash != self.mask_hash

    @property
    def report_tumor_number(self) -> int:
        """The 1-based number of the tumor in the report: the selected one, or the largest."""
        reference = self.user_inputs.report_tumor
        return 1 + ((reference and self.find_tumor_index(reference)) or 0)

    @property
    def dismissed_lesions(self) -> list[PossibleLesion]:
        measurements = self.annotated_measurements
        lesions = self._build_possible_lesions(measurements, dismissed=True)
        return lesions + self._select_suspicious_cysts(measurements, dismissed=True)

    @property
    def persistent_warnings(self) -> tuple[QualityWarning, ...]:
        """The warnings from reading and segmenting the CT, which no edit removes."""
        recorded = self.record.annotations.warnings
        recorded_codes = {warning.code for warning in recorded}
        from_reader = [QualityWarning(*pair) for pair in self.ct.read_warnings] if self.ct else []
        return (*recorded, *(item for item in from_reader if item.code not in recorded_codes))

    @cached_property
    def structures(self) -> list[Structure]:
        """Each kidney, each tumor and the cysts."""
        return build_structures(self.instances, self.annotated_measurements)

    @cached_property
    def segments(self) -> list[Structure]:
        """`structures` followed by the stray marks, which together cover every labeled voxel."""
        return self.structures + build_stray_mark_structures(self.instances)

    def build_segment_label_map(self) -> Volume:
        """Build a canonical label map whose values are the 1-based indices of `segments`."""
        labels = self.instances.labels
        array = np.zeros(labels.array.shape, np.min_scalar_type(len(self.segments)))
        for number, structure in enumerate(self.segments, start=1):
            array[structure.box][structure.mask.array] = number
        return labels.with_array(array)

    def get_side_at(
        self, point_ras_mm: Point, measurements: Measurements | None = None
    ) -> Side | None:
        """Return the patient's side at a point; None if no kidney has a known side."""
        kidneys = (measurements or self.annotated_measurements).kidneys
        has_laterality = any(kidney.side for kidney in kidneys)
        side = self.instances.midline.get_side(point_ras_mm[0]) if has_laterality else None
        entry = self.user_inputs.entered_side
        return side or (entry.get_side_at(point_ras_mm[0], self.instances) if entry else None)

    def find_tumor_index(self, reference: LesionReference) -> int | None:
        """Return the index of the referenced tumor in the measurements; None if it was erased."""
        if reference not in self._tumor_indices:
            index = reference.find_tumor_index(self.instances, self.size_measurements)
            self._tumor_indices[reference] = index
        return self._tumor_indices[reference]

    def get_tumor_reference(self, tumor_number: int) -> LesionReference:
        """Return a reference to the tumor with this 1-based number, or raise InputError."""
        if not 1 <= tumor_number <= len(self.size_measurements.tumors):
            raise InputError("the mask", f"has no tumor {tumor_number}")
        return LesionReference.from_finding(self.size_measurements.tumors[tumor_number - 1])

    def find_clicked_tumor_reference(self, tumor_index: int) -> LesionReference | None:
        """Return the reference that a click recorded for a tumor; None if none, or undone."""
        click_count = sum(
            self.find_tumor_index(LesionReference.from_click(click.point_ras_mm)) == tumor_index
            for click in self.record.annotations.clicks
        )
        # Each click appended one review flag, after any from automatic segmentation.
        flags = get_review_flags(self.record, tumor_index, self.find_tumor_index)
        references, tumor = [f.reference for f in flags], self.size_measurements.tumors[tumor_index]
        current = next((item for item in references if item.matches_lesion_volume(tumor)), None)
        return next((item for item in references[:click_count] if current in (None, item)), None)

    def with_record(self, record: CaseRecord, merge_base: MergeBase | None = None) -> Self:
        """Return a copy with another record or merge base, without measuring the mask again."""
        old, still_valid = self.record, []
        if record.phases == old.phases:
            still_valid.append("study")
            if (record.annotations, record.user_inputs) == (old.annotations, old.user_inputs) and (
                self.ct or record.cached_ct_measurements == old.cached_ct_measurements
            ):
                still_valid += ["annotated_measurements", "measurements"]
        case = replace(self, record=record, merge_base=merge_base or self.merge_base)
        return self._copy_valid_cached_attributes(case, *still_valid)

    def with_mask_warnings(self, warnings: Iterable[QualityWarning]) -> Self:
        """Return a copy with these warnings about the file or node that the mask was read from."""
        pairs = tuple((warning.code, warning.message) for warning in warnings)
        return self._copy_valid_cached_attributes(
            replace(self, mask=replace(self.mask, read_warnings=pairs))
        )

    def with_lumens(self, lumens: Lumens, phase_scans: tuple[Volume, ...] | None = None) -> Self:
        """Return a copy with other lumens and, unless None, other phase scans."""
        scans = self.phase_scans if phase_scans is None else phase_scans
        return self._copy_valid_cached_attributes(replace(self, lumens=lumens, phase_scans=scans))

    def with_cached_ct_measurements(self) -> Self:
        """Return a copy whose record holds what is needed to measure it later without the CT."""
        if self.ct is None:
            return self
        provenance = self.record.provenance
        record = replace(
            self.record,
            provenance=replace(
                provenance,
                scan_sha256=provenance.scan_sha256 or hash_scan(self.ct),
                series=provenance.series or self.ct.series,
            ),
            annotations=replace(self.record.annotations, warnings=self.persistent_warnings),
            cached_ct_measurements=self.nephrometry_measurements,
            cached_attenuations=self.study.measure_attenuations(
                self.annotated_measurements, self.record.cached_attenuations
            ),
        )
        return self.with_record(record)

    def with_provenance(self, **changes: str | None) -> Self:
        """Return a copy with these fields of its `Provenance` replaced."""
        provenance = replace(self.record.provenance, **changes)  # type: ignore[arg-type]
        return self.with_record(replace(self.record, provenance=provenance))

    def with_user_inputs(self, user_inputs: UserInputs) -> Self:
        """Return a copy with all user inputs replaced."""
        return self.with_record(replace(self.record, user_inputs=user_inputs))

    def entering(
        self,
        margin_mm: float | None = None,
        egfr: float | str | None = None,
        overrules: ScoreOverrides | None = None,
        patient: str | None = None,
        report_tumor: int | None = None,
    ) -> Self:
        """Return a copy with these user inputs. An argument that is None leaves its input as is.

        Args:
            margin_mm: The resection margin.
            egfr: The preoperative eGFR, in mL/min/1.73 m2, or a lower bound such as ">=90".
            overrules: Nephrometry overrides by tumor number and component; None removes one.
            patient: Identifying text for the report; an empty string removes it.
            report_tumor: The 1-based number of the tumor that the report shows.

        Raises:
            InputError: If a value is out of range, or there is no tumor with a given number.
        """
        inputs = self.user_inputs.with_three_way_merge(UserInputs(), UserInputs(margin_mm))
        if egfr is not None:
            inputs = inputs.with_egfr(egfr)
        inputs = replace(inputs, overrides=self._merge_score_overrides(overrules or {}))
        if report_tumor is not None:
            # Tumor 1 is the default, which is also valid for a mask without tumors.
            reference = None if report_tumor == 1 else self.get_tumor_reference(report_tumor)
            inputs = replace(inputs, report_tumor=reference)
        if patient is not None:
            inputs = replace(inputs, patient=patient.strip() or None)
        return self.with_user_inputs(inputs)

    def _merge_score_overrides(self, new_overrides: ScoreOverrides) -> tuple[ScoreOverride, ...]:
        overrides = list(self.user_inputs.overrides)
        for number, values in new_overrides.items():
            reference = self.get_tumor_reference(number)
            for name, value in values.items():
                validate_component_value(name, value)
                overrides = [
                    item
                    for item in overrides
                    if (item.component, self.find_tumor_index(item.reference)) != (name, number - 1)
                ]
                if value is not None:
                    overrides.append(ScoreOverride(reference, name, value))
        return tuple(overrides)

    def _copy_valid_cached_attributes(self, copy: Self, *additional_names: str) -> Self:
        """Give a copy with the same mask and CT the cached attributes that are still valid."""
        names = {"instances", "mask_hash", "size_measurements", "nephrometry_measurements"}
        names |= {"_planned_distances", "_tumor_indices", *additional_names}
        vars(copy).update({name: value for name, value in vars(self).items() if name in names})
        return copy

    def _merge_record_into_measurements(self, measurements: Measurements) -> Measurements:
        if self.ct is None and (cached := self.record.cached_ct_measurements):
            measurements = merge_cached_measurements(measurements, cached)
        measurements = apply_entered_side(
            measurements, self.instances, self.user_inputs.entered_side
        )
        mask_warnings = (QualityWarning(*pair) for pair in self.mask.read_warnings)
        return replace(
            measurements,
            tumors=tuple(
                apply_review_flags(measurements.tumors, self.record, self.find_tumor_index)
            ),
            cysts=tuple(
                replace(cyst, side=self.get_side_at(cyst.point_ras_mm, measurements))
                for cyst in self.size_measurements.cysts
            ),
            possible_lesions=tuple(self._build_possible_lesions(measurements, dismissed=False)),
            warnings=(*measurements.warnings, *self.persistent_warnings, *mask_warnings),
        )

    def _select_suspicious_cysts(
        self, measurements: Measurements, *, dismissed: bool
    ) -> list[PossibleLesion]:
        """Omit a cyst that the model has already listed as a possible lesion."""
        listed = [item.reference for item in self.record.annotations.lesions]
        return [
            cyst
            for cyst in self.study.find_suspicious_cysts(
                measurements, self.record.cached_attenuations
            )
            if not any(
                map(
                    (reference := LesionReference.from_finding(cyst)).is_within_mutual_radius,
                    listed,
                )
            )
            and any(map(reference.is_within_mutual_radius, self.user_inputs.dismissed_lesions))
            == dismissed
        ]

    def _add_study_measurements(self, measurements: Measurements) -> Measurements:
        cysts = self._select_suspicious_cysts(measurements, dismissed=False)
        cached, clamps = self.record.cached_attenuations, self.user_inputs.clamps
        measurements = self.study.add_multiphase_measurements(measurements, cached, clamps)
        return replace(measurements, possible_lesions=(*measurements.possible_lesions, *cysts))

    def _build_possible_lesions(
        self, measurements: Measurements, *, dismissed: bool
    ) -> list[PossibleLesion]:
        lesions = []
        for item in select_possible_lesions(self.record, self.mask, dismissed=dismissed):
            point_mm, size_mm = item.reference.point_ras_mm, item.reference.axial_long_axis_mm
            side = self.get_side_at(point_mm, measurements)
            lesions.append(PossibleLesion(side, point_mm, size_mm, item.reason))
        return lesions
