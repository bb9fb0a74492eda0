"""A file past a limit is refused with its line, and nothing is stored."""

import itertools
import json
import shutil
from pathlib import Path

import pytest

from tests.limits.page import stated
from tests.support.command_line import run

ROW = '{"time": "2026-01-01T00:00:00Z", "node": "a", %s}'
CSV = "time,node,x\n2026-01-01T00:00:00Z,a,"


def imported(name, text, *options):
    shutil.rmtree("store", ignore_errors=True)
    Path(name).write_text(text)
    return run("import", name, "--store", "store", *options)


def accepts(name, text, *options):
    ran = imported(name, text, *options)
    assert (ran.status, "from 1 row" in ran.out) == (0, True), ran.err


def refuses(name, text, message, *options):
    ran = imported(name, text, *options)
    assert (ran.status, message in ran.err, len(ran.err) < 1000) == (2, True, True), ran.err
    assert f"{name}, line " in ran.err, ran.err
    assert not Path("store").exists()


def test_a_line():
    most = stated("A line of an imported file")
    message = f"the line is longer than {most:,} characters"
    accepts("a.jsonl", (ROW % '"x": 1').ljust(most))
    refuses("a.jsonl", (ROW % '"x": 1').ljust(most + 1), message)
    endless = " " * 10 * most  # a file is hashed whole before it is read, so a vast one would take long
    refuses("a.jsonl", "{" + endless, message)
    refuses("a.csv", CSV + endless, message)
    refuses("a.log", endless, message, "--regex", r"(?P<time>\d+) (?P<node>\w+) (?P<x>\d+)")


def test_a_cell():
    most = stated("A CSV cell")
    accepts("a.csv", CSV + "a" * most)
    for cell in "a" * (most + 1), '"' + "a\n" * 10**7:
        refuses("a.csv", CSV + cell, f"({most})")


def test_a_row_of_many_lines():
    most = stated("A CSV row whose cells span lines")
    cell = ',"' + ("a" * 999 + "\n") * 100 + '"'
    count = most // len(cell)
    header = "time,node,x" + "," * 2 * count + "\n2026-01-01T00:00:00Z,a,1"
    accepts("a.csv", header + cell * count)
    refuses("a.csv", header + cell * (count + 1), f"line 2: the row is longer than {most:,} characters")


def test_nodes():
    most = stated("Nodes of an import, counted once in each file")
    Path("a.csv").write_text(CSV + "1")
    rows = "".join(f"1767225600,{at},1\n" for at in range(most))
    refuses("b.csv", f"time,node,x\n{rows}", f"line {most + 1}: the import has more than {most:,} nodes", "a.csv")


def test_links():
    most = stated("Sends, receipts and entries of vector clocks in an import")
    row = ROW % f'"in": [], "out": "{"m" * 63_999}"' + "\n"  # which counts as 1,000
    with Path("a.jsonl").open("w") as file:
        file.writelines(itertools.repeat(row, most // 1000))
    message = f"b.jsonl, line 1: the import has more than {most:,} sends"
    refuses("b.jsonl", ROW % '"in": 1', message, "a.jsonl", "--send", "out", "--receive", "in")


def test_lines_of_a_pattern():
    most = stated("Lines that a `--regex` takes")
    pattern = r"(?P<time>\S+) (?P<node>a)%s(?P<x>1)"
    accepts("a.log", "2026-01-01 a" + "\n" * (most - 1) + "1", "--regex", pattern % (r"\n" * (most - 1)))
    assert f"more than {most} lines" in imported("a.log", "", "--regex", pattern % (r"\n" * most)).err


@pytest.mark.parametrize("gap", ["", "\n"])
def test_a_document_of_traces(gap):
    most = stated("An OTLP document")
    span = {"traceId": "1", "spanId": "1", "startTimeUnixNano": 1, "endTimeUnixNano": 2}
    service = {"attributes": [{"key": "service.name", "value": {"stringValue": "a"}}]}
    start = '{"resourceSpans":' + gap + json.dumps([{"resource": service, "scopeSpans": [{"spans": [span]}]}])
    assert "from 2 rows" in imported("a.json", start.ljust(most - 1) + "}").out
    refuses("a.json", start.ljust(most) + "}", f"longer than {most:,} bytes")


def test_lines_above_a_header():
    most = stated("Lines in which a CSV header is looked for")
    accepts("a.csv", "title\n" * (most - 1) + CSV + "1")
    for count in most, 10**6:
        refuses("a.csv", "title\n" * count + CSV + "1", "is not a row of column names")


def test_variables():
    def row(count):
        return ROW % ", ".join(f'"x{at}": 1' for at in range(count))

    most = stated("Variables in a file")
    for count in most + 10, 25 * most:
        refuses("a.jsonl", row(count), f"more than {most:,} variables")
    accepts("a.jsonl", row(most))
    accepts("a.jsonl", row(most + 10), "--var", "x=x1")


@pytest.mark.parametrize("case", ["integer", "text", "depth"])
def test_the_limits_of_the_client_hold(case):
    bits, size, depth = stated("An integer, signed"), stated("A value"), stated("Nesting of a value")
    field, greatest, far, message = {
        "integer": (lambda more: f'"x": {2 ** (bits - 1) - 1 + more}', 0, 10**4000, f"{bits}-bit"),
        "text": (lambda length: f'"x": {json.dumps("a" * length)}', size, 10 * size, f"{size:,} bytes"),
        "depth": (lambda levels: f'"x": {"[" * levels}1{"]" * levels}', depth, 10**6, "deep"),
    }[case]
    accepts("a.jsonl", ROW % field(greatest))
    for amount in greatest + 1, far:
        refuses("a.jsonl", ROW % field(amount), message)
