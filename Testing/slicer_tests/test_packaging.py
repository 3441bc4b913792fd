"""The CMake installation and the zip archive contain the complete, runnable extension."""

import ast
import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import cmake
import pytest

ROOT = Path(__file__).resolve().parents[2]
SCRIPTED_MODULES_PATH = "KidneyTumorSeg/lib/Slicer-5.12/qt-scripted-modules"
# A fake of Slicer's build tree. Its macro takes the same arguments, and installs the same files.
SLICER_CONFIG = """
foreach(name USE_FILE EXTENSION_GENERATE_CONFIG EXTENSION_CPACK)
  set(Slicer_${name} ${CMAKE_CURRENT_LIST_DIR}/empty.cmake)
endforeach()
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  add_custom_target(Compile${MY_NAME})
  foreach(file ${MY_SCRIPTS} ${MY_RESOURCES})
    get_filename_component(directory ${file} DIRECTORY)
    install(FILES ${file} DESTINATION ./${directory})
  endforeach()
endfunction()
"""


def list_relative_files(directory):
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {path.as_posix() for path in paths if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def install_directory(tmp_path_factory):
    work_directory = tmp_path_factory.mktemp("cmake")
    (work_directory / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (work_directory / "empty.cmake").touch()
    program, target = Path(cmake.CMAKE_BIN_DIR, "cmake"), work_directory / "Zoë's modules"
    subprocess.run(
        [program, "-S", ROOT, "-B", work_directory / "build", f"-DSlicer_DIR={work_directory}"],
        check=True,
    )
    subprocess.run([program, "--install", work_directory / "build", "--prefix", target], check=True)
    return target


def test_cmake_installs_every_file(install_directory):
    expected = list_relative_files(ROOT / "KidneyTumorSeg") - {"CMakeLists.txt"}
    for directory in ("KidneyTumorSegLib", "Resources"):
        expected |= {f"{directory}/{name}" for name in list_relative_files(ROOT / directory)}
    assert list_relative_files(install_directory) == {
        name for name in expected if "/Screenshots/" not in name
    }


def test_extension_zip_matches_cmake_install(install_directory, tmp_path):
    tool = ROOT / "tools" / "make_extension_zip.py"
    subprocess.run([sys.executable, tool, "--output", tmp_path], check=True)
    with ZipFile(tmp_path / "KidneyTumorSeg-Slicer-5.12.zip") as archive:
        archive.extractall(tmp_path / "unpacked")
    (top_directory,) = (tmp_path / "unpacked").iterdir()
    assert list_relative_files(top_directory.parent / SCRIPTED_MODULES_PATH) == list_relative_files(
        install_directory
    )
    lines = (top_directory / "share/Slicer-5.12/KidneyTumorSeg.s4ext").read_text().splitlines()
    assert {"category Segmentation", "depends NA"} <= set(lines)


def test_installed_extension_needs_only_slicer_packages(install_directory, tmp_path):
    temporary = tmp_path / "Zoë's 腎臓 temp"
    temporary.mkdir()
    command = [
        sys.executable,
        "-I",
        Path(__file__).with_name("check_installed_extension.py"),
        install_directory,
    ]
    variables = os.environ | {"TMPDIR": str(temporary)}
    result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert not list(temporary.glob("KidneyTumorSeg*"))


def test_drag_and_drop_finder_detects_one_module():
    """Applies the rules of Slicer's finder, which reads the file in the locale's encoding."""
    (entry,) = (ROOT / "KidneyTumorSeg").glob("*.py")
    assert not (ROOT / "__init__.py").exists()
    classes = [
        node for node in ast.parse(entry.read_text("ascii")).body if isinstance(node, ast.ClassDef)
    ]
    (module,) = (node for node in classes if node.name == entry.stem)
    assert [base.id for base in module.bases] == ["ScriptedLoadableModule"]
