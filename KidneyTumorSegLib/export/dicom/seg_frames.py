"""Frame geometry and source image references of a DICOM SEG.

Slicer loads a SEG with dcmqi, which assumes an orthogonal grid at the declared slice spacing
regardless of the frame positions. The frames are therefore always written on such a grid.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import highdicom
import numpy as np
from highdicom.sr import CodedConcept
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import CTImageStorage

from ...image.boxes import find_bounding_box, get_full_box
from ...image.gantry_tilt import has_gantry_tilt, remove_gantry_tilt
from ...image.geometry import has_uniform_spacing, ras_to_lps
from ...image.grid_resampling import resample_labels_to_box
from ...image.volume import Array, Volume
from ...io.dicom.headers import DicomSlice, read_slice_headers
from ...io.dicom.reader import compute_stack_grid
from ...io.dicom.seg_reader import SCAN_GRID_PRIVATE_TAG
from ...io.dicom.stacks import (
    SliceStack,
    deduplicate_locations,
    get_slice_locations_mm,
    group_slices,
)
from .common import build_dataset


def read_source_slices(files: tuple[Path, ...]) -> SliceStack:
    """Read the slice headers of `files`, keeping one slice per location."""
    return deduplicate_locations(source for file in files for source in read_slice_headers(file))


@dataclass(frozen=True, eq=False)
class SegFrames:
    """The frames of one layer of non-overlapping segments.

    Attributes:
        label_map: Segment numbers on an orthogonal grid, with the axes column, row and plane.
        grid: The grid that the CT is read onto, which may have gantry tilt.
        sources: Headers of the source images.
    """

    label_map: Volume
    grid: Volume
    sources: SliceStack

    @classmethod
    def from_label_map(cls, sources: SliceStack, label_map: Volume) -> "SegFrames":
        """Resample `label_map`, which may be on any grid, onto the grid of `sources`."""
        grid = compute_stack_grid(sources)
        array = np.zeros(grid.array.shape, label_map.array.dtype, order="F")
        box, cropped = resample_labels_to_box(label_map, grid)
        array[box] = cropped
        resampled = grid.with_array(array)
        return cls(
            remove_gantry_tilt(resampled) if has_gantry_tilt(grid) else resampled, grid, sources
        )

    @cached_property
    def preserves_spatial_locations(self) -> bool:
        """Whether each frame has exactly the pixel positions of one source image."""
        locations_mm = get_slice_locations_mm(self.sources)
        return has_uniform_spacing(locations_mm) and not has_gantry_tilt(self.grid)

    @cached_property
    def occupied_planes(self) -> slice:
        """The range from the first to the last plane that contains a segment."""
        return (find_bounding_box(self.label_map.array) or get_full_box(self.label_map.array))[2]

    def get_plane_origins_lps_mm(self) -> Array:
        """Return the ImagePositionPatient of each plane."""
        if self.preserves_spatial_locations:
            return np.array([source.origin_mm for source in self.sources])
        planes = range(self.label_map.array.shape[2])
        return ras_to_lps(self.label_map.index_to_ras([(0, 0, plane) for plane in planes]))

    def build_geometry_arguments(self) -> dict[str, Any]:
        """Return highdicom's geometry arguments, derived from positions, not declared spacings."""
        steps_mm = self.sources[0].pixel_steps_mm
        pixel_mm = np.linalg.norm(steps_mm, axis=0)
        slice_spacing_mm = float(
            np.diff(self.get_plane_origins_lps_mm() @ self.sources[0].normal).mean()
        )
        return {
            "pixel_measures": highdicom.PixelMeasuresSequence(
                pixel_mm[::-1].tolist(), slice_spacing_mm, slice_spacing_mm
            ),
            "plane_orientation": highdicom.PlaneOrientationSequence(
                "PATIENT", (steps_mm / pixel_mm).T.ravel().tolist()
            ),
            "plane_positions": [
                highdicom.PlanePositionSequence("PATIENT", origin.tolist())
                for origin in self.get_plane_origins_lps_mm()[self.occupied_planes]
            ],
        }

    def add_source_references(self, seg: Any) -> None:
        """Reference the nearest source image per frame, and store all sources and the CT's grid."""
        locations_mm, normal = get_slice_locations_mm(self.sources), self.sources[0].normal
        get_derivation = cache(self._build_derivation_image_item)
        for frame in seg.PerFrameFunctionalGroupsSequence:
            origin_mm = np.array(frame.PlanePositionSequence[0].ImagePositionPatient, float)
            nearest = self.sources[np.abs(locations_mm - origin_mm @ normal).argmin()]
            frame.DerivationImageSequence = [get_derivation(nearest)]
        seg.pop("SourceImageSequence", None)
        seg.ReferencedSeriesSequence = [
            build_dataset(
                SeriesInstanceUID=series[0].series_uid,
                ReferencedInstanceSequence=[
                    _build_instance_reference(file[0])
                    for file in group_slices(series, lambda source: source.instance_uid)
                ],
            )
            for series in group_slices(self.sources, lambda source: source.series_uid)
        ]
        group, element, creator = SCAN_GRID_PRIVATE_TAG
        grid_values = [*map(float, self.grid.array.shape), *self.grid.affine.ravel().tolist()]
        seg.private_block(group, creator, create=True).add_new(element, "FD", grid_values)

    def _build_derivation_image_item(self, source: DicomSlice) -> Dataset:
        image = _build_instance_reference(source)
        if source.class_uid != CTImageStorage:
            image.ReferencedFrameNumber = source.frame + 1
        image.SpatialLocationsPreserved = "YES" if self.preserves_spatial_locations else "NO"
        purpose = codes.DCM.SourceImageForImageProcessingOperation
        image.PurposeOfReferenceCodeSequence = [CodedConcept.from_code(purpose)]
        derivation_code = CodedConcept.from_code(codes.cid7203.SegmentationImageDerivation)
        return build_dataset(SourceImageSequence=[image], DerivationCodeSequence=[derivation_code])


def _build_instance_reference(source: DicomSlice) -> Dataset:
    return build_dataset(
        ReferencedSOPClassUID=source.class_uid, ReferencedSOPInstanceUID=source.instance_uid
    )
