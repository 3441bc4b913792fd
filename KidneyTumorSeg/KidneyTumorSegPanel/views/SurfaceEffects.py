"""Changes that the plan makes to the surface models: tinted regions, and a removed specimen.

A tint colors the structure's own surface. A second surface on top of it would z-fight with it, and
add a translucent layer in front of the tumor.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import vtk
from scipy import ndimage
from scipy.spatial import KDTree
from slicer.i18n import tr as _
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from KidneyTumorSegLib.image.grid_resampling import resample_to_grid
from KidneyTumorSegLib.image.implicit_surface import ImplicitSurface
from KidneyTumorSegLib.image.point_sampling import sample_voxel_centers_mm
from KidneyTumorSegLib.image.volume import Array, Volume
from KidneyTumorSegLib.rendering.colors import Color
from KidneyTumorSegLib.terminology.labels import KIDNEY, TUMOR

from .SurfaceSmoothing import extractMesh

COLOR_ARRAY_NAME = "Color"
RESECTION_BED_COLOR: Color = (0.98, 0.84, 0.66)
MAX_TINT_SAMPLE_COUNT, TINT_NEIGHBOR_COUNT = 20_000, 8
# Vessels and calyces are cut at this multiple of the specimen's level, so that their stumps
# protrude from the resection bed instead of z-fighting with it.
STUMP_LEVEL_FACTOR = 1.8
# Smoothing leaves up to this fraction of an enucleated tumor outside the smoothed specimen.
MAX_SMOOTHING_RESIDUE_FRACTION = 0.1

# The label of a kidney, tumor or cyst, the name of a lumen, or None for another segment.
type StructureKind = int | str | None


@dataclass(frozen=True, eq=False)
class SurfaceTint:
    """Colors the vertices whose nearest sample points are selected.

    Attributes:
        name: The legend entry.
        kind: The kind of the structures to color.
        color: RGB in [0, 1].
        pointsRasMm: Sample points of the whole structure, of shape (N, 3).
        isSelected: One boolean per sample point.
    """

    name: str
    kind: StructureKind
    color: Color
    pointsRasMm: Array
    isSelected: Array

    @classmethod
    def fromParenchyma(
        cls, name: str, color: Color, kidneys: Sequence[Volume], region: Volume
    ) -> Self:
        """Create the tint of the binary mask `region`, which is a part of the masks `kidneys`."""
        return cls.fromMasks(name, KIDNEY, color, kidneys, region)

    @classmethod
    def fromMasks(
        cls, name: str, kind: StructureKind, color: Color, masks: Sequence[Volume], region: Volume
    ) -> Self:
        """Create the tint of the binary mask `region`, which is a part of `masks`."""
        pointsRasMm = np.vstack(
            [sample_voxel_centers_mm(mask, MAX_TINT_SAMPLE_COUNT) for mask in masks]
        )
        indices = np.rint(region.ras_to_index(pointsRasMm)).T
        isSelected = ndimage.map_coordinates(region.array.view(np.uint8), indices, order=0) > 0
        return cls(name, kind, color, pointsRasMm, isSelected)

    def computeWeights(self, verticesRasMm: Array) -> Array:
        """Return the tint's weight at each vertex, in [0, 1]."""
        neighborCount = TINT_NEIGHBOR_COUNT if self.kind == KIDNEY else 1
        ranks = range(1, min(neighborCount, len(self.pointsRasMm)) + 1)
        return self.isSelected[self._tree.query(verticesRasMm, list(ranks))[1]].mean(axis=1)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.pointsRasMm, balanced_tree=False)


@dataclass(frozen=True, eq=False)
class SpecimenRemoval:
    """Subtracts the resection specimen from every structure."""

    specimen: ImplicitSurface


type SurfaceEffect = SurfaceTint | SpecimenRemoval


@dataclass(frozen=True, eq=False)
class StyledMesh:
    """A structure's mesh with its effects applied.

    Attributes:
        mesh: It has the RGB point array `COLOR_ARRAY_NAME` if `tintColors` is not empty.
        tintColors: The color of each tint that reaches the mesh, by legend entry.
        isCut: Whether part of the structure was removed.
    """

    mesh: vtk.vtkPolyData
    tintColors: dict[str, Color]
    isCut: bool


def buildStyledMesh(
    surface: ImplicitSurface, kind: StructureKind, color: Color, effects: Sequence[SurfaceEffect]
) -> StyledMesh:
    """Mesh one structure with the `effects` that concern its `kind`, in their order."""
    removal = next((effect for effect in effects if isinstance(effect, SpecimenRemoval)), None)
    remnant = removal and _subtractSpecimen(surface, removal.specimen, kind)
    if remnant and kind == TUMOR:
        before, after = ((item.field.array > item.level).sum() for item in (surface, remnant))
        if after <= MAX_SMOOTHING_RESIDUE_FRACTION * before:
            return StyledMesh(vtk.vtkPolyData(), {}, True)
    mesh = extractMesh(remnant or surface)
    if not mesh.GetNumberOfPoints():
        return StyledMesh(mesh, {}, bool(remnant))
    verticesRasMm = vtk_to_numpy(mesh.GetPoints().GetData())
    layers = [
        (effect.name, effect.color, effect.computeWeights(verticesRasMm))
        for effect in effects
        if isinstance(effect, SurfaceTint) and effect.kind == kind
    ]
    if removal and remnant and kind == KIDNEY:
        bedWeights = np.clip(4 * _sampleRelativeField(removal.specimen, verticesRasMm) - 2.6, 0, 1)
        layers.append((_("Resection bed"), RESECTION_BED_COLOR, bedWeights))
    vertexColors, tintColors = np.tile(color, (len(verticesRasMm), 1)), {}
    for name, tintColor, weights in layers:
        if weights.any():
            tintColors[name] = tintColor
            vertexColors += weights[:, None] * (tintColor - vertexColors)
    if tintColors:
        colorArray = numpy_to_vtk(np.rint(255 * vertexColors).astype(np.uint8), deep=True)
        colorArray.SetName(COLOR_ARRAY_NAME)
        mesh.GetPointData().SetScalars(colorArray)
    return StyledMesh(mesh, tintColors, bool(remnant))


def _subtractSpecimen(
    surface: ImplicitSurface, specimen: ImplicitSurface, kind: StructureKind
) -> ImplicitSurface | None:
    """Return the part of `surface` outside `specimen`, or None if they do not intersect."""
    isMaskLabel = isinstance(kind, int)
    cutLevel = specimen.level if isMaskLabel else min(0.95, STUMP_LEVEL_FACTOR * specimen.level)
    specimenField = resample_to_grid(specimen.field, surface.field, fill_value=0).array
    limit = surface.level + cutLevel - specimenField
    if not ((limit < surface.level) & (surface.field.array > surface.level)).any():
        return None
    if kind == KIDNEY:
        # A minimum would leave a thin, ragged lip at the capsule. A difference rounds it.
        limit = surface.field.array - specimenField * (1 - surface.level) / cutLevel
    field = np.where(specimenField > 0, np.minimum(surface.field.array, limit), surface.field.array)
    return ImplicitSurface(surface.field.with_array(field), surface.level)


def _sampleRelativeField(surface: ImplicitSurface, pointsRasMm: Array) -> Array:
    """Return the field divided by its level, which is 1 on the surface."""
    indices = surface.field.ras_to_index(pointsRasMm).T
    return ndimage.map_coordinates(surface.field.array, indices, order=1) / surface.level
