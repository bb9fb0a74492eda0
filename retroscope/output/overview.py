"""A store's overview, for people."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from retroscope.api.overview import NodeOverview, Overview
from retroscope.output.text import about, count, natural, printable, size
from retroscope.rql.times import parse_time

_MOST_LISTED = 100
_STATE_STYLES = {"silent": "bold red", "live": "green", "closed": ""}  # in the order in which nodes are listed


def overview_parts(overview: Overview) -> Iterator[RenderableType]:
    yield _figures(overview)
    variables = _table("log", "variable", "type", "nodes", "events", right=("nodes", "events"))
    rows: list[tuple[str, ...]] = []
    for log in overview.logs:
        rows += [
            (log.name, v.name, ", ".join(v.types) + " by key" * v.keyed, f"{v.nodes:,}", f"{v.events:,}")
            for v in log.variables
        ] or [(log.name, "", "", "", "0")]
    for row in rows[:_MOST_LISTED]:
        variables.add_row(*(Text(printable(cell)) for cell in row))
    if rows:
        yield Group("", variables, *_more(len(rows), "variable"))
    nodes = _table("node", "runs", "started", "last seen")
    for node in itertools.islice(_trouble_first(overview.nodes), _MOST_LISTED):
        nodes.add_row(*_node(node))
    if overview.nodes:
        yield Group("", nodes, *_more(len(overview.nodes), "node"))
    missing = [f"manifests/{name} is damaged, so its events are missing" for name in overview.damaged_manifests]
    missing += [gap.description for gap in overview.gaps]
    yield ""
    yield Text("What may be missing", "bold red") if missing else Text("No gaps are recorded.", "green")
    yield from (Text(f"  {printable(line)}") for line in missing[:_MOST_LISTED])
    yield from _more(len(missing), "gap")


def _figures(overview: Overview) -> Table:
    figures = {"events": f"{overview.events:,}", "blocks": f"{overview.blocks:,}"}
    if overview.receipts:
        figures["events"] += f", of which {count(overview.receipts, 'message receipt')}"
    if overview.first and overview.last:
        figures["blocks"] += f", {size(overview.bytes)}, {overview.bytes_per_event} bytes an event"
        span = about(parse_time(overview.last) - parse_time(overview.first))
        figures |= {"from": overview.first, "to": f"{overview.last} ({span})"}
    if overview.kept_from:
        figures["kept from"] = overview.kept_from
    figures["watermark"] = overview.watermark or "none, as no node is live"
    figures["late"] = count(overview.late_events, "event")
    figures["set aside"] = count(overview.set_aside, "record")
    table = Table.grid(padding=(0, 2))
    for label, figure in figures.items():
        table.add_row(Text(label, "bold"), figure)
    return table


def _table(*headings: str, right: tuple[str, ...] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
    for heading in headings:
        table.add_column(heading, justify="right" if heading in right else "left", overflow="fold")
    return table


def _trouble_first(nodes: list[NodeOverview]) -> Iterator[NodeOverview]:
    """Then come the live nodes, which a list that is cut short must not lose among those of the past."""

    def rank(node: NodeOverview) -> int:
        if node.retired or not node.runs:
            return len(_STATE_STYLES)
        return min(list(_STATE_STYLES).index(run.state) for run in node.runs)

    for _, alike in itertools.groupby(sorted(nodes, key=rank), rank):
        yield from sorted(alike, key=lambda node: natural(node.name))


def _node(node: NodeOverview) -> list[Text]:
    states = Counter(run.state for run in node.runs)
    runs = Text(", ").join(Text(f"{number} {state}", _STATE_STYLES[state]) for state, number in states.items())
    runs = Text("retired", "dim") if node.retired else runs
    times = (node.runs[0].started, max(run.last_seen for run in node.runs)) if node.runs else ()
    return [Text(printable(node.name)), runs, *(Text(time[: len("2026-01-01T00:00:00.000")] + "Z") for time in times)]


def _more(total: int, noun: str) -> Iterator[Text]:
    if total > _MOST_LISTED:
        yield Text(f"and {count(total - _MOST_LISTED, f'more {noun}')}; --format json lists all", "dim")
