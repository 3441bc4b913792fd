"""STL meshes are watertight, preserve volume, and follow the mask."""

import pytest
import trimesh
from helpers.sample_case import create_sample_case, create_sample_mask

from KidneyTumorSegLib import export_all
from KidneyTumorSegLib.terminology.labels import KIDNEY, TUMOR


@pytest.fixture(scope="module", params=["axial", "flipped", "tilted"])
def meshes_with_records(request, tmp_path_factory):
    case, directory = (
        create_sample_case(create_sample_mask(request.param)),
        tmp_path_factory.mktemp("stl"),
    )
    export_all(case, directory, "stl")
    records = {"left_kidney": case.measurements.kidneys[0], "tumor_2": case.measurements.tumors[1]}
    return [
        (trimesh.load_mesh(directory / f"{name}.stl"), record) for name, record in records.items()
    ]


def test_stl_is_watertight_with_consistent_winding(meshes_with_records):
    for mesh, _ in meshes_with_records:
        assert mesh.is_watertight and mesh.is_winding_consistent


def test_stl_signed_volume_matches_the_measurement(meshes_with_records):
    for mesh, record in meshes_with_records:
        assert mesh.volume / 1000 == pytest.approx(record.volume_ml, rel=0.02)


def test_stl_of_a_deleted_tumor_is_removed_but_user_files_are_not(tmp_path):
    export_all(create_sample_case(), tmp_path, "stl")
    (tmp_path / "my_tumor_2.stl").write_text("user file")
    mask = create_sample_mask()
    mask.array[mask.array == TUMOR] = KIDNEY
    export_all(create_sample_case(mask, create_sample_case().ct), tmp_path, "stl")
    assert [path.name for path in tmp_path.glob("*tumor*")] == ["my_tumor_2.stl"]
