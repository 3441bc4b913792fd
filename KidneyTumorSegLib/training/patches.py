"""Builds a batch of patches on the training device, from the packed voxels and a batch table."""

from dataclasses import dataclass

import keras
import numpy as np
from keras import ops

from ..networks.resnet_unet import Tensor
from ..terminology.labels import CYST, KIDNEY, TUMOR
from .patch_centers import ARTERY, URETER, VEIN
from .patch_table import FLOAT_COLUMNS, INTEGER_COLUMNS, PasteKind
from .scan_cache import IGNORE_LABEL, convert_levels_to_hu
from .scan_pool import LABEL_FACTOR, VESSEL_FACTOR
from .tensor_filters import blur_slices, interpolate, upsample_field

KIDNEY_MASKS = {"kidney": KIDNEY, "tumor": TUMOR, "cyst": CYST, "uncertain": IGNORE_LABEL}
VESSEL_MASKS = {"artery": ARTERY, "vein": VEIN, "ureter": URETER, "unlabeled": IGNORE_LABEL}
ELASTIC_CELLS, MAX_ELASTIC_PIXELS = 5, 5


@dataclass(frozen=True)
class PatchBatch:
    """Tensors `[slice, row, column]`. `masks` are soft; `table` columns are `[slice, 1, 1]`."""

    hu: Tensor
    masks: dict[str, Tensor]
    table: dict[str, Tensor]
    neighbors: Tensor


class RunRandom:
    """Random tensors whose values are shared by the slices of a run."""

    _UNIFORM_COUNT = 96

    def __init__(self, run_indices: Tensor, seed: keras.random.SeedGenerator) -> None:
        self.seed, self._run_indices = seed, ops.reshape(run_indices, (-1,))
        self._slice_count = run_indices.shape[0]
        values = keras.random.uniform((self._slice_count, self._UNIFORM_COUNT, 1, 1), seed=seed)
        self._uniforms = iter(ops.unstack(ops.take(values, self._run_indices, axis=0), axis=1))

    def sample_uniform(self, low: float, high: float) -> Tensor:
        return low + (high - low) * next(self._uniforms)

    def sample_bernoulli(self, probability: float) -> Tensor:
        """Return 1.0 with the given probability, and otherwise 0.0."""
        return ops.cast(next(self._uniforms) < probability, "float32")

    def sample_smooth_noise_field(
        self, cell_count: int, side_pixels: int, slice_fraction: float = 0.5
    ) -> Tensor:
        """Return smooth unit noise. `slice_fraction` of its amplitude differs between slices."""
        noise = keras.random.normal((2, self._slice_count, cell_count, cell_count), seed=self.seed)
        shared = ops.take(noise[0], self._run_indices, axis=0) * (1 - slice_fraction**2) ** 0.5
        return upsample_field(shared + slice_fraction * noise[1], side_pixels)


def unstack_table(integers: Tensor, floats: Tensor) -> dict[str, Tensor]:
    return {
        name: values[:, index, None, None]
        for columns, values in [(INTEGER_COLUMNS, integers), (FLOAT_COLUMNS, floats)]
        for index, name in enumerate(columns)
    }


def make_pixel_grid(side_pixels: int) -> tuple[Tensor, Tensor]:
    pixels = np.arange(side_pixels, dtype=np.float32)
    return ops.convert_to_tensor(pixels[None, :, None]), ops.convert_to_tensor(pixels[None, None])


def build_patches(
    voxels: Tensor, table: dict[str, Tensor], side_pixels: int, random: RunRandom, pastes: bool
) -> PatchBatch:
    """Resample each row of `table` with an affine and an elastic deformation, then paste donors."""
    y, x = make_pixel_grid(side_pixels)
    anchor_dy, anchor_dx = y - table["anchor_y"], x - table["anchor_x"]
    paste_dy, paste_dx = y - table["paste_y"], x - table["paste_x"]
    # A pasted mass displaces the tissue around it, preserving that tissue's volume.
    in_plane_mm2 = (paste_dy**2 + paste_dx**2) * table["pixel_mm"] ** 2
    distance_mm3 = (in_plane_mm2 + (table["z_mm"] - table["paste_z_mm"]) ** 2 + 1e-3) ** 1.5
    contraction = ops.relu(1 - table["displacement_mm"] ** 3 / distance_mm3) ** (1 / 3) - 1
    # The deformation vanishes at the anchor, so that a click there stays on its target.
    amplitude = random.sample_uniform(0, MAX_ELASTIC_PIXELS)
    amplitude = amplitude * (1 - ops.exp(-(anchor_dy**2 + anchor_dx**2) / 200))
    dy, dx = (
        anchor
        + paste * contraction
        + amplitude * random.sample_smooth_noise_field(ELASTIC_CELLS, side_pixels, 0.1)
        for anchor, paste in [(anchor_dy, paste_dy), (anchor_dx, paste_dx)]
    )
    hu, masks = _sample_bilinear(
        voxels,
        (table["offset"], table["height"], table["width"]),
        table["source_y"] + table["matrix_yy"] * dy + table["matrix_yx"] * dx,
        table["source_x"] + table["matrix_xy"] * dy + table["matrix_xx"] * dx,
    )
    if pastes:
        hu, masks = _paste_donor_lesions(voxels, table, hu, masks, paste_dy, paste_dx)
    neighbors = ops.concatenate([table["previous"][:, 0], table["next"][:, 0]], axis=1)
    return PatchBatch(hu, masks, table, neighbors)


def _sample_bilinear(
    voxels: Tensor, layout: tuple[Tensor, Tensor, Tensor], y: Tensor, x: Tensor
) -> tuple[Tensor, dict[str, Tensor]]:
    """Sample the slices at `layout` (offset, height, width). Outside them lies the lowest level."""
    offset, height, width = layout
    max_y, max_x = ops.cast(height - 1, "float32"), ops.cast(width - 1, "float32")
    is_inside = ops.cast((y > -1) & (x > -1) & (y < max_y + 1) & (x < max_x + 1), "float32")
    y, x = ops.minimum(ops.relu(y), max_y - 1e-3), ops.minimum(ops.relu(x), max_x - 1e-3)
    corner = offset + ops.cast(y, "int32") * width + ops.cast(x, "int32")
    weight_y, weight_x = y - ops.floor(y), x - ops.floor(x)
    levels, masks = 0.0, dict.fromkeys([*KIDNEY_MASKS, *VESSEL_MASKS], 0.0)
    for row_step, row_weight in [(0, 1 - weight_y), (width, weight_y)]:
        for column_step, column_weight in [(0, 1 - weight_x), (1, weight_x)]:
            packed = ops.cast(ops.take(voxels, corner + row_step + column_step, axis=0), "int32")
            weight = row_weight * column_weight * is_inside
            levels += weight * ops.cast(packed % LABEL_FACTOR, "float32")
            label, vessel_label = packed % VESSEL_FACTOR // LABEL_FACTOR, packed // VESSEL_FACTOR
            for names, values in [(KIDNEY_MASKS, label), (VESSEL_MASKS, vessel_label)]:
                for name, value in names.items():
                    masks[name] += weight * ops.cast(ops.equal(values, value), "float32")
    return convert_levels_to_hu(levels), masks


def _paste_donor_lesions(
    voxels: Tensor,
    table: dict[str, Tensor],
    hu: Tensor,
    masks: dict[str, Tensor],
    dy: Tensor,
    dx: Tensor,
) -> tuple[Tensor, dict[str, Tensor]]:
    def get_column_equality_mask(column: str, value: int) -> Tensor:
        return ops.cast(ops.equal(table[column], int(value)), "float32")

    y = table["donor_y"] + table["donor_yy"] * dy + table["donor_yx"] * dx
    x = table["donor_x"] + table["donor_xy"] * dy + table["donor_xx"] * dx
    radius_mm = ops.sqrt(dy**2 + dx**2) * table["pixel_mm"]
    is_near = ops.cast(radius_mm < 0.95 * table["paste_mm"], "float32")
    is_kidney = get_column_equality_mask("paste", PasteKind.KIDNEY)
    hu_change, pasted_fraction, pasted_masks = 0.0, 0.0, dict.fromkeys(KIDNEY_MASKS, 0.0)
    for side in ("lower", "upper"):
        layout = table[f"donor_{side}_offset"], table["donor_height"], table["donor_width"]
        donor_hu, donor_masks = _sample_bilinear(voxels, layout, y, x)
        weight, fraction = is_near * table[f"donor_{side}_weight"], 0.0
        for name, label in KIDNEY_MASKS.items():
            is_copied = ops.maximum(is_kidney, get_column_equality_mask("donor_label", label))
            fraction += weight * donor_masks[name] * is_copied
            pasted_masks[name] += weight * donor_masks[name] * is_kidney
        blurred = blur_slices(fraction, 1.0)
        feathered = (fraction + blurred) / 2
        # A lesion's edge is a partial volume with the donor's fat, which would give the paste away.
        is_interior = ops.maximum(is_kidney, ops.clip(3 * blurred / (weight + 1e-3) - 2, 0, 1))
        texture_hu = (donor_hu - table["donor_hu"]) * table["texture_gain"]
        pasted_hu = table["paste_hu"] + texture_hu * interpolate(0.25, 1.0, is_interior)
        hu_change += feathered * (pasted_hu - hu)
        pasted_fraction += fraction
    pasted_masks["tumor"] += pasted_fraction * get_column_equality_mask("paste", PasteKind.TUMOR)
    pasted_masks["cyst"] += pasted_fraction * get_column_equality_mask("paste", PasteKind.CYST)
    return hu + hu_change, {
        name: mask * (1 - pasted_fraction) + pasted_masks.get(name, 0.0)
        for name, mask in masks.items()
    }
