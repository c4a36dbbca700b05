"""YAML files read into dataclasses, with errors that name the key."""

import dataclasses
import math
import reprlib
import types
import typing
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import yaml

from pdfnet_core.errors import PdfnetError, one_line, suggest

T = TypeVar("T")
_MAX_FILE_BYTES = 1 << 20
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def bounded(default: Any, low: float, high: float = math.inf) -> Any:
    """Declare a field whose numbers lie between `low` and `high`."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


def setting(default: Any, meaning: str, low: float | None = None, high: float = math.inf) -> Any:
    """Declare a field that becomes a described parameter or flag."""
    limits = {} if low is None else {"range": (low, high)}
    return dataclasses.field(default=default, metadata={"meaning": meaning, **limits})


class _Loader(yaml.SafeLoader):
    """A loader that refuses a repeated key, where PyYAML would silently keep the later value."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        for name, count in Counter(names).items():
            if count > 1:
                raise PdfnetError(f"it sets {name!r} twice; remove one")
        return super().construct_mapping(node, deep)


def read_yaml(path: Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Read a file of keys, and apply overrides such as `optimizer.rate=0.01`."""
    if not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
        raise PdfnetError(f"{path} is missing or over 1 MiB; give the path of a YAML file")
    try:
        document = yaml.load(path.read_bytes(), _Loader)
        if not isinstance(document, dict):
            raise PdfnetError("it holds no `key: value` lines; start from one in config/")
        apply_overrides(document, overrides)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise PdfnetError(f"{path}: not valid YAML ({one_line(error)}); correct it") from error
    except PdfnetError as error:
        raise PdfnetError(f"{path}: {error}") from error
    return document


def check_version(document: dict[str, Any], supported: int) -> None:
    if str(document.get("version", supported)) != str(supported):
        raise PdfnetError(
            f"it is in format {document['version']}, and this release reads format {supported}; "
            "update pdfnet_ros"
        )


def apply_overrides(document: dict[str, Any], overrides: Sequence[str]) -> None:
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise PdfnetError(f"'{override}' sets nothing; write key=value")
        set_key(document, key, _Override(text))


class _Override(str):
    """A value from the command line. It stays as typed where text is wanted, as in `output=007`."""


def set_key(document: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key, in which numbers index lists: `train.0.root`."""
    node: Any = document
    *parents, last = (int(part) if part.isdecimal() else part for part in key.split("."))
    try:
        for part in parents:
            if isinstance(node, dict) and node.get(part) is None:
                node[part] = {}
            if isinstance(node[part], _Override):
                node[part] = _parse(node[part])
            node = node[part]
        node[last] = value
    except (TypeError, IndexError) as error:
        raise PdfnetError(f"'{key}' names no setting; index lists as in train.0.root") from error


def convert(kind: type[T], value: Any, key: str = "") -> T:
    """Return `value` as `kind`: a dataclass, tuple, optional, literal or scalar."""
    return typing.cast(T, _convert(kind, value, key))


def _parse(text: str) -> Any:
    try:
        return yaml.safe_load(str(text))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise PdfnetError(f"'{text}' is not valid YAML ({one_line(error)}); correct it") from error


def _convert(kind: Any, value: Any, key: str) -> Any:
    if isinstance(value, _Override):
        is_text = kind is str or (kind == str | None and value != "null")
        value = str(value) if is_text else _parse(value)
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _convert(arguments[0], value, key)
    if origin is Literal:
        if _convert_scalar(str, value, key) not in arguments:
            raise PdfnetError(f"{key} cannot be '{value}'; {suggest(value, map(str, arguments))}")
        return value
    if origin is tuple:
        return _convert_tuple(arguments, value, key)
    if origin is dict or dataclasses.is_dataclass(kind):
        if not isinstance(value, dict):
            raise PdfnetError(f"{key} must hold `key: value` lines, not {reprlib.repr(value)}")
        return value if origin is dict else _convert_fields(kind, value, f"{key}." if key else "")
    return _convert_scalar(kind, value, key)


def _convert_tuple(kinds: tuple[Any, ...], value: Any, key: str) -> tuple[Any, ...]:
    if not isinstance(value, list | tuple):
        raise PdfnetError(f"{key} must be a list, not {reprlib.repr(value)}")
    if kinds[-1] is ...:
        kinds = kinds[:1] * len(value)
    if len(kinds) != len(value):
        raise PdfnetError(f"{key} must list {len(kinds)} values, not {len(value)}")
    return tuple(_convert(kind, value[i], f"{key}.{i}") for i, kind in enumerate(kinds))


def _convert_scalar(kind: type, value: Any, key: str) -> Any:
    if kind is float and type(value) in (int, float, str):
        try:
            # YAML 1.1 takes 1e-6 for text.
            if math.isfinite(float(value)):
                return float(value)
        except (ValueError, OverflowError):
            pass
    elif type(value) is kind:
        return value
    fix = "; put it in quotes" if kind is str else ""
    raise PdfnetError(f"{key} must be {_KINDS[kind]}, not {reprlib.repr(value)}{fix}")


def _convert_fields(kind: Any, given: dict[Any, Any], prefix: str) -> Any:
    fields, hints = {f.name: f for f in dataclasses.fields(kind)}, typing.get_type_hints(kind)
    for name in given:
        if name not in fields:
            raise PdfnetError(f"unknown key '{prefix}{name}'; {suggest(name, fields)}")
    values = {}
    for name, field in fields.items():
        if name in given:
            values[name] = value = _convert(hints[name], given[name], prefix + name)
            if "range" in field.metadata and value is not None:
                low, high = field.metadata["range"]
                if not all(low <= n <= high for n in (value if type(value) is tuple else [value])):
                    raise PdfnetError(f"{prefix}{name} is {value}; keep it from {low} to {high}")
        elif field.default is field.default_factory is dataclasses.MISSING:
            raise PdfnetError(f"the key '{prefix}{name}' is missing; add it")
    return kind(**values)
