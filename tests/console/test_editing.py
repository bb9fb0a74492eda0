"""Completion, highlighting and the end of a query, without a terminal."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import to_plain_text

import retroscope
from retroscope.blockstore.store import Store
from retroscope.console.guide import COMMANDS, help_lines
from retroscope.console.highlighting import Highlighter
from retroscope.console.lexemes import queries
from retroscope.console.prompt import RqlCompleter, is_ready
from tests.support.stored import commit_writes

AWKWARD = ["null", "two words", "q\"u`o'te", "\x1b[2J", "a;b#c", "日本", "limit", "n*"]


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    writes = [("n1", "raft", "term"), ("n2", "raft", "last"), ("web-1.eu:80", "setd", "term"), ("n1", "setd", "vr1")]
    writes += [(name, name, name) for name in AWKWARD]
    commit_writes(Store.open(folder, create=True), [(10**18, *write, None, 1) for write in writes])
    return retroscope.open(folder)


@pytest.fixture(scope="module")
def complete(database):
    overview = database.overview()
    completer = RqlCompleter(lambda: overview, COMMANDS)

    def complete(marked, tab=True):
        """Return the texts that the choices at ‸ would make, or at the end if there is no such mark."""
        before, _, after = marked.partition("‸")
        found = list(completer.get_completions(Document(before + after, len(before)), CompleteEvent(not tab, tab)))
        assert all(to_plain_text(each.display).isprintable() for each in found)
        assert all(each.display_meta_text.isprintable() for each in found)
        return [before[: len(before) + each.start_position] + each.text + after for each in found]

    return complete


@pytest.mark.parametrize(
    ("typed", "endings"),
    [
        ("sel", ["SELECT"]),
        ("ex", ["EXPLAIN", "exit"]),
        ("SELECT v", ["vr1"]),
        ("SELECT te", ["raft.term", "setd.term"]),
        ("SELECT raft.", ["raft.last", "raft.term"]),
        ("SELECT card", ["CARDINALITY("]),
        ("SELECT vr1 f", ["FROM"]),
        ("SELECT vr1 FROM r", ["raft"]),
        ("SELECT vr1 FROM setd l", ["LAST", "LIMIT"]),
        ("SELECT vr1 FROM setd p", ["PER KEY"]),
        ("SELECT vr1 FROM setd EPISODES la", ["LASTING"]),
        ("SELECT vr1 FROM setd AT NODES n1, web-1.", ["web-1.eu:80"]),
        ("SELECT vr1 FROM setd AT l", ["LIVE NODES"]),
        ("SELECT vr1 FROM setd AT LIVE NODES w", ["web-1.eu:80"]),
        ("SELECT vr1 FROM setd AT LIVE NODES e", ["EPISODES", "EXCEPT"]),
        ("SELECT vr1 FROM setd AT LIVE NODES li", ['"limit"', "LIMIT"]),
        ("SELECT vr1 FROM setd AT NODES n* ex", ["EXCEPT"]),
        ("SELECT vr1 FROM setd AT NODES EXCEPT n1, web-", ["web-1.eu:80"]),
        ("SELECT vr1 FROM setd EPISODES s", ["SUMMARY"]),
        ("SELECT vr1 FROM setd SUMMARY EVERY 1s p", ["PERCENTILES"]),
        ("SELECT vr1 FROM setd WHEN pos", ["POSSIBLY("]),
        ("SELECT vr1 FROM setd WHEN NOT pos", []),
        ("SELECT vr1 FROM setd WHEN last_", ["LAST_WHEN("]),
        ("SELECT vr1 FROM setd WHEN ONCE(TRUE, 1s t", ["TO"]),
        ("SELECT vr1 FROM setd WHEN ONCE(TRUE, 1s TO ", ["INF"]),
        ("SELECT vr1 FROM setd WHEN MAX(vr1 t", []),
        ("SELECT vr1 FROM setd ON TIME 1 t", ["TO"]),
        ("SELECT vr1 FROM setd ON TIME 1 TO i", []),
        ("SELECT term FROM raft WHEN te", [" term"]),
        ("SELECT term FROM raft WHEN v", []),
        ("SELECT vr1 AS gap, term FROM setd WHEN g", ["gap"]),
        ("SELECT vr1 FROM setd WHEN EXISTS one, other IN vr1 : (ot", ["other"]),
        ('SELECT vr1["w', ['["web-1.eu:80"']),
        ("SELECT vr1 FROM setd; wa", ["WATCH"]),
        ("SELECT vr1 # fr", []),
        ('SELECT vr1 FROM setd WHEN vr1["n1"] = "v', []),
        ("SELECT ) v", []),
        ("SELECT vr1 AS count", []),
        ("SELECT * F", ["FROM"]),
        ("SELECT * FROM setd AT N", ["NODES"]),
        ("SELECT * FROM setd PER K", ["PER KEY"]),
        ("SELECT * FROM web-a", []),
        ("SELECT vr1 AS `the gap` FROM setd WHEN th", ["`the gap`"]),
        ("SELECT vr1 FROM setd WHEN EXISTS v IN vr1 : (v", ["(v", "(vr1"]),
        ("SELECT MAX(vr1) AS peak FROM setd ORDER BY pe", ["BY peak"]),
        ("SELECT MAX(vr1) AS peak FROM setd EPISODES ORDER BY pe", ["peak_min", "peak_max"]),
        ("SELECT vr1 FROM setd EPISODES ORDER BY d", ["duration_ns"]),
        ("SELECT vr1 FROM setd ORDER BY t", ["time"]),
    ],
)
def test_what_is_offered_fits_the_place(complete, typed, endings):
    made = complete(typed)
    assert len(made) == len(endings) and all(map(str.endswith, made, endings)), made


@pytest.mark.parametrize(
    ("marked", "made"),
    [
        ('SELECT vr1["n1‸] > vr1["n2"]', ['SELECT vr1["n1"] > vr1["n2"]']),
        ('SELECT vr1["w‸"] > vr1["n2"]', ['SELECT vr1["web-1.eu:80"] > vr1["n2"]']),
        ('SELECT vr1["n‸2"]', ['SELECT vr1["n2"]']),
        ('SELECT vr1["n‸9"]', []),
        ("SELECT v‸1 FROM setd", ["SELECT vr1 FROM setd"]),
        ("SELECT v‸alue FROM setd", []),
        ("SELECT card‸(vr1)", ["SELECT CARDINALITY(vr1)"]),
        ("SELECT m‸ax(vr1)", ["SELECT Max(vr1)"]),
        ("SELECT vr1 FROM setd p‸ KEY", ["SELECT vr1 FROM setd PER KEY"]),
        ("SELECT vr1 FROM setd AT NODES web‸-7", []),
        ("SELECT SUM(ea‸ FOR each IN vr1)", ["SELECT SUM(each FOR each IN vr1)"]),
    ],
)
def test_what_follows_the_cursor_is_kept_and_never_doubled(complete, marked, made):
    assert complete(marked) == made


def test_the_logs_after_the_cursor_narrow_the_variables(complete):
    assert complete("SELECT te‸ FROM setd LIMIT 1") == ["SELECT term FROM setd LIMIT 1"]


def test_without_tab_nothing_is_offered_until_a_word_is_begun(complete):
    assert complete("SELECT ", tab=False) == [] and complete("SELECT v", tab=False) == ["SELECT vr1"]


def test_every_offered_name_runs_however_awkward(database, complete):
    seen = set()
    for query in complete("SELECT * FROM "):
        log = query.removeprefix("SELECT * FROM ")
        for with_variable in complete(f"SELECT `‸ FROM {log}"):
            (row,) = database.query(with_variable).rows()
            (name,) = row.keys() - {"time"}
            seen.add(name)
    assert seen == {"term", "last", "vr1", *AWKWARD}
    logs = ", ".join(query.removeprefix("SELECT * FROM ") for query in complete("SELECT * FROM "))
    for clause in ("WHEN 1 = vr1[‸]", "AT NODES ", "AT LIVE NODES ", "AT NODES EXCEPT "):
        made = complete(f"SELECT vr1 FROM {logs} {clause}")
        made = [query for query in made if 'vr1["' in query or not (query[-1].isupper() or "‸" in clause)]
        assert len([database.query(query) for query in made]) == 3 + len(AWKWARD)


def test_the_examples_in_the_help_run(database):
    examples = [line.plain for line in help_lines(database.overview()) if line.style == "cyan"]
    assert len(examples) == 3
    assert [database.query(example.replace("WATCH", "")).cuts_examined for example in examples] == [1, 1, 1]


def classes(text):
    document = Document(text)
    line_at = Highlighter().lex_document(document)
    return [[(style.removeprefix("class:"), part) for style, part in line_at(at)] for at in range(document.line_count)]


def test_a_word_is_a_keyword_only_where_the_grammar_says_so():
    first, second = classes("select last, MAX(max) from web-on /* when\nwhen */ when 'at' = 1 last 5m")
    assert [part for part in first + second if part[0] not in ("word", "space", "symbol")] == [
        ("keyword", "select"),
        ("function", "MAX"),
        ("keyword", "from"),
        ("comment", "/* when"),
        ("comment", "when */"),
        ("keyword", "when"),
        ("string", "'at'"),
        ("number", "1"),
        ("keyword", "last"),
        ("number", "5m"),
    ]


def test_inf_key_and_a_nodes_name_are_coloured_by_their_place():
    (line,) = classes("select inf, key(v) from a per key when once(p, 1s to inf) at live nodes order-7 except last*")
    assert [part for kind, part in line if kind == "function"] == ["key", "once"]
    keywords = " ".join(part for kind, part in line if kind == "keyword")
    assert keywords == "select from per key when to inf at live nodes except"


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([*"\"'`“;#.[(\n ,é\x1b1", "/*", "*/", "SELECT ", " FROM ", "raft", " AT NODES "])))
def test_any_text_is_shown_as_typed_and_can_be_completed(complete, parts):
    text = "".join(parts)
    assert "\n".join("".join(part for _, part in line) for line in classes(text)) == text
    assert all(made.startswith("SELECT vr1 FROM setd;") for made in complete(f"SELECT vr1 FROM setd;{text}"))


@pytest.mark.parametrize(
    ("text", "ready"),
    [
        ("SELECT x FROM a", False),
        ("SELECT x FROM a;", True),
        ("SELECT x FROM a; # why", True),
        ("SELECT x FROM a\n", True),
        ("SELECT x FROM a WHEN y = ';", False),
        ("SELECT x FROM a # ;", False),
        ("# a note", False),
        ("Help", True),
    ],
)
def test_enter_runs_only_a_finished_query(text, ready):
    assert is_ready(Document(text), COMMANDS) is ready


def test_only_a_bare_semicolon_separates_queries():
    assert queries("a ';' `;` /* ; */ b;;\n c # ;\n; # end") == ["a ';' `;` /* ; */ b;", "c # ;\n;"]
