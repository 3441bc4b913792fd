"""SNOMED codes of the labels, and inference of a segment's label from its codes or name."""

import re

from .labels import CYST, KIDNEY, TUMOR

# The codes that are written, as (SNOMED CT code value, code meaning).
SEGMENT_TYPE_CODES = {
    KIDNEY: ("64033007", "Kidney"),
    TUMOR: ("4147007", "Mass"),
    CYST: ("367643001", "Cyst"),
}
LATERALITY_CODES = {"left": ("7771000", "Left"), "right": ("24028007", "Right")}
ANATOMICAL_STRUCTURE_CODE = ("123037004", "Anatomical Structure")
ALTERED_STRUCTURE_CODE = ("49755003", "Morphologically Altered Structure")
# The names of Slicer's terminology contexts.
TYPE_CONTEXT_NAME = "Segmentation category and type - DICOM master list"
REGION_CONTEXT_NAME = "Anatomic codes - DICOM master list"

# The SNOMED CT and legacy SNOMED RT code values that are read. Others are matched by meaning.
RECOGNIZED_CODE_VALUES = {
    # Kidney, left kidney, right kidney
    KIDNEY: {"64033007", "18639004", "9846003", "T-71000", "T-71020", "T-71010"},
    # Mass; neoplasm; primary and secondary neoplasm
    TUMOR: {"4147007", "108369006", "86049000", "14799000"}
    | {"M-03000", "M-8FFFF", "M-80003", "M-80006"},
    CYST: {"367643001", "M-3340A"},
}
# Lesion and nodule, which can be a tumor or a cyst.
LESION_CODE_VALUES = {"52988006", "27925004", "M-01100", "M-03010"}


def _create_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


KIDNEY_WORDS = _create_word_set("kidney renal")
LESION_WORDS = _create_word_set("lesion nodule")
TUMOR_WORDS = _create_word_set(
    "tumor tumour mass neoplasm carcinoma cancer rcc ccrcc oncocytoma angiomyolipoma"
    " nephroblastoma metastasis gtv"
)
# Words for location or subtype, which do not change the label.
QUALIFIER_WORDS = _create_word_set(
    "left right l r lt rt both bilateral upper lower pole of the structure entire mask seg"
    " segmentation label primary secondary malignant benign solid cystic simple complex clear cell"
    " papillary chromophobe wilms target gross volume morphologic abnormality disorder"
)
OTHER_ORGAN_WORDS = _create_word_set(
    "liver hepatic lung pulmonary adrenal pancreas pancreatic spleen splenic bone bladder prostate"
    " colon bowel ovary ovarian breast brain lymph node thrombus"
)
# Anatomic regions that contain the kidneys or are part of a kidney.
RENAL_REGION_WORDS = KIDNEY_WORDS | _create_word_set(
    "abdomen abdominal retroperitoneum retroperitoneal"
)


def format_terminology_entry(label: int, side: str | None) -> str:
    """Serialize the codes of a label as the value of Slicer's `TerminologyEntry` segment tag.

    Args:
        label: `KIDNEY`, `TUMOR` or `CYST`.
        side: "left", "right", or None if the laterality is unknown.
    """
    segment_type = format_coded_concept(SEGMENT_TYPE_CODES[label])
    laterality = format_coded_concept(LATERALITY_CODES.get(side or ""))
    empty = format_coded_concept(None)
    if label == KIDNEY:
        type_fields = [format_coded_concept(ANATOMICAL_STRUCTURE_CODE), segment_type, laterality]
        region_fields = [empty, empty]
    else:
        type_fields = [format_coded_concept(ALTERED_STRUCTURE_CODE), segment_type, empty]
        region_fields = [format_coded_concept(SEGMENT_TYPE_CODES[KIDNEY]), laterality]
    return "~".join([TYPE_CONTEXT_NAME, *type_fields, REGION_CONTEXT_NAME, *region_fields])


def format_coded_concept(code: tuple[str, str] | None) -> str:
    """Serialize a SNOMED CT (value, meaning) pair as "SCT^value^meaning", and None as "^^"."""
    return "^".join(("SCT", *code)) if code else "^^"


def parse_terminology_entry(entry: str) -> tuple[str, str, str, str]:
    """Parse the value of Slicer's `TerminologyEntry` segment tag.

    Returns:
        The type code, region code, type meaning and region meaning, in the order of the
        parameters of `infer_label`. Missing fields are empty.
    """
    fields = [*entry.split("~"), *[""] * 7]
    segment_type, region = ([*fields[index].split("^"), "", ""] for index in (2, 5))
    return segment_type[1], region[1], segment_type[2], region[2]


def infer_label(
    name: str,
    type_code: str = "",
    region_code: str = "",
    type_meaning: str = "",
    region_meaning: str = "",
) -> int | None:
    """Infer the label of a segment from its coded type or, failing that, from its name.

    Args:
        name: The segment name.
        type_code: The code value of the segmented property type.
        region_code: The code value of the anatomic region.
        type_meaning: The code meaning of the segmented property type.
        region_meaning: The code meaning of the anatomic region.

    Returns:
        `KIDNEY`, `TUMOR` or `CYST`; None for any other structure, including a tumor or cyst of
        another organ.
    """
    label = next((key for key, codes in RECOGNIZED_CODE_VALUES.items() if type_code in codes), None)
    name_words = _extract_singular_words(name)
    if type_code in LESION_CODE_VALUES or _extract_singular_words(type_meaning) & LESION_WORDS:
        label = CYST if "cyst" in name_words else TUMOR if type_code in LESION_CODE_VALUES else None
    label = label or _infer_label_from_text(type_meaning) or _infer_label_from_text(name)
    if label == KIDNEY or region_code in RECOGNIZED_CODE_VALUES[KIDNEY]:
        return label
    is_extrarenal = region_code and not _extract_singular_words(region_meaning) & RENAL_REGION_WORDS
    return None if is_extrarenal or name_words & OTHER_ORGAN_WORDS else label


def _infer_label_from_text(text: str) -> int | None:
    """Return None if `text` has an unrecognized word, as "liver tumor" and "tumor margin" do."""
    words = _extract_singular_words(text) - QUALIFIER_WORDS
    if words - {"parenchyma"} == {"kidney"} or words == {"renal", "parenchyma"}:
        return KIDNEY
    words -= KIDNEY_WORDS
    if words - LESION_WORDS == {"cyst"}:
        return CYST
    return TUMOR if words and words <= TUMOR_WORDS | LESION_WORDS else None


def _extract_singular_words(text: str) -> set[str]:
    words = ("mass" if word == "masses" else word for word in tokenize_name(text))
    known_words = QUALIFIER_WORDS | OTHER_ORGAN_WORDS | TUMOR_WORDS
    return {word if word in known_words else word.removesuffix("s") for word in words}


def tokenize_name(name: str) -> list[str]:
    """Split a name into lowercase words without digits: `leftKidney_2` gives "left", "kidney"."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|[LR]\b)", " ", name).lower())
