"""DICOM series with several acquisitions, repeated slices, per-slice UIDs or decimal commas."""

import copy

import pytest
from helpers.scans import (
    assert_same_in_patient_space,
    get_dicom_path,
    save_dicom,
    to_dicom_datasets,
    to_enhanced_dataset,
)
from pydicom.uid import ImplicitVRLittleEndian, RLELossless, generate_uid

from KidneyTumorSegLib import InputError, read_scan

DECIMAL_KEYWORDS = (
    "ImagePositionPatient",
    "ImageOrientationPatient",
    "PixelSpacing",
    "RescaleSlope",
    "RescaleIntercept",
)


@pytest.fixture(scope="module")
def scan(phantom):
    return phantom.scan.crop((slice(16, 46), slice(120, 200), slice(60, 180)))


def create_acquisitions(scan, ranges, numbering="acquisition", noisy=True, first_acquisition=1):
    """Create one series with an acquisition per range of slice indices.

    With `noisy`, a slice that is acquired again has different pixel values.
    """
    datasets, acquired = [], set()
    for number, indices in enumerate(ranges, start=first_acquisition):
        array = scan.array.copy()
        array[[index for index in indices if index in acquired and noisy]] += 3
        series = to_dicom_datasets(scan.with_array(array), SeriesInstanceUID="1.2")
        for index in indices:
            datasets.append(series[index])
            if numbering == "acquisition":
                datasets[-1].AcquisitionNumber = number
            elif numbering == "instance":
                datasets[-1].InstanceNumber = len(datasets)
        acquired.update(indices)
    return datasets


def assert_reads_without_warnings(source, expected):
    actual = read_scan(source)
    assert_same_in_patient_space(actual, expected)
    assert actual.read_warnings == ()
    assert len(actual.dicom_files) in (1, len(expected.array))


@pytest.mark.parametrize("numbering", ["acquisition", "instance"])
@pytest.mark.parametrize(
    "ranges",
    [
        [range(16), range(15, 30)],
        [range(11), range(10, 21), range(20, 30)],
        [range(17), range(13, 30)],
        [range(29, 13, -1), range(15, -1, -1)],
        [range(28), range(27, 30)],
    ],
    ids=["overlap of 1", "three acquisitions", "overlap of 4", "caudocranial", "short acquisition"],
)
def test_overlapping_acquisitions_are_concatenated(scan, tmp_path, ranges, numbering):
    datasets = create_acquisitions(scan, ranges, numbering)
    assert_reads_without_warnings(save_dicom(datasets, tmp_path), scan)


@pytest.mark.parametrize(
    ("ranges", "numbering", "noisy"),
    [
        ([range(25), range(5, 30)], "acquisition", False),
        ([range(16), range(15, 30)], "none", False),
        ([range(15), [7], range(15, 30)], "acquisition", True),
        ([[index] for index in (*range(16), *range(15, 30))], "acquisition", True),
        ([range(30), [10]], "instance", False),
        ([range(30), [0, 29]], "none", False),
        ([range(30), range(4, 20)], "instance", False),
        ([range(30), range(30)], "none", False),
        ([range(30), range(30)], "acquisition", False),
    ],
)
def test_repeated_slices_are_deduplicated(scan, tmp_path, ranges, numbering, noisy):
    datasets = create_acquisitions(scan, ranges, numbering, noisy)
    assert_reads_without_warnings(save_dicom(datasets, tmp_path), scan)


def test_compressed_or_relocated_copies_are_deduplicated(scan, tmp_path):
    datasets = to_dicom_datasets(scan)
    compressed, relocated = copy.deepcopy(datasets[4]), copy.deepcopy(datasets[9])
    compressed.compress(RLELossless)
    compressed.SOPInstanceUID, relocated.SOPInstanceUID = generate_uid(), generate_uid()
    save_dicom([*datasets, compressed], tmp_path)
    save_dicom([relocated], tmp_path / "key images")
    assert_reads_without_warnings(tmp_path, scan)


def test_two_phases_of_two_acquisitions_each_are_separated(scan, tmp_path):
    ranges, unenhanced = [range(16), range(15, 30)], scan.with_array(scan.array.clip(max=40))
    save_dicom(create_acquisitions(unenhanced, ranges), tmp_path)
    save_dicom(create_acquisitions(scan, ranges, first_acquisition=3), tmp_path)
    assert_same_in_patient_space(read_scan(tmp_path), scan)
    assert_same_in_patient_space(read_scan(tmp_path, series="1.1"), unenhanced)


def test_gap_after_overlapping_acquisitions_is_rejected(scan, tmp_path):
    save_dicom(create_acquisitions(scan, [range(8), range(7, 14), range(24, 30)]), tmp_path)
    with pytest.raises(InputError, match="a slice is missing"):
        read_scan(tmp_path)


@pytest.mark.parametrize(
    "keywords",
    [
        ["SeriesInstanceUID"],
        ["SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID"],
        ["SeriesInstanceUID", "SeriesNumber"],
    ],
)
def test_identifiers_that_differ_in_every_slice_are_ignored(scan, tmp_path, keywords):
    datasets = to_dicom_datasets(scan)
    for index, dataset in enumerate(datasets):
        dataset.update({key: generate_uid() if "UID" in key else index for key in keywords})
    assert_reads_without_warnings(save_dicom(datasets, tmp_path), scan)


def test_last_slice_with_different_series_uid_is_included(scan, tmp_path):
    datasets = to_dicom_datasets(scan)
    datasets[-1].SeriesInstanceUID = generate_uid()
    assert_reads_without_warnings(save_dicom(datasets, tmp_path), scan)


@pytest.mark.parametrize("encoding", ["explicit", "implicit", "multi-frame"])
def test_decimal_commas_are_parsed(scan, tmp_path, encoding):
    datasets = to_dicom_datasets(scan, RescaleSlope="1.0", RescaleIntercept="-2048.0")
    elements = [dataset[keyword] for dataset in datasets for keyword in DECIMAL_KEYWORDS]
    encoded_values = {
        "\\".join(map(str, element.value if element.VM > 1 else [element.value])).encode()
        for element in elements
    }
    for dataset in [to_enhanced_dataset(datasets)] if encoding == "multi-frame" else datasets:
        if encoding == "implicit":
            dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
        path = get_dicom_path(dataset, save_dicom([dataset], tmp_path))
        content = path.read_bytes()
        for value in sorted(encoded_values, key=len, reverse=True):
            content = content.replace(b"\0" + value, b"\0" + value.replace(b".", b","))
        assert b"-2048,0" in content
        path.write_bytes(content)
    assert_reads_without_warnings(tmp_path, scan)
