"""Slice-by-slice tracking of the spine and the aorta, in any phase and without a network."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..image.volume import Array, Volume

TRACKING_PIXEL_MM = 2.0
BODY_THRESHOLD_HU = -300
VERTEBRA_THRESHOLD_HU = 150
# Craniocaudal, anteroposterior and transverse size of the bone density filter.
SPINE_FILTER_SIZE_MM = (60, 56, 36)
MAX_SPINE_OFFSET_MM = 45
# Search region of the aorta, relative to the center of the spine.
AORTA_ANTERIOR_RANGE_MM = (20, 96)
AORTA_LEFTWARD_RANGE_MM = (-24, 46)
AORTA_RADII_MM = (6.5, 8.5, 10.5, 13, 16)
# The edge is sampled on two rings, this far inside and outside each radius.
RING_OFFSET_MM = 2.5
RING_DIRECTIONS = np.exp(2j * np.pi * np.arange(12) / 12)
# In-plane displacement per millimeter along the scan axis.
MAX_AORTA_SLOPE = 0.6
EDGE_CONTRAST_CAP_HU = 170
RING_BONE_THRESHOLD_HU = 190
TOLERATED_BONE_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class AortaTrack:
    """The spine and the aorta in each slice.

    Attributes:
        spine_centers: (row, column) of the spine.
        centers: (row, column) of the aorta.
        radii_mm: Radius of the aortic lumen.
        lumen_hu: Attenuation at the center of the aortic lumen.
    """

    spine_centers: Array
    centers: Array
    radii_mm: Array
    lumen_hu: Array


def track_aorta(slices: Volume) -> AortaTrack:
    """Track the aorta as the best path of homogeneous discs anterior to the spine.

    Args:
        slices: CT in canonical axis order, with a pixel spacing of `TRACKING_PIXEL_MM`.

    Returns:
        One position per slice. A track is returned even if the scan contains no aorta.
    """
    spine = _track_spine(slices)
    min_anterior_mm, max_anterior_mm = AORTA_ANTERIOR_RANGE_MM
    min_left_mm, max_left_mm = AORTA_LEFTWARD_RANGE_MM
    start = np.maximum(
        spine.min(axis=0) + _convert_mm_to_pixels(-max_anterior_mm - 20, min_left_mm - 20), 0
    )
    stop = spine.max(axis=0) + _convert_mm_to_pixels(2, max_left_mm + 20)
    hu = slices.array[:, start[0] : stop[0], start[1] : stop[1]]
    scores = np.stack(
        [
            _score_aorta_center_candidates(hu.clip(-60, 450), radius_mm)
            for radius_mm in AORTA_RADII_MM
        ]
    )
    rows, columns = np.ogrid[: hu.shape[1], : hu.shape[2]]
    anterior_mm = ((spine[:, 0] - start[0])[:, None, None] - rows) * TRACKING_PIXEL_MM
    left_mm = (columns - (spine[:, 1] - start[1])[:, None, None]) * TRACKING_PIXEL_MM
    search_mask = (anterior_mm >= min_anterior_mm) & (anterior_mm <= max_anterior_mm)
    search_mask = search_mask & (left_mm >= min_left_mm) & (left_mm <= max_left_mm)
    max_step = max(1, round(MAX_AORTA_SLOPE * slices.spacing_mm[0] / TRACKING_PIXEL_MM))
    centers = _find_best_path(np.where(search_mask, scores.max(axis=0), -100), max_step)
    indices = (np.arange(len(hu)), *centers.T)
    radii_mm = np.take(AORTA_RADII_MM, scores[:, *indices].argmax(axis=0))
    lumen_hu = ndimage.uniform_filter(hu, (1, 3, 3))[indices]
    return AortaTrack(spine, centers + start, radii_mm, lumen_hu)


def _convert_mm_to_pixels(*lengths_mm: float) -> Array:
    return np.rint(np.array(lengths_mm) / TRACKING_PIXEL_MM).astype(int)


def _track_spine(slices: Volume) -> Array:
    """Return (row, column) per slice of the highest bone density near the posterior midline."""
    body_projection = (slices.array > BODY_THRESHOLD_HU).sum(axis=0) + 1e-6
    row, column = ndimage.center_of_mass(body_projection)
    start = _convert_mm_to_pixels(
        row * TRACKING_PIXEL_MM - 30, column * TRACKING_PIXEL_MM - MAX_SPINE_OFFSET_MM
    ).clip(0)
    last_column = round(column + MAX_SPINE_OFFSET_MM / TRACKING_PIXEL_MM)
    hu = slices.array[:, start[0] :, start[1] : last_column + 1]
    filter_size = np.maximum(np.rint(SPINE_FILTER_SIZE_MM / slices.spacing_mm), 1).astype(int)
    bone = (hu > VERTEBRA_THRESHOLD_HU).astype(np.float32)
    density = ndimage.uniform_filter(bone, filter_size, mode=("nearest", "constant", "constant"))
    return _find_best_path(density, 1 + int(slices.spacing_mm[0] // 8)) + start


def _score_aorta_center_candidates(hu: Array, radius_mm: float) -> Array:
    """Score each pixel as the center of a homogeneous disc, brighter than its surroundings."""
    padding = int(_convert_mm_to_pixels(radius_mm + RING_OFFSET_MM)[0]) + 1
    padded = np.pad(hu, ((0, 0), (padding, padding), (padding, padding)), mode="edge")

    def sample_ring(distance_mm: float) -> Array:
        offsets = (
            _convert_mm_to_pixels(z.real, z.imag) + padding for z in RING_DIRECTIONS * distance_mm
        )
        return np.stack([padded[:, r : r + hu.shape[1], c : c + hu.shape[2]] for r, c in offsets])

    inner_hu = sample_ring(radius_mm - RING_OFFSET_MM)
    outer_hu = sample_ring(radius_mm + RING_OFFSET_MM)
    center_hu = ndimage.uniform_filter(hu, (1, 3, 3))
    # The square root and the cap favor an edge in every direction over a single strong edge.
    contrast_hu = (np.minimum(inner_hu, center_hu) - outer_hu).clip(0, EDGE_CONTRAST_CAP_HU)
    edge_score = np.sqrt(contrast_hu).mean(axis=0) ** 2
    # An osteophyte has more adjacent bone than an aorta that touches a vertebra.
    bone_fraction = (outer_hu > RING_BONE_THRESHOLD_HU).mean(axis=0)
    bone_penalty = 2 * EDGE_CONTRAST_CAP_HU * (bone_fraction - TOLERATED_BONE_FRACTION).clip(0)
    return edge_score - np.abs(inner_hu - center_hu).mean(axis=0) / 2 - bone_penalty


def _find_best_path(scores: Array, max_step: int) -> Array:
    """Return the Viterbi path: one (row, column) per slice, at most `max_step` pixels apart."""
    totals = scores.astype(np.float32)
    for index in range(1, len(totals)):
        totals[index] += ndimage.maximum_filter(totals[index - 1], 2 * max_step + 1)
    path = [np.array(np.unravel_index(totals[-1].argmax(), totals.shape[1:]))]
    for plane in totals[-2::-1]:
        start, stop = np.maximum(path[-1] - max_step, 0), path[-1] + max_step + 1
        window = plane[start[0] : stop[0], start[1] : stop[1]]
        path.append(start + np.unravel_index(window.argmax(), window.shape))
    return np.array(path[::-1])
