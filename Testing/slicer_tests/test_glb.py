"""`model.glb`, read back by VTK as an independent reader."""

import json
from typing import NamedTuple

import numpy as np
import pytest
from helpers.meshes import compute_mask_volume_ml, compute_signed_volume_ml
from helpers.sample_case import SAMPLE_SEGMENT_NAMES, create_sample_case, create_sample_mask
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOGeometry import vtkGLTFReader

from KidneyTumorSegLib import Case, export_all, resection
from KidneyTumorSegLib.terminology.labels import LABEL_COLORS, TUMOR


class GltfNode(NamedTuple):
    triangles_mm: np.ndarray
    rgba: np.ndarray


def read_gltf_nodes(path):
    """Return the nodes by name. VTK drops the names, so they are read from the JSON chunk."""
    reader, nodes = vtkGLTFReader(), {}
    reader.SetFileName(str(path))
    reader.Update()
    content = path.read_bytes()
    document = json.loads(content[20 : 20 + int.from_bytes(content[12:16], "little")])
    iterator = reader.GetOutput().NewIterator()
    iterator.InitTraversal()
    for name in (node["name"] for node in document["nodes"] if "mesh" in node):
        block = iterator.GetCurrentDataObject()
        faces = vtk_to_numpy(block.GetPolys().GetConnectivityArray()).reshape(-1, 3)
        rgba = vtk_to_numpy(block.GetFieldData().GetArray("BaseColorMultiplier")).ravel()
        nodes[name] = GltfNode(1000.0 * vtk_to_numpy(block.GetPoints().GetData())[faces], rgba)
        iterator.GoToNextItem()
    return nodes


@pytest.fixture(scope="module")
def case():
    return create_sample_case(create_sample_mask("flipped"))


@pytest.fixture(scope="module")
def nodes(case, tmp_path_factory):
    glb_path, _ = export_all(case, tmp_path_factory.mktemp("model"), "model")
    return read_gltf_nodes(glb_path)


def test_glb_has_a_named_node_for_each_structure(nodes):
    assert set(nodes) == {*SAMPLE_SEGMENT_NAMES, "Margin, 5 mm"}


def test_glb_meshes_preserve_volume(case, nodes):
    masks = {structure.name: structure.mask for structure in case.structures}
    for name, mask in (masks | {"Margin, 5 mm": resection(case.mask).margin}).items():
        volume_ml = compute_signed_volume_ml(nodes[name].triangles_mm)
        assert volume_ml == pytest.approx(compute_mask_volume_ml(mask), rel=0.005)


def test_glb_tumor_has_its_color_in_linear_rgb(nodes):
    expected = [*np.power(LABEL_COLORS[TUMOR], 2.2), 1]
    assert nodes["Tumor 1"].rgba == pytest.approx(expected, abs=0.01)


def test_glb_kidney_is_translucent(nodes):
    assert nodes["Left kidney"].rgba[3] < 0.5


def test_glb_axes_are_left_superior_anterior(nodes):
    left, right = (nodes[f"Tumor {n}"].triangles_mm.mean(axis=(0, 1)) for n in (1, 2))
    assert left - right == pytest.approx((177, 45, 12), abs=1.5)


def test_empty_mask_gives_a_page_without_a_glb(tmp_path):
    mask = create_sample_mask()
    (page_path,) = export_all(Case(mask.with_array(0 * mask.array)), tmp_path, "model")
    assert "No kidney found." in page_path.read_text("utf-8")
