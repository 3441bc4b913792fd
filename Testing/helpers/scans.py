"""Conversion of a test scan to NIfTI, ITK and DICOM, and comparison of volumes."""

from itertools import permutations, product

import nibabel
import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, ExplicitVRLittleEndian, generate_uid
from scipy import ndimage

from KidneyTumorSegLib import Volume, read_scan
from KidneyTumorSegLib.image.orientation import Reorientation, to_canonical

# Independent of the library's conversion, which the DICOM and ITK tests verify.
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
ALL_48_ORIENTATIONS = [
    Reorientation(permutation, tuple(axis for axis in range(3) if flips[axis]))
    for permutation in permutations(range(3))
    for flips in product((False, True), repeat=3)
]
STUDY_UID = generate_uid()


def compute_dice(first, second):
    return 2 * np.count_nonzero(first & second) / (first.sum() + second.sum())


def create_sphere_mask(volume, center_ras_mm, radius_mm):
    """Return a boolean array of a sphere on the grid of `volume`."""
    axes = zip(
        np.indices(volume.array.shape, sparse=True),
        volume.ras_to_index(center_ras_mm),
        volume.spacing_mm,
        strict=True,
    )
    return sum(((index - center) * spacing) ** 2 for index, center, spacing in axes) < radius_mm**2


def assert_same_in_patient_space(first, second):
    """Assert that two volumes have equal voxels and affines, up to axis order and flips."""
    first, second = to_canonical(first), to_canonical(second)
    np.testing.assert_allclose(first.affine, second.affine, atol=0.01)
    np.testing.assert_array_equal(first.array, second.array)


def save_nifti(volume, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(volume.array, volume.affine), path)
    return path


def to_sitk_image(volume):
    affine = RAS_TO_LPS @ volume.affine
    image = sitk.GetImageFromArray(volume.array.T)
    image.SetSpacing(volume.spacing_mm.tolist())
    image.SetDirection((affine[:3, :3] / volume.spacing_mm).ravel().tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    return image


def to_dicom_datasets(volume, number=1, **attributes):
    """Convert a (slice, row, column) volume to one CT data set per slice of series `number`."""
    affine, series_uid = RAS_TO_LPS @ volume.affine, generate_uid()
    directions = affine[:3, :3] / volume.spacing_mm
    datasets = []
    for index, pixels in enumerate(volume.array):
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.SOPClassUID, dataset.SOPInstanceUID = CTImageStorage, generate_uid()
        dataset.StudyInstanceUID = dataset.FrameOfReferenceUID = STUDY_UID
        dataset.SeriesInstanceUID, dataset.SeriesNumber = series_uid, number
        dataset.Modality, dataset.PatientName = "CT", "Secret^Name"
        dataset.ImagePositionPatient = (affine[:3, 3] + index * affine[:3, 0]).round(4).tolist()
        dataset.ImageOrientationPatient = directions[:, [2, 1]].T.ravel().round(7).tolist()
        dataset.SliceThickness = volume.spacing_mm[0]
        dataset.PixelSpacing = volume.spacing_mm[1:].tolist()
        dataset.RescaleSlope, dataset.RescaleIntercept = 1, -2048
        stored = (pixels + 2048).astype(np.uint16)
        dataset.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)
        dataset.update(attributes)
        datasets.append(dataset)
    return datasets


def to_enhanced_dataset(datasets):
    """Merge single-frame CT data sets into one enhanced multi-frame data set."""

    def create_functional_groups(source, **keywords_by_sequence):
        groups = Dataset()
        for sequence, keywords in keywords_by_sequence.items():
            setattr(groups, sequence, [Dataset()])
            for keyword in keywords:
                setattr(getattr(groups, sequence)[0], keyword, source.get(keyword))
        return groups

    enhanced = pydicom.Dataset(datasets[0]).copy()
    enhanced.file_meta = datasets[0].file_meta
    enhanced.PerFrameFunctionalGroupsSequence = [
        create_functional_groups(dataset, PlanePositionSequence=["ImagePositionPatient"])
        for dataset in datasets
    ]
    shared = {
        "PlaneOrientationSequence": ["ImageOrientationPatient"],
        "PixelMeasuresSequence": ["PixelSpacing"],
        "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
    }
    enhanced.SharedFunctionalGroupsSequence = [create_functional_groups(enhanced, **shared)]
    enhanced.PixelData = b"".join(dataset.PixelData for dataset in datasets)
    enhanced.NumberOfFrames, enhanced.SOPClassUID = len(datasets), EnhancedCTImageStorage
    for keywords in (["ImagePositionPatient"], *shared.values()):
        for keyword in keywords:
            delattr(enhanced, keyword)
    return enhanced


def get_dicom_path(dataset, directory):
    """Return the path that `save_dicom` uses. The names do not sort in slice order."""
    return directory / dataset.SOPInstanceUID[-12:]


def save_dicom(datasets, directory):
    directory.mkdir(parents=True, exist_ok=True)
    for dataset in datasets:
        dataset.save_as(get_dicom_path(dataset, directory), enforce_file_format=True)
    return directory


def resample_scan(volume, affine, shape):
    """Resample a CT linearly onto any grid, including a sheared one."""
    matrix = np.linalg.inv(volume.affine) @ affine
    array = ndimage.affine_transform(volume.array, matrix, output_shape=shape, order=1, cval=-1000)
    return Volume(array, affine)


def read_downsampled_scan(path):
    """Read every fourth row and column of a scan, as int32 in canonical orientation."""
    scan = to_canonical(read_scan(path, min_slices=1))
    return Volume(scan.array[:, ::4, ::4].astype(np.int32), scan.affine @ np.diag([1, 4, 4, 1]))
