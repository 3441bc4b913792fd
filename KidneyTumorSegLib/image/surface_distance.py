"""Surface voxels of binary masks, and the distance between two surfaces."""

from scipy.spatial import KDTree

from .grid_resampling import get_foreground_points_mm
from .morphology import erode_mask
from .volume import Array, Volume


def extract_surface_points_mm(mask: Volume) -> Array:
    """Return the RAS centers of the boundary voxels of a boolean mask, of shape (N, 3)."""
    return get_foreground_points_mm(mask.with_array(mask.array & ~erode_mask(mask.array)))


def compute_min_surface_distance_mm(first: Volume, second: Volume) -> float:
    """Return the minimum distance between the boundary voxel centers of two nonempty masks."""
    tree = KDTree(extract_surface_points_mm(first), balanced_tree=False)
    return float(tree.query(extract_surface_points_mm(second))[0].min())
