"""`kidney-tumor-seg plan`, run as a subprocess."""

import json

import pytest
from helpers.resection_kidneys import UPPER_POLE_TUMOR, create_resection_case

from KidneyTumorSegLib import export_all, open_case


@pytest.fixture
def result_directory(tmp_path):
    directory = tmp_path / "output" / "patient"
    export_all(create_resection_case(UPPER_POLE_TUMOR), directory, ["json", "nifti"])
    return directory


def test_plan_is_stored_and_changed_incrementally(command, result_directory):
    options = ["--plane", "-70,0,30,0,0,2", "--clamp", "proposed", "--notes", "Retroperitoneal"]
    result = command("plan", result_directory, *options, "--egfr", 70, "--json")
    assert result.returncode == 0, result.stderr
    measurements = json.loads(result.stdout)
    (comparison,) = measurements["resections"]
    assert comparison["technique"] == "plane"
    assert comparison["options"][2]["planes"][0]["normal_ras"] == [0, 0, 1]
    assert measurements["clamp"]["parenchyma_shares"][0] == pytest.approx(0.5, abs=0.03)

    command("plan", result_directory, "--resection", "enucleation", "--clamp=L1", "--clamp=l2")
    case = open_case(result_directory)
    assert case.get_resection_plan(1).technique == "enucleation"
    assert case.user_inputs.notes == "Retroperitoneal"
    assert case.measurements.clamp.parenchyma_shares[0] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--plane", "1,2,3"], "expected R,A,S,NR,NA,NS"),
        (["--resection", "margin", "--clamp", "L7"], "this case has L1, L2"),
    ],
)
def test_invalid_option_changes_nothing(command, result_directory, options, message):
    stored_bytes = (result_directory / "case.json").read_bytes()
    result = command("plan", result_directory, *options)
    assert result.returncode != 0
    assert message in result.stderr
    assert (result_directory / "case.json").read_bytes() == stored_bytes
