"""OTLP JSON traces."""

import json
from random import Random

import pytest

import retroscope
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.importer import import_files
from tests.support.command_line import run
from tests.support.importing import T0, Importer, jsonl, stored_edges, stored_gaps, use_small_batches
from tests.support.pages import blocks
from tests.support.stored import stored_writes

TRACE = "5B8EFFF798038103D269B633813FC60C"


@pytest.fixture
def importer(tmp_path):
    return Importer(tmp_path)


def attributes(**values):
    return [{"key": key, "value": value} for key, value in values.items()]


def span(name, start, end, parent="", **more):
    times = {"startTimeUnixNano": str(T0 + start), "endTimeUnixNano": str(T0 + end)}
    return {"traceId": TRACE, "spanId": name, "parentSpanId": parent, "name": name, **times, **more}


def document(resource=None, **services):
    def group(service, spans):
        named = {key: {"stringValue": text} for key, text in ({"service.name": service} | (resource or {})).items()}
        return {"resource": {"attributes": attributes(**named)}, "scopeSpans": [{"scope": {}, "spans": spans}]}

    return {"resourceSpans": [group(*each) for each in services.items()]}


def edges(importer):
    return [(sender, sent - T0, node, time - T0) for sender, sent, node, time in stored_edges(importer.store)]


def lives(importer):
    """Map each span to the stamps of its start and its end."""
    found = {}
    for time, _, _, variable, key, _ in stored_writes(importer.store):
        if variable == "span":
            found.setdefault(key.partition("/")[2], []).append(time - T0)
    return found


CALL = document(web=[span("call", 100, 200, "page"), span("page", 90, 300)], db=[span("query", 20, 50, "call")])


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(CALL),
        "\ufeff\n" + json.dumps(CALL, indent=2).replace("\n", "\r\n"),
        jsonl(*({"resourceSpans": [group]} for group in CALL["resourceSpans"]), {"resourceLogs": [{}]}) + "\n",
    ],
    ids=["one line", "indented", "a document a line"],
)
def test_a_call_gives_an_edge_there_and_one_back(importer, content):
    importer.run("t.json", content)
    assert lives(importer) == {"page": [90, 300], "call": [100, 200], "query": [101, 102]}
    assert (edges(importer), stored_gaps(importer.store)) == ([("db", 102, "web", 200), ("web", 100, "db", 101)], [])


def test_a_span_holds_its_variables_while_it_is_open(importer):
    content = json.dumps(document(web=[span("a1", 0, 9, kind="SPAN_KIND_SERVER", status={"code": 2})]))
    key = f"{TRACE.lower()}/a1"
    values = {"duration_ns": 9, "error": True, "kind": "server", "span": "a1", "trace": TRACE.lower()}
    assert importer.writes("t.json", content) == [
        *((T0, "web", name, key, value) for name, value in values.items()),
        *((T0 + 9, "web", name, key, None) for name in values),
    ]
    found = run(
        "query",
        "--store",
        importer.folder / "store",
        "--format",
        "jsonl",
        "SELECT span FROM t PER KEY WHEN EXISTS e IN error : (e) EPISODES",
    )
    assert json.loads(found.out)["duration_ns"] == 9


def test_the_manuals_query(importer):
    spans = [span(f"s{at}", at, 500) | {"name": "checkout"} for at in range(101)]
    importer.run("traces.json", json.dumps(document(web=spans)))
    (query,) = blocks("docs/import.md", "sql")
    assert [row["duration_ns"] for row in retroscope.open(importer.folder / "store").query(query).rows()] == [400]


def test_attributes_become_variables_and_replicas_nodes(importer):
    values = {"n": {"intValue": "7"}, "f": {"doubleValue": 1}, "l": {"arrayValue": {"values": [{"boolValue": False}]}}}
    spans = [span("a", 0, 9, attributes=attributes(**values)), span("b", 20, 29)]
    content = json.dumps(document({"host.name": "h", "service.instance.id": "2"}, web=spans))
    assert "Did you mean 'host.name'?" in importer.refusal("t.json", content, variables={"h": "hostname"})
    writes = importer.writes("t.json", content, variables={"n": "n", "f": "f", "l": "l", "h": "host.name"})
    assert [(node, repr(value)) for _, node, *_, value in writes if value is not None] == [
        ("web/2", value) for value in ("1.0", "'h'", "[False]", "7", "'h'")
    ]
    assert importer.run("t.json", content, node="host.name").nodes == ("h",)


@pytest.mark.parametrize(
    ("parent", "child"),
    [
        (span("p", 0, 10, kind=4), span("c", 500, 505, "p")),
        (span("p", 0, 10), span("c", 500, 505, "p", kind=5)),
        (span("p", 0, 10), span("c", 500, 511, "p")),
        (span("p", 0, 10, status={"code": "STATUS_CODE_ERROR"}), span("c", 500, 505, "p")),
    ],
    ids=["producer", "consumer", "outlasts", "gave up"],
)
def test_a_caller_that_did_not_wait_gets_no_reply(importer, parent, child):
    importer.run("t.json", json.dumps(document(a=[parent], b=[child])))
    assert (edges(importer), lives(importer)["p"]) == ([("a", 0, "b", 500)], [0, 10])


def test_a_reply_that_the_next_call_disproves_is_left_out(importer):
    calls = document(a=[span("p1", 0, 50), span("p2", 51, 99)], b=[span("c1", 20, 60, "p1"), span("c2", 55, 70, "p2")])
    report = importer.run("t.json", json.dumps(calls))
    assert edges(importer) == [("a", 0, "b", 20), ("a", 51, "b", 55), ("b", 70, "a", 99)]
    assert "replies were left out, since the caller went on before the child span ended: 1" in report.notes


GOOD = json.dumps(document(web=[span("a", 0, 9)])) + "\n"
BAD = {
    "no parent": (document(db=[span("b", 1, 2, "z")]), f"the parent of the span '{TRACE.lower()}/b' is in no file"),
    "twice": (document(web=[span("A", 0, 9)]), "is also at t.json, line 1"),
    "its own ancestor": (document(db=[span("b", 1, 2, "c"), span("c", 1, 2, "b")]), "form a cycle"),
    "backward": (document(db=[span("b", 2, 1)]), "the span 'b' lasts from"),
    "a float": (document(db=[span("b", 1, 2, endTimeUnixNano=1.7e18)]), "is not OTLP JSON"),
    "far": (document(db=[span("b", 1, 8 * 10**18)]), "outside the years"),
    "no service": ({"resourceSpans": [{"scopeSpans": [{"spans": [span("b", 1, 2)]}]}]}, "no attribute 'service.name'"),
    "another shape": ({"time": 1}, "is not OTLP JSON"),
}


@pytest.mark.parametrize(("content", "problem"), BAD.values(), ids=BAD)
def test_a_bad_document_is_named(importer, content, problem):
    message = importer.refusal("t.json", GOOD + json.dumps(content))
    assert message.startswith("t.json, line 2: ")
    assert problem in message


@pytest.mark.parametrize("option", ["time", "key", "clock"])
def test_options_that_traces_have_no_use_for(importer, option):
    assert f"Leave out --{option}" in importer.refusal("t.json", GOOD, **{option: "x"})


@pytest.mark.parametrize("seed", range(30))
def test_calls_keep_their_nesting_under_coarse_skewed_clocks_in_any_order(tmp_path, monkeypatch, seed):
    random = Random(seed)
    use_small_batches(monkeypatch, random)
    monkeypatch.setattr("retroscope.ingest.formats.from_otlp.BATCH_SPANS", random.choice([1, 5, 100]))
    skews, tick, now, spans = {node: random.randrange(9) * 1000 for node in "abc"}, 1000, [0], {}

    def call(name, parent, node):
        start = now[0] = now[0] + random.choice([0, 0, tick])
        for child in range(random.randrange(3) if len(name) < 5 else 0):
            call(f"{name}{child}", name, random.choice("abc"))
        now[0] += random.choice([0, 0, tick])
        spans[name] = node, span(name, start + skews[node], now[0] + skews[node], parent)

    for root in "xy":
        call(root, "", "a")
    importer = Importer(tmp_path)
    by_node = {
        node: [each for at, each in random.sample(list(spans.values()), len(spans)) if at == node] for node in "abc"
    }
    paths = [importer.file(f"{node}.json", json.dumps(document(**{node: own}))) for node, own in by_node.items() if own]
    import_files(importer.store, paths, ImportOptions(log="t"))
    stamps, expected = lives(importer), set()
    for name, (node, _) in spans.items():
        if parent := name[:-1]:
            (start, end), (parent_start, parent_end), caller = stamps[name], stamps[parent], spans[parent][0]
            assert parent_start <= start < end <= parent_end
            if caller != node:
                expected |= {(caller, parent_start, node, start), (node, end, caller, parent_end)}
    assert edges(importer) == sorted(expected)
    assert all(sent < received for _, sent, _, received in expected)
