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
_SIGN = re.compile(r"(?<=[(,=<>] )- (?=\?)")
_LIST = re.compile(r"\?(?: , \?)++")


def template_of(sql: str) -> str:
    """Return a hash that `WHERE day IN (DATE '2026-01-01', DATE '2026-01-02')` shares with `where day in (%s)`."""
    return digest(_LIST.sub("?", _SIGN.sub("", " ".join(_words(sql)))))


def is_explain(sql: str) -> bool:
    return next(_words(sql), "") == "explain"


def _words(sql: str) -> Iterator[str]:
    for token in _TOKEN.finditer(sql):
        if token["value"]:
            yield "?"
        elif token["quoted"] or token["other"]:
            yield (token["quoted"] or token["other"].lower()).replace("%%", "%")
