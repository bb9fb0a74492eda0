"""Where a generated loop keeps the values that stand, and how it finds a member's.

A domain's members have *ranks* from 0. A node's rank is its number, unless the plan is sparse, and then ranks are given
out for each key as nodes write it. The same is done for (node, key) pairs.
"""

from __future__ import annotations

import numpy as np

from retroscope.rql.physical import Input, Kind, Plan, Step
from retroscope.workers.evaluate.source import Source, Value
from retroscope.workers.scan.batch import MISSING

_MOST_NODES_UNROLLED = 16  # up to here the number of nodes is part of the text, so that loops over them unroll


class Domain:
    """The nodes, or the pairs. `values` has a cell for each member, and in it a column for each input that is read."""

    def __init__(self, source: Source, plan: Plan, steps: list[Step], *, by_pair: bool) -> None:
        self._source, self.by_pair = source, by_pair
        self.per_key = plan.query.per_key
        self.is_ranked = by_pair or plan.is_sparse
        is_literal = not self.is_ranked and len(plan.nodes) <= _MOST_NODES_UNROLLED
        self.width = "pairs" if by_pair else str(len(plan.nodes)) if is_literal else "width"
        self.count = "members_in[g]" if self.is_ranked else self.width
        read = {step.detail for step in steps if isinstance(step.detail, Input) and step.detail.by_pair == by_pair}
        self.inputs = sorted(read, key=lambda each: each.number)
        self._columns = {each.number: at for at, each in enumerate(self.inputs)}
        # The inputs that are not read share a last column.
        self.stride = len(self.inputs) + (len(self.inputs) < len(plan.inputs))
        self.column_of = np.array([self._columns.get(each.number, len(self.inputs)) for each in plan.inputs])
        self._column = "0" if len(plan.inputs) == 1 else f"{source.constant(self.column_of)}[variable]"
        self.values = self._by_column("values", np.int64, MISSING) if self.inputs else ""
        has_objects = any(each.kind is Kind.OBJECT for each in self.inputs)
        # An object's code is its place in the batch, or -1 once the batch is over and it has been moved here.
        self.standing = self._by_column("standing", object, None) if has_objects else ""
        self.aging = {step.detail for step in steps if step.op == "aged"}.intersection(self.inputs)
        is_dated = self.inputs and any(step.op in ("cause", "written", "aged") for step in steps)
        self.written = self._by_column("written", np.int64, 0) if is_dated else ""
        self.aged = self._by_column("aged", np.int64, 0) if self.aging else ""
        # What a member of NODES must be, in terms of its state as `blockstore.lives.Edge` has it.
        self.membership = " & lives[{}]" if plan.query.live else " & (1 ^ lives[{}] >> 1)" if plan.drops_retired else ""
        is_used = not by_pair and any(step.op == "domain" and step.detail is None for step in steps)
        self.seen = self.table("seen", dtype=np.int8) if is_used else ""

    def table(
        self, prefix: str, each: int = 1, fill: object = 0, dtype: object = np.int64, derived: bool = False
    ) -> str:
        """Declare a table with so many cells for each member."""
        return self._source.table(
            prefix, lambda width: width * each, by_pair=self.by_pair, fill=fill, dtype=dtype, is_derived=derived
        )

    def _by_column(self, prefix: str, dtype: object, fill: object) -> str:
        return self.table(prefix, self.stride, fill, dtype)

    def cell(self, rank: str) -> str:
        return f"(g * {self.width} + {rank})" if self.per_key else rank

    def place(self, rank: str, read: Input) -> str:
        return (
            self.cell(rank) if self.stride == 1 else f"{self.cell(rank)} * {self.stride} + {self._columns[read.number]}"
        )

    def written_place(self, rank: str) -> str:
        """Return the place of the value that is being written."""
        return f"{self.cell(rank)} * {self.stride} + {self._column}" if self.stride > 1 else self.cell(rank)

    def write(self, rank: str) -> None:
        for table, value in ((self.values, "code"), (self.written, "written"), (self.aged, "t - written")):
            self._source.line(*[f"{table}[{self.written_place(rank)}] = {value}"] * bool(table))
        if self.seen:
            self._source.line(f"{self.seen}[{self.cell(rank)}] = 1")

    def holds(self, rank: str, holders_of: Input | None) -> str:
        """Tell whether a member is in NODES, or has a value of an input."""
        if holders_of is None:
            return f"{self.seen}[{self.cell(rank)}]" + self.membership.format(self.node_of(rank))
        return f"{self.values}[{self.place(rank, holders_of)}] != MISSING"

    def node_of(self, rank: str) -> str:
        return f"member_nodes[{self.cell(rank)}]" if self.is_ranked else rank

    def rank_of(self, node: Value) -> str:
        """Return the rank of the node with this name, or -1."""
        rank = f"rank_in(ranks_by_pair, slots, g, {node})" if self.is_ranked else node.v
        return self._source.let(f"{rank} if {node.ok} & ({node} >= 0) & ({node} < node_count) else -1")
