"""The console on a pseudo-terminal, judged by what a terminal emulator shows."""

import contextlib
import re
import stat

import pytest

import retrolog
from retroscope.blockstore.store import Store
from tests.support.command_line import COMMAND, run
from tests.support.servers import free_ports, wait_for
from tests.support.serving import Serving
from tests.support.stored import commit_writes
from tests.support.terminal import CTRL_C, CTRL_D, CTRL_L, CTRL_R, CTRL_U, ENTER, TAB, UP, Terminal

START = 1_767_225_600 * 10**9
# Sets the title, clears the screen, starts a sequence with one C1 character, and reverses the text.
ESCAPES = "\x1b]0;owned\x07\x1b[2J\x9b31m\u202e"
SLOW = "SELECT x FROM wide WHEN EXISTS a, b, c, d IN x : ({a * b * c % (d + 1)} = {-1});"  # sets are not compiled


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    writes = [(START + at * 10**6, f"n{at % 3 + 1}", "setd", "vr1", None, 1000 + at) for at in range(300)]
    writes += [(START + at * 10**6, f"n{at % 40}", "wide", "x", None, at) for at in range(2000)]
    writes += [(START, f"node{ESCAPES}", f"odd{ESCAPES}", f"var{ESCAPES}", f"key{ESCAPES}", f"[red]<b>{ESCAPES}")]
    commit_writes(Store.open(folder, create=True), writes)
    return folder


@pytest.fixture(scope="module")
def server(servers_allowed, store):
    with Serving(store, token="test-only-token") as serving:
        yield serving


@contextlib.contextmanager
def opened(state, *options, **settings):
    with Terminal([*COMMAND, "console", *options], XDG_STATE_HOME=state, **settings) as terminal:
        await_prompt(terminal)
        yield terminal


@pytest.fixture(scope="module", params=["store", "server"])
def running(servers_allowed, request, tmp_path_factory, store):
    place = store if request.param == "store" else request.getfixturevalue("server").url
    state = tmp_path_factory.mktemp("state")
    with opened(state, f"--{request.param}", place, RETROSCOPE_TOKEN="test-only-token") as terminal:
        yield terminal


@pytest.fixture
def console(running):
    """The console that the tests share, with an empty prompt on a clear screen."""
    running.type(CTRL_U + CTRL_L)
    running.wait_until(lambda: running.lines[0] == "rql>" and "Ctrl-D leaves" in running.text)
    return running


def await_prompt(terminal):
    terminal.wait_until(lambda: terminal.cursor_line == "rql>" and "Ctrl-D leaves" in terminal.text)


def ask(terminal, keys, until):
    terminal.type(keys + ENTER)
    terminal.wait_for(until)
    await_prompt(terminal)


def test_a_query_of_several_lines_is_highlighted_and_answered(console):
    console.type(f"select vr1{ENTER}from setd when MAX(vr1) = 1005 # last{ENTER}")
    console.wait_until(lambda: console.cursor_line == "...>" and console.screen.cursor.y == 2)
    assert console.lines[:2] == ["rql> select vr1", "...> from setd when MAX(vr1) = 1005 # last"]
    colours = [console.cell_at(word).fg for word in ("from", "setd", "MAX", "1005", "last")]
    assert colours == ["blue", "default", "magenta", "cyan", "brightblack"]
    ask(console, "", "1 of 300 cuts")
    assert "2026-01-01T00:00:00.005000000Z   1003  1004  1005" in console.lines


def test_keywords_and_real_names_are_completed(console):
    for keys, offer, line in (
        ("sel", "SELECT", "rql> SELECT"),
        (" vr", "int in setd", "rql> SELECT vr1"),
        (" fr", "FROM", "rql> SELECT vr1 FROM"),
        (" se", "setd", "rql> SELECT vr1 FROM setd"),
    ):
        console.type(keys)
        console.wait_until(lambda offer=offer: offer in console.lines[1])
        console.type(TAB + ENTER)
        console.wait_until(lambda line=line: console.lines[:2] == [line, ""])
    ask(console, " LIMIT 1;", "until LIMIT ended the search")


def test_the_caret_is_under_the_fault_and_later_queries_do_not_run(console):
    console.paste("SELECT vr1\nFROM setd WHEN '日本' = vr2; SELECT vr1 FROM setd LIMIT 1;")
    ask(console, "", 'error: 2:23 unknown variable "vr2"; did you mean "vr1"?')
    caret_line = next(at for at, line in enumerate(console.lines) if line.strip() == "^")
    above = console.screen.buffer[caret_line - 1]
    assert "".join(above[console.lines[caret_line].index("^") + at].data for at in range(3)) == "vr2"
    assert " cut" not in console.text


def test_a_long_answer_comes_a_screen_at_a_time(console):
    def await_pause(last_ms):
        last = f"2026-01-01T00:00:00.{last_ms:03}000000Z"
        console.wait_until(lambda: console.lines[-2].startswith(last) and "More:" in console.lines[-1])

    console.type(f"SELECT vr1 FROM setd;{ENTER}")
    await_pause(18)
    assert console.lines[0] == "rql> SELECT vr1 FROM setd;"
    console.type(" ")
    await_pause(38)
    assert console.lines[0].split() == ["time", "vr1"] and console.lines[3].startswith("2026-01-01T00:00:00.019")
    console.type(ENTER)
    await_pause(39)
    console.type("q")
    console.wait_for("300 of 300 cuts")
    await_prompt(console)
    assert "Stopped before the last row" in console.text and "More:" not in console.text

    console.type(f"SELECT vr1 FROM setd;{ENTER}")
    await_pause(18)
    console.type("a")
    console.wait_until(lambda: "00:00:00.299000000Z" in console.text and "300 of 300 cuts" in console.text)
    await_prompt(console)
    assert "Stopped" not in console.text


def test_ctrl_c_in_the_pager_does_not_claim_totals(console):
    console.type(f"SELECT vr1 FROM setd;{ENTER}")
    console.wait_for("More:")
    console.type(CTRL_C)
    console.wait_for("Cancelled")
    await_prompt(console)
    assert "cuts" not in console.text


def test_a_slow_query_shows_a_bar_and_ctrl_c_cancels_only_it(console, server):
    console.type(SLOW + ENTER)
    console.wait_for("Searching ━")
    console.type(CTRL_C)
    console.wait_for("Cancelled, so this is not the whole answer.")
    await_prompt(console)
    assert "Searching" not in console.text and not console.screen.cursor.hidden
    wait_for(lambda: server.metric("retroscope_queries") == 0, "the server to drop the query")
    ask(console, "SELECT vr1 FROM setd SUMMARY;", "300 of 300 cuts")


def test_escape_codes_in_names_and_values_stay_text(console):
    console.type("SELECT * FROM od")
    console.wait_for(r'"odd\x1b]0;owned\x07\x1b[2J\x9b31m\u202e"')
    console.type(TAB + ENTER)
    console.wait_for('rql> SELECT * FROM "odd^[]0;owned^G^[[2J<9b>31m')
    ask(console, ";", "1 of 1 cut")
    assert "[red]<b>" in console.text and r"var\x1b" in console.text and console.lines[0].startswith("rql> SELECT *")
    console.type(UP + "\x7f WHEN nope;")
    ask(console, "", 'unknown variable "nope"')
    ask(console, "info", "No gaps")
    assert console.screen.title == ""
    for sequence in ("\x1b]0;owned", "\x07", "\x9b", "\u202e"):
        assert sequence.encode() not in console.received


def test_evidence_is_switched_on_and_off(console):
    query = "SELECT vr1 FROM setd WHEN EXISTS v IN vr1 : (v = 1004) LIMIT 1;"
    console.paste(f"why on; context 1; {query} why off; context 0; {query} context x;")
    ask(console, "", "error: write context 0..10000")
    assert (console.text.count("why: v is vr1[n2] = 1004"), console.text.count(" set vr1 = ")) == (1, 1)


def test_a_watch_shows_rows_as_they_are_written(console, store):
    log = f"live{console.process.pid}"
    with retrolog.connect(store, "w1") as node:
        node.log(log).set("depth", 0)
        console.type(f"WATCH SELECT depth FROM {log} WHEN MAX(depth) > 5 EPISODES;{ENTER}")
        console.wait_until(lambda: re.fullmatch(r"0 of \d cuts? up to [\d:.]+ UTC", console.cursor_line))
        node.log(log).set("depth", 77)
        console.wait_for("still open")
        node.log(log).set("depth", 1)
        console.wait_until(lambda: sum(line.endswith(" 77") for line in console.lines) == 2)
    console.type(CTRL_C)
    await_prompt(console)
    assert console.text.count(" up to ") == 1 and "Cancelled" not in console.text

    def offers_the_new_log():
        console.type(CTRL_U + "SELECT * FROM live")
        with contextlib.suppress(AssertionError):
            console.wait_until(lambda: log in console.text.rpartition("FROM live")[2], timeout_s=0.5)
            return True

    wait_for(offers_the_new_log, "the names to be refreshed")


def test_the_table_follows_the_terminals_width(console):
    console.resize(45, 24)
    try:
        console.type(f"SELECT vr1 FROM setd ON TIME {START // 10**6 + 5};{ENTER}")
        console.wait_for("1 of 1 cut")
        assert "00:00:00.005000000   1003  1004  1005" in console.lines
    finally:
        console.resize(80, 24)


def test_history_is_private_and_outlives_the_console(store, tmp_path):
    with opened(tmp_path, "--store", store) as console:
        ask(console, f"SELECT vr1{ENTER}FROM setd LIMIT 2;", "until LIMIT")
        console.type("never run" + CTRL_C)
        console.wait_for("never run")
        await_prompt(console)
        ask(console, "help", "Ctrl-C ")
        console.type(CTRL_D)
        assert console.wait_for_exit() == 0
    assert stat.S_IMODE((tmp_path / "retroscope/history").stat().st_mode) == 0o600
    with opened(tmp_path, "--store", store) as console:
        console.type(UP)
        console.wait_for("rql> help")
        console.type(CTRL_R + "LIMIT 2" + ENTER)
        console.wait_until(lambda: "rql> SELECT vr1\n...> FROM setd LIMIT 2;" in console.text)
        ask(console, "", "until LIMIT")
        console.type("exit" + ENTER)
        assert console.wait_for_exit() == 0


def test_it_outlives_its_server_and_needs_no_history_file(store, server, tmp_path):
    """This stops the shared server, so it comes last of those that use it."""
    (tmp_path / "file").touch()
    with opened(tmp_path / "file", "--server", server.url, RETROSCOPE_TOKEN="test-only-token") as console:
        assert "warning: the history will not be kept" in console.text
        console.type(f"WATCH SELECT vr1 FROM setd;{ENTER}")
        console.wait_for("watching")
        server.process.kill()
        console.wait_for("error: no answer from a Retroscope server")
        await_prompt(console)


def test_it_refuses_a_pipe_and_a_server_that_is_not_there(store, tmp_path):
    ran = run("console", "--store", store)
    assert (ran.status, ran.err) == (2, "error: the console needs a terminal; in a script, use retroscope query\n")
    command = [*COMMAND, "console", "--server", f"127.0.0.1:{free_ports(1)[0]}"]
    with Terminal(command, XDG_STATE_HOME=tmp_path) as terminal:
        assert terminal.wait_for_exit() == 2 and "no answer from a Retroscope server" in terminal.text
