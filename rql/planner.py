"""From a query's text to its physical plan."""

from __future__ import annotations

import functools
from dataclasses import replace

from retroscope.rql.catalog import Catalog
from retroscope.rql.check.query import check
from retroscope.rql.check.types import Typer, number_kind
from retroscope.rql.columns import columns_of
from retroscope.rql.errors import QueryError, unknown
from retroscope.rql.finishing import finishing
from retroscope.rql.lowering import Lowering, input_of
from retroscope.rql.nodes import seen_by
from retroscope.rql.physical import FEW_NODES, MAX_STEPS_PER_CUT, Kind, Output, Plan, Purpose, Step, in_order, work
from retroscope.rql.possibly.goals import named_nodes
from retroscope.rql.possibly.methods import method_of
from retroscope.rql.rules import RULES, STATELESS, rewrite
from retroscope.rql.rules.quantifiers import all_of, conjuncts
from retroscope.rql.timing import age_bounds, is_idle_until_written, lives_read, lookback_ns
from retroscope.rql.tree import TEMPORAL, Episodes, Expr, Item, Op, Query, Var, op, uses, walk, window_of
from retroscope.rql.witnesses import Explains, with_true_ages, witnesses

_LEAST_RUNNING_FOR_ROWS = 65  # few cuts are shown, so visiting this many members for each costs less than keeping up


def make_plan(
    text: str,
    catalog: Catalog,
    *,
    now: int,
    ahead_ns: int = 0,
    purpose: Purpose = "answer",
    explains: Explains = False,
    exact: bool = False,
) -> Plan:
    """With `explains`, rows say why they match. An `exact` plan has no `checked` step, and may be slower."""
    typed = check(text, catalog, now=now, ahead_ns=ahead_ns, watches=purpose in ("watch", "monitor"))
    typer = Typer(catalog, per_key=typed.per_key)
    names = [column.name for column in columns_of(typed, typer)]
    if typed.order and typed.order.column not in names:
        raise QueryError(unknown("column", typed.order.column, names), text, typed.order.span)
    query = _for_purpose(typed, purpose)
    planner = _Planner(typed, typer, exact)
    condition, residual = planner.conditions(query.when)
    numbers, shown = _sunk_items(planner, typed, purpose)
    # A row refuses an item named "why", and the state panel does not.
    why = planner.why(query.when, "why" if purpose == "answer" else "", explains == "all") if explains else None
    nodes, has_begun = seen_by(typed, catalog)
    exprs = [rewrite(expr, typer, RULES[:1])[0] for expr in typed.exprs]
    timed, bounds = planner.timed(), age_bounds(exprs, query.variables, nodes)
    outputs = [each for each in (condition, residual, *numbers, *shown, why, *timed) if each]
    for output in outputs:
        _check_work(output, typer, typed)
    steps = in_order(output.step for output in outputs)
    aged = (Step("aged", Kind.INT, detail=planner.inputs[number]) for number in sorted({b.number for b in bounds}))
    columns = columns_of(query, typer)
    lives, reads_nodes = lives_read(typed), any(uses(expr, {"nodes"}) for expr in exprs)
    drops_retired = reads_nodes and not (query.live or catalog.retired.isdisjoint(nodes))
    is_sparse = query.per_key and len(nodes) > FEW_NODES and all(map(is_idle_until_written, steps))
    method = method_of(query.when, typer, planner.inputs, nodes) if query.is_possibly else None
    if method and (lives or drops_retired or named_nodes(exprs[0])):
        is_sparse = False  # the search must see such a node, though it has not written the key
    return Plan(
        purpose=purpose,
        typed=typed,
        query=query,
        typer=typer,
        nodes=nodes,
        has_begun=has_begun,
        inputs=planner.inputs,
        is_sparse=is_sparse,
        condition=condition,
        residual=residual,
        numbers=tuple(numbers),
        shown=tuple(shown),
        why=why,
        kinds=tuple(number_kind(item.expr, catalog) for item in query.items),
        columns=columns,
        values_in_row=len(columns) + sum(typer.members_of(i.expr) for i in query.items if isinstance(i.expr, Var)),
        lookback_ns=query.skew_ns if method else lookback_ns(exprs),
        looks_back=any(uses(expr, TEMPORAL) for expr in exprs),
        counts_cuts=any(uses(expr, {"prev"}) for expr in exprs),
        timed=(*(output.step for output in timed), *aged),
        age_bounds=bounds,
        lives=lives,
        drops_retired=drops_retired,
        finishing=finishing(exprs[0], exprs[1:], catalog, query.skew_ns) if query.per_key else None,
        method=method,
    )


def _for_purpose(query: Query, purpose: Purpose) -> Query:
    match purpose:
        case "watch":
            return replace(query, limit=None)
        case "monitor":
            return replace(query, items=(), shape=query.shape or Episodes(), limit=None)
        case "timeline" | "moment":
            return replace(query, start=None, end=None, shape=None, order=None, limit=None)
    return query


def _sunk_items(planner: _Planner, query: Query, purpose: Purpose) -> tuple[list[Output], list[Output]]:
    """Return the items that the sinks measure, and those that they show."""
    kinds = {item: number_kind(item.expr, planner.typer.catalog) for item in query.items}
    maybe_numbers = [item for item in query.items if kinds[item] != "never"]
    if purpose == "monitor":
        return [planner.number(item, as_float=True) for item in maybe_numbers], []
    if purpose == "timeline":  # an item that needs objects would make every view slow
        drawn = (planner.number(item, exact=True) for item in maybe_numbers)
        return [each for each in drawn if each.step.is_native and each.step.kind in (Kind.INT, Kind.FLOAT)], []
    if purpose == "moment":
        return [], [planner.shown(item) for item in query.items if not isinstance(item.expr, Var)]
    if isinstance(query.shape, Episodes) and query.shape.summary:
        return [], []
    if query.shape:
        others = [item for item in query.items if kinds[item] != "always" and isinstance(query.shape, Episodes)]
        return list(map(planner.number, maybe_numbers)), list(map(planner.shown, others))
    column = query.order.column if query.order and query.limit else None
    sorted_by = (planner.number(item, as_float=True) for item in maybe_numbers if item.name == column)
    return [each for each in sorted_by if each.step.is_native], list(map(planner.shown, query.items))


class _Planner:
    def __init__(self, query: Query, typer: Typer, exact: bool) -> None:
        self.typer = typer
        self.inputs = tuple(input_of(variable, number, typer) for number, variable in enumerate(query.variables))
        self._query = query
        self._rewritten = functools.cache(lambda expr: rewrite(expr, typer, STATELESS if query.is_possibly else RULES))
        self._exact = Lowering(typer, self.inputs, hopeful=False)
        self._fast = self._exact if exact else Lowering(typer, self.inputs, hopeful=True)
        self._for_rows = Lowering(typer, self.inputs, hopeful=False, least_running=_LEAST_RUNNING_FOR_ROWS)

    def conditions(self, when: Expr) -> tuple[Output, Output | None]:
        """Split WHEN, so that objects are looked at only where the machine words leave a match possible."""
        whole = self._condition(op("holds", when), self._fast)
        if whole.step.is_native:
            return whole, None
        if self._query.is_possibly:
            return self._condition(op("holds", when), self._exact), None
        parts = {part: self._condition(part, self._fast).step.is_native for part in conjuncts(when, ("and",))}
        native, others = ([part for part in parts if parts[part] == wanted] for wanted in (True, False))
        return self._condition(all_of(native), self._fast), self._condition(all_of(others), self._exact)

    def number(self, item: Item, *, as_float: bool = False, exact: bool = False) -> Output:
        output = self._output(item, self._exact if exact else self._fast)
        if output.step.is_native and (as_float or output.step.kind is not Kind.NUMBER):
            return output
        return self._output(item, self._exact)

    def shown(self, item: Item) -> Output:
        return self._output(item, self._for_rows)

    def why(self, when: Expr, name: str, names_all: bool) -> Output:
        return self.shown(Item(name, witnesses(with_true_ages(rewrite(when, self.typer, RULES[:1])[0]), {}, names_all)))

    def timed(self) -> list[Output]:
        """Take them from the query as it was written, so that neither a rule nor the purpose changes its cuts."""
        parts = (part for expr in self._query.exprs for part in walk(expr))
        found = dict.fromkeys(p for p in parts if isinstance(p, Op) and p.name in TEMPORAL and window_of(p))
        rewritten = (self._rewritten(part)[0] for part in found)
        return [Output("", expr, (), self._fast.look_back(expr)) for expr in rewritten if isinstance(expr, Op)]

    def _condition(self, when: Expr, lowering: Lowering) -> Output:
        expr, rules = self._rewritten(when)
        return Output("WHEN", expr, tuple(rules), lowering.condition(expr))

    def _output(self, item: Item, lowering: Lowering) -> Output:
        expr, rules = self._rewritten(item.expr)
        return Output(item.name, expr, tuple(rules), lowering.value(expr))


def _check_work(output: Output, typer: Typer, query: Query) -> None:
    steps = work([output.step], typer.node_count, max(map(typer.members_of, query.variables)))
    if steps > MAX_STEPS_PER_CUT:
        roots = (output.expr, query.when, *(item.expr for item in query.items))
        span = next((part.span for root in roots for part in walk(root) if isinstance(part, Op) and part.span), None)
        raise QueryError(too_much_work(steps), query.text, span)


def too_much_work(steps: float) -> str:
    return (
        f"the quantifiers here would take about {steps:.0e} steps at every cut, and the limit is "
        f"{MAX_STEPS_PER_CUT:.0e}: nest fewer of them, or use PER KEY"
    )
