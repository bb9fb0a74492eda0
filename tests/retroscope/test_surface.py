"""What is public is listed in the docs, nothing else is, and the commands agree with each other."""

import importlib
import pkgutil
import re
import subprocess
import sys
from collections import defaultdict

import pytest
import typer
from msgspec import Struct

from retroscope.api import overview
from retroscope.cli.app import app
from retroscope.cli.failures import MENDABLE
from tests.support.command_line import run
from tests.support.pages import PAGES, command_lines, sections, text_of

OF_OTHER_PROGRAMS = {"--volumes"}


def walk(command, path=()):
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from walk(child, (*path, name))


COMMANDS = dict(walk(typer.main.get_command(app)))
GROUPS = [path for path, command in COMMANDS.items() if hasattr(command, "commands")]
LEAVES = [path for path in COMMANDS if path not in GROUPS]


def options(path):
    return {name: each for each in COMMANDS[path].params for name in each.opts if name.startswith("--")}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


@pytest.mark.parametrize("path", LEAVES, ids=" ".join)
def test_everything_has_help(path):
    assert run(*path, "--help").status == 0
    assert COMMANDS[path].help
    for each in COMMANDS[path].params:
        assert each.help.endswith("."), each.name
        assert each.metavar or each.is_flag, each.name
    for name, option in options(path).items():
        assert option.multiple == ("May be repeated." in option.help), name


@pytest.mark.parametrize("path", GROUPS, ids=" ".join)
def test_no_summary_is_cut_short_in_80_columns(path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    listed = run(*path, "--help").out.partition("Commands:\n")[2].splitlines()
    assert [line.split()[0] for line in listed if not line.endswith("...")] == list(COMMANDS[path].commands)


def test_an_option_takes_one_kind_of_value_in_all_commands():
    kinds = defaultdict(set)
    for path in COMMANDS:
        for name, option in options(path).items():
            kinds[name].add(option.metavar)
    assert {name: found for name, found in kinds.items() if len(found) > 1} == {}


@pytest.mark.parametrize(("metavar", "bad"), [("DURATION", "5 weeks"), ("TIME", "20260131"), ("DATE", "31.1.2026")])
def test_one_kind_of_value_is_refused_in_the_same_words(metavar, bad):
    refusals = [
        run(*path, name, bad) for path in LEAVES for name, option in options(path).items() if option.metavar == metavar
    ]
    assert len(refusals) > 1 and {ran.status for ran in refusals} == {2}
    (words,) = {ran.err.partition("': ")[2] for ran in refusals}
    assert words.startswith(f'"{bad}" is not a {metavar.lower()}; write ')


@pytest.mark.parametrize("path", [path for path in LEAVES if "--store" in options(path)], ids=" ".join)
def test_an_empty_store_is_refused(path):
    ran = run(*path, "--store", "")
    assert ran.status == 2 and "give a folder or a URL" in ran.err


@pytest.mark.parametrize("path", [path for path in LEAVES if path[-1] == "demo"], ids=" ".join)
def test_a_demo_leaves_what_it_did_not_make(path, tmp_path):
    (tmp_path / "mine").touch()
    for store, reason in (tmp_path, "is not empty"), (tmp_path / "mine", "is a folder"), ("a://b", "is a folder"):
        ran = run(*path, "--store", store)
        assert ran.status == 2 and reason in ran.err
    assert [each.name for each in tmp_path.iterdir()] == ["mine"]


def test_a_missing_file_is_named(tmp_path):
    absent = tmp_path / "absent"
    for arguments in (
        ("serve", "--store", tmp_path, "--monitors", absent),
        ("playback", "stream", absent, "--store", tmp_path),
        ("learner", "collect", absent, "--telemetry", tmp_path / "t", "--engine-version", "17"),
    ):
        ran = run(*arguments)
        assert (ran.status, ran.err) == (2, f"error: {absent}: No such file or directory\n")


@pytest.mark.parametrize(
    ("packages", "arguments", "extra"),
    [
        ("aiokafka faust kafka mode", "ingest --from kafka://127.0.0.1:1/topic --store store", "`kafka`"),
        ("duckdb psycopg", "learner demo", "`learner`"),
    ],
)
def test_a_missing_extra_is_named(packages, arguments, extra, tmp_path):
    code = f"import sys, retroscope.cli.app as app; sys.modules |= dict.fromkeys({packages.split()}); exit(app.main())"
    done = subprocess.run([sys.executable, "-c", code, *arguments.split()], cwd=tmp_path, capture_output=True)
    assert done.returncode == 2
    assert re.fullmatch(f"error: this needs the package .* {extra} .*extra\n", done.stderr.decode())


@pytest.mark.parametrize(
    "arguments",
    [
        ["ingest", "--from=no-topic", "--retention=7d"],
        ["serve", "--monitors=no-file", "--retention=7d"],
        ["import", "--follow", "--dry-run", "no-file"],
        ["query", "WATCH SELECT x FROM app", "--workers=2"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_long_running_command_chooses_its_allocators_in_time(arguments, tmp_path):
    code = (
        "import retroscope.cli.app as app; app.main(); import numpy, pyarrow;"
        "print(pyarrow.default_memory_pool().backend_name, numpy._core.multiarray._get_madvise_hugepage())"
    )
    command = [sys.executable, "-c", code, *arguments, "--store", "store"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "system False\n"


def test_a_question_to_a_server_loads_no_engine():
    code = "import sys, retroscope.cli.reporting, retroscope.api.remote; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "retroscope.api.remote" in loaded and not {"retroscope.workers.scan", "retroscope.rql.planner"} & set(loaded)


@pytest.mark.parametrize("name", sorted(MENDABLE))
def test_an_error_is_named_where_it_is_defined(name):
    kind = pkgutil.resolve_name(name)
    assert f"{kind.__module__}.{kind.__name__}" == name


def test_the_manual_lists_the_commands():
    assert set(re.findall(r"^\| \[`retroscope (\w+)`\]", text_of("docs/cli.md"), re.M)) == set(COMMANDS[()].commands)


@pytest.mark.parametrize("path", LEAVES, ids=" ".join)
def test_a_commands_options_are_where_the_manual_points(path):
    page, anchor = re.search(rf"\[`retroscope {path[0]}`\]\(([\w.]*)#?(\w*)\)", text_of("docs/cli.md")).groups()
    manual = sections("docs/cli.md")
    text = text_of(f"docs/{page}") if page else manual["query" if anchor == "check" else anchor]
    assert re.search(rf"(`|{path[0]} ){path[-1]}\b", text) or len(path) == 1
    assert options(path).keys() - flags_in(text) - {"--store", "--server"} == set()


@pytest.mark.parametrize("page", PAGES)
def test_a_page_names_only_commands_and_options_that_exist(page):
    for arguments, _ in command_lines(page):
        (path,) = [path for path in LEAVES if tuple(arguments[: len(path)]) == path]
        assert flags_in(" ".join(arguments)) <= options(path).keys(), arguments
    quoted = flags_in(" ".join(re.findall(r"`((?:--|retroscope )[^`]*)`", text_of(page))))
    assert quoted - {name for path in COMMANDS for name in options(path)} - OF_OTHER_PROGRAMS <= {"--help"}


def test_the_fields_of_info_are_those_that_are_listed():
    kinds = [each for each in vars(overview).values() if isinstance(each, type(Struct))]
    fields = {
        field for kind in kinds if kind.__name__.endswith(("Overview", "Missing")) for field in kind.__struct_fields__
    }
    table = sections("docs/cli.md")["info"].partition("|")[2]
    assert set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", table)))) == fields


def test_the_public_names_are_those_that_are_listed():
    rows = re.findall(r"^\| `([\w.]+)` \| (.*) \| ", sections("docs/python.md")["what-is-public"], re.M)
    assert len(rows) == 7
    for name, names in rows:
        module = importlib.import_module(name)
        assert sorted(re.findall(r"`(\w+)`", names)) == sorted(module.__all__)
        assert all(hasattr(module, each) for each in module.__all__)
