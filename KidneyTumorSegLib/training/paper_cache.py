"""Training scans as whole 8-bit slices of the paper's matrix size, memory-mapped from disk."""

from pathlib import Path

import numpy as np

from ..datasets.labeled_scans import LabeledScan
from ..image.boxes import get_full_box
from ..image.orientation import to_canonical
from ..image.volume import Array
from ..inference.network_grid import NetworkGrid
from ..inference.square_matrix import resize_to_matrix
from ..networks.description import Member
from ..terminology.labels import CYST, KIDNEY, TUMOR
from ..utils.files import write_atomically

# Plane 0 is the image. Planes KIDNEY, TUMOR and CYST hold each pixel's fraction of that label.
IMAGE_PLANE = 0


def load_slice_planes(
    case: LabeledScan, member: Member, slice_step_mm: float, cache_directory: Path
) -> Array:
    """Return the uint8 array `[plane, slice, row, column]` of `case`, caching it on first use."""
    settings = member.model_dump_json(exclude={"name", "target"})
    path = cache_directory / f"{case.compute_cache_key(settings, slice_step_mm)}.npy"
    if not path.exists():
        scan, labels = (to_canonical(volume) for volume in case.read_volumes())
        grid = NetworkGrid.from_box(scan, get_full_box(scan.array), member, slice_step_mm)
        fractions = [
            grid.resample_to_network(labels.array == label) for label in (KIDNEY, TUMOR, CYST)
        ]
        planes = [
            resize_to_matrix(plane, member.matrix)
            for plane in (grid.get_normalized_slices(), *fractions)
        ]
        cache_directory.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            np.save(temporary_path, [np.rint(plane * 255).astype(np.uint8) for plane in planes])
    return np.load(path, mmap_mode="r")
