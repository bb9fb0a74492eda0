"""A reason why an answer may be wrong, as data and in words."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

from msgspec import Struct

from retroscope.blockstore.ledger import FILE_FEED, Gap
from retroscope.blockstore.reader import Damage
from retroscope.blockstore.writes import EARLIEST, FOREVER
from retroscope.rql.errors import quote
from retroscope.rql.physical import Plan
from retroscope.rql.times import format_time

MOST_WARNINGS = 50

_LATER = "ask about a later time"
_STALE = (
    "its values may be wrong until it writes them again, and its keys until they expire; AT LIVE NODES this ends with "
    "that run{silence}; or, once that run has ended, run: {retire}"
)
_UNFOLLOWED = (
    "its follower is behind or not running; start it again or, if nothing more will be logged, run it with --finish"
)
_LOST = "to write that off, ask AT LIVE NODES about a later time, or run: {retire}"
# What happened, and what would end it.
_WORDING = {
    "overflow": ("{node} dropped events {interval}, because its buffer was full", _LATER + ", and raise buffer_bytes"),
    "value": (
        "{node} could not log a value{variable}, so its state is unknown {interval}",
        "node.stats() has the reason; it ends with a good value for that key, or if the key was at fault with the run",
    ),
    "clock": (
        "{node} refused a peer's clock that was too far ahead, so cuts may be inconsistent {interval}",
        "set the clocks right, and " + _LATER,
    ),
    "ahead": (
        "{node} had a clock over a minute ahead, so its state is unknown {interval}",
        "set the clocks right, and " + _LATER,
    ),
    "misplaced": (
        "{node} stamped writes{variable} too far ahead, so its state is unknown {interval}",
        "set its clock right, and " + _LATER,
    ),
    "late": ("{node} wrote values{variable} {interval} that arrived after retention had passed", _LATER),
    "skipped": (
        "import skipped lines of {source} that may have held writes {interval}, so later values may be wrong too",
        "mend or remove those lines, and import the file into a new log or store",
    ),
    "frames": ("frames of {node} never arrived, so its state is unknown {interval}", _LATER),
    "silent": (
        "{node} went silent without closing, so its state is unknown {interval}",
        "it ends if the node is heard again, and otherwise five minutes after its last sign of life; "
        "with durable=True, a kill loses nothing",
    ),
    "pending": (
        "{node} has not closed, and has not yet reported its state {interval}",
        "it ends when the node reports or closes",
    ),
    "unheard": (
        "no frame has arrived of the run {source}, {teller}, so events may be missing {interval}",
        "it ends when one arrives, and otherwise five minutes after its last sign of life",
    ),
    "retired": ("{node} was heard from after it was retired, so values that it holds were unset at {start}", _LATER),
    "shared": (
        "two live runs of {node} overwrote each other's values{variable}, so one is hidden {interval}",
        "give each process a name of its own, or none",
    ),
    "edges": (
        "messages that {sender} received are not stored {interval}",
        "this matters only to POSSIBLY, and ends if the sender logs to this store for as long as it sends",
    ),
    "overlap": (
        "{node} had two runs at once, so POSSIBLY does not know the order of its events {interval}",
        "give each process a name of its own",
    ),
    "unread": (
        "{source} has not been read {interval}",
        "ingest is behind or not running, and ends this by catching up",
    ),
    "stopped": (
        "{source} has not been read {interval}, because ingest was stopped",
        "start it again or, if nothing more will be logged, run retroscope ingest --finish",
    ),
    "expired": ("Kafka lost records of {source} before they were read, so events may be missing {interval}", _LATER),
    "rotated": ("{source} was truncated or rotated, so lines{of_node} may be missing {interval}", _LATER),
    "damage": ("the block {source} was written off, so events may be missing {interval}", _LATER),
    "poison": (
        "a record in {source} could not be decoded and was set aside, so events may be missing {interval}",
        _LATER,
    ),
}


class Missing(Struct, frozen=True):
    """Times are ISO text. None stands for any node, or for an interval that is open at that end."""

    cause: str
    node: str | None
    start: str | None
    end: str | None
    description: str


def described(gap: Gap) -> Missing:
    return _missing(gap.cause, gap.node, gap.start, gap.end, describe(gap))


def lost_manifest(name: str, *, is_there: bool) -> Missing:
    state = "is damaged" if is_there else "has been deleted"
    cure = _restore(name)
    return _missing(
        "damage", None, EARLIEST, FOREVER, f"the manifest {quote(name)} {state}, so any event may be missing; {cure}"
    )


def lost_block(block: Damage) -> Missing:
    interval = f"from {format_time(block.first)} to {format_time(block.last)}"
    words = f"the block {block.path} could not be read ({block.reason}), so events {interval} are missing"
    return _missing("damage", None, block.first, block.last, f"{words}; {_restore(block.path)}")


def lost_opening(horizon: int) -> Missing:
    words = f"the range opens with the verdict of a cut whose window retention has dropped, at {format_time(horizon)}"
    return _missing("retention", None, EARLIEST, horizon - 1, f"{words}; it ends with the next write of each such key")


def undecided_cuts(first: int, last: int, plan: Plan) -> Missing:
    words = f"the cut at {format_time(first)} is undecided"
    words += f", and so are later ones up to {format_time(last)}" * (last > first)
    cure = "give POSSIBLY a skew" if plan.reach_ns is None else "try a smaller skew"
    return _missing("undecided", None, first, last, f"{words}, since POSSIBLY passed its limit of work there; {cure}")


def lost_history(horizon: int, plan: Plan) -> Missing:
    cure = "start the range after that"
    if plan.reach_ns is None:
        cure = (
            f"give POSSIBLY a skew, and {cure}"
            if plan.method
            else "give each look-back a far end that stays after that"
        )
    words = f"retention has dropped the history before {format_time(horizon)}; {cure}"
    return _missing("retention", None, EARLIEST, horizon - 1, words)


def warnings_of(gaps: Iterable[Missing]) -> list[str]:
    found = list(dict.fromkeys(gap.description for gap in gaps))
    if len(found) > MOST_WARNINGS:
        found[MOST_WARNINGS:] = [f"and {len(found) - MOST_WARNINGS:,} more; retroscope info lists the gaps"]
    return found


def describe(gap: Gap) -> str:
    start = "the beginning" if gap.start <= EARLIEST else format_time(gap.start)
    node = "a node" if gap.node is None else f"node {quote(gap.node)}"
    source = "a source" if gap.source is None else quote(gap.source)
    cause, cure = _WORDING[gap.cause]
    is_followed = (gap.source or "").startswith(FILE_FEED)
    if gap.is_retired:
        cure = "it has been retired, so ask about a time after that"
    elif is_followed and gap.cause == "unread":
        cure = _UNFOLLOWED
    elif is_followed and gap.lingers and gap.node is not None:
        cure = "its values may be wrong until it writes them again; or, after import --follow --finish, run: {retire}"
    elif gap.lingers or (gap.end == FOREVER and gap.cause in ("overflow", "value", "expired", "poison")):
        cure = cure if gap.cause == "skipped" else _STALE if gap.lingers and gap.source is None else _LOST
    elif gap.end == FOREVER and gap.cause == "ahead":
        cure = "check this machine's clock, or to write that run off from now on run: {retire}"
    return f"{cause}; {cure}".format(
        node=node,
        variable="" if gap.variable is None else f" of {quote(gap.variable)}",
        of_node="" if gap.node is None else f" of {node}",
        source=source,
        sender=node if gap.source is None else f"the unknown run {source}",
        teller="whose spool segment is empty or torn" if gap.node is None else f"which {node} forked or heard from",
        start=start,
        silence=", five minutes after its last sign of life" * (gap.cause == "silent"),
        interval=f"from {start} on" if gap.end == FOREVER else f"from {start} to {format_time(gap.end)}",
        retire=_retire((is_followed and gap.node) or gap.source or gap.node or ""),
    )


def _restore(name: str) -> str:
    return f"put it back from a copy, or to write it off from now on run: {_retire(name)}"


def _retire(name: str) -> str:
    return f"retroscope retire {'-- ' * name.startswith('-')}{shlex.quote(name)}"


def _missing(cause: str, node: str | None, start: int, end: int, description: str) -> Missing:
    first, last = (format_time(time) if EARLIEST < time < FOREVER else None for time in (start, end))
    return Missing(cause, node, first, last, description)
