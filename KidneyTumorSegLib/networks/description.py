"""A network's architecture, inputs and outputs, as a model's manifest describes them."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from ..image.volume import Array

type Target = Literal["K/T", "KT/T", "vessels"]
type SpacingMm = Annotated[float, Field(ge=0.25, le=20)]
type FilterCount = Annotated[int, Field(ge=8, le=256)]
# Maps a batch `[slice, row, column, channel]` to logits of the same layout.
type PredictFunction = Callable[[Array], Array]

# The first input channels are a slice's previous neighbor, itself, and its next neighbor.
SLICE_CHANNELS = 3
# The others are exp(-distance / decay): two for positive clicks, then one for negative clicks.
CLICK_DECAYS_MM = (10.0, 45.0, 10.0)
# Kidney (K/T) or kidney + tumor (KT/T), tumor and cyst; or artery, vein and ureter.
OUTPUT_CHANNELS = 3
TUMOR_CHANNEL = 1
# The height and width of an input must be a multiple of this.
SIZE_MULTIPLE = 16
# The canonical axes along which a view's slices, rows and columns run.
VIEW_AXES = {"axial": (0, 1, 2), "coronal": (1, 0, 2), "sagittal": (2, 0, 1)}


class ManifestSection(BaseModel):
    """An immutable part of a manifest. An unknown key is an error; an alias is the stored key."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
    )


class Member(ManifestSection):
    """One network of a model.

    Attributes:
        name: The stem of its file names.
        target: What its outputs mean.
        architecture: `resnet_unet_3d` adds slice mixers and negative clicks to `resnet_unet`.
        view: The orientation of its slices.
        spacing_mm: Its in-plane spacing; None keeps the scan's.
        window_hu: The range that is normalized to [0, 1].
        neighbor_mm: For `resnet_unet`, the distance to the neighboring input slices.
        width: For `paper_unet`, the first level's filters.
        decoder_filters: For the ResNet U-Nets, from the coarsest level to the finest.
        matrix: For `paper_unet`, the size to which slices are resized.
    """

    name: Annotated[str, Field(pattern=r"^[\w-]+$")]
    target: Target
    architecture: Literal["resnet_unet", "resnet_unet_3d", "paper_unet"] = "resnet_unet"
    view: Literal["axial", "coronal", "sagittal"] = "axial"
    spacing_mm: SpacingMm | None
    window_hu: tuple[float, float] = (-79, 304)
    neighbor_mm: SpacingMm = 3.5
    width: Annotated[int, Field(ge=1, le=128)] = 32
    decoder_filters: tuple[FilterCount, FilterCount, FilterCount] = (96, 64, 24)
    matrix: Annotated[int, Field(ge=16, le=1024, multiple_of=16)] = 512

    @property
    def mixes_slices(self) -> bool:
        """Whether a batch must be a run of consecutive slices."""
        return self.architecture == "resnet_unet_3d"

    @property
    def click_channel_count(self) -> int:
        if self.target == "vessels" or self.architecture == "paper_unet":
            return 0
        return 3 if self.mixes_slices else 2

    @property
    def input_channel_count(self) -> int:
        return 1 if self.architecture == "paper_unet" else SLICE_CHANNELS + self.click_channel_count

    @property
    def weights_name(self) -> str:
        return f"{self.name}.safetensors"

    @property
    def graph_name(self) -> str:
        return f"{self.name}.onnx"
