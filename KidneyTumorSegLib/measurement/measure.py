"""Laterality, volumes, diameters and T category of the kidneys and tumors in a label map."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..image.grid_alignment import sample_nearest_voxel
from ..image.orientation import has_default_geometry
from ..image.volume import Volume
from ..io.readers import PathSource
from ..terminology.labels import TUMOR
from .body_roll import is_body_rolled
from .cysts import measure_cysts
from .diameters import find_interior_point, measure_diameters, measure_max_3d_diameter
from .input_checks import DEFAULT_GEOMETRY_WARNING
from .instances import KidneyInstance, KidneyInstances, TumorInstance, find_instances
from .laterality import (
    BODY_ROLL_WARNING,
    apply_orientation_conflict,
    detect_orientation_conflict,
    remove_laterality,
)
from .midline import MAX_REMNANT_VOLUME_ML
from .missing_values import MissingReason, mark_missing
from .plausibility import create_implausible_tumor_warning, find_implausible_aspects
from .quality_warnings import (
    NO_KIDNEY_WARNING,
    collect_mask_warnings,
    collect_size_warnings,
    is_unenhanced,
)
from .records import Kidney, Measurements, StrayMark, Tumor
from .staging import get_t_category, is_t_category_borderline


def measure(mask: PathSource | Volume, ct: PathSource | Volume | None = None) -> Measurements:
    """Measure the kidneys, tumors and cysts of a label map.

    Args:
        mask: Label map with 1 for kidney, 2 for tumor and 3 for cyst.
        ct: The segmented CT. It adds attenuation, the laterality of a solitary kidney, and a check
            of the header's orientation against the anatomy.

    Returns:
        Laterality, sizes and T categories, without the planning measurements.

    Raises:
        InputError: If an input is unreadable, or `mask` is not on the voxel grid of `ct`.
    """
    return measure_instances(find_instances(mask, ct))


def measure_instances(instances: KidneyInstances) -> Measurements:
    """Return the result of `measure` for instances that are already extracted."""
    scan, regions, midline = instances.scan, instances.regions, instances.midline
    if not regions:
        return Measurements(warnings=(NO_KIDNEY_WARNING, *collect_mask_warnings(instances)))
    kidney_hu = None
    if scan is not None and instances.kidneys:
        kidney_hu = float(np.median(sample_nearest_voxel(scan, regions[0].sample_points_mm)))
    kidneys = [_measure_kidney(kidney, midline.kidneys_fused) for kidney in instances.kidneys]
    measurements = Measurements(
        kidneys=_add_volume_fractions(kidneys, midline.kidneys_fused, kidney_hu),
        tumors=tuple(_measure_tumor(tumor, scan) for tumor in instances.tumors),
        stray_marks=tuple(_measure_stray_marks(instances)),
    )
    if has_default_geometry(instances.labels):
        measurements = remove_laterality(measurements, DEFAULT_GEOMETRY_WARNING)
    elif scan is not None and kidneys and midline.x_mm is not None:
        conflict = detect_orientation_conflict(scan, instances.labels, regions[:2], midline.x_mm)
        if conflict:
            measurements = apply_orientation_conflict(measurements, conflict)
    if (
        scan is not None
        and not measurements.warnings
        and is_body_rolled(scan, instances.labels, regions[:2])
    ):
        measurements = remove_laterality(measurements, BODY_ROLL_WARNING)
    cysts = measure_cysts(instances, any(kidney.side for kidney in measurements.kidneys))
    warnings = (*measurements.warnings, *collect_size_warnings(measurements, instances, kidney_hu))
    measurements = replace(measurements, cysts=tuple(cysts), warnings=warnings)
    return _add_plausibility(measurements, instances)


def find_split_volume_exclusion(
    kidneys: Sequence[Kidney], kidneys_fused: bool
) -> MissingReason | None:
    """Return why the patient does not have two separate kidneys, or None if they do."""
    if kidneys_fused:
        return MissingReason.KIDNEYS_FUSED
    if sum(kidney.volume_ml >= MAX_REMNANT_VOLUME_ML for kidney in kidneys) < 2:
        return MissingReason.SOLITARY_KIDNEY
    return None


def remove_volume_fractions(kidneys: Sequence[Kidney], reason: str) -> tuple[Kidney, ...]:
    """Return copies of `kidneys` whose `share_of_total` is missing because of `reason`."""
    return tuple(
        mark_missing(replace(kidney, share_of_total=None), ["share_of_total"], reason)
        for kidney in kidneys
    )


def _add_plausibility(measurements: Measurements, instances: KidneyInstances) -> Measurements:
    tumors, warnings = [], list(measurements.warnings)
    for tumor, instance in zip(measurements.tumors, instances.tumors, strict=True):
        findings = find_implausible_aspects(tumor, instance, instances)
        tumors.append(replace(tumor, implausible=tuple(findings)))
        if findings:
            warnings.append(create_implausible_tumor_warning(len(tumors), findings))
    return replace(measurements, tumors=tuple(tumors), warnings=tuple(warnings))


def _add_volume_fractions(
    kidneys: list[Kidney], kidneys_fused: bool, kidney_hu: float | None
) -> tuple[Kidney, ...]:
    if reason := find_split_volume_exclusion(kidneys, kidneys_fused):
        return remove_volume_fractions(kidneys, reason)
    if any(kidney.cut_off for kidney in kidneys):
        return remove_volume_fractions(kidneys, MissingReason.EITHER_KIDNEY_TRUNCATED)
    if is_unenhanced(kidney_hu):
        return remove_volume_fractions(kidneys, MissingReason.NOT_ENHANCED)
    total_ml = sum(kidney.volume_ml for kidney in kidneys)
    return tuple(
        replace(kidney, share_of_total=round(kidney.volume_ml / total_ml, 3)) for kidney in kidneys
    )


def _measure_stray_marks(instances: KidneyInstances) -> Iterator[StrayMark]:
    for label, components in instances.stray_marks.items():
        for component in components:
            point, volume_ml = find_interior_point(component.mask), round(component.volume_ml, 4)
            yield StrayMark("tumor" if label == TUMOR else "kidney", point, volume_ml)


def _measure_kidney(instance: KidneyInstance, kidneys_fused: bool) -> Kidney:
    components = instance.components
    volume_ml = round(sum(component.volume_ml for component in components), 3)
    is_truncated = any(component.is_truncated for component in components)
    kidney = Kidney(instance.side, volume_ml, cut_off=is_truncated)
    if is_truncated:
        return mark_missing(kidney, ["length_mm"], MissingReason.KIDNEY_TRUNCATED)
    if kidneys_fused:
        return mark_missing(kidney, ["length_mm"], MissingReason.KIDNEYS_FUSED)
    length = measure_max_3d_diameter(components[0].mask)
    return replace(kidney, length_mm=length.length_mm, length_ends_ras_mm=length.ends_ras_mm)


def _measure_tumor(instance: TumorInstance, scan: Volume | None) -> Tumor:
    component = instance.component
    diameters = measure_diameters(component.mask)
    size, max_3d = diameters.greatest_dimension, diameters.max_3d
    tumor = Tumor(
        side=instance.side,
        volume_ml=round(component.volume_ml, 3),
        axial_long_axis_mm=diameters.axial_long.length_mm,
        max_diameter_mm=max_3d.length_mm,
        t_category=get_t_category(size.length_mm),
        t_borderline=is_t_category_borderline(size.length_mm, max_3d.length_mm),
        cut_off=component.is_truncated,
        point_ras_mm=instance.point_ras_mm,
        axial_long_axis_ends_ras_mm=diameters.axial_long.ends_ras_mm,
        max_diameter_ends_ras_mm=max_3d.ends_ras_mm,
        size_mm=size.length_mm,
        size_ends_ras_mm=size.ends_ras_mm,
        kidney_index=instance.kidney_index,
        axial_short_axis_mm=diameters.axial_short.length_mm,
        axial_short_axis_ends_ras_mm=diameters.axial_short.ends_ras_mm,
        craniocaudal_mm=diameters.craniocaudal.length_mm,
        craniocaudal_ends_ras_mm=diameters.craniocaudal.ends_ras_mm,
    )
    if scan is None:
        return mark_missing(tumor, ["mean_hu"], MissingReason.NO_CT)
    mean_hu = scan.array[component.box][component.mask.array].mean(dtype=float)
    return replace(tumor, mean_hu=round(float(mean_hu), 1))
