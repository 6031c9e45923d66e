"""Frozen dataclasses from TOML tables, with every key and type checked."""

import dataclasses
import difflib
import math
import tomllib
import types
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from baitless.errors import ConfigError

T = TypeVar("T")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        return tomllib.loads(data.decode("utf-16" if utf16 else "utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from error


def parse_overrides(overrides: Iterable[str]) -> dict[str, Any]:
    """Turn `section.key=value` strings into a table. A value that is not TOML is taken as a string."""
    table: dict[str, Any] = {}
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise ConfigError(f"an override looks like section.key=value, not {override!r}")
        try:
            parsed = tomllib.loads(f"{key} = {value}")
        except tomllib.TOMLDecodeError:
            try:
                parsed = tomllib.loads(f"{key} = '''{value.strip()}'''")
            except tomllib.TOMLDecodeError as error:
                raise ConfigError(f"cannot read the override {override!r}: {error}") from error
        table = merge(table, parsed)
    return table


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, table by table."""
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_tables else value
    return merged


def from_table(cls: type[T], table: Mapping[str, Any], where: str = "") -> T:
    """Build the dataclass `cls`. `where` is the table's dotted name, for error messages."""
    hints = typing.get_type_hints(cls)
    fields = {field.name: field for field in dataclasses.fields(cls)}  # type: ignore[arg-type]
    prefix = f"{where}." if where else ""
    for key in table:
        if key not in fields:
            close = difflib.get_close_matches(key, fields, n=1)
            hint = f"did you mean {prefix}{close[0]}?" if close else f"known: {', '.join(fields)}"
            raise ConfigError(f"unknown setting {prefix}{key}; {hint}")
    for name, field in fields.items():
        if name not in table and field.default is field.default_factory is dataclasses.MISSING:  # type: ignore[comparison-overlap]
            raise ConfigError(f"the setting {prefix}{name} is required")
    values = {key: _convert(hints[key], value, prefix + key) for key, value in table.items()}
    try:
        return cls(**values)
    except ConfigError as error:
        if where in str(error):
            raise
        raise ConfigError(f"{where}: {error}") from error


def require(condition: object, message: str) -> None:
    """For range checks in a config's `__post_init__`."""
    if not condition:
        raise ConfigError(message)


def _convert(hint: Any, value: Any, where: str) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return value
    if origin in (types.UnionType, typing.Union):
        if value is None and type(None) in arguments:
            return None
        *others, last = (argument for argument in arguments if argument is not type(None))
        for option in others:
            try:
                return _convert(option, value, where)
            except ConfigError:
                continue
        return _convert(last, value, where)
    if origin is Literal:
        require(value in arguments, f"{where} must be one of {', '.join(map(str, arguments))}, not {value!r}")
        return value
    if origin is tuple:
        require(isinstance(value, list | tuple), f"{where} must be a list, not {value!r}")
        return tuple(_convert(arguments[0], item, f"{where}[{index}]") for index, item in enumerate(value))
    if origin in (dict, Mapping) or dataclasses.is_dataclass(hint):
        require(isinstance(value, Mapping), f"{where} must be a table, not {value!r}")
        if origin is None:
            return from_table(hint, value, where)
        return {key: _convert(arguments[1], item, f"{where}.{key}") for key, item in value.items()}
    if (hint, type(value)) in ((float, int), (Path, str)):
        return hint(value)
    require(type(value) is not float or math.isfinite(value), f"{where} must be a finite number")
    require(type(value) is hint, f"{where} must be of type {hint.__name__}, not {value!r}")
    return value
