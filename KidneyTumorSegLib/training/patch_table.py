"""The table of parameters from which the training device builds a batch: one row for each slice.

A batch is a sequence of runs, each of consecutive slices of one patch.
"""

from enum import IntEnum

import numpy as np

from ..image.volume import Array

type RunParameters = dict[str, Array | float]


class PasteKind(IntEnum):
    """What copy-paste augmentation inserts, and how it is labeled."""

    NONE = 0
    TUMOR = 1
    CYST = 2
    HARD_NEGATIVE = 3
    KIDNEY = 4


NO_CLICK_MM = 1e4
# Names and defaults. Offsets index the packed voxels; y and x are row and column.
INTEGER_COLUMNS: dict[str, float] = {
    **{"run": 0, "previous": 0, "next": 0, "offset": 0, "height": 2, "width": 2, "paste": 0},
    **{"donor_lower_offset": 0, "donor_upper_offset": 0, "donor_height": 2, "donor_width": 2},
    "donor_label": 0,
}
FLOAT_COLUMNS: dict[str, float] = {
    # The patch's `anchor` pixel samples the scan at `source`; `matrix` maps steps from there.
    **dict.fromkeys(["anchor_y", "anchor_x", "source_y", "source_x", "pixel_mm", "z_mm"], 0.0),
    **dict.fromkeys(["matrix_yy", "matrix_yx", "matrix_xy", "matrix_xx"], 0.0),
    **dict.fromkeys(["kidney_hu", "tumor_hu", "artery_hu", "vein_hu", "tumor_mm"], 0.0),
    **{"click_y": 0.0, "click_x": 0.0, "click_z_mm": NO_CLICK_MM},
    **dict.fromkeys(["paste_y", "paste_x", "paste_z_mm", "paste_mm", "paste_hu"], 0.0),
    **dict.fromkeys(["displacement_mm", "donor_y", "donor_x", "donor_hu", "texture_gain"], 0.0),
    **dict.fromkeys(["donor_yy", "donor_yx", "donor_xy", "donor_xx"], 0.0),
    **dict.fromkeys(["donor_lower_weight", "donor_upper_weight"], 0.0),
}


def create_default_patch_table(slice_count: int) -> dict[str, Array]:
    """Return every column, filled with its default."""
    return {
        name: np.full(slice_count, default, dtype)
        for columns, dtype in [(INTEGER_COLUMNS, np.int32), (FLOAT_COLUMNS, np.float32)]
        for name, default in columns.items()
    }


def stack_patch_table_columns(table: dict[str, Array]) -> tuple[Array, Array]:
    """Return the integer and the float columns as two `[slice, column]` arrays."""
    return (
        np.stack([table[name] for name in INTEGER_COLUMNS], axis=1),
        np.stack([table[name] for name in FLOAT_COLUMNS], axis=1),
    )


def name_matrix_entries(prefix: str, matrix: Array) -> RunParameters:
    names = [f"{prefix}_{suffix}" for suffix in ("yy", "yx", "xy", "xx")]
    return dict(zip(names, matrix.ravel(), strict=True))


def sample_augmentation_matrix(
    random: np.random.Generator, max_degrees: float, may_flip: bool
) -> Array:
    """Draw a 2 x 2 rotation with slight anisotropic scaling and, optionally, a left-right flip."""
    angle = np.radians(random.uniform(-max_degrees, max_degrees))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    flip = -1 if may_flip and random.random() < 0.5 else 1
    return rotation * [1, flip] * random.uniform(0.88, 1.12, 2)


def draw_log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** random.random()
