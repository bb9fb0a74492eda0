"""OTLP JSON logs into rows: a log record's attributes are its fields."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import msgspec

from retroscope.ingest.formats.contents import Contents
from retroscope.ingest.formats.from_jsonl import collect
from retroscope.ingest.formats.json_objects import Row
from retroscope.ingest.formats.otlp import INSTANCES, Attribute, groups, node_of, plain
from retroscope.ingest.formats.rows import RowCollector

_TIME, _NODE = "timeUnixNano", "node"


class _LogRecord(msgspec.Struct, rename="camel", gc=False):
    time_unix_nano: int | str = 0
    observed_time_unix_nano: int | str = 0
    severity_text: str | None = None
    body: msgspec.Raw = msgspec.Raw(b"{}")
    attributes: list[Attribute] | None = None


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
    for line, resource, entries in groups(file, "Logs", _LogRecord, collector.skips, advance):
        shared = {name: plain(value, line) for name, value in resource.items() if name in asked}
        if needs_node and (names := [name for name in ("service.name", *INSTANCES) if name in resource]):
            shared.setdefault(_NODE, node_of(resource, None if "service.name" in names else names[0], line))
        for entry in entries:
            record = shared | _fields(entry, line)
            yield line, msgspec.json.encode(record).decode(), record


def _fields(entry: _LogRecord, line: int) -> dict[str, Any]:
    times = (time for time in (entry.time_unix_nano, entry.observed_time_unix_nano) if time not in (0, "0"))
    fields = {"severity": entry.severity_text or None, "body": plain(entry.body, line)}
    fields |= {each.key: plain(each.value, line) for each in entry.attributes or ()}
    return {name: value for name, value in (fields | {_TIME: next(times, None)}).items() if value is not None}
