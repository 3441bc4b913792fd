"""Writer for the report as a DICOM Encapsulated PDF. Its header identifies the patient."""

from collections.abc import Callable
from pathlib import Path

import highdicom
from highdicom.sr import CodedConcept
from pydicom.sr.codedict import codes
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian

from ...case.case import Case
from .common import (
    build_series_arguments,
    open_source_files,
    read_source_header,
    translate_header_errors,
)

DOCUMENT_TITLE = "Kidney tumor report"


def write_dicom_pdf(case: Case, render_pdf: Callable[[], bytes], path: Path) -> None:
    """Write the report as a new series in the CT's study.

    Args:
        case: A case whose CT was read from DICOM.
        render_pdf: Returns the report. It is called only after the source header is validated.
        path: Output file.

    Raises:
        InputError: If the CT's DICOM files are unavailable or have invalid headers.
    """
    with open_source_files(case, "PDF", max_count=1) as (file,), translate_header_errors("PDF"):
        source = read_source_header(file)
        document = highdicom.SOPClass(
            study_instance_uid=source.StudyInstanceUID,
            sop_class_uid=EncapsulatedPDFStorage,
            modality="DOC",
            transfer_syntax_uid=ExplicitVRLittleEndian,
            specific_character_set=source.get("SpecificCharacterSet"),
            **build_series_arguments("PDF", DOCUMENT_TITLE),
        )
        document.copy_patient_and_study_information(source)
        document.ConversionType = "WSD"
        document.AcquisitionDateTime = None
        # Whether the rendered pages identify the patient.
        document.BurnedInAnnotation = "YES" if case.user_inputs.patient else "NO"
        document.DocumentTitle = DOCUMENT_TITLE
        concept = CodedConcept.from_code(codes.DCM.ImagingMeasurementReport)
        document.ConceptNameCodeSequence = [concept]
        document.VerificationFlag = "UNVERIFIED"
        document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    pdf = render_pdf()
    document.EncapsulatedDocumentLength = len(pdf)
    document.EncapsulatedDocument = pdf + b"\0" * (len(pdf) % 2)
    with translate_header_errors("PDF"):
        document.save_as(path, enforce_file_format=True)
