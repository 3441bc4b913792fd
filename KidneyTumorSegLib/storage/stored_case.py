"""The schema of `case.json`."""

from ..case.record import FORMAT_VERSION, CaseRecord
from ..measurement.records import QualityWarning
from ..utils.serialization import stored_dataclass, stored_field


@stored_dataclass
class ChecksumManifest:
    """The state of a result directory at its last save. An empty string means unknown.

    Attributes:
        mask_hash: The hash of the label map.
        grid_hash: The hash of its shape and affine.
        segments_hash: The hash of everything that a mask or mesh export contains.
        measurements_hash: The hash of everything that a report or table contains.
        software: The value of `get_software_version`.
        with_ct: Whether the CT was available.
        file_hashes: The hash of each file's content, by file name.
        user_saved_files: Mask files that another program saved, which may contain more than the
            case does.
        ct_files: The files that were written with the CT. None before format version 3.
        mask_warnings: Warnings about the mask's source file that its label map does not show.
    """

    mask_hash: str = stored_field("mask", default="")
    grid_hash: str = stored_field("grid", default="")
    segments_hash: str = stored_field("outlines", default="")
    measurements_hash: str = stored_field("figures", default="")
    software: str = stored_field("software", default="")
    with_ct: bool = stored_field("with_ct", default=False)
    file_hashes: dict[str, str] = stored_field("files", default_factory=dict)
    user_saved_files: tuple[str, ...] = stored_field("users_files", default=())
    ct_files: tuple[str, ...] | None = stored_field("ct_files", default=None)
    mask_warnings: tuple[QualityWarning, ...] = stored_field("mask_warnings", default=())

    def was_written_with_ct(self, name: str) -> bool:
        """Return whether the CT was available when the file `name` was written."""
        return self.with_ct if self.ct_files is None else name in self.ct_files


@stored_dataclass
class StoredCase:
    """The top-level object of `case.json`."""

    format_version: int = stored_field("format_version", default=FORMAT_VERSION)
    record: CaseRecord = stored_field("record", default_factory=CaseRecord)
    checksums: ChecksumManifest = stored_field("ledger", default_factory=ChecksumManifest)
