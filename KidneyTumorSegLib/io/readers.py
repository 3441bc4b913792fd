"""Entry points that read a scan or mask from any supported file or directory, and validate it."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ..image.orientation import has_default_geometry
from ..image.volume import Volume
from ..utils.errors import InputError
from .label_map import interpret_label_map
from .segments import LabelMapping, MaskFile, parse_label_mapping
from .validation import MIN_SLICE_COUNT, validate_mask, validate_scan

type PathSource = str | os.PathLike[str]

NIFTI_EXTENSIONS = (".nii.gz", ".nii")
NRRD_EXTENSIONS = (".nrrd", ".nhdr")
METAIMAGE_EXTENSIONS = (".mha", ".mhd")
VOLUME_EXTENSIONS = (*NIFTI_EXTENSIONS, *NRRD_EXTENSIONS, *METAIMAGE_EXTENSIONS)
SCAN_EXTENSIONS = (*VOLUME_EXTENSIONS, ".zip")
KITS_SCAN_FILE_NAME = "imaging.nii.gz"
MASK_FILE_NAME = "segmentation.nii.gz"

# The format readers are imported lazily: Slicer lacks some of their dependencies, and importing
# all of them is slow.


def read_scan(
    source: PathSource | Volume, min_slices: int = MIN_SLICE_COUNT, series: str | None = None
) -> Volume:
    """Read and validate a CT scan.

    Args:
        source: A NIfTI, NRRD or MetaImage file; a DICOM directory, zip archive or multi-frame
            file; a KiTS case directory; or a `Volume`, which is only validated.
        min_slices: The minimum length of each axis.
        series: The series of a DICOM study, or the volume of a 4D file. For a DICOM study, the
            default is the series that is best suited to segmentation.

    Returns:
        The scan in Hounsfield units, in the axis order of its source.

    Raises:
        InputError: `source` cannot be read, or is not a 3D CT with valid geometry.
    """
    if isinstance(source, Volume):
        return validate_scan(source, "the volume", min_slices)
    path = resolve_dicomdir(_validate_path(source))
    scan = validate_scan(_read_volume(path, series), source, min_slices)
    if not scan.dicom_files and has_default_geometry(scan):
        raise InputError(
            source,
            "its voxel size and orientation are defaults (an identity matrix), so sizes and sides"
            " are unknown; convert it again from DICOM, or give it its true origin",
        )
    return scan


def read_mask(source: PathSource | Volume, labels: str | Iterable[str] = ()) -> Volume:
    """Read and validate a segmentation.

    Args:
        source: A label map, `.seg.nrrd` or DICOM SEG file; a result directory; a directory with
            one file per structure; or a `Volume`.
        labels: The meaning of other label values or segment names, as in "kidney=2,3,tumor=4".

    Returns:
        A uint8 label map of 0 background, 1 kidney, 2 tumor and 3 cyst.

    Raises:
        InputError: `source` cannot be read, or its labels cannot be interpreted.
    """
    if not isinstance(source, Volume):
        return read_mask_file(source, labels).labels
    if label_mapping := parse_label_mapping(labels):
        return interpret_label_map(source, "the mask", label_mapping).labels
    return validate_mask(source, "the mask")


def read_mask_file(source: PathSource, labels: str | Iterable[str] = ()) -> MaskFile:
    """Read like `read_mask`, and also return the segments that are not kidney, tumor or cyst."""
    label_mapping, path = parse_label_mapping(labels), _validate_path(source)
    if (path / MASK_FILE_NAME).is_file():
        path /= MASK_FILE_NAME
    mask = _read_segments_or_label_map(path, label_mapping)
    if isinstance(mask, Volume):
        return interpret_label_map(mask, source, label_mapping)
    return replace(mask, labels=validate_mask(mask.labels, source))


def _read_segments_or_label_map(path: Path, label_mapping: LabelMapping) -> MaskFile | Volume:
    """Return a `MaskFile` if the source names its segments, and a plain `Volume` otherwise."""
    name = path.name.lower()
    if path.is_dir():
        from .mask_directory import read_mask_directory

        files = {
            get_scan_name(child): child
            for child in sorted(path.iterdir())
            if child.name.lower().endswith(VOLUME_EXTENSIONS) and not child.name.startswith(".")
        }
        if files:
            return read_mask_directory(path, files, _read_volume, label_mapping)
        from .dicom.seg_reader import find_dicom_seg

        if seg_path := find_dicom_seg(path):
            return _read_segments_or_label_map(seg_path, label_mapping)
    elif name.endswith(NRRD_EXTENSIONS):
        from .seg_nrrd import read_seg_nrrd

        return read_seg_nrrd(path, label_mapping)
    elif not name.endswith(SCAN_EXTENSIONS):
        from .dicom.seg_reader import read_dicom_seg

        return read_dicom_seg(path, label_mapping)
    return _read_volume(path)


def get_scan_name(path: Path) -> str:
    """Return the file name without its extension, or the directory name of a KiTS case."""
    path = Path(os.path.abspath(path))
    if path.name.lower() == KITS_SCAN_FILE_NAME:
        return path.parent.name
    for extension in (*SCAN_EXTENSIONS, ".dcm"):
        if path.name.lower().endswith(extension) and not path.is_dir():
            return path.name[: -len(extension)]
    return path.name


def resolve_dicomdir(path: Path) -> Path:
    """Return the directory that a DICOMDIR file indexes, or else `path` itself."""
    return path.parent if path.name.upper() == "DICOMDIR" and path.is_file() else path


def _validate_path(source: PathSource) -> Path:
    path = Path(source)
    if not path.exists():
        raise InputError(path, "no such file or directory")
    if not os.access(path, os.R_OK):
        raise InputError(path, "no read permission")
    if path.is_file() and path.stat().st_size == 0:
        raise InputError(path, "the file is empty")
    return path


def _read_volume(path: Path, series: str | None = None) -> Volume:
    """Dispatch on the file extension. A directory, or any other file, is read as DICOM."""
    if (path / KITS_SCAN_FILE_NAME).is_file():
        path /= KITS_SCAN_FILE_NAME
    file_name = path.name.lower() if path.is_file() else ""
    if file_name.endswith(NIFTI_EXTENSIONS):
        from .nifti import read_nifti

        return read_nifti(path, series)
    if file_name.endswith(NRRD_EXTENSIONS):
        from .nrrd_volume import read_nrrd

        return read_nrrd(path, series)
    if file_name.endswith(METAIMAGE_EXTENSIONS):
        from .metaimage import read_metaimage

        return read_metaimage(path, series)
    if file_name.endswith(".zip"):
        from .dicom.archives import read_dicom_zip

        return read_dicom_zip(path, series)
    from .dicom.reader import read_dicom

    return read_dicom(path, series)
