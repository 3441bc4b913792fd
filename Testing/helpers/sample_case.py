"""A small case with two kidneys, two tumors and a cyst, and its CT as a DICOM series."""

from dataclasses import replace

import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, ExplicitVRLittleEndian, generate_uid

from helpers.shapes import BOTH_KIDNEYS, create_ct_for_mask, draw_mask, make_ellipsoid
from KidneyTumorSegLib import Case
from KidneyTumorSegLib.case.lesion_reference import LesionReference
from KidneyTumorSegLib.case.record import (
    PossibleLesionRecord,
    SegmentationAnnotations,
    TumorReviewFlag,
)
from KidneyTumorSegLib.image.geometry import ras_to_lps

SAMPLE_SEGMENT_NAMES = ["Left kidney", "Right kidney", "Tumor 1", "Tumor 2", "Cysts"]
SAMPLE_SHAPES = [
    *BOTH_KIDNEYS,
    (make_ellipsoid((-87, 12, 25), 14), 2),
    (make_ellipsoid((90, 0, -20), 9), 2),
    (make_ellipsoid((80, -10, 25), 7), 3),
]


def create_sample_mask(axes="axial"):
    return draw_mask(SAMPLE_SHAPES, (-115, -36, -66), (110, 36, 66), (1.5, 2, 3), axes)


def create_sample_case(mask=None, ct=None, model=None, edited=None, **user_inputs):
    mask = mask or create_sample_mask()
    case = Case(mask, ct=ct or create_ct_for_mask(mask))
    automatic_hash = {None: None, True: "", False: case.mask_hash}[edited]
    return case.with_provenance(model=model, automatic_mask_hash=automatic_hash).entering(
        **user_inputs
    )


def add_review_findings(case, lesion_at=None, tumor=None, warnings=()):
    """Add a 28 mm possible lesion at a RAS point, a review flag on a tumor number, or warnings."""
    lesions, flags = (), ()
    if lesion_at:
        lesions = (PossibleLesionRecord(LesionReference(lesion_at, 28), "it looks like a cyst"),)
    if tumor:
        flags = (TumorReviewFlag(case.get_tumor_reference(tumor), True),)
    annotations = SegmentationAnnotations(lesions, flags, (), warnings)
    return case.with_record(replace(case.record, annotations=annotations))


def write_ct_series(ct, directory, planes=None, patient="Doe^Jane"):
    """Write one DICOM file for each index in `planes` (default: all) along the last axis."""
    directory.mkdir()
    directions_lps = ras_to_lps(ct.affine[:3, :2].T / ct.spacing_mm[:2, None])
    uids = {
        f"{name}UID": generate_uid()
        for name in ("StudyInstance", "SeriesInstance", "FrameOfReference")
    }
    for index in range(ct.array.shape[2]) if planes is None else planes:
        dataset = pydicom.Dataset()
        dataset.update(uids)
        dataset.SOPClassUID, dataset.SOPInstanceUID = CTImageStorage, generate_uid()
        dataset.Modality, dataset.PatientName, dataset.PatientID = "CT", patient, "1"
        dataset.ImagePositionPatient = ras_to_lps(ct.index_to_ras((0, 0, index))).round(4).tolist()
        dataset.ImageOrientationPatient = directions_lps.ravel().round(7).tolist()
        dataset.PixelSpacing = ct.spacing_mm[1::-1].tolist()
        dataset.SliceThickness = ct.spacing_mm[2]
        dataset.set_pixel_data(ct.array[:, :, index].T.copy(), "MONOCHROME2", 16)
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.save_as(directory / f"{index}.dcm", enforce_file_format=True)
    return directory


def merge_into_enhanced_ct(datasets):
    """Convert single-frame datasets, in order, into the frames of one Enhanced CT dataset."""

    def pop_functional_groups(dataset, **sequences):
        item = pydicom.Dataset()
        for name, keywords in sequences.items():
            setattr(
                item, name, [pydicom.Dataset({dataset[k].tag: dataset.pop(k) for k in keywords})]
            )
        return item

    enhanced, pixels = datasets[0], np.stack([dataset.pixel_array for dataset in datasets])
    frames = [
        pop_functional_groups(dataset, PlanePositionSequence=["ImagePositionPatient"])
        for dataset in datasets
    ]
    shared = pop_functional_groups(
        enhanced,
        PlaneOrientationSequence=["ImageOrientationPatient"],
        PixelMeasuresSequence=["PixelSpacing", "SliceThickness"],
    )
    enhanced.PerFrameFunctionalGroupsSequence, enhanced.SharedFunctionalGroupsSequence = (
        frames,
        [shared],
    )
    enhanced.SOPClassUID = enhanced.file_meta.MediaStorageSOPClassUID = EnhancedCTImageStorage
    enhanced.set_pixel_data(pixels, "MONOCHROME2", 16)
    return enhanced
