"""Decide whether a mass labeled as a cyst is benign, by Bosniak 2019's attenuation rules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..measurement.records import Cyst, PossibleLesion
from .enhancement import AttenuationMeasurement, add_enhancement

# A homogeneous mass is benign up to the first in any phase, and from the second if unenhanced.
MAX_SIMPLE_FLUID_HU, MIN_HYPERDENSE_CYST_HU = 20, 70
MAX_PORTAL_PHASE_CYST_HU = 30
PORTAL_OR_LATER_PHASES = ("nephrographic", "excretory")
# A wall, septum or nodule this much denser than the interior makes a mass heterogeneous.
MIN_HETEROGENEITY_HU = 45


def iter_suspicious_cysts(
    cysts: Sequence[Cyst], attenuations: Sequence[AttenuationMeasurement]
) -> Iterator[PossibleLesion]:
    """Yield a possible lesion for each cyst that its attenuation does not establish as benign."""
    for cyst, attenuation in zip(cysts, attenuations, strict=False):
        lesion = PossibleLesion(cyst.side, cyst.point_ras_mm, cyst.axial_long_axis_mm, is_cyst=True)
        lesion = add_enhancement(lesion, attenuation)
        if finding := _find_suspicious_feature(lesion, attenuation):
            yield replace(lesion, reason=f"it is segmented as a cyst but {finding}")


def _find_suspicious_feature(
    mass: PossibleLesion, attenuation: AttenuationMeasurement
) -> str | None:
    means_hu = {phase: round(hu) for phase, hu in attenuation.attenuation_hu.items()}
    later_hu = [means_hu[phase] for phase in PORTAL_OR_LATER_PHASES if phase in means_hu]
    if mass.enhancement == "enhancing":
        return f"enhances by up to {mass.peak_enhancement_hu:.0f} HU"
    if mass.contains_fat:
        return "contains fat"
    # Some carcinomas enhance only after the arterial phase.
    if not means_hu or (mass.enhancement == "not enhancing" and later_hu):
        return None
    if attenuation.heterogeneity_hu >= MIN_HETEROGENEITY_HU:
        return "has a dense wall, septum or nodule"
    if (unenhanced_hu := means_hu.get("unenhanced")) is not None:
        if MAX_SIMPLE_FLUID_HU < unenhanced_hu < MIN_HYPERDENSE_CYST_HU:
            return f"measures {unenhanced_hu} HU unenhanced, too dense for a simple cyst"
        return None
    if min(means_hu.values()) <= MAX_SIMPLE_FLUID_HU:
        return None
    if later_hu and max(later_hu) <= MAX_PORTAL_PHASE_CYST_HU:
        return None
    return f"measures {max(means_hu.values())} HU with contrast, too dense for a simple cyst"
