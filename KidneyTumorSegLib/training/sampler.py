"""Draws the parameters of training batches on the host. The device then resamples the patches."""

from collections import defaultdict

import numpy as np

from ..image.volume import Array
from ..terminology.labels import TUMOR
from .copy_paste import PasteSampler
from .patch_settings import PatchSettings
from .patch_table import (
    RunParameters,
    create_default_patch_table,
    draw_log_uniform,
    name_matrix_entries,
    sample_augmentation_matrix,
    stack_patch_table_columns,
)
from .scan_pool import Lesion, PooledScan

type CenterSource = tuple[PooledScan, Array, Lesion | None]

# Only scans that continue past a tumor's ends show the network where a tumor stops.
WHOLE_SCAN_REPEATS = 4
CLICK_PROBABILITY = 0.12
# Corrective clicks are simulated on this fraction of a batch's slices.
CORRECTED_FRACTION = 0.25


def count_corrected_slices(slice_count: int) -> int:
    return max(2, int(slice_count * CORRECTED_FRACTION))


class PatchSampler:
    """Draws tables of batch parameters (see `patch_table`) from a pool of scans."""

    def __init__(
        self, scans: list[PooledScan], settings: PatchSettings, random: np.random.Generator
    ) -> None:
        self._settings, self._random = settings, random
        self._paste_sampler = PasteSampler(scans, settings, random)
        self._sources: dict[tuple[str, str], list[CenterSource]] = defaultdict(list)
        for scan in scans:
            repeats = WHOLE_SCAN_REPEATS if _extends_past_tumors(scan) else 1
            for kind, points in scan.centers.items():
                self._sources[scan.group, kind] += [(scan, points, None)] * repeats
            for lesion in scan.lesions:
                size_repeats = 1 if lesion.diameter_mm < 8 else 3 if lesion.diameter_mm < 30 else 2
                key = scan.group, "tumor" if lesion.label == TUMOR else "cyst"
                self._sources[key] += [(scan, lesion.points, lesion)] * size_repeats * repeats
        self._keys = [key for key in settings.center_weights if self._sources[key]]
        weights = np.array([settings.center_weights[key] for key in self._keys])
        self._cumulative_weights = np.cumsum(weights / weights.sum())

    def draw_batch(self, slice_count: int) -> tuple[Array, Array]:
        """Return the integer and the float columns of one batch's table."""
        table, start = create_default_patch_table(slice_count), 0
        # No run crosses the end of the slices that get corrective clicks.
        for stop in (count_corrected_slices(slice_count), slice_count):
            while start < stop:
                length, parameters = self._sample_slice_run_parameters(stop - start)
                rows = np.arange(start, start + length)
                parameters["run"] = start
                parameters["previous"] = np.maximum(rows - 1, start)
                parameters["next"] = np.minimum(rows + 1, rows[-1])
                for name, value in parameters.items():
                    table[name][start : start + length] = value
                start += length
        return stack_patch_table_columns(table)

    def _sample_slice_run_parameters(self, max_length: int) -> tuple[int, RunParameters]:
        random, settings = self._random, self._settings
        key = self._keys[np.searchsorted(self._cumulative_weights[:-1], random.random())]
        scan, points, lesion = self._sources[key][random.integers(len(self._sources[key]))]
        center = points[random.integers(len(points))].astype(int)
        slice_indices = self._draw_slice_indices(scan, center[0], max_length)
        z_mm = (slice_indices - center[0]) * scan.slice_spacing_mm
        pixel_mm = draw_log_uniform(random, *settings.pixel_range_mm)
        max_degrees = 15 if settings.is_vessel_task else 180 if random.random() < 0.15 else 25
        matrix = sample_augmentation_matrix(
            random, max_degrees, may_flip=not settings.is_vessel_task
        )
        matrix *= pixel_mm / scan.pixel_mm
        anchor = settings.side_pixels * random.uniform(0.25, 0.75, 2)
        shear = random.normal(0, 0.12, 2) / scan.pixel_mm
        tumor_sizes_mm = [other.diameter_mm for other in scan.lesions if other.label == TUMOR]
        parameters: RunParameters = {
            "offset": scan.get_slice_offsets(slice_indices),
            "height": scan.shape[1],
            "width": scan.shape[2],
            "pixel_mm": pixel_mm,
            "z_mm": z_mm,
            "anchor_y": anchor[0],
            "anchor_x": anchor[1],
            "source_y": center[1] + shear[0] * z_mm,
            "source_x": center[2] + shear[1] * z_mm,
            "tumor_mm": max(tumor_sizes_mm, default=0),
            **name_matrix_entries("matrix", matrix),
            **{f"{name}_hu": mean_hu for name, mean_hu in scan.mean_hu.items()},
        }
        is_clicked = settings.simulates_clicks and random.random() < CLICK_PROBABILITY
        if is_clicked and lesion and lesion.label == TUMOR:
            # Users aim for the middle of a tumor.
            click = (points[random.integers(len(points))] + 2 * lesion.centroid) / 3 - center
            click_z_mm = click[0] * scan.slice_spacing_mm
            click_y, click_x = anchor + np.linalg.solve(matrix, click[1:] - shear * click_z_mm)
            parameters |= {"click_y": click_y, "click_x": click_x, "click_z_mm": click_z_mm}
        if not settings.is_vessel_task:
            parameters |= self._paste_sampler.sample_copy_paste_parameters(
                key[1], scan, anchor, pixel_mm, z_mm
            )
        return len(slice_indices), parameters

    def _draw_slice_indices(self, scan: PooledScan, center_index: int, max_length: int) -> Array:
        random = self._random
        spacing_mm = random.uniform(*self._settings.slice_spacing_range_mm)
        stride = max(1, round(spacing_mm / scan.slice_spacing_mm))
        available = np.arange(center_index % stride, scan.shape[0], stride)
        requested_length = (
            random.integers(1, 8) if random.random() < 0.25 else random.integers(8, 19)
        )
        length = min(int(requested_length), len(available), max_length)
        start = center_index // stride - random.integers(length)
        indices = available[min(max(start, 0), len(available) - length) :][:length]
        is_reversed = not self._settings.is_vessel_task and random.random() < 0.5
        return indices[::-1] if is_reversed else indices


def _extends_past_tumors(scan: PooledScan) -> bool:
    spans = [np.ptp(lesion.slice_range) + 1 for lesion in scan.lesions if lesion.label == TUMOR]
    return bool(spans) and 2 * max(spans) < scan.shape[0]
