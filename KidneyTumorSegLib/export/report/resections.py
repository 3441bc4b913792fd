"""The report's sections on planned resections, proposed clamps and surgical access."""

from collections.abc import Iterator
from dataclasses import replace

from ...case.case import Case
from ...formatting import resection_text
from ...formatting.summary_text import format_kidney_name, has_reliable_orientation
from ...measurement.resection_records import ResectionComparison
from ...rendering.colors import (
    BONE_COLOR,
    CUT_SURFACE_COLOR,
    DEVASCULARIZED_COLOR,
    MARGIN_COLOR,
    REMNANT_COLOR,
    Color,
)
from ...rendering.drawing import CaptionedImage
from ...rendering.mesh_renderer import exclude_overlay_meshes, render_mesh_view, render_mesh_views
from ...rendering.resection_scene import (
    CUT_COLORS,
    compute_defect_direction,
    format_cut_name,
    propose_clamps_by_name,
)
from ...rendering.scene_mesh import SceneMesh
from ...terminology.labels import LABEL_COLORS, TUMOR
from ...utils.errors import InputError
from ...utils.parallel import parallel_map
from .clamps import format_clamp_lines
from .document import ReportSection, ReportTable, TableRow
from .slice_numbers import SliceNumbering
from .tables import ReportTableBuilder

RESECTION_LEGEND: dict[Color, str] = {
    LABEL_COLORS[TUMOR]: "tumor",
    MARGIN_COLOR: "resected parenchyma",
    REMNANT_COLOR: "remnant",
    CUT_SURFACE_COLOR: "cut surface",
    DEVASCULARIZED_COLOR: "devascularized",
    **{color: kind for kind, color in CUT_COLORS.items()},
}


class ResectionSectionBuilder:
    """Builds the sections of one case. Missing values cite footnotes of `tables`."""

    def __init__(
        self,
        case: Case,
        meshes: list[SceneMesh],
        tables: ReportTableBuilder,
        numbering: SliceNumbering,
    ) -> None:
        self._case, self._meshes, self._numbering = case, meshes, numbering
        self._cite_reason = tables.cite_missing_reason
        self._show_orientation = has_reliable_orientation(case.measurements)

    def iter_sections(self) -> Iterator[ReportSection]:
        """Yield each planned resection, the clamps proposed for them, and the access."""
        measurements = self._case.measurements
        yield from map(self._build_resection_section, measurements.resections)
        if measurements.resections:
            yield self._build_proposal_section()
        if measurements.tumor_access:
            yield self._build_access_section()

    def _build_resection_section(self, comparison: ResectionComparison) -> ReportSection:
        selected, number = comparison.selected, comparison.tumor_number
        kidney_index = self._case.measurements.tumors[number - 1].kidney_index
        assert kidney_index is not None, "a planned tumor is in contact with a kidney"
        kidney_name = format_kidney_name(self._case.measurements, kidney_index)
        before, after = self._select_resection_meshes(comparison, kidney_index)
        direction = compute_defect_direction(self._case.simulate_resection(number))

        def render_resection_stage_image(stage: tuple[str, list[SceneMesh]]) -> CaptionedImage:
            image = render_mesh_view(stage[1], self._show_orientation, direction)
            # The kidney comes first, since a right kidney may be viewed from the left.
            return replace(image, caption=f"{kidney_name} {stage[0]} ({image.caption.lower()})")

        stages = {"before resection": before, "without the specimen": after}
        images = parallel_map(
            render_resection_stage_image, (stage for stage in stages.items() if stage[1])
        )
        colors = {mesh.color for mesh in (*before, *after)}
        return ReportSection(
            resection_text.format_resection_title(comparison),
            [" ".join(selected.findings), resection_text.format_resection_extent(selected)],
            [images],
            [*self._build_cut_tables(comparison), self._build_comparison_table(comparison)],
            [(color, name) for color, name in RESECTION_LEGEND.items() if color in colors],
        )

    def _select_resection_meshes(
        self, comparison: ResectionComparison, kidney_index: int
    ) -> tuple[list[SceneMesh], list[SceneMesh]]:
        """Return the tumor's kidney and the vessels, before and after the resection."""
        measurements, number = self._case.measurements, comparison.tumor_number
        kidney_name = format_kidney_name(measurements, kidney_index)
        before_names = {kidney_name} | {
            f"Tumor {other_number}"
            for other_number, tumor in enumerate(measurements.tumors, start=1)
            if tumor.kidney_index == kidney_index
        }
        cut_names = {format_cut_name(number, n + 1) for n in range(len(comparison.selected.cuts))}
        before, after = [], []
        for mesh in self._meshes:
            if mesh.role in ("other", "margin") or mesh.name in before_names:
                before.append(mesh)
                if mesh.remaining_face_count != 0:
                    faces = mesh.mesh.faces[: mesh.remaining_face_count]
                    after.append(replace(mesh, mesh=replace(mesh.mesh, faces=faces)))
            elif mesh.name in cut_names or (
                mesh.role == "remnant" and mesh.name.startswith(kidney_name)
            ):
                after.append(mesh)
        return before, after

    def _build_cut_tables(self, comparison: ResectionComparison) -> list[ReportTable]:
        rows: list[TableRow] = [
            (
                f"Cut {number}",
                resection_text.format_cut_structure(cut),
                self._numbering.format_slice_range(cut.point_ras_mm),
            )
            for number, cut in enumerate(comparison.selected.cuts, start=1)
        ]
        header = ("", "Structure", "Location")
        table = ReportTable("Cut structures", (0.1, 0.62, 0.28), rows, header, is_full_width=True)
        return [table] if rows else []

    def _build_comparison_table(self, comparison: ResectionComparison) -> ReportTable:
        option_count = len(comparison.options)
        return ReportTable(
            "Comparison of techniques",
            (0.22, *[0.78 / option_count] * option_count),
            resection_text.format_comparison_rows(comparison, self._cite_reason),
            resection_text.format_comparison_header(comparison),
            is_full_width=True,
        )

    def _build_proposal_section(self) -> ReportSection:
        title = "Proposed clamping"
        try:
            points_by_name = propose_clamps_by_name(self._case)
        except InputError as error:
            return ReportSection(title, [f"{self._cite_reason(error.cause).capitalize()}."])
        if not points_by_name:
            return ReportSection(title, ["No clamp is proposed."])
        lines = list(format_clamp_lines(self._case, points_by_name, self._numbering))
        meshes = [mesh for mesh in exclude_overlay_meshes(self._meshes) if mesh.role != "clamp"]
        meshes += [mesh for mesh in self._meshes if mesh.role == "proposal"]
        return ReportSection(title, lines, [render_mesh_views(meshes, self._show_orientation)])

    def _build_access_section(self) -> ReportSection:
        rows: list[TableRow] = []
        for access in self._case.measurements.tumor_access:
            labels, values = zip(
                *resection_text.format_access_values(access, self._cite_reason), strict=True
            )
            rows.append((f"Tumor {access.tumor_number}", *values))
        table = ReportTable("", (0.16, 0.24, 0.6), rows, ("", *labels), is_full_width=True)
        section = ReportSection("Surgical access", tables=[table])
        if not (bones := [mesh for mesh in self._meshes if mesh.role == "bone"]):
            return section
        meshes = bones + exclude_overlay_meshes(self._meshes)
        images = render_mesh_views(meshes, self._show_orientation)
        return replace(section, image_rows=[images], legend=[(BONE_COLOR, "ribs and spine")])
