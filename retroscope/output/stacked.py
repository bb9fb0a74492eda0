"""The table's layout for rows too wide for a grid: a line a variable, with the nodes that agree named together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.segment import Segment

from retroscope.output.cells import MARK, Cell, Entry, title_of
from retroscope.output.terminal import BOLD, CHANGED, DIM, Line
from retroscope.output.text import ELLIPSIS, count, natural, printable, shorten
from retroscope.rql.columns import Column

_MOST_VALUES = 10
_MOST_NAMES = 4
_WIDEST_NUMBER = len("-1.7976931348623157e+308")
_GAP = "   "


def stacked_lines(entry: Entry, columns: Sequence[Column], room: int) -> Iterator[Line]:
    room = max(room, 34)
    singles: list[Line] = []
    variables: list[tuple[str, dict[str, Cell]]] = []
    for column in columns:
        name = title_of(column)
        for cells in entry.lines:
            single = cells.get((column.name, None))
            if column.form in ("nodes", "keys"):
                by_node = {node: cell for (of, node), cell in cells.items() if of == column.name and node is not None}
                if by_node or cells is entry.lines[0]:
                    variables.append((f"{name} of {single.text}" if single else name, by_node))
            elif single and not singles and column.form == "time":
                singles.append([Segment(single.text, BOLD)])
            elif single:
                label = shorten(name, room // 3) + " "
                text = single.text if single.whole else shorten(single.text, room - cell_len(label) - 3)
                singles.append([Segment(label, DIM), _marked(text, single.changed)])
    yield from _wrapped([], singles, 2, room)
    label_cells = min(max((cell_len(label) for label, _ in variables), default=0), room // 3, room - _WIDEST_NUMBER - 4)
    for label, by_node in variables:
        label = shorten(label, label_cells)
        start = Segment(f"  {label}{' ' * (label_cells - cell_len(label))}  ")
        yield from _wrapped([start], _agreements(by_node, room - start.cell_length), start.cell_length, room)


def _agreements(by_node: dict[str, Cell], room: int) -> list[Line]:
    """List each value with its nodes. Of too many, keep those that changed, then the extremes or the rarest."""
    holders: dict[str, list[str]] = {}
    for node in sorted(by_node, key=lambda node: (not by_node[node].changed, natural(node))):
        holders.setdefault(by_node[node].text, []).append(node)
    ranked = sorted(holders.values(), key=lambda nodes: (by_node[nodes[0]].number or 0, len(nodes), natural(nodes[0])))
    last = len(ranked) - 1

    def dullness(at: int) -> tuple[bool, bool, int]:
        return at not in (0, last), not by_node[ranked[at][0]].changed, min(at, last - at)

    kept = sorted(sorted(range(len(ranked)), key=dullness)[:_MOST_VALUES])
    items = [_agreement(ranked[at], by_node, room) for at in kept]
    if len(kept) < len(ranked):
        items.append([Segment(f"{ELLIPSIS} {count(len(ranked) - len(kept), 'more value')}", DIM)])
    return items or [[Segment("no value", DIM)]]


def _agreement(nodes: list[str], by_node: dict[str, Cell], room: int) -> Line:
    cell = by_node[nodes[0]]
    value = cell.text if cell.whole else shorten(cell.text, room // 2)
    line = [Segment(value, BOLD), Segment(" on", DIM)]
    left = room - cell_len(value) - len(f" on {ELLIPSIS}+{len(nodes)}")
    for at, node in enumerate(nodes):
        name = shorten(printable(node), max(left - 2, 4)) if at == 0 else printable(node)
        left -= cell_len(name) + 2
        if at and (left < 0 or (at == _MOST_NAMES and len(nodes) > at + 1)):
            line.append(Segment(f" {ELLIPSIS}+{len(nodes) - at}", DIM))
            break
        line += [_marked(f" {name}", by_node[node].changed)]
    return line


def _marked(text: str, changed: bool) -> Segment:
    return Segment(text + MARK, CHANGED) if changed else Segment(text)


def _wrapped(start: Line, items: list[Line], indent: int, room: int) -> Iterator[Line]:
    line = start
    for at, item in enumerate(items):
        if at and Segment.get_line_length(line + item) + len(_GAP) > room:
            yield line
            line = [Segment(" " * indent)]
        elif at:
            line.append(Segment(_GAP))
        for part in item:  # an item with a long number may not fit even a line of its own
            if Segment.get_line_length([*line, part]) > room:
                yield line
                line = [Segment(" " * indent)]
            line.append(part)
    yield line
