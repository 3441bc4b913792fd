"""Segments each candidate again in a region of interest, at a spacing that suits its size."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage

from ..image.boxes import (
    boxes_overlap,
    find_bounding_box,
    find_connected_components,
    get_box_around_index,
    pad_box,
    translate_box,
    union_boxes,
)
from ..image.grid_alignment import sample_nearest_voxel
from ..image.morphology import dilate_mask
from ..image.point_sampling import sample_voxel_centers_mm
from ..image.volume import Array, Box, Volume
from ..inference.ensemble import PROBABILITY_SCALE, Prediction, predict_ensemble_in_box
from ..inference.member_prediction import NO_CLICKS, ClickPrompt
from ..inference.zoom import (
    measure_cross_section_diameter_mm,
    scale_ensemble_to_lesion_size,
    zoom_refinement_network,
)
from ..measurement.diameters import measure_axial_long_axis_mm
from ..models.loading import Model
from ..networks.description import TUMOR_CHANNEL
from ..utils.parallel import parallel_map
from .candidates import Candidate

# The region of interest: its radius as a fraction of the diameter, along and across the slices.
ROI_RADIUS_FRACTIONS, MIN_ROI_RADIUS_MM, ROI_MARGIN_MM = (0.75, 1, 1), (9, 18, 18), 5
MAX_ROI_DIAMETER_MM = 84
# Another round follows if the center or the diameter changed by this fraction of the diameter.
CONVERGED_FRACTION = 0.05
# A part of the first mask beyond this distance from the refined one is a candidate of its own.
RIM_MM = 3
MAX_DUPLICATE_OVERLAP, OVERLAP_SAMPLE_COUNT = 0.5, 500


@dataclass(frozen=True, eq=False)
class RefinedMask:
    """The last prediction in a region of interest, and the tumor mask on the same box."""

    prediction: Prediction
    mask: Array


def refine_candidates(
    scan: Volume, prediction: Prediction, candidates: list[Candidate], model: Model
) -> list[Candidate]:
    """Return the candidates with refined masks, and with the mean of both passes' probabilities.

    Where a mask shrinks, the second pass replaces `prediction`'s probabilities, in place.
    """
    groups = parallel_map(partial(_refine_candidate, scan, prediction, model), candidates)
    kept: list[Candidate] = []
    # Each piece of a fragmented tumor is refined into the whole of it.
    for candidate in sorted((c for group in groups for c in group), key=lambda c: -c.probability):
        points_mm = sample_voxel_centers_mm(candidate.mask, OVERLAP_SAMPLE_COUNT)
        neighbors = (other for other in kept if boxes_overlap(other.box, candidate.box))
        overlaps = (sample_nearest_voxel(other.mask, points_mm).mean() for other in neighbors)
        if max(overlaps, default=0) < MAX_DUPLICATE_OVERLAP:
            kept.append(candidate)
    return kept


def refine_mask(scan: Volume, box: Box, mask: Array, model: Model) -> RefinedMask:
    """Predict around `mask`, an array on `box`, and keep the components that overlap it."""
    settings, has_network = model.manifest.refinement, bool(model.manifest.refinement_network)
    center, diameter_mm = _measure_center_and_diameter(scan, box, mask)
    for _ in range(settings.most_rounds if has_network else 1):
        radius_mm = np.multiply(ROI_RADIUS_FRACTIONS, min(diameter_mm, MAX_ROI_DIAMETER_MM))
        roi = get_box_around_index(center, np.maximum(radius_mm, MIN_ROI_RADIUS_MM), scan)
        roi = union_boxes([roi, pad_box(box, ROI_MARGIN_MM, scan)])
        zoomed, prompt = scale_ensemble_to_lesion_size(model, diameter_mm), NO_CLICKS
        if has_network:
            zoomed, distance_scale = zoom_refinement_network(model, diameter_mm)
            prompt = ClickPrompt((tuple(scan.index_to_ras(center)),), distance_scale=distance_scale)
        prediction = predict_ensemble_in_box(
            scan, roi, zoomed, prompt, reverses_flips=not has_network
        )
        # One stray slice must not set the tumor's size.
        sigma = settings.smoothing_share * diameter_mm / scan.spacing_mm[0]
        smoothed = ndimage.gaussian_filter1d(prediction.probabilities[TUMOR_CHANNEL], sigma, axis=0)
        first = np.zeros(smoothed.shape, bool)
        first[translate_box(box, roi, -1)] = mask
        refined = _select_overlapping_components(
            smoothed > settings.cut_probability * PROBABILITY_SCALE,
            first,
            settings.smallest_part_share,
        )
        if not refined.any():
            break
        previous_center, previous_diameter_mm = center, diameter_mm
        center, diameter_mm = _measure_center_and_diameter(scan, roi, refined)
        shift_mm = float(np.linalg.norm((center - previous_center) * scan.spacing_mm))
        if (
            max(shift_mm, abs(diameter_mm - previous_diameter_mm))
            < CONVERGED_FRACTION * diameter_mm
        ):
            break
    return RefinedMask(prediction, refined)


def _refine_candidate(
    scan: Volume, first_pass: Prediction, model: Model, candidate: Candidate
) -> list[Candidate]:
    """Return the refined candidate, followed by the lobes that refinement cut off it."""
    settings, first_mask = model.manifest.refinement, candidate.mask.array
    result = refine_mask(scan, candidate.box, first_mask, model)
    first = first_pass.crop_probabilities(candidate.box)
    second = result.prediction.crop_probabilities(candidate.box)

    def compute_mean_tumor_probability(probabilities: Array, mask: Array) -> float:
        return float(probabilities[TUMOR_CHANNEL][mask].mean()) / PROBABILITY_SCALE

    agreement = compute_mean_tumor_probability(second, first_mask)
    if agreement < settings.least_agreement or not result.mask.any():
        probability = (candidate.probability + agreement) / 2
        return [replace(candidate, probability=probability, disagreement=1 - agreement)]

    roi, mask = result.prediction.box, result.mask
    second_probability = compute_mean_tumor_probability(result.prediction.probabilities, mask)
    inner = mask[translate_box(candidate.box, roi, -1)]
    # What the ensemble is this sure of stays: it may be a second tumor that touches the first.
    inner |= first_mask & (first[TUMOR_CHANNEL] >= settings.kept_probability * PROBABILITY_SCALE)
    changed_count = mask.sum() + first_mask.sum() - 2 * inner[first_mask].sum()
    refined = _make_candidate(
        scan,
        roi,
        mask,
        probability=(candidate.probability + second_probability) / 2,
        ensemble_probability=candidate.probability,
        disagreement=float(
            (changed_count + candidate.disagreement * first_mask.sum()) / mask.sum()
        ),
    )
    rim = dilate_mask(inner, np.ceil(RIM_MM / scan.spacing_mm).astype(int).tolist())
    lobes = []
    for local_box, voxels in find_connected_components(first_mask & ~rim):
        probability = (
            sum(compute_mean_tumor_probability(p[:, *local_box], voxels) for p in (first, second))
            / 2
        )
        lobe_box = translate_box(local_box, candidate.box)
        lobes.append(_make_candidate(scan, lobe_box, voxels, probability, probability, 1))
    np.copyto(first, second, where=first_mask & ~inner)
    assert model.manifest.candidates
    min_size_mm = model.manifest.candidates.candidate_mm
    return [refined, *(lobe for lobe in lobes if lobe.axial_long_axis_mm >= min_size_mm)]


def _make_candidate(
    scan: Volume,
    box: Box,
    mask: Array,
    probability: float,
    ensemble_probability: float,
    disagreement: float,
) -> Candidate:
    local_box = find_bounding_box(mask)
    assert local_box
    box = translate_box(local_box, box)
    volume = scan.crop(box).with_array(mask[local_box])
    size_mm = measure_axial_long_axis_mm(volume)
    return Candidate(box, volume, probability, ensemble_probability, disagreement, size_mm)


def _measure_center_and_diameter(scan: Volume, box: Box, mask: Array) -> tuple[Array, float]:
    center = np.argwhere(mask).mean(axis=0) + [side.start for side in box]
    return center, measure_cross_section_diameter_mm(scan.crop(box).with_array(mask))


def _select_overlapping_components(mask: Array, reference: Array, min_fraction: float) -> Array:
    """Keep the components whose overlap with `reference` is over `min_fraction` of the largest."""
    components = list(find_connected_components(mask))
    overlaps = [np.count_nonzero(reference[box][voxels]) for box, voxels in components]
    selected = np.zeros_like(mask)
    for (box, voxels), overlap in zip(components, overlaps, strict=True):
        if overlap > min_fraction * max(overlaps):
            selected[box] |= voxels
    return selected
