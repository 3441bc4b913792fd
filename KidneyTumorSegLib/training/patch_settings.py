"""How patches are sampled for each kind of network."""

from dataclasses import dataclass

from ..networks.description import Member

# The relative frequency of runs for each (group of scans, kind of patch center).
type CenterWeights = dict[tuple[str, str], float]

TUMOR_CENTERS: CenterWeights = {
    ("volume", "tumor"): 0.32,
    ("volume", "kidney"): 0.17,
    ("volume", "cyst"): 0.04,
    ("volume", "perirenal"): 0.05,
    ("tumor_free", "kidney"): 0.17,
    ("tumor_free", "perirenal"): 0.05,
    ("tumor_free", "body"): 0.06,
    ("tumor_free", "organ"): 0.02,
    ("slice", "tumor"): 0.20,
    ("slice", "kidney"): 0.12,
    ("slice", "cyst"): 0.04,
    ("slice", "body"): 0.06,
}
LOCATOR_CENTERS: CenterWeights = {
    ("volume", "tumor"): 0.20,
    ("volume", "kidney"): 0.15,
    ("tumor_free", "kidney"): 0.20,
    ("tumor_free", "body"): 0.25,
    ("slice", "tumor"): 0.10,
    ("slice", "kidney"): 0.15,
    ("slice", "body"): 0.25,
}
VESSEL_CENTERS: CenterWeights = {
    ("volume", "vessel"): 0.45,
    ("volume", "ureter"): 0.27,
    ("volume", "kidney"): 0.15,
    ("volume", "body"): 0.13,
}


@dataclass(frozen=True)
class PatchSettings:
    """The geometry and the mix of one network's training patches.

    Attributes:
        side_pixels: Height and width of a patch.
        pixel_range_mm: The in-plane spacing is drawn log-uniformly from this range.
        slice_spacing_range_mm: Slices are skipped to approach a spacing from this range.
        center_weights: The relative frequency of each kind of patch center.
        is_vessel_task: Whether the targets are vessels. Their laterality matters, so they are
            never mirrored.
        simulates_clicks: Whether some runs get positive and negative clicks.
    """

    side_pixels: int
    pixel_range_mm: tuple[float, float]
    slice_spacing_range_mm: tuple[float, float]
    center_weights: CenterWeights
    is_vessel_task: bool = False
    simulates_clicks: bool = False


def choose_patch_settings(member: Member, is_locator: bool) -> PatchSettings:
    pixel_mm = member.spacing_mm or 1.0
    if is_locator:
        return PatchSettings(96, (0.8 * pixel_mm, 1.2 * pixel_mm), (4, 12), LOCATOR_CENTERS)
    if member.target == "vessels":
        pixel_range_mm = (0.7 * pixel_mm, 1.25 * pixel_mm)
        return PatchSettings(128, pixel_range_mm, (2, 4.5), VESSEL_CENTERS, is_vessel_task=True)
    # The range reaches far down, because small tumors are segmented again at a finer spacing.
    pixel_range_mm = (0.55 * pixel_mm, 1.3 * pixel_mm)
    return PatchSettings(128, pixel_range_mm, (2, 4.5), TUMOR_CENTERS, simulates_clicks=True)
