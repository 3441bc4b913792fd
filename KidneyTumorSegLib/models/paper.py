"""The ensemble of Causey et al., with its authors' weights, which may not be redistributed."""

import hashlib
from pathlib import Path

from platformdirs import user_cache_path

from ..image.volume import Array
from ..networks.description import Member
from ..networks.device import choose_device
from ..utils.callbacks import ProgressCallback, ignore_progress
from ..utils.download import DownloadError, download_file
from ..utils.errors import InputError
from .manifest import MANIFEST_FILE_NAME, Manifest, write_manifest
from .thresholds import VoxelThresholds

_K_T = Member(
    name="k_t", target="K/T", architecture="paper_unet", spacing_mm=None, window_hu=(-500, 500)
)
PAPER_MANIFEST = Manifest(
    name="paper",
    members=(_K_T, _K_T.model_copy(update={"name": "kt_t", "target": "KT/T"})),
    locate=False,
    slice_step_mm=0.25,
    mirror=False,
    vote="half",
    thresholds=VoxelThresholds(kidney=0.2, tumor=0.1),
    cleanup=(
        "fill_tumor_gaps",
        "fill_tumor_hulls",
        "drop_single_slices",
        "keep_five_tumors",
        "keep_two_kidneys",
    ),
)
WEIGHTS_URL = (
    "https://raw.githubusercontent.com/jcausey-astate/ai_campus_kits19/"
    "0f80e4309a246969376a4ebca6de8874003bc92b/ensemble_weights"
)
# K/T, then KT/T. The hashes are git's, as the authors' repository lists them.
BLOB_SHA1 = {
    "unet_axial_e150.h5": "65c90d398eb45e90fa527a9a04c326c0559c1ba6",
    "unet_axial_KT-T_e205.h5": "80b632c58c497c9775286ec04bb2df0fdb9e471e",
}


def get_paper_cache_directory() -> Path:
    return user_cache_path("kidney-tumor-seg", appauthor=False) / "paper"


def ensure_paper_model(progress: ProgressCallback = ignore_progress) -> Path:
    """Return the model directory in the user's cache, downloading the weights on first use."""
    directory = get_paper_cache_directory()
    if not (directory / MANIFEST_FILE_NAME).exists():
        k_t, kt_t = (_download_checkpoint(name, directory, progress) for name in BLOB_SHA1)
        import_weights(k_t, kt_t, directory)
        k_t.unlink()
        kt_t.unlink()
    return directory


def import_weights(k_t: Path, kt_t: Path, directory: Path) -> None:
    """Write a model directory from two Keras 2 checkpoints of the paper's network."""
    if (directory / MANIFEST_FILE_NAME).exists():
        raise InputError(directory, "already holds a model; choose a new directory")
    checkpoints = {path: _read_checkpoint(path) for path in (k_t, kt_t)}
    if compute_git_blob_sha1(k_t) in list(BLOB_SHA1.values())[1:]:
        raise InputError(k_t, "is the authors' KT/T checkpoint; give the K/T one first")
    with choose_device("cpu").activate():
        from ..networks import paper_unet
        from ..networks.weights import save_weights

        network = paper_unet.build_paper_unet()
    for path, arrays in checkpoints.items():
        if [array.shape for array in arrays] != [tuple(w.shape) for w in network.weights]:
            raise InputError(path, "not a checkpoint of the paper's U-Net: its layers differ")
    directory.mkdir(parents=True, exist_ok=True)
    for member, path in zip(PAPER_MANIFEST.members, (k_t, kt_t), strict=True):
        network.set_weights(checkpoints[path])
        save_weights(network, directory / member.weights_name, quantize=False)
    write_manifest(PAPER_MANIFEST, directory)


def compute_git_blob_sha1(path: Path) -> str:
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _download_checkpoint(name: str, directory: Path, progress: ProgressCallback) -> Path:
    path = directory / name
    download_file(f"{WEIGHTS_URL}/{name}", path, progress)
    if compute_git_blob_sha1(path) != BLOB_SHA1[name]:
        path.unlink()
        raise DownloadError(f"{name}: the download is not the authors' file (wrong hash)")
    return path


def _read_checkpoint(path: Path) -> list[Array]:
    """Return the arrays in layer order, because layer names differ between training runs."""
    import h5py

    try:
        with h5py.File(path, "r") as file:
            layers = (file[name] for name in file.attrs["layer_names"])
            return [layer[name][()] for layer in layers for name in layer.attrs["weight_names"]]
    except (OSError, KeyError) as error:
        cause = "not a Keras 2 weights file" if path.exists() else "no such file"
        raise InputError(path, cause) from error
