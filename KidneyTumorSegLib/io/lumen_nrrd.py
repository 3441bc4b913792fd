"""Reader for the lumens in `anatomy.seg.nrrd`, as exported or as saved by Slicer."""

from pathlib import Path

from ..image.grid_resampling import union_masks
from ..image.orientation import to_canonical
from ..image.volume import Volume
from ..terminology.lumens import LUMEN_NAMES, Lumens, infer_lumen_name
from .seg_nrrd import read_nrrd_segments


def read_lumens(path: Path, grid: Volume) -> Lumens:
    """Read the lumen segments. Territories are skipped, because they are derived.

    Args:
        path: A `.seg.nrrd` file.
        grid: The volume onto whose canonical grid the masks are resampled.

    Returns:
        The non-empty lumens. Segments whose names denote the same lumen are merged.

    Raises:
        InputError: If the file is not a readable segmentation.
    """
    file_grid, segments, _ = read_nrrd_segments(path)
    lumens = {}
    for name in LUMEN_NAMES:
        masks = [
            file_grid.crop(segment.box).with_array(segment.mask)
            for segment in segments
            if infer_lumen_name(segment.name) == name
        ]
        if lumen := union_masks(masks, to_canonical(grid)):
            lumens[name] = lumen
    return lumens
