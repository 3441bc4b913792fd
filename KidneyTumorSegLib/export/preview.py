"""`preview.jpg`: the thumbnail on the index page. Every run writes one, so it must be fast."""

from pathlib import Path

import numpy as np

from ..case.case import Case
from ..formatting.summary_text import has_reliable_orientation
from ..measurement.records import Measurements, Point
from ..rendering.colors import LESION_COLOR
from ..rendering.drawing import encode_jpeg, tile_images
from ..rendering.slice_renderer import AXIAL, CORONAL, SliceRenderer, compute_ras_bounds
from ..terminology.labels import LABEL_COLORS

PREVIEW_SLICE_SIZE_PX = (420, 210)
MIN_PREVIEW_WIDTH_MM = 220
PREVIEW_PADDING_MM = 15


def write_preview(case: Case, path: Path) -> None:
    """Write an axial slice above a coronal one, through the finding that most needs review.

    Args:
        case: The case. If its mask is empty, no file is written.
        path: The JPEG file.
    """
    if not case.structures:
        return
    measurements, scan = case.annotated_measurements, case.instances.scan
    center_mm, size_mm = compute_ras_bounds(structure.mask for structure in case.structures)
    size_mm += 2 * PREVIEW_PADDING_MM
    aspect_ratio = PREVIEW_SLICE_SIZE_PX[0] / PREVIEW_SLICE_SIZE_PX[1]
    width_mm = max(MIN_PREVIEW_WIDTH_MM, size_mm[0], aspect_ratio * size_mm[1:].max())
    focus_mm = np.array(_select_focus_point(measurements) or center_mm)
    images = []
    for plane in (AXIAL, CORONAL):
        slice_center_mm = plane.project_point(center_mm, focus_mm)
        renderer = SliceRenderer(plane, slice_center_mm, width_mm, PREVIEW_SLICE_SIZE_PX)
        if scan:
            renderer.draw_ct(scan)
        for structure in case.structures:
            renderer.draw_mask(structure.mask, LABEL_COLORS[structure.label], 0 if scan else 0.5)
        for lesion in measurements.possible_lesions:
            point_mm, diameter_mm = lesion.point_ras_mm, lesion.axial_long_axis_mm
            if abs((point_mm - focus_mm) @ plane.normal) <= diameter_mm / 2:
                renderer.draw_dashed_circle(point_mm, diameter_mm, LESION_COLOR)
        images.append(renderer.to_image(has_reliable_orientation(measurements)))
    path.write_bytes(encode_jpeg(tile_images(images, column_count=1)))


def _select_focus_point(measurements: Measurements) -> Point | None:
    """Prefer an uncertain tumor, then a possible lesion, then the largest tumor."""
    uncertain = [tumor for tumor in measurements.tumors if tumor.check_outline]
    findings = uncertain or measurements.possible_lesions or measurements.tumors
    return findings[0].point_ras_mm if findings else None
