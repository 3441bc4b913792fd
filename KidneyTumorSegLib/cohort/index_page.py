"""`index.html`: one card for each result, grouped by how urgently it needs review."""

from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import NamedTuple
from urllib.parse import quote

from .. import NOTICE
from ..export.kinds import PREVIEW_FILE_NAME
from ..formatting import summary_text
from ..measurement.records import Measurements

MAX_TUMORS_PER_CARD = 4
PAGE_TITLES = {"report.html": "Report", "report.pdf": "PDF", "model.html": "3D model"}


class ReviewStatus(IntEnum):
    """The groups of the index page, in order of priority."""

    FAILED = 0
    NEEDS_REVIEW = 1
    HAS_WARNINGS = 2
    UNFLAGGED = 3


STATUS_HEADINGS = {
    ReviewStatus.FAILED: "Failed",
    ReviewStatus.NEEDS_REVIEW: "Needs review",
    ReviewStatus.HAS_WARNINGS: "With warnings",
    ReviewStatus.UNFLAGGED: "Not flagged",
}


class IndexCard(NamedTuple):
    """The content of one card, as JSON values that the catalog can cache.

    Attributes:
        status: A `ReviewStatus` value.
        findings: One line of text for each finding.
        warnings: One line of text for each warning or possible lesion.
        directory_url: The result directory's URL, relative to the page.
        file_names: The exports in that directory.
        error: Why the last run failed, or "".
    """

    status: int = ReviewStatus.UNFLAGGED
    findings: Sequence[str] = ()
    warnings: Sequence[str] = ()
    directory_url: str = ""
    file_names: Sequence[str] = ()
    error: str = ""

    def with_error(self, error: str) -> "IndexCard":
        """Return a copy that is marked as failed."""
        return self._replace(status=ReviewStatus.FAILED, error=error)

    def mark_outdated(self) -> "IndexCard":
        """Return a copy for a mask that was edited after it was measured."""
        findings = [f"Before the edit: {finding}" for finding in self.findings]
        warning = "Out of date: the segmentation was edited. Run measure or segment again."
        return self._replace(
            status=ReviewStatus.NEEDS_REVIEW, findings=findings, warnings=[warning, *self.warnings]
        )


def get_review_status(measurements: Measurements) -> ReviewStatus:
    """Classify a result. Possible lesions, uncertain tumors and no kidney all need review."""
    has_uncertain_tumor = any(tumor.check_outline for tumor in measurements.tumors)
    if measurements.possible_lesions or has_uncertain_tumor or not measurements.kidneys:
        return ReviewStatus.NEEDS_REVIEW
    if summary_text.format_quality_warnings(measurements):
        return ReviewStatus.HAS_WARNINGS
    return ReviewStatus.UNFLAGGED


def build_index_card(
    directory_name: str, measurements: Measurements, edited: bool, file_names: Collection[str]
) -> IndexCard:
    """Summarize one result.

    Args:
        directory_name: The name of the result directory.
        measurements: The result's measurements.
        edited: Whether its mask differs from the automatic one.
        file_names: The files in the directory to link to.

    Returns:
        The result's card.
    """
    lesions = [
        f"{'Suspicious cyst' if lesion.is_cyst else 'Possible lesion'}: "
        f"{summary_text.format_lesion_summary(lesion)}"
        for lesion in measurements.possible_lesions
    ]
    return IndexCard(
        status=get_review_status(measurements),
        findings=_format_findings(measurements, edited),
        warnings=[*lesions, *summary_text.format_report_warnings(measurements)],
        directory_url="./" + quote(directory_name, safe="", errors="surrogateescape"),
        file_names=sorted(file_names),
    )


def render_index_page(cards: dict[str, IndexCard]) -> str:
    """Return the HTML page for `cards`, which are keyed by result name and in display order."""
    # Slicer's process imports this package, and has no Jinja.
    from ..export.templating import render_template

    groups = [
        (status.name.lower(), heading, members)
        for status, heading in STATUS_HEADINGS.items()
        if (members := {name: card for name, card in cards.items() if card.status == status})
    ]
    return render_template(
        "index.html",
        notice=NOTICE,
        groups=groups,
        page_titles=PAGE_TITLES,
        preview_name=PREVIEW_FILE_NAME,
    )


def _format_findings(measurements: Measurements, edited: bool) -> list[str]:
    lines = [
        f"Tumor {number}, {summary_text.format_tumor_summary(tumor)}"
        for number, tumor in enumerate(measurements.tumors[:MAX_TUMORS_PER_CARD], start=1)
    ] or [summary_text.format_no_tumor_message(measurements)]
    if omitted_count := len(measurements.tumors[MAX_TUMORS_PER_CARD:]):
        lines.append(f"And {summary_text.format_count(omitted_count, 'smaller tumor')}.")
    if edited:
        lines.append("The segmentation was edited.")
    return lines
