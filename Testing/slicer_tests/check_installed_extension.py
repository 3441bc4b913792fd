"""Loads the module from `sys.argv[1]` with only Slicer's packages, and runs its self-test."""

import sys
from importlib.machinery import PathFinder
from pathlib import Path

SLICER_PACKAGES = {"numpy", "scipy", "SimpleITK", "pydicom", "vtk", "vtkmodules", "slicer"}
HOST_PACKAGES = {"slicer_core", "PySide6", "shiboken6", "shibokensupport"}


class SlicerPackageImportFilter:
    @staticmethod
    def find_spec(name, path, target=None):
        spec = None if path else PathFinder.find_spec(name)
        if (
            spec
            and "site-packages" in str(spec.origin)
            and name not in SLICER_PACKAGES | HOST_PACKAGES
        ):
            raise ModuleNotFoundError(f"Slicer has no {name}")


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    sys.meta_path.insert(0, SlicerPackageImportFilter)
    sys.path.append(str(Path(__file__).parent))
    import host

    application = host.start_host(directory)
    # The host's own hook would hide the traceback of a failure.
    sys.excepthook = sys.__excepthook__
    assert "scipy" not in sys.modules, "scipy must not be imported during Slicer's start-up"
    assert Path(application.module.resourcePath("Icons/KidneyTumorSeg.png")).is_file()
    assert all(
        Path(sample["thumbnailFileName"]).is_file() for sample in application.samples.values()
    )
    widget = application.openPanel()
    application.module.KidneyTumorSegTest("test_phantom").debug()
    widget.enter()
    application.waitUntilIdle()
    assert widget.panel.check.table.widget.rowCount
    for name, module in sys.modules.items():
        assert not name.startswith("KidneyTumorSeg") or directory in Path(module.__file__).parents
    widget.cleanup()
