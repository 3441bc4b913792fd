"""The report's axial, coronal and sagittal views through each finding."""

import numpy as np
from numpy.typing import ArrayLike

from ...case.case import Case
from ...formatting.summary_text import (
    format_length_mm,
    get_segmented_phase,
    has_reliable_orientation,
)
from ...image.grid_resampling import crop_to_foreground, get_foreground_points_mm
from ...image.volume import Array, Volume
from ...measurement.records import PossibleLesion, Tumor
from ...measurement.staging import round_to_whole_mm
from ...planning.nephrometry.landmarks import KidneyLandmarks, find_landmarks
from ...rendering.colors import LESION_COLOR, MARGIN_COLOR, SINUS_COLOR
from ...rendering.drawing import CaptionedImage
from ...rendering.resection_scene import ResectionScene
from ...rendering.slice_renderer import (
    AXIAL,
    CORONAL,
    SAGITTAL,
    SliceRenderer,
    ViewPlane,
    compute_ras_bounds,
)
from ...terminology.labels import LABEL_COLORS, TUMOR
from ...terminology.lumens import LUMEN_COLORS
from ...utils.parallel import parallel_map
from .slice_numbers import read_slice_numbering

VIEW_PLANES = (AXIAL, CORONAL, SAGITTAL)
MIN_VIEW_WIDTH_MM = 110
VIEW_PADDING_MM = 12
POLAR_LINE_LENGTH_MM = 90


class SliceViewRenderer:
    """Renders the captioned CT views of one case.

    Attributes:
        show_orientation: Whether the views are labeled with anatomical directions.
        numbering: The slice numbers in the captions.
    """

    def __init__(self, case: Case) -> None:
        self._case, self._measurements = case, case.measurements
        self.show_orientation = has_reliable_orientation(case.measurements)
        self.numbering = read_slice_numbering(case)
        margin = ResectionScene(case).build_resected_parenchyma_mask()
        self._margin_mask = margin and crop_to_foreground(margin)
        self._sinus_by_kidney_index = self._find_sinus_masks()

    def render_tumor_views(self, tumor_index: int) -> list[CaptionedImage]:
        """Render a tumor and its kidney: axial at its long axis, otherwise through its center."""
        tumor = self._measurements.tumors[tumor_index]
        region = self._case.instances.tumors[tumor_index].component.region

        def render_captioned_slice(plane: ViewPlane) -> CaptionedImage:
            point_mm = (
                tumor.axial_long_axis_ends_ras_mm[0] if plane is AXIAL else tumor.point_ras_mm
            )
            center_mm, width_mm = _fit_field_of_view(plane, [region.labels])
            renderer = self._draw_anatomy(plane, plane.project_point(center_mm, point_mm), width_mm)
            self._draw_landmarks(renderer, tumor)
            _draw_calipers(renderer, tumor)
            return self._create_captioned_image(renderer, point_mm)

        return parallel_map(render_captioned_slice, VIEW_PLANES)

    def render_lesion_views(self, lesion: PossibleLesion) -> list[CaptionedImage]:
        """Render three views centered on a possible lesion, with a dashed circle around it."""
        point_mm, diameter_mm = lesion.point_ras_mm, lesion.axial_long_axis_mm

        def render_captioned_slice(plane: ViewPlane) -> CaptionedImage:
            renderer = self._draw_anatomy(plane, point_mm, max(MIN_VIEW_WIDTH_MM, 2 * diameter_mm))
            renderer.draw_dashed_circle(point_mm, diameter_mm, LESION_COLOR)
            renderer.draw_corner_text(f"about {format_length_mm(diameter_mm)}", LESION_COLOR)
            return self._create_captioned_image(renderer, point_mm)

        return parallel_map(render_captioned_slice, VIEW_PLANES)

    def render_kidney_views(self) -> list[CaptionedImage]:
        """Render an axial and a coronal view through the center of all structures."""
        masks, images = [structure.mask for structure in self._case.structures], []
        for plane in (AXIAL, CORONAL):
            center_mm, width_mm = _fit_field_of_view(plane, masks)
            renderer = self._draw_anatomy(plane, center_mm, width_mm)
            images.append(self._create_captioned_image(renderer, center_mm))
        return images

    def format_tumor_slices(self, tumor_index: int) -> str:
        """Return the range of slices that contain a tumor."""
        mask = self._case.instances.tumors[tumor_index].component.mask
        return self.numbering.format_slice_range(get_foreground_points_mm(mask))

    def _find_sinus_masks(self) -> dict[int | None, Volume]:
        """Return the sinus of each kidney for which a sinus distance was measured, by index."""
        tumors = [t for t in self._measurements.tumors if t.sinus_distance_mm is not None]
        masks: dict[int | None, Volume] = {}
        for index in {tumor.kidney_index for tumor in tumors if tumor.kidney_index is not None}:
            landmarks = find_landmarks(self._case.instances, index)
            if isinstance(landmarks, KidneyLandmarks) and landmarks.sinus_mask:
                masks[index] = landmarks.sinus_mask
        return masks

    def _draw_anatomy(
        self, plane: ViewPlane, center_mm: ArrayLike, width_mm: float
    ) -> SliceRenderer:
        renderer, scan = SliceRenderer(plane, center_mm, width_mm), self._case.instances.scan
        if scan:
            renderer.draw_ct(scan)
        if self._margin_mask:
            renderer.draw_mask(self._margin_mask, MARGIN_COLOR, opacity=0.22)
        for name, mask in self._case.lumens.items():
            renderer.draw_mask(mask, LUMEN_COLORS[name], opacity=0.1)
        for structure in self._case.structures:
            is_numbered = structure.label == TUMOR and len(self._measurements.tumors) > 1
            number = structure.name.split()[-1] if is_numbered else ""
            color = LABEL_COLORS[structure.label]
            renderer.draw_mask(structure.mask, color, 0 if scan else 0.4, number)
        return renderer

    def _draw_landmarks(self, renderer: SliceRenderer, tumor: Tumor) -> None:
        if sinus := self._sinus_by_kidney_index.get(tumor.kidney_index):
            renderer.draw_mask(sinus, SINUS_COLOR, opacity=0.1)
        if tumor.kidney_index is None or renderer.plane is AXIAL:
            return
        if lines := self._measurements.kidneys[tumor.kidney_index].polar_lines:
            for point_mm in (lines.upper_ras_mm, lines.lower_ras_mm):
                renderer.draw_plane_intersection(
                    point_mm, lines.axis_ras, SINUS_COLOR, POLAR_LINE_LENGTH_MM
                )

    def _create_captioned_image(
        self, renderer: SliceRenderer, point_mm: ArrayLike
    ) -> CaptionedImage:
        """Only the view in the acquisition plane gets the phase and a slice number."""
        parts = [renderer.plane.name]
        acquisition_plane = max(VIEW_PLANES, key=lambda p: abs(p.normal @ self.numbering.normal))
        if renderer.plane is acquisition_plane:
            if phase := get_segmented_phase(self._measurements):
                parts.append(f"{phase} phase")
            parts.append(self.numbering.format_slice_range(point_mm))
        return CaptionedImage(renderer.to_jpeg(self.show_orientation), ", ".join(parts))


def _fit_field_of_view(plane: ViewPlane, volumes: list[Volume]) -> tuple[Array, float]:
    """Return the center and width of a square view that contains the volumes."""
    center_mm, size_mm = compute_ras_bounds(volumes)
    width_mm = np.abs(np.array([plane.right, plane.up]) @ size_mm).max()
    return center_mm, max(MIN_VIEW_WIDTH_MM, width_mm + 2 * VIEW_PADDING_MM)


def _draw_calipers(renderer: SliceRenderer, tumor: Tumor) -> None:
    if renderer.plane is AXIAL:
        for ends_mm in (tumor.axial_long_axis_ends_ras_mm, tumor.axial_short_axis_ends_ras_mm):
            if ends_mm:
                renderer.draw_caliper(ends_mm)
        diameters_mm = filter(None, (tumor.axial_long_axis_mm, tumor.axial_short_axis_mm))
        size = " x ".join(str(round_to_whole_mm(diameter)) for diameter in diameters_mm)
        renderer.draw_corner_text(f"{size} mm")
    elif (ends_mm := tumor.craniocaudal_ends_ras_mm) and tumor.craniocaudal_mm:
        renderer.draw_caliper([(*tumor.point_ras_mm[:2], z) for *_, z in ends_mm])
        renderer.draw_corner_text(f"craniocaudal {format_length_mm(tumor.craniocaudal_mm)}")
