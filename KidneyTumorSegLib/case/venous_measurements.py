"""The measurements of a case that depend on its veins."""

from dataclasses import replace

from ..image.volume import Volume
from ..measurement.instances import KidneyInstances
from ..measurement.missing_values import mark_missing
from ..measurement.records import Measurements
from ..vessels.thrombus import add_venous_relations, iter_thrombus_warnings, remove_vein_distance
from ..vessels.variants import find_vascular_variants
from ..vessels.venous_drainage import VenousDrainage
from ..vessels.vessel_tree import VesselTree


def add_venous_measurements(
    measurements: Measurements,
    instances: KidneyInstances,
    drainage: VenousDrainage | str,
    arteries: VesselTree | None,
    veins: Volume | None,
    vena_cava: Volume | None,
) -> Measurements:
    """Add vein counts and courses, vascular variants, distances and thrombus warnings.

    Args:
        measurements: Measurements of `instances`, with the artery courses.
        instances: The kidneys and tumors.
        drainage: The renal veins' analysis, or the reason that there is none.
        arteries: The renal arteries, if any.
        veins: Binary mask of the renal veins, if any.
        vena_cava: Binary mask of the inferior vena cava, if any.

    Returns:
        A copy of `measurements`.
    """
    kidneys = []
    for index, kidney in enumerate(measurements.kidneys):
        if isinstance(drainage, str):
            kidney = mark_missing(kidney, ["veins"], drainage)
        else:
            kidney = drainage.add_vein_measurements(kidney, index)
        variants = find_vascular_variants(kidney, arteries, vena_cava)
        kidneys.append(replace(kidney, vascular_variants=variants))
    tumors = []
    for tumor, instance in zip(measurements.tumors, instances.tumors, strict=True):
        tumor = add_venous_relations(tumor, instance.component.mask, veins, vena_cava)
        host_kidney = None if tumor.kidney_index is None else kidneys[tumor.kidney_index]
        # Without this kidney's own vein, the nearest segmented one would overstate the distance.
        if tumor.cut_off:
            tumor = remove_vein_distance(tumor, "the tumor extends beyond the scan")
        elif isinstance(drainage, str) and not veins:
            tumor = remove_vein_distance(tumor, drainage)
        elif vena_cava and host_kidney and not host_kidney.vein_courses:
            tumor = remove_vein_distance(tumor, host_kidney.withheld["veins"])
        tumors.append(tumor)
    measurements = replace(measurements, kidneys=tuple(kidneys), tumors=tuple(tumors))
    warnings = (*measurements.warnings, *iter_thrombus_warnings(measurements))
    return replace(measurements, warnings=warnings)
