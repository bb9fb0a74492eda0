"""What a WATCH gives."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from retroscope.rql.columns import Column

MOST_REVISED_ROWS = 1000


class Revision(Struct, frozen=True):
    """Late events have changed the answer from `start` to `end`, which had been reported."""

    start: str
    end: str
    added: list[dict[str, Any]]  # the first `MOST_REVISED_ROWS` of each
    retracted: list[dict[str, Any]]
    added_count: int
    retracted_count: int


class Update(Struct, frozen=True):
    rows: list[dict[str, Any]]  # an episode comes with `end` null when it opens, and again when it closes
    revision: Revision | None
    watermark: str | None  # the answer has been reported up to here
    complete: bool
    warnings: list[str]  # all that hold now
    cuts_examined: int
    cuts_matched: int
    columns: tuple[Column, ...]  # none while the query waits for a name to appear
    nodes: tuple[str, ...]
    finished: bool
