"""Taking a script's case through every way in which a query can be asked."""

import asyncio
import json
import re
import threading
from collections import Counter
from typing import NamedTuple

import httpx
from prometheus_client import CollectorRegistry

from retroscope import QueryError
from retroscope.api.database import Database
from retroscope.monitors.runner import Runner
from retroscope.rql.check.query import check
from retroscope.rql.syntax.clauses import split
from retroscope.rql.times import format_time
from retroscope.rql.tree import Episodes
from retroscope.server.app import make_app
from retroscope.server.service import Limits, Service
from tests.support.cases import writes_of
from tests.support.engine import TYPE_ERROR, expected, store_trace
from tests.support.live import believed, name_of
from tests.support.naive import catalog_of
from tests.support.naive_evidence import assert_evidence
from tests.support.receipts import commit_receipts
from tests.support.strategies import Trace

_HOUR_NS = 3600 * 10**9
_WATCH_TIMEOUT_S = 60


class Refusal(NamedTuple):
    message: str
    line: int | None = None
    column: int | None = None


class Answer(NamedTuple):
    rows: list
    counts: tuple  # matched, examined
    warnings: list


class CaseFailure(AssertionError):
    """The message begins with the case's file and line, and names each way that gave something else."""


class Loaded:
    """A script's load in a store, with a server in this process."""

    def __init__(self, load, folder):
        self._receipts = load.receipts
        self._trace = _trace_of(load)
        self._catalog = catalog_of(self._trace.writes)
        self._newest = max(last for _, _, last in self._trace.runs)
        # Even a small load has borders between blocks and between shards, and a large one has few.
        half = (len(self._trace.writes) + 1) // 2
        store = store_trace(folder, self._trace, seed=half, block_rows=max(half, 4))
        commit_receipts(store, load.receipts)
        self._database = Database(store)
        self._sharded = Database(store, shard_rows=half)
        registry = CollectorRegistry()
        self._app = make_app(Service(self._database, Limits(), registry), Runner(self._database, ()), registry)

    def run(self, case):
        """Raise `CaseFailure` unless every way gives what the case expects."""
        try:
            query = check(case.query, self._catalog, now=self._trace.now)
        except QueryError as error:
            query, naive = None, _refusal_of(error)
        else:
            answer = expected(self._trace, case.query)
            naive = _answer_of({**answer, "warnings": []}) if answer else None
        # Where the script gives no counts, the naive evaluator's are required.
        counts = case.counts or (naive.counts if isinstance(naive, Answer) else None)
        options = {"explain_match": case.explain_match, "context": case.context}

        def judge(found):
            _assert_outcome(case, found, counts)
            if isinstance(found, Answer) and any(options.values()):
                assert_evidence(query, self._trace, found.rows, receipts=self._receipts, **options)

        ways = {
            "naive evaluator": lambda: _assert_naive(case, naive, counts),
            "stored query": lambda: judge(_stored(self._sharded, case.query, options)),
            "HTTP": lambda: judge(asyncio.run(self._post({"query": case.query, **options}))),
            "WATCH": lambda: self._assert_watched(case, query, counts),
        }
        if case.error and query and query.order:
            del ways["naive evaluator"]  # it does not check ORDER BY's column, which only a plan knows
        problems = []
        for name, way in ways.items():
            try:
                way()
            except Exception as error:  # a crash must name its case too
                problems.append((name, error))
        if problems:
            lines = [f"{name}: {type(error).__name__}: {error}" for name, error in problems]
            raise CaseFailure("\n".join([f"{case.place}: {case.query}", *lines])) from problems[0][1]

    async def _post(self, question):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(self._app), base_url="http://127.0.0.1") as client:
            response = await client.post("/api/query", json=question)
        body = response.json()
        if response.status_code == 400:
            return Refusal(body["error"], body.get("line"), body.get("column"))
        assert response.status_code == 200 and body["complete"], response.text
        return _answer_of(body)

    def _assert_watched(self, case, query, counts):
        if query is None:
            first = self._watch(case.query, until=lambda _: True)
            if isinstance(first, Refusal) or not case.error:
                _assert_outcome(case, first, counts)
            else:  # a name that the store lacks may yet appear
                (update,) = first
                waits = any(text.startswith("waiting") and case.error[2] in text for text in update.warnings)
                assert waits and not (update.rows or update.complete or update.finished), f"it gave {update}"
            return
        if query.order or (query.summary and not query.summary.every_ns):
            found = self._watch(case.query, until=lambda _: True)
            assert isinstance(found, Refusal) and "WATCH" in found.message, f"expected a refusal, got {found}"
            return

        updates = self._watch_all_history(case.query, query)
        if isinstance(updates, Refusal) or case.rows is None:
            _assert_outcome(case, updates, counts)
            return
        assert not any(update.revision for update in updates), "it revised its answer, though no event was late"
        last = updates[-1]
        assert last.complete and not last.warnings, f"it is incomplete: {last.warnings}"
        if query.limit is None:  # a WATCH that ends at its LIMIT has counted as far as it happened to read
            _assert_counts((last.cuts_matched, last.cuts_examined), counts)
        if isinstance(query.shape, Episodes):  # which are given twice, and not in the order of their starts
            rows, wanted = believed(updates), Counter(map(name_of, _without_evidence(case.rows)))
            assert rows == wanted, f"expected {list(wanted.elements())}, got {list(rows.elements())}"
        else:
            _assert_rows([row for update in updates for row in update.rows], _without_evidence(case.rows))

    def _watch_all_history(self, text, query):
        if re.search(r"\bLAST \d", text, re.IGNORECASE):  # it never ends
            end = format_time(max(self._newest, query.start))
            return self._watch(text, until=lambda update: update.finished or (update.watermark or "") >= end)
        if query.start is None:  # it would begin at the watermark
            parts = split(text)
            text = f'{parts.head} ON TIME 0 TO "{format_time(self._newest)}" {parts.shape} {parts.ending}'
        return self._watch(text, until=lambda update: update.finished)

    def _watch(self, text, until):
        """Return the updates up to the first that satisfies `until`, or a `Refusal`."""
        updates = []
        try:
            with self._database.watch(text) as watch:
                timeout = threading.Timer(_WATCH_TIMEOUT_S, watch.cancel)
                timeout.start()
                try:
                    for update in watch:
                        updates.append(update)
                        if until(update):
                            return updates
                finally:
                    timeout.cancel()
        except QueryError as error:
            return _refusal_of(error)
        raise AssertionError(f"it did not reach its end: {updates[-1:]}")


def _trace_of(load):
    """A node's run lasts from an event to its next `stops`, or else to its last event."""
    writes = [*load.writes, *(write for name in load.imports for write in writes_of(name))]
    signs = {(each.time, each.node) for each in (*writes, *load.receipts)} | set(load.stops)
    runs, running = [], {}
    for time, node in sorted(signs):
        running[node] = (node, running[node][1] if node in running else time, time)
        if (time, node) in load.stops:
            runs.append(running.pop(node))
    now = max(signs)[0] + _HOUR_NS if load.now is None else load.now
    return Trace(sorted(writes, key=lambda write: write.time), [*runs, *running.values()], now)


def _stored(database, text, options):
    try:
        result = database.query(text, workers=2, **options)
        rows = result.rows()
    except QueryError as error:
        return _refusal_of(error)
    assert result.complete, result.warnings
    return Answer(rows, (result.cuts_matched, result.cuts_examined), list(result.warnings))


def _answer_of(body):
    return Answer(body["rows"], (body["cuts_matched"], body["cuts_examined"]), body["warnings"])


def _refusal_of(error):
    return Refusal(error.message, error.line, error.column)


def _assert_naive(case, found, counts):
    """The naive evaluator gives None for a type error, and no evidence."""
    if found is None:
        assert case.is_type_error, "it met a type error"
    elif isinstance(found, Answer) and case.rows is not None:
        _assert_rows(found.rows, _without_evidence(case.rows))
        _assert_counts(found.counts, counts)
    else:
        assert not case.is_type_error, f"expected a type error, got {found}"
        _assert_outcome(case, found, counts)


def _assert_outcome(case, found, counts):
    if case.is_type_error:
        is_right = isinstance(found, Refusal) and re.search(TYPE_ERROR, found.message)
        assert is_right, f"expected a type error, got {found}"
    elif case.error:
        line, column, words = case.error
        is_right = isinstance(found, Refusal) and (found.line, found.column) == (line, column)
        assert is_right and words in found.message, f"expected error {line}:{column} {words}, got {found}"
    else:
        assert isinstance(found, Answer) and not found.warnings, f"expected a complete answer, got {found}"
        _assert_rows(found.rows, case.rows)
        _assert_counts(found.counts, counts)


def _assert_counts(found, wanted):
    assert found == wanted, f"expected (matched, examined) cuts {wanted}, got {found}"


def _assert_rows(found, wanted):
    found, wanted = (list(map(_spelled, rows)) for rows in (found, wanted))
    assert found == wanted, "\n  ".join(["expected", *wanted]) + "\n  ".join(["\nbut got", *found])


def _spelled(row):
    """Spell a row so that TRUE, 1 and 1.0 differ, and so that an infinity is the text that HTTP gives for it."""
    row = json.loads(json.dumps(row), parse_constant=str)
    if "why" in row:  # its order is not promised
        row["why"].sort(key=lambda item: json.dumps(item, sort_keys=True))
    return json.dumps(row, sort_keys=True, ensure_ascii=False)


def _without_evidence(rows):
    return [{name: value for name, value in row.items() if name not in ("why", "context")} for row in rows]
