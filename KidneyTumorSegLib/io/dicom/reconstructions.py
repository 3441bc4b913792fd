"""Classification of CT reconstructions whose values differ from those of a soft-tissue series."""

import re
from dataclasses import dataclass
from enum import IntEnum

# A monoenergetic image in this range has about the attenuation of one acquired at 120 kVp.
CONVENTIONAL_ENERGY_RANGE_KEV = (63, 77)
PROJECTION_PATTERN = re.compile(r"(?<![a-z])(thin|thick|slab)?(mips?|min ?ip|vrt)(?![a-z])")
MATERIAL_MAP_PATTERN = re.compile(
    r"\b(iodine|jod|iod) ?(map|karte|density|overlay|no water|only|\( ?water)"
    r"|\b(z ?eff(ective)?|eff(ective)? ?z|electron density)\b"
)
ENERGY_PATTERN = re.compile(r"(\d{2,3})(?:\.\d+)? ?kev")
SHARP_DESCRIPTION_PATTERN = re.compile(r"\b(bone|lung|sharp)\b")
# The sharp kernels of Siemens, GE, Philips and Canon, in that order.
SHARP_KERNEL_PATTERN = re.compile(
    r"\b([bhiu][a-z]?[5-9]\d[a-z]?|bone\w*|lung|edge|y[a-f]|[del]|fc[358]\d)\b"
)


class Suitability(IntEnum):
    """How well a reconstruction suits segmentation and attenuation measurement, best first."""

    STANDARD = 0
    NOISY = 1
    SHIFTED_ATTENUATION = 2
    UNUSABLE = 3


@dataclass(frozen=True)
class Reconstruction:
    """A kind of reconstruction. `name` is display text, and is empty for a standard one."""

    suitability: Suitability = Suitability.STANDARD
    name: str = ""


def classify_reconstruction(
    description: str, image_type: str, kernel: str, energy_kev: str
) -> Reconstruction:
    """Classify a series from its header.

    Args:
        description: SeriesDescription, which may be the only attribute that identifies a MIP.
        image_type: The values of ImageType and FrameType.
        kernel: ConvolutionKernel.
        energy_kev: MonoenergeticEnergyEquivalent, or an empty string.

    Returns:
        The reconstruction, whose name contains no text from the header.
    """
    text, types = re.sub(r"[_\-]", " ", description.lower()), re.findall(r"\w+", image_type)
    if PROJECTION_PATTERN.search(text):
        return Reconstruction(Suitability.UNUSABLE, "MIP or other projection")
    material_types = {"MAT_SPECIFIC", "MAT_FRACTIONAL", "EFF_ATOMIC_NUM", "ELECTRON_DENSITY"}
    if material_types.intersection(types) or MATERIAL_MAP_PATTERN.search(text):
        return Reconstruction(Suitability.UNUSABLE, "iodine map or other material map")
    if energy := energy_kev or next(iter(ENERGY_PATTERN.findall(text)), ""):
        low_kev, high_kev = CONVENTIONAL_ENERGY_RANGE_KEV
        if not low_kev <= float(energy) <= high_kev:
            name = f"{float(energy):g} keV monoenergetic image"
            return Reconstruction(Suitability.SHIFTED_ATTENUATION, name)
    elif "VMI" in types:
        return Reconstruction(Suitability.SHIFTED_ATTENUATION, "monoenergetic image")
    if SHARP_KERNEL_PATTERN.search(kernel.lower()) or (
        not kernel and SHARP_DESCRIPTION_PATTERN.search(text)
    ):
        return Reconstruction(Suitability.NOISY, "sharp kernel")
    return Reconstruction()
