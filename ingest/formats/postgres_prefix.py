"""What the prefix of a line in PostgreSQL's `stderr` log says: when, who, and in which database."""

from __future__ import annotations

import re

# %t and %m are read alike. A prefix that is not listed is never taken apart by guesswork.
_USUAL = (
    "%m [%p] %q%u@%d ",  # Debian and Ubuntu; up to %q, PostgreSQL's default
    "%m [%p-%l] %q%u@%d ",  # older Debian
    "%m:%r:%u@%d:[%p]:",  # Amazon RDS
    "%m [%p]: [%l-1] %quser=%u,db=%d,app=%a,client=%h ",  # pgBadger
    "%m [%p]: [%l-1] %qdb=%d,user=%u,app=%a,client=%h ",
    "%m [%p]: %quser=%u,db=%d,app=%a,client=%h ",
    "%m [%p]: %qdb=%d,user=%u,app=%a,client=%h ",
    "%m [%p]: [%l-1] %quser=%u,db=%d ",
    "%m [%p]: [%l-1] %qdb=%d,user=%u ",  # Google Cloud SQL
    "%m [%p] %q[user=%u,db=%d,app=%a] ",  # pganalyze
    "%m-%c-",  # Azure
)
_STAMP = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)?(?: [A-Za-z]+| [-+]\d\d(?::?\d\d)?)?"
_ESCAPES = {
    "m": ("time", _STAMP),
    "t": ("time", _STAMP),
    "n": ("time", r"\d+\.\d+"),
    "s": ("start", _STAMP),
    "p": ("process", r"\d+"),
    "l": ("number", r"\d+"),
    "c": ("session", r"[0-9a-f]+\.[0-9a-f]+"),
    # The lengths are PostgreSQL's own, and bound the search. A user's name often has an @, and a database's seldom.
    "u": ("user", ".{0,63}"),
    "d": ("database", ".{0,63}?"),
    "a": ("application", ".{0,63}?"),
    "r": ("remote", r"(?:\S{1,255}?\(\d+\)|\[local\])?"),
}
_PIECE = re.compile(r"%(-?\d*)(.?)|[^%]+", re.S)


def _pattern(setting: str, *, is_given: bool) -> re.Pattern[str]:
    parts, named, optional = [], set(), 0
    for piece in _PIECE.finditer(setting):
        padding, escape = piece.groups()
        if escape is None or escape == "%":
            parts.append(re.escape(escape or piece[0]))
        elif escape == "q":  # a process that is no session stops here
            parts.append("(?:")
            optional += 1
        else:
            name, text = _ESCAPES.get(escape, ("", ".{0,255}?"))
            if escape in ("u", "d") and not is_given:  # or a longer prefix could pass for a usual one
                text = text.replace(".", r"[^\s,=]")
            field = f"(?P<{name}>{text})" if name and name not in named else f"(?:{text})"
            parts.append(f" *+{field} *" if padding else field)
            named.add(name)
    return re.compile("".join(parts) + ")?" * optional)


class Prefixes:
    """`setting` is the server's `log_line_prefix`. Without it, the usual ones are tried."""

    def __init__(self, setting: str | None) -> None:
        self._patterns = [_pattern(one, is_given=bool(setting)) for one in ([setting] if setting else _USUAL)]

    def read(self, prefix: str) -> dict[str, str]:
        """Return those of `time`, `process`, `session`, `user`, `database` and `application` that the prefix tells."""
        for pattern in self._patterns:
            if found := pattern.fullmatch(prefix):
                told = {name: (text or "").strip() for name, text in found.groupdict().items()}
                return {name: text for name, text in told.items() if text not in ("", "[unknown]")}
        return {"time": stamp[0]} if (stamp := re.search(_STAMP, prefix)) else {}
