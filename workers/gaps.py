"""A reason why an answer may be wrong, as data and in words."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from retroscope.blockstore.ledger import Gap
from retroscope.blockstore.writes import EARLIEST, FOREVER
from retroscope.rql.errors import quote
from retroscope.rql.times import format_time

MOST_WARNINGS = 50

_WORDING = {
    "overflow": "{node} dropped events {interval}, because its buffer was full",
    "value": "{node} could not log a value{variable}, so its state is unknown {interval}",
    "clock": "{node} refused a peer's clock that was too far ahead, so cuts may be inconsistent {interval}",
    "frames": "frames of {node} never arrived, so its state is unknown {interval}",
    "silent": "{node} went silent without closing, so its state is unknown {interval}",
    "pending": "{node} has not closed, and has not yet reported its state {interval}",
    "unread": "{source} has not been read {interval}; ingest is behind or not running",
    "stopped": "{source} has not been read {interval}; ingest was stopped",
    "expired": "Kafka expired records of {source} before they were read, so events may be missing {interval}",
    "poison": "a record in {source} could not be decoded and was set aside, so events may be missing {interval}",
}


class Missing(Struct, frozen=True):
    """Times are ISO text. None stands for any node, or for an interval that is open at that end."""

    cause: str
    node: str | None
    start: str | None
    end: str | None
    description: str


def missing(cause: str, node: str | None, start: int, end: int, description: str) -> Missing:
    first, last = (format_time(time) if EARLIEST < time < FOREVER else None for time in (start, end))
    return Missing(cause, node, first, last, description)


def described(gap: Gap) -> Missing:
    return missing(gap.cause, gap.node, gap.start, gap.end, describe(gap))


def warnings_of(gaps: Iterable[Missing]) -> list[str]:
    found = list(dict.fromkeys(gap.description for gap in gaps))
    if len(found) > MOST_WARNINGS:
        found[MOST_WARNINGS:] = [f"and {len(found) - MOST_WARNINGS:,} more; retroscope info lists the gaps"]
    return found


def describe(gap: Gap) -> str:
    start = "the beginning" if gap.start <= EARLIEST else format_time(gap.start)
    return _WORDING[gap.cause].format(
        node="a node" if gap.node is None else f"node {quote(gap.node)}",
        variable="" if gap.variable is None else f" of {quote(gap.variable)}",
        source="a source" if gap.source is None else quote(gap.source),
        interval=f"from {start} on" if gap.end == FOREVER else f"from {start} to {format_time(gap.end)}",
    )
