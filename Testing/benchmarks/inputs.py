"""Larger and harder scans, made from the one whole labeled scan."""

from pathlib import Path

import numpy as np
from helpers.scans import save_dicom, save_nifti, to_dicom_datasets
from scipy import ndimage

from KidneyTumorSegLib import Volume, read_mask, read_scan
from KidneyTumorSegLib.image.boxes import find_connected_components

TUMORS_APART_MM = 38


def thin_slices(scan, count):
    places = np.linspace(0, len(scan.array) - 1.001, count)
    planes = [
        ((1 - p % 1) * scan.array[int(p)] + p % 1 * scan.array[int(p) + 1]).astype(np.int16)
        // 8
        * 8
        for p in places
    ]
    return Volume(np.array(planes), scan.affine @ np.diag([places[1], 1, 1, 1]))


def with_copied_tumors(scan, truth, count):
    """Copies of the largest tumor on both kidneys' outer surfaces, as far apart as they can be."""
    hu, labels = scan.array.copy(), truth.array
    box, inside = max(find_connected_components(labels == 2), key=lambda part: part[1].sum())
    offsets = np.argwhere(inside) - np.array(inside.shape) // 2
    kidneys = labels > 0
    surface = np.argwhere(kidneys & ~ndimage.binary_erosion(kidneys))
    middle = surface[:, 2].mean()
    surface = surface[abs(surface[:, 2] - middle) > np.median(abs(surface[:, 2] - middle))]
    taken = [
        [(s.start + s.stop) / 2 for s in part] for part, _ in find_connected_components(labels == 2)
    ]
    for _ in range(count):
        apart_mm = np.linalg.norm((surface[:, None] - taken) * scan.spacing_mm, axis=2).min(axis=1)
        assert apart_mm.max() >= TUMORS_APART_MM
        taken.append(surface[apart_mm.argmax()])
        hu[*(taken[-1] + offsets).T] = scan.array[box][inside]
    return scan.with_array(hu)


def write_inputs(source, folder):
    scan, folder = read_scan(source), Path(folder)
    for count in (600, 1000):
        thin = thin_slices(scan, count)
        save_nifti(thin, folder / f"{count}.nii.gz")
        if count == 600:
            save_dicom(to_dicom_datasets(thin), folder / "600_dicom")
    # The model finds two of the scan's own three.
    many = with_copied_tumors(scan, read_mask(Path(source).with_name("segmentation.nii.gz")), 7)
    save_nifti(many, folder / "nine_tumors.nii.gz")
    save_dicom(to_dicom_datasets(many), folder / "nine_tumors_dicom")
