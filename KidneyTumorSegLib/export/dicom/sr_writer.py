"""Writer for a DICOM SR measurement report (TID 1500) that references the segments of a SEG."""

from collections.abc import Iterator
from pathlib import Path

import highdicom
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid

from ... import NOTICE
from ...case.case import Case
from ...case.structures import Structure
from ...formatting.vein_text import format_thrombus
from ...measurement.records import Kidney, Measurements, Tumor
from ...terminology.labels import KIDNEY
from ...terminology.segment_codes import LATERALITY_CODES, SEGMENT_TYPE_CODES
from ...utils.errors import InputError
from .common import (
    PRODUCT_NAME,
    build_dataset,
    build_series_arguments,
    read_source_header,
    to_snomed_code,
    translate_header_errors,
)
from .sr_measurements import PRIVATE_CODING_SCHEME, MeasurementRow, build_measurement_rows


def write_dicom_sr(case: Case, seg_path: Path, path: Path) -> None:
    """Write one measurement group per tumor and kidney.

    Args:
        case: The case to report.
        seg_path: The case's DICOM SEG, which supplies the patient, study and segment references.
        path: Output file.

    Raises:
        InputError: If the SEG is absent or lacks a segment, or `case` has no kidney or tumor.
    """
    if not seg_path.is_file():
        raise InputError("DICOM SR", "needs the DICOM SEG, and therefore the CT as DICOM files")
    measurements = case.measurements
    records: list[Kidney | Tumor] = [*measurements.kidneys, *measurements.tumors]
    if not records:
        raise InputError("DICOM SR", "the mask has no kidney or tumor to measure")
    # Cysts come last in `structures`, and get no measurement group.
    groups = list(zip(case.structures, records, build_measurement_rows(measurements), strict=False))
    # Slicer takes its column headings from the first group, so that is the most complete one.
    groups.sort(key=lambda group: -len(group[2].numeric_items))
    with translate_header_errors("SR"):
        seg = read_source_header(seg_path)
        device = sr.DeviceObserverIdentifyingAttributes(
            generate_uid(entropy_srcs=[PRODUCT_NAME]), name=PRODUCT_NAME
        )
        observer = sr.ObserverContext(codes.DCM.Device, device)
        report = sr.MeasurementReport(
            sr.ObservationContext(observer_device_context=observer),
            procedure_reported=codes.LN.CTUnspecifiedBodyRegion,
            imaging_measurements=[
                _build_measurement_group(
                    structure, row, " ".join(_iter_comments(record, measurements)), seg
                )
                for structure, record, row in groups
            ],
        )
        document = sr.EnhancedSR(
            [seg, *_iter_source_references(seg)],
            report,
            is_complete=True,
            coding_schemes=[
                highdicom.coding_schemes.CodingSchemeIdentificationItem(
                    PRIVATE_CODING_SCHEME, PRODUCT_NAME
                )
            ],
            **build_series_arguments("SR", "Kidney tumor measurements"),
        )
        document.save_as(path)


def _build_measurement_group(
    structure: Structure, row: MeasurementRow, comment_text: str, seg: Dataset
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    segment = next((s for s in seg.SegmentSequence if s.SegmentLabel == structure.name), None)
    if segment is None:
        cause = f"the DICOM SEG has no segment named {structure.name}; remove that file"
        raise InputError("DICOM SR", cause)
    series = sr.SourceSeriesForSegmentation(seg.ReferencedSeriesSequence[0].SeriesInstanceUID)
    side = to_snomed_code(LATERALITY_CODES[structure.side]) if structure.side else None
    group = sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(segment.get("TrackingUID") or highdicom.UID(), structure.name),
        referenced_segment=sr.ReferencedSegment(
            seg.SOPClassUID, seg.SOPInstanceUID, segment.SegmentNumber, source_series=series
        ),
        finding_type=to_snomed_code(SEGMENT_TYPE_CODES[structure.label]),
        finding_sites=[sr.FindingSite(to_snomed_code(SEGMENT_TYPE_CODES[KIDNEY]), side)],
        measurements=row.numeric_items,
    )
    comment = sr.TextContentItem(codes.DCM.Comment, comment_text, "CONTAINS")
    group[0].ContentSequence.extend([*row.text_items, comment])
    return group


def _iter_comments(record: Kidney | Tumor, measurements: Measurements) -> Iterator[str]:
    if record.cut_off:
        yield "Incompletely imaged: the measurements are lower bounds."
    if isinstance(record, Tumor) and record.check_outline:
        yield "The segmentation is uncertain."
    if isinstance(record, Tumor):
        if record.implausible:
            yield f"Implausible {' and '.join(record.implausible)}: review the segmentation."
        if record.possible_thrombus:
            yield f"{format_thrombus(record)}."
        for resection in measurements.resections:
            if measurements.tumors[resection.tumor_number - 1] is record:
                yield f"Planned resection: {resection.technique}."
                yield from resection.selected.findings
    yield NOTICE


def _iter_source_references(seg: Dataset) -> Iterator[Dataset]:
    for series in seg.ReferencedSeriesSequence:
        for image in series.ReferencedInstanceSequence:
            yield build_dataset(
                StudyInstanceUID=seg.StudyInstanceUID,
                SeriesInstanceUID=series.SeriesInstanceUID,
                SOPClassUID=image.ReferencedSOPClassUID,
                SOPInstanceUID=image.ReferencedSOPInstanceUID,
            )
