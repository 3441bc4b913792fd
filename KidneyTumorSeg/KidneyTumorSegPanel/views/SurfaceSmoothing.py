"""Volume-preserving smoothing of binary masks, for display only. No measurement uses it."""

from collections.abc import Sequence

import numpy as np
import vtk
from scipy import ndimage
from vtk.util.numpy_support import numpy_to_vtk

from KidneyTumorSegLib.image.boxes import find_bounding_box
from KidneyTumorSegLib.image.grid_resampling import resample_to_grid
from KidneyTumorSegLib.image.implicit_surface import ImplicitSurface, build_implicit_surface
from KidneyTumorSegLib.image.volume import Array, Volume

from ..scene.NodeGrids import vtkMatrixFromAffine

# A mask is resampled isotropically to about this many samples, within these spacing limits.
TARGET_FIELD_SAMPLE_COUNT = 120_000
MIN_FIELD_SPACING_MM, MAX_FIELD_SPACING_MM = 0.5, 2.0
# Gaussian sigma, as a fraction of the voxel spacing, that removes stair-step artifacts.
STAIR_STEP_SIGMA_VOXELS = 0.6
# Gaussian sigma along every axis, as a fraction of the slice thickness, that removes terraces. The
# lower value keeps vessels that are thinner than a slice.
TERRACE_SIGMA_SLICES, THIN_STRUCTURE_TERRACE_SIGMA_SLICES = 0.6, 0.3
# Vessels and calyces disappear at a coarser sample spacing.
THIN_STRUCTURE_MAX_SPACING_MM = 0.9
# This gain moves a kidney's surface about 3 mm into an adjacent mass.
MASS_OVERLAP_GAIN = 4
ENVELOPE_SIGMA_MM, ENVELOPE_CLOSING_RADIUS_MM = 2.2, 8
# A voxel farther than this from the smoothed surface belongs to a thin part.
THIN_PART_TOLERANCE_MM = 2


def extractMesh(surface: ImplicitSurface) -> vtk.vtkPolyData:
    """Return the isosurface as a triangle mesh in RAS coordinates, with outward normals."""
    image = vtk.vtkImageData()
    image.SetDimensions(surface.field.array.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(surface.field.array.ravel(), deep=True))
    contourFilter = vtk.vtkFlyingEdges3D()
    contourFilter.SetInputData(image)
    contourFilter.SetValue(0, surface.level)
    contourFilter.ComputeScalarsOff()
    ijkToRas = vtk.vtkTransform()
    ijkToRas.SetMatrix(vtkMatrixFromAffine(surface.field.affine))
    transformFilter = vtk.vtkTransformPolyDataFilter()
    transformFilter.SetInputConnection(contourFilter.GetOutputPort())
    transformFilter.SetTransform(ijkToRas)
    reverseFilter = vtk.vtkReverseSense()
    reverseFilter.SetInputConnection(transformFilter.GetOutputPort())
    # An affine with a negative determinant reverses the triangle winding.
    reverseFilter.SetReverseCells(ijkToRas.GetMatrix().Determinant() < 0)
    reverseFilter.Update()
    return reverseFilter.GetOutput()


def smoothMask(
    mask: Volume,
    sigmaMm: float = 1.0,
    closingRadiusMm: float = 0,
    maxSpacingMm: float = MAX_FIELD_SPACING_MM,
    terraceSigmaSlices: float = TERRACE_SIGMA_SLICES,
) -> ImplicitSurface | None:
    """Smooth a binary mask with a Gaussian filter, and choose the level that keeps its volume.

    Args:
        mask: Binary volume, on any grid.
        sigmaMm: Gaussian sigma. It is reduced for small masks, and raised for thick slices.
        closingRadiusMm: Radius of a morphological closing that fills concavities first.
        maxSpacingMm: Upper limit of the field's sample spacing.
        terraceSigmaSlices: Lower limit of the sigma, as a fraction of the slice thickness.

    Returns:
        The surface, or None if `mask` is empty.
    """
    if (box := find_bounding_box(mask.array)) is None:
        return None
    mask = mask.crop(box)
    extentMm = mask.spacing_mm * mask.array.shape
    targetSpacingMm = (extentMm.prod() / TARGET_FIELD_SAMPLE_COUNT) ** (1 / 3)
    spacingMm = float(np.clip(targetSpacingMm, MIN_FIELD_SPACING_MM, maxSpacingMm))
    sigmaMm = max(sigmaMm, terraceSigmaSlices * mask.spacing_mm.max())
    sigmasMm = np.maximum(
        min(sigmaMm, extentMm.max() / 12), STAIR_STEP_SIGMA_VOXELS * mask.spacing_mm
    )
    return build_implicit_surface(
        mask.with_array(mask.array != 0), spacingMm, sigmasMm, closingRadiusMm
    )


def smoothKidneyEnvelope(parenchyma: Volume) -> ImplicitSurface | None:
    """Smooth a kidney with its sinus filled, so that the sinus walls do not hide the vessels."""
    return smoothMask(parenchyma, ENVELOPE_SIGMA_MM, ENVELOPE_CLOSING_RADIUS_MM)


def smoothThinStructure(mask: Volume, sigmaMm: float = 0.8) -> ImplicitSurface | None:
    """Smooth a vessel or the collecting system, keeping its small branches."""
    return smoothMask(
        mask,
        sigmaMm,
        maxSpacingMm=THIN_STRUCTURE_MAX_SPACING_MM,
        terraceSigmaSlices=THIN_STRUCTURE_TERRACE_SIGMA_SLICES,
    )


def extendIntoMasses(kidney: ImplicitSurface, masses: Sequence[ImplicitSurface]) -> ImplicitSurface:
    """Move a kidney's surface into the adjacent masses, with whose surfaces it would z-fight."""
    field = kidney.field
    massField = sum(resample_to_grid(mass.field, field, fill_value=0).array for mass in masses)
    extended = np.minimum(1, field.array * (1 + MASS_OVERLAP_GAIN * massField**2))
    return ImplicitSurface(field.with_array(extended), kidney.level)


def smoothMaskKeepingThinParts(mask: Volume) -> ImplicitSurface | None:
    """Like `smoothMask`, but restore parts that it removes, such as a one-slice brush stroke."""
    if (surface := smoothMask(mask)) is None:
        return None
    field, level = surface.field, surface.level
    spacingMm = float(field.spacing_mm.min())
    indices = np.rint(field.ras_to_index(mask.index_to_ras(np.argwhere(mask.array)))).astype(int)

    def measureDistances(background: Array) -> Array:
        return spacingMm * ndimage.distance_transform_edt(background)[tuple(indices.T)]

    distancesMm = measureDistances(field.array < level)
    toleranceMm = spacingMm + max(THIN_PART_TOLERANCE_MM, float(mask.spacing_mm.max()))
    if distancesMm.max() <= toleranceMm:
        return surface
    thinParts = np.zeros(field.array.shape, bool)
    thinParts[tuple(indices[distancesMm > toleranceMm].T)] = True
    # Reconnect the thin parts to the main body, and dilate to fill the gaps between voxel centers.
    thinParts[tuple(indices[measureDistances(~thinParts) <= toleranceMm].T)] = True
    dilated = ndimage.maximum_filter(
        thinParts, np.ceil(mask.spacing_mm / spacingMm).astype(int) + 1
    )
    thinField = 2 * level * ndimage.gaussian_filter(dilated.astype(np.float32), 0.7)
    return ImplicitSurface(field.with_array(np.maximum(field.array, thinField)), level)
