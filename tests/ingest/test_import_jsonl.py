import sys
import tracemalloc

import pytest

from retroscope.ingest.formats.lines import MAX_LINE_CHARACTERS
from tests.support.importing import T0, Importer, jsonl

GOOD = jsonl({"time": T0, "node": "a", "x": 1})


@pytest.fixture(params=[1, 1 << 20], ids=["row by row", "one batch"])
def importer(tmp_path, monkeypatch, request):
    monkeypatch.setattr("retroscope.ingest.formats.from_jsonl.BATCH_CHARACTERS", request.param)
    return Importer(tmp_path)


def with_x(text):
    return f'{{"time": {T0 + 1}, "node": "a", "x": {text}}}\n'


def test_values_keep_their_types_and_null_unsets(importer):
    values = [1, 1.0, True, "1", "", None, 2**63 - 1, -(2**63), [1, 0.5, None], {"a": {"b": "c"}}]
    rows = jsonl(*({"time": T0 + at, "node": "a", "x": value} for at, value in enumerate(values)))
    assert importer.values("t.jsonl", rows) == list(map(repr, values))


def test_numbers_as_node_and_key_are_text_as_written(importer):
    rows = f'{{"time": {T0}, "node": 7, "x": 1}}\n{{"time": {T0 + 1}, "node": "7", "key": 1.10, "x": 0.5}}\n'
    assert importer.writes("t.jsonl", rows, key="key") == [(T0, "7", "x", None, 1), (T0 + 1, "7", "x", "1.10", 0.5)]


def test_numbers_in_quotes_stay_text_with_a_note(importer):
    report = importer.run("t.jsonl", GOOD + with_x('"12"'), time_unit="ns")
    assert report.notes == ("'x' has numbers in quotes, like '12'; they stay text without --type",)


def test_dotted_paths(importer):
    rows = jsonl(
        {"at": {"ns": T0}, "e": {"id": "a", "s": {"c": 1}}, "ignored": 2**70},
        {"at.ns": T0 + 1, "e": {"id": "a", "s.c": 2}},
        {"at": {"ns": T0 + 2}, "e": {"id": "a", "s": None}},
        {"at": {"ns": T0 + 3}, "e": {"id": "a", "s": {"c": None}}},
    )
    writes = importer.writes("t.jsonl", rows, time="at.ns", node="e.id", variables={"c": "e.s.c"})
    assert writes == [(T0, "a", "c", None, 1), (T0 + 1, "a", "c", None, 2), (T0 + 3, "a", "c", None, None)]


def test_of_two_usual_names_the_one_that_is_not_chosen_is_a_variable(importer):
    rows = jsonl({"ts": 5, "Time": T0, "host": "h", "NODE": "a"})
    writes = importer.writes("t.jsonl", rows, time="Time", node="NODE")
    assert writes == [(T0, "a", "host", None, "h"), (T0, "a", "ts", None, 5)]


def test_a_field_called_key_can_be_a_variable(importer):
    rows = jsonl({"time": T0, "node": "a", "key": "k"})
    assert importer.writes("t.jsonl", rows, variables={"key": "key"}) == [(T0, "a", "key", None, "k")]


def test_other_messages_in_a_log_are_skipped_with_a_note(importer):
    rows = jsonl({"time": T0, "msg": "starting"}, {"msg": "hi"}) + with_x(1) + jsonl({"time": T0, "node": "b", "x": 2})
    report = importer.run("t.jsonl", rows, variables={"x": "x"})
    assert (report.rows, report.events) == (2, 2)
    assert report.notes[-1].endswith("skipped: 2, the first at line 1")
    assert importer.writes("t.jsonl", rows, variables={"x": "x"}) == [
        (T0, "b", "x", None, 2),
        (T0 + 1, "a", "x", None, 1),
    ]


def test_a_bom_crlf_and_blank_lines_change_nothing(importer):
    rows = "\ufeff\n" + GOOD + " \t\n" + with_x('"\u2028"').strip()
    assert importer.values("t.JSONL", rows.replace("\n", "\r\n")) == ["1", r"'\u2028'"]


BAD_LINES = {
    "torn": ('{"time": 17\n' + GOOD, "is not a JSON object"),
    "no object": ("7", "'7' is not a JSON object"),
    "array": ("[" + GOOD.strip() + "]", "is not a JSON object"),
    "pretty": ("{\n}\n", "is not a JSON object"),
    "nan": (with_x("NaN"), "JSON has no NaN"),
    "too big": (with_x(2**63), "field 'x': 9223372036854775808 does not fit a 64-bit integer"),
    "too small": (with_x(-(10**30)), "does not fit a 64-bit integer"),
    "huge": (with_x("9" * 5000), "range"),
    "big inside": (with_x([2**64]), "must fit in 64 signed bits"),
    "big float": (with_x("1e999"), "out of range"),
    "surrogate": (with_x(r'"\ud800x"'), "is not a JSON object"),
    "deep": (with_x("[" * 33 + "]" * 33), "at most 32 deep"),
    "very deep": (with_x("[" * 200_000 + "]" * 200_000), "nested too deeply"),
    "long text": (with_x('"' + "a" * 300_000 + '"'), "longer than 262,144 bytes"),
    "long line": ("x" * (MAX_LINE_CHARACTERS + 1), "longer than 4,194,304 characters"),
    "wide": (jsonl({str(at): at for at in range(10_010)}), "more than 10,000 variables"),
    "no time": (jsonl({"node": "a", "x": 1}), "the row has no time in 'time'"),
    "null node": (jsonl({"time": T0, "node": None, "x": None}), "the row has no node in 'node'"),
    "list node": (jsonl({"time": T0, "node": [1], "x": 1}), "[1] cannot be a node"),
    "bool time": (jsonl({"time": True, "node": "a", "x": 1}), "True cannot be a time"),
    "two spellings": (jsonl({"time": T0, "Node": "a", "x": 1}), "both 'node' and 'Node'"),
    "escape codes": ("\x1b[2J", r"'\x1b[2J'"),
}


@pytest.mark.parametrize(("line", "problem"), BAD_LINES.values(), ids=BAD_LINES)
def test_a_bad_line_is_named(importer, line, problem):
    message = importer.refusal("t.jsonl", GOOD + "\n" + line)
    assert message.startswith("t.jsonl, line 3: ")
    assert problem in message
    assert len(message) < 300


@pytest.mark.parametrize(
    ("content", "line"),
    [(GOOD.encode() * 999 + b'{"\xe9": 1}', 1000), (GOOD.encode("utf-16"), 1)],
    ids=["latin-1", "utf-16"],
)
def test_other_bytes_than_utf8(tmp_path, content, line):
    message = Importer(tmp_path).refusal("t.jsonl", content)
    assert message.startswith(f"t.jsonl, line {line}: the byte 0x")
    assert "Save the file as UTF-8" in message


NESTED = jsonl({"time": T0, "event": {"node": "a", "state": {"commit": 1}}})


@pytest.mark.parametrize(
    ("content", "options", "problem"),
    [
        ("\n", {}, "the file has no rows"),
        (jsonl({"time": T0, "node": "a"}), {}, "no row writes a variable"),
        (GOOD, {"time": "tme"}, "found no field 'tme' for --time. Did you mean 'time'?"),
        (GOOD, {"key": "zone"}, "found no field 'zone' for --key."),
        (GOOD, {"variables": {"x": "x", "y": "other"}}, "'other' for --var. The fields are: 'time', 'node', 'x'"),
        (NESTED, {}, "--node-from-file. Did you mean 'event.node'?"),
        (NESTED, {"node": "event.node", "variables": {"c": "event.state.comit"}}, "mean 'event.state.commit'?"),
    ],
)
def test_a_file_without_what_is_asked_of_it(importer, content, options, problem):
    assert problem in importer.refusal("t.jsonl", content, **options)


def test_a_long_name_is_not_copied_for_each_field_inside_it(importer):
    content = jsonl({"a" * 100_000: dict.fromkeys(map(str, range(500)), 1)})
    tracemalloc.start()
    try:
        assert "found no field called time" in importer.refusal("t.jsonl", content)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_a_row_is_refused_at_whatever_depth_the_stack_runs_out(importer):
    # A time with a fraction has its line decoded twice, the second time from deeper in the stack.
    for depth in range(sys.getrecursionlimit() - 150, sys.getrecursionlimit()):
        line = f'{{"time": 1767225600.5, "node": "a", "x": {"[" * depth}{"]" * depth}}}'
        assert "nest" in importer.refusal("t.jsonl", line)
