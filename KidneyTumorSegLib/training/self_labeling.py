"""Model-labelled masks (pseudo-labels) for scans that are known to contain no kidney tumor."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..datasets.labeled_scans import LabeledScan
from ..image.boxes import find_connected_components, pad_box
from ..image.orientation import to_canonical
from ..image.volume import Array, Box, Volume
from ..inference.ensemble import PROBABILITY_SCALE, predict_ensemble_in_box
from ..inference.voting import FOREGROUND_CHANNEL
from ..io.nifti import write_nifti
from ..io.readers import get_scan_name, read_scan
from ..models.loading import Model
from ..networks.description import TUMOR_CHANNEL
from ..segmentation.automatic import segment_automatically
from ..terminology.labels import BACKGROUND, KIDNEY, TUMOR
from ..utils.files import write_atomically
from .scan_cache import IGNORE_LABEL

KIDNEY_MARGIN_MM = 15
# The loss ignores tissue at a kidney whose foreground probability lies in this range.
UNCERTAIN_RANGE = (0.08, 0.6)
MIN_IGNORED_TUMOR_PROBABILITY = 0.2


def make_pseudo_labeled_scan(
    path: Path, load_teacher: Callable[[], Model] | None, labels_directory: Path
) -> LabeledScan:
    """Label the scan at `path` once, and keep the labels in `labels_directory`.

    `load_teacher` loads the labeling model. If it is None, the scan is known to contain no kidney.
    """
    path = path.resolve()
    labels_path = labels_directory / f"{hashlib.sha256(bytes(path)).hexdigest()[:24]}.nii.gz"
    if not labels_path.exists():
        scan = to_canonical(read_scan(path))
        labels = (
            predict_pseudo_labels(scan, load_teacher())
            if load_teacher
            else np.zeros(scan.array.shape, np.uint8)
        )
        labels_directory.mkdir(exist_ok=True)
        with write_atomically(labels_path) as temporary_path:
            write_nifti(scan.with_array(labels), temporary_path)
    return LabeledScan(get_scan_name(path), path, labels_path, is_tumor_free=True)


def predict_pseudo_labels(scan: Volume, teacher: Model) -> Array:
    """Return the teacher's kidneys and cysts, with `IGNORE_LABEL` where it is uncertain."""
    predicted = segment_automatically(scan, teacher).labels
    labels = np.zeros_like(predicted)
    for box, component in _find_kidney_pair(predicted):
        labels[box][component] = predicted[box][component]
    for kidney_box, _ in list(find_connected_components(labels != BACKGROUND)):
        box = pad_box(kidney_box, KIDNEY_MARGIN_MM, scan)
        probabilities = predict_ensemble_in_box(scan, box, teacher).probabilities / np.float32(
            PROBABILITY_SCALE
        )
        foreground = probabilities[FOREGROUND_CHANNEL]
        # If a faint pole were labeled as background, each round of training would make it fainter.
        is_in_range = (foreground > UNCERTAIN_RANGE[0]) & (foreground < UNCERTAIN_RANGE[1])
        is_uncertain = ndimage.minimum_filter(is_in_range, (1, 3, 3))
        is_uncertain |= probabilities[TUMOR_CHANNEL] > MIN_IGNORED_TUMOR_PROBABILITY
        is_uncertain &= ndimage.maximum_filter(labels[box] != BACKGROUND, (5, 3, 3))
        labels[box][ndimage.maximum_filter(is_uncertain, (1, 3, 3))] = IGNORE_LABEL
    labels[labels == TUMOR] = IGNORE_LABEL
    return labels


def _find_kidney_pair(labels: Array) -> list[tuple[Box, Array]]:
    """Return the component with the most parenchyma, and the next that shares slices with it."""
    components = sorted(
        find_connected_components(labels != BACKGROUND),
        key=lambda component: -np.sum(labels[component[0]][component[1]] == KIDNEY),
    )
    slice_sets = [set(range(box[0].start, box[0].stop)) for box, _ in components]
    pairs = zip(components, slice_sets, strict=True)
    return [component for component, slices in pairs if slices & slice_sets[0]][:2]
