"""The color legend under the 3D view."""

from __future__ import annotations

from collections.abc import Mapping

import qt
import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.rendering import colors
from KidneyTumorSegLib.terminology.labels import CYST, KIDNEY, LABEL_COLORS, TUMOR
from KidneyTumorSegLib.terminology.lumens import (
    AORTA,
    COLLECTING_SYSTEM,
    LUMEN_COLORS,
    RENAL_ARTERIES,
    RENAL_VEINS,
    URETERS,
    VENA_CAVA,
)

from .ContextOverlays import BONE_COLOR, SKIN_COLOR
from .Overlays import getVisibleSurfaceColors

LEGEND_STYLE_SHEET = "QLabel { background: #12141a; color: white; padding: 2px 4px; }"


class ColorLegend:
    """A label with a fixed height of two lines, so that a new entry does not resize the view."""

    def __init__(self) -> None:
        self.entryNames: list[str] = []
        self._label: qt.QLabel | None = None

    def update(self, tintColors: Mapping[str, colors.Color]) -> None:
        """List the structures that are visible in the 3D views, then the names in `tintColors`."""
        visibleColors = set(map(colors.to_hex_color, getVisibleSurfaceColors()))
        entries = {
            color: name
            for color, name in _getStructureNamesByColor().items()
            if color in visibleColors
        }
        entries |= {colors.to_hex_color(color): name for name, color in tintColors.items()}
        self.entryNames = list(entries.values())
        viewWidget = slicer.app.layoutManager().threeDWidget(0)
        if viewWidget and self._label is None:
            # The placeholder text gives the size hint of two lines.
            self._label = label = qt.QLabel("One<br>Two")
            label.styleSheet = LEGEND_STYLE_SHEET
            label.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
            label.setFixedHeight(label.sizeHint.height())
            label.wordWrap = True
            viewWidget.layout().addWidget(label)
        if self._label:
            self._label.text = " &nbsp; ".join(map(_formatEntry, entries, self.entryNames))
            self._label.visible = bool(entries)

    def remove(self) -> None:
        """Delete the legend's widget."""
        label, self._label = self._label, None
        if label:
            label.deleteLater()


def _formatEntry(color: str, name: str) -> str:
    return f'<font color="{color}">\N{BLACK SQUARE}</font>&nbsp;{name.replace(" ", "&nbsp;")}'


def _getStructureNamesByColor() -> dict[str, str]:
    """Return the structure name for each hexadecimal color, in legend order."""
    names = {
        LABEL_COLORS[KIDNEY]: _("Kidney"),
        LABEL_COLORS[TUMOR]: _("Tumor"),
        LABEL_COLORS[CYST]: _("Cyst"),
        colors.LESION_COLOR: _("Possible lesion"),
        LUMEN_COLORS[AORTA]: _("Aorta"),
        LUMEN_COLORS[RENAL_ARTERIES]: _("Artery"),
        LUMEN_COLORS[VENA_CAVA]: _("Vena cava"),
        LUMEN_COLORS[RENAL_VEINS]: _("Vein"),
        LUMEN_COLORS[COLLECTING_SYSTEM]: _("Collecting system"),
        LUMEN_COLORS[URETERS]: _("Ureter"),
        colors.MARGIN_COLOR: _("Specimen"),
        BONE_COLOR: _("Bone"),
        SKIN_COLOR: _("Skin"),
        colors.SINUS_COLOR: _("Renal sinus"),
    }
    return {colors.to_hex_color(color): name for color, name in names.items()}
