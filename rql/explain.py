"""EXPLAIN: a plan in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from retroscope.rql.operators import OPERATORS
from retroscope.rql.physical import Method, Output, Plan, Step, in_order
from retroscope.rql.rules.domains import MEMBER
from retroscope.rql.shards import Shard
from retroscope.rql.times import format_duration, format_time
from retroscope.rql.tree import INFINITE_NS, NULL, TEMPORAL, Bound, Const, Each, Episodes, Expr, Op, Var, window_of

_MOST_SHARDS_LISTED = 8
_GOALS = {
    "every": "a conjunction of local conditions",
    "some": "a condition on one node",
    "pair": "a condition on pairs",
    "sum": "a bounded sum, as a maximum flow",
}
_SPELLINGS = {name: operator.spelling for name, operator in OPERATORS.items()} | {"if": "{0} ? {1} : {2}"}


def explain(plan: Plan, shards: Sequence[Shard], first: int, last: int) -> Iterator[tuple[str, str]]:
    """Yield (topic, detail) pairs. `first` and `last` bound the writes of the query's variables."""
    yield "cuts", "at each write of " + ", ".join(".".join((v.log, v.name)) for v in plan.query.variables)
    yield from (("cuts", detail) for detail in _other_cuts(plan))
    for each in plan.inputs:
        holder = "node and key" if each.by_pair else "node"
        yield "scan", f"{each.variable.log}.{each.variable.name}: {each.kind.value}, for each {holder}"
    if plan.reads_runs:
        yield "scan", "the starts and ends of runs"
    if plan.method:
        yield from [("scan", "the receipts of messages, on every node")] * bool(plan.query.skew_ns)
        yield from _described("WHEN", plan.condition, "on each state that is tried")
        yield from (("POSSIBLY", detail) for detail in _method(plan.method, plan.reach_ns))
    elif show(plan.condition.expr) != "true":
        yield from _described("WHEN", plan.condition, "at every cut")
    if plan.residual:
        yield from _described("WHEN", plan.residual, "at each cut that may match")
    for output in plan.numbers:
        where = "at every cut" if output.step.is_native else "at each matching cut"
        yield from _described(f"item {output.name}", output, where)
    for output in plan.shown:
        yield from _described(f"item {output.name}", output, "for each row")
    yield "sink", _sink(plan)
    if plan.lookback_ns is None:
        yield "look-back", "unbounded, so its state is carried from shard to shard, and saved for later queries"
    elif plan.reach_ns is None:
        yield "look-back", "with no skew, one shard reads from the start of history"
    elif plan.lookback_ns:
        yield "look-back", f"each shard starts {format_duration(plan.lookback_ns)} early"
    yield "shards", f"{len(shards)} in all"
    for number, shard in enumerate(shards[:_MOST_SHARDS_LISTED], 1):
        start = min(max(shard.start, first), shard.end)
        yield "shards", f"{number}: {format_time(start)} to {format_time(max(min(shard.end, last), start))}"
    if len(shards) > _MOST_SHARDS_LISTED:
        yield "shards", f"and {len(shards) - _MOST_SHARDS_LISTED} more"


def _other_cuts(plan: Plan) -> Iterator[str]:
    yield from (f"where {show(step.expr)} changes" for step in plan.timed if step.expr)
    for number, _, age_ns in dict.fromkeys(bound._replace(node=-1) for bound in plan.age_bounds):
        yield f"where a value of {plan.inputs[number].variable.name} becomes {format_duration(age_ns)} old"
    if plan.reads_runs:
        yield "where a run begins or ends" if plan.lives else "where a run ends that had values"
    if plan.finishing:
        after = f"{format_duration(plan.finishing.rest_ns)} after" if plan.finishing.rest_ns else "when"
        yield f"a key is finished {after} its last value is unset"
    elif plan.query.per_key:
        yield "a key with no values is not known to be finished, and keeps its cuts"


def _method(method: Method, skew_ns: int | None) -> Iterator[str]:
    within = "" if skew_ns is None else f", within a skew of {format_duration(skew_ns)}"
    yield f"searches the states that the messages allow{within}"
    if all(case.goals or case.required is not None for case in method.cases):
        yield "rules a cut out from bounds on the window's values, where it can"
    kinds = (["every"] * (case.required is not None) + [goal.kind for goal in case.goals] for case in method.cases)
    parts = ", or ".join(dict.fromkeys(" and ".join(_GOALS[kind] for kind in dict.fromkeys(each)) for each in kinds))
    if method.is_exact:
        yield f"method: {parts}, in polynomial time"
    else:
        yield "method: a search of the states" + f", pruned by {parts}" * bool(parts)
    yield f"a cut is undecided after {method.most_steps:,} steps" + ", in Python" * (not method.is_native)


def _described(topic: str, output: Output, where: str) -> Iterator[tuple[str, str]]:
    yield topic, show(output.expr)
    if output.rules:
        yield topic, "rules: " + ", ".join(name.replace("_", " ") for name in output.rules)
    steps = in_order([output.step])
    kept = {step.args[0] for step in steps if step.op in ("running", "pairs")}
    for step in steps:
        if detail := step.expr and not (step.free or step in kept) and _cost(step):
            yield topic, f"{detail}: {show(step.expr)}"
    if output.step.is_native or output.step.op == "state":
        checked = ", and in Python from where a number outgrows its machine word" * any(each.checked for each in steps)
        yield topic, f"compiled, {where}{checked}"
    else:
        culprit = next((each.expr for each in steps if each.expr and not each.is_native), None) or output.expr
        yield topic, f"in Python, {where}, since {show(culprit)} needs objects or may be a type error"


def _cost(step: Step) -> str | None:
    if step.op in TEMPORAL:
        if step.detail.is_local:
            return "stepped for the nodes that change"
        return "stepped at every cut" + ", for each choice of nodes" * bool(step.detail.nodes)
    costs = {"running": "kept running", "pairs": "tried for the writer's pairs", "fold": "visits every member"}
    return costs.get(step.op)


def _sink(plan: Plan) -> str:
    query = plan.query
    sink = "rows" if query.shape is None else "episodes" if isinstance(query.shape, Episodes) else "summaries"
    sink += ", for each key" * query.per_key + (f", sorted by {query.order.column}" if query.order else "")
    sink += ", summarised" * (query.summary not in (None, query.shape))
    return sink + (f", stopping after {query.limit}" if plan.stops_at_limit else "")


def show(expr: Expr, *, nested: bool = False) -> str:
    """Write an expression much as RQL would."""
    match expr:
        case Const(value):
            return f'"{value}"' if isinstance(value, str) else {"None": "NULL"}.get(str(value), str(value).lower())
        case Var(_, name):
            return name
        case Bound(name):
            return "node" if name == MEMBER else name
        case Each(name, Op("holders", (variable,)), element) if element == Op("at", (variable, Bound(name))):
            return show(variable)
        case Each(name, source, Op("if", (test, element, otherwise))) if otherwise == NULL:
            return f"{show(element)} FOR {show(Bound(name))} IN {show(source)} IF {show(test)}"
        case Each(name, source, element):
            return f"{show(element)} FOR {show(Bound(name))} IN {show(source)}"
    return _show_operator(expr, nested)


def _show_operator(expr: Op, nested: bool) -> str:
    name = expr.name.removeprefix("running ")
    match name, expr.args:
        case "holds" | "asset", (inner,):
            return show(inner, nested=nested)
        case "nodes", _:
            return "NODES"
        case "at" | "item", (whole, part):
            return f"{show(whole, nested=True)}[{show(part)}]"
        case "set" | "collect", members:
            return "{" + ", ".join(map(show, members)) + "}"
        case "once" | "since" | "delay", args if window := window_of(expr):
            near, far = ("INF" if end == INFINITE_NS else format_duration(end) for end in window)
            shown = [*map(show, args[: 1 + (name == "since")]), f"{near} TO {far}" if window[0] else far]
            return f"PREV({shown[0]}, {far})" if name == "delay" else f"{name.upper()}({', '.join(shown)})"
        case "aged", (value, *_):
            return f"AGE({show(value)})"
        case "now", _:
            return "NOW"
        case "exists" | "pairs", (Each(bound, source, body),):
            return f"EXISTS {show(Bound(bound))} IN {show(source)} : ({show(body)})"
    spelling = _SPELLINGS.get(name, "")
    if not spelling or spelling.endswith(")"):
        return f"{'' if name == 'tuple' else name.upper()}({', '.join(map(show, expr.args))})"
    text = spelling.format(*(show(arg, nested=True) for arg in expr.args))
    return f"({text})" if nested else text
