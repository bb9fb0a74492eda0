"""The demo's queries. What is said of each answer is read from its rows."""

from __future__ import annotations

import re
import shlex
import shutil
import sys
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from rich.text import Text

import retroscope
from retroscope.api.database import Database
from retroscope.api.remote import Server
from retroscope.demo import race
from retroscope.demo.cluster import SKEW_MS
from retroscope.demo.worker import MARGIN_MS
from retroscope.output.summary import caveats, summary
from retroscope.output.table import Table
from retroscope.output.terminal import Screen
from retroscope.output.text import about, count, percent, printable
from retroscope.rql.times import parse_time
from retroscope.workers.rows import Row

_ROWS_SHOWN = 5
_RACES_SHOWN = 2
_STALE = "WHEN EXISTS v1, v2 IN vr1 : (v1 - v2 >= 2)"
_EPISODES = "SELECT MAX(vr1) - MIN(vr1) AS lag, MAX(client_connections) AS load FROM setd WHEN lag >= 2 EPISODES"


class Step(NamedTuple):
    question: str
    query: str
    shown: Callable[[list[Row]], int]  # where the rows worth a look begin
    finding: Callable[[list[Row]], str]  # both are given at least one row


def introduce(screen: Screen) -> None:
    leader, *_, crowded = SKEW_MS
    clocks = ", ".join(f"{name} by {skew_ms:+} ms" for name, skew_ms in SKEW_MS.items())
    screen.print(Text("Running setd, a replicated store, as three processes", "bold"))
    screen.say(
        f"{leader} takes the writes and replicates them over sockets, while crowds of readers come and "
        f"go at {crowded}. The wall clocks are off: {clocks}. Each process logs vr1, its version of the register r1, "
        "and client_connections."
    )


def tour(screen: Screen, store: str, hand_overs: list[race.HandOver]) -> None:
    database = retroscope.open(store)
    for number, step in enumerate(STEPS, 1):
        screen.print(Text(f"\n{number}. {step.question}", "bold"))
        rows = _ask(screen, database, step.query, step.shown)
        screen.say(step.finding(rows) if rows else "No cut matches in this run.")
    screen.print(Text(f"\n{len(STEPS) + 1}. Did two workers ever hold one lock?", "bold"))
    _show_race(screen, database, hand_overs)
    _suggest(screen, store)


def _ask(
    screen: Screen,
    database: Database | Server,
    query: str,
    shown: Callable[[list[Row]], int] = lambda rows: 0,
    most_rows: int = _ROWS_SHOWN,
) -> list[Row]:
    """Show a query and some rows of its answer, and return them all."""
    fits = screen.room is None or len(query) <= screen.room
    screen.print(Text((query if fits else re.sub(" (?=WHEN|AND)", "\n  ", query)) + "\n", "cyan"))
    started_ns = time.monotonic_ns()
    with database.stream(query) as stream:
        rows = list(stream)
    elapsed_ns = time.monotonic_ns() - started_ns
    first = max(min(shown(rows), len(rows) - most_rows), 0) if rows else 0
    table = Table(stream.columns, stream.nodes, screen.room)
    for page in table.pages(rows[first : first + most_rows]):
        screen.show(page)
    if len(rows) > most_rows:
        legend = f"; {table.legend}" if table.legend else ""
        screen.print(Text(f"rows {first + 1} to {first + most_rows} of {len(rows):,}{legend}", "dim"))
    for line in (summary(stream, elapsed_ns), *caveats(stream), ""):
        screen.print(line)
    return rows


def _show_race(screen: Screen, database: Database | Server, hand_overs: list[race.HandOver]) -> None:
    giver, taker = race.SKEW_MS
    screen.say(
        f"Two more processes shared a lock by lease, and {giver} handed it to {taker} {len(hand_overs)} times. {giver} "
        f"lets go {MARGIN_MS} ms before its lease ends, but its clock is {race.APART_MS} ms behind {taker}'s."
    )
    screen.print("")
    plain = _rounds_of(_ask(screen, database, race.PLAIN, most_rows=_RACES_SHOWN), hand_overs)
    overlaps = {at: each.overlap_ns for at, each in enumerate(hand_overs) if each.overlap_ns}
    screen.say(
        f"In the order of the stamps, {len(plain) or 'none'} of the hand-overs had two holders. But these processes "
        f"share a machine, and by its clock {len(overlaps)} did, for up to {about(max(overlaps.values(), default=0))}. "
        f"POSSIBLY searches every order that the messages and {race.BOUND_MS} ms of skew allow:"
    )
    screen.print("")
    found = _rounds_of(_ask(screen, database, race.POSSIBLY, most_rows=_RACES_SHOWN), hand_overs)
    others = len(found - overlaps.keys())
    screen.say(
        f"POSSIBLY finds {len(found & overlaps.keys())} of the {len(overlaps)} true overlaps"
        + (f", and {count(others, 'more hand-over')} where the logs cannot rule one out. " if others else ". ")
        + "Each witness gives the last write of each worker in a state with two holders, which no message rules out."
    )


def _rounds_of(rows: list[Row], hand_overs: list[race.HandOver]) -> set[int]:
    """Return which hand-overs have a row. A topic that was used before also has rows of earlier demos."""
    starts = [each.start for each in hand_overs]
    return {bisect_right(starts, parse_time(row["time"])) - 1 for row in rows} - {-1}


def _suggest(screen: Screen, store: str) -> None:
    screen.print(Text("\nThe store is yours to explore", "bold"))
    if not shutil.which("retroscope") and (activate := Path(sys.prefix, "bin", "activate")).exists():
        screen.print(Text(f". {printable(shlex.quote(str(activate)))}", "cyan"), soft_wrap=True)  # as after `make demo`
    option = f"--store {printable(shlex.quote(store))}"
    for command in (
        f"info {option}",
        f"query {option} --explain-match --context 3 \\\n  'SELECT vr1 FROM setd {_STALE} LIMIT 1'",
        f"""check {option} \\\n  'SELECT vr1 FROM setd WHEN vr1["n3"] > vr1["n1"]'""",
    ):
        screen.print(Text(f"retroscope {command}", "cyan"), soft_wrap=True)  # whole, so that it can be pasted


def _spread(by_node: dict[str, int]) -> int:
    return max(by_node.values(), default=0) - min(by_node.values(), default=0)


def _hindmost(row: Row) -> str:
    versions: dict[str, int] = row["vr1"]
    return min(versions, key=versions.__getitem__)


def _straggler(rows: list[Row]) -> tuple[str, str]:
    """Return the node that is most often last, and in what share of the cuts."""
    node, cuts = Counter(map(_hindmost, rows)).most_common(1)[0]
    return node, percent(cuts, len(rows))


def _widest_gap(rows: list[Row]) -> int:
    return max(_spread(row["vr1"]) for row in rows)


def _well_behind(rows: list[Row]) -> int:
    half = _widest_gap(rows) / 2
    return next(at for at, row in enumerate(rows) if _spread(row["vr1"]) >= half)


def _every_cut(rows: list[Row]) -> str:
    leader = next(iter(SKEW_MS))
    ahead = sum(max(row["vr1"].values()) > row["vr1"].get(leader, 0) for row in rows)
    return (
        "Each row is a consistent cut: the state of all three processes at one time of their hybrid logical clock. "
        f"Merged by wall clock, the logs would show followers holding versions that {leader} had yet to write. "
        f"That happens in {ahead:,} of these cuts."
    )


def _staleness(rows: list[Row]) -> str:
    node, share = _straggler(rows)
    return (
        f"One version behind is a write in flight; two is a stale replica. {node} is last in {share} of these cuts, "
        f"and the gap reaches {_widest_gap(rows)} versions."
    )


def _beside_connections(rows: list[Row]) -> str:
    node, _ = _straggler(rows)
    own: list[int] = []
    others: list[int] = []
    for row in rows:
        connections = dict(row["client_connections"])
        own.append(connections.pop(node, 0))
        others += connections.values()
    return (
        f"Naming a second variable adds its writes as cuts. In them {node} has up to {count(max(own), 'client')}, "
        f"while no other node has more than {max(others, default=0)}."
    )


def _imbalance(rows: list[Row]) -> str:
    both = sum(row["client_connections"][_hindmost(row)] == max(row["client_connections"].values()) for row in rows)
    return (
        f"In {percent(both, len(rows))} of these cuts, the node that is last is also the one with the most clients: "
        "in setd, replicated writes queue behind reads."
    )


def _episodes(rows: list[Row]) -> str:
    longest = max(rows, key=lambda row: row["duration_ns"])
    return (
        f"EPISODES folds each run of matching cuts into a row: {count(sum(row['cuts'] for row in rows), 'cut')} into "
        f"{count(len(rows), 'episode')}. The longest lasted {about(longest['duration_ns'])}, with up to "
        f"{count(longest['load_max'], 'client')} on one node and a gap of up to {longest['lag_max']} versions."
    )


STEPS = (
    Step("What did the replicas hold?", "SELECT vr1 FROM setd;", lambda rows: 8, _every_cut),
    Step("When was a replica stale?", f"SELECT vr1 FROM setd {_STALE}", lambda rows: 0, _staleness),
    Step(
        "What else was going on?",
        f"SELECT vr1, client_connections FROM setd {_STALE}",
        _well_behind,
        _beside_connections,
    ),
    Step(
        "Does staleness come with uneven load?",
        f"SELECT vr1, client_connections FROM setd {_STALE} AND EXISTS c1, c2 IN client_connections: (c1 - c2 > 50)",
        lambda rows: 0,
        _imbalance,
    ),
    Step("How often, and for how long?", _EPISODES, lambda rows: 0, _episodes),
)
