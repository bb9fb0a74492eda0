"""An answer whose totals are known."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import pyarrow as pa

from retroscope.output.answer import Row, batches
from retroscope.rql.catalog import Type
from retroscope.rql.columns import Column

if TYPE_CHECKING:
    from retroscope.answers import Stream
    from retroscope.remote import RemoteStream

_ROWS_IN_ARROW_BATCH = 1 << 13


class Result:
    def __init__(self, ended: Stream | RemoteStream, rows: Callable[[], Iterable[Row]]) -> None:
        self._rows = rows
        self._columns = [*ended.columns, *(Column(name, "value", Type.OTHER) for name in ended.evidence)]
        self.cuts_examined = ended.cuts_examined
        self.cuts_matched = ended.cuts_matched
        self.complete = ended.complete
        self.warnings = ended.warnings

    def __repr__(self) -> str:
        caveat = "" if self.complete else ", incomplete"
        return f"<Result: {self.cuts_matched:,} of {self.cuts_examined:,} cuts{caveat}>"

    def rows(self) -> list[Row]:
        return list(self._rows())

    def to_arrow(self) -> pa.Table:
        from retroscope.output.arrow import arrow_schema, to_batch

        parts = [to_batch(rows, self._columns) for rows in batches(self._rows(), _ROWS_IN_ARROW_BATCH)]
        return pa.Table.from_batches(parts, arrow_schema(self._columns))
