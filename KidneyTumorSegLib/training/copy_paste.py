"""Draws the parameters of 3D copy-paste augmentation.

A real lesion is pasted into a kidney, a tumor into another organ as a hard negative, or a kidney
elsewhere in the body as an ectopic one.
"""

import numpy as np

from ..image.volume import Array
from ..terminology.labels import CYST, KIDNEY, TUMOR
from .patch_settings import PatchSettings
from .patch_table import (
    PasteKind,
    RunParameters,
    draw_log_uniform,
    name_matrix_entries,
    sample_augmentation_matrix,
)
from .scan_pool import Lesion, PooledScan

DONOR_RANGE_MM = (8, 90)
KIDNEY_DIAMETER_MM = 70
MIN_HOST_KIDNEY_HU, MIN_TUMOR_CONTRAST_HU = 75, 15


class PasteSampler:
    """Chooses donors and their placement, as columns of the batch table."""

    def __init__(
        self, scans: list[PooledScan], settings: PatchSettings, random: np.random.Generator
    ) -> None:
        self._settings, self._random = settings, random
        lesions = [
            lesion
            for scan in scans
            for lesion in scan.lesions
            if scan.group == "volume"
            and DONOR_RANGE_MM[0] <= lesion.diameter_mm <= DONOR_RANGE_MM[1]
            and lesion.slice_range[1] > lesion.slice_range[0]
        ]
        self._donors = {
            label: [lesion for lesion in lesions if lesion.label == label]
            for label in (TUMOR, CYST)
        }
        self._donors[KIDNEY] = [
            _make_kidney_donor(scan, point)
            for scan in scans
            if scan.group == "tumor_free" and "kidney" in scan.centers
            for point in scan.centers["kidney"][:40]
        ]

    def sample_copy_paste_parameters(
        self, center_kind: str, host: PooledScan, anchor: Array, pixel_mm: float, z_mm: Array
    ) -> RunParameters:
        """Return the paste columns of a run centered on `anchor`; none if nothing is pasted."""
        random = self._random
        kind = self._sample_paste_kind(center_kind, host)
        is_clicked = self._settings.simulates_clicks and random.random() < 0.15
        label = {PasteKind.CYST: CYST, PasteKind.KIDNEY: KIDNEY}.get(kind, TUMOR)
        if kind == PasteKind.NONE or not self._donors[label]:
            return {}
        # A click overrules the appearance: a clicked cyst is a cystic tumor.
        kind = PasteKind.TUMOR if kind == PasteKind.CYST and is_clicked else kind
        donor = self._donors[label][random.integers(len(self._donors[label]))]
        if kind == PasteKind.KIDNEY:
            diameter_mm = donor.diameter_mm * random.uniform(0.9, 1.1)
        else:
            size_range_mm = (18, 45) if kind == PasteKind.HARD_NEGATIVE else (8, 48)
            requested_mm = draw_log_uniform(random, *size_range_mm)
            diameter_mm = min(max(requested_mm, 0.3 * donor.diameter_mm), 1.3 * donor.diameter_mm)
        mean_hu, texture_gain = donor.mean_hu, 1.0
        if label == TUMOR and kind == PasteKind.TUMOR:
            mean_hu = self._draw_tumor_hu(donor, host, is_clicked)
            texture_gain = min(max(mean_hu / max(donor.mean_hu, 1), 0.45), 1)
        shift_mm = np.clip(random.normal(0, 0.19, 3), -0.35, 0.35) * diameter_mm
        shift_mm *= kind in (PasteKind.TUMOR, PasteKind.CYST)
        paste_y, paste_x = anchor + shift_mm[1:] / pixel_mm
        scale = diameter_mm / donor.diameter_mm
        matrix = (
            sample_augmentation_matrix(random, 180, may_flip=True)
            * pixel_mm
            / scale
            / donor.scan.pixel_mm
        )
        displaced_fraction = random.uniform(0.2, 0.9) * (0.6 if kind == PasteKind.KIDNEY else 1)
        parameters: RunParameters = {
            "paste": kind,
            "paste_y": paste_y,
            "paste_x": paste_x,
            "paste_z_mm": shift_mm[0],
            "paste_mm": diameter_mm,
            "paste_hu": mean_hu,
            "texture_gain": texture_gain,
            "displacement_mm": diameter_mm / 2 * displaced_fraction,
            "donor_label": label,
            "donor_y": donor.centroid[1],
            "donor_x": donor.centroid[2],
            "donor_hu": donor.mean_hu,
            "donor_height": donor.scan.shape[1],
            "donor_width": donor.scan.shape[2],
            **name_matrix_entries("donor", matrix),
            **self._draw_donor_slices(donor, (z_mm - shift_mm[0]) / scale),
        }
        if kind == PasteKind.KIDNEY:
            parameters["kidney_hu"] = mean_hu
        if kind == PasteKind.TUMOR:
            parameters |= {"tumor_hu": mean_hu, "tumor_mm": diameter_mm}
        if kind == PasteKind.TUMOR and is_clicked:
            error_mm = random.normal(0, 0.1 * diameter_mm, 3)
            parameters["click_z_mm"] = shift_mm[0] + error_mm[0]
            parameters["click_y"] = paste_y + error_mm[1] / pixel_mm
            parameters["click_x"] = paste_x + error_mm[2] / pixel_mm
        return parameters

    def _sample_paste_kind(self, center_kind: str, host: PooledScan) -> PasteKind:
        draw = self._random.random()
        if center_kind == "kidney" and host.mean_hu["kidney"] > MIN_HOST_KIDNEY_HU and draw < 0.55:
            return PasteKind.CYST if draw < 0.11 else PasteKind.TUMOR
        if center_kind == "organ" and draw < 0.6:
            return PasteKind.HARD_NEGATIVE
        if center_kind == "body" and host.group == "tumor_free" and draw < 0.25:
            return PasteKind.KIDNEY
        return PasteKind.NONE

    def _draw_tumor_hu(self, donor: Lesion, host: PooledScan, is_clicked: bool) -> float:
        """Without a click, a tumor must differ from its kidney to be a fair target."""
        kidney_hu, mean_hu = host.mean_hu["kidney"], donor.mean_hu
        if self._random.random() < 0.6:
            mean_hu = max(38, kidney_hu * self._random.uniform(0.25, 1.15))
        if not is_clicked and abs(mean_hu - kidney_hu) < MIN_TUMOR_CONTRAST_HU:
            return kidney_hu - MIN_TUMOR_CONTRAST_HU
        return mean_hu

    def _draw_donor_slices(self, donor: Lesion, donor_z_mm: Array) -> RunParameters:
        """Return the two donor slices, with their weights, that each patch slice interpolates."""
        stretch = self._random.choice([-1, 1]) * self._random.uniform(0.85, 1.15)
        position = donor.centroid[0] + donor_z_mm / (stretch * donor.scan.slice_spacing_mm)
        parameters: RunParameters = {}
        for name, index in [("lower", np.floor(position)), ("upper", np.floor(position) + 1)]:
            clipped = index.clip(*donor.slice_range)
            is_available = (index == clipped) | (donor.label == KIDNEY)
            parameters[f"donor_{name}_offset"] = donor.scan.get_slice_offsets(clipped)
            parameters[f"donor_{name}_weight"] = (1 - np.abs(position - index)) * is_available
        return parameters


def _make_kidney_donor(scan: PooledScan, point: Array) -> Lesion:
    slice_range = (0, scan.shape[0] - 1)
    mean_hu = scan.mean_hu["kidney"]
    return Lesion(
        scan, KIDNEY, point.astype(float), KIDNEY_DIAMETER_MM, slice_range, mean_hu, point
    )
