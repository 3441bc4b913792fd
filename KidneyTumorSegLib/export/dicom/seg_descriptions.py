"""Coded segment descriptions of a DICOM SEG."""

import highdicom
from highdicom.seg import SegmentDescription
from pydicom.sr.codedict import codes

from ... import __version__
from ...case.case import Case
from ...case.structures import Structure
from ...rendering.colors import Color, to_rgb8
from ...terminology.labels import KIDNEY, LABEL_COLORS
from ...terminology.lumens import LUMEN_CODES, LUMEN_COLORS, TERRITORY, get_territory_color
from ...terminology.segment_codes import (
    ALTERED_STRUCTURE_CODE,
    ANATOMICAL_STRUCTURE_CODE,
    LATERALITY_CODES,
    SEGMENT_TYPE_CODES,
)
from .common import PRODUCT_NAME, to_snomed_code

UNKNOWN_ALGORITHM_NAME = "Unknown: imported manual or automatic segmentation"
MAX_LONG_STRING_LENGTH = 64


def build_segment_descriptions(case: Case) -> list[SegmentDescription]:
    """Describe every segment of a case.

    Args:
        case: The case to export.

    Returns:
        Descriptions numbered from 1, for `case.segments`, `case.lumens` and
        `case.territory_segments` in that order.
    """
    descriptions = [
        _build_segment_description(number, structure, case)
        for number, structure in enumerate(case.segments, start=1)
    ]
    anatomy = [(name, LUMEN_CODES[name], LUMEN_COLORS[name]) for name in case.lumens]
    anatomy += [
        (name, LUMEN_CODES[TERRITORY], get_territory_color(index))
        for index, name in enumerate(case.territory_segments)
    ]
    return descriptions + [
        SegmentDescription(
            segment_number=number,
            segment_label=name,
            segmented_property_category=to_snomed_code(ANATOMICAL_STRUCTURE_CODE),
            segmented_property_type=to_snomed_code(code),
            algorithm_type="SEMIAUTOMATIC" if case.lumens_edited else "AUTOMATIC",
            algorithm_identification=highdicom.AlgorithmIdentificationSequence(
                PRODUCT_NAME, codes.DCM.MorphologicalOperations, __version__
            ),
            display_color=_to_cielab(color),
        )
        for number, (name, code, color) in enumerate(anatomy, start=len(descriptions) + 1)
    ]


def _build_segment_description(number: int, structure: Structure, case: Case) -> SegmentDescription:
    is_kidney = structure.label == KIDNEY
    category = ANATOMICAL_STRUCTURE_CODE if is_kidney else ALTERED_STRUCTURE_CODE
    version = (case.model or __version__)[:MAX_LONG_STRING_LENGTH]
    description = SegmentDescription(
        segment_number=number,
        segment_label=structure.name,
        segmented_property_category=to_snomed_code(category),
        segmented_property_type=to_snomed_code(SEGMENT_TYPE_CODES[structure.label]),
        # DICOM has no value for unknown provenance, and SEMIAUTOMATIC is the least specific.
        algorithm_type="AUTOMATIC" if case.model and case.edited is False else "SEMIAUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            PRODUCT_NAME, codes.DCM.ArtificialIntelligence, version
        ),
        tracking_id=structure.name,
        tracking_uid=highdicom.UID(),
        anatomic_regions=None if is_kidney else [to_snomed_code(SEGMENT_TYPE_CODES[KIDNEY])],
        display_color=_to_cielab(LABEL_COLORS[structure.label]),
    )
    if not case.model:
        description.SegmentAlgorithmName = UNKNOWN_ALGORITHM_NAME
        del description.SegmentationAlgorithmIdentificationSequence
    if structure.side:
        laterality = to_snomed_code(LATERALITY_CODES[structure.side])
        modifiers = [highdicom.sr.CodedConcept.from_code(laterality)]
        if is_kidney:
            segment_type = description.SegmentedPropertyTypeCodeSequence[0]
            segment_type.SegmentedPropertyTypeModifierCodeSequence = modifiers
        else:
            description.AnatomicRegionSequence[0].AnatomicRegionModifierSequence = modifiers
    return description


def _to_cielab(color: Color) -> highdicom.color.CIELabColor:
    return highdicom.color.CIELabColor.from_rgb(*to_rgb8(color))
