"""Hiding the credentials in a text before it is shown or stored.

The text is never parsed as a URL. The URLs that end up in error messages are the malformed and the misplaced ones, and
a parser takes part of their password for the host, the port or the path. Where it is unclear how far a password
reaches, too much is hidden.
"""

from __future__ import annotations

import re

_HIDDEN = "***"
# `Path` leaves one slash of the two.
_SCHEME = r"[A-Za-z0-9]:/{1,3}+"
# Any character of a line, short of the next URL.
_BEFORE_NEXT_URL = r"""(?:(?!\s['"(<]?[A-Za-z][\w+.-]*+://).)"""
# Our messages spell a URL's form with HOST:PORT.
_PORT = r"""(?:\d*+|(?-i:PORT))(?:[/?,\s]|[:;.,'"`)\]]*+(?:\s|$))"""
# A pattern's one group that matches is the secret. A last branch without a group passes over text in which the others
# found nothing. Searching that again from each character would take quadratic time.
_SECRETS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # s3://KEY:SECRET@bucket. A password may hold any character, so it reaches to the last at sign.
        rf"{_SCHEME}(?=[^\s:/]*+:)(?:({_BEFORE_NEXT_URL}*)@"
        # postgresql://app:SECRET, whose host was left out or cut off.
        rf"|(?:[^\s:/\[]*+:(?!{_PORT})(\S+))?{_BEFORE_NEXT_URL}*+)",
        # https://TOKEN@host
        r"[A-Za-z0-9]://(?:(\S*)@|\S*+)",
        # app:SECRET@host, without a scheme.
        r"""(?<![^\s'"(=/])(?=[^\s'"(=/:]*+:[^/\\\s])(?:(\S+)@|\S*+)""",
        # ?password=SECRET. What follows is hidden too, since a password may hold an ampersand.
        r"[?&;](?=[\w.-]*?(?:pass|pwd|secret|token|key|signature|credential))[\w.-]++=(\S+)",
        # password=SECRET and password='SE CRET', as libpq and Kafka's JAAS settings have them.
        r"""password\s*+=\s*+('(?:\\.|[^\\'])*+'?\S*|"(?:\\.|[^\\"])*+"?\S*|(?:\\.|\S)+)""",
    )
]


def redact(text: str) -> str:
    """Return a URL, a connection string, or a message that quotes some, with `***` in place of each credential.

    >>> redact("cannot reach postgresql://app:P@ss/w0rd@db:5432/shop")
    'cannot reach postgresql://***@db:5432/shop'
    >>> redact("host=db password='top secret' user=app")
    'host=db password=*** user=app'
    """
    # Each pattern sees the text as it was given. Otherwise one could hide the mark that another looks for.
    spans = sorted(
        match.span(match.lastindex) for pattern in _SECRETS for match in pattern.finditer(text) if match.lastindex
    )
    shown: list[str] = []
    position = 0
    for start, end in spans:
        if start > position or not shown:
            shown += [text[position:start], _HIDDEN]
        position = max(position, end)
    return "".join(shown) + text[position:]
