"""Write a comparison as JSON, and as an HTML page with each lesion's images side by side."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .. import NOTICE
from ..case.case import Case
from ..export.templating import render_template
from ..io.readers import PathSource
from ..measurement.warning_codes import ORIENTATION_CONTRADICTED
from ..rendering.colors import LESION_COLOR
from ..rendering.slice_renderer import AXIAL, CORONAL, SliceRenderer, ViewPlane
from ..terminology.labels import LABEL_COLORS
from ..utils.files import write_atomically
from .compare import load_time_points
from .comparison_text import (
    format_comparison_json,
    format_lesion_rows,
    format_lesion_size,
    format_lesion_title,
    format_scan_titles,
)
from .records import Comparison, LesionGrowth
from .time_points import TimePoint

COMPARISON_JSON_FILE_NAME, COMPARISON_PAGE_FILE_NAME = "comparison.json", "comparison.html"
MIN_COMPARISON_WIDTH_MM, COMPARISON_CONTEXT_MM = 110, 60


def write_comparison(
    comparison: Comparison,
    results: Sequence[Case | PathSource | TimePoint],
    output_directory: PathSource,
) -> Path:
    """Write `comparison.json` and `comparison.html`, replacing earlier ones.

    Args:
        comparison: The result of `compare`.
        results: The results that were compared, in the same order.
        output_directory: Created if it does not exist.

    Returns:
        The path of the HTML page.

    Raises:
        InputError: If a result is unreadable.
    """
    time_points, directory = load_time_points(results), Path(output_directory)
    lesions = [
        {
            "title": format_lesion_title(number, lesion),
            "rows": list(format_lesion_rows(lesion)),
            "images": {
                plane.name: [
                    _render_lesion_slice(lesion, scan_index, time_point, plane)
                    for scan_index, time_point in enumerate(time_points)
                ]
                for plane in (AXIAL, CORONAL)
            },
        }
        for number, lesion in enumerate(comparison.tumors, start=1)
    ]
    page = render_template(
        "comparison.html",
        notice=NOTICE,
        scans=list(format_scan_titles(comparison)),
        warnings=[warning.message for warning in comparison.warnings],
        lesions=lesions,
        without_ct=any(time_point.ct is None for time_point in time_points),
    )
    contents = {
        COMPARISON_JSON_FILE_NAME: format_comparison_json(comparison) + "\n",
        COMPARISON_PAGE_FILE_NAME: page,
    }
    directory.mkdir(parents=True, exist_ok=True)
    for file_name, text in contents.items():
        with write_atomically(directory / file_name) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")
    return directory / COMPARISON_PAGE_FILE_NAME


def _render_lesion_slice(
    lesion: LesionGrowth, scan_index: int, time_point: TimePoint, plane: ViewPlane
) -> bytes | None:
    """Return a JPEG through the lesion or its expected site, at the same scale for all scans."""
    point, size_mm = lesion.points_ras_mm[scan_index], lesion.sizes_mm[scan_index]
    if point is None:
        return None
    max_size_mm = max(filter(None, lesion.sizes_mm))
    width_mm = max(MIN_COMPARISON_WIDTH_MM, max_size_mm + COMPARISON_CONTEXT_MM)
    renderer = SliceRenderer(plane, np.array(point), width_mm)
    if time_point.ct:
        renderer.draw_ct(time_point.ct)
    fill_opacity = 0 if time_point.ct else 0.5
    for structure in time_point.case.structures:
        renderer.draw_mask(structure.mask, LABEL_COLORS[structure.label], fill_opacity)
    if size_mm is None:
        renderer.draw_dashed_circle(point, max_size_mm / 2, LESION_COLOR)
        renderer.draw_corner_text("not segmented")
    else:
        renderer.draw_corner_text(format_lesion_size(lesion, scan_index))
    may_be_mirrored = time_point.case.annotated_measurements.has_warning(ORIENTATION_CONTRADICTED)
    return renderer.to_jpeg(not may_be_mirrored)
