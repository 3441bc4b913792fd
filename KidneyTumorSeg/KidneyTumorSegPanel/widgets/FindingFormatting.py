"""Formats findings for the panel's table, headline, details box and status bar."""

from collections.abc import Iterator

from slicer.i18n import tr as _

from KidneyTumorSegLib.case.annotations import get_review_flags
from KidneyTumorSegLib.formatting.measurement_text import (
    format_measurement_field,
    format_t_category,
)
from KidneyTumorSegLib.formatting.multiphase_text import format_attenuation, format_enhancement
from KidneyTumorSegLib.measurement.records import (
    Cyst,
    Kidney,
    Measurements,
    PossibleLesion,
    StrayMark,
    Tumor,
)
from KidneyTumorSegLib.measurement.staging import round_to_whole_mm

from ..scene.MeasuredCases import MeasuredCase
from ..scene.SegmentEditing import formatTumorName
from ..session.FindingSelection import Finding, listFindings


def formatFindingRows(measurements: Measurements) -> list[tuple[str, ...]]:
    """Return the name, side, size, volume and assessment of each finding, in table order."""
    findings = enumerate(listFindings(measurements), start=1)
    return [_formatRow(number, finding) for number, finding in findings]


def formatTumorHeadline(number: int, tumor: Tumor) -> str:
    """Return a one-line summary of tumor `number`. Only its table row says that it enhances."""
    size = formatLength(tumor.size_mm, tumor.cut_off)
    assessment = _formatTumorAssessment(tumor, omitEnhancing=True)
    return f"{formatTumorName(number)}: {formatSide(tumor.side)}, {size}, {assessment}"


def formatLesionHeadline(finding: Cyst | PossibleLesion | StrayMark) -> str:
    """Return a one-line summary of a finding that is neither a tumor nor a kidney."""
    name, side, size, _volume, assessment = _formatRow(0, finding)
    return f"{name}: {', '.join(filter(None, (side, size, assessment)))}"


def formatNoTumorHeadline(measurements: Measurements) -> str:
    """Return the headline for a segmentation that has no tumor."""
    if count := len(measurements.possible_lesions):
        return _("Possible lesions to review: {count}").format(count=count)
    return _("No tumor found") if measurements.kidneys else _("No kidney found")


def formatStatusBarText(measuredCase: MeasuredCase) -> str:
    """Return each tumor's measurements under its segment name, as Segment Editor lists it."""
    summaries = []
    for tumor in measuredCase.measurements.tumors:
        _name, side, size, volume, _assessment = _formatRow(0, tumor)
        segment = measuredCase.findSegment(tumor)
        name = segment.name if segment else _("Tumor")
        summaries.append(f"{name}, {side}: {volume}, {size}, {format_t_category(tumor)}")
    return "; ".join(summaries) or _("No tumor in the segmentation.")


def formatFindingDetails(measuredCase: MeasuredCase, rowIndex: int, finding: Finding) -> str:
    """Return the text of the details box for `finding`, which is in table row `rowIndex`."""
    return " ".join(_iterDetailSentences(measuredCase, rowIndex, finding))


def formatSide(side: str | None) -> str:
    """Return the translated laterality."""
    return {"left": _("Left"), "right": _("Right")}.get(side or "", _("Side unknown"))


def formatPhase(phase: str | None) -> str:
    """Return the translated name of a contrast phase."""
    return {
        "unenhanced": _("Unenhanced"),
        "arterial": _("Arterial"),
        "nephrographic": _("Nephrographic"),
        "excretory": _("Excretory"),
    }.get(phase or "", _("Undetermined"))


def formatLength(lengthMm: float | None, isTruncated: bool = False) -> str:
    """Return a length in whole millimeters, as a lower bound if the scan truncates it."""
    if not lengthMm:
        return ""
    return _markLowerBound(_("{mm} mm").format(mm=round_to_whole_mm(lengthMm)), isTruncated)


def _formatRow(number: int, finding: Finding) -> tuple[str, ...]:
    if isinstance(finding, StrayMark):
        return _("Stray mark"), "", "", _formatVolume(finding.volume_ml), _("not counted")
    side = formatSide(finding.side)
    if isinstance(finding, Tumor):
        size = formatLength(finding.size_mm, finding.cut_off)
        volume = _markLowerBound(_formatVolume(finding.volume_ml), finding.cut_off)
        return formatTumorName(number), side, size, volume, _formatTumorAssessment(finding)
    if isinstance(finding, Kidney):
        volume = _markLowerBound(_("{ml:.0f} mL").format(ml=finding.volume_ml), finding.cut_off)
        return _("Kidney"), side, formatLength(finding.length_mm, finding.cut_off), volume, ""
    size, assessment = formatLength(finding.axial_long_axis_mm), _formatLesionAssessment(finding)
    if isinstance(finding, PossibleLesion):
        name = _("Suspicious cyst") if finding.is_cyst else _("Possible lesion")
        return name, side, size, "", assessment
    return _("Cyst"), side, size, _formatVolume(finding.volume_ml), assessment


def _formatTumorAssessment(tumor: Tumor, omitEnhancing: bool = False) -> str:
    # The T category text already reports a lack of enhancement, and fat.
    omitted = ("not enhancing", "enhancing") if omitEnhancing else ("not enhancing",)
    enhancement = "" if tumor.enhancement in omitted else tumor.enhancement
    reviewFlag = _("needs review") if tumor.check_outline else ""
    return ", ".join(filter(None, [format_t_category(tumor), enhancement, reviewFlag]))


def _formatLesionAssessment(lesion: Cyst | PossibleLesion) -> str:
    exclusion = (
        _("not counted") if isinstance(lesion, PossibleLesion) and not lesion.is_cyst else ""
    )
    fat = _("contains fat") if lesion.contains_fat else ""
    return ", ".join(filter(None, [exclusion, lesion.enhancement, fat]))


def _iterDetailSentences(
    measuredCase: MeasuredCase, rowIndex: int, finding: Finding
) -> Iterator[str]:
    if isinstance(finding, Tumor) and finding.check_outline:
        case = measuredCase.case
        flags = get_review_flags(case.record, rowIndex, case.find_tumor_index)
        reason = next((flag.reason for flag in flags if flag.needs_review), None)
        yield _("Needs review, because {reason}.").format(
            reason=reason or _("the model was uncertain of its contour")
        )
    if isinstance(finding, Tumor | Cyst | PossibleLesion) and finding.attenuation_hu:
        sentence = f"{format_attenuation(finding)}; {format_enhancement(finding)}."
        yield sentence[0].upper() + sentence[1:]
    if isinstance(finding, Tumor):
        yield from _iterTumorSizeSentences(finding)
        # Tumors are numbered by volume, so after an edit the segment name may differ.
        segment = measuredCase.findSegment(finding)
        if segment and segment.name not in ("", formatTumorName(rowIndex + 1)):
            yield _('In Segment Editor it is "{name}".').format(name=segment.name)
    elif isinstance(finding, PossibleLesion) and finding.is_cyst:
        yield _("Needs review, because {reason}.").format(reason=finding.reason)
        yield _("Accept relabels it as a tumor, and Dismiss keeps it as a cyst.")
    elif isinstance(finding, PossibleLesion):
        if finding.reason:
            yield _("Not segmented as a tumor, because {reason}.").format(reason=finding.reason)
        yield _("It is excluded from all measurements until you accept it.")
    elif isinstance(finding, StrayMark):
        yield _("A tiny isolated region, excluded from all measurements. Erase removes it.")
    elif isinstance(finding, Kidney):
        percentage = format_measurement_field(finding, "share_of_total", "{:.0%}")
        yield _("Share of total parenchymal volume: {percentage}.").format(percentage=percentage)


def _iterTumorSizeSentences(tumor: Tumor) -> Iterator[str]:
    lengthsMm = (tumor.axial_long_axis_mm, tumor.axial_short_axis_mm, tumor.craniocaudal_mm)
    long, short, craniocaudal = (round_to_whole_mm(lengthMm or 0) for lengthMm in lengthsMm)
    template = _("{long} \N{MULTIPLICATION SIGN} {short} mm axial, {craniocaudal} mm craniocaudal.")
    yield template.format(long=long, short=short, craniocaudal=craniocaudal)
    if tumor.cut_off:
        yield _("It is truncated by the edge of the scan.")
    yield _("The cT category is by size alone; invasion is not assessed.")


def _markLowerBound(text: str, isLowerBound: bool) -> str:
    return f"\N{GREATER-THAN OR EQUAL TO} {text}" if isLowerBound else text


def _formatVolume(volumeMl: float) -> str:
    return _("< 0.1 mL") if volumeMl < 0.05 else _("{ml:.1f} mL").format(ml=volumeMl)
