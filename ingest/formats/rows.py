"""The rows of one file, whatever its format: a time, a node and a key each, and the cells written."""

from __future__ import annotations

import copy
import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from retrolog.values import MAX_VALUE_BYTES
from retroscope.blockstore.writes import LABEL, SCHEMA, without_unused_labels
from retroscope.ingest.formats.batch import CELL_BYTES, ROW_BYTES, Batch, Indices, lengths
from retroscope.ingest.formats.cells import Cells, valid
from retroscope.ingest.formats.colours import without_colour, without_colours
from retroscope.ingest.formats.contents import Contents, Use
from retroscope.ingest.formats.declared import read_values
from retroscope.ingest.formats.errors import CANNOT_CAST, BadFile, NoRows, located, refuse, show
from retroscope.ingest.formats.fields import Fields, ImportOptions
from retroscope.ingest.formats.links import Links
from retroscope.ingest.formats.scratch import Scratch
from retroscope.ingest.formats.skips import Skips
from retroscope.ingest.formats.timeline import Timeline
from retroscope.ingest.formats.times import lacks_date

_MOST_BAD_ROWS = 1_000  # beyond these, more bad rows than good ones mean a wrong option
MAX_RUNS = 500_000  # each is an entry in the ledger, which every reader of the store holds


class RowCollector:
    """Saves a file's batches, and refuses what no format allows. Earlier files' nodes and links count too."""

    def __init__(self, options: ImportOptions, scratch: Scratch, earlier_runs: int, earlier_links: int) -> None:
        self.options = options
        self.fields = Fields(options)
        self.skips = Skips(are_allowed=options.skip_bad_lines)
        self.has_kin = False  # it is one of several parts of a rotated file
        self.missing: dict[str, str] = {}  # as `Fields.missing`, where another part may have the field
        self.scratch = scratch
        self._earlier_runs = earlier_runs
        self._links = Links(earlier_links)
        self.separator = ""  # between the cells of a CSV file
        self.is_partial = False  # the rows are only some of a file, so they may all lack a field
        self.timeline = Timeline(options, self.fields, scratch)
        self._uses = defaultdict[str, Use](Use)
        self._nodes: dict[str, int] = {}
        self.variables: dict[str, int] = {}
        self._count = self._events = self._skipped = self._first_skipped = self._refused = 0

    def add(
        self,
        places: Indices,
        roles: Mapping[str, pa.Array],
        written: Mapping[str, Cells],
        links: Mapping[str, Sequence[Any]],
    ) -> tuple[Indices, Sequence[pa.Table]]:
        """Take rows, and return the places and `cells` of those kept.

        `roles` has their time, node and key, and `links` Python values for the fields that tell their order.
        """
        time, node, key = (roles.get(role, pa.nulls(len(places), pa.string())) for role in ("time", "node", "key"))
        if self.options.node_name is not None:
            node = pa.repeat(self.options.node_name, len(places))
        time = without_colours(time)
        if "date" in roles:
            time, wanted = self._with_date(time, roles["date"]), self.fields.variables()
            written = {name: cells for name, cells in written.items() if name in wanted}
        linked = {role: np.array([cell is not None for cell in cells], np.bool_) for role, cells in links.items()}
        given = {"time": valid(time), "node": valid(node)} | linked
        needed = {role: given[role] for role in self.fields.needed()}
        if not (kept := np.logical_and.reduce(list(needed.values()))).all():
            active = [*(cells.rows for cells in written.values()), *map(np.flatnonzero, linked.values())]
            self._skip(places, kept, needed, active)
            places, time, node, key = places[kept], time.filter(kept), node.filter(kept), key.filter(kept)
            renumbered = np.cumsum(kept, dtype=np.int32) - 1
            written = {name: cells._replace(rows=renumbered[cells.rows]) for name, cells in written.items()}
            links = {role: list(itertools.compress(cells, kept)) for role, cells in links.items()}
        if not len(places):
            return places, ()
        sizes = np.full(len(places), ROW_BYTES)
        node = without_colours(node)
        rows = {"source": self._sources(node.cast(LABEL), places)}
        if key.null_count < len(key):
            rows["key"] = without_colours(key).cast(LABEL)
            sizes += lengths(key)
        if self.options.patterns and (places[1:] == places[:-1]).any():
            # The rows of one line keep their order, even if the lines are read from the bottom.
            rows["from_bottom"] = np.argsort(np.argsort(-places, kind="stable"))
        written = self._read_values(written, places, valid(key))
        cells = self._cells(written, places, sizes)
        batch = Batch(pa.table(rows | {"size": sizes}), cells)
        times = self.timeline.add(batch, places, time, is_in_order=links.keys().isdisjoint({"span", "clock"}))
        if links:
            self._links.add(self._count, places, (times, rows["source"], node), links, self.fields.links)
        self.skips.count_rows(places)
        self._count += len(places)
        self._events += sum(map(len, cells))
        return places, cells

    def _with_date(self, time: pa.Array, date: pa.Array) -> pa.Array:
        """Join a date and a time of day from two fields. The first time of the file tells whether that is needed."""
        if not self._count and time.null_count < len(time) and lacks_date(time.drop_null()):
            self.fields.joins_date = True
        if not self.fields.joins_date:
            return time
        try:
            return pc.binary_join_element_wise(date.cast(pa.string()), time.cast(pa.string()), " ")
        except CANNOT_CAST:
            raise BadFile("the fields of --date-field and --time do not hold a date and a time of day") from None

    def _read_values(self, written: Mapping[str, Cells], places: Indices, keyed: NDArray[np.bool_]) -> dict[str, Cells]:
        """Apply --null and --type, and keep in mind what each variable holds."""
        read = {}
        for name, (rows, values) in written.items():
            if len(rows):
                with located(places[rows], self.fields.chosen.get(name, name)):
                    kind = self.options.types.get(without_colour(name))
                    read[name] = Cells(rows, read_values(values, kind, self.options.nulls, self.separator))
                self._uses[name].add(places[rows], keyed[rows], read[name].values)
        return read

    @property
    def has_rows(self) -> bool:
        return self._count > 0

    def add_good(self, places: Indices, add: Callable[[slice], object], *, may_be_torn: bool = False) -> None:
        """Call `add` for these rows. Where it refuses a row that may be skipped, call it for those around that row.

        `may_be_torn` says that the format does not show whether a last line without a line end is whole.
        """
        parts = [slice(0, len(places))]
        while parts:
            part, undo = parts.pop(), self._undoing()
            try:
                add(part)
            except BadFile as fault:
                is_torn = may_be_torn and fault.place == self.skips.unended
                # Messages are taken in after their rows are saved, and that cannot be undone.
                if self.fields.links or fault.place not in places[part] or not (is_torn or self.skips.are_allowed):
                    raise
                undo()
                blamed = np.flatnonzero(places[part] == fault.place) + part.start
                if len(places[part]) > 1 and len(blamed) > 1:  # which row of the line it is shows by halving
                    middle = (part.start + part.stop) // 2
                    parts += slice(middle, part.stop), slice(part.start, middle)
                    continue
                self._refuse_mostly_bad(fault)
                (self.skips.torn if is_torn else self.skips.bad)(fault)
                middle = (int(blamed[0]) + 1 + part.stop) // 2  # so that many bad rows take no quadratic time
                around = slice(middle, part.stop), slice(int(blamed[0]) + 1, middle), slice(part.start, int(blamed[0]))
                parts += (each for each in around if each.start < each.stop)

    def _undoing(self) -> Callable[[], None]:
        """Return a function that forgets what a failed `add` has learnt from now on."""
        known, skipped = [(each, len(each)) for each in (self._nodes, self.variables)], self._skipped
        uses = copy.deepcopy(self._uses) if self.skips.are_allowed else self._uses

        def undo() -> None:
            self._skipped, self._uses = skipped, uses
            for each, count in known:
                while len(each) > count:
                    each.popitem()

        return undo

    def _refuse_mostly_bad(self, fault: BadFile) -> None:
        self._refused += 1
        if self._refused > max(self._count, _MOST_BAD_ROWS):
            raise BadFile(f"{fault}. Most rows so far are bad, so they are not skipped", fault.place) from None

    def _sources(self, nodes: pa.DictionaryArray, places: Indices) -> Indices:
        nodes = without_unused_labels(nodes)
        known, room = self._nodes, MAX_RUNS - self._earlier_runs
        codes = np.array([known.setdefault(name, len(known)) for name in nodes.dictionary.to_pylist()], np.int32)
        sources: Indices = codes[nodes.indices.to_numpy()]
        if len(known) > room:
            raise BadFile(
                f"the import has more than {MAX_RUNS:,} nodes, counted once in each file. Import fewer files at a "
                "time, or make what varies a key with --key",
                int(places[np.argmax(sources >= room)]),
            )
        return sources

    def _cells(self, written: Mapping[str, Cells], places: Indices, sizes: Indices) -> list[pa.Table]:
        """Lay the writes out as in a `Batch`, and add their bytes to `sizes`."""
        alike = defaultdict[frozenset[str], dict[str, Cells]](dict)
        for name, cells in written.items():
            if len(cells.rows):
                self.variables.setdefault(name, len(self.variables))
                alike[frozenset(cells.values)][name] = cells
        tables = []
        for kinds, parts in alike.items():
            rows = np.concatenate([cells.rows for cells in parts.values()], dtype=np.int32)
            codes = np.array([self.variables[name] for name in parts], np.int32)
            values = {
                kind: _joined([cells.values[kind] for cells in parts.values()])
                for kind in SCHEMA.names
                if kind in kinds
            }
            cell_sizes = np.full(len(rows), CELL_BYTES)
            for kind in kinds & {"text", "packed"}:
                cell_sizes += (value_sizes := lengths(values[kind]))
                if kind == "text" and value_sizes.max() > MAX_VALUE_BYTES:
                    self._refuse_long(parts, places)
            np.add.at(sizes, rows, cell_sizes)
            variables = np.repeat(codes, [len(cells.rows) for cells in parts.values()])
            tables.append(pa.table({"row": rows, "variable": variables} | values))
        return tables

    def _refuse_long(self, written: Mapping[str, Cells], places: Indices) -> None:
        problem = f"is longer than {MAX_VALUE_BYTES:,} bytes. Shorten it, or choose other fields with --var"
        for name, (rows, values) in written.items():
            with located(places[rows], self.fields.chosen.get(name, name)):
                refuse(pa.array(lengths(values["text"]) > MAX_VALUE_BYTES), values["text"], problem)

    def _skip(
        self, places: Indices, kept: NDArray[np.bool_], needed: Mapping[str, NDArray[np.bool_]], active: list[Indices]
    ) -> None:
        """Count the rows that lack what all need. They may be left out only if none is `active`, as one that writes."""
        if lost := [int(at) for rows in active for at in rows[~kept[rows]][:1]]:
            row = min(lost)
            role = next(role for role, has in needed.items() if not has[row])
            within = f" in {show(self.fields.roles[role])}" if role in self.fields.roles else ""
            advice = f"Fill it in, remove the row, or name another field with --{role}"
            raise BadFile(f"the row has no {role}{within}. {advice}", int(places[row]))
        self._first_skipped = self._first_skipped or int(places[~kept][0])
        self._skipped += int((~kept).sum())

    def finish(self, place_word: str) -> Contents:
        if not self._count + self._skipped:
            raise NoRows("the file has no rows. Check that it was written in full")
        if not (self.variables or (self._count and self.fields.links)):
            raise NoRows("no row writes a variable. Each needs a value in a field beside its time, node and key")
        notes = self.timeline.finish(place_word, list(self._nodes))
        if self._skipped:
            needed = " or a ".join(self.fields.needed())
            notes.append(
                f"rows that write nothing and lack a {needed} were skipped: {self._skipped:,}, "
                f"the first at {place_word} {self._first_skipped}"
            )
        if empty := [show(name) for name in self.fields.variables() if name not in self.variables]:
            notes.append(f"no row has a value for {', '.join(empty)}")
        notes += (f"the file has no field {show(self.fields.links[role])}" for role in self.fields.absent)
        variables, timeline = list(map(without_colour, self.variables)), self.timeline
        unknown = [show(name) for name in self.options.types if name not in variables]
        notes += (f"the file has no variable {name} for --type" for name in unknown)
        notes += self.skips.notes()
        return Contents(
            pages=timeline.pages,
            rows=self._count,
            events=self._events,
            earliest=min(page.earliest for page in timeline.pages),
            latest=timeline.latest,
            nodes=list(self._nodes),
            variables=variables,
            notes=notes,
            skips=self.skips,
            node_name=self.options.node_name,
            links=self._links,
            absent=self.fields.absent,
            has_times=timeline.has_times,
            timeline=timeline,
            uses=[self._uses[name] for name in self.variables],
            roles=self.fields.described(),
            guessed_key=self.fields.roles["key"] if self.fields.is_guessed("key") else None,
        )


def _joined(values: Sequence[pa.Array]) -> pa.Array:
    joined = values[0] if len(values) == 1 else pa.chunked_array(values).unify_dictionaries().combine_chunks()
    return joined.cast(LABEL) if joined.type == pa.string() else joined
