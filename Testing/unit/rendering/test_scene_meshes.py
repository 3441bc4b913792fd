"""Meshes preserve their masks' volumes, and the scene stays within its vertex budget."""

import numpy as np
import pytest
from helpers.meshes import compute_mask_volume_ml, compute_signed_volume_ml
from helpers.sample_case import create_sample_mask
from helpers.shapes import draw_mask, make_ellipsoid

from KidneyTumorSegLib import Case
from KidneyTumorSegLib.rendering import scene_meshes
from KidneyTumorSegLib.rendering.volume_preserving_mesh import (
    build_mesh_per_component,
    build_volume_preserving_mesh,
)

SPACINGS_MM = [(0.8, 0.8, 1), (0.8, 0.8, 5)]


def draw_ellipsoid_mask(radii_mm, spacing_mm):
    shapes = [(make_ellipsoid((0, 0, 0), radii_mm), 1)]
    labels = draw_mask(shapes, np.negative(radii_mm), radii_mm, spacing_mm)
    return labels.with_array(labels.array > 0)


@pytest.mark.parametrize("radii_mm", [(3, 3, 3), (1.6, 1.6, 40), (20, 20, 3), (15, 15, 15)])
@pytest.mark.parametrize("spacing_mm", SPACINGS_MM)
def test_mesh_preserves_volume(radii_mm, spacing_mm):
    mask = draw_ellipsoid_mask(radii_mm, spacing_mm)
    volume_ml = compute_signed_volume_ml(build_volume_preserving_mesh(mask, 1.0).triangles_ras_mm)
    assert volume_ml == pytest.approx(compute_mask_volume_ml(mask), rel=0.005)


@pytest.mark.parametrize("spacing_mm", SPACINGS_MM)
def test_sphere_mesh_has_no_staircase_artifact(spacing_mm):
    mesh = build_volume_preserving_mesh(draw_ellipsoid_mask((15, 15, 15), spacing_mm), 1.0)
    assert np.ptp(np.linalg.norm(mesh.vertices_ras_mm, axis=1)) < 0.4 * max(spacing_mm) + 0.2


def test_thin_branch_in_thick_slices_keeps_its_length_and_the_volume():
    trunk, branch = make_ellipsoid((0, 0, 0), (8, 8, 30)), make_ellipsoid((20, 0, 3), (25, 2, 2))
    labels = draw_mask([(trunk, 1), (branch, 1)], (-10, -10, -35), (50, 10, 35), (0.8, 0.8, 5))
    mask = labels.with_array(labels.array > 0)
    mesh = build_volume_preserving_mesh(mask, 0.8, is_tubular=True)
    assert mesh.vertices_ras_mm[:, 0].max() > 35
    volume_ml = compute_signed_volume_ml(mesh.triangles_ras_mm)
    assert volume_ml == pytest.approx(compute_mask_volume_ml(mask), rel=0.005)


def test_small_component_keeps_its_volume_next_to_a_large_one():
    shapes = [(make_ellipsoid((0, 0, 0), 20), 1), (make_ellipsoid((40, 0, 0), 3), 1)]
    labels = draw_mask(shapes, (-22, -22, -22), (46, 22, 22), (1, 1, 5))
    triangles = build_mesh_per_component(labels.with_array(labels.array > 0), 1.5).triangles_ras_mm
    gap_index = int(labels.ras_to_index((30, 0, 0))[0])
    expected_ml = labels.array[gap_index:].sum() * labels.voxel_volume_ml
    volume_ml = compute_signed_volume_ml(triangles[triangles[:, 0, 0] > 30])
    assert volume_ml == pytest.approx(expected_ml, rel=0.02)


def test_scene_is_coarsened_to_fit_the_vertex_budget(monkeypatch):
    monkeypatch.setattr(scene_meshes, "MAX_SCENE_VERTEX_COUNT", 6000)
    meshes = scene_meshes.build_scene_meshes(Case(create_sample_mask()))
    assert len(meshes) == 6
    assert 3000 < sum(len(scene_mesh.mesh.vertices_ras_mm) for scene_mesh in meshes) <= 6000
