"""Match tumors across scans by their position in the registered kidney."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..image.geometry import apply_affine
from ..image.grid_alignment import sample_nearest_voxel
from ..image.point_sampling import sample_voxel_centers_mm
from ..image.volume import Array
from ..terminology.labels import CYST, TUMOR
from .kidney_registration import KidneyRegistration
from .kidney_surfaces import is_in_field_of_view
from .time_points import TimePoint

# Approximate error of the kidney registration.
LESION_MATCH_TOLERANCE_MM = 4.0
LESION_SITE_SAMPLE_COUNT = 2000
# An unmatched lesion has merged with another if this fraction of its site is labeled as tumor.
MIN_MERGED_OVERLAP_FRACTION = 0.5
MERGED_LESION_TEXT = "it is confluent with another tumor in one of the scans"


@dataclass(frozen=True, eq=False)
class LesionSite:
    """A lesion's position in one scan, either segmented there or propagated from another scan.

    Attributes:
        points_mm: RAS sample of its voxels.
        radius_mm: Radius of the sphere with the same volume.
        kidney_index: Index of its kidney in this scan.
        transform: From the scan in which it was segmented to this scan.
    """

    points_mm: Array
    radius_mm: float
    kidney_index: int
    transform: Array = field(default_factory=lambda: np.eye(4))

    @property
    def center_mm(self) -> Array:
        """RAS centroid."""
        return self.points_mm.mean(axis=0)


@dataclass(eq=False)
class LesionTrack:
    """One lesion across all scans. The dictionaries are keyed by scan index.

    Attributes:
        tumor_indices: Its tumor index in each scan in which it is segmented.
        sites: Its segmented or propagated site in each scan in which its kidney is registered.
        rotations: The kidney's rotation since the first observation, for each observation.
        is_merged: Whether it is confluent with another lesion in any scan.
    """

    tumor_indices: dict[int, int] = field(default_factory=dict)
    sites: dict[int, LesionSite] = field(default_factory=dict)
    rotations: dict[int, Array] = field(default_factory=dict)
    is_merged: bool = False

    def add_observation(self, scan_index: int, tumor_index: int, site: LesionSite) -> None:
        """Record the matching tumor in a later scan, replacing the propagated site."""
        rotation = np.eye(3)
        if propagated := self.sites.get(scan_index):
            rotation = propagated.transform[:3, :3] @ self.rotations[max(self.rotations)]
        self.rotations[scan_index] = rotation
        self.tumor_indices[scan_index], self.sites[scan_index] = tumor_index, site


def track_lesions(
    time_points: Sequence[TimePoint], registrations: Sequence[Sequence[KidneyRegistration]]
) -> list[LesionTrack]:
    """Assign every tumor of every scan to a track.

    Args:
        time_points: The scans, in chronological order.
        registrations: The kidney registrations from each scan to the next.

    Returns:
        The tracks, in order of first appearance.
    """
    tracks: list[LesionTrack] = []
    for scan_index, time_point in enumerate(time_points):
        for track in tracks:
            previous = track.sites.get(scan_index - 1)
            if previous and (
                site := _transform_site_to_adjacent_scan(previous, registrations[scan_index - 1])
            ):
                track.sites[scan_index] = site
        tumor_count = len(time_point.case.instances.tumors)
        sites = [_create_lesion_site(time_point, index) for index in range(tumor_count)]
        candidates = [track for track in tracks if scan_index in track.sites]
        matched_indices = _assign_tumors_to_tracks(candidates, sites, scan_index)
        for tumor_index in sorted(set(range(tumor_count)) - matched_indices):
            tracks.append(LesionTrack())
            tracks[-1].add_observation(scan_index, tumor_index, sites[tumor_index])
    for track in tracks:
        for scan_index in reversed(range(min(track.tumor_indices))):
            later = track.sites.get(scan_index + 1)
            if later and (
                site := _transform_site_to_adjacent_scan(
                    later, registrations[scan_index], backward=True
                )
            ):
                track.sites[scan_index] = site
    for scan_index, time_point in enumerate(time_points):
        _mark_merged_tracks(tracks, scan_index, time_point)
    return tracks


def explain_unobservable_site(
    track: LesionTrack, scan_index: int, time_point: TimePoint
) -> str | None:
    """Return why a scan without the lesion could not have shown it, or None if it could."""
    if scan_index not in track.sites:
        return f"its kidney was not found in scan {scan_index + 1}"
    if not is_in_field_of_view(time_point.case.mask, track.sites[scan_index].center_mm):
        return f"its site is outside scan {scan_index + 1}"
    return MERGED_LESION_TEXT if track.is_merged else None


def describe_finding_at_site(
    track: LesionTrack, scan_index: int, time_point: TimePoint
) -> str | None:
    """Return text about a cyst or possible lesion at the lesion's expected site, if any."""
    site = track.sites[scan_index]
    if sample_nearest_voxel(time_point.case.mask, site.center_mm[None])[0] == CYST:
        return f"scan {scan_index + 1} shows a cyst at this site"
    for lesion in time_point.case.annotated_measurements.possible_lesions:
        radius_mm = max(site.radius_mm, lesion.axial_long_axis_mm / 2) + LESION_MATCH_TOLERANCE_MM
        if np.linalg.norm(site.center_mm - lesion.point_ras_mm) <= radius_mm:
            return f"scan {scan_index + 1} shows a possible lesion at this site"
    return None


def _create_lesion_site(time_point: TimePoint, tumor_index: int) -> LesionSite:
    tumor = time_point.case.instances.tumors[tumor_index]
    points_mm = sample_voxel_centers_mm(tumor.component.mask, LESION_SITE_SAMPLE_COUNT)
    kidney_index = tumor.kidney_index
    if kidney_index is None:
        center_mm, surfaces = points_mm.mean(axis=0), time_point.kidney_surfaces
        distances_mm = [surface.kd_tree.query(center_mm)[0] for _, surface in surfaces]
        kidney_index = int(np.argmin(distances_mm))
    radius_mm = (750 * tumor.component.volume_ml / np.pi) ** (1 / 3)
    return LesionSite(points_mm, radius_mm, kidney_index)


def _transform_site_to_adjacent_scan(
    site: LesionSite, registrations: Sequence[KidneyRegistration], backward: bool = False
) -> LesionSite | None:
    """Transform a site into the next or previous scan; None if its kidney is not registered."""
    for registration in registrations:
        source_index, target_index = registration.earlier_index, registration.later_index
        if backward:
            source_index, target_index = target_index, source_index
        if source_index == site.kidney_index:
            transform = (
                np.linalg.inv(registration.transform) if backward else registration.transform
            )
            points_mm = apply_affine(site.points_mm, transform)
            return LesionSite(points_mm, site.radius_mm, target_index, transform @ site.transform)
    return None


def _assign_tumors_to_tracks(
    tracks: list[LesionTrack], sites: list[LesionSite], scan_index: int
) -> set[int]:
    """Greedily assign tumors to tracks by position and radius; return the assigned indices.

    A pair is eligible if either sphere contains the center of the other.
    """
    pairs = []
    for track in tracks:
        expected = track.sites[scan_index]
        for tumor_index, site in enumerate(sites):
            distance_mm = float(np.linalg.norm(expected.center_mm - site.center_mm))
            if distance_mm <= max(expected.radius_mm, site.radius_mm, LESION_MATCH_TOLERANCE_MM):
                cost_mm = distance_mm + abs(expected.radius_mm - site.radius_mm)
                pairs.append((cost_mm, tumor_index, track))
    matched_indices: set[int] = set()
    for _, tumor_index, track in sorted(pairs, key=lambda pair: pair[0]):
        if tumor_index not in matched_indices and scan_index not in track.tumor_indices:
            matched_indices.add(tumor_index)
            track.add_observation(scan_index, tumor_index, sites[tumor_index])
    return matched_indices


def _mark_merged_tracks(tracks: list[LesionTrack], scan_index: int, time_point: TimePoint) -> None:
    """Flag each unmatched lesion whose site is inside a tumor of this scan, and that tumor too."""
    case = time_point.case
    for track in tracks:
        if scan_index in track.tumor_indices or scan_index not in track.sites:
            continue
        points_mm = track.sites[scan_index].points_mm
        tumor_fraction = np.mean(sample_nearest_voxel(case.mask, points_mm) == TUMOR)
        if tumor_fraction < MIN_MERGED_OVERLAP_FRACTION:
            continue
        track.is_merged = True
        for other in tracks:
            if scan_index in other.tumor_indices:
                mask = case.instances.tumors[other.tumor_indices[scan_index]].component.mask
                other.is_merged |= bool(sample_nearest_voxel(mask, points_mm).any())
