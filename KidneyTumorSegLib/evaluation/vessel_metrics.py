"""Vessel Dice against KiTS21's labels, and agreement with its annotators' pins."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..image.grid_resampling import resample_mask_to_grid
from ..image.orientation import to_canonical
from ..image.volume import Array, Volume
from ..terminology.lumens import (
    AORTA,
    COLLECTING_SYSTEM,
    RENAL_ARTERIES,
    RENAL_VEINS,
    URETERS,
    VENA_CAVA,
    Lumens,
)
from .metrics import Metrics

# In the order of their label values, from 1, and of their bits in a pin file.
VESSEL_CLASSES = {
    "artery": (AORTA, RENAL_ARTERIES),
    "vein": (VENA_CAVA, RENAL_VEINS),
    "ureter": (COLLECTING_SYSTEM, URETERS),
}


def compute_vessel_metrics(
    lumens: Lumens, kidney_labels: Volume, vessel_labels: Volume | None, pins: Volume | None
) -> Metrics:
    """Score one case's lumens.

    Args:
        lumens: The predicted lumens.
        kidney_labels: The true kidneys, tumors and cysts. Dice excludes their voxels, because
            KiTS's kidney label fills the sinus.
        vessel_labels: 1 artery, 2 vein, 3 ureter; a larger value marks an unlabeled voxel.
        pins: Bits 1 artery, 2 vein, 4 ureter. Both are on the grid of `kidney_labels`.

    Returns:
        Each class's Dice and the volumes that pool it; and the counts of pins on any predicted
        class and on their own. The metrics of an argument that is None are omitted.
    """
    grid = to_canonical(kidney_labels)
    masks = {name: _merge_lumens(lumens, names, grid) for name, names in VESSEL_CLASSES.items()}
    metrics: Metrics = {}
    if vessel_labels:
        labels = to_canonical(vessel_labels).array
        is_scored = (grid.array == 0) & (labels <= len(VESSEL_CLASSES))
        for value, (name, mask) in enumerate(masks.items(), start=1):
            predicted, true = mask & is_scored, (labels == value) & is_scored
            overlap_ml = int(np.count_nonzero(predicted & true)) * grid.voxel_volume_ml
            total_ml = (
                int(np.count_nonzero(predicted) + np.count_nonzero(true)) * grid.voxel_volume_ml
            )
            metrics[f"{name}_dice"] = 2 * overlap_ml / total_ml if total_ml else None
            metrics |= {f"{name}_overlap_ml": overlap_ml, f"{name}_total_ml": total_ml}
    if pins:
        bits = to_canonical(pins).array.astype(np.uint8)
        is_pin = bits > 0
        predicted_bits = sum(mask[is_pin] * (1 << bit) for bit, mask in enumerate(masks.values()))
        metrics["covered_pins"] = int(np.count_nonzero(predicted_bits))
        metrics["correct_pins"] = int(np.count_nonzero(predicted_bits & bits[is_pin]))
    return metrics


def pool_vessel_metrics(rows: Sequence[Metrics]) -> dict[str, Any]:
    """Return each class's Dice over all cases' voxels, and the fraction of correct pins."""

    def compute_ratio(numerator: str, denominator: str, factor: int) -> float | None:
        top, bottom = (sum(row.get(key) or 0 for row in rows) for key in (numerator, denominator))
        return factor * top / bottom if bottom else None

    pooled = {
        f"{n}_dice": compute_ratio(f"{n}_overlap_ml", f"{n}_total_ml", 2) for n in VESSEL_CLASSES
    }
    return pooled | {"correct_pin_fraction": compute_ratio("correct_pins", "covered_pins", 1)}


def _merge_lumens(lumens: Lumens, names: Sequence[str], grid: Volume) -> Array:
    merged = np.zeros(grid.array.shape, bool)
    for name in lumens.keys() & set(names):
        merged |= resample_mask_to_grid(lumens[name], grid).array
    return merged
