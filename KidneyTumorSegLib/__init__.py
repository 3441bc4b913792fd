"""Kidneys and kidney tumors from CT. Research software, not a medical device.

result = segment("ct.nii.gz")
result.save("out")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .batch.given_entries import GivenEntries
    from .batch.segment_scans import segment_batch
    from .case.case import Case
    from .case.plan import plan
    from .cohort.clinical_table import read_clinical
    from .cohort.export_case import export_all
    from .growth.compare import compare
    from .image.volume import Volume
    from .io.readers import read_mask, read_scan
    from .measurement.measure import measure
    from .measurement.resection_records import CuttingPlane
    from .pipeline import segment
    from .planning.margin import resection
    from .planning.nephrometry.landmarks import sinus_mask
    from .planning.nephrometry.scores import overrule
    from .segmentation.interactive import add_tumor
    from .storage.result_directory import open_case
    from .utils.errors import InputError, KidneyTumorSegError

__version__ = "0.5.0"
NOTICE = (
    "Research software, not a medical device. Check every segmentation and size against the CT."
)

__all__ = [
    "Case",
    "CuttingPlane",
    "GivenEntries",
    "InputError",
    "KidneyTumorSegError",
    "Volume",
    "add_tumor",
    "compare",
    "export_all",
    "measure",
    "open_case",
    "overrule",
    "plan",
    "read_clinical",
    "read_mask",
    "read_scan",
    "resection",
    "segment",
    "segment_batch",
    "sinus_mask",
]

# Imported lazily: Slicer imports this package, but lacks most dependencies of segmentation.
_MODULES_BY_NAME = {
    "Case": ".case.case",
    "CuttingPlane": ".measurement.resection_records",
    "GivenEntries": ".batch.given_entries",
    "InputError": ".utils.errors",
    "KidneyTumorSegError": ".utils.errors",
    "Volume": ".image.volume",
    "add_tumor": ".segmentation.interactive",
    "compare": ".growth.compare",
    "export_all": ".cohort.export_case",
    "measure": ".measurement.measure",
    "open_case": ".storage.result_directory",
    "overrule": ".planning.nephrometry.scores",
    "plan": ".case.plan",
    "read_clinical": ".cohort.clinical_table",
    "read_mask": ".io.readers",
    "read_scan": ".io.readers",
    "resection": ".planning.margin",
    "segment": ".pipeline",
    "segment_batch": ".batch.segment_scans",
    "sinus_mask": ".planning.nephrometry.landmarks",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES_BY_NAME[name], __name__), name)
