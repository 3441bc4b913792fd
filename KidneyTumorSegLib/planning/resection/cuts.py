"""The sites at which a resection cuts a vessel or the collecting system."""

import numpy as np
from scipy import ndimage

from ...image.boxes import CONNECTIVITY_26, find_bounding_box, find_connected_components, pad_box
from ...image.grid_resampling import get_foreground_points_mm
from ...image.morphology import dilate_mask, erode_mask
from ...image.volume import Array, Volume
from ...measurement.diameters import round_point
from ...measurement.resection_records import CutKind, CutStructure

ONE_VOXEL = (1, 1, 1)


def find_contact_voxels(region: Array, structure: Array) -> Array:
    """Return the voxels of `structure` that lie in `region` or share a face with it."""
    outside = erode_mask(np.pad(~region, 1, constant_values=True))[1:-1, 1:-1, 1:-1]
    return structure & ~outside


def find_lumen_cut_sites(kind: CutKind, region: Volume, lumen: Array) -> tuple[CutStructure, ...]:
    """Find where a lumen crosses the surface of an excised region.

    A vessel that only abuts the region is dissected free, whereas a calyx that abuts it is opened.

    Args:
        kind: The type of the lumen.
        region: The binary mask of the excised region, padded by two voxels.
        lumen: The lumen's binary mask on the same grid.

    Returns:
        One cut for each cross-section, and one for each fragment of `lumen` that is entirely
        inside `region`, by decreasing diameter.
    """
    removed = find_contact_voxels(region.array, lumen) if kind == "calyx" else lumen & region.array
    if (tight_box := find_bounding_box(removed)) is None:
        return ()
    box = pad_box(tight_box, region.spacing_mm, region)
    grid, removed = region.crop(box), removed[box]
    sections = removed & dilate_mask(lumen[box] & ~removed, ONE_VOXEL)
    fragments, _ = ndimage.label(removed, CONNECTIVITY_26)
    sections |= removed & ~np.isin(fragments, np.unique(fragments[sections]))
    cuts = (
        _measure_cut(kind, grid.crop(section_box).with_array(section))
        for section_box, section in find_connected_components(sections)
    )
    return tuple(sorted(cuts, key=lambda cut: -cut.diameter_mm))


def _measure_cut(kind: CutKind, section: Volume) -> CutStructure:
    points_mm = get_foreground_points_mm(section)
    offsets_mm = points_mm - points_mm.mean(axis=0)
    # An oblique section of a tube is an ellipse, whose minor axis is 4 standard deviations long.
    variance_mm2 = np.linalg.eigvalsh(offsets_mm.T @ offsets_mm / len(points_mm))[1]
    diameter_mm = 4 * np.sqrt(variance_mm2 + section.spacing_mm.min() ** 2 / 12)
    central_point_mm = points_mm[np.linalg.norm(offsets_mm, axis=1).argmin()]
    return CutStructure(kind, round_point(central_point_mm), round(float(diameter_mm), 1))
