import enum
import math

import numpy as np
import pytest
from msgspec import msgpack

import retrolog
from retrolog.frame import MAX_NAME_BYTES
from retrolog.values import MAX_DEPTH, MAX_VALUE_BYTES
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.values import values_of
from retroscope.blockstore.writes import Change, Series
from tests.support.client import drained, gaps, lingering_gaps, runs, times, values
from tests.support.stored import stored_writes


@pytest.fixture
def node(tmp_path):
    with retrolog.connect(tmp_path, "n1") as node:
        yield node


@pytest.fixture
def log(node):
    return node.log("app")


@pytest.fixture
def finish(node, tmp_path):
    def finish():
        assert node.close()
        return drained(tmp_path)

    return finish


def nested(depth):
    return [nested(depth - 1)] if depth else 0


class Role(enum.Enum):
    LEADER = "leader"


class Unreadable(dict):
    def items(self):
        raise OSError("not now")

    keys = __iter__ = items


AS_THEY_ARE = [
    True,
    False,
    0,
    -(2**63),
    2**63 - 1,
    1.0,
    -0.0,
    math.inf,
    "",
    "é\0😀",
    "x" * MAX_VALUE_BYTES,
    b"\xc1",
    [],
]
AS_THEY_ARE += [[1, None, "a"], {"a": {"b": [1.5]}}, frozenset({1}), frozenset(), nested(MAX_DEPTH), None]
CONVERTED = [((1, 2), [1, 2]), (Role.LEADER, "leader"), (np.int32(3), 3), (np.arange(2), [0, 1]), (math.nan, None)]
CONVERTED += [(bytearray(b"a"), b"a"), ("\ud800", "\\ud800"), ({"a": 1}.keys(), frozenset("a"))]


@pytest.mark.parametrize("key", [None, "k", "é", 7])
def test_values_come_back_with_their_types(log, finish, key):
    # Twice each, since a variable's second write of a kind takes a shorter path.
    pairs = [pair for pair in [*zip(AS_THEY_ARE, AS_THEY_ARE, strict=True), *CONVERTED] for _ in range(2)]
    for logged, _ in pairs:
        log.set("x", logged, key=key)
    store = finish()
    assert list(map(repr, values(store, "x"))) == [repr(stored) for _, stored in pairs]
    assert {write[4] for write in stored_writes(store)} == {key and str(key)}
    assert gaps(store) == []


def test_a_value_is_copied_when_it_is_logged(log, finish):
    value = {"peers": ["a"]}
    log.set("x", value)
    value["peers"].append("b")
    assert values(finish(), "x") == [{"peers": ["a"]}]


def test_an_update_is_one_step(log, finish):
    log.update({"key": 1, "term": 2}, key="k", role="leader", term=3, gone=None)
    log.update()
    writes = stored_writes(finish())
    assert len({write[0] for write in writes}) == 1
    assert [write[3:] for write in writes] == [
        ("gone", "k", None),
        ("key", "k", 1),
        ("role", "k", "leader"),
        ("term", "k", 3),
    ]


def test_add_and_remove_are_stored_as_changes(log, finish):
    log.set("peers", {"a"})
    log.add("peers", "b")
    log.add("peers", (1, 2))
    log.remove("peers", "a")
    log.unset("peers")
    store = finish()
    [[table]] = (tables.values() for tables in Reader(store, store.snapshot()).scan([Series("app", "peers")]))
    assert values_of(table) == [{"a"}, "b", (1, 2), "a", None]
    assert table["change"].to_pylist() == [None, Change.ADD, Change.ADD, Change.REMOVE, None]


@pytest.mark.parametrize("name", ["../../x", "a/b\\c", "\0", " ", "'; DROP --", "\x1b[2J\n", "é" * 512, "receipts"])
def test_any_text_is_a_name(tmp_path, name):
    with retrolog.connect(tmp_path / "store", name) as node:
        node.log(name).set(name, 1, key=name)
        node.log("").set("", 2, key="")
    writes = stored_writes(drained(tmp_path / "store"))
    assert [write[1:] for write in writes] == [(name, name, name, name, 1), (name, "", "", "", 2)]
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


LOOP = []
LOOP.append(LOOP)
BAD = {
    "an object": object(),
    "a huge integer": 2**63,
    "a long text": "x" * (MAX_VALUE_BYTES + 1),
    "a long text in bytes": "é" * MAX_VALUE_BYTES,
    "a loop": LOOP,
    "too deep": nested(MAX_DEPTH + 1),
    "a billion shared items": [[[0] * 1000] * 1000] * 1000,
    "integer fields": {1: 2},
    "a mapping that raises": Unreadable(),
    "a damaged packed set": msgpack.Ext(1, b"\xc1"),
}


@pytest.mark.parametrize("bad", BAD)
def test_a_bad_value_is_a_gap_until_the_next_good_one(node, log, finish, bad):
    for value in ("text", 1, BAD[bad]):
        log.set("x", value)
    log.set("x", 5, key="another")
    node.flush()
    log.set("x", 2)
    store = finish()
    [gap], (_, before, other, after) = gaps(store), times(store, "x")
    assert values(store, "x") == ["text", 1, 5, 2]
    assert (gap.cause, gap.node, gap.logs, gap.variable) == ("value", "n1", {"app"}, "x")
    assert before < gap.start < other and gap.end == after - 1
    assert node.stats().bad_values == 1
    assert node.stats().last_error.startswith("cannot log 'x': ")


@pytest.mark.parametrize(
    ("call", "logs", "variable"),
    [
        (lambda node, log: log.set("x", object()), {"app"}, "x"),
        (lambda node, log: (log.add("x", object()), log.add("x", 1)), {"app"}, "x"),
        (lambda node, log: log.set("x", 1, key=[]), {"app"}, "x"),
        (lambda node, log: log.set("x", 1, key="k" * (MAX_NAME_BYTES + 1)), {"app"}, "x"),
        (lambda node, log: log.set([], 1), {"app"}, None),
        (lambda node, log: log.update(7), {"app"}, None),
        (lambda node, log: node.log(None).set("x", 1), None, None),
    ],
)
def test_a_loss_that_nothing_mends_lingers(node, log, finish, call, logs, variable):
    log.set("x", 0)
    call(node, log)
    [gap] = lingering_gaps(finish())
    assert (gap.cause, gap.logs, gap.variable) == ("value", logs, variable)


def test_an_update_keeps_its_good_values_unless_it_is_too_large(log, finish):
    log.update(a=1, b=object())
    log.update(dict.fromkeys("cde", "x" * 200_000))
    store = finish()
    assert [write[3] for write in stored_writes(store)] == ["a"]
    assert sorted(gap.variable for gap in lingering_gaps(store)) == list("bcde")


def test_thousands_of_bad_values_make_few_gaps_that_cover_them(log, finish):
    for number in range(3000):
        log.set(f"{number:01000}", object())
    log.set("x", 1)
    store = finish()
    found = lingering_gaps(store)
    assert len(found) < 200 and values(store, "x") == [1]
    assert any(gap.variable is None and gap.start < times(store, "x")[0] for gap in found)


def test_more_variables_than_are_cached(log, finish, monkeypatch):
    monkeypatch.setattr(retrolog.log, "_MAX_CACHED_OPS", 3)
    writes = [write for number in range(10) for write in [(f"v{number}", number), ("x", number)]]
    for write in writes:
        log.set(*write)
    assert [(write[3], write[5]) for write in stored_writes(finish())] == writes


def test_a_log_past_the_limit_on_names_is_refused(node, finish):
    for number in range(66):
        node.log(f"{number:01000}").set("x", number)
    store = finish()
    assert values(store, "x") == list(range(65))
    assert len(runs(store)[0].logs) == 65
    assert [gap.cause for gap in lingering_gaps(store)] == ["value"]
