"""Score the components that depend on the collecting system and the main renal vessels."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...image.geometry import get_box_corners
from ...image.volume import Volume
from ...measurement.instances import KidneyInstances
from ...measurement.missing_values import clear_missing
from ...measurement.records import Measurements, ScoreComponent, Tumor
from ..distances import measure_segment_distance
from . import component_rules
from .scores import update_estimates
from .uncertainty import get_distance_error_mm, score_distance_with_range

# A structure within this distance of a kidney's bounding box belongs to that kidney.
IPSILATERAL_BOX_PADDING_MM = 10


def score_hilar_structures(
    measurements: Measurements,
    instances: KidneyInstances,
    collecting_system: Volume | None,
    main_vessels: Volume | None,
) -> Measurements:
    """Update R.E.N.A.L.'s N and hilar suffix, and PADUA's collecting system component.

    A structure is ignored for a tumor unless it is segmented in that tumor's kidney.

    Args:
        measurements: Measurements of `instances`.
        instances: The kidneys and tumors.
        collecting_system: Binary mask on any grid, if segmented.
        main_vessels: Binary mask of the main renal arteries and veins, without the aorta.

    Returns:
        A copy of `measurements` with updated estimates. Overrides are preserved.
    """
    tumors = []
    for tumor, instance in zip(measurements.tumors, instances.tumors, strict=True):
        kidney_index = tumor.kidney_index
        if kidney_index is not None and not tumor.cut_off:
            tumor_mask = instance.component.mask
            kidney_mask = instances.kidneys[kidney_index].components[0].mask
            if collecting_system and _reaches_kidney(collecting_system, kidney_mask):
                tumor = _score_collecting_system(tumor, tumor_mask, collecting_system)
            # With early branching, a traced main artery ends far from its kidney.
            has_artery = bool(measurements.kidneys[kidney_index].artery_courses)
            if main_vessels and (has_artery or _reaches_kidney(main_vessels, kidney_mask)):
                tumor = _score_main_vessels(tumor, tumor_mask, main_vessels)
        tumors.append(tumor)
    return replace(measurements, tumors=tuple(tumors))


def _reaches_kidney(structure: Volume, kidney_mask: Volume) -> bool:
    """Whether `structure` has a foreground voxel in the kidney's padded bounding box."""
    kidney_corners = get_box_corners(0, kidney_mask.array.shape)
    corners = structure.ras_to_index(kidney_mask.index_to_ras(kidney_corners))
    padding = IPSILATERAL_BOX_PADDING_MM / structure.spacing_mm
    bounds = np.rint([corners.min(axis=0) - padding, corners.max(axis=0) + padding])
    return bool(structure.array[tuple(map(slice, *bounds.clip(0).astype(int)))].any())


def _score_collecting_system(tumor: Tumor, tumor_mask: Volume, collecting_system: Volume) -> Tumor:
    distance_mm = measure_segment_distance(tumor_mask, collecting_system).distance_mm
    assert distance_mm is not None, "the collecting system reaches the kidney, so it is not empty"
    tumor = replace(tumor, collecting_system_distance_mm=distance_mm)
    tumor = clear_missing(tumor, ["collecting_system_distance_mm"])
    name = component_rules.COLLECTING_SYSTEM_TEXT
    rules = {"collecting_system": component_rules.score_involvement}
    if tumor.sinus_distance_mm is None or distance_mm < tumor.sinus_distance_mm:
        rules["N"] = component_rules.score_nearness
    # A distance of 0 may be an overlap of any depth, so it has no range.
    error_mm = get_distance_error_mm(tumor_mask) if distance_mm else 0
    estimates = {
        key: score_distance_with_range(partial(rule, structure_name=name), distance_mm, error_mm)
        for key, rule in rules.items()
    }
    return _update_if_scored(tumor, estimates)


def _score_main_vessels(tumor: Tumor, tumor_mask: Volume, main_vessels: Volume) -> Tumor:
    distance_mm = measure_segment_distance(tumor_mask, main_vessels).distance_mm
    if distance_mm is None:
        return tumor
    return _update_if_scored(tumor, {"hilar": component_rules.score_hilar_contact(distance_mm)})


def _update_if_scored(tumor: Tumor, estimates: dict[str, ScoreComponent]) -> Tumor:
    return update_estimates(tumor, estimates) if tumor.components else tumor
