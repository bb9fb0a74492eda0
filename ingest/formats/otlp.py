"""What OTLP JSON traces and logs share: documents, resources and attributes."""

from __future__ import annotations

import codecs
import functools
from collections.abc import Callable, Iterator
from types import GenericAlias
from typing import Any, BinaryIO, Literal, TypeVar

import msgspec

from retroscope.ingest.formats.errors import BadFile, cite, show
from retroscope.ingest.formats.skips import Skips

T = TypeVar("T")
Signal = Literal["Spans", "Logs"]

MAX_DOCUMENT_BYTES = 1 << 25
INSTANCES = ("service.instance.id", "k8s.pod.name", "host.name")
_ITEMS = {"Spans": "spans", "Logs": "logRecords"}


class _Message(msgspec.Struct, rename="camel", gc=False):
    pass


class Attribute(_Message):
    key: str
    value: msgspec.Raw = msgspec.Raw(b"{}")  # decoded only if it is asked for


class _Items(_Message):
    values: list[_Value] = []


class _Pairs(_Message):
    values: list[Attribute] = []


class _Value(_Message):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | None = None
    bytes_value: bytes | None = None
    array_value: _Items | None = None
    kvlist_value: _Pairs | None = None


class _Resource(_Message):
    attributes: list[Attribute] = []


_decode_value = msgspec.json.Decoder(_Value, strict=False).decode  # 64-bit integers are in quotes


def groups(
    file: BinaryIO, signal: Signal, kind: type[T], skips: Skips, advance: Callable[[int], None]
) -> Iterator[tuple[int, dict[str, msgspec.Raw], list[T]]]:
    """Yield the line, the attributes and the spans or log records of each resource."""
    for line, document in _documents(file, _decoder(signal, kind), skips):
        for group in document.groups:
            resource = {each.key: each.value for each in group.resource.attributes} if group.resource else {}
            yield line, resource, [item for scope in (*group.scopes, *group.libraries) for item in scope.items]
        advance(file.tell())


def _decoder(signal: Signal, kind: type) -> Callable[[bytes], Any]:
    """The signals have envelopes of one form, under other names."""
    names = {
        "groups": f"resource{signal}",
        "scopes": f"scope{signal}",
        "libraries": f"instrumentationLibrary{signal}",  # the scopes before OTLP 0.15
        "items": _ITEMS[signal],
    }
    struct = functools.partial(msgspec.defstruct, rename=names, gc=False)
    scopes = GenericAlias(list, struct("Scope", [("items", GenericAlias(list, kind), [])]))
    group = struct("Group", [("resource", _Resource | None, None), ("scopes", scopes, []), ("libraries", scopes, [])])
    # A collector may write all three signals to one file.
    others = [(f"resource{other}", msgspec.Raw, msgspec.Raw()) for other in (*_ITEMS, "Metrics") if other != signal]
    document = struct("Document", [("groups", GenericAlias(list, group), []), *others], forbid_unknown_fields=True)
    return msgspec.json.Decoder(document).decode


def _documents(file: BinaryIO, decode: Callable[[bytes], T], skips: Skips) -> Iterator[tuple[int, T]]:
    """Yield the document on each line, or the one that spans them all."""
    is_first = True
    for line, data in enumerate(iter(lambda: file.readline(MAX_DOCUMENT_BYTES + 1), b""), 1):
        if not (text := data.removeprefix(codecs.BOM_UTF8).strip()) and len(data) <= MAX_DOCUMENT_BYTES:
            continue
        if is_first and not text.endswith(b"}"):
            data += file.read(MAX_DOCUMENT_BYTES + 1 - len(data))
        is_first = False
        if len(data) > MAX_DOCUMENT_BYTES:
            advice = "Split it into several, each on a line of its own"
            raise BadFile(f"the OTLP document is longer than {MAX_DOCUMENT_BYTES:,} bytes. {advice}", line)
        try:
            document = decode(data.removeprefix(codecs.BOM_UTF8).lstrip(b"\0" * (line == 1)))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            advice = "A file holds one document, or one on each line, which jq -c . makes of several"
            fault = BadFile(f"the document is not OTLP JSON ({cite(error)}). {advice}", line)
            (skips.torn if "truncated" in str(error) and not data.endswith(b"\n") else skips.bad)(fault)
        else:
            yield line, document


def node_of(resource: dict[str, msgspec.Raw], field: str | None, line: int) -> str:
    names = [field] if field else ["service.name", *[name for name in INSTANCES if name in resource][:1]]
    parts = [plain(resource[name], line) if name in resource else None for name in names]
    if parts[0] in (None, ""):
        advice = "Name the attribute of a resource that holds the node with --node"
        raise BadFile(f"a resource has no attribute {show(names[0])}. {advice}", line)
    return "/".join(str(part) for part in parts if part not in (None, ""))


def plain(value: msgspec.Raw | _Value, line: int) -> Any:
    try:
        decoded = value if isinstance(value, _Value) else _decode_value(value)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadFile(f"an attribute's value is not OTLP JSON ({cite(error)}). Correct it", line) from None
    if decoded.array_value is not None:
        return [plain(item, line) for item in decoded.array_value.values]
    if decoded.kvlist_value is not None:
        return {each.key: plain(each.value, line) for each in decoded.kvlist_value.values}
    return next((each for each in msgspec.structs.astuple(decoded) if each is not None), None)
