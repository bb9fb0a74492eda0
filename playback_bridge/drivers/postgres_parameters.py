"""Types for the parameters of a statement from `pg_stat_statements`, which puts `$1` for a literal and drops its type.

PostgreSQL infers most types, but not in `BETWEEN $1 AND $2 + $3`. There it names the place that it cannot resolve, and
types are tried for the parameters nearest to that place until it accepts the statement.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .statements import mask

PARAMETER = re.compile(r"(?<![\w$])\$(\d+)")
# Errors that a parameter's type can cause. A grouping error is one, since two equal literals get two numbers.
OF_TYPES = ("42725", "42P18", "42P08", "42883", "42804", "42846", "42803")

_TYPES = {23: "integer", 1700: "numeric", 25: "text", 1082: "date", 1186: "interval"}
_MOST_TRIES = 2000
_NEAREST = 12
_UNIT = r"(?:YEAR|MONTH|DAY|HOUR|MINUTE|SECOND)\b"
_TYPED_LITERAL = re.compile(
    r"(?<![\w.])(DATE|TIME(?:STAMP)?(?:TZ|\s+WITH(?:OUT)?\s+TIME\s+ZONE)?|INTERVAL|NUMERIC|DECIMAL|TEXT|UUID|JSONB?)"
    rf"\s+(\$\d+)(?:\s+{_UNIT}(?:\s+TO\s+{_UNIT})?)?|\b(EXTRACT\s*\(\s*)\$\d+",
    re.I,
)


class Refusal(NamedTuple):
    message: str
    position: int | None


Attempt = Callable[[str, "list[int]"], "Refusal | None"]  # is given each parameter's type as an oid, or else 0


def as_valid_syntax(sql: str) -> str:
    """`interval $1` and `extract($1 FROM d)` stand for literals in places where the grammar takes no parameter."""
    for found in reversed(list(_TYPED_LITERAL.finditer(mask(sql)))):
        valid = f"{found[3]}epoch" if found[3] else f"({found[2]}::{found[1]})"
        sql = sql[: found.start()] + valid + sql[found.end() :]
    return sql


def with_types(sql: str, attempt: Attempt) -> str | None:
    """Return the statement with casts under which it is accepted, or None if none were found."""
    search = _Search(sql, attempt)
    refusal = search.refusal({})
    types = next(search.solutions({}, refusal, {refusal.position}, may_stay=True), None) if refusal else {}
    if types is None:
        return None
    # A number that is not used would be a parameter of no type.
    numbers = {number: new for new, number in enumerate(sorted({int(found[1]) for found in search.places}), 1)}
    for found in reversed(search.places):
        number = int(found[1])
        typed = f"(${numbers[number]}::{_TYPES[types[number]]})" if number in types else f"${numbers[number]}"
        sql = sql[: found.start()] + typed + sql[found.end() :]
    return sql


class _Search:
    def __init__(self, sql: str, attempt: Attempt) -> None:
        self._sql, self._attempt, self._tries = sql, attempt, 0
        self.places = list(PARAMETER.finditer(mask(sql)))
        self._starts = {int(found[1]): found.start() for found in self.places}

    def refusal(self, types: dict[int, int]) -> Refusal | None:
        self._tries += 1
        numbers = range(1, min(max(self._starts), 0xFFFF) + 1)
        refusal = self._attempt(self._sql, [types.get(n, 0) if n in self._starts else 25 for n in numbers])
        if refusal and refusal.position is None:
            named = PARAMETER.search(refusal.message)
            return Refusal(refusal.message, self._starts.get(int(named[1]), 0) if named else 0)
        return refusal

    def solutions(
        self, types: dict[int, int], refusal: Refusal, passed: set[int | None], *, may_stay: bool
    ) -> Iterator[dict[int, int]]:
        """A type helps if the error moves on. If it only changes, as for `date + $3`, a second type may help."""
        stayed = []
        for number in [number for number in self._near(refusal) if number not in types][:_NEAREST]:
            for oid in _TYPES:
                if self._tries >= _MOST_TRIES:
                    return
                more = {**types, number: oid}
                if (then := self.refusal(more)) is None:
                    yield more
                elif then == refusal:  # this parameter has no bearing on the error
                    break
                elif then.position == refusal.position:
                    stayed.append((more, then))
                elif then.position not in passed and self._near(then)[0] != number:  # or the type caused it
                    yield from self.solutions(more, then, {*passed, then.position}, may_stay=True)
        for more, then in stayed if may_stay else ():
            yield from self.solutions(more, then, passed, may_stay=False)

    def _near(self, refusal: Refusal) -> list[int]:
        places = sorted(self.places, key=lambda found: abs(found.start() - (refusal.position or 0)))
        return list(dict.fromkeys(int(found[1]) for found in places))
