"""Assembly of the report's sections from a case."""

from collections.abc import Iterator
from datetime import datetime

from ... import __version__
from ...case.case import Case
from ...formatting import summary_text
from ...formatting.measurement_text import REVIEW_PROMPT
from ...formatting.multiphase_text import format_phase_list, has_arterial_phase
from ...formatting.summary_text import split_paragraphs
from ...formatting.vein_text import format_thrombus, has_vein_measurements
from ...measurement.records import PossibleLesion
from ...rendering.colors import ISCHEMIC_COLOR, LESION_COLOR, MARGIN_COLOR, SINUS_COLOR
from ...rendering.drawing import CaptionedImage
from ...rendering.mesh_renderer import exclude_overlay_meshes, render_mesh_views
from ...rendering.scene_mesh import SceneMesh
from ...rendering.scene_meshes import get_clamp_points_by_name
from ...terminology.labels import CYST, KIDNEY, LABEL_COLORS, TUMOR
from ...terminology.lumens import LUMEN_COLORS, LUMEN_NAMES
from . import multiphase
from .clamps import format_clamp_lines, render_clamp_views
from .document import LegendEntry, Report, ReportSection
from .resections import ResectionSectionBuilder
from .scan_date import read_scan_date
from .slice_views import SliceViewRenderer
from .tables import ReportTableBuilder, format_tumor_paragraph

POSSIBLE_LESION_NOTE = (
    "A possible lesion is indeterminate: it is not segmented or staged. Review it on the CT."
)
SUSPICIOUS_CYST_NOTE = "It is segmented as a cyst, and is not staged. Review it on the CT."
LIMITATIONS_NOTE = (
    "The clinical T category is based on the greater of the axial long axis and the craniocaudal"
    " diameter; invasion is not assessed. Nephrometry scores are estimated from the segmentation."
    " Kidney volume includes the hilar vessels and the renal pelvis. Preserved parenchyma accounts"
    " for devascularization only in a planned resection."
)
EDIT_STATUS_TEXT = {True: "edited", False: "not edited", None: "not known whether it was edited"}


def build_report(case: Case, meshes: list[SceneMesh]) -> Report:
    """Build the report's text and images.

    Args:
        case: The case.
        meshes: Its 3D scene, from `build_scene_meshes`.

    Returns:
        The content for both the HTML and the PDF.
    """
    builder, patient = _SectionBuilder(case, meshes), case.user_inputs.patient
    # The sections create the footnotes, so they are built first.
    sections = list(builder.iter_sections())
    limitations = [LIMITATIONS_NOTE] if case.measurements.tumors else []
    return Report(
        patient=patient,
        scan_date=read_scan_date(case) if patient else None,
        headline=summary_text.format_headline(case),
        warnings=list(summary_text.format_report_warnings(case.measurements)),
        sections=sections,
        notes=[*builder.tables.footnotes, *limitations, " ".join(_format_provenance(case))],
    )


class _SectionBuilder:
    def __init__(self, case: Case, meshes: list[SceneMesh]) -> None:
        self._case, self._measurements, self._meshes = case, case.measurements, meshes
        self._views = SliceViewRenderer(case)
        self.tables = ReportTableBuilder(case.measurements)

    def iter_sections(self) -> Iterator[ReportSection]:
        """Yield the index tumor first, and possible lesions before the other tumors."""
        case, measurements = self._case, self._measurements
        tumors, lesions = measurements.tumors, measurements.possible_lesions
        index_tumor = case.report_tumor_number - 1
        if notes := case.user_inputs.notes:
            yield ReportSection("Surgeon's notes", split_paragraphs(notes))
        if len(tumors) + len(lesions) > 1:
            yield ReportSection("Findings", tables=[self.tables.build_findings_table()])
        if tumors:
            yield self._build_tumor_section(index_tumor, is_compact=False)
        yield from map(self._build_lesion_section, range(len(lesions)))
        for index in range(len(tumors)):
            if index != index_tumor:
                yield self._build_tumor_section(index, is_compact=True)
        if dismissed := list(map(self._format_dismissed_lesion, case.dismissed_lesions)):
            yield ReportSection("Dismissed lesions", dismissed)
        numbering = self._views.numbering
        yield from ResectionSectionBuilder(
            case, self._meshes, self.tables, numbering
        ).iter_sections()
        if measurements.kidneys:
            yield self._build_kidney_section()
            has_arteries = has_arterial_phase(measurements) or case.study.arterial_supply
            if has_arteries or has_vein_measurements(measurements):
                yield self._build_vessel_section()
        if measurements.clamp:
            yield self._build_clamp_section()
        for index, kidney in enumerate(measurements.kidneys):
            if kidney.territories and any(tumor.kidney_index == index for tumor in tumors):
                yield self._build_territory_section(index)

    def _build_tumor_section(self, index: int, is_compact: bool) -> ReportSection:
        case, tumor = self._case, self._measurements.tumors[index]
        title = f"Tumor {index + 1}, {summary_text.format_tumor_summary(tumor)}"
        sentences = [f"On {self._views.format_tumor_slices(index)}."]
        if reference := case.find_clicked_tumor_reference(index):
            suffix = "" if reference.matches_lesion_volume(tumor) else ", and edited since"
            sentences.append(f"Segmented from the user's click{suffix}.")
        if thrombus := format_thrombus(tumor):
            sentences.append(f"{thrombus}.")
        if tumor.check_outline:
            sentences.append(REVIEW_PROMPT)
        paragraphs = [" ".join(sentences), *multiphase.format_enhancement_lines(tumor, self.tables)]
        mask = case.instances.tumors[index].component.mask
        images = _drop_empty_rows(
            self._views.render_tumor_views(index), multiphase.render_phase_views(case, tumor, mask)
        )
        if is_compact:
            paragraphs.append(format_tumor_paragraph(tumor))
            return ReportSection(title, paragraphs, images, is_compact=True)
        tables = list(self.tables.build_tumor_tables(tumor))
        return ReportSection(title, paragraphs, images, tables, _build_slice_legend(case))

    def _build_lesion_section(self, index: int) -> ReportSection:
        lesion = self._measurements.possible_lesions[index]
        paragraphs = [POSSIBLE_LESION_NOTE] if index == 0 else []
        if lesion.is_cyst:
            paragraphs = [SUSPICIOUS_CYST_NOTE]
        if lesion.reason:
            paragraphs.append(f"Indeterminate because {lesion.reason}.")
        name = summary_text.format_lesion_name(lesion, index + 1)
        return ReportSection(
            f"{name}: {summary_text.format_lesion_summary(lesion)}",
            [*paragraphs, *multiphase.format_enhancement_lines(lesion, self.tables)],
            _drop_empty_rows(
                self._views.render_lesion_views(lesion),
                multiphase.render_phase_views(self._case, lesion, None),
            ),
        )

    def _format_dismissed_lesion(self, lesion: PossibleLesion) -> str:
        summary = summary_text.format_lesion_summary(lesion)
        location = self._views.numbering.format_slice_range(lesion.point_ras_mm)
        return (
            f"The user dismissed a possible lesion: {summary}, on {location}."
            " All measurements exclude it."
        )

    def _build_kidney_section(self) -> ReportSection:
        has_tumors = bool(self._measurements.tumors)
        images = _drop_empty_rows(
            [] if has_tumors else self._views.render_kidney_views(),
            render_mesh_views(exclude_overlay_meshes(self._meshes), self._views.show_orientation),
        )
        nephrectomy = [self.tables.build_nephrectomy_table()] if has_tumors else []
        cysts = multiphase.build_cyst_tables(self._measurements)
        tables = [self.tables.build_kidney_table(), *nephrectomy, *cysts]
        return ReportSection("Kidneys", [], images, tables, _build_mesh_legend(self._meshes))

    def _build_vessel_section(self) -> ReportSection:
        mip = self._case.compute_artery_mip()
        return ReportSection(
            "Vessels",
            list(multiphase.format_vessel_lines(self._measurements, self.tables)),
            [[multiphase.render_artery_mip(mip, self._views.show_orientation)]] if mip else [],
        )

    def _build_clamp_section(self) -> ReportSection:
        points_by_name = get_clamp_points_by_name(self._case)
        return ReportSection(
            "Planned clamping",
            list(format_clamp_lines(self._case, points_by_name, self._views.numbering)),
            [render_clamp_views(self._meshes, self._views.show_orientation)],
            legend=[
                (ISCHEMIC_COLOR, "estimated ischemic territory"),
                *_build_mesh_legend(self._meshes),
            ],
        )

    def _build_territory_section(self, kidney_index: int) -> ReportSection:
        kidney = self._measurements.kidneys[kidney_index]
        kidney_name = summary_text.format_kidney_name(self._measurements, kidney_index)
        names = [territory.name for territory in kidney.territories or ()]
        territories = [m for m in self._meshes if m.role == "territory" and m.name in names]
        context = [m for m in exclude_overlay_meshes(self._meshes) if m.name != kidney_name]
        return ReportSection(
            f"{kidney_name}: estimated arterial territories",
            image_rows=[render_mesh_views(territories + context, self._views.show_orientation)],
            tables=[multiphase.build_territory_table(kidney)],
            legend=[
                (mesh.color, f"territory {names.index(mesh.name) + 1}") for mesh in territories
            ],
        )


def _drop_empty_rows(*rows: list[CaptionedImage]) -> list[list[CaptionedImage]]:
    return [row for row in rows if row]


def _build_slice_legend(case: Case) -> list[LegendEntry]:
    margin_name = f"{case.margin_mm:g} mm margin"
    has_cysts = any(structure.label == CYST for structure in case.structures)
    return [
        (LABEL_COLORS[KIDNEY], "kidney"),
        (LABEL_COLORS[TUMOR], "tumor"),
        (MARGIN_COLOR, "resected parenchyma" if case.measurements.resections else margin_name),
        (SINUS_COLOR, "renal sinus; polar lines (dashed)"),
        *([(LABEL_COLORS[CYST], "cyst")] if has_cysts else []),
        *((LUMEN_COLORS[name], name.lower()) for name in LUMEN_NAMES if name in case.lumens),
    ]


def _build_mesh_legend(meshes: list[SceneMesh]) -> list[LegendEntry]:
    name_by_color = {
        LABEL_COLORS[KIDNEY]: "kidney",
        LABEL_COLORS[TUMOR]: "tumor",
        LABEL_COLORS[CYST]: "cyst",
        LESION_COLOR: "possible lesion",
    } | {LUMEN_COLORS[name]: name.lower() for name in LUMEN_NAMES}
    used_colors = {mesh.color for mesh in exclude_overlay_meshes(meshes)}
    return [(color, name) for color, name in name_by_color.items() if color in used_colors]


def _format_provenance(case: Case) -> Iterator[str]:
    if case.measurements.phases:
        yield f"{format_phase_list(case.measurements)}."
    yield f"Segmentation: {EDIT_STATUS_TEXT[case.edited]}. Model: {case.model or 'not recorded'}."
    spacing = " \N{MULTIPLICATION SIGN} ".join(f"{mm:.2g}" for mm in sorted(case.mask.spacing_mm))
    yield f"Voxel size: {spacing} mm{'' if case.ct else '; no CT was provided'}."
    yield f"Created {datetime.now():%Y-%m-%d %H:%M} with KidneyTumorSeg {__version__}."
