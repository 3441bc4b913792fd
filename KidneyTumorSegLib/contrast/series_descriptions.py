"""De-identification of DICOM series descriptions, and parsing of the phase that they state."""

import re

from .phases import PhaseName

PHASE_PATTERNS: dict[PhaseName, str] = {
    "unenhanced": r"unenhanced|(non|pre|no|without) ?(contrast|con|enhanced)|nativ?e?|plain|pre",
    "arterial": r"arteriall?|arteriell|art|corticomedullary|cmp|cta|angio",
    "nephrographic": r"nephro(graphic|genic|gram)?|portal|venous|pvp?|parenchymal",
    "excretory": r"excretory|excretion|delay(ed|s)?|late|urogra(m|phic|phy)|pyelogra(m|phic)",
}
PROTOCOL_TERM_PATTERN = (
    r"non|no|with|without|post|contrast|con|early|phase|ct|abd|abdomen|pelvis|chest|liver|kidneys?"
    r"|renal|ax|axial|cor|coronal|sag|sagittal|thin|thick|soft|tissue|std|standard|lung|bone|recon"
    r"|mpr|mm|min|sec|[a-z]{1,2}\d\d[a-z]|\d\.\d{1,3}(mm)?|\d{1,3}(mm|min|s|sec)"
)
ALLOWED_TOKEN_REGEX = re.compile("|".join([*PHASE_PATTERNS.values(), PROTOCOL_TERM_PATTERN]))


def sanitize_description(description: str) -> str:
    """Reduce a series description to an allowlist of protocol terms.

    Args:
        description: Free text, which may identify the patient.

    Returns:
        The allowed tokens in lower case, joined by spaces.
    """
    tokens = re.findall(r"\w+(?:\.\d+\w*)*", description.lower().replace("_", " "))
    return " ".join(filter(ALLOWED_TOKEN_REGEX.fullmatch, tokens))


def parse_described_phase(description: str) -> PhaseName | None:
    """Parse the contrast phase from a series description. "Late arterial" is arterial.

    Args:
        description: A series description, sanitized or not.

    Returns:
        The phase, or None unless `description` matches exactly one.
    """
    text = re.sub(r"late (?=art)", "", sanitize_description(description))
    matches = [
        phase for phase, pattern in PHASE_PATTERNS.items() if re.search(rf"\b({pattern})\b", text)
    ]
    return matches[0] if len(matches) == 1 else None
