"""Fetching the KiTS challenges' training sets (Heller et al., CC BY-NC-SA 4.0)."""

from dataclasses import dataclass
from pathlib import Path

from ..io.readers import KITS_SCAN_FILE_NAME, MASK_FILE_NAME
from ..utils.callbacks import ProgressCallback, ignore_progress
from ..utils.download import download_file
from ..utils.errors import InputError

IMAGES_URL = "https://huggingface.co/datasets/neheller/KiTS-Challenge-Imaging/resolve/main/images"


@dataclass(frozen=True)
class Challenge:
    """A KiTS challenge: its case numbers, and the base URLs of its labels and images."""

    name: str
    cases: tuple[int, ...]
    labels_url: str
    images_url: str = IMAGES_URL


CHALLENGES = {
    "kits19": Challenge(
        "kits19", (*range(210),), "https://raw.githubusercontent.com/neheller/kits19/master/data"
    ),
    "kits23": Challenge(
        "kits23",
        (*range(300), *range(400, 589)),
        "https://raw.githubusercontent.com/neheller/kits23/main/dataset",
    ),
}


def download_kits(
    challenge: Challenge, directory: Path, progress: ProgressCallback = ignore_progress
) -> None:
    """Download `challenge` into `directory`, in the KiTS layout. A second call resumes."""
    # The challenges share case names and scans, but not labels.
    marker = directory / "challenge.txt"
    if marker.exists() and (other := marker.read_text().strip()) != challenge.name:
        raise InputError(directory, f"holds {other}; choose another directory for {challenge.name}")
    directory.mkdir(parents=True, exist_ok=True)
    marker.write_text(f"{challenge.name}\n")
    for index, number in enumerate(challenge.cases):
        case = f"case_{number:05}"
        progress(f"Downloading {case}", index / len(challenge.cases))
        # Labels first: a directory counts as a case once its scan is there.
        download_file(
            f"{challenge.labels_url}/{case}/{MASK_FILE_NAME}", directory / case / MASK_FILE_NAME
        )
        download_file(
            f"{challenge.images_url}/{case}.nii.gz", directory / case / KITS_SCAN_FILE_NAME
        )
