"""Conditions that no rule reduces to one aggregate, beside the same written by hand in Polars, on one core."""

from __future__ import annotations

import os
import tempfile
from functools import partial, reduce
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import retroscope
from benchmarks.figures import Figure
from benchmarks.workloads import in_turns, labels, stamps
from retroscope.blockstore.ledger import Ledger, Run, Span
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import Series, make_writes

_EVENTS = 1_500_000  # of each variable
_SECOND_NS = 10**9
CONDITIONS = {
    "one term, commits apart": "EXISTS a, b IN NODES : (term[a] = term[b] AND ABS(commit[a] - commit[b]) > 5)",
    "one node ahead": "COUNT(n FOR n IN NODES IF commit[n] = MAX(commit)) < 2",
    "a leader of an older term": "EXISTS n IN NODES : (term[leader[n]] < term[n])",
    "no live leader": 'NOT EXISTS n IN NODES : (role[n] = "leader" AND ALIVE(n))',
    "a recent leader lags": 'EXISTS n IN NODES : (ONCE(role[n] = "leader", 1s) AND commit[n] > applied[n] + 3)',
    "two live leaders": """EXISTS a, b IN NODES :
        (a != b AND role[a] = "leader" AND role[b] = "leader" AND term[a] = term[b] AND ALIVE(a) AND ALIVE(b))""",
    "a load far above the mean": "EXISTS v IN load : (v > 1.5 * AVG(load))",
    "texts in order": 'COUNT(r FOR r IN role IF r < "g") < COUNT(role) - 1 OR MAX(role) IN ("candidate", "none")',
}
_WIDE = ("no live leader", "a recent leader lags", "two live leaders")
_COLUMNS = {"term": "int", "commit": "int", "applied": "int", "role": "text", "leader": "text", "load": "float"}


def run() -> list[Figure]:
    os.environ["POLARS_MAX_THREADS"] = "1"
    figures = []
    with tempfile.TemporaryDirectory() as name:
        folders = {nodes: Path(name, str(nodes)) for nodes in (5, 10, 1000)}
        lives = {nodes: store_cluster(folder, nodes) for nodes, folder in folders.items()}
        for question in CONDITIONS:
            ours, theirs = partial(_ours, folders[5], question), partial(_polars, folders[5], question, lives[5])
            (cuts, matched), by_hand = ours(), theirs()
            if (cuts, matched) != by_hand or not 0 < matched < cuts:
                raise AssertionError(f"{question}: Polars counts {by_hand}, and Retroscope {cuts, matched}")
            seconds, polars_seconds = in_turns(ours, theirs)
            figures.append(Figure(f"{question}: Retroscope", cuts / seconds / 1e6, "M cuts/s"))
            figures.append(Figure(f"{question}: over Polars", polars_seconds / seconds, "x", at_least=1))
        for question in _WIDE:
            few, many = (partial(_ours, folders[nodes], question) for nodes in (10, 1000))
            few_seconds, many_seconds = in_turns(few, many)
            ratio = (many_seconds / many()[0]) / (few_seconds / few()[0])
            figures.append(Figure(f"{question}: a cut at 1,000 nodes over 10", ratio, "x", at_most=3))
    return figures


def store_cluster(folder: Path, nodes: int, events: int = _EVENTS) -> dict[str, list[tuple[int, int]]]:
    """Every variable is written in rounds, at times of its own. Return each node's runs, of which it has two."""
    rng, rounds = np.random.default_rng(nodes), np.arange(events) // nodes
    term = rounds // 400

    def rarely() -> Any:
        return rng.random(events) < 1e-3 / nodes

    def roles(node: Any) -> Any:
        leads = (node == term % nodes) & (rounds % 400 > 1) | rarely()
        return pa.DictionaryArray.from_arrays(leads.astype(np.int32), ["follower", "leader"])

    makers = {
        "term": lambda _: term - rarely(),
        "commit": lambda _: rounds // 4 + 9 * rarely(),
        "applied": lambda _: rounds // 4 - 9 * rarely(),
        "role": roles,
        "leader": lambda _: labels("n", term % nodes, nodes),
        "load": lambda _: 1 + rng.integers(0, 64, events) / 256 + 4.0 * rarely(),
    }
    tables, steps = {}, stamps(rng, events)
    for at, (name, make) in enumerate(makers.items()):
        node = rng.permuted(np.tile(np.arange(nodes), (events // nodes, 1)), axis=1).ravel()
        times = steps + rng.integers(0, 100, events) * 8 + at  # so that no two variables share a time
        tables[Series("raft", name)] = make_writes(
            time=times, node=labels("n", node, nodes), **{_COLUMNS[name]: make(node)}
        )
    first, last = int(steps[0]), int(steps[-1]) + 1000
    stops = rng.integers(first, last - _SECOND_NS, nodes).tolist()
    lives = {f"n{node}": [(first, stop), (stop + _SECOND_NS // 2, last)] for node, stop in enumerate(stops)}
    runs = {
        f"{node}-{start}": Run(node, start, (Span(0, 0, start - 1, end),), frozenset({"raft"}), closed=True)
        for node in lives
        for start, end in lives[node]
    }
    Store.open(folder, create=True).commit(tables, Ledger(runs))
    return lives


def _ours(folder: Path, question: str) -> tuple[int, int]:
    result = retroscope.open(folder).query(f"SELECT 1 AS one FROM raft WHEN {CONDITIONS[question]}", workers=1)
    return result.cuts_examined, result.cuts_matched


def _polars(folder: Path, question: str, lives: dict[str, list[tuple[int, int]]]) -> tuple[int, int]:
    """Merge the variables by time, fill each node's values forward, and write the condition out over the columns."""
    import polars as pl

    nodes, time = list(lives), pl.col("time")
    words = CONDITIONS[question].replace('"leader"', "")
    types = {"role": pl.Enum(["candidate", "follower", "leader", "none"]), "leader": pl.Enum(nodes)}
    named = [name for name in _COLUMNS if name in words]

    def read(name: str) -> Any:
        value = pl.col(_COLUMNS[name]).cast(types[name]) if name in types else pl.col(_COLUMNS[name])
        rows = pl.scan_parquet(folder / "blocks" / "*.parquet").filter(pl.col("variable") == name)
        own = [
            value.alias(name) if other == name else pl.lit(None, types.get(other, pl.Int64)).alias(other)
            for other in named
        ]
        return rows.select(time.cast(pl.Int64), pl.col("node").cast(pl.Enum(nodes)), *own)

    merged = reduce(lambda left, right: left.merge_sorted(right, "time"), map(read, named))
    if "ALIVE" in words:  # a stop and a restart are cuts too
        edges = sorted(edge for (_, stop), (restart, _) in lives.values() for edge in (stop + 1, restart))
        blank = pl.DataFrame(schema=merged.collect_schema()).clear(len(edges))
        merged = merged.merge_sorted(blank.with_columns(time=pl.Series(edges)).lazy(), "time")
    filled = (pl.when(pl.col("node") == n).then(name).forward_fill().alias(name + n) for name in named for n in nodes)
    term, commit, applied, role, leader, load = ({n: pl.col(name + n) for n in nodes} for name in _COLUMNS)
    some, pairs = pl.any_horizontal, list(combinations(nodes, 2))
    leads = {n: role[n] == "leader" for n in nodes}
    alive = {n: some(time.is_between(*run) for run in lives[n]) for n in nodes}

    def led_lately(n: str) -> Any:
        return leads[n] | (pl.when(leads[n].shift()).then(time).forward_fill() > time - _SECOND_NS)

    conditions = {
        "one term, commits apart": lambda: some(
            (term[a] == term[b]) & ((commit[a] - commit[b]).abs() > 5) for a, b in pairs
        ),
        "one node ahead": lambda: pl.sum_horizontal(commit[n] == pl.max_horizontal(commit.values()) for n in nodes) < 2,
        "a leader of an older term": lambda: some(
            pl.coalesce(pl.when(leader[n] == m).then(term[m]) for m in nodes) < term[n] for n in nodes
        ),
        "no live leader": lambda: ~some(leads[n] & alive[n] for n in nodes).fill_null(False),
        "a recent leader lags": lambda: some(led_lately(n) & (commit[n] > applied[n] + 3) for n in nodes),
        "two live leaders": lambda: some(
            leads[a] & leads[b] & (term[a] == term[b]) & alive[a] & alive[b] for a, b in pairs
        ),
        "a load far above the mean": lambda: pl.max_horizontal(load.values()) > 1.5 * pl.mean_horizontal(load.values()),
        "texts in order": lambda: (
            (
                pl.sum_horizontal(role[n] < "leader" for n in nodes)
                < pl.sum_horizontal(role[n].is_not_null() for n in nodes) - 1
            )
            | pl.max_horizontal(role[n].to_physical() for n in nodes).is_in([0, 3])
        ),
    }
    cuts, matched = (
        merged.select(time, *filled).select(pl.len(), conditions[question]().sum().alias("n")).collect().row(0)
    )
    return cuts, matched
