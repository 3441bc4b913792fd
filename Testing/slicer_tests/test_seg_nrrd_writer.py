"""`.seg.nrrd` round trips, through this library's reader and through Slicer's core."""

import ast
import subprocess
import sys
from types import SimpleNamespace

import nrrd
import numpy as np
import pytest
from helpers.sample_case import SAMPLE_SEGMENT_NAMES, create_sample_case, create_sample_mask

from KidneyTumorSegLib import InputError, export_all, measure, read_mask
from KidneyTumorSegLib.image.grid_alignment import are_masks_equal
from KidneyTumorSegLib.terminology.segment_codes import infer_label

TUMOR_1_RAS_MM = (-87, 12, 25)
# Runs in a subprocess, so that other tests' libraries are not loaded together with Slicer's.
SLICER_SCRIPT = """
import sys
import numpy as np
import slicer

directory = sys.argv[1]
scene = slicer.vtkMRMLScene()
logic = slicer.vtkSlicerSegmentationsModuleLogic()
logic.SetMRMLScene(scene)
node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
storage = scene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
storage.SetFileName(f"{directory}/segmentation.seg.nrrd")
assert storage.ReadData(node)
node.CreateClosedSurfaceRepresentation()
segmentation = node.GetSegmentation()

def get_center(bounds):
    return np.reshape(bounds, (3, 2)).mean(axis=1).round().tolist()

for id in segmentation.GetSegmentIDs():
    segment = segmentation.GetSegment(id)
    bounds = node.GetClosedSurfaceInternalRepresentation(id).GetBounds()
    print([segment.GetName(), segment.GetColor(), segment.GetTerminology(), get_center(bounds)])

model = scene.AddNewNodeByClass("vtkMRMLModelNode")
meshes = scene.AddNewNodeByClass("vtkMRMLModelStorageNode")
meshes.SetFileName(f"{directory}/tumor_1.stl")
assert meshes.ReadData(model)
print(get_center(model.GetPolyData().GetBounds()))

# Add a renamed copy of a tumor, which needs a second layer, and crop the file to the segments.
copy = slicer.vtkSegment()
copy.DeepCopy(segmentation.GetSegment("Tumor_2"))
copy.SetName("Art\\u00e8re")
copy.RemoveTag("TerminologyEntry")
segmentation.AddSegment(copy)
storage.SetCropToMinimumExtent(True)
storage.SetFileName(f"{directory}/saved.seg.nrrd")
assert storage.WriteData(node)
"""


@pytest.fixture(scope="module")
def slicer_round_trip(tmp_path_factory):
    """The exported case, what Slicer read from its files, and the file that Slicer saved."""
    case, directory = (
        create_sample_case(create_sample_mask("flipped")),
        tmp_path_factory.mktemp("nrrd"),
    )
    export_all(case, directory, "seg.nrrd,stl")
    process = subprocess.run(
        [sys.executable, "-c", SLICER_SCRIPT, directory], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    *segments, stl_center = map(ast.literal_eval, process.stdout.splitlines())
    return SimpleNamespace(
        case=case, segments=segments, stl_center=stl_center, saved_path=directory / "saved.seg.nrrd"
    )


@pytest.fixture
def nrrd_path(tmp_path):
    return export_all(create_sample_case(), tmp_path, "seg.nrrd")[0]


@pytest.mark.slicer
def test_slicer_reads_segment_metadata(slicer_round_trip):
    names, colors, terminologies, _ = zip(*slicer_round_trip.segments, strict=True)
    assert list(names) == SAMPLE_SEGMENT_NAMES
    assert colors[2] == pytest.approx((0.35, 0.8, 0.3))
    assert "SCT^64033007^Kidney~SCT^7771000^Left" in terminologies[0]
    assert "SCT^4147007^Mass" in terminologies[2]


@pytest.mark.slicer
def test_slicer_places_segments_in_patient_space(slicer_round_trip):
    left_kidney, right_kidney, tumor, *_ = (center for *_, center in slicer_round_trip.segments)
    assert tumor == pytest.approx(TUMOR_1_RAS_MM, abs=2) and left_kidney[0] < 0 < right_kidney[0]


@pytest.mark.slicer
def test_slicer_places_stl_in_patient_space(slicer_round_trip):
    assert slicer_round_trip.stl_center == pytest.approx(TUMOR_1_RAS_MM, abs=2)


@pytest.mark.slicer
def test_cropped_layered_file_from_slicer_reads_onto_the_full_grid(slicer_round_trip):
    path, mask = slicer_round_trip.saved_path, slicer_round_trip.case.mask
    layer_count, *shape = nrrd.read_header(str(path))["sizes"]
    assert layer_count == 2 and np.prod(shape) < mask.array.size
    assert are_masks_equal(read_mask(path), mask)
    assert not any(kidney.cut_off for kidney in measure(path).kidneys)


@pytest.mark.slicer
def test_segment_added_in_slicer_gets_a_distance(slicer_round_trip, command):
    output = command("measure", slicer_round_trip.saved_path).stdout
    assert "To Artère: abuts" in output
    assert "Not counted as kidney, tumor or cyst: Artère" in output


@pytest.mark.parametrize("axes", ["axial", "sagittal", "oblique", "tilted"])
def test_seg_nrrd_round_trip(tmp_path, axes):
    case = create_sample_case(create_sample_mask(axes))
    (path,) = export_all(case, tmp_path, "seg.nrrd")
    mask = read_mask(path)
    assert np.array_equal(mask.array, case.mask.array)
    assert mask.affine == pytest.approx(case.mask.affine)


def test_seg_nrrd_without_renal_segments_is_rejected(nrrd_path):
    array, header = nrrd.read(str(nrrd_path))
    for index in range(len(SAMPLE_SEGMENT_NAMES)):
        header |= {f"Segment{index}_Name": "Liver", f"Segment{index}_Tags": ""}
    nrrd.write(str(nrrd_path), array, header)
    with pytest.raises(InputError, match="no segment is named or coded as kidney"):
        read_mask(nrrd_path)


def test_truncated_seg_nrrd_is_rejected(nrrd_path):
    content = nrrd_path.read_bytes()
    for length in (len(content) - 500, 100, 3):
        nrrd_path.write_bytes(content[:length])
        with pytest.raises(InputError, match="corrupt or truncated"):
            read_mask(nrrd_path)


def test_label_is_inferred_from_renal_segment_names():
    expected = {
        "kidney_left": 1,
        "Kidneys": 1,
        "Renal mass": 2,
        "rightTumour 2": 2,
        "kidney cysts": 3,
    }
    assert {name: infer_label(name) for name in expected} == expected


def test_other_segment_names_get_no_label():
    assert not any(map(infer_label, ["liver tumor", "renal artery", "Segment_1", "Tumor margin"]))


def test_coded_mass_is_a_tumor_only_in_the_kidney():
    mass, kidney, liver = "4147007", "64033007", "10200004"
    assert infer_label("A", mass, kidney) == 2 and infer_label("A", mass, liver) is None
