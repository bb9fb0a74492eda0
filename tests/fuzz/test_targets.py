"""The fuzzers' checks, without atheris: they pass on the product, and fail on a planted fault."""

import io
from pathlib import Path
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from retroscope.api import stream as answers
from retroscope.blockstore.ledger import Ledger
from retroscope.ingest import core, spool
from retroscope.ingest.formats import importer
from retroscope.ingest.formats.errors import BadInput
from retroscope.rql.errors import QueryError
from retroscope.rql.tree import Span
from tools.fuzz import frames, imports
from tools.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds_and_their_mutations_are_accepted_or_refused(name):
    target, random = TARGETS[name], Random(0)
    seeds = list(target.seeds())
    assert sum(map(target.check, seeds)) > len(seeds) / 2
    mutated = {target.mutate(random.choice(seeds), random) for _ in range(40)} - {None, *seeds}
    assert set(map(target.check, mutated)) == {True, False}


def parquet(old, new):
    pq.write_table(pa.table({"time": [1_767_225_600] * 37, "node": ["a"] * 37, "x": [1] * 37}), sink := io.BytesIO())
    return b"\n" + sink.getvalue().replace(old, new)


FOUND = {
    "a number for a condition": ("rql", b"SELECT t, i FROM a WHEN f['n1'] / 0.1"),
    "a field with control characters": ("frames", frames.body(0, {"k\0\0\0": 1})),
    "a long name in a reason": ("frames", frames.body(0, {"kind": "int", "variable": "\0" * 1024})),
    "a footer that Arrow quotes": ("parquet", parquet(b"\x16\x4a\x19\x1c", b"\x1f\x4a\x19\x1c")),
    "a footer that counts no rows": ("parquet", parquet(b"\x16\x4a\x19\x1c", b"\x16\x00\x19\x1c")),
    "half a character": ("regex", "node_name=n\ttime_unit=s\tregex=(?P<time>1) (?P<x>\\C)\n1 é".encode()),
}


@pytest.mark.parametrize(("name", "data"), FOUND.values(), ids=FOUND)
def test_an_input_that_found_a_fault_is_refused(name, data):
    assert TARGETS[name].check(data) is False


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def storing_and_refusing(store, *_):
    store.commit({}, Ledger())
    raise BadInput("too late")


PLANTED = {
    "a crash in a search": ("rql", answers, "on_threads", raising(KeyError("planted")), "planted"),
    "a stray caret": ("rql", answers, "on_threads", raising(QueryError("no", "", Span(0, 999))), "past the query"),
    "a crash behind the checksums": ("frames", core, "check_content", raising(KeyError("planted")), "planted"),
    "a frame that is lost": ("frames", spool._Scan, "__iter__", lambda _: iter(()), "took a sound frame"),
    "a misread token": ("frames", frames, "parse_token", lambda _: (1, frames.RUN), "two spellings"),
    "no reason": ("jsonl", importer, "_read_new", raising(BadInput("")), "gives no reason"),
    "a raw reason": ("parquet", importer, "_read_new", raising(BadInput("\x1b[2J")), "a terminal would obey"),
    "a hidden write": ("csv", importer.Logs, "writes", lambda *_: (), "does not hold what the import reported"),
    "a failed import that stores": ("regex", imports, "import_files", storing_and_refusing, "stored something"),
}


@pytest.mark.parametrize(("name", "owner", "attribute", "fault", "complaint"), PLANTED.values(), ids=PLANTED)
def test_a_planted_fault_is_found(monkeypatch, name, owner, attribute, fault, complaint):
    monkeypatch.setattr(owner, attribute, fault)
    with pytest.raises((AssertionError, KeyError), match=complaint):
        list(map(TARGETS[name].check, TARGETS[name].seeds()))


def test_make_fuzz_runs_every_target():
    assert f"(ONLY),{' '.join(TARGETS)})" in (Path(__file__).parents[2] / "Makefile").read_text()
