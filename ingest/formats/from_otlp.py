"""OTLP JSON traces into rows: a span sets its variables at its start, and unsets them at its end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Annotated, Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa

from retroscope.ingest.formats.cells import Cells, python_values
from retroscope.ingest.formats.contents import Contents
from retroscope.ingest.formats.errors import BadFile, located, show
from retroscope.ingest.formats.otlp import Attribute, groups, node_of, plain
from retroscope.ingest.formats.rows import RowCollector

BATCH_SPANS = 1 << 13
_BATCH_BYTES = 1 << 22
_KINDS = ("unspecified", "internal", "server", "client", "producer", "consumer")
_VARIABLES = ("span", "trace", "kind", "duration_ns", "error")
_MOST_NAMES = 1_000
_Id = Annotated[str, msgspec.Meta(min_length=1, max_length=64)]


class _Status(msgspec.Struct, rename="camel", gc=False):
    code: int | str = 0


class _Span(msgspec.Struct, rename="camel", gc=False):
    trace_id: _Id
    span_id: _Id
    start_time_unix_nano: int | str
    end_time_unix_nano: int | str
    parent_span_id: Annotated[str, msgspec.Meta(max_length=64)] | None = None
    name: str | None = None
    kind: int | str = 0
    status: _Status | None = None
    attributes: list[Attribute] | None = None


def read_otlp(file: BinaryIO, collector: RowCollector, advance: Callable[[int], None]) -> Contents:
    options, fields = collector.options, collector.fields
    given = {"time": options.time, "time-unit": options.time_unit, "key": options.key, **options.links}
    for option in filter(given.get, given):
        raise BadFile(f"the file holds OTLP traces, which have their own times, keys and edges. Leave out --{option}")
    fields.roles["time"] = "startTimeUnixNano or endTimeUnixNano"
    variables = fields.chosen or {name: name for name in _VARIABLES}
    wanted = set(variables.values())
    present = dict.fromkeys(_VARIABLES)
    batch: list[tuple[int, str, _Span, dict[str, Any]]] = []
    size_bytes = 0
    for line, node, span, attributes in _spans(file, collector, advance):
        present.update({name: None for name in attributes if name in wanted or len(present) < _MOST_NAMES})
        chosen = {name: attributes[name] for name in wanted if name in attributes}
        batch.append(
            (line, node, span, {name: plain(value, line) for name, value in chosen.items()} | _facts(span, line))
        )
        size_bytes += len(node) + len(span.name or "") + sum(map(len, chosen.values()))
        span.attributes = None  # which would keep the whole document in memory
        if len(batch) >= BATCH_SPANS or size_bytes >= _BATCH_BYTES:
            _add(batch, dict(variables), collector)
            batch, size_bytes = [], 0
    if batch:
        _add(batch, dict(variables), collector)
    fields.require_variables(present)
    contents = collector.finish("line")
    contents.roles = "time from each span's start and end, node from its resource, key from its trace and its id"
    return contents


def _spans(
    file: BinaryIO, collector: RowCollector, advance: Callable[[int], None]
) -> Iterator[tuple[int, str, _Span, dict[str, msgspec.Raw]]]:
    """Yield each span with its line, its node, and its attributes over those of its resource."""
    options = collector.options
    for line, resource, spans in groups(file, "Spans", _Span, collector.skips, advance):
        node = options.node_name
        for span in spans:
            node = node or node_of(resource, options.node, line)
            yield line, node, span, resource | {each.key: each.value for each in span.attributes or ()}


def _facts(span: _Span, line: int) -> dict[str, Any]:
    start, end = times = str(span.start_time_unix_nano), str(span.end_time_unix_nano)
    if not all(len(time) < 20 and time.isascii() and time.isdigit() for time in times) or not 0 < int(start) <= int(
        end
    ):
        problem = f"the span {show(span.span_id)} lasts from {show(start)} to {show(end)}"
        raise BadFile(f"{problem}. Give both in nanoseconds since 1970, with the end no earlier than the start", line)
    kind = span.kind.lower().removeprefix("span_kind_") if isinstance(span.kind, str) else span.kind
    kind = _KINDS[kind] if isinstance(kind, int) and 0 <= kind < len(_KINDS) else kind
    if kind not in _KINDS:
        raise BadFile(f"the span {show(span.span_id)} has the unknown kind {show(kind)}. Give 0 to 5", line)
    error = span.status is not None and span.status.code in (2, "STATUS_CODE_ERROR")
    return dict(
        zip(_VARIABLES, (span.name or "", _spelled(span.trace_id), kind, int(end) - int(start), error), strict=True)
    )


def _spelled(identifier: str) -> str:
    """Hexadecimal ids are the same in either case. Some tools write base64, whose padding tells it apart."""
    return identifier if identifier.endswith("=") else identifier.lower()


def _add(
    batch: list[tuple[int, str, _Span, dict[str, Any]]], variables: dict[str, str], collector: RowCollector
) -> None:
    lines, nodes, spans, facts = zip(*batch, strict=True)
    places, twice = np.repeat(lines, 2), np.repeat(np.arange(len(batch)), 2)
    keys = [f"{each['trace']}/{_spelled(span.span_id)}" for span, each in zip(spans, facts, strict=True)]
    times = (
        min(int(time), 2**63 - 1) for span in spans for time in (span.start_time_unix_nano, span.end_time_unix_nano)
    )
    roles = {
        "time": pa.array(times, pa.timestamp("ns", "UTC")),
        "node": pa.array(nodes).dictionary_encode().take(twice),
        "key": pa.array(keys).dictionary_encode().take(twice),
    }
    written = {}
    for name, field in variables.items():
        values = [each.get(field) for each in facts]
        rows = np.flatnonzero(np.repeat([value is not None for value in values], 2))
        with located(places[rows], field):
            written[name] = Cells(
                rows, python_values([v for value in values if value is not None for v in (value, None)])
            )
    links: list[Any] = []
    for key, span, each in zip(keys, spans, facts, strict=True):
        parent = f"{each['trace']}/{_spelled(parent)}" if (parent := span.parent_span_id or "").strip("0") else None
        links += (key, parent, each["kind"], each["error"]), None
    collector.add(places, roles, written, {"span": links})
