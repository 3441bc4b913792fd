"""Segment names, colors and codes of the vessels, urinary tract and perfusion territories."""

import re
from collections.abc import Mapping
from typing import Final

from ..image.volume import Volume
from .segment_codes import (
    ANATOMICAL_STRUCTURE_CODE,
    QUALIFIER_WORDS,
    REGION_CONTEXT_NAME,
    TYPE_CONTEXT_NAME,
    format_coded_concept,
    tokenize_name,
)

# Binary masks by segment name, each cropped from the scan's grid.
type Lumens = Mapping[str, Volume]

AORTA: Final = "Aorta"
RENAL_ARTERIES: Final = "Renal arteries"
VENA_CAVA: Final = "Inferior vena cava"
RENAL_VEINS: Final = "Renal veins"
COLLECTING_SYSTEM: Final = "Collecting system"
URETERS: Final = "Ureters"
LUMEN_NAMES: Final = (AORTA, RENAL_ARTERIES, VENA_CAVA, RENAL_VEINS, COLLECTING_SYSTEM, URETERS)

# The key of a perfusion territory in LUMEN_CODES. A territory is derived from the arteries.
TERRITORY: Final = "Territory"

TERRITORY_COLORS: Final = (
    (0.9, 0.6, 0.0),
    (0.35, 0.7, 0.9),
    (0.8, 0.47, 0.65),
    (0.0, 0.45, 0.7),
    (0.84, 0.37, 0.0),
    (0.55, 0.45, 0.85),
    (0.0, 0.62, 0.6),
)
LUMEN_COLORS: Final = {
    AORTA: (0.75, 0.15, 0.15),
    RENAL_ARTERIES: (0.95, 0.15, 0.12),
    VENA_CAVA: (0.16, 0.25, 0.65),
    RENAL_VEINS: (0.2, 0.35, 0.85),
    COLLECTING_SYSTEM: (0.98, 0.85, 0.2),
    URETERS: (0.9, 0.75, 0.3),
}
# SNOMED CT (code value, code meaning).
LUMEN_CODES: Final = {
    AORTA: ("15825003", "Aorta"),
    RENAL_ARTERIES: ("2841007", "Renal artery"),
    VENA_CAVA: ("64131007", "Inferior vena cava"),
    RENAL_VEINS: ("56400007", "Renal vein"),
    COLLECTING_SYSTEM: ("25990002", "Renal pelvis"),
    URETERS: ("87953007", "Ureter"),
    TERRITORY: ("85756007", "Tissue"),
}
LUMEN_KEYWORDS: Final = {
    AORTA: {"aorta"},
    RENAL_ARTERIES: {"artery", "arteries"},
    VENA_CAVA: {"vena", "cava", "ivc"},
    RENAL_VEINS: {"vein", "veins"},
    COLLECTING_SYSTEM: {"collecting", "calyx", "calyces", "calices", "pelvicalyceal"},
    URETERS: {"ureter", "ureters"},
}
# Words that do not change which lumen a segment name denotes.
LUMEN_QUALIFIER_WORDS: Final = (QUALIFIER_WORDS - {"primary", "secondary"}) | set(
    "renal kidney abdominal main accessory polar segmental system urinary inferior".split()  # noqa: SIM905
)


def infer_lumen_name(segment_name: str) -> str | None:
    """Map the name of a user's segment to the lumen that it belongs to.

    Args:
        segment_name: Any segment name, such as "Accessory artery 2".

    Returns:
        One of `LUMEN_NAMES`, or None for another structure, such as "Portal vein".
    """
    words = set(tokenize_name(segment_name))
    if words - QUALIFIER_WORDS == {"renal", "pelvis"}:
        return COLLECTING_SYSTEM
    words -= LUMEN_QUALIFIER_WORDS
    matches = (name for name, keywords in LUMEN_KEYWORDS.items() if words and words <= keywords)
    return next(matches, None)


def format_territory_name(kidney_name: str, territory_number: int) -> str:
    """Format the segment name of a perfusion territory.

    Exported files store this name, and `is_generated_segment_name` parses it.

    Args:
        kidney_name: Such as "Left kidney" or "Kidney 1".
        territory_number: 1-based number within that kidney.

    Returns:
        A name such as "Left kidney territory 1".
    """
    return f"{kidney_name} territory {territory_number}"


def is_generated_segment_name(segment_name: str) -> bool:
    """Return whether `segment_name` is one that the exports give to a lumen or a territory."""
    is_territory = re.fullmatch(r".*[Kk]idney.* territory \d+", segment_name) is not None
    return is_territory or segment_name in LUMEN_NAMES


def get_territory_color(index: int) -> tuple[float, float, float]:
    """Return the RGB color of the territory at 0-based `index` in `Case.territory_segments`."""
    return TERRITORY_COLORS[index % len(TERRITORY_COLORS)]


def format_lumen_terminology(name: str) -> str:
    """Return Slicer's terminology entry for `name`, which is a key of `LUMEN_CODES`."""
    category = format_coded_concept(ANATOMICAL_STRUCTURE_CODE)
    segment_type, empty = format_coded_concept(LUMEN_CODES[name]), format_coded_concept(None)
    return "~".join(
        [TYPE_CONTEXT_NAME, category, segment_type, empty, REGION_CONTEXT_NAME, empty, empty]
    )
