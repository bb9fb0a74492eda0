"""A row as cells of harmless text that know whether they changed: what both layouts of the table start from."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from retroscope.output.text import about, count, natural, printable, show_value
from retroscope.rql.columns import Column
from retroscope.rql.times import format_duration
from retroscope.workers.rows import Row

ABSENT = "·"
MARK = "*"
_KEYS_IN_ROW = 5

# A column's name, and a node. The slot without a node holds a single value, or the key of a keyed variable.
Slot = tuple[str, str | None]


class Cell(NamedTuple):
    text: str
    changed: bool = False
    number: float | None = None
    whole: bool = False  # a number or a time, which would mislead if cut short


class Entry(NamedTuple):
    """One row. A keyed variable takes a line for each key."""

    lines: list[dict[Slot, Cell]]
    notes: list[str]


def entry_of(row: Row, before: Row | None, columns: Sequence[Column], *, brief: bool) -> Entry:
    """If `brief`, durations are rounded, and a keyed variable shows only its most telling keys."""
    entry = Entry([{}], [])
    is_cut = columns[0].name == "time"  # the figures of an episode or a bucket are no state, so they do not change
    first = entry.lines[0]
    for column in columns:
        name = column.name
        if name not in row:
            continue
        value = row[name]
        earlier = value if before is None else before.get(name)
        if column.form == "time":
            first[name, None] = Cell(value or ("still open" if name == "end" else ABSENT), whole=True)
        elif column.form == "duration":
            at_least = "≥" if name == "duration_ns" and row.get("end") is None else ""
            text = ABSENT if value is None else at_least + _duration(round(value), brief)  # a mean is a float
            first[name, None] = Cell(text, number=value, whole=True)
        elif column.form == "value":
            first[name, None] = _cell(value, earlier if is_cut else value)
        elif column.form == "witness":
            entry.notes.append(_witness(value, row))
        elif column.form == "nodes":
            _add_nodes(first, name, value or {}, earlier or {})
        else:
            _add_keys(entry, name, _by_key(value or {}), _by_key(earlier or {}), _KEYS_IN_ROW if brief else None)
    return entry


def title_of(column: Column) -> str:
    """A duration's cells carry their own unit."""
    return printable(column.name.replace("_ns", "") if column.form == "duration" else column.name)


def _duration(ns: int, brief: bool) -> str:
    return about(ns, digits=4) if brief else format_duration(ns)


def _cell(value: Any, earlier: Any) -> Cell:
    changed = value != earlier or type(value) is not type(earlier)  # Python holds 1, 1.0 and True equal
    number = value if type(value) is int or type(value) is float else None
    return Cell(ABSENT if value is None else show_value(value), changed, number, number is not None)


def _add_nodes(line: dict[Slot, Cell], name: str, values: dict[str, Any], earlier: dict[str, Any]) -> None:
    for node in values.keys() | earlier.keys():
        line[name, node] = _cell(values.get(node), earlier.get(node))


def _by_key(by_node: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    by_key: dict[str, dict[str, Any]] = {}
    for node, values in by_node.items():
        for key, value in values.items():
            by_key.setdefault(key, {})[node] = value
    return by_key


def _add_keys(
    entry: Entry, name: str, values: dict[str, dict[str, Any]], earlier: dict[str, dict[str, Any]], most: int | None
) -> None:
    def dullness(key: str) -> tuple[bool, bool, str]:
        held = list(values.get(key, {}).values())
        return values.get(key) == earlier.get(key), held[1:] == held[:-1], key

    keys = list(values.keys() | earlier.keys())
    if most is not None and len(keys) > most:
        entry.notes.append(f"{printable(name)} has {count(len(keys) - most, 'more key')}")
        keys = heapq.nsmallest(most, keys, key=dullness)
    entry.lines.extend({} for _ in keys[len(entry.lines) :])
    for line, key in zip(entry.lines, sorted(keys, key=natural), strict=False):
        line[name, None] = Cell(printable(key))
        _add_nodes(line, name, values.get(key, {}), earlier.get(key, {}))


def evidence_of(row: Row) -> Iterator[str]:
    """Word what `--context` and `--explain-match` added to a row."""
    for event in row.get("context") or ():
        if "from" in event:
            what = f"received what {event['from'] or 'another node'} sent at {_time_of_day(event['sent'], row)}"
        else:
            variable = event["variable"] + ("" if event["key"] is None else f" of {event['key']}")
            what = f"unset {variable}" if event["value"] is None else f"set {variable} = {show_value(event['value'])}"
        yield printable(f"{_time_of_day(event['time'], row)} {event['node']} {what}")
    for cause in row.get("why") or ():
        if "witness" in cause:
            yield from [_witness(cause["witness"], row)] * ("time" not in row)  # which a row of a cut has shown
            yield _possible(cause, row)
            continue
        name = "" if cause["name"] is None else f"{cause['name']} is "
        key = "" if cause["key"] is None else f" of {cause['key']}"
        age = f"{about(cause['age_ns'])} old" if cause["age_ns"] else "just written"
        yield printable(f"why: {name}{cause['variable']}[{cause['node']}]{key} = {show_value(cause['value'])}, {age}")


def _witness(witness: dict[str, dict[str, str]], row: Row) -> str:
    places = (f"{node} at {_time_of_day(witness[node]['time'], row)}" for node in sorted(witness, key=natural))
    return printable(f"witness: {', '.join(places)}")


def _possible(reason: dict[str, Any], row: Row) -> str:
    if reason["left_out"] is None:
        return "why: this is the state in the order of the stamps, so it needs no skew"
    needs = f"a skew of over {format_duration(reason['skew_ns'] - 1)}"
    return (
        f"why: this state leaves out writes from {_time_of_day(reason['left_out'], row)} on; "
        f"no message orders those before its own, and it needs {needs}"
    )


def _time_of_day(time: str, row: Row) -> str:
    """Leave out the date where it is the row's."""
    date, _, rest = time.partition("T")
    return rest.removesuffix("Z") if str(row.get("time", row.get("start"))).startswith(date) else time
