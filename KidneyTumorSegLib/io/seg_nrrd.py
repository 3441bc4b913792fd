"""Reader for Slicer segmentations (`.seg.nrrd`): named segments on one or more layers."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from ..image.grid_alignment import paste_onto_grid
from ..image.volume import Array, Volume
from ..terminology.segment_codes import infer_label, parse_terminology_entry
from ..utils.errors import InputError
from .nrrd_volume import NRRD_READ_ERRORS, read_nrrd_layers
from .segments import EMPTY_SEGMENT_BOX, CroppedSegment, LabelMapping, MaskFile, merge_segments
from .validation import MISSING_DATA_FILE_MESSAGE, validate_shape


def read_seg_nrrd(path: Path, label_mapping: LabelMapping) -> MaskFile | Volume:
    """Read a NRRD mask.

    Returns:
        The merged segments on the reference grid of the segmentation, or the plain label map of a
        file without segment metadata.

    Raises:
        InputError: The file is corrupt, or none of its segments is a kidney, tumor or cyst.
    """
    first_layer, segments, header = read_nrrd_segments(path)
    if not segments and header["dimension"] == 3:
        return first_layer
    mask_file = merge_segments(segments, first_layer, path, label_mapping)
    labels = _pad_to_reference_grid(mask_file.labels, header, path)
    return replace(mask_file, labels=replace(labels, read_warnings=mask_file.labels.read_warnings))


def read_nrrd_segments(path: Path) -> tuple[Volume, list[CroppedSegment], dict[str, Any]]:
    """Read the segments of a NRRD file without merging them.

    Returns:
        The first layer, the segments on its grid, and the header.

    Raises:
        InputError: The file is corrupt, or has several volumes but no segment metadata.
    """
    try:
        header, array, affine = read_nrrd_layers(path)
        layers = np.moveaxis(array, 3, 0)
        prefixes = [key.removesuffix("ID") for key in header if re.fullmatch(r"Segment\d+_ID", key)]
        if not prefixes and len(layers) == 1:
            return Volume(layers[0], affine), [], header | {"dimension": 3}
        if not prefixes and not path.name.lower().endswith(".seg.nrrd"):
            raise InputError(path, f"not a mask: it contains {len(layers)} unnamed volumes")
        return Volume(layers[0], affine), list(_extract_segments(header, prefixes, layers)), header
    except FileNotFoundError as error:
        raise InputError(path, MISSING_DATA_FILE_MESSAGE) from error
    except NRRD_READ_ERRORS as error:
        raise InputError(path, "not a readable NRRD mask: corrupt or truncated") from error


def _extract_segments(
    header: dict[str, Any], prefixes: list[str], layers: Array
) -> Iterator[CroppedSegment]:
    """Crop each segment, since a whole-body segmentation can have a hundred of them."""
    if layers.dtype.kind == "f":
        layers = np.rint(layers).astype(np.int32)
    # The transpose makes `find_objects` traverse each layer in memory order.
    boxes = [dict(enumerate(ndimage.find_objects(layer.T), start=1)) for layer in layers]
    for index, prefix in enumerate(prefixes):
        name = header.get(f"{prefix}Name", header[f"{prefix}ID"])
        # Older files have one layer per segment, and no label values.
        layer = int(header.get(f"{prefix}Layer", index))
        value = int(header.get(f"{prefix}LabelValue", 1))
        box = (boxes[layer].get(value) or EMPTY_SEGMENT_BOX)[::-1]
        entry = header.get(f"{prefix}Tags", "").partition("TerminologyEntry:")[2].partition("|")[0]
        label = infer_label(name, *parse_terminology_entry(entry))
        # Label values repeat across layers, so only those of layer 0 identify a segment.
        yield CroppedSegment(
            name, label, box, layers[layer][box] == value, None if layer else value
        )


def _pad_to_reference_grid(labels: Volume, header: dict[str, Any], path: Path) -> Volume:
    """Undo Slicer's cropping, after which the kidneys would appear truncated by the scan."""
    parameters = header.get("Segmentation_ConversionParameters", "")
    geometry = parameters.partition("Reference image geometry|")[2].partition("|")[0]
    values: Array = np.empty(0)
    with suppress(ValueError):
        values = np.array(geometry.rstrip(";").split(";"), float)
    # The geometry is a 4 x 4 affine, followed by the first and last index of each axis.
    if len(values) != 22:
        return labels
    affine, (first, last) = values[:16].reshape(4, 4), values[16:].reshape(3, 2).T
    shape = tuple((last - first + 1).astype(int).tolist())
    validate_shape(shape, path)
    affine[:, 3] = affine @ [*first, 1]
    return paste_onto_grid(labels, Volume(np.broadcast_to(0, shape), affine)) or labels
