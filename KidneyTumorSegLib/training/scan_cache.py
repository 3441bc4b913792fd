"""Training scans as compressed 8-bit arrays. The U-Net training loop reads nothing else."""

import bz2
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..image.axis_resampling import AxisSampling, resample_axes
from ..image.boxes import find_bounding_box, get_full_box, pad_box
from ..image.orientation import to_canonical
from ..image.volume import Array, Volume
from ..inference.network_grid import sample_slice_axis
from ..networks.description import VIEW_AXES
from ..terminology.labels import BACKGROUND
from ..utils.files import write_atomically
from .patch_centers import find_patch_centers

CACHE_SUFFIX = ".npz.bz2"
# Hounsfield units are quantized to these levels, which cover the networks' window.
MIN_HU, LEVEL_HU, MAX_LEVEL = -84, 6, 65
# Marks voxels that the loss ignores, among the kidney labels and among the vessel labels.
IGNORE_LABEL = 4
MIN_PIXEL_MM = {"axial": 1.0, "coronal": 1.5, "sagittal": 1.5}
BODY_CROP_MIN_HU, BODY_CROP_MARGIN_MM = -40, 8


@dataclass(frozen=True, eq=False)
class CachedScan:
    """One training scan. All arrays are indexed `[slice, row, column]`, with square pixels.

    Attributes:
        levels: Quantized Hounsfield units.
        labels: Kidney, tumor and cyst labels, or `IGNORE_LABEL`.
        vessel_labels: Artery, vein and ureter labels, or `IGNORE_LABEL` where unlabeled.
        slice_spacing_mm: Distance between slices.
        pixel_mm: In-plane spacing.
        is_tumor_free: Whether the labels are a model's, on a scan without a kidney tumor.
        centers: Candidate patch centers `[point, axis]` for each kind of tissue.
    """

    levels: Array
    labels: Array
    vessel_labels: Array
    slice_spacing_mm: float
    pixel_mm: float
    is_tumor_free: bool
    centers: dict[str, Array]

    def compute_mean_hu(self, mask: Array, default_hu: float = 60) -> float:
        return convert_levels_to_hu(float(self.levels[mask].mean())) if mask.any() else default_hu

    @property
    def has_visible_kidneys(self) -> bool:
        """False if the labeled kidneys lie below the window, as with a wrong rescale intercept."""
        labeled_levels = self.levels[self.labels != BACKGROUND]
        return not len(labeled_levels) or bool(np.median(labeled_levels) > 1)


def convert_levels_to_hu[T: (float, Array)](levels: T) -> T:
    return levels * float(LEVEL_HU) + MIN_HU


def make_cached_scan(
    scan: Volume,
    labels: Volume,
    vessel_labels: Volume | None,
    is_tumor_free: bool,
    view: str,
    slice_step_mm: float,
) -> CachedScan:
    """Crop a scan and its label maps to the body, and resample them to the slices of `view`."""
    scan = to_canonical(scan)
    slice_direction, *plane_directions = order = VIEW_AXES[view]
    body = find_bounding_box(scan.array > BODY_CROP_MIN_HU) or get_full_box(scan.array)
    box = pad_box((slice(0, len(scan.array)), *body[1:]), BODY_CROP_MARGIN_MM, scan)
    pixel_mm = max(MIN_PIXEL_MM[view], float(scan.spacing_mm[plane_directions].min()))
    axes = [
        AxisSampling.from_range(box[axis], pixel_mm / scan.spacing_mm[axis]) for axis in range(3)
    ]
    axes[slice_direction] = sample_slice_axis(scan, box, slice_step_mm, slice_direction)

    def resample_labels(label_map: Volume) -> Array:
        source = np.minimum(to_canonical(label_map).array, IGNORE_LABEL)
        result = np.zeros([axis.count for axis in axes], np.uint8)
        largest_fraction = np.zeros(result.shape, np.float32)
        for value in np.flatnonzero(np.bincount(source.ravel("K"))):
            fraction = resample_axes(source == value, axes)
            result[fraction > largest_fraction] = value
            np.maximum(largest_fraction, fraction, out=largest_fraction)
        return np.ascontiguousarray(result.transpose(order))

    hu = resample_axes(scan.array, axes, (MIN_HU, MIN_HU + MAX_LEVEL * LEVEL_HU)).transpose(order)
    levels = np.rint((hu - MIN_HU) / LEVEL_HU).astype(np.uint8, order="C")
    kidney_array = resample_labels(labels)
    vessel_array = (
        resample_labels(vessel_labels) if vessel_labels else np.full_like(levels, IGNORE_LABEL)
    )
    known_vessels = np.where(vessel_array == IGNORE_LABEL, BACKGROUND, vessel_array)
    return CachedScan(
        levels,
        kidney_array,
        vessel_array,
        float(axes[slice_direction].step * scan.spacing_mm[slice_direction]),
        pixel_mm,
        is_tumor_free,
        find_patch_centers(hu, kidney_array, known_vessels, pixel_mm),
    )


def write_cached_scan(scan: CachedScan, path: Path) -> None:
    arrays = {name: value for name, value in vars(scan).items() if name != "centers"}
    arrays |= {f"centers.{kind}": points for kind, points in scan.centers.items()}
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(bz2.compress(buffer.getvalue()))


def read_cached_scan(path: Path) -> CachedScan:
    with np.load(io.BytesIO(bz2.decompress(path.read_bytes()))) as arrays:
        return CachedScan(
            arrays["levels"],
            arrays["labels"],
            arrays["vessel_labels"],
            float(arrays["slice_spacing_mm"]),
            float(arrays["pixel_mm"]),
            bool(arrays["is_tumor_free"]),
            {
                name.removeprefix("centers."): arrays[name]
                for name in arrays
                if name.startswith("centers.")
            },
        )
