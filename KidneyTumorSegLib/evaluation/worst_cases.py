"""Draws the worst slice of each of the lowest-scoring cases."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..image.orientation import to_canonical
from ..image.volume import Volume
from ..rendering.drawing import tile_images
from ..rendering.slice_renderer import AXIAL, SliceRenderer, compute_ras_bounds
from ..terminology.labels import BACKGROUND, TUMOR

COLUMN_COUNT, MAX_CASE_COUNT = 4, 8
TUMOR_ERROR_WEIGHT = 10
# The foreground and the tumor contour: of the ground truth, then of the prediction.
CONTOUR_COLORS = (((0.0, 1.0, 1.0), (1.0, 1.0, 0.0)), ((0.0, 1.0, 0.0), (1.0, 0.0, 0.0)))


@dataclass(frozen=True, eq=False)
class WorstSlice:
    """One axial slice of a scan, of its ground truth, and of the mask that was scored."""

    scan: Volume
    expected: Volume
    predicted: Volume


def find_worst_slice(scan: Volume, mask: Volume, ground_truth: Volume) -> WorstSlice:
    """Copy the slice with the most misclassified voxels, weighing tumor errors most."""
    volumes = [to_canonical(volume) for volume in (scan, ground_truth, mask)]
    _, expected, predicted = (volume.array for volume in volumes)
    tumor_errors = np.count_nonzero((predicted == TUMOR) != (expected == TUMOR), axis=(1, 2))
    errors = np.count_nonzero(predicted != expected, axis=(1, 2))
    index = int(np.argmax(errors + TUMOR_ERROR_WEIGHT * tumor_errors))
    box = (slice(index, index + 1), *(slice(0, length) for length in expected.shape[1:]))
    slices = (volume.crop(box) for volume in volumes)
    return WorstSlice(*(volume.with_array(volume.array.copy()) for volume in slices))


def save_worst_cases(titled_slices: list[tuple[str, WorstSlice]], path: Path) -> None:
    """Write a montage of the first slices, which are the worst."""
    images = []
    for title, worst in titled_slices[:MAX_CASE_COUNT]:
        center_mm, size_mm = compute_ras_bounds([worst.scan])
        renderer = SliceRenderer(AXIAL, center_mm, float(size_mm[:2].max()))
        renderer.draw_ct(worst.scan)
        for labels, colors in zip((worst.expected, worst.predicted), CONTOUR_COLORS, strict=True):
            renderer.draw_mask(labels.with_array(labels.array != BACKGROUND), colors[0])
            renderer.draw_mask(labels.with_array(labels.array == TUMOR), colors[1])
        renderer.draw_corner_text(title)
        images.append(renderer.to_image())
    tile_images(images, min(COLUMN_COUNT, len(images))).save(path)
