"""Patient lists and the KiTS download."""

from dataclasses import replace

import pytest
from helpers.http_server import serve_files

from KidneyTumorSegLib import InputError
from KidneyTumorSegLib.datasets.kits import Challenge, download_kits
from KidneyTumorSegLib.datasets.labeled_scans import find_labeled_scans, read_patient_list
from KidneyTumorSegLib.training.preparation import TrainingData
from KidneyTumorSegLib.training.recipe import RECIPES
from KidneyTumorSegLib.training.train import train_model
from KidneyTumorSegLib.utils.download import DownloadError


@pytest.mark.parametrize(
    "text",
    ["\ufeffcase_00002\r\ncase_00004\r\n", "case_00002, case_00004", '"case_00002";CASE_00004'],
)
def test_patient_list_accepts_common_separators(dataset, tmp_path, text):
    (tmp_path / "list.txt").write_text(text, "utf-8")
    patients, unmatched = read_patient_list(tmp_path / "list.txt", find_labeled_scans([dataset]))
    assert (patients, unmatched) == ({"case_00002", "case_00004"}, [])


def test_mistyped_patient_name_is_reported(dataset, command):
    listed = dataset.parent / "held_out.txt"
    listed.write_text("case_00004\ncase_0003\n")
    with pytest.raises(InputError, match="no case directory is named case_0003"):
        train_model(TrainingData([dataset], listed), dataset.parent / "model", RECIPES["bundled"])
    assert not (dataset.parent / "model").exists()
    process = command("evaluate", dataset, "--cases", listed, "--predictions", dataset)
    assert process.returncode == 0 and "no case directory is named case_0003" in process.stderr


def test_patient_list_may_name_sibling_data_sets(dataset, tmp_path):
    (tmp_path / "others").mkdir()
    (dataset / "case_00003").rename(tmp_path / "others" / "case_00003")
    (tmp_path / "list.txt").write_text("case_00003 case_00004")
    assert read_patient_list(tmp_path / "list.txt", find_labeled_scans([dataset])) == (
        {"case_00004"},
        [],
    )


def test_kits_download_resumes_after_interruption(dataset, tmp_path):
    files = {}
    for case in dataset.iterdir():
        files[f"/images/{case.name}.nii.gz"] = (case / "imaging.nii.gz").read_bytes()
        files[f"/{case.name}/segmentation.nii.gz"] = (case / "segmentation.nii.gz").read_bytes()
    with serve_files(files) as server:
        challenge = Challenge("kits19", (2, 3, 4), server.url, f"{server.url}/images")
        server.cut_next = True
        with pytest.raises(DownloadError, match="cut off"):
            download_kits(challenge, tmp_path / "kits")
        download_kits(challenge, tmp_path / "kits")
        assert server.sent_bytes == sum(map(len, files.values()))
        with pytest.raises(InputError, match="holds kits19"):
            download_kits(replace(challenge, name="kits23"), tmp_path / "kits")
    for case in find_labeled_scans([tmp_path / "kits"]):
        for path in (case.scan_path, case.labels_path):
            assert path.read_bytes() == (dataset / case.patient / path.name).read_bytes()
