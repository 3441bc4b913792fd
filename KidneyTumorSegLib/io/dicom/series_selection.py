"""Selection of the DICOM series to segment, from a sample of the slices of each series."""

from contextlib import suppress
from functools import cached_property
from itertools import groupby

import numpy as np

from ...contrast.phase_classification import (
    MAX_SAMPLED_SLICES,
    MIN_ENHANCED_HU,
    PhaseFeatures,
    compute_phase_features,
)
from ...contrast.phase_selection import (
    PREFERRED_SLICE_SPACING_MM,
    SAME_PHASE_AORTA_RATIO,
    select_scan_by_features,
)
from ...contrast.phases import compute_enhanced_area_mm2
from ...contrast.series_descriptions import parse_described_phase
from ...image.hounsfield import AIR_HU
from ...image.volume import Array, Volume
from ...utils.errors import InputError
from ...utils.parallel import parallel_map
from ..validation import MIN_SLICE_COUNT
from .headers import DicomSlice
from .pixel_data import iter_pixels_hu
from .reconstructions import Suitability
from .stacks import (
    SliceStack,
    compute_stack_affine,
    get_mean_spacing_mm,
    get_slice_locations_mm,
    get_stack_length_mm,
)

SERIES_SAMPLE_SPACING_MM = 8
# Indexed by the patient axis that is closest to the slice normal.
IMAGING_PLANES = ("sagittal", "coronal", "axial")
MAX_OTHER_SERIES = 8


class SeriesSelector:
    """Describes and ranks the series of one study. Pixels are read only when they are needed."""

    def __init__(self, stacks: dict[str, SliceStack]) -> None:
        self._stacks = stacks

    @cached_property
    def _samples(self) -> dict[str, Volume]:
        samples = parallel_map(_read_subsampled_volume, self._stacks.values())
        return dict(zip(self._stacks, samples, strict=True))

    @cached_property
    def _features(self) -> dict[str, PhaseFeatures]:
        """The contrast-phase features of each usable axial series."""
        names = [
            name
            for name in self.list_series(Suitability.SHIFTED_ATTENUATION)
            if _get_imaging_plane(self._stacks[name]) == "axial"
        ]
        features = parallel_map(compute_phase_features, [self._samples[name] for name in names])
        return dict(zip(names, features, strict=True))

    def list_series(self, worst: Suitability) -> list[str]:
        """Return the names of the series whose reconstruction is no worse than `worst`."""
        return [name for name in self._stacks if self._get_suitability(name) <= worst]

    def format_series_list(self) -> str:
        """List every series with its contrast phase, description and slice count."""
        return ", ".join(f"{name} ({self._describe_series(name)})" for name in self._stacks)

    def select_best_series(self) -> str:
        """Return the name of the series that is best suited to segmentation. One must be usable."""
        usable_names = self.list_series(Suitability.SHIFTED_ATTENUATION)
        if len(usable_names) == 1:
            return usable_names[0]
        # A worse reconstruction competes only if no better one shows enhanced kidneys.
        enhanced_names = [
            name
            for name, features in self._features.items()
            if features.kidney_z_range_mm and features.aorta_hu >= MIN_ENHANCED_HU
        ]
        candidates = self.list_series(
            min(map(self._get_suitability, enhanced_names or usable_names))
        )
        names = [name for name in candidates if name in self._features]
        features = [self._features[name] for name in names]
        if not any(series_features.kidney_z_range_mm for series_features in features):
            return self._select_most_enhanced_series(candidates)
        samples = [self._samples[name] for name in names]
        spacings_mm = [get_mean_spacing_mm(self._stacks[name]) for name in names]
        return names[select_scan_by_features(samples, features, spacings_mm)]

    def list_other_series(self, selected_name: str) -> list[str]:
        """Return up to `MAX_OTHER_SERIES` other series: axial first, then by slice spacing."""
        ranks = {
            name: (_get_imaging_plane(stack) != "axial", get_mean_spacing_mm(stack))
            for name, stack in self._stacks.items()
            if name != selected_name and self._is_usable_as_phase(name)
        }
        return sorted(ranks, key=lambda name: ranks[name])[:MAX_OTHER_SERIES]

    def _get_suitability(self, name: str) -> Suitability:
        return self._stacks[name][0].reconstruction.suitability

    def _is_usable_as_phase(self, name: str) -> bool:
        """Accept a sharp kernel, whose mean values are valid, unless it repeats a standard one."""
        if self._get_suitability(name) != Suitability.NOISY or name not in self._features:
            return self._get_suitability(name) == Suitability.STANDARD
        aorta_hu = self._features[name].aorta_hu
        return not any(
            min(aorta_hu, features.aorta_hu)
            >= SAME_PHASE_AORTA_RATIO * max(aorta_hu, features.aorta_hu)
            for other_name, features in self._features.items()
            if self._get_suitability(other_name) == Suitability.STANDARD
        )

    def _describe_series(self, name: str) -> str:
        stack, features = self._stacks[name], self._features.get(name)
        description = stack[0].description
        phase = features.classify(parse_described_phase(description)) if features else None
        slices = f"{len(stack)} {_get_imaging_plane(stack)} slices"
        kind = stack[0].reconstruction.name
        return ", ".join(filter(None, (kind, phase, description and f'"{description}"', slices)))

    def _select_most_enhanced_series(self, candidates: list[str]) -> str:
        """Select by the volume of enhancing tissue, if no axial series shows enhanced kidneys."""
        enhanced_mm3 = {
            name: get_stack_length_mm(stack)
            * compute_enhanced_area_mm2(self._samples[name].array.T, stack[0].pixel_spacing_mm)
            for name, stack in self._stacks.items()
            if name in candidates
        }
        # A contrast-enhanced coronal series is preferred to an unenhanced axial one.
        min_enhanced_mm3 = 0.4 * max(enhanced_mm3.values())
        names = [name for name in candidates if enhanced_mm3[name] >= min_enhanced_mm3]
        names = [name for name in names if name in self._features] or names
        min_enhanced_mm3 = 0.8 * max(enhanced_mm3[name] for name in names)

        def get_series_sort_key(name: str) -> tuple[float, float]:
            spacing_ratio = get_mean_spacing_mm(self._stacks[name]) / PREFERRED_SLICE_SPACING_MM
            return round(abs(np.log(spacing_ratio)), 1), -enhanced_mm3[name]

        return min(
            (name for name in names if enhanced_mm3[name] >= min_enhanced_mm3),
            key=get_series_sort_key,
        )


def _get_imaging_plane(stack: SliceStack) -> str:
    return IMAGING_PLANES[int(np.abs(stack[0].normal).argmax())]


def _read_subsampled_volume(stack: SliceStack) -> Volume:
    """Read evenly spaced slices, from the first to the last, as a volume."""
    max_count = min(len(stack), MAX_SAMPLED_SLICES)
    count = int(
        np.clip(get_stack_length_mm(stack) / SERIES_SAMPLE_SPACING_MM, MIN_SLICE_COUNT, max_count)
    )
    locations_mm = get_slice_locations_mm(stack)
    sample_locations_mm = np.linspace(locations_mm[0], locations_mm[-1], count)
    indices = np.rint(np.interp(sample_locations_mm, locations_mm, range(len(stack)))).astype(int)
    planes = _decode_readable_slices([stack[index] for index in indices])
    return Volume(planes.T, compute_stack_affine(stack, count))


def _decode_readable_slices(slices: list[DicomSlice]) -> Array:
    """Decode slices, leaving air for a corrupt file, which is an error only once selected."""
    planes = np.full((len(slices), *slices[0].columns_rows[::-1]), AIR_HU, np.int16)
    for _, group in groupby(range(len(slices)), key=lambda index: slices[index].path):
        indices = list(group)
        with suppress(InputError):
            planes[indices] = list(iter_pixels_hu(slices[index] for index in indices))
    return planes
