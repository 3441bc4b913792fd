"""Stored metadata of each scan of a study, including its registration to the segmented scan."""

import hashlib
import math

import numpy as np

from ..contrast.phases import PhaseName
from ..image.orientation import to_canonical
from ..image.volume import Array, Volume
from ..measurement.records import Point
from ..measurement.study_records import PhaseInfo
from ..utils.serialization import stored_dataclass, stored_field

UNCLEAR_PHASE = "unclear"


@stored_dataclass
class KidneyAlignment:
    """The registration of one kidney to another scan.

    Coordinates are canonical voxel indices, which stay valid when Slicer transforms a scan.

    Attributes:
        kidney_voxel: Center of the kidney in the segmented scan.
        to_voxel: 4 x 4 matrix from indices of the segmented scan to indices of the other scan, or
            None if the registration failed.
    """

    kidney_voxel: Point = stored_field("kidney_voxel")
    to_voxel: tuple[Point, ...] | None = stored_field("to_voxel", default=None)


@stored_dataclass
class PhaseRecord:
    """Metadata of one scan of a study.

    Attributes:
        phase: The contrast phase, or None if it is indeterminate or the scan was rejected.
        series: The value of `--series` that selects the scan.
        voxel_hash: The result of `hash_scan_voxels`, which identifies the scan.
        slice_mm: Slice spacing.
        description: Sanitized series description.
        is_segmented: Whether this is the segmented scan.
        alignments: One registration per kidney. Empty for the segmented scan.
        rejection_reason: Display text that explains why the scan is not used; None if it is.
    """

    phase: PhaseName | None = stored_field("phase")
    series: str | None = stored_field("series")
    voxel_hash: str = stored_field("voxels")
    slice_mm: float = stored_field("slice_mm")
    description: str = stored_field("description", default="")
    is_segmented: bool = stored_field("outlined", default=False)
    alignments: tuple[KidneyAlignment, ...] = stored_field("alignments", default=())
    rejection_reason: str | None = stored_field("refusal", default=None)

    @property
    def phase_key(self) -> str:
        """The key of this scan in `attenuation_hu`."""
        return self.phase or UNCLEAR_PHASE

    def to_phase_info(self) -> PhaseInfo:
        """Return the entry of this scan in `Measurements.phases`."""
        withheld = {"used": self.rejection_reason} if self.rejection_reason else {}
        if self.phase is None:
            reason = "the enhancement of the aorta and kidneys matches no single phase"
            withheld["phase"] = self.rejection_reason or reason
        used = not self.rejection_reason
        return PhaseInfo(
            self.phase, self.series, self.is_segmented, self.description, used, withheld
        )

    def get_transform(self, fixed: Volume, moving: Volume, point_ras_mm: Point) -> Array | None:
        """Get the registration of the kidney nearest to a point.

        Args:
            fixed: The segmented scan.
            moving: The scan that this record describes.
            point_ras_mm: A point in `fixed`.

        Returns:
            The 4 x 4 RAS transform from `fixed` to `moving`, or None if the registration failed.
        """
        if self.is_segmented:
            return np.eye(4)
        fixed = to_canonical(fixed)
        nearest = min(
            self.alignments,
            key=lambda kidney: math.dist(fixed.index_to_ras(kidney.kidney_voxel), point_ras_mm),
            default=None,
        )
        if nearest is None or nearest.to_voxel is None:
            return None
        index_transform = np.array(nearest.to_voxel)
        return to_canonical(moving).affine @ index_transform @ np.linalg.inv(fixed.affine)


def hash_scan_voxels(scan: Volume) -> str:
    """Return the SHA-256 of a voxel subsample, independent of origin, axis order and dtype."""
    array = to_canonical(scan).array
    sample = array[tuple(slice(None, None, 1 + length // 48) for length in array.shape)]
    return hashlib.sha256(
        repr(array.shape).encode() + np.rint(sample).astype("<i4").tobytes()
    ).hexdigest()
