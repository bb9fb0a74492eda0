"""Small files of each format, each under a line of options as `imports.check` reads it."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

_SECOND = 1_767_225_600
_TIMES = [
    *(f"{_SECOND}", f"{_SECOND}250.5", "1.7672256e9", "2026-01-31T15:04:05.123456789+01:00", "2026/1/31 15:04"),
    *("Sat 31 Jan 2026 15:04:05 GMT", "31/Jan/2026:15:04:05 +0000", "31.01.2026", "1/31/2026 3:04 PM"),
]


def jsonl() -> Iterator[bytes]:
    def file(options: str, *rows: dict[str, Any]) -> bytes:
        return "\n".join([options, *map(json.dumps, rows)]).encode()

    for time in *_TIMES, _SECOND, _SECOND + 0.25:
        yield file("", {"time": time, "node": "n1", "x": 1}, {"time": time, "node": "n1", "x": "2"})
    for value in None, True, 0.5, "é", [1, [None]], {"a": {"b": 1.5}}:
        yield file("time_unit=ns", {"ts": 2, "host": 7, "key": "k", "x": value}, {"ts": 1, "host": 1.5, "x": 1}, {})
    nested = {"at": {"s": _SECOND}, "event": {"id": "n1", "state": {"commit": 3}, "state.term": 2}, "k": 5}
    yield file("log=raft\ttime=at.s\tnode=event.id\tkey=k\tvar=c=event.state.commit\tvar=t=event.state.term", nested)
    for leave in "", "\tallow_missing_sends":
        first, second = {"time": 5, "node": "a", "x": 1}, {"time": 2, "node": "b", "x": 2}
        messages = first | {"s": "m"}, second | {"r": ["m"], "s": 7}, first | {"r": 7}
        yield file(f"time_unit=s\tsend=s\treceive=r{leave}", *messages)
        yield file(f"time_unit=s\tclock=c{leave}", first | {"c": {"a": 1}}, second | {"c": {"a": 1, "b": 1}})
        yield file(f"var=n=n\tvar=s=span{leave}", _trace("a", "", 5), _trace("b", "a", 2))


def _trace(name: str, parent: str, start: int) -> dict[str, Any]:
    span = {"traceId": "0f", "spanId": name, "parentSpanId": parent, "name": name, "kind": 2, "status": {"code": 2}}
    times = {"startTimeUnixNano": str(start), "endTimeUnixNano": 2 * start}
    attributes = [{"key": "n", "value": {"arrayValue": {"values": [{"intValue": "1"}]}}}]
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": name}}]}
    return {
        "resourceSpans": [
            {"resource": resource, "scopeSpans": [{"spans": [span | times | {"attributes": attributes}]}]}
        ]
    }


def csv() -> Iterator[bytes]:
    for time in _TIMES:
        yield f"\ntime,node,x\n{time},n1,1\n{time},n1,2\n".encode()
    for first, second in ("1", "-2"), ("1.5", "NaN"), ("true", "FALSE"), ("1,5", "2"), ("a", "3"), ('"a""\nb"', ""):
        yield f"time_unit=s\n\ufefftitle\r\nts;host;key;x;\r\n1;n1;k;{first};\r\n;;;;\r\n1;n2;;{second}\r\n".encode()
    yield f"log=raft\ttime=at\tnode=id\tkey=k\tvar=y=x\nat\tid\tk\tx\tz\n{_SECOND}\t007\ta\t1\t2\n".encode()


def text() -> Iterator[bytes]:
    became = r"regex=^(?P<time>[^|]+)\|(?P<node>\w*)\|became\|(?P<role>[^|]*)(?:\|(?P<term>.+))?"
    stored = r"regex=^(?P<time>[^|]+)\|(?P<node>.)(?:.*)\|stored\|(?P<key>\S+)\|(?P<version>.*)"
    for time in _TIMES:
        yield f"{became}\t{stored}\n{time}|n1|became|leader|3\nnoise\n\n{time}|né|stored|/é|1.5\r\n".encode()
    yield "node_name=n1\ttime_unit=ms\ttime=t\tvar=y=x\tregex=(?P<t>\\d+) (?i)X=(?P<x>\\S)\n1 x=é\n1 x=2".encode()
    yield b'clock=c\tregex=(?<host>\\S*) (?<c>{.*})\\n(?<x>.*)\na {"a":1}\nsent\nb {"a":1, "b":1}\ngot'


def parquet() -> Iterator[bytes]:
    def file(options: str, columns: dict[str, Any], **settings: Any) -> bytes:
        # By default, plain and without Arrow's schema, so that a changed byte is a changed value or type.
        plain = {"compression": "none", "use_dictionary": False, "write_statistics": False, "store_schema": False}
        table = pa.table({"time": [_SECOND, _SECOND], "node": ["n1", "n1"], "x": [1, 2]} | columns)
        pq.write_table(table, sink := io.BytesIO(), **plain | settings)
        return f"{options}\n".encode() + sink.getvalue()

    for column in _columns():
        yield file("", {"x": column})
        for field in "time", "node", "key", "x":
            yield file("time_unit=ms", {field: column}, store_schema=True)
    nested = {"event": [{"id": "n1", "state": {"commit": 3}}, {"id": "n2", "state": None}]}
    yield file("node=event.id\tvar=c=event.state.commit", nested)
    for compression in "snappy", "zstd":
        yield file("", {}, compression=compression, use_dictionary=True, row_group_size=1, data_page_version="2.0")


def _columns() -> Iterator[pa.Array]:
    counts = pa.int8(), pa.uint64(), pa.date32(), pa.date64(), pa.time32("s"), pa.time64("ns"), pa.duration("s")
    for kind in *counts, pa.timestamp("ns"), pa.timestamp("ms", "Europe/Paris"), pa.float16(), pa.float64():
        yield pa.array([0, 1], kind)
        yield pa.array([[1], None], pa.list_(kind))
    for kind in pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.binary(2), pa.json_():
        yield pa.array(["12", "é"], kind)
    yield pa.array(["12", None]).dictionary_encode()
    yield pa.array([b"0123456789abcdef", None], pa.uuid())
    yield pa.array([True, None])
    yield pa.nulls(2)
    yield pa.array([Decimal(1), Decimal(2)], pa.decimal128(30))
    yield pa.array([Decimal("1.5"), None], pa.decimal256(60, 3))
    yield pa.array([[1, 2], [3, None]], pa.list_(pa.int32(), 2))
    yield pa.array([{"a": 1, "b": [{"c": "d"}]}, None])
    yield pa.array([[("a", 1), ("b", 2)], []], pa.map_(pa.string(), pa.int64()))
