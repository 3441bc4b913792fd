"""The requests that Slicer sends to the worker, and their responses. Importable inside Slicer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from ..case.case import Case
from ..case.record import CaseRecord, MergeBase, SegmentationAnnotations, TumorReviewFlag
from ..growth.records import Comparison
from ..image.volume import Volume
from ..measurement.records import Measurements, Point
from ..networks.device import DeviceChoice
from .serialization import SerializedVolume


class Request[ResponseT]:
    """Base class of all requests. The type argument is the type of the response."""

    @classmethod
    def get_response_type(cls) -> type[ResponseT]:
        return get_args(vars(cls)["__orig_bases__"][0])[0]


def get_request_type(name: str) -> type[Request[Any]]:
    """Returns the request class `name`. Requests are never stored, so their names may change."""
    return {subclass.__name__: subclass for subclass in Request.__subclasses__()}[name]


@dataclass(frozen=True)
class ModelChoice:
    """The model's name or directory, and the device that runs it."""

    model: str
    device: DeviceChoice


@dataclass(frozen=True)
class CtPayload:
    """A CT. If `volume` is None, the worker uses the last CT that it received."""

    volume: Volume | None


@dataclass(frozen=True)
class CasePayload:
    """The stored fields of a `Case`, without its CT."""

    mask: Volume
    record: CaseRecord
    other_segments: Mapping[str, Volume]
    merge_base: MergeBase | None
    lumens: Mapping[str, Volume] = field(default_factory=dict)

    @classmethod
    def from_case(cls, case: Case) -> "CasePayload":
        return cls(case.mask, case.record, case.other_segments, case.merge_base, case.lumens)

    def to_case(self, ct: Volume | None, phases: tuple[Volume, ...] = ()) -> Case:
        return Case(
            self.mask,
            None,
            ct,
            self.record,
            self.other_segments,
            self.merge_base,
            self.lumens,
            phases,
        )


@dataclass(frozen=True)
class LoadModelRequest(Request[str]):
    """Loads the model. The response describes its device."""

    choice: ModelChoice


@dataclass(frozen=True)
class SegmentRequest(Request[CasePayload]):
    """Segments the kidneys and lesions of `ct`. A `VesselRequest` completes the case."""

    ct: CtPayload
    choice: ModelChoice


@dataclass(frozen=True)
class VesselRequest(Request[CasePayload]):
    """Analyzes `ct` and its other contrast `phases`, and adds their lumens to `case`."""

    ct: CtPayload
    case: CasePayload
    choice: ModelChoice
    phases: tuple[Volume, ...] = ()


@dataclass(frozen=True)
class ClickResponse:
    """The updated label map, the tumor's review flag (None for a negative click), the device."""

    mask: Volume
    review_flag: TumorReviewFlag | None
    device: str


@dataclass(frozen=True)
class ClickRequest(Request[ClickResponse]):
    """Adds or removes tumor near `point_ras_mm`. `annotations` has the earlier clicks."""

    ct: CtPayload
    mask: Volume
    point_ras_mm: Point
    choice: ModelChoice
    is_positive: bool = True
    annotations: SegmentationAnnotations = field(default_factory=SegmentationAnnotations)


@dataclass(frozen=True, eq=False)
class ScoreResponse:
    """The nephrometry scores, and the cropped renal sinus mask that they are based on."""

    scores: Measurements
    sinus: Volume | None


@dataclass(frozen=True)
class ScoreRequest(Request[ScoreResponse]):
    """Computes the nephrometry scores of `mask`."""

    ct: CtPayload | None
    mask: Volume


@dataclass(frozen=True)
class ExportRequest(Request[Path]):
    """Exports `case` and the attachments to a new subdirectory, which is the response."""

    ct: CtPayload | None
    case: CasePayload
    dicom_files: tuple[str, ...]
    kinds: tuple[str, ...]
    attachments_directory: Path
    parent_directory: Path
    name: str
    phases: tuple[Volume, ...] = ()


@dataclass(frozen=True)
class ComparisonRequest(Request[Path]):
    """Exports `comparison` to a new subdirectory. The response is the path of its HTML page."""

    comparison: Comparison
    cases: tuple[CasePayload, ...]
    cts: tuple[Volume | None, ...]
    parent_directory: Path


@dataclass(frozen=True)
class SaveResponse:
    """The case's new merge base, which includes concurrent changes to the user inputs."""

    merge_base: MergeBase
    notices: tuple[str, ...]


@dataclass(frozen=True)
class SaveRequest(Request[SaveResponse]):
    """Saves `case` to the result directory that it was opened from."""

    ct: CtPayload | None
    case: CasePayload
    dicom_files: tuple[str, ...]
    phases: tuple[Volume, ...] = ()


@dataclass(frozen=True)
class SceneScan:
    """A scene volume as a batch input, which the worker reads lazily."""

    name: str
    volume: SerializedVolume


@dataclass(frozen=True)
class BatchRequest(Request[tuple[str, ...]]):
    """Segments `inputs` in order. The response is the notices for the user."""

    inputs: tuple[Path | SceneScan, ...]
    output_directory: Path
    choice: ModelChoice
    clinical_table: Path | None = None


@dataclass(frozen=True)
class OpenResponse:
    """The loaded case and its other `phases`. `ct` is set only if it was read from a path."""

    case: CasePayload
    ct: Volume | None
    notices: tuple[str, ...]
    phases: Mapping[str, Volume]


@dataclass(frozen=True)
class OpenRequest(Request[OpenResponse]):
    """Loads the case in `result_directory`, on the grid of `ct`."""

    result_directory: Path
    ct: Path | CtPayload
