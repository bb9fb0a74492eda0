"""The table's first layout: one column a node, under the name of each variable."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.segment import Segment

from retroscope.output.cells import ABSENT, MARK, Cell, Entry, Slot, title_of
from retroscope.output.terminal import BOLD, CHANGED, DIM, Line
from retroscope.output.text import printable, shorten
from retroscope.rql.columns import Column

_WIDEST_PADDING = 60  # where nothing is cut short, a longer value overflows its column instead of widening it
_CUT_TO = (200, 120, 80, 60, 48, 40, 32, 26, 20, 16, 12)
_DATE = len("2026-01-01")


@dataclass
class _Lane:
    slot: Slot
    heading: str
    width: int  # without the place for the mark
    right: bool
    date: str | None = None  # the date that its times share, shown once as the heading


@dataclass
class _Group:
    title: str
    lanes: list[_Lane]

    @property
    def width(self) -> int:
        return sum(lane.width + 2 for lane in self.lanes) - 2


@dataclass
class Grid:
    groups: list[_Group]
    cut_to: int | None
    widest: dict[Slot, Cell]  # so that the next page's lanes are no narrower

    @property
    def width(self) -> int:
        return sum(group.width + 3 for group in self.groups) - 2

    def header(self) -> list[Line]:
        titles = [
            _pad(group.title, group.width, len(group.lanes) == 1 and group.lanes[0].right) for group in self.groups
        ]
        headings = ["  ".join(_pad(lane.heading, lane.width, lane.right) for lane in g.lanes) for g in self.groups]
        rules = ["─" * group.width for group in self.groups]
        texts = [
            ("   ".join(parts).rstrip(), style) for parts, style in ((titles, BOLD), (headings, None), (rules, DIM))
        ]
        return [[Segment(text, style)] for text, style in texts if text]

    def lines(self, entry: Entry) -> Iterator[Line]:
        for cells in entry.lines:
            line: Line = []
            owed = 0  # spaces are written only before text, so that no line ends in them
            for group in self.groups:
                present = cells is entry.lines[0] or (group.lanes[0].slot[0], None) in cells
                for lane in group.lanes:
                    cell = cells.get(lane.slot) or Cell(ABSENT if present else "")
                    text = _fitted(cell, lane.date, self.cut_to)
                    spare = max(lane.width - cell_len(text), 0)
                    if text:
                        style = CHANGED if cell.changed else DIM if text == ABSENT else None
                        line.append(Segment(" " * (owed + spare * lane.right)))
                        line.append(Segment(text + MARK * cell.changed, style))
                        owed = spare * (not lane.right) + 2 - cell.changed
                    else:
                        owed += spare + 2
                owed += 1
            yield line


def fit_grid(
    entries: Sequence[Entry],
    columns: Sequence[Column],
    nodes: Sequence[str],
    room: int | None,
    earlier: Grid | None,
) -> Grid | None:
    """Return the fullest grid that is no wider than `room`, or None if even the barest is.

    The first to go are repeated dates and the nodes that hold no value; then an episode's end, which its start and
    duration tell; then long text is cut short.
    """
    cells = {slot: {cell.text: cell} for slot, cell in earlier.widest.items()} if earlier else {}
    for entry in entries:
        for line in entry.lines:
            for slot, cell in line.items():
                cells.setdefault(slot, {})[cell.text] = cell
    # Of equals the latest, so that yesterday's date is not kept.
    widest = {
        slot: max(reversed(found.values()), key=lambda cell: cell_len(cell.text)) for slot, found in cells.items()
    }
    attempts = [(columns, False, room)]
    if room is not None:
        without_end = [column for column in columns if (column.name, column.form) != ("end", "time")]
        attempts += [(columns, True, room), *((without_end, True, cut_to) for cut_to in _CUT_TO)]
    for shown, terse, cut_to in attempts:
        groups = [_group(column, nodes, cells, terse, cut_to) for column in shown]
        grid = Grid([group for group in groups if group], cut_to, widest)
        if room is None or grid.width <= room:
            return grid
    return None


def _group(
    column: Column,
    nodes: Sequence[str],
    cells: Mapping[Slot, Mapping[str, Cell]],
    terse: bool,
    cut_to: int | None,
) -> _Group | None:
    name = column.name
    headings: dict[str | None, str] = {}
    if column.form in ("nodes", "keys"):
        holders = [node for node in nodes if not terse or (name, node) in cells]
        headings = {None: "key"} if column.form == "keys" else {}
        headings |= {node: printable(node) for node in holders}
    elif (name, None) not in cells:
        return None
    lanes = []
    for node, heading in (headings or {None: ""}).items():
        found = cells.get((name, node), {}).values()
        date = None
        if terse and column.form == "time":
            dates = {cell.text[:_DATE] for cell in found if cell.text.endswith("Z")}
            date = dates.pop() if len(dates) == 1 else None
        heading = f"{date} UTC" if date else heading
        widest = max((cell_len(_fitted(cell, date, cut_to)) for cell in found), default=1)
        if cut_to is None:
            widest = min(widest, _WIDEST_PADDING)
        right = all(cell.number is not None or cell.text == ABSENT for cell in found)
        lanes.append(_Lane((name, node), heading, max(widest, cell_len(heading)), right, date))
    group = _Group(title_of(column), lanes)
    if cut_to is not None:
        group.title = shorten(group.title, max(group.width, cut_to, 20))
    spare, rest = divmod(max(cell_len(group.title) - group.width, 0), len(lanes))
    for at, lane in enumerate(lanes):
        lane.width += spare + (at < rest)
    return group


def _fitted(cell: Cell, date: str | None, cut_to: int | None) -> str:
    if date is not None:
        return cell.text.removeprefix(f"{date}T").removesuffix("Z")
    return cell.text if cut_to is None or cell.whole else shorten(cell.text, cut_to)


def _pad(text: str, width: int, right: bool) -> str:
    spaces = " " * (width - cell_len(text))
    return spaces + text if right else text + spaces
