"""Sum the R.E.N.A.L., PADUA, SPARE and Mayo Adhesive Probability components."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from ...measurement.missing_values import MissingReason, clear_missing, mark_missing
from ...measurement.records import Measurements, ScoreComponent, Tumor
from ...utils.errors import InputError
from .component_rules import score_padua_size, score_renal_radius

# Keyed by 1-based tumor number, then by component name. A value of None removes the override.
type ScoreOverrides = Mapping[int, Mapping[str, int | str | None]]

COMPONENT_CHOICES: dict[str, tuple[int | str, ...]] = {
    "R": (1, 2, 3),
    "E": (1, 2, 3),
    "N": (1, 2, 3),
    "L": (1, 2, 3),
    "A": ("a", "p", "x"),
    "hilar": ("no", "yes"),
    "polar": (1, 2),
    "rim": (1, 2),
    "sinus": (1, 2),
    "collecting_system": (1, 2),
    "size": (1, 2, 3),
    "fat_thickness": (0, 1, 2),
    "stranding": ("none", "mild", "severe"),
}
RENAL_COMPONENTS = ("R", "E", "N", "L")
# Both scores use E, so one override applies to both.
PADUA_COMPONENTS = ("polar", "E", "rim", "sinus", "collecting_system", "size")
# Without these, PADUA is reported as a range.
OPTIONAL_PADUA_COMPONENTS = ("rim", "collecting_system")
# By component and its value. SPARE weights four of PADUA's components, and shares their overrides.
SPARE_POINTS: dict[str, dict[int | str, int]] = {
    "rim": {1: 0, 2: 2},
    "sinus": {1: 0, 2: 3},
    "E": {1: 0, 2: 1, 3: 2},
    "size": {1: 0, 2: 2, 3: 4},
}
MAYO_POINTS: dict[str, dict[int | str, int]] = {
    "fat_thickness": {0: 0, 1: 1, 2: 2},
    "stranding": {"none": 0, "mild": 2, "severe": 3},
}
# Stranding never has an estimate, and the others only if their structure is segmented.
USER_ENTERED_COMPONENT_NAMES = ("hilar", "collecting_system", "stranding")
DERIVED_SCORE_FIELDS = (
    "renal_score",
    "padua_range",
    "padua_suffix",
    "spare_score",
    "mayo_adhesive_range",
)
# The `kidney_part` that agrees with an override of PADUA's polar location.
OVERRIDDEN_KIDNEY_PARTS: dict[tuple[str, int | str | None], str] = {
    ("upper pole", 2): "upper interpolar",
    ("lower pole", 2): "lower interpolar",
    ("upper interpolar", 1): "upper pole",
    ("lower interpolar", 1): "lower pole",
    ("interpolar", 1): "polar",
}
# Keyed by the value of A or of rim.
LOCATION_DESCRIPTORS: dict[int | str | None, str] = {
    "a": "anterior",
    "p": "posterior",
    1: "lateral",
    2: "medial",
}


def score_size_components(size_mm: float) -> dict[str, ScoreComponent]:
    """Return R.E.N.A.L.'s R and PADUA's size for a tumor's greatest dimension."""
    return {"R": score_renal_radius(size_mm), "size": score_padua_size(size_mm)}


def get_renal_complexity(score: int) -> str:
    """Return the complexity group of a R.E.N.A.L. score: low, moderate or high."""
    return "low" if score <= 6 else "moderate" if score <= 9 else "high"


def get_padua_risk_group(score: int) -> str:
    """Return the risk group of a PADUA score: low, intermediate or high."""
    return "low" if score <= 7 else "intermediate" if score <= 9 else "high"


def get_spare_risk_group(score: int) -> str:
    """Return the risk group of a SPARE score: low, intermediate or high."""
    return "low" if score <= 3 else "intermediate" if score <= 7 else "high"


def create_missing_components(reason: MissingReason) -> dict[str, ScoreComponent]:
    """Return every component without an estimate, because of `reason` or for the user to enter."""
    reasons = dict.fromkeys(COMPONENT_CHOICES, reason)
    reasons |= dict.fromkeys(USER_ENTERED_COMPONENT_NAMES, MissingReason.NEEDS_USER_INPUT)
    return {name: ScoreComponent(None, item.value) for name, item in reasons.items()}


def needs_user_input(name: str, component: ScoreComponent) -> bool:
    """Return whether the component `name` has no value until the user enters one."""
    return name in USER_ENTERED_COMPONENT_NAMES and component.value is None


def apply_components(tumor: Tumor, components: dict[str, ScoreComponent]) -> Tumor:
    """Set a tumor's components, and derive its scores, suffixes and location from them.

    Args:
        tumor: The tumor to copy.
        components: Entries by key of `COMPONENT_CHOICES`. Earlier releases stored fewer keys.

    Returns:
        The updated copy. A score that lacks a required component is None, with that component's
        reason under `withheld`.
    """
    components = create_missing_components(MissingReason.NOT_MEASURED_BY_RELEASE) | components
    points = {name: c.value for name, c in components.items() if isinstance(c.value, int)}
    tumor = clear_missing(tumor, DERIVED_SCORE_FIELDS)
    renal_points = renal_suffix = padua_range = None
    if missing := [name for name in RENAL_COMPONENTS if name not in points]:
        tumor = mark_missing(tumor, ["renal_score"], components[missing[-1]].basis)
    else:
        renal_points = {name: points[name] for name in RENAL_COMPONENTS}
        hilar_suffix = "h" if components["hilar"].value == "yes" else ""
        renal_suffix = f"{components['A'].value or ''}{hilar_suffix}"
    missing = [name for name in PADUA_COMPONENTS if name not in points]
    if required := [name for name in missing if name not in OPTIONAL_PADUA_COMPONENTS]:
        tumor = mark_missing(tumor, ["padua_range"], components[required[0]].basis)
    else:
        subtotal = sum(points.get(name, 0) for name in PADUA_COMPONENTS)
        padua_range = (subtotal + len(missing), subtotal + 2 * len(missing))
    padua_suffix = _get_padua_suffix(tumor, components["A"])
    if padua_suffix is None:
        tumor = mark_missing(tumor, ["padua_suffix"], components["A"].basis)
    renal_score = sum(renal_points.values()) if renal_points else None
    renal_limits = _sum_limits(components, RENAL_COMPONENTS) if renal_points else None
    padua_limits = _sum_limits(components, PADUA_COMPONENTS) if padua_range else None
    return replace(
        _add_mayo_score(_add_spare_score(tumor, components), components),
        renal_score_limits=None if renal_limits == (renal_score, renal_score) else renal_limits,
        padua_score_limits=None if padua_limits == padua_range else padua_limits,
        location=_format_location(tumor, components),
        padua_suffix=padua_suffix,
        components=components,
        renal_score=renal_score,
        renal_points=renal_points,
        renal_suffix=renal_suffix,
        padua_range=padua_range,
    )


def update_estimates(tumor: Tumor, estimates: Mapping[str, ScoreComponent]) -> Tumor:
    """Return `tumor` rescored with new estimates of some components, keeping its overrides."""
    updated = {
        name: replace(estimate, overruled=tumor.components[name].overruled)
        for name, estimate in estimates.items()
    }
    return apply_components(tumor, tumor.components | updated)


def overrule(measurements: Measurements, overrules: ScoreOverrides) -> Measurements:
    """Override score components and recompute the scores. The estimates are preserved.

    Args:
        measurements: A result of `plan`.
        overrules: Values by 1-based tumor number and component name, such as
            `{1: {"N": 3, "collecting_system": 2}}`. None removes an override.

    Returns:
        A copy of `measurements` with the overrides applied.

    Raises:
        InputError: If a tumor number, component name or value is invalid.
    """
    tumors = list(measurements.tumors)
    for number, values in overrules.items():
        if not 1 <= number <= len(tumors) or not tumors[number - 1].components:
            raise InputError("the override", f"there is no scored tumor {number}")
        components = create_missing_components(MissingReason.NOT_MEASURED_BY_RELEASE)
        components |= tumors[number - 1].components
        for name, value in values.items():
            validate_component_value(name, value)
            components[name] = replace(components[name], overruled=value)
        tumors[number - 1] = apply_components(tumors[number - 1], components)
    return replace(measurements, tumors=tuple(tumors))


def validate_component_value(name: str, value: int | str | None) -> None:
    """Raise InputError unless `name` is a component and `value` is None or one of its choices."""
    if name not in COMPONENT_CHOICES:
        names = ", ".join(COMPONENT_CHOICES)
        raise InputError("the override", f"the component must be one of {names}, got {name!r}")
    if value is not None and value not in COMPONENT_CHOICES[name]:
        choices = ", ".join(map(str, COMPONENT_CHOICES[name]))
        raise InputError("the override", f"{name} must be one of {choices}, got {value!r}")


def _sum_limits(
    components: Mapping[str, ScoreComponent],
    names: Iterable[str],
    points_tables: Mapping[str, Mapping[int | str, int]] | None = None,
) -> tuple[int, int]:
    """Sum the lowest and the highest points. A component without a value may have any."""
    low = high = 0
    for name in names:
        component, values = components[name], COMPONENT_CHOICES[name]
        if component.points_range and component.overruled is None:
            values = component.points_range
        elif component.value is not None:
            values = (component.value,)
        points = [points_tables[name][value] if points_tables else int(value) for value in values]
        low, high = low + min(points), high + max(points)
    return low, high


def _add_spare_score(tumor: Tumor, components: dict[str, ScoreComponent]) -> Tumor:
    score = 0
    for name, points_by_value in SPARE_POINTS.items():
        if (value := components[name].value) is None:
            tumor = replace(tumor, spare_score=None, spare_score_limits=None)
            return mark_missing(tumor, ["spare_score"], components[name].basis)
        score += points_by_value[value]
    low, high = _sum_limits(components, SPARE_POINTS, SPARE_POINTS)
    return replace(tumor, spare_score=score, spare_score_limits=(low, high) if low < high else None)


def _add_mayo_score(tumor: Tumor, components: dict[str, ScoreComponent]) -> Tumor:
    if (fat := components["fat_thickness"]).value is None:
        tumor = replace(tumor, mayo_adhesive_range=None)
        return mark_missing(tumor, ["mayo_adhesive_range"], fat.basis)
    return replace(tumor, mayo_adhesive_range=_sum_limits(components, MAYO_POINTS, MAYO_POINTS))


def _get_padua_suffix(tumor: Tumor, anterior_posterior: ScoreComponent) -> str | None:
    """PADUA has no x, so such a tumor takes the side of the hilar plane that has most of it."""
    if anterior_posterior.value in ("a", "p"):
        return str(anterior_posterior.value)
    if tumor.anterior_share is None:
        return None
    return "a" if tumor.anterior_share >= 0.5 else "p"


def _format_location(tumor: Tumor, components: dict[str, ScoreComponent]) -> str | None:
    if tumor.kidney_part is None:
        return None
    key = (tumor.kidney_part, components["polar"].overruled)
    part = OVERRIDDEN_KIDNEY_PARTS.get(key, tumor.kidney_part)
    location = f"{tumor.side} {part}" if tumor.side else part
    descriptors = (LOCATION_DESCRIPTORS.get(components[name].value) for name in ("A", "rim"))
    descriptor = next(filter(None, descriptors), None)
    return f"{location}, {descriptor}" if descriptor else location
