"""Decoding of DICOM pixel data to Hounsfield units."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import pydicom
from pydicom.uid import ImplicitVRLittleEndian

from ...image.volume import Array
from ...utils.errors import InputError
from ...utils.private_directories import PrivateDirectory
from .headers import CORRUPT_DICOM_MESSAGE, DicomSlice

# The bytes before the length of the PixelData element, in explicit and implicit VR little endian.
PIXEL_DATA_PREFIXES = (b"\xe0\x7f\x10\x00OW\x00\x00", b"\xe0\x7f\x10\x00")


def iter_pixels_hu(slices: Iterable[DicomSlice]) -> Iterator[Array]:
    """Decode slices, reading a multi-frame file once for consecutive frames.

    Yields:
        A float32 (row, column) array per slice, in Hounsfield units rounded to the int16 range.

    Raises:
        InputError: The pixel data of a file is corrupt.
    """
    for path, group in groupby(slices, key=lambda dicom_slice: dicom_slice.path):
        frames = list(group)
        try:
            if (stored := _read_uncompressed_slice(frames[0])) is None:
                stored = _decode_pixel_data(path)
            for dicom_slice in frames:
                images = stored.reshape(-1, *dicom_slice.columns_rows[::-1])
                pixels = images[dicom_slice.frame].astype(np.float32)
                pixels *= dicom_slice.slope
                pixels += dicom_slice.intercept
                yield np.rint(pixels.clip(-32768, 32767, out=pixels), out=pixels)
        except (OSError, MemoryError):
            raise
        except Exception as error:  # pydicom raises many exception types for a corrupt file
            raise InputError(path, CORRUPT_DICOM_MESSAGE) from error


def _read_uncompressed_slice(dicom_slice: DicomSlice) -> Array | None:
    """Read a file that ends with one raw 16-bit slice; return None for any other file.

    This is a fast path: pydicom would parse the header again, which takes several times as long.
    """
    bits_allocated, bits_stored, is_signed = dicom_slice.pixel_format
    if (
        bits_allocated != 16
        or not (bits_stored and 0 < bits_stored <= 16)
        or is_signed not in (0, 1)
    ):
        return None
    byte_count = 2 * math.prod(dicom_slice.columns_rows)
    headers = tuple(prefix + byte_count.to_bytes(4, "little") for prefix in PIXEL_DATA_PREFIXES)
    with dicom_slice.path.open("rb") as file:
        file.seek(max(0, dicom_slice.path.stat().st_size - byte_count - len(headers[0])))
        if not file.read(len(headers[0])).endswith(headers):
            return None
        values = np.frombuffer(file.read(), "<i2" if is_signed else "<u2")
    # The unused high bits may have any value.
    return values << (16 - bits_stored) >> (16 - bits_stored)


def _decode_pixel_data(path: Path) -> Array:
    dataset = pydicom.dcmread(path, force=True)
    # A file without a preamble has DICOM's default transfer syntax.
    syntax = dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian).value
    return _decompress_with_gdcm(dataset) if syntax.is_compressed else dataset.pixel_array


def _decompress_with_gdcm(dataset: pydicom.FileDataset) -> Array:
    """Decompress with SimpleITK's GDCM, since pydicom alone cannot decode lossless JPEG.

    Only the pixel attributes are passed on. With the full header, ITK would reject a slice spacing
    of 0, invert MONOCHROME1, and apply the rescale values of the first frame to all frames.
    """
    # Imported lazily: the import is slow, and most files are not compressed.
    import SimpleITK as sitk

    minimal = dataset[0x00280002:0x00280012]  # SamplesPerPixel to Columns
    minimal.update(dataset[0x00280100:0x00280104])  # BitsAllocated to PixelRepresentation
    minimal.add(dataset["PixelData"])
    minimal.PhotometricInterpretation = "MONOCHROME2"
    minimal.SOPClassUID, minimal.SOPInstanceUID = dataset.file_meta.MediaStorageSOPClassUID, "1.2"
    minimal.file_meta = dataset.file_meta
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    with PrivateDirectory() as directory:
        path = Path(directory, "pixels.dcm")
        minimal.save_as(path, enforce_file_format=True)
        return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))
