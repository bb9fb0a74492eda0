"""Hiding the passwords in SQL, and in what engines say about it.

A script keeps its form, so that it compiles as before: only the inside of its quotes and comments changes.

    ALTER ROLE app PASSWORD 'x'                  ALTER ROLE app PASSWORD '***'
    SELECT dblink('host=db password=x', ...)     SELECT dblink('host=db password=***', ...)
"""

from __future__ import annotations

import re
from typing import Any

from playback_bridge.drivers.statements import quotations
from retrolog.redaction import redact

_HIDDEN = "***"
_MOST_NESTING = 8
_LOOK_BACK_CHARACTERS = 200
_HEAD_CHARACTERS = 2000
_PASSWORD = r"(?:password|passwd|pwd|passphrase)"


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.I | re.S)


_MAY_HAVE_ONE = _pattern(r"pass|pwd|secret|token|_key|credential|connection_string|identified|crypt|@|://")
_PASSWORD_COLUMN = _pattern(rf'\s*"?\w*{_PASSWORD}"?\s*')
# Statements in which every literal may be a secret.
_ALL_SECRET = _pattern(
    r"\s*(?:CREATE\s+(?:\w+\s+){0,3}SECRET\b(?<!TABLE SECRET)(?<!VIEW SECRET)(?:\s+[\w\s\"]*)?\("
    rf"|(?:SET|PRAGMA)\s+(?:\w+\s+)?\"?[\w.]*(?:{_PASSWORD}|secret|token|_key|connection_string)\b)"
)
_OF_A_LOGIN = _pattern(r"\s*(?:CREATE|ALTER)\s+(?:ROLE|USER|GROUP)\b")
# What comes before a secret: `PASSWORD 'x'`, `password = 'x'`, `OPTIONS (secret_key 'x')` and `crypt('x', ...)`.
_BEFORE_ONE = _pattern(
    rf"""(?:{_PASSWORD}"?\s*(?:=|:=|=>|<>|!=)?|(?:secret|token|_key)"?|\bIDENTIFIED\s+BY|\bcrypt\s*\()"""
    r"\s*(?:E|N|U&)?\Z"
)
_UNQUOTED = _pattern(
    rf"((?:{_PASSWORD}|[(,]\s*\w*(?:secret|token))\s+|{_PASSWORD}\s*=\s*)(?!NULL\b|(?:E|N|U&)\Z)[^\s;,()=]+"
)
_CODE = _pattern(r"\s*(?:<<|--|/\*|(?:SELECT|WITH|INSERT|UPDATE|DELETE|CREATE|ALTER|BEGIN|DECLARE|SET|DO)\b)")
# A text that leaves the password to a later one, through `||` or `format`.
_LEFT_OPEN = _pattern(rf"{_PASSWORD}(?:\s*=\s*'*|\s+'*)(?:\Z|%(?:\d\$)?[sL])")
_IN_DATA = _pattern(rf"""((?:{_PASSWORD}|token|secret|accountkey)(?:=|"\s*:\s*"))[^\s"&;]+""")
_IN_PROSE = _pattern(rf"({_PASSWORD}\s+E?)('+|\$\w*\$).*?(\2(?!')|$)")
_INSERT = _pattern(r"\s*INSERT\s+INTO\s[^(]*\(([^()]*)\)\s*VALUES\s*")
_URL = re.compile(r"\w://\S+")


def hide_in_sql(script: str, nesting: int = 0) -> str:
    """Return the script with `***` for each password that it is seen to hold. Doing so twice changes nothing more."""
    if not _MAY_HAVE_ONE.search(script):
        return script
    if nesting > _MOST_NESTING:
        return _HIDDEN
    statement, parts, done = _Statement(nesting), [], 0
    for start, end in [*quotations(script), (len(script), len(script))]:
        first, *others = script[done:start].split(";")
        parts.append(statement.bare(first))
        for bare in others:
            statement = _Statement(nesting)
            parts += [";", statement.bare(bare)]
        parts.append(statement.quoted(script[start:end]) if start < end else "")
        done = end
    return "".join(parts)


def hide_in_prose(text: str) -> str:
    """For a message, in which an apostrophe need not begin a literal."""
    return redact(_IN_PROSE.sub(rf"\1\2{_HIDDEN}\3", text)) if _MAY_HAVE_ONE.search(text) else text


def hide_in_statistics(statistics: dict[str, Any]) -> None:
    """Replace the values that a table's statistics quote, where they are passwords or hold one."""
    for column in statistics["columns"]:
        if column["kind"] in ("text", "other"):
            is_password = column["kind"] == "text" and _PASSWORD_COLUMN.fullmatch(column["name"])
            values = {value for value, _ in column["common"]} | set(column["bounds"])
            # Numbers keep the passwords apart, and so the column's statistics stay true.
            new = {
                old: old and (f"{at:04}"[-(column["length"] or 4) :] if is_password else _hide_in_data(old))
                for at, old in enumerate(sorted(values, key=str))
            }
            column["common"] = [(new[value], share) for value, share in column["common"]]
            column["bounds"] = [new[value] for value in column["bounds"]]


def hide_in_cell(column: str, value: str) -> str:
    return _HIDDEN if _PASSWORD_COLUMN.fullmatch(column) else hide_in_prose(_hide_in_data(value))


def _hide_in_data(text: str) -> str:
    return _IN_DATA.sub(rf"\1{_HIDDEN}", redact(text)) if _MAY_HAVE_ONE.search(text) else text


class _Statement:
    """Takes one statement's pieces in order, and returns each without its passwords."""

    def __init__(self, nesting: int) -> None:
        self._nesting = nesting
        self._head = ""  # its first words
        self._recent = ""  # its words since the last literal
        self._was_secret = False  # of the last literal
        self._left_open = False
        self._password_columns: set[int] | None = None  # of an INSERT, once its VALUES have begun
        self._depth = self._column = 0

    def bare(self, text: str) -> str:
        self._note(text)
        if _OF_A_LOGIN.match(self._head) or _ALL_SECRET.match(self._head):
            text = _UNQUOTED.sub(rf"\1'{_HIDDEN}'", text)
        return _URL.sub(lambda url: redact(url[0]), text)

    def quoted(self, text: str) -> str:
        """Take a literal, a quoted name or a comment, with its marks."""
        if text.startswith(("--", "/*")):
            self._note(" ")
            closing = "*/" if text.startswith("/*") and text.endswith("*/") else ""
            return text[:2] + hide_in_prose(text[2 : len(text) - len(closing)]) + closing
        mark = text[: text.index("$", 1) + 1] if text[0] == "$" else text[0]
        closing = mark if text.endswith(mark, len(mark)) else ""
        inside = text[len(mark) : len(text) - len(closing)]
        if mark == '"':
            is_secret = bool(_OF_A_LOGIN.match(self._head) or _ALL_SECRET.match(self._head)) and self._is_announced()
            self._note(text)
            return mark + (_HIDDEN if is_secret else _hide_in_data(inside)) + closing
        if mark == "'":
            inside = (inside.replace("\\'", "''") if self._recent.endswith(("e", "E")) else inside).replace("''", "'")
        self._was_secret, self._recent = self._is_secret(), ""
        self._left_open |= bool(_LEFT_OPEN.search(inside))
        if self._was_secret:
            hidden = inside and _HIDDEN
        else:
            hidden = hide_in_sql(inside, self._nesting + 1)
            hidden = hidden if _CODE.match(inside) else _hide_in_data(hidden)
        return text if hidden == inside else mark + (hidden.replace("'", "''") if mark == "'" else hidden) + closing

    def _is_announced(self) -> bool:
        return bool(_BEFORE_ONE.search(self._recent))

    def _is_secret(self) -> bool:
        is_continued = self._was_secret and self._recent.strip() in ("", "||")
        is_in_column = self._depth > 0 and self._column in (self._password_columns or ())
        is_in_secret = self._left_open or bool(_ALL_SECRET.match(self._head))
        return is_continued or is_in_column or is_in_secret or self._is_announced()

    def _note(self, text: str) -> None:
        self._recent = (self._recent + text)[-_LOOK_BACK_CHARACTERS:]
        if len(self._head) < _HEAD_CHARACTERS:
            self._head += text
            if self._password_columns is None and (insert := _INSERT.match(self._head)):
                names = insert[1].split(",")
                self._password_columns = {at for at, name in enumerate(names) if _PASSWORD_COLUMN.fullmatch(name)}
                text = self._head[insert.end() :]
        for mark in re.findall(r"[(),\[\]]", text) if self._password_columns else ():
            self._depth += (mark in "([") - (mark in ")]")
            self._column = self._column + (mark == "," and self._depth == 1) if self._depth else 0
