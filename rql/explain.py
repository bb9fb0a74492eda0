"""EXPLAIN: a plan in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from retroscope.rql.kernels import first_obstacle, kernel_parts
from retroscope.rql.members import MEMBER, SECOND
from retroscope.rql.plan import Plan
from retroscope.rql.shards import Shard
from retroscope.rql.times import format_duration, format_time
from retroscope.rql.tree import NULL, Bound, Const, Each, Expr, Op, Var

_MOST_SHARDS_LISTED = 8
_INFIX = {"and": "AND", "or": "OR", "in": "IN", "union": "UNION", "intersect": "INTERSECT", "except": "\\"}
_INFIX |= {"subset": "ISSUBSET", "propersubset": "ISPROPSUBSET"}
_INFIX |= {sign: sign for sign in ("+", "-", "*", "/", "%", "=", "!=", "<", "<=", ">", ">=")}


def explain(plan: Plan, shards: Sequence[Shard], first: int, last: int) -> Iterator[tuple[str, str]]:
    """Yield (topic, detail) pairs. `first` and `last` bound the writes of the query's variables."""
    query = plan.query
    yield "cuts", "at each write of " + ", ".join(f"{variable.log}.{variable.name}" for variable in query.variables)
    named = [("WHEN", plan.when)] * (plan.when != Const(True))
    for topic, expr in named + [
        (f"item {item.name}", expr) for item, expr in zip(query.items, plan.items, strict=True)
    ]:
        yield topic, show(expr)
        obstacle = first_obstacle(expr, plan.typer)
        if isinstance(expr, Var):
            yield topic, "its states are built only for the rows that are shown"
        elif obstacle is None:
            yield topic, "on kernels: all of it"
        else:
            yield from ((topic, f"on kernels: {show(part)}") for part in dict.fromkeys(kernel_parts(expr, plan.typer)))
            yield topic, f"on the general evaluator, for {show(obstacle[0])}: {obstacle[1]}"
    if plan.lookback_ns is None:
        yield "look-back", "unbounded, so one shard reads from the beginning of history"
    elif plan.lookback_ns:
        yield "look-back", f"each shard starts {format_duration(plan.lookback_ns)} early"
    yield "shards", f"{len(shards)} in all"
    for number, shard in enumerate(shards[:_MOST_SHARDS_LISTED], 1):
        start = min(max(shard.start, first), shard.end)
        yield "shards", f"{number}: {format_time(start)} to {format_time(max(min(shard.end, last), start))}"
    if len(shards) > _MOST_SHARDS_LISTED:
        yield "shards", f"and {len(shards) - _MOST_SHARDS_LISTED} more"


def show(expr: Expr, *, nested: bool = False) -> str:
    """Write an expression much as RQL would."""
    match expr:
        case Const(value):
            return f'"{value}"' if isinstance(value, str) else {"None": "NULL"}.get(str(value), str(value).lower())
        case Var(_, name):
            return name
        case Bound(name):
            return {MEMBER: "node", SECOND: "other"}.get(name, name)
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
        case "once", (condition, Const(int() as window_ns)):
            return f"ONCE({show(condition)}, {format_duration(window_ns)})"
        case "exists" | "pairs", (Each(bound, source, body),):
            return f"EXISTS {show(Bound(bound))} IN {show(source)} : ({show(body)})"
    args = [show(arg, nested=True) for arg in expr.args]
    if name in _INFIX:
        text = f" {_INFIX[name]} ".join(args)
    elif name in ("not", "neg", "isnull", "if"):
        text = {"not": "NOT {}", "neg": "-{}", "isnull": "{} IS NULL", "if": "{} ? {} : {}"}[name].format(*args)
    else:
        word = {"changes": "COUNT", "tuple": ""}.get(name, name.upper())
        return f"{word}({', '.join(map(show, expr.args))})"
    return f"({text})" if nested else text
