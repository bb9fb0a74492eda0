"""How much a PostgreSQL plan did, counted in rows and pages. Unlike its time, that is the same on a busy machine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

# In units of a row that a condition discards. They are rough: the trial also times whatever they favour.
_PAGE, _SORTED_ROW, _ROW, _LOOP = 6, 4, 2, 1
_PAGE_COUNTS = (
    *(f"{kind} {event} Blocks" for kind in ("Shared", "Local") for event in ("Hit", "Read")),
    "Temp Read Blocks",
    "Temp Written Blocks",
)


@dataclass(frozen=True)
class Work:
    total: float
    longest: float  # the share of one process, if all planned workers ran


def work_of(document: Any) -> Work:
    """Read the output of EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON)."""
    return _work(document[0]["Plan"])


def _work(node: dict[str, Any]) -> Work:
    children = node.get("Plans", [])
    discarded = sum(count for name, count in node.items() if name.startswith("Rows Removed by"))
    each_loop = _LOOP + discarded + node["Actual Rows"] * (_SORTED_ROW if "Sort" in node["Node Type"] else _ROW)
    # A node's pages include its children's.
    own = node["Actual Loops"] * each_loop + _PAGE * (_pages(node) - sum(map(_pages, children)))
    below = [_work(child) for child in children]
    processes = 1 + node.get("Workers Planned", 0)
    return Work(own + sum(it.total for it in below), own + sum(it.longest for it in below) / processes)


def _pages(node: dict[str, Any]) -> float:
    return float(sum(node[name] for name in _PAGE_COUNTS))
