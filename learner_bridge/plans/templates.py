"""What the runs of a recurring query have in common: its text, apart from parameters, comments, case and spacing."""

from __future__ import annotations

import re
from collections.abc import Iterator

from learner_bridge.plans.signatures import digest

_TOKEN = re.compile(
    r"""--[^\n]*+ | /\*(?:[^*]|\*(?!/))*+(?:\*/)? | ;
    |(?P<value>
        [eE]'(?:[^'\\]|\\.|'')*+'?
        |(?i:(?:date|time|timestamp|timestamptz|interval)\s*+)?'(?:[^']|'')*+'?
        |\$(?P<tag>(?!\d)\w*+)\$.*?(?:\$(?P=tag)\$|\Z)
        |\.?\d[\d.]*+(?:[eE][-+]?\d+)?
        |\$\d+ | %(?:\([^()]*+\))?[sbt]\b)
    |(?P<quoted>"[^"]*+"?)
    |(?P<other>%%|[\w$]++|\S)""",
    re.VERBOSE | re.DOTALL,
)
_SIGN = re.compile(r"([-+*/(\[,=<>]|\b(?:between|and|when|then|else)) - (?=\?)")
_LIST = re.compile(r"(\bin \(|\barray \[) \?(?: , \?)++")


def template_of(sql: str) -> str:
    """Return a hash that `WHERE day IN (DATE '2026-01-01', DATE '2026-01-02')` shares with `where day in (%s)`."""
    return digest(_LIST.sub(r"\1 ?", _SIGN.sub(r"\1 ", " ".join(_words(sql)))))


def is_explain(sql: str) -> bool:
    return next(_words(sql), "") == "explain"


def _words(sql: str) -> Iterator[str]:
    """A parameter becomes `?`. The numbers in `GROUP BY 1, 2` and `ORDER BY 1` name columns, and so they stay."""
    word, is_after_by = "", [False]  # for each open bracket
    for token in _TOKEN.finditer(sql):
        if value := token["value"]:
            word = value if value.isdigit() and is_after_by[-1] and word in ("by", ",") else "?"
        elif token["quoted"] or token["other"]:
            word = (token["quoted"] or token["other"].lower()).replace("%%", "%")
        else:
            continue
        if word in ("(", "["):
            is_after_by.append(False)
        elif word in (")", "]") and len(is_after_by) > 1:
            is_after_by.pop()
        elif word in ("by", "select"):
            is_after_by[-1] = word == "by"
        yield word
