"""Segment the body, spine and ribs by attenuation and position, as context for the approach."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...image.boxes import find_components_by_size, find_connected_components
from ...image.grid_alignment import sample_nearest_voxel
from ...image.grid_resampling import (
    create_axis_aligned_grid,
    crop_to_foreground,
    downsample_to_grid,
    get_corners_ras_mm,
    get_foreground_points_mm,
    resample_mask_to_grid,
)
from ...image.morphology import apply_binary_opening, dilate_mask, erode_mask
from ...image.volume import Array, Volume
from ...measurement.instances import KidneyInstances

CONTEXT_SPACING_MM = 2.0
# The context extends this far above and below the kidneys.
CONTEXT_PADDING_MM = 100
# Halfway between air and fat.
SKIN_THRESHOLD_HU = -500
# A scan whose lower values were clipped to a window has air at its minimum, if that is below fat.
MAX_CLIPPED_AIR_HU = -140
MIN_BONE_HU, MIN_CORTICAL_BONE_HU = 160, 240
# The spine is the bone in this box around its center: laterally, anteriorly and posteriorly.
SPINE_HALF_WIDTH_MM, SPINE_ANTERIOR_MM, SPINE_POSTERIOR_MM = 36, 45, 65
MAX_SPINE_OFFSET_MM = 35
MIN_SPINE_BONE_FRACTION, MIN_SPINE_COMPONENT_ML = 0.15, 5
# A lumbar transverse process ends closer to the midline than a rib does.
MIN_RIB_LATERAL_EXTENT_MM = 56
MIN_RIB_LENGTH_MM, MAX_RIB_CROSS_SECTION_MM2 = 20, 260
# A rib's distance from the trunk's axis, as a fraction of the skin's in the same direction.
MIN_RIB_RELATIVE_RADIUS = 0.6
MAX_RIB_HEAD_GAP_MM = 14
# More than two vertebral levels.
MAX_RIB_SEQUENCE_GAP_MM = 85


@dataclass(frozen=True, eq=False)
class Rib:
    """A rib that is traced to the spine.

    Attributes:
        points_mm: The RAS centers of its voxels.
        head_z_mm: The RAS z coordinate of its vertebral end.
        is_right: Whether it is on the patient's right.
    """

    points_mm: Array
    head_z_mm: float
    is_right: bool


@dataclass(frozen=True, eq=False)
class BodyContext:
    """Cropped binary masks on an axis-aligned 2 mm grid. A mask that was not found is None.

    Attributes:
        skin: The filled body, whose surface is the skin where the scan includes it.
        spine: The vertebrae.
        ribs: All ribs and rib fragments.
        traced_ribs: The ribs that reach the spine, from caudal to cranial.
        spine_x_mm: The RAS x coordinate of the spine's center.
        skin_points_mm: The body's boundary voxels that adjoin imaged air.
        truncation_points_mm: Those at the in-plane limit of the field of view.
    """

    skin: Volume | None
    spine: Volume | None
    ribs: Volume | None
    traced_ribs: list[Rib]
    spine_x_mm: float | None
    skin_points_mm: Array
    truncation_points_mm: Array


def segment_body_context(
    instances: KidneyInstances, excluded_masks: Iterable[Volume]
) -> BodyContext | None:
    """Segment the body, spine and ribs at the level of the kidneys.

    Args:
        instances: The kidneys and tumors, with their CT.
        excluded_masks: Opacified structures that are not bone, such as the aorta.

    Returns:
        The context, or None without a CT or a kidney.
    """
    scan = instances.scan
    if scan is None or not instances.regions:
        return None
    image = _resample_scan(scan, instances)
    is_imaged = ~np.isnan(image.array)
    min_hu = float(np.nanmin(image.array))
    has_air = min_hu <= MAX_CLIPPED_AIR_HU
    body = _segment_body(image.array > max(SKIN_THRESHOLD_HU, min_hu + 5)) if has_air else is_imaged
    excluded = np.zeros(body.shape, bool)
    for mask in (*(region.labels for region in instances.regions), *excluded_masks):
        excluded |= resample_mask_to_grid(mask, image).array
    bone = (image.array > MIN_BONE_HU) & body & ~dilate_mask(excluded, (1, 1, 1))
    spine, ribs, spine_x_mm = None, None, None
    traced_ribs: list[Rib] = []
    if (center_mm := _find_spine_center_mm(image.with_array(bone), body)) is not None:
        spine_x_mm = float(center_mm[0])
        spine = _segment_spine(image.with_array(bone), center_mm)
        ribs, traced_ribs = _segment_ribs(image, bone, body, center_mm)
    skin_points_mm, truncation_points_mm = _split_skin_from_field_of_view_edge(
        image.with_array(body), is_imaged, scan
    )
    skin = crop_to_foreground(image.with_array(body)) if has_air else None
    return BodyContext(
        skin, spine, ribs, traced_ribs, spine_x_mm, skin_points_mm, truncation_points_mm
    )


def _resample_scan(scan: Volume, instances: KidneyInstances) -> Volume:
    corners_mm = get_corners_ras_mm(scan)
    z_mm = np.concatenate([region.sample_points_mm[:, 2] for region in instances.regions])
    z_limits_mm = (z_mm.min() - CONTEXT_PADDING_MM, z_mm.max() + CONTEXT_PADDING_MM)
    corners_mm[:, 2] = corners_mm[:, 2].clip(*z_limits_mm)
    return downsample_to_grid(scan, create_axis_aligned_grid(corners_mm, CONTEXT_SPACING_MM))


def _segment_body(tissue: Array) -> Array:
    """Return the largest component with its holes filled. The opening detaches the table."""
    body = np.zeros(tissue.shape, bool)
    for box, mask in find_components_by_size(apply_binary_opening(tissue, (0, 2, 2), 2.3))[:1]:
        body[box] = mask
    for axial_slice in body:
        background, _ = ndimage.label(np.pad(~axial_slice, 1, constant_values=True))
        axial_slice[:] = background[1:-1, 1:-1] != background[0, 0]
    return body


def _split_skin_from_field_of_view_edge(
    body: Volume, is_imaged: Array, scan: Volume
) -> tuple[Array, Array]:
    """Split the body's in-plane boundary into the skin and the limits of the field of view."""
    interior = erode_mask(np.pad(body.array, ((1, 1), (0, 0), (0, 0)), "edge"))[1:-1]
    has_section = is_imaged.any(axis=(1, 2), keepdims=True)
    interior |= body.array & dilate_mask(~has_section, (1, 0, 0))
    points_mm = get_foreground_points_mm(body.with_array(body.array & ~interior))
    matrix_size = np.array(scan.array.shape[1:])
    offsets_mm = np.abs(scan.ras_to_index(points_mm)[:, 1:] - (matrix_size - 1) / 2)
    offsets_mm *= scan.spacing_mm[1:]
    limits_mm = matrix_size / 2 * scan.spacing_mm[1:] - 2 * CONTEXT_SPACING_MM
    is_truncated = (offsets_mm >= limits_mm).any(axis=1)
    # Many scanners fill a square matrix with air outside its inscribed circle.
    radii_mm = np.hypot(*offsets_mm.T)
    if (
        matrix_size[0] == matrix_size[1]
        and (radii_mm <= limits_mm[0] + 4 * CONTEXT_SPACING_MM).all()
    ):
        is_truncated |= radii_mm >= limits_mm[0]
    return points_mm[~is_truncated], points_mm[is_truncated]


def _find_spine_center_mm(bone: Volume, body: Array) -> Array | None:
    """Return the densest point of a craniocaudal mean projection, which blurs the oblique ribs."""
    slice_count = max(1, int(np.count_nonzero(body.any(axis=(1, 2)))))
    window = np.rint(np.array([66, 36]) / CONTEXT_SPACING_MM).astype(int)
    density = ndimage.uniform_filter(bone.array.sum(axis=0) / slice_count, window, mode="constant")
    # An enhanced spleen or a hip can be denser, but is far from the middle of the body.
    columns = np.arange(density.shape[1])
    center_column = np.average(columns, weights=body.sum(axis=(0, 1)) + 1e-9)
    density[:, np.abs(columns - center_column) * CONTEXT_SPACING_MM > MAX_SPINE_OFFSET_MM] = 0
    if density.max() < MIN_SPINE_BONE_FRACTION:
        return None
    return bone.index_to_ras([0, *np.unravel_index(density.argmax(), density.shape)])


def _get_offsets_mm(grid: Volume, center_mm: Array) -> tuple[Array, Array]:
    """Return the lateral distance of each column, and the anterior offset of each row."""
    _, row, column = grid.ras_to_index(center_mm)
    rows, columns = np.arange(grid.array.shape[1])[:, None], np.arange(grid.array.shape[2])
    return np.abs(columns - column) * CONTEXT_SPACING_MM, (row - rows) * CONTEXT_SPACING_MM


def _segment_spine(bone: Volume, center_mm: Array) -> Volume | None:
    lateral_mm, anterior_mm = _get_offsets_mm(bone, center_mm)
    in_box = (anterior_mm <= SPINE_ANTERIOR_MM) & (anterior_mm >= -SPINE_POSTERIOR_MM)
    in_box = in_box & (lateral_mm <= SPINE_HALF_WIDTH_MM)
    spine = np.zeros(bone.array.shape, bool)
    for box, mask in find_connected_components(bone.array & in_box):
        if np.count_nonzero(mask) * bone.voxel_volume_ml >= MIN_SPINE_COMPONENT_ML:
            spine[box] |= mask
    # Cancellous bone is often below the threshold, so close the gaps in the vertebral bodies.
    closed = ~apply_binary_opening(~spine, (2, 2, 2), 2.3) & in_box
    closed[[0, 1, -2, -1]] = False
    return crop_to_foreground(bone.with_array(spine | closed))


def _segment_ribs(
    image: Volume, bone: Array, body: Array, center_mm: Array
) -> tuple[Volume | None, list[Rib]]:
    lateral_mm, _ = _get_offsets_mm(image, center_mm)
    ribs, traced_ribs, candidates = np.zeros(bone.shape, bool), [], []
    trunk = image.with_array(body)
    trunk_center_mm = image.index_to_ras([0, *ndimage.center_of_mass(body.sum(axis=0))])
    for box, mask in find_connected_components(bone & (lateral_mm > SPINE_HALF_WIDTH_MM)):
        if image.array[box][mask].max() < MIN_CORTICAL_BONE_HU:
            continue
        points_mm = get_foreground_points_mm(image.crop(box).with_array(mask))
        length_mm = float(np.linalg.norm(np.ptp(points_mm, axis=0)))
        volume_mm3 = len(points_mm) * CONTEXT_SPACING_MM**3
        distances_mm = np.abs(points_mm[:, 0] - center_mm[0])
        if (
            length_mm < MIN_RIB_LENGTH_MM
            or volume_mm3 > MAX_RIB_CROSS_SECTION_MM2 * length_mm
            or distances_mm.max() < MIN_RIB_LATERAL_EXTENT_MM
        ):
            continue
        head_mm = points_mm[distances_mm <= distances_mm.min() + CONTEXT_SPACING_MM].mean(axis=0)
        is_traced = distances_mm.min() <= SPINE_HALF_WIDTH_MM + MAX_RIB_HEAD_GAP_MM
        is_traced &= -SPINE_POSTERIOR_MM < head_mm[1] - center_mm[1] < 0
        if is_traced:
            traced_ribs.append(Rib(points_mm, float(head_mm[2]), bool(head_mm[0] > center_mm[0])))
        if is_traced or _is_in_body_wall(points_mm, trunk, trunk_center_mm):
            candidates.append((box, mask, points_mm[:, 2].max()))
    traced_ribs = _select_rib_sequence(traced_ribs)
    min_z_mm = traced_ribs[0].head_z_mm - MAX_RIB_HEAD_GAP_MM if traced_ribs else -np.inf
    for box, mask, top_z_mm in candidates:
        if top_z_mm >= min_z_mm:
            ribs[box] |= mask
    return crop_to_foreground(image.with_array(ribs)), traced_ribs


def _select_rib_sequence(candidates: list[Rib]) -> list[Rib]:
    """Sort from caudal to cranial, without the pelvic or lumbar bone below a large gap."""
    ribs: list[Rib] = []
    for rib in sorted(candidates, key=lambda rib: -rib.head_z_mm):
        if ribs and ribs[-1].head_z_mm - rib.head_z_mm > MAX_RIB_SEQUENCE_GAP_MM:
            break
        ribs.append(rib)
    return ribs[::-1]


def _is_in_body_wall(points_mm: Array, body: Volume, trunk_center_mm: Array) -> bool:
    """Return whether nearly all points leave the body when scaled away from the trunk's axis."""
    scaled_mm = points_mm.copy()
    offsets_mm = points_mm[:, :2] - trunk_center_mm[:2]
    scaled_mm[:, :2] = trunk_center_mm[:2] + offsets_mm / MIN_RIB_RELATIVE_RADIUS
    return bool(sample_nearest_voxel(body, scaled_mm).mean() < 0.1)
