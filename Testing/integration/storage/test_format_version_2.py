"""Results that commits fd58cde and e86b187 wrote, in format version 2, open without loss."""

import json
import shutil

import pytest
from helpers.format_version_2 import FIXTURE_DIRECTORIES, assert_fixture_inputs_applied
from helpers.result_directories import assert_contains_subset, assert_exports_match_mask

from KidneyTumorSegLib import open_case, read_mask
from KidneyTumorSegLib.image.grid_alignment import are_masks_equal
from KidneyTumorSegLib.measurement.records import Measurements
from KidneyTumorSegLib.storage.case_file import read_case_file
from KidneyTumorSegLib.utils.serialization import from_json_value, to_json_value


@pytest.fixture(params=FIXTURE_DIRECTORIES)
def fixture_result(request):
    return request.param / "results" / "study"


def read_json(path):
    return json.loads(path.read_bytes())


def test_every_key_of_case_file_is_deserialized(fixture_result):
    stored = to_json_value(read_case_file(fixture_result))
    assert_contains_subset(stored, read_json(fixture_result / "case.json"))


def test_every_key_of_measurements_file_is_deserialized(fixture_result):
    document = read_json(fixture_result / "measurements.json")
    metadata_keys = "format_version notice origin model device edited source_sha256 mask_sha256"
    expected = {key: document[key] for key in document.keys() - set(metadata_keys.split())}
    assert_contains_subset(to_json_value(from_json_value(Measurements, document)), expected)


def test_opened_case_applies_every_user_input(fixture_result):
    case = open_case(fixture_result)
    assert_fixture_inputs_applied(case.measurements)
    assert (case.user_inputs.patient, case.report_tumor_number) == ("Phantom", 2)
    assert [lesion.reason for lesion in case.dismissed_lesions] == ["it is small"]
    (cyst,) = (lesion for lesion in case.measurements.possible_lesions if lesion.is_cyst)
    assert cyst.enhancement == "enhancing"
    assert case.lumens and not case.lumens_edited


def test_saving_again_retains_record_and_mask(run, fixture_result, tmp_path):
    directory = shutil.copytree(fixture_result.parent, tmp_path / "results") / "study"
    run("measure", directory, "-o", directory.parent)
    old_record, new_record = (
        read_json(d / "case.json")["record"] for d in (fixture_result, directory)
    )
    assert_contains_subset(new_record, old_record)
    assert are_masks_equal(read_mask(directory), read_mask(fixture_result))
    assert not list(directory.parent.glob("**/*kept*"))
    assert_exports_match_mask(directory)


def test_corrupt_value_is_reported_with_its_path(run, fixture_result, tmp_path):
    path = shutil.copytree(fixture_result, tmp_path / "study") / "case.json"
    document = read_json(path)
    document["record"]["entries"]["margin_mm"] = "8"
    path.write_text(json.dumps(document))
    stderr = run("measure", path.parent, status=1).stderr
    assert "record.entries.margin_mm: expected float, got str" in stderr
