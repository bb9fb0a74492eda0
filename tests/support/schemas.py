"""Holding JSON to generated classes that read it without checking it."""

import enum
import types
import typing


def lost(written, read_back, path=""):
    """Yield the path of each value that did not come back. A null counts as left out."""
    if isinstance(written, dict) and isinstance(read_back, dict):
        for key, value in written.items():
            yield from lost(value, read_back.get(key), f"{path}.{key}")
    elif isinstance(written, list) and isinstance(read_back, list) and len(written) == len(read_back):
        for at, pair in enumerate(zip(written, read_back, strict=True)):
            yield from lost(*pair, f"{path}[{at}]")
    elif written != read_back:
        yield f"{path} is not in the schema"


def misfits(value, path=""):
    """Yield each attribute, at any depth, whose value is not of the type that its class declares."""
    if isinstance(value, list):
        for at, item in enumerate(value):
            yield from misfits(item, f"{path}[{at}]")
    elif hasattr(value, "to_json"):
        for name, declared in typing.get_type_hints(type(value)).items():
            held = getattr(value, name)
            if not _fits(held, declared):
                yield f"{path}.{name} is {held!r}, not {declared}"
            yield from misfits(held, f"{path}.{name}")


def _fits(value, declared):
    kind, choices = typing.get_origin(declared) or declared, typing.get_args(declared)
    if kind in (typing.Union, types.UnionType):
        return any(_fits(value, choice) for choice in choices)
    if kind is typing.Literal:
        return value in choices
    if kind is list:
        return isinstance(value, list) and all(_fits(item, *choices) for item in value)
    if issubclass(kind, enum.Enum):
        return value in list(kind)
    return isinstance(value, (int, float) if kind is float else kind)
