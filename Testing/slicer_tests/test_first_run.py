"""Installation of the worker's environment on first use. Needs access to the package index."""

import os
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import distributions, version
from pathlib import Path
from pkgutil import walk_packages
from unittest.mock import Mock
from zipfile import ZipFile, ZipInfo

import pytest
import slicer
import uv
from packaging.requirements import Requirement
from packaging.version import Version
from PySide6.QtCore import QSettings

from KidneyTumorSegLib import export
from KidneyTumorSegLib.export.kinds import DEFAULT_KINDS
from KidneyTumorSegLib.models.manifest import BUNDLED_MODEL_DIRECTORY
from KidneyTumorSegLib.utils.errors import KidneyTumorSegError
from KidneyTumorSegLib.worker.messages import ModelChoice

from .scene_helpers import click_button, get_panel_message


@pytest.fixture
def environment_module(host, monkeypatch, tmp_path):
    """Simulates a new computer. uv gets the worker's interpreter instead of downloading one."""
    from KidneyTumorSegPanel.installation import Environment, Profiles

    launcher = tmp_path / "PythonSlicer"
    launcher.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("UV_PYTHON", os.path.realpath(os.environ["KIDNEY_TUMOR_SEG_PYTHON"]))
    cache = subprocess.check_output([uv.find_uv_bin(), "cache", "dir"], text=True)
    monkeypatch.setenv("UV_CACHE_DIR", cache.strip())
    monkeypatch.delenv("KIDNEY_TUMOR_SEG_PYTHON")
    monkeypatch.setattr(
        Environment, "getLocalProfiles", lambda: Profiles.getProfiles("linux", False, False)
    )
    monkeypatch.setattr(host, "confirmationPrompts", [])
    monkeypatch.setattr(host, "acceptsDialogs", True)
    QSettings().setValue(Environment.INSTALL_DIRECTORY_SETTING, str(tmp_path / "Zoë's 腎臓 data"))
    yield Environment
    host.widget.logic.runner.stop()
    host.widget.logic.runner.gpuInstallLabel = ""
    QSettings().remove(Environment.CONSENT_SETTING)
    QSettings().remove(Environment.PYTHON_SETTING)


@pytest.fixture
def local_index(environment_module, monkeypatch, tmp_path):
    """Points pip at a local index with uv and empty packages, and requires only those."""
    from KidneyTumorSegPanel.installation import Profiles

    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_INDEX", "UV_DEF"))]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("UV_CACHE_DIR")
    index, package_version = tmp_path / "local_index", version("uv")
    program = f'#!/bin/sh\nexec "{uv.find_uv_bin()}" "$@"\n'
    write_wheel(index, "uv", package_version, {f"uv-{package_version}.data/scripts/uv": program})
    modules = ("onnxruntime.py", "nibabel.py", "SimpleITK.py")
    write_wheel(index, "light", "1", dict.fromkeys(modules, ""))
    write_wheel(index, "tensorflow", "1", {"keras.py": ""})
    (tmp_path / "pip.conf").write_text(
        f"[global]\nindex-url = {(tmp_path / 'elsewhere').as_uri()}\n"
        f"find-links = {tmp_path / 'missing'}\nextra-index-url = {(tmp_path / 'gone').as_uri()}\n"
        f"[install]\nindex-url = {index.as_uri()}\n"
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    (tmp_path / "requirements.txt").write_text(
        f"tensorflow\n{Profiles.MINIMAL_SECTION_HEADING}\nlight\n"
    )
    monkeypatch.setattr(Profiles, "REQUIREMENTS_FILE", tmp_path / "requirements.txt")
    return index


@pytest.fixture
def nvidia_gpu(environment_module, monkeypatch):
    from KidneyTumorSegPanel.installation.Profiles import getProfiles

    monkeypatch.setattr(
        environment_module, "getLocalProfiles", lambda: getProfiles("linux", False, True)
    )


def start_job(logic, model="bundled", device="auto"):
    """Starts an empty job that requires the environment for `model` and `device`."""
    return logic.runner.startJob(lambda report, worker: iter(()), choice=ModelChoice(model, device))


def can_import(environment, module):
    return subprocess.run([environment.python, "-I", "-c", f"import {module}"]).returncode == 0


def test_first_segmentation_installs_minimal_environment(
    host, environment_module, panel, ct, monkeypatch, tmp_path
):
    def list_installed_packages():
        return sorted((package.name, package.version) for package in distributions())

    before, runner, directory = (
        list_installed_packages(),
        panel.logic.runner,
        environment_module.WorkerEnvironment().directory,
    )
    panel.study.ctSelector.setCurrentNode(ct)
    host.waitUntilIdle()
    assert "download of 240 MB" in panel.study.ui.status.plainText and not runner.gpuInstallLabel

    host.acceptsDialogs = False
    click_button(panel.study.ui.segmentButton)
    host.acceptsDialogs = True
    assert "240 MB" in host.confirmationPrompts[0] and not runner.isBusy and not directory.exists()

    with monkeypatch.context() as offline:
        offline.setenv("PIP_NO_INDEX", "1")
        offline.setenv("PIP_CONFIG_FILE", os.devnull)
        offline.delenv("PIP_FIND_LINKS", raising=False)
        click_button(panel.study.ui.segmentButton)
        host.waitUntilIdle()
    assert "installation failed" in get_panel_message(panel) and "uv" in get_panel_message(panel)

    click_button(panel.study.ui.segmentButton)
    host.waitUntilIdle()
    assert not get_panel_message(panel) and len(host.confirmationPrompts) == 2
    assert directory in runner.worker.python.parents and list_installed_packages() == before
    assert not any(
        can_import(environment_module.WorkerEnvironment(), name)
        for name in ("keras", "h5py", "onnx")
    )

    node = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSegmentationNode")
    assert [kidney.side for kidney in panel.logic.measure(node).kidneys] == ["left", "right"]
    assert panel.logic.plan(node).tumors[0].renal_points
    # The minimal environment must have the dependencies of every export format.
    panel.logic.export(node, tmp_path / "out", kinds=DEFAULT_KINDS)
    module_names = [module.name for module in walk_packages(export.__path__, f"{export.__name__}.")]
    check = [runner.worker.python, "-c", f"import {', '.join(module_names)}"]
    subprocess.run(check, cwd=Path(export.__file__).parents[2], check=True)


def test_gpu_upgrade_keeps_minimal_environment_until_complete(
    host, environment_module, local_index, nvidia_gpu, logic, monkeypatch
):
    from KidneyTumorSegPanel.installation import Installer

    start_job(logic).wait()
    minimal = environment_module.WorkerEnvironment()
    assert (
        minimal.isReady
        and not can_import(minimal, "keras")
        and "4.4 GB" in logic.runner.gpuInstallLabel
    )

    job = logic.startSetUp(larger=True)
    host.waitUntil(lambda: job.stage.startswith("Downloading packages") or job.done)
    job.cancel()
    assert "4.4 GB" in host.confirmationPrompts[1]
    start_job(logic).wait()
    assert logic.runner.worker.python == minimal.python and len(host.confirmationPrompts) == 2

    with monkeypatch.context() as locked:
        # As on Windows, while another Slicer's worker runs from the old environment.
        locked.setattr(Installer, "shutil", Mock(which=shutil.which))
        start_job(logic, device="gpu").wait()
    full = environment_module.WorkerEnvironment()
    assert minimal.python.exists() and logic.runner.worker.python == full.python != minimal.python
    assert (
        can_import(full, "keras")
        and not logic.runner.gpuInstallLabel
        and len(host.confirmationPrompts) == 3
    )


def test_model_without_onnx_graphs_requires_full_profile(host, environment_module, logic, tmp_path):
    host.acceptsDialogs = False
    for name in ("first.safetensors", "first.onnx", "second.safetensors"):
        (tmp_path / name).touch()
    for model, size in (
        ("paper", "900 MB"),
        (tmp_path, "900 MB"),
        (BUNDLED_MODEL_DIRECTORY, "240 MB"),
    ):
        with pytest.raises(KidneyTumorSegError, match="Nothing was downloaded"):
            start_job(logic, str(model))
        assert size in host.confirmationPrompts.pop()


@pytest.mark.parametrize("accepted_profile", ["cpu", "cuda"])
def test_outdated_environment_is_reinstalled(
    host, environment_module, local_index, logic, request, accepted_profile
):
    """The layout is version 1's. Only a GPU user gets the full profile; neither is prompted."""
    if accepted_profile == "cuda":
        request.getfixturevalue("nvidia_gpu")
    directory = environment_module.WorkerEnvironment().directory
    (directory / "venv" / "bin").mkdir(parents=True)
    (directory / "venv" / "bin" / "python").touch()
    (old := directory / "venv" / "old.py").touch()
    (directory / "complete.txt").write_text("0" * 64)
    QSettings().setValue(environment_module.CONSENT_SETTING, accepted_profile)
    start_job(logic).wait()
    environment = environment_module.WorkerEnvironment()
    assert environment.isReady and not old.exists() and not host.confirmationPrompts
    assert can_import(environment, "keras") == (accepted_profile == "cuda")

    with (local_index.parent / "requirements.txt").open("a") as requirements:
        requirements.write("newer\n")
    assert not environment_module.WorkerEnvironment().isReady


def test_pinned_uv_honors_environment_variables(host):
    from KidneyTumorSegPanel.installation.Installer import UV_REQUIREMENT, UV_VARIABLES

    assert version("uv") in Requirement(UV_REQUIREMENT).specifier
    minor = Version(version("uv")).minor
    assert not list(
        Requirement(UV_REQUIREMENT).specifier.filter([f"0.{minor - 1}.99", f"0.{minor + 1}"])
    )
    variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    command = [uv.find_uv_bin(), "venv", "--no-config", "--show-settings"]
    settings = subprocess.check_output(command, env=variables | UV_VARIABLES, text=True)
    assert "stores: System" in settings and "read_timeout: 300s" in settings


def write_wheel(index, name, package_version, files):
    wheel = index / name / f"{name}-{package_version}-py3-none-any.whl"
    wheel.parent.mkdir(parents=True)
    (wheel.parent / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    metadata = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {package_version}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    files = files | {
        f"{name}-{package_version}.dist-info/{file}": text for file, text in metadata.items()
    }
    with ZipFile(wheel, "w") as archive:
        for path, text in files.items():
            entry = ZipInfo(path)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, text)


@pytest.mark.parametrize(
    "output, advice",
    [
        ("ImportError: Could not find the DLL(s) 'msvcp140.dll or msvcp140_1.dll'.", "Visual C++"),
        ("ImportError: DLL load failed while importing _pywrap_tensorflow", "Visual C++"),
        ("Der Dateiname oder die Erweiterung ist zu lang. (os error 206)", "too long"),
        (f"failed to create `C:\\{'a' * 260}`: cannot find the path (os error 3)", "too long"),
        ("No space left on device (os error 28)", "disk is full"),
        ("invalid peer certificate: UnknownIssuer", "not trusted"),
        ("error sending request: Connection reset", "Check the network"),
    ],
    ids=range(7),
)
def test_installation_failure_message_names_the_cause(host, output, advice):
    from KidneyTumorSegPanel.installation.FailureMessages import formatInstallationFailure

    first, *quoted_lines = formatInstallationFailure(
        "A step", [output], usesNetwork=True
    ).splitlines()
    assert (
        advice in first
        and ("network" in first) == ("network" in advice)
        and quoted_lines == [output]
    )
    assert "network" not in formatInstallationFailure("The check", [output], usesNetwork=False)


def test_existing_environment_is_validated_without_download(
    host, environment_module, panel, ct, tmp_path
):
    def select_environment(directory):
        host.selectedDirectory = directory
        click_button(panel.settings.pythonField.browseButton)
        warm_up_job = panel.logic.runner.warmUpJob
        host.waitUntil(lambda: warm_up_job is None or warm_up_job.done)
        return panel.study.ui.status.plainText

    assert "has no Python" in select_environment(tmp_path)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    assert "lacks a package" in select_environment(tmp_path / "bare")
    assert select_environment(Path(sys.prefix)).startswith("Device: ")
    assert not host.confirmationPrompts


@pytest.mark.parametrize(
    "system, is_apple_silicon, has_nvidia_gpu, platform, python_version, expected",
    [
        ("win32", False, False, "x86_64-pc-windows-msvc", "3.14", "tensorflow=="),
        ("win32", False, True, "x86_64-pc-windows-msvc", "3.14", "torch=="),
        ("darwin", True, False, "aarch64-apple-darwin", "3.14", "tensorflow=="),
        ("darwin", False, False, "x86_64-apple-darwin", "3.12", "tensorflow==2.16.2"),
        ("linux", False, True, "x86_64-manylinux_2_31", "3.14", "nvidia-cudnn"),
    ],
)
def test_requirements_resolve_from_wheels(
    host, system, is_apple_silicon, has_nvidia_gpu, platform, python_version, expected
):
    from KidneyTumorSegPanel.installation.Installer import UV_VARIABLES, WHEELS_ONLY_OPTION
    from KidneyTumorSegPanel.installation.Profiles import OVERRIDES_FILE, getProfiles

    _, profile = getProfiles(system, is_apple_silicon, has_nvidia_gpu)
    assert python_version in profile.python
    # This omits the option that selects torch's own index on a real GPU.
    requirements = "\n".join(name for name in profile.packages if not name.startswith("-"))
    command = [uv.find_uv_bin(), "pip", "compile", "-", "--no-config", WHEELS_ONLY_OPTION]
    command += ["--python", sys.executable, "--overrides", OVERRIDES_FILE.as_uri()]
    command += ["--python-version", python_version, "--python-platform", platform]
    # Slicer 5.12 requires macOS 14, as do ONNX Runtime's wheels for Python 3.14.
    variables = os.environ | UV_VARIABLES | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    result = subprocess.run(
        command, input=requirements, env=variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert expected in result.stdout and "onnxruntime==" in result.stdout


def test_worker_configuration_matches_project(host):
    from KidneyTumorSegPanel import ROOT
    from KidneyTumorSegPanel.installation.Profiles import OVERRIDES_FILE, WORKER_PYTHON_VERSION

    assert (ROOT / ".python-version").read_text().strip() == WORKER_PYTHON_VERSION
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    lines = [line for line in OVERRIDES_FILE.read_text().splitlines() if line[:1].isalpha()]
    project_overrides = project["tool"]["uv"]["override-dependencies"]
    assert list(map(Requirement, lines)) == list(map(Requirement, project_overrides))
