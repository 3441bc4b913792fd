"""The structures of a measured segmentation, and their smoothed surfaces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from KidneyTumorSegLib.image.boxes import find_bounding_box
from KidneyTumorSegLib.image.grid_resampling import union_masks
from KidneyTumorSegLib.image.implicit_surface import ImplicitSurface
from KidneyTumorSegLib.image.volume import Volume
from KidneyTumorSegLib.measurement.cysts import extract_cyst_masks
from KidneyTumorSegLib.rendering.colors import Color
from KidneyTumorSegLib.terminology.labels import CYST, KIDNEY, LABEL_COLORS, TUMOR
from KidneyTumorSegLib.terminology.lumens import AORTA, RENAL_VEINS, VENA_CAVA

from ..scene.AuxiliarySegments import AuxiliarySegment
from ..scene.MeasuredCases import MeasuredCase
from .SurfaceEffects import StructureKind
from .SurfaceSmoothing import (
    extendIntoMasses,
    smoothKidneyEnvelope,
    smoothMask,
    smoothMaskKeepingThinParts,
    smoothThinStructure,
)

type SurfaceCache = dict[int, ImplicitSurface | None]

SMOOTHERS_BY_KIND: dict[StructureKind, Callable[[Volume], ImplicitSurface | None]] = {
    KIDNEY: smoothKidneyEnvelope,
    TUMOR: smoothMaskKeepingThinParts,
    CYST: smoothMask,
    AORTA: partial(smoothMask, sigmaMm=2.5),
    VENA_CAVA: partial(smoothMask, sigmaMm=2.5),
    RENAL_VEINS: partial(smoothThinStructure, sigmaMm=1.3),
}


@dataclass(frozen=True, eq=False)
class StructureSurface:
    """One structure of the 3D model. `segmentIds` are the segments that control its display."""

    name: str
    kind: StructureKind
    segmentIds: tuple[str, ...]
    color: Color
    surface: ImplicitSurface


def findStructureSegmentIds(measuredCase: MeasuredCase) -> dict[str, tuple[str, ...]]:
    """Return the segment IDs of each kidney, each tumor and the cysts, by structure name."""
    measurements, segmentIds = measuredCase.measurements, {}
    findings = iter((*measurements.kidneys, *measurements.tumors))
    for structure in measuredCase.case.structures:
        segment = None if structure.label == CYST else measuredCase.findSegment(next(findings))  # type: ignore[arg-type]
        candidates = [segment] if segment else measuredCase.snapshot.segments
        segmentIds[structure.name] = tuple(
            candidate.id for candidate in candidates if candidate.role == structure.label
        )
    return segmentIds


def buildStructureSurfaces(
    measuredCase: MeasuredCase, auxiliarySegments: Sequence[AuxiliarySegment], cache: SurfaceCache
) -> tuple[list[StructureSurface], SurfaceCache]:
    """Smooth every structure. This accesses no MRML node, so it may run in a thread.

    Args:
        measuredCase: The source of the kidneys, tumors and cysts.
        auxiliarySegments: The vessels, the collecting system and the user's segments.
        cache: The cache that the previous call returned, whose unchanged surfaces are reused.

    Returns:
        The nonempty structures, and the cache for the next call.
    """
    structures, newCache = list[StructureSurface](), dict[int, ImplicitSurface | None]()

    def addStructure(
        name: str, kind: StructureKind, segmentIds: tuple[str, ...], color: Color, mask: Volume
    ) -> None:
        cropped = mask.crop(find_bounding_box(mask.array) or (slice(0, 0),) * 3)
        packedVoxels = np.packbits(cropped.array).tobytes()
        key = hash((kind, cropped.affine.tobytes(), cropped.array.shape, packedVoxels))
        smooth = SMOOTHERS_BY_KIND.get(kind, smoothThinStructure)
        newCache[key] = surface = cache[key] if key in cache else smooth(cropped)
        if surface:
            structures.append(StructureSurface(name, kind, segmentIds, color, surface))

    instances, segmentIds = measuredCase.case.instances, findStructureSegmentIds(measuredCase)
    # This excludes cyst components that are too small for the findings table.
    cystMask = union_masks(extract_cyst_masks(instances), instances.labels)
    for structure in measuredCase.case.structures:
        name, label = structure.name, structure.label
        if mask := cystMask if label == CYST else structure.mask:
            addStructure(name, label, segmentIds[name], LABEL_COLORS[label], mask)
    masses = [structure.surface for structure in structures if structure.kind != KIDNEY]
    structures[:] = [
        replace(item, surface=extendIntoMasses(item.surface, masses))
        if item.kind == KIDNEY
        else item
        for item in structures
    ]
    for segment in auxiliarySegments:
        mask = segment.toWorldMask()
        addStructure(segment.name, segment.lumen, (segment.segmentId,), segment.color, mask)
    return structures, newCache
