"""Telling a URL that is malformed, or given in a path's place, before a library quotes it or makes a folder of it."""

from __future__ import annotations

import os
import re

from retrolog.redaction import redact

# `Path` leaves one slash of the two. One letter before a colon is a drive on Windows.
_SCHEME = re.compile(r"[A-Za-z0-9]{2}:/")
_URL = re.compile(
    r"[A-Za-z][A-Za-z0-9+.-]*://"
    r"(?P<authority>(?:(?:[\w.~!$&'()*+,;=:-]|%[0-9A-Fa-f]{2})*@)?(?:[\w.-]*|\[[\w:.%]+\])(?::\d*)?)"
    r"(?P<rest>[/?#].*)?"
)
# libpq ends a password at its first `@` or `/`, and takes the rest for a host or database, which its errors quote.
_POSTGRES_URL = re.compile(
    r"postgres(?:ql)?://(?:(?![^@/]*[?&]password=)[^@/]*@)?(?:(?:\[[^]@/]*\]|[^@/?:,]*+)(?::\d*+)?(?:,|(?=[/?]|$)))++"
    r"(?:/[^@?]*(?:\?.*)?|\?[^@]*)?",
    re.S,
)


def check_url(url: str) -> None:
    """Raise ValueError for a URL in which a parser could take part of a password for the host, the port or the path."""
    match = _URL.fullmatch(url)
    if not match or (":" in match["authority"] and "@" in (match["rest"] or "")):
        raise ValueError("its URL is malformed; in a login, write @ as %40, / as %2F, ? as %3F and # as %23")


def check_postgres_url(url: str, error: type[Exception]) -> None:
    """Raise `error` for a URL in which libpq could take part of a password for the host or the database."""
    if not _POSTGRES_URL.fullmatch(url):
        raise error("the PostgreSQL URL is not valid; in a name or password, write @ as %40 and / as %2F")


def is_misplaced_url(path: str | os.PathLike[str]) -> bool:
    """Tell whether a path is in fact a URL or a connection string. One that exists is taken for a path."""
    text = os.fspath(path)
    alike = _SCHEME.search(text) or (not text.startswith(("/", ".")) and redact(text) != text)
    return "://" in text or (bool(alike) and not os.path.lexists(text))


def has_login(text: str) -> bool:
    """Tell whether a name is a URL or a connection string with credentials. A name such as `worker:1@host` is not."""
    return ("://" in text or "=" in text) and redact(text) != text
