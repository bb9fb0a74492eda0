"""How an option's value is written. Times and durations are as in RQL."""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable

import typer


def not_empty(wanted: str) -> Callable[[str | None], str | None]:
    """Refuse what an unset shell variable gives, which would otherwise mean the current folder, or the default."""

    def checked(text: str | None) -> str | None:
        if text == "":
            raise typer.BadParameter(f"give {wanted}")
        return text

    return checked


def duration_ns(text: str) -> int:
    from retroscope.rql.times import parse_duration

    return _read(parse_duration, text)


def timeout_s(text: str) -> float:
    """Read a duration in which a bare number is seconds."""
    if not (ns := duration_ns(f"{text}s" if re.fullmatch(r"\d+(\.\d+)?", text) else text)):
        raise typer.BadParameter("it must be more than zero")
    return ns / 1e9


def time(text: str) -> datetime.datetime:
    from retroscope.rql.times import parse_time

    since_epoch = datetime.timedelta(microseconds=_read(parse_time, text) // 1000)
    return datetime.datetime.fromtimestamp(0, datetime.UTC) + since_epoch


def date(text: str) -> datetime.date:
    from retroscope.rql.errors import quote

    try:
        return datetime.date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{quote(text)} is not a date; write one like 2026-01-31") from None


def _read(parse: Callable[[str], int], text: str) -> int:
    try:
        return parse(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
