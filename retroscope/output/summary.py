"""The lines that follow an answer's rows, and the plan that EXPLAIN gives in their place."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterator, Sequence

from rich.segment import Segment
from rich.text import Text

from retroscope.output.answer import Outcome
from retroscope.output.terminal import BOLD, Line
from retroscope.output.text import about, count, percent, printable
from retroscope.workers.rows import Row


def summary(outcome: Outcome, elapsed_ns: int) -> Text:
    """Say how many cuts matched: "27 of 80 cuts (33.8%) in 3 ms"."""
    matched, examined = outcome.cuts_matched, outcome.cuts_examined
    share = f" ({percent(matched, examined)})" if examined else ""
    limit = ", until LIMIT ended the search" if outcome.stopped_early else ""
    return Text(f"{matched:,} of {count(examined, 'cut')}{share} in {about(elapsed_ns)}{limit}")


def caveats(outcome: Outcome) -> list[Text]:
    lines = [Text.assemble(("warning: ", "yellow"), printable(warning)) for warning in outcome.warnings]
    if not outcome.complete:
        lines.insert(0, Text("INCOMPLETE: data is missing, so matches may be missing or wrong", "bold red"))
    return lines


def plan(rows: Sequence[Row], room: int | None) -> Iterator[Line]:
    """Name each topic once, with its details beside it."""
    indent = max((len(row["topic"]) for row in rows), default=0) + 2
    for topic, together in itertools.groupby(rows, lambda row: row["topic"]):
        for row in together:
            detail = printable(row["detail"])
            for text in (
                [detail] if room is None else textwrap.wrap(detail, max(room - indent, 20), subsequent_indent="  ")
            ):
                yield [Segment(topic.ljust(indent), BOLD), Segment(text)]
                topic = ""
