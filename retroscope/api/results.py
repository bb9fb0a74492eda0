"""An answer whose totals are known."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from retroscope.output.answer import bounded
from retroscope.output.wide import wide_cells, wide_columns
from retroscope.rql.catalog import Type
from retroscope.rql.columns import Column
from retroscope.workers.rows import Row, Rows

if TYPE_CHECKING:
    from retroscope.api.remote import RemoteStream
    from retroscope.api.stream import Stream

Layout = Literal["nested", "wide"]

_ROWS_IN_NOTEBOOK = 20


class Result:
    def __init__(self, ended: Stream | RemoteStream, batches: Callable[[], Iterable[Rows]]) -> None:
        self._batches = batches
        self._columns = [*ended.columns, *(Column(name, "value", Type.OTHER) for name in ended.evidence)]
        self._nodes = ended.nodes
        self.cuts_examined = ended.cuts_examined
        self.cuts_matched = ended.cuts_matched
        self.complete = ended.complete
        self.warnings = ended.warnings
        self.gaps = ended.gaps

    def __repr__(self) -> str:
        caveat = "" if self.complete else ", incomplete"
        return f"<Result: {self.cuts_matched:,} of {self.cuts_examined:,} cuts{caveat}>"

    def _repr_html_(self) -> str:
        from retroscope.output.html import html_table

        rows = list(itertools.islice(self, _ROWS_IN_NOTEBOOK + 1))
        first = Rows.of(rows[:_ROWS_IN_NOTEBOOK], (column.name for column in self._columns))
        return html_table(self, first, self._columns, self._nodes, has_more=len(rows) > _ROWS_IN_NOTEBOOK)

    def __iter__(self) -> Iterator[Row]:
        return (row for rows in self._batches() for row in rows.dicts())

    def rows(self) -> list[Row]:
        return list(self)

    def to_arrow(self, layout: Layout = "nested") -> pa.Table:
        """A variable is one column of maps from node to value, or in the wide layout a column for each node."""
        from retroscope.output.arrow import arrow_schema, to_batch

        if layout not in ("nested", "wide"):
            raise ValueError(f'the layout must be "nested" or "wide", not {layout!r}')
        columns = wide_columns(self._columns, self._nodes) if layout == "wide" else self._columns
        parts = [
            to_batch(
                wide_cells(rows, self._columns, self._nodes)
                if layout == "wide"
                else [rows.cells[each.name] for each in columns],
                columns,
            )
            for rows in bounded(self._batches())
        ]
        return pa.Table.from_batches(parts, arrow_schema(columns))

    def to_polars(self, layout: Layout = "wide") -> Any:
        import polars

        return polars.from_arrow(self.to_arrow(layout))

    def to_pandas(self, layout: Layout = "wide") -> Any:
        """Integer columns are pandas' `Int64`, since with a NULL among them NumPy's would round them to floats."""
        import pandas

        return self.to_arrow(layout).to_pandas(types_mapper={pa.int64(): pandas.Int64Dtype()}.get)
