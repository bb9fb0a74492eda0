"""From what an evaluator gives to the columns of rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from retroscope.rql.physical import Input, Kind, Output, Plan
from retroscope.workers.causal.search import PossibleCuts
from retroscope.workers.causal.witnesses import add_witnesses
from retroscope.workers.evaluate.evaluator import Codes
from retroscope.workers.evaluate.objects import Fault, mixed_as_object
from retroscope.workers.evaluate.search import Cuts, failure_of
from retroscope.workers.rows import Cells, Entries
from retroscope.workers.scan.batch import MISSING, Array
from retroscope.workers.sinks.pages import Failure
from retroscope.workers.values import shown

MOST_CAUSES = 20
_NO_KEY = "(no key)"


def shown_cells(plan: Plan, cuts: Cuts, events: Array) -> tuple[dict[str, Cells], dict[int, dict[str, Failure]]]:
    """Return the plan's `shown` and `why` at some cuts, and by row and name the items that are type errors."""
    cells: dict[str, Cells] = {}
    failures: dict[int, dict[str, Failure]] = {}
    outputs: list[Output] = [*plan.shown, *filter(None, [plan.why])]
    for output, values in zip(outputs, cuts.shown(events), strict=True):
        if isinstance(values, Codes):
            is_state = output.step.op == "state"
            cells[output.name] = (
                _states(plan, cuts, events, output.step.detail, values) if is_state else _flat(values, cuts)
            )
        elif output is plan.why:
            cells[output.name] = list(map(_distinct_causes, values))
        else:
            cells[output.name] = [None if type(value) is Fault else shown(value) for value in values]
            for row in (row for row, value in enumerate(values) if type(value) is Fault):
                failure = failure_of(values[row], output.expr, int(cuts.time[events[row]]))
                failures.setdefault(row, {})[output.name] = failure
    if isinstance(cuts, PossibleCuts):
        add_witnesses(cells, plan, cuts, events)
    return cells, failures


def labelled(numbers: Array, texts: Sequence[str | None]) -> pa.DictionaryArray:
    used = pa.array(numbers, mask=numbers == MISSING).dictionary_encode()
    labels = [_NO_KEY if (text := texts[number]) is None else text for number in used.dictionary.to_pylist()]
    return pa.DictionaryArray.from_arrays(used.indices, pa.array(labels, pa.string()), safe=False)


def _flat(values: Codes, cuts: Cuts) -> Cells:
    kind, codes, objects = values
    if objects is not None:
        return list(map(shown, objects.tolist()))
    if kind in (Kind.NUMBER, Kind.NULL):
        return [None if code == MISSING else mixed_as_object(code) for code in codes.tolist()]
    if kind is Kind.TEXT:
        return labelled(codes, cuts.scan.texts.texts)
    data = codes.view(np.float64) if kind is Kind.FLOAT else codes == 1 if kind is Kind.BOOL else codes
    return pa.array(data, mask=is_null if (is_null := codes == MISSING).any() else None)


def _states(plan: Plan, cuts: Cuts, events: Array, read: Input, values: Codes) -> Cells:
    """Give a map from node to value for each cut, or from node to key to value."""
    members, (kind, codes, objects) = cuts.scan.members, values
    nodes = np.arange(codes.shape[1], dtype=np.int32)
    if read.by_pair or cuts.scan.is_sparse:
        nodes = members.nodes[cuts.group[events[:1] if read.by_pair else events]]
        order = members.in_order(0)[None] if read.by_pair else np.argsort(nodes, axis=1)
        nodes, codes = np.take_along_axis(nodes, order, 1), np.take_along_axis(codes, order, 1)
        objects = None if objects is None else np.take_along_axis(objects, order, 1)
    is_set = codes != MISSING
    offsets, node = np.r_[0, np.cumsum(np.count_nonzero(is_set, axis=1))], np.broadcast_to(nodes, codes.shape)[is_set]
    items = _flat(Codes(kind, codes[is_set], None if objects is None else objects[is_set]), cuts)
    if read.by_pair:
        keys = labelled(
            np.broadcast_to(members.keys[order], codes.shape)[is_set].astype(np.int64), cuts.scan.keys.texts
        )
        starts = np.union1d(np.flatnonzero(np.diff(node)) + 1, offsets)
        items, node, offsets = (
            Entries(starts, keys, items).as_cells(),
            node[starts[:-1]],
            np.searchsorted(starts, offsets),
        )
    return Entries(offsets, pa.DictionaryArray.from_arrays(node, pa.array(plan.nodes), safe=False), items).as_cells()


def _distinct_causes(causes: Sequence[Any]) -> list[Any]:
    distinct: list[Any] = []
    for cause in causes:
        if len(distinct) < MOST_CAUSES and cause not in distinct:
            distinct.append(cause)
    return distinct
