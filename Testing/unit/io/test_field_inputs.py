"""Derived series, contradictory headers, discs and temporary copies."""

import os
import shutil
import signal
import subprocess
import sys

import nibabel
import numpy as np
import pydicom
import pytest
from helpers.scans import save_dicom, to_dicom_datasets, to_enhanced_dataset

from KidneyTumorSegLib import InputError, Volume, read_scan
from KidneyTumorSegLib.io.discovery import find_scans

HOLD_DIRECTORY_SCRIPT = """
import sys
from KidneyTumorSegLib.utils import private_directories as module
module.install_termination_handler()
with module.PrivateDirectory() as directory:
    (directory / "slice.dcm").touch()
    print("ready", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def scan(phantom):
    return Volume(phantom.scan.array[::2, ::2, ::2], phantom.scan.affine @ np.diag([2, 2, 2, 1]))


def scale_iodine(scan, gain):
    iodine_hu = np.clip(scan.array - 30, 0, None)
    return scan.with_array((scan.array + (gain - 1) * iodine_hu).astype(np.int16))


@pytest.mark.parametrize(
    ("attributes", "listed_name"),
    [
        ({"SeriesDescription": "AX MIP 10mm"}, "MIP"),
        ({"SeriesDescription": "Mono 40 keV"}, "40 keV"),
        ({"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "MAT_SPECIFIC"]}, "iodine map"),
        ({"ConvolutionKernel": "B70f"}, "sharp kernel"),
    ],
)
def test_derived_series_is_listed_but_not_used(scan, tmp_path, attributes, listed_name):
    derived = to_dicom_datasets(scale_iodine(scan, 1.1), 1, **attributes)
    selected = read_scan(save_dicom(derived + to_dicom_datasets(scan, 2), tmp_path))
    assert (selected.series, selected.other_series) == ("2", ())
    ((code, message),) = selected.read_warnings
    assert code == "series_chosen" and listed_name in message


def test_sole_monoenergetic_series_raises_warning(scan, tmp_path):
    save_dicom(to_dicom_datasets(scan, SeriesDescription="50keV"), tmp_path)
    assert dict(read_scan(tmp_path).read_warnings).keys() == {"nonstandard_reconstruction"}


def test_enhanced_mip_is_rejected(scan, tmp_path):
    enhanced = to_enhanced_dataset(
        to_dicom_datasets(scan, VolumeBasedCalculationTechnique="MAX_IP")
    )
    with pytest.raises(InputError, match="projections"):
        read_scan(save_dicom([enhanced], tmp_path))


def test_temporal_position_index_separates_phases(scan, tmp_path):
    enhanced = to_enhanced_dataset(
        to_dicom_datasets(scale_iodine(scan, 0)) + to_dicom_datasets(scan)
    )
    for index, frame in enumerate(enhanced.PerFrameFunctionalGroupsSequence):
        frame.FrameContentSequence = [pydicom.Dataset()]
        frame.FrameContentSequence[0].TemporalPositionIndex = 1 + index // len(scan.array)
    selected = read_scan(save_dicom([enhanced], tmp_path))
    assert (selected.series, len(selected.other_series)) == ("1.2", 1)


def test_sform_contradicting_pixdim_is_rejected(scan, tmp_path):
    image = nibabel.Nifti1Image(scan.array, np.eye(4))
    image.header.set_zooms(scan.spacing_mm)
    nibabel.save(image, tmp_path / "ct.nii")
    with pytest.raises(InputError, match="sform and pixdim"):
        read_scan(tmp_path / "ct.nii")


def test_displaced_qform_raises_warning(scan, tmp_path):
    image, qform = nibabel.Nifti1Image(scan.array, scan.affine), scan.affine.copy()
    qform[2, 3] -= 60
    image.header.set_qform(qform, 1)
    nibabel.save(image, tmp_path / "ct.nii")
    assert "60 mm apart" in dict(read_scan(tmp_path / "ct.nii").read_warnings)["qform_differs"]


@pytest.mark.parametrize("argument", ["", "DICOMDIR"])
def test_disc_with_viewer_archive_is_one_scan(scan, tmp_path, argument):
    disc = save_dicom(to_dicom_datasets(scan), tmp_path / "disc" / "IMAGES").parent
    (disc / "DICOMDIR").write_bytes(b"index")
    shutil.make_archive(disc / "viewer", "zip", disc, "DICOMDIR")
    assert find_scans(disc / argument, tmp_path / "out") == [disc]
    assert read_scan(disc / argument).array.size == scan.array.size


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_temporary_copies_do_not_outlast_next_run(tmp_path, signal_name):
    command = [sys.executable, "-c", HOLD_DIRECTORY_SCRIPT]
    options = {"env": os.environ | {"TMPDIR": str(tmp_path)}, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, stdin=subprocess.PIPE, **options) as process:
        process.stdout.readline()
        subprocess.run(command, input=b"", check=True, **options)
        assert len(list(tmp_path.glob("*/slice.dcm"))) == 1
        process.send_signal(getattr(signal, signal_name))
        process.wait()
    if signal_name == "SIGKILL":
        subprocess.run(command, input=b"", check=True, **options)
    assert list(tmp_path.iterdir()) == []
