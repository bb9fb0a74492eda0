"""`query` and `check`: what goes to which stream, and that only a verdict exits with 0, 1 or 3."""

import csv
import io
import json
import os
import re
import signal
import subprocess

import pyarrow.parquet as pq
import pytest
from rich.cells import cell_len

import retroscope
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import Series, make_writes
from tests.support.cases import CASES, FOLDER
from tests.support.command_line import COMMAND, run, run_on_terminal, without_styles

STALE = CASES[1]
NEVER = "SELECT vr1 FROM setd WHEN MAX(vr1) < 0"
CUTS = 300_000


def imported(folder):
    assert (
        run("import", *(FOLDER / f"{log}.jsonl" for log in ("setd", "raft", "znodes")), "--store", folder).status == 0
    )
    return folder


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    """A store whose second import of setd cannot be read."""
    folder = imported(tmp_path_factory.mktemp("damaged"))
    sound = set((folder / "blocks").iterdir())
    more = tmp_path_factory.mktemp("more") / "setd.csv"
    more.write_text("time,node,vr1\n2026-01-01T00:00:05Z,n1,-1\n")
    assert run("import", more, "--store", folder).status == 0
    (block,) = set((folder / "blocks").iterdir()) - sound
    block.write_bytes(b"damaged")
    return folder


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Its rows overflow any pipe."""
    folder = tmp_path_factory.mktemp("large")
    writes = make_writes(time=list(range(1, CUTS + 1)), node=["n1", "n2"] * (CUTS // 2), int=list(range(CUTS)))
    Store.open(folder, create=True).commit({Series("setd", "vr1"): writes}, Ledger())
    return folder


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_every_format_holds_the_answer(store, case):
    def query(format_name):
        ran = run("query", "--store", store, "--format", format_name, case["query"])
        assert ran.status == 0, ran.err
        assert re.fullmatch(
            ""
            if format_name == "json"
            else rf"(\*.*\n)?{case['cuts_matched']} of {case['cuts_examined']} cuts? \(.*\n",
            ran.err,
        )
        return ran

    totals = {name: case[name] for name in ("rows", "cuts_examined", "cuts_matched")}
    assert json.loads(query("json").out) == totals | {"complete": True, "warnings": []}
    assert [json.loads(line) for line in query("jsonl").out.splitlines()] == case["rows"]
    times = [row.get("time") or row["start"] for row in case["rows"]]
    assert [row[0] for row in csv.reader(io.StringIO(query("csv").out))][1:] == times
    assert re.findall(r"^2026\S+", query("table").out, re.M) == times
    table = pq.read_table(io.BytesIO(query("parquet").data))
    assert len(table) == len(times) and set(table.column_names) == set(case["rows"][0])
    assert table == retroscope.open(store).query(case["query"]).to_arrow()


def test_the_table_and_its_summary(store):
    ran = run("query", "--store", store, STALE["query"])
    assert ran.out.splitlines()[:5] == [
        "time                             vr1",
        "                                 n1  n2  n3",
        "──────────────────────────────   ──────────",
        "2026-01-01T00:00:00.190005005Z    9   8   7",
        "2026-01-01T00:00:00.193005005Z    9  10*  7",
    ]
    assert re.fullmatch(r"\* changed from the row before\n27 of 80 cuts \(33\.8%\) in [\d.]+ (ms|s)\n", ran.err)


@pytest.mark.parametrize("format_name", ["table", "json", "jsonl", "csv", "parquet"])
def test_the_verdicts(store, damaged, format_name):
    def check(folder, query):
        return run("check", "--store", folder, "--format", format_name, query)

    assert check(store, NEVER).status == 0
    assert check(store, STALE["query"]).status == 1
    assert check(damaged, STALE["query"]).status == 1
    unknown = check(damaged, NEVER)
    assert unknown.status == 3
    assert "INCOMPLETE" in unknown.err and re.search(r"warning: .*blocks/.*\.parquet", unknown.err)


@pytest.mark.parametrize(
    ("ending", "status"),
    [("LIMIT 0", 1), ("LIMIT 1", 1), ("SUMMARY", 1), ("EPISODES LASTING 1ms", 1), ("EPISODES LASTING 1h", 0)],
)
def test_the_verdict_of_a_shaped_answer(store, ending, status):
    assert (
        run("check", "--store", store, f"SELECT MAX(vr1) - MIN(vr1) AS lag FROM setd WHEN lag >= 2 {ending}").status
        == status
    )


def test_a_summary_of_no_cuts_is_no_match(store):
    assert run("check", "--store", store, "SELECT MAX(vr1) AS top FROM setd WHEN top < 0 SUMMARY").status == 0


def test_query_succeeds_on_missing_data_but_says_so(damaged):
    ran = run("query", "--store", damaged, NEVER)
    assert ran.status == 0 and "INCOMPLETE" in ran.err


@pytest.mark.parametrize("command", ["query", "check"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["SELECT vr1 FROM sted"], 'error: 1:17 unknown log "sted"; did you mean "setd"?\nSELECT vr1 FROM sted\n   '),
        (["SELECT vr1 FROM"], "error: 1:"),
        ([""], "error: "),
        (["SELECT role FROM raft WHEN MAX(role) > 1"], "role"),
        ([], "Missing argument"),
        ([NEVER, "--format", "xml"], "xml"),
        ([NEVER, "--workers", "0"], "--workers"),
        ([NEVER, "--context", "-1"], "--context"),
        ([NEVER, "--timeout", "soon"], "not a duration"),
        ([NEVER, "--timeout", "0"], "more than zero"),
        ([NEVER, "--timeout", "1ns"], "timeout"),
        ([NEVER, "--store", ""], "give a folder"),
        ([NEVER, "--format", "csv", "--explain-match"], "csv"),
        ([NEVER, "--format", "parquet", "--context", "2"], "parquet"),
    ],
)
def test_a_failure_exits_with_2_and_prints_no_answer(store, command, arguments, message):
    ran = run(command, "--store", store, *arguments)
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err and "Traceback" not in ran.err


@pytest.mark.parametrize("command", [["check", NEVER], ["query", NEVER], ["info"], ["compact"]])
def test_a_mistyped_store_is_an_error_and_is_not_made(tmp_path, command):
    ran = run(*command, "--store", tmp_path / "nowhere")
    assert (ran.status, ran.err) == (2, f"error: there is no store at {tmp_path / 'nowhere'}\n")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("fault", [ZeroDivisionError(), EOFError(), SystemExit(1), MemoryError()])
def test_a_fault_of_our_own_is_no_verdict(store, monkeypatch, fault):
    def fail(_):
        raise fault

    monkeypatch.setattr(retroscope, "open", fail)
    assert run("check", "--store", store, NEVER).status == 2


def test_explain_shows_the_plan_and_cannot_be_checked(store):
    ran = run("query", "--store", store, f"EXPLAIN {STALE['query']}")
    assert (ran.status, ran.err) == (0, "") and re.search(r"^WHEN .*MAX\(vr1\) - MIN\(vr1\).*>= 2$", ran.out, re.M)
    assert run("check", "--store", store, f"EXPLAIN {NEVER}").status == 2


def test_why_a_row_matched_and_what_led_to_it(store):
    arguments = "query", "--store", store, "--explain-match", "--context", 2, STALE["query"] + " LIMIT 1"
    assert run(*arguments).out.splitlines()[3:] == [
        "2026-01-01T00:00:00.190005005Z    9   8   7",
        "  00:00:00.150005005 n2 set vr1 = 8",
        "  00:00:00.190005005 n1 set vr1 = 9",
        "  why: v1 is vr1[n1] = 9, just written",
        "  why: v2 is vr1[n3] = 7, 40 ms old",
    ]
    row = json.loads(run(*arguments, "--format", "jsonl").out)
    assert [cause["node"] for cause in row["why"]] == ["n1", "n3"] and len(row["context"]) == 2


def test_the_query_from_standard_input_and_the_store_from_the_environment(store):
    def check(data):
        environment = os.environ | {"RETROSCOPE_STORE": str(store)}
        return subprocess.run([*COMMAND, "check", "-"], input=data, capture_output=True, env=environment)

    assert check(STALE["query"].encode("utf-8-sig")).returncode == 1
    for data, message in ((b"\xff", b"not UTF-8"), (b" " * (2 << 20), b"longer than the limit")):
        ran = check(data)
        assert ran.returncode == 2 and message in ran.stderr


def started(command, store):
    """Return a process that has written its first row, and waits for the rest to be read."""
    arguments = [*COMMAND, command, "--store", store, "--format", "jsonl", "SELECT vr1 FROM setd"]
    process = subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert json.loads(process.stdout.readline())["vr1"] == {"n1": 0}
    return process


def test_ctrl_c_exits_with_130(large):
    with started("check", large) as process:
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert (process.returncode, err.strip()) == (130, "") and out.count("\n") < CUTS - 1


def test_a_reader_that_leaves_ends_a_query_quietly_and_changes_no_verdict(large):
    with started("query", large) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)
    with started("check", large) as process:
        process.stdout.close()
        assert "300,000 of 300,000 cuts" in process.stderr.read() and process.wait() == 1


def test_a_full_disk_is_no_verdict(store):
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        arguments = [*COMMAND, "check", "--store", store, "--format", "json", NEVER]
        ran = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ran.returncode, ran.stderr) == (2, "error: [Errno 28] No space left on device\n")


@pytest.mark.parametrize(("columns", "row"), [(120, "Z    9  10*  7      33     19    91"), (50, "10 on n2*")])
def test_the_table_fits_a_terminal(store, columns, row):
    status, sent = run_on_terminal("query", "--store", store, CASES[3]["query"], columns=columns)
    screen = without_styles(sent)
    assert status == 0 and row in screen and screen != sent
    rows = screen[: screen.index("* changed")].rpartition("\x1b[2K")[2]  # a slow start shows a progress bar first
    assert max(map(cell_len, rows.splitlines())) <= columns


def test_a_terminal_gets_the_first_rows_and_the_whole_count(large):
    status, sent = run_on_terminal("query", "--store", large, "SELECT vr1 FROM setd", columns=100)
    assert status == 0 and sent.count("1970-01-01T") == 200
    assert "first 200 rows" in sent and "300,000 of 300,000 cuts (100%)" in sent


def test_stored_text_cannot_steer_a_terminal(tmp_path):
    text = "\x1b]0;title\x07\x9b2J\u202e[red]"
    trace = tmp_path / "log.jsonl"
    trace.write_text(json.dumps({"time": "2026-01-01T00:00:00Z", "node": text, "key": text, text: text}))
    commands = [
        ["import", trace],
        ["info"],
        ["query", "SELECT * FROM log"],
        ["query", "--format=csv", "SELECT * FROM log"],
    ]
    for command in commands:
        status, sent = run_on_terminal(*command, "--store", tmp_path / "store", columns=300)
        assert status == 0 and "[red]" in sent
        assert not re.search("\x1b]|[\x07\x9b\u202e]", sent)


def test_parquet_is_not_written_to_a_terminal(store):
    status, sent = run_on_terminal("query", "--store", store, "--format", "parquet", NEVER, columns=80)
    assert (status, sent) == (2, "error: Parquet is not for a terminal; add > rows.parquet\n")
