"""Which nodes get a lane, and in what order."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

MOST_UNSORTED_NODES = 6  # so few are all in sight, and keep their places whichever of them is a cause


class LaneChoice(NamedTuple):
    """What the user has asked to see. It never changes an answer."""

    pinned: Sequence[str] = ()
    causes: Sequence[str] = ()  # at the instant that State shows
    filter: str = ""
    offset: int = 0  # how many of the other nodes to pass over

    def admits(self, node: str | None) -> bool:
        """A name must hold one of the filter's words, in either letter case."""
        words = self.filter.replace(",", " ").casefold().split()
        return not words or any(word in (node or "").casefold() for word in words)


class Lanes(NamedTuple):
    nodes: list[str]
    earlier_nodes: int  # those that pass the filter, and are on other pages
    later_nodes: int
    page_size: int
    filtered_nodes: int


def natural(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """A key by which n2 sorts before n10."""
    parts = re.split(r"0*([0-9]+)", name.casefold())
    return [(len(part), part) if at % 2 else part for at, part in enumerate(parts)], name


def choose_lanes(
    nodes: Sequence[str], choice: LaneChoice, causes: Sequence[str], outliers: Sequence[str], room: int
) -> Lanes:
    """Causes and pinned nodes lead, whatever the filter, and then outliers. A page of the others follows them."""
    known, asked = set(nodes), [*choice.causes, *choice.pinned, *causes]
    first = [*asked, *filter(choice.admits, outliers)] if len(nodes) > MOST_UNSORTED_NODES else choice.pinned
    leading = dict.fromkeys(node for node in first if node in known)
    others = [node for node in nodes if node not in leading and (choice.admits(node) or node in asked)]
    page_size = max(room - len(leading), room // 2)
    offset = choice.offset if choice.offset < len(others) else 0
    page = others[offset : offset + page_size]
    later, filtered = len(others) - offset - len(page), len(nodes) - len(leading) - len(others)
    return Lanes([*leading, *page], offset, later, page_size, filtered)
