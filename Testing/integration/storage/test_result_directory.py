"""Saving and measuring a result directory loses no edit, and text in tables stays text."""

import json
from dataclasses import replace

import nrrd
import numpy as np
import pytest
from helpers.result_directories import paint_nifti, read_csv_rows
from helpers.sample_case import create_sample_case, create_sample_mask
from helpers.shapes import LEFT_KIDNEY, create_ct_for_mask, draw_mask

from KidneyTumorSegLib import Case, InputError, export_all, open_case, plan, read_mask
from KidneyTumorSegLib.batch.given_entries import GivenEntries
from KidneyTumorSegLib.batch.measure_masks import MeasureOptions, measure_masks
from KidneyTumorSegLib.case.record import CaseRecord
from KidneyTumorSegLib.cohort.output_directory import BatchItemResult, OutputDirectory
from KidneyTumorSegLib.cohort.summary_table import read_summary
from KidneyTumorSegLib.image.grid_alignment import are_masks_equal
from KidneyTumorSegLib.io.nifti import write_nifti
from KidneyTumorSegLib.io.readers import read_mask_file
from KidneyTumorSegLib.measurement.laterality import apply_orientation_conflict
from KidneyTumorSegLib.measurement.missing_values import MissingReason
from KidneyTumorSegLib.measurement.records import PossibleLesion, QualityWarning
from KidneyTumorSegLib.pipeline import SegmentedCase


def create_segmented_case(mask, measurements, ct=None):
    """Create a case whose provenance says that a model produced the mask."""
    result = SegmentedCase(mask, measurements, ct)
    provenance = {
        "scan_sha256": "0" * 64,
        "model": "bundled 1",
        "automatic_mask_hash": result.mask_hash,
    }
    return result.with_provenance(**provenance)


@pytest.fixture(scope="module")
def result():
    return create_segmented_case(create_sample_mask(), plan(create_sample_mask()))


@pytest.fixture(scope="module")
def edited_mask():
    """The sample mask without its larger tumor, so that the other becomes tumor 1."""
    mask = create_sample_mask()
    left = mask.array[: len(mask.array) // 2]
    left[left == 2] = 1
    return mask


@pytest.fixture
def directory(result, tmp_path):
    result.save(tmp_path / "case")
    return tmp_path / "case"


def create_options(margin_mm=None, egfr=None, patient=None, **options):
    return MeasureOptions(entries=GivenEntries(margin_mm, egfr, patient), **options)


def measure_again(directory, name="segmentation.nii.gz", **options):
    (item_result,) = measure_masks([directory / name], directory.parent, create_options(**options))
    return item_result


def get_warning_codes(item_result):
    return [warning.code for warning in item_result.measurements.warnings]


@pytest.mark.parametrize("method", ["by hand", "measured again"])
def test_save_rejects_edited_mask_without_overwrite(result, edited_mask, directory, method):
    write_nifti(edited_mask, directory / "segmentation.nii.gz")
    if method == "measured again":
        assert len(measure_again(directory).measurements.tumors) == 1
        assert read_summary(directory.parent)[0]["status"] == "edited"
    with pytest.raises(InputError, match="edited"):
        result.save(directory)
    assert are_masks_equal(read_mask(directory), edited_mask)
    result.save(directory, overwrite=True)
    assert are_masks_equal(read_mask(directory), result.mask)


def test_deleted_nifti_is_restored_from_edited_seg_nrrd(edited_mask, directory, tmp_path):
    (path,) = export_all(create_sample_case(edited_mask), tmp_path / "elsewhere", "seg.nrrd")
    path.rename(directory / path.name)
    (directory / "segmentation.nii.gz").unlink()
    export_all(open_case(directory), directory, "nifti")
    assert are_masks_equal(read_mask(directory), edited_mask)


def test_save_rejects_result_of_other_scan(result, directory):
    with pytest.raises(InputError, match="another scan"):
        result.with_provenance(scan_sha256="1" * 64).save(directory)


def test_measuring_again_is_not_an_edit(directory):
    assert measure_again(directory, exports=("nifti", "seg.nrrd")).error is None
    assert measure_again(directory, "segmentation.seg.nrrd").error is None
    assert (open_case(directory).edited, open_case(directory).model) == (False, "bundled 1")


@pytest.mark.parametrize("kind", ["nifti", "seg.nrrd"])
def test_export_rejects_different_mask_without_overwrite(edited_mask, tmp_path, kind):
    path = export_all(create_sample_case(edited_mask), tmp_path, kind)[-1]
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(InputError, match="holds another mask"):
        export_all(create_sample_case(), tmp_path, [kind, "csv"])
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    export_all(create_sample_case(), tmp_path, kind, overwrite=True)
    assert are_masks_equal(read_mask(path), create_sample_mask())


def test_overrides_follow_renumbered_tumor(edited_mask, directory):
    measure_again(directory, overrules={1: {"E": 1}, 2: {"N": 3}})
    assert read_summary(directory.parent)[0]["largest_tumor_overruled"] == "E"
    write_nifti(edited_mask, directory / "segmentation.nii.gz")
    (tumor,) = measure_again(directory).measurements.tumors
    assert {name: item.overruled for name, item in tumor.components.items() if item.overruled} == {
        "N": 3
    }


def test_orientation_conflict_survives_measuring_without_ct(result, tmp_path):
    lesion = PossibleLesion(None, (-70.0, 0.0, -40.0), 8.0, "it is faint")
    measurements = apply_orientation_conflict(create_sample_case().measurements, "a reason")
    measurements = replace(measurements, possible_lesions=(lesion,))
    create_segmented_case(result.mask, measurements).save(tmp_path / "case")
    remeasured = measure_again(tmp_path / "case", exports=("stl",)).measurements
    assert {item.side for item in (*remeasured.kidneys, *remeasured.tumors)} == {None}
    assert remeasured.possible_lesions == measurements.possible_lesions
    assert [path.name for path in sorted(tmp_path.glob("case/*kidney*"))] == [
        "kidney_1.stl",
        "kidney_2.stl",
    ]


def test_cached_ct_scores_are_used_while_mask_is_unchanged(edited_mask, tmp_path):
    measurements = create_sample_case().measurements
    cached_tumor = replace(measurements.tumors[0], sinus_distance_mm=0.5)
    measurements = replace(measurements, tumors=(cached_tumor, *measurements.tumors[1:]))
    create_segmented_case(create_sample_mask(), measurements).save(tmp_path / "case")
    assert measure_again(tmp_path / "case").measurements.tumors == measurements.tumors
    wide_margin_tumor = measure_again(tmp_path / "case", margin_mm=10).measurements.tumors[0]
    assert wide_margin_tumor.margin_parenchyma_ml > cached_tumor.margin_parenchyma_ml
    assert (wide_margin_tumor.sinus_distance_mm, wide_margin_tumor.mean_hu) == (
        0.5,
        cached_tumor.mean_hu,
    )
    write_nifti(edited_mask, tmp_path / "case" / "segmentation.nii.gz")
    for _ in range(2):
        assert get_warning_codes(measure_again(tmp_path / "case")).count("scored_without_ct") == 1


def test_contrast_warning_survives_measuring_again(edited_mask, tmp_path):
    ct = create_ct_for_mask(edited_mask)
    ct.array[edited_mask.array > 0] = 30
    write_nifti(ct, tmp_path / "ct.nii")
    measurements = plan(edited_mask, ct)
    measurements = replace(
        measurements, warnings=(*measurements.warnings, QualityWarning("late_phase", "Late."))
    )
    create_segmented_case(edited_mask, measurements).save(tmp_path / "out" / "case")
    for ct_path in (None, tmp_path / "ct.nii"):
        remeasured = measure_again(tmp_path / "out" / "case", ct=ct_path, egfr=70)
        assert sorted(get_warning_codes(remeasured)) == sorted(
            warning.code for warning in measurements.warnings
        )
        assert {kidney.share_of_total for kidney in remeasured.measurements.kidneys} == {None}
        assert remeasured.measurements.withheld["egfr"] == MissingReason.NOT_ENHANCED


def test_masks_with_same_name_get_separate_directories(edited_mask, tmp_path):
    def measure_patient_mask(person, mask, **options):
        (tmp_path / person).mkdir(exist_ok=True)
        write_nifti(mask, tmp_path / person / "mask.nii")
        paths = [tmp_path / person / "mask.nii"]
        return next(iter(list(measure_masks(paths, tmp_path / "out", create_options(**options)))))

    assert measure_patient_mask("smith", edited_mask).error is None
    assert measure_patient_mask("smith", create_sample_mask(), exports=("csv",)).error is None
    assert (
        measure_patient_mask("jones", edited_mask).name
        == measure_patient_mask("jones", edited_mask).name
        == "jones_mask"
    )
    assert not any(b"smith" in path.read_bytes() for path in tmp_path.glob("out/mask/*"))
    assert [row["tumors"] for row in read_summary(tmp_path / "out")] == ["1", "2"]
    assert measure_patient_mask("smith", edited_mask, egfr=70, patient="Smith").measurements.egfr
    # Another patient's mask, which has been copied to the same path.
    other = edited_mask.with_array(edited_mask.array[2:150, :36, :45])
    assert measure_patient_mask("smith", other).measurements.egfr is None
    assert "Smith" not in (tmp_path / "out" / "mask" / "case.json").read_text()
    assert "Smith" in (tmp_path / "out" / "mask" / "case.kept-1.json").read_text()


def update_nrrd_header(path, **fields):
    array, header = nrrd.read(str(path))
    nrrd.write(str(path), array, header | fields)


def test_overwrite_retains_user_segment(directory):
    measure_again(directory, exports=("seg.nrrd",))
    path = directory / "segmentation.seg.nrrd"
    update_nrrd_header(path, Segment9_ID="Aorta", Segment9_LabelValue="99", Segment9_Layer="0")
    assert measure_again(directory, path.name, exports=("all",), overwrite=True).error is None
    assert list(read_mask_file(path).other_segments) == ["Aorta"]


def test_plain_nrrd_retains_segment_codes(edited_mask, tmp_path):
    (path,) = export_all(create_sample_case(edited_mask), tmp_path, "seg.nrrd")
    update_nrrd_header(path, Segment0_Name="Tumor 2")
    (item_result,) = measure_masks(
        [path.rename(tmp_path / "Segmentation.nrrd")], None, MeasureOptions()
    )
    assert item_result.measurements.tumors == plan(edited_mask).tumors
    assert "segment_name_disagrees" in get_warning_codes(item_result)


def test_label_map_that_numbers_each_kidney_is_rejected(edited_mask, tmp_path):
    numbers = create_sample_case(edited_mask).build_segment_label_map()
    write_nifti(
        numbers.with_array(np.minimum(numbers.array, 3)), tmp_path / "Segmentation-label.nii"
    )
    (item_result,) = measure_masks([tmp_path / "Segmentation-label.nii"], None, MeasureOptions())
    assert "label 2 looks like the other kidney" in item_result.error


def test_solitary_kidney_retains_side_from_ct(tmp_path):
    mask = draw_mask([(LEFT_KIDNEY, 1)], (-260, -40, -60), (30, 40, 60), (3, 3, 3))
    measurements = plan(mask)
    assert measurements.kidneys[0].side is None
    with_side = replace(measurements, kidneys=(replace(measurements.kidneys[0], side="left"),))
    record = CaseRecord(cached_ct_measurements=with_side)
    SegmentedCase(mask, record=record).save(tmp_path / "case")
    assert measure_again(tmp_path / "case").measurements.kidneys[0].side == "left"
    paint_nifti(tmp_path / "case", (-70, 0, 0), 9, label=3)
    assert measure_again(tmp_path / "case").measurements.kidneys[0].side == "left"


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@sum(A1)", " =1"])
def test_summary_escapes_formula_in_name(tmp_path, name):
    OutputDirectory(tmp_path).update_summaries([BatchItemResult(name, None, error='a, "b"\nc')])
    (row,) = read_csv_rows(tmp_path / "summary.csv")
    assert (row["name"], row["error"]) == (f"'{name}", 'a, "b"\nc')
    assert read_summary(tmp_path)[0]["name"] == name


def test_measurements_csv_has_units_reasons_and_escaped_text(tmp_path):
    mask = create_sample_mask()
    measurements = plan(mask, others={"=1+1": mask}, overrules={1: {"N": 3}})
    table, document = export_all(Case(mask, measurements), tmp_path, "csv,json")
    rows = {row["measure"]: row for row in read_csv_rows(table) if row["structure"] == "tumor 1"}
    tumor = json.loads(document.read_text())["tumors"][0]
    assert (float(rows["volume_ml"]["value"]), rows["volume_ml"]["unit"]) == (
        tumor["volume_ml"],
        "mL",
    )
    assert (rows["mean_hu"]["value"], rows["mean_hu"]["note"]) == ("", MissingReason.NO_CT)
    assert rows["component_N"]["note"].startswith("OVERRIDDEN")
    assert rows["distance_mm"]["note"] == "'=1+1"
