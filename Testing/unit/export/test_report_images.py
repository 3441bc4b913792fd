"""The orientation and annotations of the report's images and of the index page's preview."""

import math
from itertools import combinations

import numpy as np
import pytest
from helpers.rendered_images import decode_pixels, find_color_pixels, locate_color
from helpers.sample_case import add_review_findings, create_sample_case
from helpers.shapes import BOTH_KIDNEYS, draw_kidneys_with_tumor, draw_mask, make_ellipsoid

from KidneyTumorSegLib import Case
from KidneyTumorSegLib.export.preview import write_preview
from KidneyTumorSegLib.export.report.slice_views import SliceViewRenderer
from KidneyTumorSegLib.rendering import mesh_renderer
from KidneyTumorSegLib.rendering.colors import LESION_COLOR
from KidneyTumorSegLib.rendering.mesh_renderer import exclude_overlay_meshes, render_mesh_views
from KidneyTumorSegLib.rendering.scene_meshes import build_scene_meshes
from KidneyTumorSegLib.terminology.labels import LABEL_COLORS, TUMOR

TUMOR_COLOR = LABEL_COLORS[TUMOR]


@pytest.fixture(scope="module", params=["axial", "flipped", "coronal"])
def case(request):
    """A tumor in the lateral, anterior, upper part of the left kidney, in each axis order."""
    return Case(draw_kidneys_with_tumor((-92, 18, 35), 12, spacing=(2, 2, 2), axes=request.param))


@pytest.fixture(scope="module")
def tumor_views(case):
    return SliceViewRenderer(case).render_tumor_views(0)


def test_slice_views_follow_radiological_convention(tumor_views):
    axial, coronal, sagittal = (locate_color(TUMOR_COLOR, view) for view in tumor_views)
    assert min(axial[0], coronal[0]) > 0.55 and sagittal[0] < 0.45
    assert max(axial[1], coronal[1], sagittal[1]) < 0.45


def test_margin_is_drawn_around_the_tumor(case, tumor_views):
    without_margin = SliceViewRenderer(case.entering(margin_mm=0)).render_tumor_views(0)[0]
    difference = np.abs(decode_pixels(tumor_views[0].jpeg) - decode_pixels(without_margin.jpeg))
    center = np.median(np.argwhere(difference.sum(axis=2) > 40), axis=0)[::-1] / len(difference)
    assert center == pytest.approx(locate_color(TUMOR_COLOR, tumor_views[0]), abs=0.15)


def test_mesh_views_show_the_tumor_on_the_correct_side(case):
    # The left kidney would tint the tumor in the posterior view.
    meshes = [
        m for m in exclude_overlay_meshes(build_scene_meshes(case)) if m.name != "Left kidney"
    ]
    anterior, posterior = (locate_color(TUMOR_COLOR, v) for v in render_mesh_views(meshes, True))
    assert posterior[0] < 0.4 and anterior[0] > 0.6 and anterior[1] < 0.45


def test_possible_lesion_is_circled():
    case = add_review_findings(Case(draw_mask(BOTH_KIDNEYS, spacing=(2, 2, 2))), (80, 5, 30))
    axial, *_ = SliceViewRenderer(case).render_lesion_views(case.measurements.possible_lesions[0])
    assert locate_color(LESION_COLOR, axial) == pytest.approx((0.5, 0.5), abs=0.1)


def test_labels_of_superimposed_tumors_do_not_overlap(monkeypatch):
    tumors = [(make_ellipsoid((80, y, 20), radius), 2) for y, radius in ((-20, 8), (0, 7), (20, 6))]
    case = Case(draw_mask([*BOTH_KIDNEYS, *tumors], spacing=(2, 2, 2)))
    meshes, positions = exclude_overlay_meshes(build_scene_meshes(case)), {}
    monkeypatch.setattr(
        mesh_renderer,
        "draw_text",
        lambda _, position, text, size: positions.update({text: position}),
    )
    for view_name in mesh_renderer.CAMERA_DIRECTION_BY_VIEW:
        render_mesh_views(meshes, True, [view_name])
        assert all(math.dist(positions[a], positions[b]) > 66 for a, b in combinations("123RL", 2))


@pytest.mark.parametrize(("uncertain_tumor", "is_on_image_right"), [(None, True), (2, False)])
def test_preview_shows_the_uncertain_tumor_before_the_largest(
    tmp_path, uncertain_tumor, is_on_image_right
):
    write_preview(add_review_findings(create_sample_case(), tumor=uncertain_tumor), tmp_path / "p")
    axial_pixels = decode_pixels((tmp_path / "p").read_bytes())[:210]
    columns = find_color_pixels(axial_pixels, TUMOR_COLOR)[:, 0]
    assert len(columns) > 50 and all((columns > 210) == is_on_image_right)
