"""SHA-256 hashes that identify scans, masks and paths without naming the patient.

The hashes are stored in results and scenes, so their definitions must not change.
"""

import hashlib
import json
import os
from pathlib import Path

from ..image.boxes import find_bounding_box
from ..image.grid_resampling import crop_to_foreground
from ..image.orientation import to_canonical
from ..image.volume import Volume
from ..terminology.lumens import Lumens


def hash_mask(mask: Volume) -> str:
    """Hash a label map's shape and labels, independently of its axis order."""
    labels = to_canonical(mask).array
    box = find_bounding_box(labels) or (slice(0, 0),) * 3
    extent = [labels.shape, *((axis.start, axis.stop) for axis in box)]
    return hashlib.sha256(json.dumps(extent).encode() + labels[box].tobytes()).hexdigest()


def hash_lumens(lumens: Lumens) -> str:
    """Hash the lumens' names and voxels, independently of their axis order and position."""
    digest = hashlib.sha256()
    for name, lumen in sorted(lumens.items()):
        if cropped := crop_to_foreground(to_canonical(lumen)):
            digest.update(f"{name}{cropped.array.shape}".encode() + cropped.array.tobytes())
    return digest.hexdigest()


def hash_grid(volume: Volume) -> str:
    """Hash a volume's shape and its affine, rounded to 0.1 mm, in canonical axis order."""
    grid = to_canonical(volume)
    # Adding 0 turns -0.0 into 0.0.
    geometry = (grid.array.shape, (grid.affine.round(1) + 0).tolist())
    return hashlib.sha256(repr(geometry).encode()).hexdigest()


def hash_scan(scan: Volume) -> str:
    """Hash a scan's shape, affine and all voxel values, in memory order."""
    digest = hashlib.sha256(repr((scan.array.shape, scan.affine.round(2).tolist())).encode())
    digest.update(scan.array.ravel(order="K").data)
    return digest.hexdigest()


def hash_path(path: Path) -> str:
    """Hash the resolved path itself, which may contain the patient's name."""
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def hash_file(path: Path) -> str:
    """Hash a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
