"""Colors of the overlays that are drawn in addition to the mask's labels."""

from collections.abc import Sequence

# Red, green and blue, in [0, 1].
type Color = tuple[float, ...]

MARGIN_COLOR: Color = (1.0, 0.72, 0.2)
LESION_COLOR: Color = (0.95, 0.45, 0.95)
SINUS_COLOR: Color = (0.7, 0.62, 1.0)
ISCHEMIC_COLOR: Color = (0.15, 0.45, 1.0)
CLAMP_COLOR: Color = (1.0, 1.0, 1.0)
PROPOSED_CLAMP_COLOR: Color = (0.3, 1.0, 0.9)
REMNANT_COLOR: Color = (0.72, 0.45, 0.38)
CUT_SURFACE_COLOR: Color = (1.0, 0.84, 0.72)
DEVASCULARIZED_COLOR: Color = (0.5, 0.48, 0.6)
BONE_COLOR: Color = (0.92, 0.9, 0.82)
SKIN_COLOR: Color = (0.9, 0.72, 0.6)
CALIPER_COLOR: Color = (1.0, 0.95, 0.55)
TEXT_COLOR: Color = (1.0, 1.0, 1.0)


def to_rgb8(color: Sequence[float]) -> tuple[int, ...]:
    """Convert channels from [0, 1] to integers in [0, 255]."""
    return tuple(round(255 * channel) for channel in color)


def to_hex_color(color: Color) -> str:
    """Convert a color to CSS notation, such as "#ffb833"."""
    return "#" + bytes(to_rgb8(color)).hex()
