"""The sentences that state what a resection opens and divides."""

from collections.abc import Iterator

from ...measurement.resection_records import ResectionOption

MIN_REPORTED_DEVASCULARIZED_ML = 0.05


def format_resection_findings(option: ResectionOption, has_ct: bool) -> tuple[str, ...]:
    """Return the findings of a partial nephrectomy, with those that are not assessable last."""
    findings = list(_iter_assessed_findings(option))
    if option.opens_sinus is False:
        qualifier = "" if has_ct else " in the mask; the CT may show a larger one"
        findings.append(f"Does not reach the renal sinus{qualifier}.")
    return (*findings, *_iter_withheld_finding_messages(option))


def _iter_assessed_findings(option: ResectionOption) -> Iterator[str]:
    if option.margin_mm is not None and option.margin_mm < 0:
        yield (
            f"The plane leaves {-option.margin_mm:g} mm of the tumor behind: move or flip it. The"
            " volumes assume that this part is enucleated."
        )
    if option.opens_collecting_system:
        yield "Opens the collecting system."
    if option.opens_sinus:
        yield "Opens the renal sinus."
    if (option.devascularized_ml or 0) >= MIN_REPORTED_DEVASCULARIZED_ML:
        yield (
            f"Divides arteries that supply an estimated {option.devascularized_ml:.1f} mL of the"
            " parenchyma left behind, which counts as lost."
        )
    for name, cuts in (("artery", option.cut_arteries), ("vein", option.cut_veins)):
        if cuts:
            sites = "1 site of" if len(cuts) == 1 else f"{len(cuts)} sites of up to"
            diameter_mm = max(cut.diameter_mm for cut in cuts)
            plural = "arteries" if name == "artery" else "veins"
            yield f"Cuts {plural} at {sites} {diameter_mm:.0f} mm in diameter."
        elif cuts is not None:
            yield f"Cuts no visible {name}."
    if option.opens_collecting_system is False:
        yield "Does not reach the visible collecting system."


def _iter_withheld_finding_messages(option: ResectionOption) -> Iterator[str]:
    for field_name, title in (
        ("opens_collecting_system", "Opening of the collecting system"),
        ("opens_sinus", "Opening of the sinus"),
        ("cut_arteries", "Cut arteries"),
        ("cut_veins", "Cut veins"),
        ("devascularized_ml", "Devascularized parenchyma, which would add to the loss"),
    ):
        if reason := option.withheld.get(field_name):
            yield f"{title}: not assessable ({reason})."
