"""The streaming NIfTI reader and writer agree with nibabel."""

import itertools

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from KidneyTumorSegLib import InputError, Volume
from KidneyTumorSegLib.io.nifti import read_nifti, write_nifti

HEADER_BYTES = 348


def iter_affines():
    """Yield every axis-aligned rotation and some random ones, each with and without a mirror."""
    rng = np.random.default_rng(0)
    axis_aligned = Rotation.create_group("O").as_matrix().round()
    rotations = [*axis_aligned, *Rotation.random(8, 0).as_matrix()]
    for rotation, handedness in itertools.product(rotations, (1, -1)):
        affine = np.eye(4)
        affine[:3, :3] = rotation * rng.uniform(0.4, 5, 3) * (1, 1, handedness)
        affine[:3, 3] = rng.uniform(-300, 300, 3)
        yield affine


@pytest.mark.parametrize("form", ["qform", "sform"])
@pytest.mark.parametrize("byte_order", ["<", ">"])
@pytest.mark.parametrize("image_class", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_reader_matches_nibabel_for_every_dtype(image_class, byte_order, form, tmp_path):
    path, values = tmp_path / "a.nii.gz", np.arange(60).reshape(3, 4, 5)
    dtypes = itertools.cycle(["u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
    for affine, dtype in zip(iter_affines(), dtypes, strict=False):
        header = image_class.header_class(endianness=byte_order)
        image = image_class(values.astype(dtype), None, header)
        image.set_data_dtype(dtype)
        getattr(image, f"set_{form}")(affine, "aligned")
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"a comment"))
        nibabel.save(image, path)
        actual, expected = read_nifti(path), nibabel.load(path)
        assert actual.array.dtype == expected.get_data_dtype()
        np.testing.assert_array_equal(actual.array, values)
        np.testing.assert_allclose(actual.affine, expected.affine)


def test_written_file_is_readable_by_nibabel(tmp_path):
    path, values = tmp_path / "a.nii.gz", np.zeros((6, 7, 8), np.int16)
    values[1:4, 2:6, 3:5] = np.arange(-12, 12).reshape(3, 4, 2)
    for affine, order in zip(iter_affines(), itertools.cycle("CF"), strict=False):
        write_nifti(Volume(values.copy(order), affine), path)
        image = nibabel.load(path)
        assert (image.get_fdata() == values).all() and image.header.get_xyzt_units()[0] == "mm"
        np.testing.assert_allclose(image.get_sform(coded=True)[0], affine, atol=1e-4)
        np.testing.assert_allclose(image.get_qform(coded=True)[0], affine, atol=0.01)


def test_corrupt_header_raises_only_input_error(tmp_path):
    path, rejected_count = tmp_path / "a.nii", 0
    write_nifti(Volume(np.ones((3, 4, 5), np.int16), np.eye(4)), path)
    content = path.read_bytes()
    for offset, byte in itertools.product(range(HEADER_BYTES), (b"\x7f", b"\xff")):
        path.write_bytes(content[:offset] + 2 * byte + content[offset + 2 :])
        try:
            with np.errstate(all="ignore"):
                read_nifti(path)
        except InputError:
            rejected_count += 1
    assert rejected_count > 30
