"""Contrast phases, enhancement, renal arteries and arterial territories as text."""

from collections.abc import Iterator

from ..measurement.records import Cyst, Kidney, Measurements, PossibleLesion, Tumor
from ..measurement.staging import round_to_whole_mm
from ..measurement.study_records import ArteryCourse, PerfusionTerritory, PhaseInfo
from .placeholders import format_not_assessable, format_side

type RenalMass = Tumor | Cyst | PossibleLesion

EARLY_BRANCHING_LIMIT_MM = 20
# A peak that exceeds the interior's enhancement by less than this is not shown.
MIN_PEAK_EXCESS_HU = 10


def format_multiphase_measurements(measurements: Measurements) -> Iterator[str]:
    """Yield terminal lines. A single-phase scan has only its phase and, if arterial, arteries."""
    if measurements.phases:
        yield format_phase_list(measurements)
    if sum(phase.used for phase in measurements.phases) > 1:
        for name, mass in _iter_named_masses(measurements):
            yield f"{name}: {format_attenuation(mass)}; {format_enhancement(mass)}"
    for number, tumor in enumerate(measurements.tumors, start=1):
        if (distance_mm := tumor.collecting_system_distance_mm) is not None:
            yield f"Tumor {number}: {distance_mm:.1f} mm from the collecting system"
    for index, kidney in enumerate(measurements.kidneys):
        if has_arterial_phase(measurements) or kidney.arteries or kidney.artery_courses:
            yield f"Kidney, {format_side(kidney.side)}: {format_artery_count(kidney)}"
            for number, course in enumerate(kidney.artery_courses, start=1):
                yield f"  Artery {number}: {format_artery_course(course)}"
        if any(tumor.kidney_index == index for tumor in measurements.tumors):
            for territory in kidney.territories or ():
                yield f"  {territory.name}: {format_territory(territory)}"
    if measurements.clamp:
        yield f"Clamp: {measurements.clamp.summary}"


def has_arterial_phase(measurements: Measurements) -> bool:
    """Return whether any series of the study was classified as arterial."""
    return any(phase.phase == "arterial" for phase in measurements.phases)


def format_phase_list(measurements: Measurements) -> str:
    """Return one line that lists every contrast phase of the study."""
    return f"Phases: {'; '.join(map(format_phase, measurements.phases))}"


def format_phase(phase: PhaseInfo) -> str:
    """Return a phase with its series and use, such as "arterial (series 4, segmented)"."""
    parts = (
        phase.series and f"series {phase.series}",
        phase.description and f'"{phase.description}"',
        "segmented" if phase.outlined else "" if phase.used else "not used",
    )
    details = ", ".join(filter(None, parts))
    return (phase.phase or "unclear") + (details and f" ({details})")


def format_attenuation(mass: RenalMass) -> str:
    """Return the attenuation in each phase, in Hounsfield units."""
    if not mass.attenuation_hu:
        return "attenuation not assessable"
    return ", ".join(f"{phase} {round(hu)} HU" for phase, hu in mass.attenuation_hu.items())


def format_enhancement(mass: RenalMass) -> str:
    """Return the enhancement category and its amount in HU, and whether there is fat."""
    fat = "; contains fat" if mass.contains_fat else ""
    if mass.enhancement is None or mass.enhancement_hu is None:
        return f"enhancement {format_not_assessable(mass.withheld.get('enhancement'))}{fat}"
    # Some carcinomas enhance only in later phases.
    is_arterial_only = set(mass.attenuation_hu or ()) == {"unenhanced", "arterial"}
    needs_caveat = is_arterial_only and mass.enhancement != "enhancing"
    caveat = ", in the arterial phase alone" if needs_caveat else ""
    amount, peak_hu = f"{round(mass.enhancement_hu):+} HU", mass.peak_enhancement_hu
    has_peak = peak_hu is not None and peak_hu >= mass.enhancement_hu + MIN_PEAK_EXCESS_HU
    if has_peak and mass.enhancement != "not enhancing":
        amount = f"peak {peak_hu:+.0f} HU, interior {amount}"
    return f"{mass.enhancement} ({amount}{caveat}){fat}"


def format_artery_count(kidney: Kidney) -> str:
    """Return the number of renal arteries, or why it is not assessable."""
    if kidney.arteries is None:
        return f"number of arteries {format_not_assessable(kidney.withheld.get('arteries'))}"
    return f"{kidney.arteries} {'artery' if kidney.arteries == 1 else 'arteries'} seen"


def format_artery_course(course: ArteryCourse) -> str:
    """Return a renal artery's aortic origin and the distance to its first bifurcation."""
    origin = f"arises from the aorta at {course.clock_hour} o'clock"
    if course.below_first_mm:
        origin += f", {course.below_first_mm:.0f} mm below the first"
    if course.length_to_branch_mm is None:
        return f"{origin}; no bifurcation seen"
    length_mm = round(course.length_to_branch_mm)
    qualifier = " (early branching)" if length_mm < EARLY_BRANCHING_LIMIT_MM else ""
    return f"{origin}; first bifurcation at {length_mm} mm{qualifier}"


def format_territory(territory: PerfusionTerritory) -> str:
    """Return the fractions of the parenchyma and of each tumor bed in an arterial territory."""
    tumor_beds = "".join(
        f", {fraction} of tumor {number}'s bed"
        for number, fraction in format_tumor_bed_fractions(territory).items()
    )
    fraction = format_fraction(territory.parenchyma_share, territory.parenchyma_share_limits)
    return f"an estimated {fraction} of the parenchyma{tumor_beds}"


def format_tumor_bed_fractions(territory: PerfusionTerritory) -> dict[str, str]:
    """Return a territory's fraction of each tumor bed that it may supply, by tumor number."""
    fractions = {
        number: format_fraction(fraction, territory.tumor_bed_share_limits.get(number))
        for number, fraction in territory.tumor_bed_shares.items()
    }
    return {number: text for number, text in fractions.items() if text != "0%"}


def format_fraction(fraction: float, limits: tuple[float, float] | None) -> str:
    """Return a percentage with its limits if they differ, such as "40% (35% to 46%)"."""
    low, high = (f"{limit:.0%}" for limit in limits or (fraction, fraction))
    return f"{fraction:.0%}" + (f" ({low} to {high})" if low != high else "")


def _iter_named_masses(measurements: Measurements) -> Iterator[tuple[str, RenalMass]]:
    for number, tumor in enumerate(measurements.tumors, start=1):
        yield f"Tumor {number}", tumor
    lesions = [lesion for lesion in measurements.possible_lesions if not lesion.is_cyst]
    unnumbered: list[Cyst | PossibleLesion] = [*measurements.cysts, *lesions]
    for mass in unnumbered:
        noun = "Cyst" if isinstance(mass, Cyst) else "Possible lesion"
        size_mm = round_to_whole_mm(mass.axial_long_axis_mm)
        yield f"{noun}, {format_side(mass.side)}, {size_mm} mm", mass
