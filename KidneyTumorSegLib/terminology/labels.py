"""Label values of every mask, as defined by KiTS23, and their RGB display colors."""

from typing import Final

BACKGROUND: Final = 0
KIDNEY: Final = 1
TUMOR: Final = 2
CYST: Final = 3

LABEL_COLORS: Final = {KIDNEY: (0.85, 0.6, 0.52), TUMOR: (0.35, 0.8, 0.3), CYST: (0.45, 0.78, 0.95)}
OTHER_SEGMENT_COLOR: Final = (0.85, 0.75, 0.5)
