"""OTLP JSON logs into rows: a log record's attributes are its fields."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import msgspec

from retroscope.ingest.formats.contents import Contents
from retroscope.ingest.formats.from_jsonl import collect
from retroscope.ingest.formats.json_objects import Row
from retroscope.ingest.formats.otlp import INSTANCES, Attribute, Resource, documents, node_of, plain
from retroscope.ingest.formats.rows import RowCollector

_TIME, _NODE = "timeUnixNano", "node"


class _LogRecord(msgspec.Struct, rename="camel", gc=False):
    time_unix_nano: int | str = 0
    observed_time_unix_nano: int | str = 0
    severity_text: str | None = None
    body: msgspec.Raw = msgspec.Raw(b"{}")
    attributes: list[Attribute] | None = None


class _Scope(msgspec.Struct, rename="camel", gc=False):
    log_records: list[_LogRecord] = []


class _ResourceLogs(msgspec.Struct, rename="camel", gc=False):
    resource: Resource | None = None
    scope_logs: list[_Scope] = []
    instrumentation_library_logs: list[_Scope] = []  # its name before OTLP 0.15


class _Document(msgspec.Struct, rename="camel", gc=False, forbid_unknown_fields=True):
    resource_logs: list[_ResourceLogs] = []
    resource_spans: msgspec.Raw = msgspec.Raw()
    resource_metrics: msgspec.Raw = msgspec.Raw()


_decode = msgspec.json.Decoder(_Document).decode


def read_otlp_logs(file: BinaryIO, collector: RowCollector, advance: Callable[[int], None]) -> Contents:
    options = collector.options
    if options.time is None:
        collector.fields.give(time=_TIME)
    if options.node is None and options.node_name is None:
        collector.fields.give(node=_NODE)
    return collect(_rows(file, collector, advance), collector)


def _rows(file: BinaryIO, collector: RowCollector, advance: Callable[[int], None]) -> Iterator[Row]:
    options = collector.options
    asked = {*collector.fields.roles.values(), *options.variables.values()}
    needs_node = options.node is None and options.node_name is None
    for line, document in documents(file, _decode, collector.skips):
        for group in document.resource_logs:
            resource = {each.key: each.value for each in group.resource.attributes} if group.resource else {}
            shared = {name: plain(value, line) for name, value in resource.items() if name in asked}
            if needs_node and (names := [name for name in ("service.name", *INSTANCES) if name in resource]):
                shared.setdefault(_NODE, node_of(resource, None if "service.name" in names else names[0], line))
            for scope in (*group.scope_logs, *group.instrumentation_library_logs):
                for entry in scope.log_records:
                    record = shared | _fields(entry, line)
                    yield line, msgspec.json.encode(record).decode(), record
        advance(file.tell())


def _fields(entry: _LogRecord, line: int) -> dict[str, Any]:
    times = (time for time in (entry.time_unix_nano, entry.observed_time_unix_nano) if time not in (0, "0"))
    fields = {"severity": entry.severity_text or None, "body": plain(entry.body, line)}
    fields |= {each.key: plain(each.value, line) for each in entry.attributes or ()}
    return {name: value for name, value in (fields | {_TIME: next(times, None)}).items() if value is not None}
