"""Overlays of the anatomical context: ribs, spine and skin."""

from slicer.i18n import tr as _

from KidneyTumorSegLib.image.volume import Volume

from .Cameras import resetClippingRanges
from .Overlays import addSurfaceOverlay
from .SurfaceSmoothing import extractMesh, smoothMask

BONE_COLOR, SKIN_COLOR = (0.92, 0.9, 0.82), (0.9, 0.75, 0.68)
BONE_OPACITY, SKIN_OPACITY = 0.5, 0.1
BONE_SIGMA_MM, SKIN_SIGMA_MM, SKIN_MAX_SPACING_MM = 1.5, 4, 4


def drawBone(kind: str, name: str, mask: Volume) -> None:
    """Draw the ribs or the spine, translucent so that they do not hide a posterior tumor."""
    if surface := smoothMask(mask, BONE_SIGMA_MM):
        model = addSurfaceOverlay(name, kind, extractMesh(surface), BONE_COLOR, BONE_OPACITY)
        model.GetDisplayNode().SetVisibility2D(False)
        resetClippingRanges()


def drawSkin(kind: str, body: Volume) -> None:
    """Draw the surface of the filled body mask."""
    if surface := smoothMask(body, SKIN_SIGMA_MM, maxSpacingMm=SKIN_MAX_SPACING_MM):
        model = addSurfaceOverlay(_("Skin"), kind, extractMesh(surface), SKIN_COLOR, SKIN_OPACITY)
        model.GetDisplayNode().SetVisibility2D(False)
        resetClippingRanges()
