"""A model directory's `manifest.json`. It holds data only, so loading a model runs no code."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from ..networks.description import ManifestSection, Member, SpacingMm
from ..utils.errors import ModelError
from ..utils.files import write_atomically
from .migration import migrate_manifest
from .thresholds import (
    CandidateThresholds,
    ClickThresholds,
    Fraction,
    KidneyThresholds,
    RefinementSettings,
    VoxelThresholds,
)

MANIFEST_FILE_NAME = "manifest.json"
BUNDLED_MODEL_DIRECTORY = Path(__file__).parent / "bundled"

type CleanupStep = Literal[
    "fill_tumor_gaps",
    "fill_tumor_hulls",
    "drop_single_slices",
    "keep_five_tumors",
    "keep_two_kidneys",
    "drop_stray_regions",
]


class Manifest(ManifestSection):
    """A model's networks, and every threshold that is applied to their predictions.

    Attributes:
        members: The networks of the ensemble.
        locate: Whether the kidneys are localized first. Otherwise whole slices are segmented.
        slice_step_mm: Thinner slices are averaged to about this spacing.
        mirror: Whether left-right flips are used as test-time augmentation.
        mirror_from_probability: Slices with a lower tumor probability are predicted only once.
        vote: Whether probabilities are averaged, or labels counted as in the paper.
        cleanup: The post-processing steps, in order.
        candidates: If None, every connected component of tumor is reported as a tumor.
        locator: The localization network. If None, the first member localizes.
        refinement_network: Predicts again around each candidate. If None, the members do.
        vessel_network: Segments arteries, veins and the collecting system.
    """

    format_version: Literal[4] = 4
    name: str
    members: Annotated[tuple[Member, ...], Field(min_length=1)]
    locate: bool = True
    slice_step_mm: SpacingMm = 2.5
    mirror: bool = True
    mirror_from_probability: Fraction = 0
    vote: Literal["mean", "half"] = "mean"
    thresholds: VoxelThresholds = VoxelThresholds()
    kidneys: KidneyThresholds = KidneyThresholds()
    cleanup: tuple[CleanupStep, ...] = ()
    candidates: Annotated[CandidateThresholds | None, Field(alias="judging")] = None
    refinement: Annotated[RefinementSettings, Field(alias="outlining")] = RefinementSettings()
    clicks: Annotated[ClickThresholds, Field(alias="clicking")] = ClickThresholds()
    locator: Member | None = None
    refinement_network: Annotated[Member | None, Field(alias="outliner")] = None
    vessel_network: Member | None = None

    @property
    def all_members(self) -> tuple[Member, ...]:
        """The ensemble's members, and then the optional networks."""
        optional_members = (self.locator, self.refinement_network, self.vessel_network)
        return (*self.members, *filter(None, optional_members))

    @property
    def takes_clicks(self) -> bool:
        return all(member.click_channel_count for member in self.members)


def write_manifest(manifest: Manifest, model_directory: Path) -> None:
    with write_atomically(model_directory / MANIFEST_FILE_NAME) as temporary_path:
        temporary_path.write_text(manifest.model_dump_json(indent=2) + "\n", "utf-8")


def read_manifest(model_directory: Path) -> Manifest:
    """Read the manifest, migrating an earlier format.

    Raises:
        ModelError: If it is missing or invalid. The message names the key.
    """
    try:
        return Manifest.model_validate(migrate_manifest(read_raw_manifest(model_directory)))
    except ValidationError as error:
        first_error = error.errors()[0]
        cause = f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}"
        raise ModelError(model_directory / MANIFEST_FILE_NAME, cause) from error


def read_raw_manifest(model_directory: Path) -> dict[str, Any]:
    """Return the manifest's JSON as it was written."""
    path = model_directory / MANIFEST_FILE_NAME
    try:
        return TypeAdapter(dict[str, Any]).validate_json(path.read_bytes())
    except OSError as error:
        cause = f"not a model directory: cannot read {MANIFEST_FILE_NAME}"
        raise ModelError(model_directory, cause) from error
    except ValidationError as error:
        raise ModelError(path, error.errors()[0]["msg"]) from error
