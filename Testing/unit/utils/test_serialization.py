"""Serialization of dataclasses, and the explicit keys of every stored field."""

import ast
import json
import re
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Literal, get_args, get_type_hints

import pytest

from KidneyTumorSegLib.case.record import MergeBase
from KidneyTumorSegLib.growth.records import Comparison
from KidneyTumorSegLib.measurement.records import Measurements
from KidneyTumorSegLib.storage.case_file import StoredCase
from KidneyTumorSegLib.utils.serialization import (
    JSON_KEY,
    DeserializationError,
    from_json_value,
    resolve_alias,
    stored_dataclass,
    stored_field,
    to_json_value,
)

type Laterality = Literal["left", "right"]
type Coordinates = tuple[float, ...]
type OptionalCoordinates = Coordinates | None


@stored_dataclass
class Landmark:
    laterality: Laterality = stored_field("side")
    position_mm: OptionalCoordinates = stored_field("point", default=None)
    score_range: tuple[int, int] = stored_field("range", default=(0, 0))
    value: int | str = stored_field("value", default=0)


@stored_dataclass
class Annotation:
    landmarks: tuple[Landmark, ...] = stored_field("marks", default=())
    paths: dict[str, Path] = stored_field("files", default_factory=dict)


def find_dataclasses(annotation):
    annotation = resolve_alias(annotation)
    if is_dataclass(annotation):
        yield annotation
        children = get_type_hints(annotation).values()
    else:
        children = get_args(annotation)
    for child in children:
        yield from find_dataclasses(child)


def test_fields_are_serialized_under_their_keys():
    annotation = Annotation((Landmark("left", (1.0, 2.0)),), {"ct": Path("ct.nii")})
    document = {
        "marks": [{"side": "left", "point": [1.0, 2.0], "range": [0, 0], "value": 0}],
        "files": {"ct": "ct.nii"},
    }
    assert to_json_value(annotation) == document
    assert from_json_value(Annotation, json.loads(json.dumps(document))) == annotation


def test_absent_keys_take_their_defaults():
    assert from_json_value(Landmark, {"side": "right", "point": None}) == Landmark("right")


@pytest.mark.parametrize(
    ("landmark", "message"),
    [
        ({"side": "left", "point": [1, "2"]}, "marks[0].point[1]: expected float, got str"),
        ({"side": "up"}, "marks[0].side: expected 'left' or 'right', got 'up'"),
        ({"side": "left", "range": [1]}, "marks[0].range: expected 2 items, got 1"),
        ({"side": "left", "value": None}, "marks[0].value: expected int or str, got None"),
        ({}, "marks[0].side: expected 'left' or 'right', but the key is absent"),
        (3, "marks[0]: expected Landmark, got int"),
    ],
)
def test_deserialization_error_names_path_and_types(landmark, message):
    with pytest.raises(DeserializationError, match=re.escape(f"Cannot deserialize {message}")):
        from_json_value(Annotation, {"marks": [landmark]})


def test_stored_dataclass_rejects_field_without_key():
    with pytest.raises(TypeError, match=r"Inputs\.margin_mm must be declared with stored_field"):

        @stored_dataclass
        class Inputs:
            margin_mm: float = 0.0


def test_stored_dataclass_rejects_duplicate_keys():
    with pytest.raises(TypeError, match="same JSON key"):

        @stored_dataclass
        class Inputs:
            margin_mm: float = stored_field("margin")
            margin_cm: float = stored_field("margin")


@pytest.mark.parametrize("root", [StoredCase, MergeBase, Measurements, Comparison])
def test_every_stored_field_has_explicit_key(root):
    fields_without_key = {
        f"{cls.__name__}.{field.name}"
        for cls in find_dataclasses(root)
        for field in fields(cls)
        if JSON_KEY not in field.metadata
    }
    assert not fields_without_key


def test_every_dataclass_deserialized_from_scene_has_explicit_keys():
    """Parses the source, because these modules can be imported only inside Slicer."""
    root = next(path for path in Path(__file__).parents if (path / "pyproject.toml").exists())
    paths = (root / "KidneyTumorSeg").glob("*/scene/*.py")
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_bytes()))]
    deserialized = {
        ast.unparse(node.args[0])
        for node in nodes
        if isinstance(node, ast.Call) and ast.unparse(node.func) == from_json_value.__name__
    }
    decorators = {
        tuple(map(ast.unparse, node.decorator_list))
        for node in nodes
        if isinstance(node, ast.ClassDef) and node.name in deserialized
    }
    assert decorators == {(stored_dataclass.__name__,)}
