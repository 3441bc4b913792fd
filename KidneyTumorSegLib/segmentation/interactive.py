"""Corrects a mask by clicks. A positive click adds tumor, and a negative click removes it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..image.boxes import find_bounding_box
from ..image.grid_alignment import sample_nearest_voxel
from ..image.orientation import Reorientation, is_same_grid
from ..image.volume import Volume
from ..inference.member_prediction import NO_CLICKS, ClickPrompt, Point
from ..io.readers import PathSource
from ..models.loading import Model, load_model
from ..networks.device import DeviceChoice
from ..postprocessing.trimmed_voxels import find_trimmed_parenchyma
from ..terminology.labels import KIDNEY, TUMOR
from ..utils.errors import InputError
from .click_correction import add_tumor_voxels, remove_tumor_voxels
from .click_regions import Click, format_point

# A click cancels an earlier click of the opposite sign within this distance.
CONTRADICTION_RADIUS_MM = 6


@dataclass(frozen=True, eq=False)
class ClickResult:
    """The mask after a click, and whether the clicked tumor needs review. None leaves its flag."""

    mask: Volume
    needs_review: bool | None


def add_tumor(
    scan: Volume,
    mask: Volume,
    point_ras_mm: Sequence[float],
    model: PathSource | Model = "bundled",
    device: DeviceChoice = "auto",
) -> Volume:
    """Apply one positive click.

    Args:
        scan: The CT.
        mask: Labels on the CT's grid.
        point_ras_mm: A point inside a tumor, or inside a part of one that the mask lacks.
        model: "bundled", a model directory or a loaded model.
        device: Where the networks run.

    Returns:
        A copy of `mask` in which only the tumor at the point has changed.

    Raises:
        InputError: If the point is outside the scan or far from any kidney, or the grids differ.
    """
    return apply_click(scan, mask, point_ras_mm, model=load_model(model, device)).mask


def apply_click(
    scan: Volume,
    mask: Volume,
    point_ras_mm: Sequence[float],
    model: Model,
    is_positive: bool = True,
    earlier_clicks: ClickPrompt = NO_CLICKS,
) -> ClickResult:
    """Correct a copy of `mask` near one click. The networks also see `earlier_clicks`."""
    validate_point(scan, point_ras_mm)
    validate_click_support(model)
    if not is_same_grid(scan, mask):
        raise InputError("the mask", "does not lie on the CT's grid")
    reorientation = Reorientation.from_volume(scan)
    scan = reorientation.apply(scan)
    labels = scan.with_array(reorientation.apply(mask).array.copy(order="K"))
    point = tuple(map(float, point_ras_mm))
    voxel = np.rint(scan.ras_to_index(point)).astype(int).clip(0, np.array(scan.array.shape) - 1)
    click = Click(
        point, voxel, _select_consistent_clicks(earlier_clicks, labels, point, is_positive)
    )
    needs_review = None
    if is_positive:
        needs_review = add_tumor_voxels(scan, labels, click, model)
    else:
        remove_tumor_voxels(scan, labels, click, model)
        _fill_trimmed_voxels(reorientation.apply(mask), labels, scan)
    return ClickResult(mask.with_array(reorientation.apply_inverse(labels.array)), needs_review)


def _fill_trimmed_voxels(before: Volume, labels: Volume, scan: Volume) -> None:
    """Label as kidney, in place, the removed voxels that would leave a cavity in it."""
    if box := find_bounding_box(before.array):
        region = labels.array[box]
        region[find_trimmed_parenchyma(before.crop(box), region, scan.array[box])] = KIDNEY


def _select_consistent_clicks(
    clicks: ClickPrompt, labels: Volume, new_point: Point, is_positive: bool
) -> ClickPrompt:
    """Drop the clicks that an undo, a manual edit or the new click has overridden."""

    def select_points(points: tuple[Point, ...], are_positive: bool) -> tuple[Point, ...]:
        return tuple(
            point
            for point in points
            if (sample_nearest_voxel(labels, np.array([point]))[0] == TUMOR) == are_positive
            and (
                are_positive == is_positive or math.dist(point, new_point) > CONTRADICTION_RADIUS_MM
            )
        )

    return ClickPrompt(select_points(clicks.positive, True), select_points(clicks.negative, False))


def validate_click_support(model: Model) -> None:
    if not model.manifest.takes_clicks:
        raise InputError(f"the model {model.manifest.name}", "was not trained on clicks")


def validate_point(scan: Volume, point_ras_mm: Sequence[float]) -> None:
    name = format_point(point_ras_mm)
    if len(point_ras_mm) != 3:
        raise InputError(name, "needs three coordinates")
    index = scan.ras_to_index(point_ras_mm)
    if not ((index >= -0.5) & (index <= np.array(scan.array.shape) - 0.5)).all():
        raise InputError(name, "lies outside the scan (points are RAS millimeters)")
