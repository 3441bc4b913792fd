"""The report's tables. Each reason for a missing measurement becomes one numbered footnote."""

from collections.abc import Iterator, Mapping

from ...formatting import measurement_text, summary_text
from ...formatting.placeholders import DEFAULT_MISSING_REASON, format_side
from ...formatting.summary_text import format_length_mm
from ...measurement.missing_values import MissingReason
from ...measurement.records import Kidney, Measurements, ScoreComponent, Tumor
from ...planning.nephrometry.component_names import (
    ANTERIOR_POSTERIOR_NAMES,
    MAYO_COMPONENT_NAMES,
    PADUA_COMPONENT_NAMES,
    RENAL_COMPONENT_NAMES,
    SPARE_COMPONENT_NAMES,
)
from ...planning.nephrometry.scores import (
    MAYO_POINTS,
    RENAL_COMPONENTS,
    SPARE_POINTS,
    needs_user_input,
)
from .document import ReportTable, TableRow

SCORE_COLUMN_FRACTIONS = (0.35, 0.1, 0.55)


def format_tumor_paragraph(tumor: Tumor) -> str:
    """Return a tumor's main measurements as one paragraph, in place of its tables."""
    sentences = [f"Volume {tumor.volume_ml:.1f} mL"]
    if tumor.renal_score:
        points = ", ".join(
            f"{name} {measurement_text.format_component_points(tumor.components[name])}"
            for name in RENAL_COMPONENTS
        )
        sentences.append(f"R.E.N.A.L. {measurement_text.format_renal_score(tumor)}: {points}")
    if tumor.padua_range:
        sentences.append(f"PADUA {measurement_text.format_padua_score(tumor)}")
    sentences += summary_text.format_additional_scores(tumor)
    sentences += map(": ".join, summary_text.format_tumor_distances(tumor))
    if tumor.margin_parenchyma_ml is not None:
        sentences.append(f"The margin resects {tumor.margin_parenchyma_ml:.1f} mL")
    return ". ".join(sentences) + "."


class ReportTableBuilder:
    """Builds the tables of one case, and collects the footnotes that they refer to."""

    def __init__(self, measurements: Measurements) -> None:
        self._measurements = measurements
        self._footnote_numbers: dict[str, int] = {}

    @property
    def footnotes(self) -> list[str]:
        """The footnotes that have been cited so far."""
        return [
            f"[{number}] {reason[0].upper()}{reason[1:]}."
            for reason, number in self._footnote_numbers.items()
        ]

    def has_footnote(self, reason: str) -> bool:
        """Return whether `reason` has already been cited."""
        return reason in self._footnote_numbers

    def cite_missing_reason(self, reason: str | None) -> str:
        """Return "not assessable [N]", adding footnote N if `reason` is new."""
        numbers = self._footnote_numbers
        number = numbers.setdefault(reason or DEFAULT_MISSING_REASON, len(numbers) + 1)
        return f"not assessable [{number}]"

    def build_findings_table(self) -> ReportTable:
        """Return an overview with one row for each tumor and possible lesion."""
        measurements = self._measurements
        rows: list[TableRow] = []
        for number, tumor in enumerate(measurements.tumors, start=1):
            name = f"Tumor {number}" + (" (review)" if tumor.check_outline else "")
            location = summary_text.format_tumor_location(tumor)
            size = summary_text.format_tumor_size(tumor)
            t_category = measurement_text.format_t_category(tumor)
            rows.append(
                (
                    name,
                    location,
                    f"{size}, {t_category}",
                    *self._format_renal_and_padua_cells(tumor),
                )
            )
        for number, lesion in enumerate(measurements.possible_lesions, start=1):
            side = summary_text.format_emphasized_side(lesion.side)
            size = f"about {format_length_mm(lesion.axial_long_axis_mm)}"
            rows.append((summary_text.format_lesion_name(lesion, number), side, size, "", ""))
        score_names = ("R.E.N.A.L.", "PADUA") if measurements.tumors else ("", "")
        header = ("", "Location", "Size", *score_names)
        return ReportTable("", (0.16, 0.26, 0.15, 0.22, 0.21), rows, header, is_full_width=True)

    def build_tumor_tables(self, tumor: Tumor) -> Iterator[ReportTable]:
        """Yield the tables of a tumor's size, its resection and its score components."""
        yield self._build_size_table(tumor)
        yield self._build_resection_table(tumor)
        renal, padua = self._format_renal_and_padua_cells(tumor)
        for title, label_by_name in (
            (f"R.E.N.A.L. {renal}", RENAL_COMPONENT_NAMES),
            (f"PADUA {padua}", PADUA_COMPONENT_NAMES),
        ):
            rows: list[TableRow] = [
                (label, *self._format_score_component_cells(name, tumor.components[name]))
                for name, label in label_by_name.items()
                if name in tumor.components
            ]
            if rows:
                yield ReportTable(title, SCORE_COLUMN_FRACTIONS, rows)
        if tumor.spare_score is not None:
            title = f"SPARE {measurement_text.format_spare_score(tumor)}"
            yield self._build_weighted_table(title, tumor, SPARE_COMPONENT_NAMES, SPARE_POINTS)
        if tumor.mayo_adhesive_range:
            title = f"Mayo Adhesive Probability {measurement_text.format_mayo_score(tumor)}"
            yield self._build_weighted_table(title, tumor, MAYO_COMPONENT_NAMES, MAYO_POINTS)

    def build_kidney_table(self) -> ReportTable:
        """Return each kidney's parenchymal volume, split volume and length."""
        rows: list[TableRow] = [
            (
                format_side(kidney.side).capitalize(),
                measurement_text.format_kidney_volume(kidney),
                self._format_field(kidney, "share_of_total", "{:.0%}"),
                self._format_field(kidney, "length_mm", "{:.0f} mm"),
            )
            for kidney in self._measurements.kidneys
        ]
        header = ("", "Parenchyma", "Split volume", "Length")
        return ReportTable("Volumes", (0.17, 0.27, 0.28, 0.28), rows, header)

    def build_nephrectomy_table(self) -> ReportTable:
        """Return the preserved parenchyma and the predicted eGFR for both operations."""
        measurements = self._measurements
        rows: list[TableRow] = []
        for index, kidney in enumerate(measurements.kidneys):
            label = f"Partial, {format_side(kidney.side)}"
            if reason := kidney.withheld.get("remaining_share"):
                rows.append((label, self.cite_missing_reason(reason)))
            elif remaining := measurement_text.format_remaining_parenchyma(measurements, index):
                rows.append((label, remaining))
        for operation, field_name in (("partial", "egfr_partial"), ("radical", "egfr")):
            if estimate := getattr(measurements, field_name):
                value = measurement_text.format_egfr(estimate)
            else:
                reason = measurements.withheld.get(field_name, MissingReason.EGFR_NOT_GIVEN)
                value = self.cite_missing_reason(reason)
            rows.append((f"eGFR after {operation}", value))
        return ReportTable("Nephrectomy", (0.34, 0.66), rows)

    def _build_weighted_table(
        self,
        title: str,
        tumor: Tumor,
        label_by_name: Mapping[str, str],
        points_tables: Mapping[str, Mapping[int | str, int]],
    ) -> ReportTable:
        """Return the table of a score whose points differ from its components' values."""
        rows: list[TableRow] = []
        for name, label in label_by_name.items():
            component = tumor.components[name]
            if component.value is None:
                rows.append((label, "", "not entered"))
                continue
            points = str(points_tables[name][component.value])
            if component.overruled is None:
                rows.append((label, points, component.basis))
            elif component.estimated is None:
                rows.append((label, f"{points}*", f"ENTERED manually: {component.value}"))
            else:
                estimate = points_tables[name][component.estimated]
                rows.append(
                    (label, f"{points}*", f"OVERRIDDEN; estimated {estimate}: {component.basis}")
                )
        return ReportTable(title, SCORE_COLUMN_FRACTIONS, rows)

    def _build_size_table(self, tumor: Tumor) -> ReportTable:
        axial_mm = filter(None, (tumor.axial_long_axis_mm, tumor.axial_short_axis_mm))
        rows: list[TableRow] = [
            ("Axial", " \N{MULTIPLICATION SIGN} ".join(map(format_length_mm, axial_mm))),
            ("Craniocaudal", format_length_mm(tumor.craniocaudal_mm or 0)),
            ("Maximum 3D diameter", format_length_mm(tumor.max_diameter_mm)),
            ("Volume", f"{tumor.volume_ml:.1f} mL"),
        ]
        # The ROI attenuation in each phase is shown elsewhere, and would differ from this mean.
        if not tumor.attenuation_hu:
            rows.append(("Mean attenuation", self._format_field(tumor, "mean_hu", "{:.0f} HU")))
        return ReportTable("Size", (0.5, 0.5), rows)

    def _build_resection_table(self, tumor: Tumor) -> ReportTable:
        resected = self._format_field(tumor, "margin_parenchyma_ml", "resects {:.1f} mL")
        rows: list[TableRow] = [
            (f"Margin of {self._measurements.margin_mm:g} mm", resected),
            ("Contact surface area", self._format_field(tumor, "contact_area_cm2", "{:.1f} cm²")),
            ("Centrality index", self._format_field(tumor, "centrality_index", "{:.1f}")),
            *summary_text.format_tumor_distances(tumor),
        ]
        return ReportTable("Resection", (0.5, 0.5), rows)

    def _format_field(self, record: Kidney | Tumor, field_name: str, pattern: str) -> str:
        if (value := getattr(record, field_name)) is None:
            return self.cite_missing_reason(record.withheld.get(field_name))
        return pattern.format(value)

    def _format_renal_and_padua_cells(self, tumor: Tumor) -> tuple[str, str]:
        """Return the R.E.N.A.L. and PADUA cells."""
        return (
            measurement_text.format_renal_score(tumor)
            if tumor.renal_score
            else self.cite_missing_reason(tumor.withheld.get("renal_score")),
            measurement_text.format_padua_score(tumor)
            if tumor.padua_range
            else self.cite_missing_reason(tumor.withheld.get("padua_range")),
        )

    def _format_score_component_cells(
        self, name: str, component: ScoreComponent
    ) -> tuple[str, str]:
        """Return the cells for a score component's points and their basis."""
        if needs_user_input(name, component):
            return "", "not assessed"
        if component.value is None:
            return "", self.cite_missing_reason(component.basis)
        points = measurement_text.format_component_points(component)
        if component.overruled is None and component.value in ANTERIOR_POSTERIOR_NAMES:
            return points, ANTERIOR_POSTERIOR_NAMES[str(component.value)]
        return points, measurement_text.format_component_basis(component)
