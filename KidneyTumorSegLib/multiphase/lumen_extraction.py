"""Segmentation of each lumen in the phase that shows it best, on the segmented scan's grid."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ..contrast.phase_classification import MIN_ENHANCED_HU
from ..image.boxes import get_full_box
from ..image.grid_resampling import resample_mask_to_grid, union_masks
from ..image.orientation import to_canonical
from ..image.surface_distance import extract_surface_points_mm
from ..image.volume import Array, Box, Volume
from ..inference.vessel_prediction import VesselProbabilities, predict_vessels
from ..measurement.records import QualityWarning
from ..measurement.regions import ForegroundRegion
from ..measurement.warning_codes import VESSEL_NOT_CONNECTED
from ..models.loading import Model
from ..terminology.lumens import (
    AORTA,
    COLLECTING_SYSTEM,
    LUMEN_NAMES,
    RENAL_ARTERIES,
    RENAL_VEINS,
    URETERS,
    VENA_CAVA,
    Lumens,
)
from ..utils.parallel import parallel_map
from ..vessels.extraction.fragment_linking import find_fragments
from ..vessels.extraction.renal_vessels import (
    ARTERY_SETTINGS,
    VEIN_SETTINGS,
    VesselExtractor,
    VesselMasks,
    connect_calyces,
)
from ..vessels.extraction.search_region import find_vessel_search_box
from ..vessels.thresholding.aorta import segment_aorta
from ..vessels.thresholding.arteries import trace_arteries
from ..vessels.thresholding.collecting_system import segment_collecting_system
from .phase_warping import warp_phase
from .registered_phases import RegisteredPhase
from .source_phases import ARTERY_PHASE_KEYS, VEIN_PHASE_KEYS, select_source_phase

# In thicker slices, partial volume makes the cortex look tubular.
MAX_ARTERY_TRACING_SLICE_MM = 3.2
# A larger volume for one kidney indicates that the tracing leaked into cortex or a vein.
MAX_TRACED_ARTERY_ML = 7
# A traced artery replaces the network's if it passes this near to this fraction of it.
TRACED_COVERAGE_MM, MIN_TRACED_COVERAGE = 4, 0.5


def extract_lumens(
    phases: Mapping[str, RegisteredPhase],
    kidneys: list[ForegroundRegion],
    grid: Volume,
    model: Model | None,
) -> tuple[Lumens, tuple[QualityWarning, ...]]:
    """Segment the arteries, the veins and the urinary tract.

    Args:
        phases: The scan to use for each `PhaseRecord.phase_key`.
        kidneys: The kidneys, in the order of each phase's transforms.
        grid: The segmented scan, in canonical axis order.
        model: Without a vessel network, only a thin arterial and an excretory phase yield lumens.

    Returns:
        The non-empty lumens, cropped from `grid`; and warnings about omitted vessels.
    """
    segmenter = _LumenSegmenter(phases, kidneys, grid, model)
    masks: dict[str, list[Volume]] = {name: [] for name in LUMEN_NAMES}
    warnings = []
    for vessels, kind, trunk_name, branch_name in (
        (segmenter.segment_arteries(), "artery", AORTA, RENAL_ARTERIES),
        (segmenter.segment_veins(), "vein", VENA_CAVA, RENAL_VEINS),
    ):
        if vessels:
            masks[trunk_name], masks[branch_name] = [vessels.trunk], [vessels.branches]
        if vessels and vessels.has_unconnected_branch:
            message = (
                f"A possible renal {kind} could not be followed to the {trunk_name.lower()}, and is"
                " neither shown nor counted: review the hila on the CT."
            )
            warnings.append(QualityWarning(VESSEL_NOT_CONNECTED, message))
    for name, mask in segmenter.iter_urinary_tract_masks():
        masks[name].append(mask)
    lumens = {name: union_masks(masks[name], grid) for name in LUMEN_NAMES}
    return {name: lumen for name, lumen in lumens.items() if lumen}, tuple(warnings)


@dataclass(frozen=True, eq=False)
class _LumenSegmenter:
    """Holds the arguments of `extract_lumens`, and runs the network at most once per phase."""

    phases: Mapping[str, RegisteredPhase]
    kidneys: list[ForegroundRegion]
    grid: Volume
    model: Model | None
    _probabilities: dict[str, VesselProbabilities | None] = field(default_factory=dict)
    _extractors: dict[tuple[int, ...], VesselExtractor] = field(default_factory=dict)

    def segment_arteries(self) -> VesselMasks | None:
        if (phase := self._select_phase(ARTERY_PHASE_KEYS)) is None:
            return None
        extractor, probabilities = (
            self._get_extractor(phase),
            self._predict_vessel_probabilities(phase),
        )
        aorta = extractor.extract_trunk(probabilities.artery) if probabilities else None
        record, traced = phase.record, None
        if record.phase == "arterial" and record.slice_mm <= MAX_ARTERY_TRACING_SLICE_MM:
            aorta = aorta or self._threshold_aorta(phase)
            traced = aorta and self._trace_arteries(phase, aorta)
        if aorta is None:
            return None
        candidates = aorta.with_array(np.zeros_like(aorta.array))
        if probabilities:
            candidates = extractor.threshold_branches(probabilities.artery, ARTERY_SETTINGS)
        if traced:
            predicted = extractor.connect_branches(aorta, candidates, ARTERY_SETTINGS).branches
            traced = resample_mask_to_grid(traced, aorta)
            candidates = _prefer_traced_arteries(traced, predicted)
            arteries = extractor.connect_branches(aorta, candidates, ARTERY_SETTINGS)
            # The part of an ostium inside the aorta centers the artery's origin.
            arteries.branches.array[traced.array & aorta.array] = True
            return arteries
        return extractor.connect_branches(aorta, candidates, ARTERY_SETTINGS)

    def segment_veins(self) -> VesselMasks | None:
        phase = self._select_phase(VEIN_PHASE_KEYS)
        if phase is None or (probabilities := self._predict_vessel_probabilities(phase)) is None:
            return None
        extractor = self._get_extractor(phase)
        if (vena_cava := extractor.extract_trunk(probabilities.vein, may_enter_liver=True)) is None:
            return None
        candidates = extractor.threshold_branches(probabilities.vein, VEIN_SETTINGS)
        return extractor.connect_branches(vena_cava, candidates, VEIN_SETTINGS)

    def iter_urinary_tract_masks(self) -> Iterator[tuple[str, Volume]]:
        """Yield (lumen name, mask): thresholded where urine is opacified, and else predicted."""
        unopacified = dict(enumerate(self.kidneys))
        if excretory := self.phases.get("excretory"):
            scan = to_canonical(excretory.scan)
            for index, transform in _get_transforms_by_kidney_index(excretory).items():
                labels = self.kidneys[index].labels
                if masks := segment_collecting_system(
                    scan, transform, labels, self.grid, excretory.features
                ):
                    del unopacified[index]
                    yield COLLECTING_SYSTEM, connect_calyces(masks[0])
                    yield URETERS, masks[1]
        phase = self._select_phase(VEIN_PHASE_KEYS)
        if unopacified and phase and (probabilities := self._predict_vessel_probabilities(phase)):
            kidneys = list(unopacified.values())
            yield URETERS, self._get_extractor(phase).extract_ureters(probabilities.ureter, kidneys)

    @cached_property
    def _box(self) -> Box:
        segmented = next((p for p in self.phases.values() if p.record.is_segmented), None)
        aorta = segmented.features.aorta if segmented else None
        return find_vessel_search_box(self.grid, self.kidneys, aorta)

    def _select_phase(self, phase_keys: tuple[str, ...]) -> RegisteredPhase | None:
        record = select_source_phase((phase.record for phase in self.phases.values()), phase_keys)
        phase = self.phases[record.phase_key] if record else None
        # An indeterminate phase may have next to no contrast.
        if phase and max(phase.features.aorta_hu, phase.features.cortex_hu) >= MIN_ENHANCED_HU:
            return phase
        return None

    def _get_extractor(self, phase: RegisteredPhase) -> VesselExtractor:
        indices = tuple(_get_transforms_by_kidney_index(phase))
        extractor = VesselExtractor(self.grid.crop(self._box), [self.kidneys[i] for i in indices])
        return self._extractors.setdefault(indices, extractor)

    def _predict_vessel_probabilities(self, phase: RegisteredPhase) -> VesselProbabilities | None:
        if self.model is None or self.model.manifest.vessel_network is None:
            return None
        if (key := phase.record.phase_key) not in self._probabilities:
            scan, box = self.grid, self._box
            if not phase.record.is_segmented:
                transforms = _get_transforms_by_kidney_index(phase)
                centers_mm = [self.kidneys[index].center_mm for index in transforms]
                scan = warp_phase(phase.scan, scan.crop(box), centers_mm, [*transforms.values()])
                box = get_full_box(scan.array)
            self._probabilities[key] = predict_vessels(scan, box, self.model)
        return self._probabilities[key]

    def _threshold_aorta(self, phase: RegisteredPhase) -> Volume | None:
        scan, transforms = to_canonical(phase.scan), _get_transforms_by_kidney_index(phase).values()
        # In the segmented scan both kidneys have the identity transform, and thus the same aorta.
        unique_transforms = {transform.tobytes(): transform for transform in transforms}.values()
        masks = [segment_aorta(scan, item, phase.features) for item in unique_transforms]
        aorta = union_masks([mask for mask in masks if mask], self.grid)
        aorta = aorta and resample_mask_to_grid(aorta, self.grid.crop(self._box))
        return aorta if aorta and aorta.array.any() else None

    def _trace_arteries(self, phase: RegisteredPhase, aorta: Volume) -> Volume | None:
        scan, transforms = to_canonical(phase.scan), _get_transforms_by_kidney_index(phase)
        cropped_aorta = union_masks([aorta], self.grid)
        if cropped_aorta is None or phase.features.aorta is None:
            return None

        def trace_kidney_arteries(index: int) -> Volume | None:
            labels, transform = self.kidneys[index].labels, transforms[index]
            mask = trace_arteries(scan, transform, phase.features, cropped_aorta, labels, self.grid)
            volume_ml = np.count_nonzero(mask.array) * mask.voxel_volume_ml if mask else 0
            return mask if volume_ml <= MAX_TRACED_ARTERY_ML else None

        masks = [mask for mask in parallel_map(trace_kidney_arteries, list(transforms)) if mask]
        return union_masks(masks, self.grid)


def _get_transforms_by_kidney_index(phase: RegisteredPhase) -> dict[int, Array]:
    """Return the transform of each registered kidney, by kidney index."""
    return {index: item for index, item in enumerate(phase.transforms) if item is not None}


def _prefer_traced_arteries(traced: Volume, predicted: Volume) -> Volume:
    """Add to `traced` the predicted arteries that it misses. Their union would merge branches."""
    kd_tree, result = KDTree(extract_surface_points_mm(traced)), traced.array.copy()
    for fragment in find_fragments(predicted):
        distances_mm = kd_tree.query(fragment.points_mm, distance_upper_bound=TRACED_COVERAGE_MM)[0]
        if np.isfinite(distances_mm).mean() < MIN_TRACED_COVERAGE:
            result[fragment.box] |= fragment.mask.array
    return traced.with_array(result)
