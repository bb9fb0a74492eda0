"""Text as a query: parsed, checked, planned, and run or watched over a tiny store."""

from __future__ import annotations

import functools
import itertools
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

from retroscope.api.database import Database
from retroscope.blockstore.ledger import Ledger, Run, Span
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import Series, make_writes, value_columns
from retroscope.rql.errors import QueryError
from retroscope.rql.syntax.parser import Syntax, is_watch, parse
from retroscope.workers.control import Control
from retroscope.workers.json import encode
from retroscope.workers.live.watcher import Watcher
from tools.fuzz.outcomes import check_refusal

_START = 1_767_225_600 * 10**9
_TIMEOUT_S = 2  # a query may be slow by design, but must then stop when it is told to
_NODES = ("n1", "n2", "n3")
_VARIABLES: dict[str, list[Any]] = {
    "i": [1, 2, 0, 2, None, -3],
    "big": [2**63 - 1, -(2**63), 2**53 + 1, 2**63 - 1],
    "f": [0.5, math.inf, -0.0, math.nan, -math.inf, 1e308, 1e308],
    "b": [True, False, True],
    "t": ["leader", "n2", "leader", ""],
    "s": [{1, 2}, {"n1", b"\xff"}, set(), {frozenset([1]), (2,)}],
    "r": [{"a": 1, "l": [1, None]}, {"a": "x"}, [1, [2]]],
    "any": [1, "a", True, 2.5, b"b", [1], {"a": math.inf}, {2}],
    "k": [1, 2, 3, 5, None, 4],
}
QUERIES = [
    "SELECT * FROM a",
    "SELECT i FROM a WHEN EXISTS v, w IN i : (v - w >= 2) AT NODES n1, 'n2' LIMIT 2;",
    "SELECT t, i FROM a WHEN EXISTS m, n IN NODES : (m != n AND t[m] = 'leader' AND t[n] = t[m] AND i[m] = i[n])",
    "SELECT k FROM a PER KEY WHEN MAX(k) - MIN(k) >= 1 OR i['n1'] IS NULL AT ALL_NODES",
    "SELECT MAX(i) - MIN(i) AS lag, t FROM a WHEN lag >= 1 EPISODES LASTING 1ms ORDER BY duration_ns DESC LIMIT 3",
    "SELECT SUM(f) AS x, AVG(big), any['n2'] FROM a SUMMARY EVERY 2ms ORDER BY x_mean",
    "SELECT COUNT(k), CARDINALITY(any) FROM a PER KEY LAST 36500d SUMMARY",
    "SELECT a.i, `c`.i FROM a, c ON TIME '2026-01-01T00:00:00.002Z' TO 1767225600005",
    "SELECT KTH(i, FLOOR(COUNT(NODES) / 2) + 1), {n FOR n IN NODES IF i[n] < MAX(i)} FROM a ON TIME 1767225600004",
    "SELECT s FROM a WHEN FORALL v, w IN s : (v INTERSECT w ISSUBSET v UNION {1} \\ w) # comment",
    "SELECT FLATTEN(s), r['n1'].l[0], r['n2']['a'] AS x FROM a WHEN 2 IN i AND MAX(i) NOT IN (7, 8) ORDER BY x",
    "SELECT i FROM a WHEN EXISTS n IN NODES : (ALIVE(n) && i[n] < PREV(i[n]))",
    "SELECT b FROM a WHEN ONCE(b['n1'], 2ms) || !ALWAYS(MIN(i) > 0) OR SINCE(b['n3'], MAX(f) > 1e6)",
    "SELECT b['n1'] ? -ABS(MIN(big)) * MAX(big) % 7 : CEIL(f['n1'] / 0.1) AS x FROM a /* comment */ EPISODES",
    "SELECT SUM(v * v FOR v IN big IF NODE(v) <> 'n2'), MAX({1, MIN(f)}), MIN(t) FROM a WHEN TRUE IS NOT NULL",
    "EXPLAIN SELECT k FROM a PER KEY WHEN FORALL v IN k : (v > 0 AND ONCE(MAX(i) = 2, 1s)) LAST 5m EPISODES",
    "WATCH SELECT MAX(i) AS x FROM a WHEN x > 1 ON TIME 0 TO '2026-01-02' EPISODES LASTING 1ms LIMIT 5",
    "WATCH SELECT SUM(k) FROM a PER KEY LAST 36500d SUMMARY EVERY 1ms",
    "SELECT COUNT(*) FROM a WHERE i BETWEEN 1 AND 2 GROUP BY i -- SQL",
]
# Not to be run as they stand: they lend their parts.
_EXTREMES = [
    f"SELECT {{{', '.join(_VARIABLES)}, NULL, NODES, FALSE, {{}}, '', '(no key)', `time`, `key`, `start`}} FROM a",
    "SELECT {0, 9223372036854775807, 9223372036854775808, 9007199254740993, 1e308, 1e999, 5e-324, 0.0} FROM a",
    "SELECT {0s, 1ns, 9223372036854775807ns, 106751d, 9223372036854} FROM a",
    "SELECT {'2262-04-11T23:47:16.854775807Z', '1677-09-21T00:12:43.145224193Z', '0001-01-01T00:00+23:59'} FROM a",
]
_CLAUSES = {"per_key": "per_key", "when": "when", "at": "at", "last": "range", "range": "range", "episodes": "shape"}
_CLAUSES |= {name: name for name in ("query", "items", "item", "logs", "names", "shape", "order", "limit")}


def fill(store: Store) -> None:
    """Commit the logs that `QUERIES` ask about."""
    writes = {}
    for log, variable in [*itertools.product("a", _VARIABLES), ("c", "i")]:
        steps = range(len(_VARIABLES[variable]))
        writes[Series(log, variable)] = make_writes(
            time=[_START + step * 10**6 for step in steps],
            node=[_NODES[step % 3] for step in steps],
            key=[["p", "q", "p", None][step % 4] if variable == "k" else None for step in steps],
            **value_columns(_VARIABLES[variable]),
        )
    life = (Span(0, 0, _START, _START + 10**7),)
    store.commit(writes, Ledger({node: Run(node, _START, life, frozenset("ac"), closed=True) for node in _NODES}))


@functools.cache
def _database() -> tuple[Database, object]:
    folder = tempfile.TemporaryDirectory()  # returned, since it is deleted with its last reference
    store = Store.open(Path(folder.name), create=True, block_rows=16, cache_bytes=1 << 24)
    fill(store)
    return Database(store, patience_s=0, shard_rows=4), folder


def check(data: bytes) -> bool:
    text = data.decode(errors="surrogateescape")
    database, _ = _database()
    try:
        if is_watch(text):
            now = database.store.clock()
            encode(list(Watcher(database.store, text, Control(), now=now).advance(database.snapshot(), now)))
        else:
            # The length stands in for options, so that every input is a query and nothing else.
            evidence = len(data) % 3 == 0
            result = database.query(
                text, 1 + len(data) % 2, timeout=_TIMEOUT_S, explain_match=evidence, context=2 * evidence
            )
            assert result.cuts_matched <= result.cuts_examined, "more cuts matched than there are"
            encode(result.rows())
            result.to_arrow()
    except QueryError as error:
        check_refusal(str(error))
        assert error.span is None or 0 <= error.span.start <= error.span.end <= len(text), "it points past the query"
        return False
    return True


def seeds() -> list[bytes]:
    return [query.encode() for query in QUERIES]


def mutate(data: bytes, random: Random) -> bytes | None:
    """Put a part of this or another query in the place of a like part. Changed bytes alone would seldom parse."""
    text = data.decode(errors="replace")
    try:
        old = random.choice(list(_parts(parse(text))))
    except QueryError:
        return None
    lent = [*_lent(), *((part.kind, text[part.span.start : part.span.end]) for part in _parts(parse(text)))]
    same_kind = [typed for kind, typed in lent if kind == old.kind]
    same_role = [typed for kind, typed in lent if _CLAUSES.get(kind) == _CLAUSES.get(old.kind)]
    new = random.choice(random.choice([same_kind, same_role]))
    return (text[: old.span.start] + new + text[old.span.end :]).encode()


@functools.cache
def _lent() -> list[tuple[str, str]]:
    texts = [*QUERIES[:-1], *_EXTREMES]
    return sorted(
        {(part.kind, text[part.span.start : part.span.end]) for text in texts for part in _parts(parse(text))}
    )


def _parts(syntax: Syntax) -> Iterator[Syntax]:
    for part in filter(None, syntax.parts):
        yield part
        yield from _parts(part)
