"""The pages' examples run and show what the pages say, and every link leads somewhere."""

import json
import re
import shlex
import subprocess

import pytest

import retroscope
from retroscope.monitors.definitions import load_monitors
from tests.support.command_line import run
from tests.support.pages import PAGES, anchor_of, blocks, command_lines, sections, text_of
from tests.support.servers import ROOT
from tests.support.serving import Serving

ADDRESS = "http://127.0.0.1:8470"
# The reader's own files, which the pages only name.
FILES = {
    "trace.ndjson": '{"ts": "2026-01-02", "event": {"nid": "n1", "role": "leader", "state": {"term": 1, "commit": 2}}}',
    "server.log": "2026-01-02 10:00:00 [n1] became leader in term 2\n2026-01-02 10:00:01 [n1] stored /a v3\n",
    "lock.csv": blocks("docs/import.md", "csv")[0],
    "n1-Log.txt": 'n1 {"n1":1}\nbecame leader\n',
    "n2-Log.txt": 'n2 {"n1":1, "n2":1}\nbecame follower\n',
}


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A current folder with a clone's traces, and with the store that the first example of cli.md makes of them."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    for name, text in (FILES | {"raft.jsonl": blocks("docs/import.md", "json")[0]}).items():
        (tmp_path / name).write_text(text)
    assert run(*next(command_lines("docs/cli.md"))[0]).status == 0
    return tmp_path


def assert_runs(arguments, shown=""):
    """In the output that is shown, `...` stands for any lines, and the time that the query took may differ."""
    ran = run(*arguments)
    assert ran.status in ((0, 1) if arguments[0] == "check" else (0,)), ran.err
    assert ran.out
    pattern = re.escape(re.sub(r" in [\d.]+ m?s\n", "", shown)).replace(re.escape("...\n"), "(.*\n)*")
    assert re.match(pattern, ran.out + ran.err), ran.out + ran.err


@pytest.mark.parametrize(
    ("page", "count"), [("docs/cli.md", 4), ("docs/import.md", 4), ("docs/rql.md", 2), ("docs/architecture.md", 3)]
)
def test_the_commands_that_need_no_broker(clone, page, count):
    lines = [line for line in command_lines(page) if line[0][0] != "ingest"]
    assert len(lines) >= count
    for arguments, shown in lines:
        assert_runs(arguments, shown)


def test_the_possibly_page(clone):
    (clone / "lock.jsonl").write_text(blocks("docs/possibly.md", "json")[0])
    (importing, _), plain, possibly = command_lines("docs/possibly.md")
    assert_runs(importing)
    for arguments, shown in (plain, possibly):
        ran = run(*arguments)
        assert (ran.out + ran.err).rpartition(" in ")[0] == shown.rpartition(" in ")[0] != ""
    assert retroscope.open("locks").query(possibly[0][-1].replace("5ms", "2ms")).rows() == []


def test_the_server_page(servers_allowed, clone):
    (clone / "monitors.toml").write_text(blocks("docs/monitors.md", "toml")[0])
    (serve, _), *others = command_lines("docs/server.md")
    assert serve == ["serve", "--store", "traces"]
    with Serving("traces", "--monitors", "monitors.toml") as server:
        (query,) = [arguments for arguments, _ in others if arguments[0] != "serve"]
        assert_runs([server.url if each == ADDRESS else each for each in query])

        _, url, option, body = shlex.split(re.search(r"^curl .*", text_of("docs/server.md"), re.M)[0])
        assert url.startswith(ADDRESS) and option == "--json"
        answer = server.http.post(url.removeprefix(ADDRESS), json=json.loads(body)).json()
        assert (len(answer["rows"]), answer["complete"]) == (3, True)

        listed = re.findall(r"^\| `(GET|POST) ([/\w{}]+)", sections("docs/server.md")["routes"], re.M)
        paths = server.http.get("/openapi.json").json()["paths"]
        assert set(listed) == {(method.upper(), path) for path, methods in paths.items() for method in methods}


def test_the_python_api_page(clone, capsys):
    exec("".join(blocks("docs/python.md", "python")), {})
    assert capsys.readouterr().out.startswith("2026-01-01T00:00:00.190005005Z 3\n")


def test_the_readme(clone):
    exec(blocks("README.md", "python")[0], names := {})
    names["node"].close()
    assert [row["vr1"] for row in retroscope.open("my-store").query("SELECT vr1 FROM setd").rows()] == [{"n1": 7}]

    (clone / "traces").rename("retroscope-demo")  # which has the same log
    assert_runs(*next(line for line in command_lines("README.md") if line[0][0] == "query"))


def test_the_monitors_page(clone):
    (clone / "monitors.toml").write_text(blocks("docs/monitors.md", "toml")[0])
    (monitor,) = load_monitors([clone / "monitors.toml"])
    assert retroscope.open("traces").query(monitor.query).cuts_matched == 27


def test_the_architecture_page_names_files_that_exist():
    named = set(re.findall(r"`([\w.]*/[\w./]*|\w+\.(?:py|lark))`", text_of("docs/architecture.md")))
    files = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    assert len(named) > 20
    assert [name for name in named if not any(f"/{name.rstrip('/')}/" in f"/{file}/" for file in files)] == []


def prose_of(page):
    return re.sub(r"^```.*?^```", "", text_of(page), flags=re.M | re.S)


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!\w+://)([^)#\s]*)#?([^)\s]*)\)", prose_of(page)):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            assert anchor in map(anchor_of, re.findall(r"^#+ (.*)", prose_of(target), re.M)), f"{path}#{anchor}"


def test_the_readmes_index_has_every_page():
    listed = re.findall(r"\]\(([^)#]+)\)", sections("README.md")["documentation"])
    assert set(PAGES) - set(listed) == {"README.md"}
