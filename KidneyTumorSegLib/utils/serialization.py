"""Serialization of typed dataclasses to JSON values. Slicer does not ship pydantic.

A dataclass that is written to a file or a scene is a `stored_dataclass`: each field declares its
JSON key with `stored_field`, so renaming the attribute leaves the file format unchanged. Any other
dataclass, such as a worker message, is serialized under its attribute names.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import MISSING, Field, dataclass, field, fields, is_dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    Any,
    Literal,
    TypeAliasType,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

# Maps a class to the function that converts its instances in place of the default rules.
type Converters = Mapping[type, Callable[[Any], object]]

NO_CONVERTERS: Converters = {}
JSON_KEY = "json_key"


class DeserializationError(TypeError):
    """A JSON value does not match the type that is declared for it."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"Cannot deserialize {path or 'the document'}: {problem}")


def stored_field(
    key: str, *, default: Any = MISSING, default_factory: Any = MISSING, kw_only: bool = False
) -> Any:
    """Declare a dataclass field that is serialized under `key`.

    Args:
        key: The JSON key. It is part of the file format, and must never change.
        default: As for `dataclasses.field`. It also applies when the key is absent.
        default_factory: As for `dataclasses.field`.
        kw_only: As for `dataclasses.field`.

    Returns:
        The field specifier.
    """
    options = {"default": default, "default_factory": default_factory, "kw_only": kw_only}
    return field(**options, metadata={JSON_KEY: key})


@dataclass_transform(frozen_default=True, field_specifiers=(stored_field,))
def stored_dataclass[T](cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass whose fields all have explicit, distinct JSON keys.

    Raises:
        TypeError: If a field is not a `stored_field`, or two fields have the same key.
    """
    frozen: Any = dataclass(frozen=True)(cls)
    for attribute in fields(frozen):
        if JSON_KEY not in attribute.metadata:
            raise TypeError(f"{cls.__name__}.{attribute.name} must be declared with stored_field")
    if len(_get_fields_by_key(frozen)) != len(fields(frozen)):
        raise TypeError(f"Two fields of {cls.__name__} have the same JSON key")
    return frozen


def resolve_alias(annotation: Any) -> Any:
    """Return the type that a `type X = ...` alias stands for; any other annotation is unchanged."""
    while isinstance(annotation, TypeAliasType):
        annotation = annotation.__value__
    return annotation


def to_json_value(value: object, converters: Converters = NO_CONVERTERS) -> Any:
    """Serialize a value to the dictionaries, lists, strings and numbers that `json` can write.

    Args:
        value: A dataclass, mapping, tuple, list, path or JSON scalar, nested to any depth.
        converters: Serializers for classes that need their own.

    Returns:
        The JSON value.
    """
    if type(value) in converters:
        return converters[type(value)](value)
    if is_dataclass(value):
        cls: Any = type(value)
        attributes = _get_fields_by_key(cls)
        value = {key: getattr(value, attribute.name) for key, attribute in attributes.items()}
    if isinstance(value, Mapping):
        return {key: to_json_value(item, converters) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_json_value(item, converters) for item in value]
    return str(value) if isinstance(value, Path) else value


def from_json_value[T](cls: type[T], value: object, converters: Converters = NO_CONVERTERS) -> T:
    """Deserialize a JSON value. Unknown keys are ignored, and absent keys take their defaults.

    Args:
        cls: The type to construct.
        value: The output of `json.loads`.
        converters: Deserializers for classes that need their own.

    Returns:
        An instance of `cls`.

    Raises:
        DeserializationError: If a value has the wrong type or a required key is absent. The
            message gives the value's path, such as `record.entries.margin_mm`.
    """
    return _deserialize(cls, value, converters, "")


_get_type_hints = cache(get_type_hints)


@cache
def _get_fields_by_key(cls: Any) -> dict[str, Field[Any]]:
    return {item.metadata.get(JSON_KEY, item.name): item for item in fields(cls)}


def _deserialize(annotation: Any, value: Any, converters: Converters, path: str) -> Any:
    annotation = resolve_alias(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        if value is None and NoneType in arguments:
            return None
        options = [option for option in arguments if option is not NoneType]
        if len(options) == 1:
            return _deserialize(options[0], value, converters, path)
        for option in options:
            with suppress(DeserializationError):
                return _deserialize(option, value, converters, path)
    elif annotation in converters and value is not None:
        return converters[annotation](value)
    elif is_dataclass(annotation) and isinstance(value, dict):
        return _deserialize_dataclass(annotation, value, converters, path)
    elif origin in (dict, Mapping) and isinstance(value, dict):
        return {
            key: _deserialize(arguments[1], item, converters, f"{path}[{key!r}]")
            for key, item in value.items()
        }
    elif origin is tuple and isinstance(value, list | tuple):
        item_types = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        if len(item_types) != len(value):
            raise DeserializationError(path, f"expected {len(item_types)} items, got {len(value)}")
        return tuple(
            _deserialize(item_types[index], item, converters, f"{path}[{index}]")
            for index, item in enumerate(value)
        )
    elif (annotation, type(value)) in ((float, int), (Path, str)):
        return annotation(value)
    elif type(value) is annotation or (origin is Literal and value in arguments):
        return value
    actual = repr(value) if origin is Literal else _format_type(type(value))
    raise DeserializationError(path, f"expected {_format_type(annotation)}, got {actual}")


def _deserialize_dataclass(
    cls: Any, document: dict[str, Any], converters: Converters, path: str
) -> Any:
    hints, arguments = _get_type_hints(cls), {}
    for key, attribute in _get_fields_by_key(cls).items():
        name, child_path = attribute.name, f"{path}.{key}" if path else key
        if key in document:
            arguments[name] = _deserialize(hints[name], document[key], converters, child_path)
        elif attribute.default is MISSING and attribute.default_factory is MISSING:
            expected = _format_type(hints[name])
            raise DeserializationError(child_path, f"expected {expected}, but the key is absent")
    return cls(**arguments)


def _format_type(annotation: Any) -> str:
    annotation = resolve_alias(annotation)
    if get_origin(annotation) in (Union, UnionType):
        return " or ".join(map(_format_type, get_args(annotation)))
    if get_origin(annotation) is Literal:
        return " or ".join(map(repr, get_args(annotation)))
    return "None" if annotation is NoneType else annotation.__name__
