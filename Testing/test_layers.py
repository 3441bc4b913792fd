"""The import order of docs/architecture.md, checked on the syntax trees of the source."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LIBRARY, PANEL = "KidneyTumorSegLib", "KidneyTumorSegPanel"
# A package or top-level module may import only from itself and from those listed before it.
LAYERS = {
    LIBRARY: [
        "utils",
        "image",
        "terminology",
        "contrast",
        "io",
        "networks",
        "models",
        "inference",
        "postprocessing",
        "measurement",
        "planning",
        "segmentation",
        "vessels",
        "multiphase",
        "case",
        "formatting",
        "rendering",
        "export",
        "storage",
        "cohort",
        "growth",
        "pipeline",
        "batch",
        "datasets",
        "training",
        "evaluation",
        "demo",
        "cli",
        "worker",
        "__main__",
    ],
    PANEL: [
        "NodeTypes",
        "jobs",
        "installation",
        "scene",
        "worker",
        "tasks",
        "views",
        "api",
        "Logic",
        "session",
        "widgets",
    ],
}


def parse_modules(parent_directory, package):
    """Return the syntax trees by module name, without the top-level `__init__`."""
    return {
        ".".join(path.relative_to(parent_directory).with_suffix("").parts): ast.parse(
            path.read_text("utf-8")
        )
        for path in (parent_directory / package).rglob("*.py")
        if path != parent_directory / package / "__init__.py"
    }


TREES = parse_modules(ROOT, LIBRARY) | parse_modules(ROOT / "KidneyTumorSeg", PANEL)


def iter_imported_names(module):
    """Yield the absolute name of every import, including lazy and type-checking imports."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)


IMPORTED_NAMES = {module: set(iter_imported_names(module)) for module in TREES}
DEPENDENCIES = {module: names & TREES.keys() for module, names in IMPORTED_NAMES.items()}


def get_layer_index(module):
    package, layer, *_ = module.split(".")
    return LAYERS[package].index(layer)


def test_modules_have_no_import_cycle():
    assert len(list(TopologicalSorter(DEPENDENCIES).static_order())) == len(TREES) > 100


def test_every_module_belongs_to_a_layer():
    layers = {tuple(module.split(".")[:2]) for module in TREES}
    assert [(package, layer) for package, layer in layers if layer not in LAYERS[package]] == []


@pytest.mark.parametrize("package", LAYERS)
def test_modules_do_not_import_from_later_layers(package):
    imports = [
        (module, dependency)
        for module, dependencies in DEPENDENCIES.items()
        for dependency in dependencies
        if module.startswith(package) and dependency.startswith(package)
    ]
    assert imports
    assert [pair for pair in imports if get_layer_index(pair[1]) > get_layer_index(pair[0])] == []


def test_library_does_not_import_slicer_packages():
    forbidden = {PANEL, "slicer", "qt", "ctk", "vtk"}
    violations = [
        (module, name)
        for module, names in IMPORTED_NAMES.items()
        for name in names
        if module.startswith(LIBRARY) and name.split(".")[0] in forbidden
    ]
    assert violations == []


def test_public_class_names_are_unique():
    nodes = (node for tree in TREES.values() for node in tree.body)
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1 and name[0] != "_"] == []
