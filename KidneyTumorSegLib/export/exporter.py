"""Dispatch from an export kind to its writer. `measurements.json` is written by `storage`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..case.case import Case
from ..io.nifti import write_nifti
from ..utils.errors import InputError
from .ct_pair import write_ct_pair
from .kinds import ANATOMY_FILE_NAME, EXPORT_FILE_NAMES, PREVIEW_FILE_NAME
from .measurements_csv import write_measurements_csv

if TYPE_CHECKING:
    from ..rendering.scene_mesh import SceneMesh
    from .report.document import Report


@dataclass(frozen=True, eq=False)
class CaseExporter:
    """Writes the exports of one case, and caches the meshes and the report that several share.

    Attributes:
        case: The case to export.
        output_directory: An existing directory.
        dicom_seg_path: The DICOM SEG that the SR references. It must exist when the SR is written.
    """

    case: Case
    output_directory: Path
    dicom_seg_path: Path

    def write(self, kind: str) -> None:
        """Write the files of one export kind.

        Writers are imported on demand, so a slow or broken dependency affects only its own kinds.
        After an exception, partial files may remain, and other kinds can still be written.

        Args:
            kind: One of `EXPORT_KINDS` except "json", or "preview" or "anatomy".

        Raises:
            InputError: If the case lacks what this kind needs, or the kind has no writer here.
        """
        case, directory = self.case, self.output_directory
        path = directory / EXPORT_FILE_NAMES.get(kind, "")
        match kind:
            case "nifti":
                write_nifti(case.mask, path)
            case "csv":
                write_measurements_csv(case.measurements, path)
            case "ct":
                write_ct_pair(case, directory)
            case "preview":
                from .preview import write_preview

                write_preview(case, directory / PREVIEW_FILE_NAME)
            case "anatomy":
                from .anatomy_nrrd import write_anatomy_nrrd

                write_anatomy_nrrd(case, directory / ANATOMY_FILE_NAME)
            case "stl":
                from .stl import write_stl_files

                write_stl_files(case, directory)
            case "seg.nrrd":
                from .seg_nrrd_writer import write_seg_nrrd

                write_seg_nrrd(case, path)
            case "model":
                from .model_page import write_model

                write_model(case, self._scene_meshes, directory)
            case "report":
                from .templating import render_template

                page = render_template("report.html", report=self._report)
                path.write_text(page, encoding="utf-8")
                path.with_suffix(".pdf").write_bytes(self._report_pdf)
            case "dicom-seg":
                from .dicom.seg_writer import write_dicom_seg

                write_dicom_seg(case, path)
            case "dicom-sr":
                from .dicom.sr_writer import write_dicom_sr

                write_dicom_sr(case, self.dicom_seg_path, path)
            case "dicom-pdf":
                from .dicom.pdf_writer import write_dicom_pdf

                write_dicom_pdf(case, lambda: self._report_pdf, path)
            case "slicer":
                raise InputError(kind, "only Slicer can write this export")
            case _:
                raise InputError(kind, "this export kind has no writer")

    @cached_property
    def _scene_meshes(self) -> "list[SceneMesh]":
        from ..rendering.scene_meshes import build_scene_meshes

        return build_scene_meshes(self.case)

    @cached_property
    def _report(self) -> "Report":
        from .report.content import build_report

        return build_report(self.case, self._scene_meshes)

    @cached_property
    def _report_pdf(self) -> bytes:
        from .report.pdf import render_report_pdf

        return render_report_pdf(self._report)
