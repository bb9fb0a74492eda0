"""The query editor: what completion offers, and that no key or click damages text."""

import re
from importlib.resources import files

import pytest
from playwright.sync_api import expect

from retroscope.rql.check.forms import FUNCTIONS

START = "SELECT term FROM raft "


@pytest.fixture
def editor(console, server):
    console.open(server, START.strip())
    return console["#query"]


def type_at(editor, marked, typed):
    """Type at the ‸ of a text, or at its end, and wait for the server's answer to the last key."""
    before, _, after = marked.partition("‸")
    editor.fill(before + after)
    editor.evaluate("(area, before) => area.setSelectionRange(before.length, before.length)", before)

    def is_last(response):
        return response.url.endswith("/complete") and response.request.post_data_json["before"] == before + typed

    with editor.page.expect_response(is_last) as answered:
        editor.page.keyboard.type(typed)
    return answered.value.json()["offers"]


def test_tab_takes_what_the_grammar_allows(console, editor):
    for marked, typed, made in [
        ("", "sel", "SELECT"),
        ("SELECT * ", "F", "SELECT * FROM"),
        (START + "AT ", "N", START + "AT NODES"),
        (START + "PER ", "K", START + "PER KEY"),
        (START + "AT NODES order-* EXCEPT ", "n", START + "AT NODES order-* EXCEPT n1"),
        (START + "WHEN ONCE(TRUE, 1s TO ", "i", START + "WHEN ONCE(TRUE, 1s TO INF"),
        ("SELECT MAX(term) AS peak FROM raft ORDER BY ", "pe", "SELECT MAX(term) AS peak FROM raft ORDER BY peak"),
        ("SELECT MAX(term) AS peak FROM raft WHEN ", "pe", "SELECT MAX(term) AS peak FROM raft WHEN peak"),
        ('SELECT term[‸] > term["n3"]', '"n', 'SELECT term["n1"] > term["n3"]'),
        ('SELECT term["‸"] > term["n3"]', "n", 'SELECT term["n1"] > term["n3"]'),
        ("/* 👩‍💻 */ SELECT ‸ FROM raft", "ro", "/* 👩‍💻 */ SELECT role FROM raft"),
    ]:
        type_at(editor, marked, typed)
        editor.press("Tab")
        expect(editor).to_have_value(made)

    type_at(editor, "SELECT ‸(term)", "card")
    editor.press("Tab")
    expect(editor).to_have_value("SELECT CARDINALITY(term)")
    console.page.keyboard.type("-")
    expect(editor).to_have_value("SELECT CARDINALITY(-term)")


def test_tab_changes_nothing_where_nothing_fits(editor):
    for marked, typed in [("SELECT * FROM ", "web-a"), ("SELECT term AS ", "count"), ("SELECT ‸xyz", "te")]:
        assert type_at(editor, marked, typed) == []
        before = editor.input_value()
        editor.press("Tab")
        editor.press("Tab")
        expect(editor).not_to_be_focused()
        assert editor.input_value() == before


def test_enter_is_a_new_line_unless_an_offer_was_picked(console, editor):
    for marked, typed in [("SELECT term AS ", "count"), (START + "WHEN a > ", "b"), (START + "WHEN ", "c")]:
        if type_at(editor, marked, typed):
            expect(console["#completions"]).to_be_visible()
        editor.press("Enter")
        expect(editor).to_have_value(f"{marked}{typed}\n")
        expect(console["#completions"]).to_be_hidden()

    type_at(editor, START + "WHEN ", "c")
    expect(console["#completions code"]).to_have_text(["commit", "CARDINALITY(", "CEIL(", "COUNT("])
    editor.press("ArrowUp")
    editor.press("Enter")
    expect(editor).to_have_value(START + "WHEN COUNT(")
    editor.press("Control+z")
    expect(editor).to_have_value(START + "WHEN c")


def test_a_slow_answer_completes_only_the_text_that_it_was_for(console, editor):
    held = []
    console.page.route("**/complete", lambda route: held.append(route))

    def press_and_hold(*keys):
        editor.fill("SELECT * ")
        editor.press("F")
        while not held:  # a request that the next key aborts might never be held
            console.page.wait_for_timeout(10)
        for key in keys:
            editor.press(key)
        route = held.pop()
        route.fulfill(response=route.fetch())

    try:
        press_and_hold("Tab", "Enter")
        expect(editor).to_have_value("SELECT * F\n")
        press_and_hold("Tab")
        expect(editor).to_have_value("SELECT * FROM")
    finally:
        console.page.unroute("**/complete")


def test_undo_brings_back_a_draft_after_a_click_in_the_sidebar(console, editor):
    editor.fill("")
    console.page.keyboard.type("SELECT my draft")
    for place in ("#variables", "#examples"):
        console[f"{place} button"].last.click()
        expect(editor).to_have_value(re.compile("FROM"))
        expect(editor).not_to_be_focused()
        editor.press("Control+z")
        expect(editor).to_have_value("SELECT my draft")


def test_words_are_coloured_as_the_grammar_reads_them(console, editor):
    editor.fill("SELECT inf, KEY(v) FROM a WHEN ONCE(p, 1s TO inf) AT LIVE NODES order-7 EXCEPT last*")
    assert " ".join(console["#editor .keyword"].all_text_contents()) == "SELECT FROM WHEN TO inf AT LIVE NODES EXCEPT"
    assert console["#editor .function"].all_text_contents() == ["KEY", "ONCE"]

    language = console.page.evaluate("import('./static/language.js').then((all) => [all.KEYWORDS, all.FUNCTIONS])")
    grammar = files("retroscope.rql.syntax").joinpath("grammar.lark").read_text()
    assert set(language[0]) == {word.upper() for word in re.findall(r"\.2: /(\w+)\\b", grammar)}
    assert set(language[1]) == FUNCTIONS.keys()
