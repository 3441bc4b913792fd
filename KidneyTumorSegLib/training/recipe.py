"""The models that `train` can make, and the settings of one training run."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ..models.manifest import Manifest, read_manifest
from ..models.paper import PAPER_MANIFEST
from ..models.thresholds import CandidateThresholds, VoxelThresholds
from ..networks.description import Member, Target
from ..utils.errors import ModelError


def _create_ensemble_member(
    name: str, target: Target, spacing_mm: float, view: str = "axial"
) -> Member:
    return Member.model_validate(
        {"name": name, "target": target, "spacing_mm": spacing_mm, "view": view}
        | {"architecture": "resnet_unet_3d"}
    )


BUNDLED_MANIFEST = Manifest(
    name="bundled",
    members=(
        _create_ensemble_member("k_t", "K/T", 1.25),
        _create_ensemble_member("kt_t", "KT/T", 1.0),
    ),
    mirror_from_probability=0.04,
    thresholds=VoxelThresholds(kidney=0.45, tumor=0.35),
    cleanup=("drop_stray_regions",),
    candidates=CandidateThresholds(),
    locator=_create_ensemble_member("locator", "KT/T", 2.6),
    vessel_network=_create_ensemble_member("vessels", "vessels", 1.1),
)
PAPER_VALIDATION_NUMBERS = (
    *(5, 25, 27, 36, 37, 45, 52, 54, 55, 58, 70, 71, 72, 74, 77, 79, 85, 91, 92, 94, 102),
    *(104, 108, 120, 124, 131, 132, 136, 140, 150, 155, 163, 169, 170, 176, 177, 185, 187),
    *(188, 195, 197, 202),
)
VIEW_SPACING_MM = 1.5


@dataclass(frozen=True)
class Recipe:
    """A manifest to train, with its hyperparameters.

    Attributes:
        manifest: Describes the networks.
        steps: Batches for each network.
        epoch_steps: Batches between progress reports.
        validation_cases: Patients to hold out unless the user names others.
        learning_rate: The peak rate; None takes the architecture's default.
        batch_size: Slices in a batch; None takes the default of the architecture and device.
        max_minutes: Shortens the schedule of each ResNet U-Net to end within this time.
        pretrained: Whether the encoder starts from ImageNet weights.
        start_from: A model directory whose networks are trained further.
        seed: Seeds initialization and augmentation.
    """

    manifest: Manifest
    steps: int
    epoch_steps: int
    validation_cases: tuple[str, ...] = ()
    learning_rate: float | None = None
    batch_size: int | None = None
    max_minutes: float | None = None
    pretrained: bool = True
    start_from: Path | None = None
    seed: int = 0

    def find_starting_weights(self, member: Member) -> Path | None:
        """Return the weights of the network named like `member` in `start_from`, if there is one.

        Raises:
            ModelError: If either network is not a ResNet U-Net.
        """
        if self.start_from is None:
            return None
        trained_members = read_manifest(self.start_from).all_members
        if any(other.architecture == "paper_unet" for other in (member, *trained_members)):
            cause = "only the bundled kind of network can be trained further"
            raise ModelError(self.start_from, cause)
        is_trained = member.name in [other.name for other in trained_members]
        return self.start_from / member.weights_name if is_trained else None

    def with_members(self, members: list[Member]) -> "Recipe":
        return replace(self, manifest=self.manifest.model_copy(update={"members": tuple(members)}))

    def with_member_for_view(self, view: Literal["coronal", "sagittal"]) -> "Recipe":
        """Add a KT/T member for `view`, with square pixels whatever the slice thickness."""
        added = _create_ensemble_member(f"kt_t_{view}", "KT/T", VIEW_SPACING_MM, view)
        # It cannot process a scan in runs of axial slices, so it needs the kidneys' boxes.
        changes = {"members": (*self.manifest.members, added), "locate": True}
        return replace(self, manifest=self.manifest.model_copy(update=changes))

    def with_network_size(self, width: int | None, matrix: int | None) -> "Recipe":
        """Change the first level's filters or the slice size of the paper's network."""
        changes = {key: value for key, value in [("width", width), ("matrix", matrix)] if value}
        members = [member.model_copy(update=changes) for member in self.manifest.members]
        return self.with_members(members)


RECIPES = {
    "bundled": Recipe(BUNDLED_MANIFEST, steps=20_000, epoch_steps=100),
    # 250 epochs of about 2,000 slices, in batches of 12.
    "paper": Recipe(
        PAPER_MANIFEST,
        steps=250 * 167,
        epoch_steps=167,
        validation_cases=tuple(f"case_{number:05}" for number in PAPER_VALIDATION_NUMBERS),
    ),
}
