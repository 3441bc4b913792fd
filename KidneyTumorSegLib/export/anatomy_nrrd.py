"""`anatomy.seg.nrrd`: vessels, collecting system and arterial territories."""

from pathlib import Path

from ..case.case import Case
from ..terminology.lumens import (
    LUMEN_COLORS,
    TERRITORY,
    format_lumen_terminology,
    get_territory_color,
)
from ..utils.errors import InputError
from .seg_nrrd_writer import SegNrrdWriter


def write_anatomy_nrrd(case: Case, path: Path) -> None:
    """Write the case's lumens and territories to `path` as a Slicer segmentation.

    Raises:
        InputError: If the case has no lumen.
    """
    if not case.lumens:
        raise InputError(path.name, "the case has no vessels or collecting system")
    writer = SegNrrdWriter(case.ct or case.mask)
    for name, mask in case.lumens.items():
        writer.add_segment(name, LUMEN_COLORS[name], mask, format_lumen_terminology(name))
    terminology = format_lumen_terminology(TERRITORY)
    for index, (name, mask) in enumerate(case.territory_segments.items()):
        writer.add_segment(name, get_territory_color(index), mask, terminology)
    writer.write_file(path)
