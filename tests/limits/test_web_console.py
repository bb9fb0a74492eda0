"""The console is given no more than it can draw, and is told what was left out."""

import retrolog
from retroscope.blockstore.store import Store
from retroscope.workers.control import Control
from retroscope.workers.timeline.moment import moment
from retroscope.workers.timeline.summary import summarise
from retroscope.workers.timeline.tail import Tail
from retroscope.workers.timeline.view import View
from tests.limits.page import stated
from tests.support.client import T0, Wall, drained
from tests.support.stored import commit_writes
from tests.support.stores import write

MANY = 2000


def views(writes, text):
    store = Store.open("store", create=True)
    commit_writes(store, writes)
    return [View(store, store.snapshot, text, None, Control(), purpose) for purpose in ("timeline", "moment")]


def test_variables():
    drawn, shown = stated("Variables on the timeline"), stated("Variables in State")
    names = [f"x{at}" for at in range(10 * shown)]
    asked, at_a_moment = views([write(T0, 1, variable=name) for name in names], f"SELECT {', '.join(names)} FROM log")
    timeline, state = summarise(asked, T0, T0 + 1, 100), moment(at_a_moment, T0, "stay")
    assert (len(timeline["variables"]), timeline["hidden_variables"]) == (drawn, len(names) - drawn)
    assert (len(state["variables"]), state["hidden_variables"]) == (shown, len(names) - shown)


def test_nodes():
    tracks, shown = stated("Tracks on the timeline"), stated("Values of a variable in State")
    writes = [write(T0 + at, at, f"n{at}") for at in range(MANY)]
    asked, at_a_moment = views(writes, f"SELECT x FROM log WHEN MIN(x) = 0 AND MAX(x) = {MANY - 1}")
    timeline, (state,) = summarise(asked, T0, T0 + MANY, 100), moment(at_a_moment, T0 + MANY, "stay")["variables"]
    assert (len(timeline["nodes"]), timeline["later_nodes"]) == (tracks, MANY - tracks)
    assert timeline["nodes"][:4] == ["n0", f"n{MANY - 1}", "n1", "n2"]
    assert timeline["matches"]["count"] == 1
    assert [each["value"] for each in state["values"]] == [0, *range(MANY - shown + 1, MANY)]
    assert state["hidden"] == MANY - shown


def test_causes():
    store = Store.open("store", create=True)
    commit_writes(store, [write(T0 + 2 * at + lag, 1 - lag, f"n{at}") for at in range(50) for lag in (0, 1)])
    asked = View(store, store.snapshot, "SELECT x FROM log WHEN MAX(x) = 1", None, Control())
    causes = summarise(asked, T0, T0 + 100, 100)["causes"]
    assert causes == [f"n{49 - at}" for at in range(stated("Episodes whose causes lead the lanes"))]


def test_live_rows():
    store = Store.open("store", create=True)
    commit_writes(store, [write(T0 + at, at) for at in range(MANY)])
    tail, rows, answer = Tail(store, "SELECT x FROM log", T0), [], {"is_current": False}
    while not answer["is_current"]:
        answer = tail.poll(store.snapshot(), 10**9, Control())
        rows = answer["changes"][-1]["rows"] or rows
    assert [row["x"]["a"] for row in rows] == list(range(MANY - stated("Live rows"), MANY))
    assert answer["row_count"] == MANY


def test_keys():
    _, at_a_moment = views(
        [write(T0, 1, key=f"k{at}") for at in range(MANY)], "SELECT x FROM log PER KEY WHEN MAX(x) = 1"
    )
    state = moment(at_a_moment, T0, "stay")
    assert (len(state["keys"]), state["key_count"]) == (stated("Matching keys in State"), MANY)


def test_messages():
    most, wall = stated("Messages on the timeline"), Wall()
    with retrolog.connect("store", "a", wall_ns=wall) as a, retrolog.connect("store", "b", wall_ns=wall) as b:
        for node in a, b:
            node.log("log").set("x", 1)
        for _ in range(MANY):
            wall.now += 10**6
            b.receive(a.send())
    asked = View(store := drained("store"), store.snapshot, "SELECT x FROM log", None, Control())

    def drawn(count):
        return summarise(asked, T0, T0 + count * 10**6 + 1000, 100)["messages"]

    assert (len(drawn(most)), drawn(most + 1), drawn(MANY)) == (most, None, None)
