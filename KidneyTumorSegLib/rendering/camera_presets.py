"""Camera orientations of a 3D view: facing a tumor, anatomical, and of the surgical approaches."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from ..case.case import Case
from ..image.grid_resampling import get_corners_ras_mm
from ..image.volume import Array
from ..terminology.labels import KIDNEY, TUMOR
from ..utils.errors import InputError

ANTERIOR, SUPERIOR = (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
# A tumor whose center is this close to its kidney's, in the axial plane, faces no direction.
MIN_TUMOR_OFFSET_MM = 5
# The largest lateral component of a unit view direction. The hilum stays in profile below it.
MAX_LATERAL_COMPONENT = 0.55


class CameraPreset(StrEnum):
    """The names that `compute_camera_pose` accepts."""

    TUMOR = "tumor"
    ANTERIOR = "anterior"
    POSTERIOR = "posterior"
    RIGHT_TRANSPERITONEAL = "right transperitoneal"
    LEFT_TRANSPERITONEAL = "left transperitoneal"
    RIGHT_RETROPERITONEAL = "right retroperitoneal"
    LEFT_RETROPERITONEAL = "left retroperitoneal"


# (direction toward the camera, up direction) for the right kidney, in the flank position.
RIGHT_APPROACH_DIRECTIONS = {
    "transperitoneal": ((0.15, 0.95, -0.25), (1.0, 0.0, 0.0)),
    "retroperitoneal": ((0.45, -0.7, -0.55), (0.8, 0.6, 0.0)),
}


@dataclass(frozen=True, eq=False)
class CameraPose:
    """An orientation, and the points that the view must contain.

    Attributes:
        toward_camera: The RAS unit vector from the subject to the camera.
        up: The RAS unit vector that points up on the screen, orthogonal to `toward_camera`.
        points_ras_mm: The corners of the framed structures' bounding boxes, of shape (N, 3).
    """

    toward_camera: Array
    up: Array
    points_ras_mm: Array


def compute_camera_pose(case: Case, preset: str, tumor_number: int = 1) -> CameraPose:
    """Compute the camera pose of a preset.

    Args:
        case: The case whose kidneys and tumors are framed.
        preset: A `CameraPreset` value. "tumor" is the anterior view if there is no such tumor.
        tumor_number: The 1-based number of the tumor that the preset "tumor" faces.

    Returns:
        The pose. That of one kidney also frames the midline, where its vessels originate.

    Raises:
        InputError: If `preset` is unknown, the mask is empty, or the approach is to a side that
            has no kidney.
    """
    if preset not in tuple(CameraPreset):
        raise InputError("the view", f"must be one of {', '.join(CameraPreset)}; got {preset!r}")
    tumors = case.annotated_measurements.tumors
    side, _, approach = preset.rpartition(" ")
    toward_camera, up = np.array(ANTERIOR), np.array(SUPERIOR)
    if side:
        mirror = (1 if side == "right" else -1, 1, 1)
        toward_camera, up = np.multiply(RIGHT_APPROACH_DIRECTIONS[approach], mirror)
    elif preset == CameraPreset.POSTERIOR:
        toward_camera = -toward_camera
    elif preset == CameraPreset.TUMOR and 1 <= tumor_number <= len(tumors):
        side = tumors[tumor_number - 1].side or ""
        toward_camera = _compute_tumor_direction(case, tumor_number - 1, side)
    masks = [structure.mask for structure in case.structures if side in ("", structure.side)]
    if not masks:
        raise InputError("the view", f"the segmentation has no {f'{side} kidney'.strip()}")
    points_mm = np.vstack([get_corners_ras_mm(mask, padding_voxels=0.5) for mask in masks])
    if side:
        kidneys = (structure.mask for structure in case.structures if structure.label == KIDNEY)
        all_points_mm = np.vstack([points_mm, *map(get_corners_ras_mm, kidneys)])
        midline_x_mm = _get_box_center(all_points_mm)[0]
        points_mm = np.vstack([points_mm, (midline_x_mm, *_get_box_center(points_mm)[1:])])
    toward_camera = toward_camera / np.linalg.norm(toward_camera)
    up = up - (up @ toward_camera) * toward_camera
    return CameraPose(toward_camera, up / np.linalg.norm(up), points_mm)


def _compute_tumor_direction(case: Case, tumor_index: int, side: str) -> Array:
    """Return the axial direction from the kidney to its tumor, never across the midline."""
    kidney_index = case.annotated_measurements.tumors[tumor_index].kidney_index
    if kidney_index is None:
        return np.array(ANTERIOR)
    tumor = [structure for structure in case.structures if structure.label == TUMOR][tumor_index]
    masks = (tumor.mask, case.structures[kidney_index].mask)
    tumor_center_mm, kidney_center_mm = (_get_box_center(get_corners_ras_mm(m)) for m in masks)
    x_mm, y_mm, _ = tumor_center_mm - kidney_center_mm
    if (offset_mm := np.hypot(x_mm, y_mm)) < MIN_TUMOR_OFFSET_MM:
        return np.array(ANTERIOR)
    limits = {"right": (0, MAX_LATERAL_COMPONENT), "left": (-MAX_LATERAL_COMPONENT, 0)}
    x = np.clip(x_mm / offset_mm, *limits.get(side, (0, 0)))
    return np.array([x, np.copysign(np.sqrt(1 - x**2), y_mm), 0])


def _get_box_center(points_mm: Array) -> Array:
    return (points_mm.min(axis=0) + points_mm.max(axis=0)) / 2
