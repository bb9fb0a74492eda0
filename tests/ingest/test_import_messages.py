"""--send and --receive: message ids into edges, and stamps that respect them."""

import itertools
from random import Random

import pyarrow as pa
import pytest

from retroscope.blockstore.ledger import Gap
from retroscope.ingest.formats.errors import BadInput
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.importer import import_files
from tests.support.command_line import run
from tests.support.importing import T0, Importer, jsonl, stored_edges, stored_gaps, use_small_batches
from tests.support.naive_import import naive_steps, reaches
from tests.support.stored import stored_writes

IDS = {"send": "out", "receive": "in"}


@pytest.fixture
def importer(tmp_path):
    return Importer(tmp_path)


def row(time, node, out=None, got=None, **fields):
    return {"time": T0 + time, "node": node, "out": out, "in": got, **fields}


def stamps(importer):
    """Map each value, which the tests keep unique, to its stamp."""
    return {write[-1]: write[0] - T0 for write in stored_writes(importer.store)}


def edges(importer):
    return [(sender, sent - T0, node, time - T0) for sender, sent, node, time in stored_edges(importer.store)]


CASES = {
    "nothing moves if the clocks agree": ([row(0, "a", "m", x=1), row(5, "b", got="m", x=2)], {1: 0, 2: 5}),
    "a receipt at its send's time": ([row(5, "a", "m", x=1), row(5, "b", got="m", x=2)], {1: 5, 2: 6}),
    "later rows move only to stay in order": (
        [row(9, "a", "m"), row(0, "b", x=1), row(1, "b", got="m", x=2), row(2, "b", y=3), row(20, "b", x=4)],
        {1: 0, 2: 10, 3: 11, 4: 20},
    ),
    "a step moves whole": ([row(1, "b", got="m", x=1), row(1, "b", y=2), row(9, "a", "m")], {1: 10, 2: 10}),
    "a write before a receipt stays before it": (
        [row(0, "a", "m"), row(5, "b", x=1), row(5, "b", got="m", y=2)],
        {1: 5, 2: 6},
    ),
    "a write after a send stays after it": (
        [row(0, "a", "m", x=1), row(0, "a", y=2), row(5, "b", got="m")],
        {1: 0, 2: 1},
    ),
    "sends share a step": (
        [row(0, "a", "m", x=1), row(0, "a", "lost"), row(0, "a", "n"), row(1, "b", got=["m", "n"], x=2)],
        {1: 0, 2: 1},
    ),
    "a round trip within one tick": (
        [row(0, "a", "m", x=1), row(0, "a", got="n", y=2), row(0, "b", "n", "m", x=3)],
        {1: 0, 3: 1, 2: 2},
    ),
    "a message to itself": ([row(0, "a", "m", x=1), row(0, "a", got="m", y=2)], {1: 0, 2: 1}),
}


@pytest.mark.parametrize(("rows", "expected"), CASES.values(), ids=CASES)
def test_the_rule(importer, rows, expected):
    importer.run("t.jsonl", jsonl(*rows), **IDS)
    assert stamps(importer) == expected


RELAYED = [row(100, "a", 7, x=1), row(40, "relay", "n", 7), row(50, "b", got="n", x=2), row(200, "c", got="n", x=3)]
START = r"^(?P<time>\d+) (?P<node>\w+) "
FORMS = {
    "t.jsonl": jsonl(*RELAYED),
    "t.csv": f"time,node,out,in,x\n{T0 + 100},a,7,,1\n{T0 + 40},relay,n,7,\n{T0 + 50},b,,n,2\n{T0 + 200},c,,n,3\n",
    "t.log": f"{T0 + 100} a sent 7 x=1\n{T0 + 40} relay sent n got 7\n{T0 + 50} b got n x=2\n{T0 + 200} c got n x=3\n",
}
FORMS["t.parquet"] = pa.table(
    {name: [each.get(name) for each in RELAYED] for name in ("time", "node", "x")}
    | {"out": ["7", "n", None, ""], "in": [[], ["7"], ["n"], ["n"]]}
)
PATTERNS = [START + r".*sent (?P<out>\w+)", START + r".*x=(?P<x>\d)", START + r".*got (?P<in>\w+)"]


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_edges_through_a_relay_and_no_gap(importer, name):
    report = importer.run(name, FORMS[name], **IDS, patterns=PATTERNS * (name == "t.log"))
    assert stamps(importer) == {1: 100, 2: 102, 3: 200}
    assert edges(importer) == [("a", 100, "relay", 101), ("relay", 101, "b", 102), ("relay", 101, "c", 200)]
    ledger = importer.store.snapshot().ledger
    assert {ledger.runs[run].node: sent for run, sent in ledger.sent.items()} == {
        "a": (T0 + 100, T0 + 100),
        "relay": (T0 + 101, T0 + 101),
    }
    assert (report.nodes, report.variables, stored_gaps(importer.store)) == (("a", "b", "c", "relay"), ("x",), [])


def test_parquet_ids_that_pandas_made_floats(importer):
    content = pa.table({"time": [T0, T0], "node": ["a", "b"], "out": [7, None], "in": [None, 7.0], "x": [1, 2]})
    importer.run("t.parquet", content, **IDS)
    assert edges(importer) == [("a", 0, "b", 1)]


def test_the_command_says_how_far_rows_moved_and_what_that_shows_of_the_clocks(importer, monkeypatch):
    monkeypatch.chdir(importer.folder)
    importer.file("t.jsonl", FORMS["t.jsonl"])
    arguments = "import", "t.jsonl", "--store", "store", "--send", "out", "--receive", "in"
    assert run(*arguments).out.splitlines()[-3:] == [
        "  note: receipts of messages were stored: 3",
        "  note: rows were moved later so that each receipt follows its send, and each node keeps its order: "
        "2, by at most 61 ns",
        "  note: the clock of 'relay' was at least 60 ns behind that of 'a': "
        "the receipt at t.jsonl, line 2 is that much before its send",
    ]
    assert "already in log t" in run(*arguments).out
    assert run("check", "--store", "store", "SELECT x FROM t WHEN x['b'] = 2 AND x['a'] IS NULL").status == 0


def test_a_node_has_one_run_through_files_of_sends_receipts_and_writes(importer):
    paths = [
        importer.file("sends.csv", f"time,node,out\n{T0},a,m\n{T0 + 6},b,n\n"),
        importer.file("receipts.csv", f"time,node,in\n{T0 - 5},b,m\n{T0 + 3},a,n\n"),
        importer.file("writes.csv", f"time,node,x\n{T0 + 1},a,1\n{T0 + 4},a,2\n"),
    ]
    reports = import_files(importer.store, paths, ImportOptions(**IDS))
    assert (stamps(importer), edges(importer)) == ({1: 1, 2: 8}, [("a", 0, "b", 1), ("b", 6, "a", 7)])
    runs = importer.store.snapshot().ledger.runs.values()
    assert sorted((run.node, run.started - T0, run.last_seen - T0, len(run.logs)) for run in runs) == [
        ("a", 0, 8, 3),
        ("b", 1, 6, 2),
    ]
    assert "the file has no field 'in'" in reports[0].notes


BAD = {
    "no send": ([row(0, "a", "m", x=1), row(1, "b", got="n")], 2, "no row sends the message 'n'"),
    "sent twice": ([row(0, "a", "m", x=1), row(1, "a", "m")], 2, "'m' was already sent at t.jsonl, line 1"),
    "its own send": ([row(0, "a", x=1), row(0, "a", "m", "m")], 2, "the messages form a cycle."),
    "its own later send": ([row(1, "a", "m"), row(0, "a", got="m")], 2, "the messages form a cycle."),
    "a cycle": (
        [row(0, "z", got="m"), row(0, "a", got="n"), row(1, "a", "m"), row(0, "b", got="m"), row(1, "b", "n")],
        2,
        "a cycle, through the receipts at t.jsonl, line 4.",
    ),
    "no id": ([row(0, "a", x=1), row(0, "a", {"id": 1})], 2, "field 'out': {'id': 1} cannot be a message's id"),
    "a fraction": ([row(0, "a", got=0.5)], 1, "0.5 cannot be a message's id"),
    "no time": ([row(0, "a", x=1), {"node": "a", "out": "m"}], 2, "the row has no time"),
}


@pytest.mark.parametrize(("rows", "line", "problem"), BAD.values(), ids=BAD)
def test_a_bad_row_is_named(importer, rows, line, problem):
    message = importer.refusal("t.jsonl", jsonl(*rows), **IDS)
    assert message.startswith(f"t.jsonl, line {line}: ")
    assert problem in message


def test_a_refusal_names_the_file_of_the_receipt(importer):
    paths = [importer.file("a.jsonl", jsonl(row(0, "a", "m", x=1))), importer.file("b.parquet", FORMS["t.parquet"][1:])]
    with pytest.raises(BadInput, match=r"b\.parquet, row 1: no row sends the message '7'"):
        import_files(importer.store, paths, ImportOptions(**IDS))


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"send": "out"}, "give both --send and --receive"),
        (IDS | {"clock": "x"}, "or else --clock"),
        ({"send": "in", "receive": "in"}, "a field each"),
        ({"send": "outt", "receive": "in"}, "t.jsonl: found no field 'outt' for --send. Did you mean 'out'?"),
        (IDS | {"patterns": PATTERNS[:2]}, "found no field 'in' for --receive"),
    ],
)
def test_bad_options(importer, options, problem):
    assert problem in importer.refusal("t.jsonl", FORMS["t.jsonl"], **options)


def test_a_lost_send_may_be_stored_as_a_gap(importer):
    rows = [row(9, "a", "m"), row(0, "b", got="m"), row(1, "b", got="lost", x=1), row(30, "b", got="too")]
    report = importer.run("t.jsonl", jsonl(*rows), **IDS, allow_missing_sends=True)
    assert stored_gaps(importer.store) == [Gap("edges", T0 + 11, T0 + 30, "b")]
    assert any("receipts have no send" in note and "line 3" in note for note in report.notes)


def random_rows(random):
    """Return the rows of a run in their true order, stamped by coarse clocks that disagree."""
    tick, skews = random.choice([1, 4, 50]), {node: random.randrange(random.choice([1, 30])) for node in "abcd"}
    rows, sent = [row(-99, "a", "first", w="w")], ["first"]
    for at in range(random.randrange(2, 60)):
        node = random.choice("abcd")
        got = random.sample(sent[-6:], min(len(sent), random.choice([0, 0, 1, 1, 2])))
        sent += (out := [f"m{at}"] * (random.random() < 0.5))
        writes = {name: f"{name}{at}" for name in random.sample("xy", random.randrange(3))}
        rows.append(row((at + skews[node]) // tick * tick, node, out, got, **writes))
    return rows


def least_stamps(rows, before):
    """Raise the stamps from `before`, one broken rule at a time, until none is left."""
    sender = {message: at for at, each in enumerate(rows) for message in listed(each["out"])}
    pairs = [(sender[message], at) for at, each in enumerate(rows) for message in listed(each["in"])]
    rules = [(send, receipt, 1) for send, receipt in pairs]
    for node in "abcd":
        own, done = [at for at, each in enumerate(rows) if each["node"] == node], 0
        for earlier, at in itertools.pairwise([None, *own]):
            does = any(at == receipt for _, receipt in pairs), len(rows[at]) > 4, any(at == send for send, _ in pairs)
            phases = [phase for phase, it in enumerate(does) if it]
            is_new = earlier is None or (before[earlier], rows[earlier]["time"]) != (before[at], rows[at]["time"])
            if earlier is not None:
                rules.append((earlier, at, int(is_new or min(phases, default=2) < done)))
            done = max(phases, default=0 if is_new else done)
    least = list(before)
    while broken := [
        (later, least[earlier] + gap) for earlier, later, gap in rules if least[later] < least[earlier] + gap
    ]:
        least[broken[0][0]] = broken[0][1]
    return least, pairs


def listed(cell):
    return [cell] if isinstance(cell, str) else cell or []


@pytest.mark.parametrize("seed", range(80))
def test_stamps_are_the_least_that_respect_every_edge(tmp_path, monkeypatch, seed):
    random = Random(seed)
    use_small_batches(monkeypatch, random)
    rows = random_rows(random)
    slots = [(each["node"], each["time"] - T0, None, each.keys() & {"w", "x", "y"}) for each in rows]
    by_node = {node: iter(naive_steps([each for each in slots if each[0] == node])) for node in "abcd"}
    least, pairs = least_stamps(rows, [next(by_node[each["node"]]) for each in rows])
    importer, names = Importer(tmp_path), {node: random.choice(["one", "two"]) for node in "abcd"}
    paths = [
        importer.file(
            f"{name}.jsonl", jsonl(*sorted((r for r in rows if names[r["node"]] == name), key=lambda r: r["node"]))
        )
        for name in {names[each["node"]] for each in rows}
    ]
    import_files(importer.store, paths, ImportOptions(**IDS))
    assert stamps(importer) == {each[name]: least[at] for at, each in enumerate(rows) for name in slots[at][3]}
    assert edges(importer) == sorted({(rows[a]["node"], least[a], rows[b]["node"], least[b]) for a, b in pairs})
    assert stored_gaps(importer.store) == []

    # What a reader rebuilds from the stamps alone is the order that the rows truly had.
    stored, known = edges(importer), {}  # by row: the rows that happened before it
    for at, each in enumerate(rows):
        causes = [a for a, b in pairs if b == at] + [a for a in range(at) if rows[a]["node"] == each["node"]]
        known[at] = {*causes, *(earlier for cause in causes for earlier in known[cause])}
    for a, b in itertools.permutations([at for at in known if slots[at][3]], 2):
        if rows[a]["node"] != rows[b]["node"]:
            assert reaches(stored, rows[a]["node"], least[a], rows[b]["node"], least[b]) == (a in known[b])
