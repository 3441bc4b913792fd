"""Serializes messages as JSON, and their volumes as .npy files. Importable inside Slicer."""

import uuid
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..image.boxes import find_bounding_box, get_full_box
from ..image.volume import Volume
from ..utils.serialization import from_json_value, to_json_value

REQUEST_FILE_NAME = "request.json"


@dataclass(frozen=True)
class SerializedVolume:
    """A volume whose voxels are in `file`. A mask is cropped to its bounding box, at `start`."""

    file: Path
    start: tuple[int, ...]
    shape: tuple[int, ...]
    affine: tuple[tuple[float, ...], ...]
    dicom_files: tuple[Path, ...]
    read_warnings: tuple[tuple[str, ...], ...]
    series: str | None = None
    description: str = ""

    @classmethod
    def write(cls, volume: Volume, directory: Path) -> "SerializedVolume":
        array, file = volume.array, directory / f"{uuid.uuid4().hex[:8]}.npy"
        box = (
            (find_bounding_box(array) or (slice(0, 0),) * 3)
            if array.itemsize == 1
            else get_full_box(array)
        )
        np.save(file, array[box])
        start, affine = (
            tuple(axis_slice.start for axis_slice in box),
            tuple(map(tuple, volume.affine.tolist())),
        )
        metadata = (volume.dicom_files, volume.read_warnings, volume.series, volume.description)
        return cls(file, start, array.shape, affine, *metadata)

    def read(self) -> Volume:
        array = cropped = np.load(self.file)
        if cropped.shape != self.shape:
            array = np.zeros(self.shape, cropped.dtype)
            array[tuple(map(slice, self.start, np.add(self.start, cropped.shape)))] = cropped
        read_warnings = tuple((code, message) for code, message in self.read_warnings)
        return Volume(
            array,
            np.array(self.affine),
            self.dicom_files,
            read_warnings,
            self.series,
            self.description,
        )


def serialize_message(message: object, directory: Path) -> object:
    """Returns `message` as a JSON value, and writes its volumes to `directory`."""
    return to_json_value(
        message, {Volume: lambda volume: to_json_value(SerializedVolume.write(volume, directory))}
    )


def deserialize_message[T](message_type: type[T], json_value: object) -> T:
    """The inverse of `serialize_message`."""
    return from_json_value(
        message_type,
        json_value,
        {Volume: lambda value: from_json_value(SerializedVolume, value).read()},
    )
