"""Query text to a checked `Query`: the clauses. Expressions are checked in `expressions`."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal

from retroscope.rql.catalog import Catalog
from retroscope.rql.check.expressions import Resolver
from retroscope.rql.check.names import Names
from retroscope.rql.check.scope import Alias
from retroscope.rql.errors import QueryError, quote
from retroscope.rql.syntax.parser import Syntax, parse
from retroscope.rql.times import LARGEST_NS, format_time
from retroscope.rql.tree import INFINITE_NS, Const, Episodes, Expr, Item, NodeChoice, Order, Query, Summary, Var, walk

MOST_PERCENTILES = 20


def check(text: str, catalog: Catalog, *, now: int, ahead_ns: int = 0, watches: bool = False) -> Query:
    """Parse a query and resolve every name in it, or raise `QueryError`.

    LAST counts back from `now`, in epoch nanoseconds, and ends `ahead_ns` after it.
    """
    mode, selected, logs, per_key, when, at, time_range, shape_clause, order, limit = parse(text).parts
    if watches:
        _check_watchable(text, mode, shape_clause, order)
    elif mode.kind == "WATCH":
        raise QueryError("WATCH has no final answer; leave it out to search the stored history", text, mode.span)
    names = Names(text, catalog, logs.parts)

    shape = _shape(shape_clause, names)
    tested, skew_ns = _possibly(when.parts[0], names) if when else (when, None)
    is_possibly = skew_ns is not None
    own_columns = _own_columns(shape, per_key=bool(per_key), is_possibly=is_possibly)
    resolver = Resolver(names, _aliases(selected.parts, names), per_key=bool(per_key), is_possibly=is_possibly)
    if selected.kind == "STAR":
        items = _every_variable(names, own_columns)
    else:
        items = [_item(item, position, resolver, names) for position, item in enumerate(selected.parts)]
    places = [item.parts[1] or item for item in selected.parts] or [selected] * len(items)
    _check_columns(items, places, own_columns, shape, names)
    condition: Expr = Const(True)
    if when:
        condition = resolver.whole(tested, items_before=len(items), is_item=False)

    roots = [condition, *(item.expr for item in items)]
    variables = sorted({part for root in roots for part in walk(root) if isinstance(part, Var)})
    if not variables:
        error = names.missing if selected.kind == "STAR" else names.error
        raise error("the query names no variable, so it has no cuts; a cut is a write to a variable", selected)
    if per_key and not any(catalog.variables[variable].keys for variable in variables):
        raise names.missing("PER KEY needs a keyed variable, and none in this query was written with a key", per_key)

    start, end = _time_range(time_range, names, now)
    return Query(
        text=text,
        items=tuple(items),
        logs=names.logs,
        variables=tuple(variables),
        when=condition,
        per_key=bool(per_key),
        nodes=_node_choice(at, names),
        live=bool(at.part("LIVE")),
        start=start,
        end=end if time_range.kind != "last" else None if watches else now + ahead_ns,
        shape=shape,
        order=_order(order.parts[0], order.parts[1], names) if order else None,
        limit=names.whole_number(limit.parts[0]) if limit else None,
        explain=mode.kind == "EXPLAIN",
        selects_all=selected.kind == "STAR",
        skew_ns=skew_ns,
    )


def _possibly(when: Syntax, names: Names) -> tuple[Syntax, int | None]:
    """Return the condition that is tested on a state, and if POSSIBLY is around it, the skew."""
    call = when
    while call.kind == "parentheses" and len(call.parts) == 1:
        call = call.parts[0]
    if call.kind != "call" or call.parts[0].text.upper() != "POSSIBLY":
        return when, None
    if len(call.parts) not in (2, 3):
        raise names.error("wrong number of arguments; the form is POSSIBLY(p) or POSSIBLY(p, skew)", call)
    return call.parts[1], names.duration_ns(call.parts[2]) if len(call.parts) == 3 else INFINITE_NS


def _check_watchable(text: str, mode: Syntax, shape: Syntax, order: Syntax) -> None:
    if mode.kind == "EXPLAIN":
        raise QueryError("EXPLAIN cannot be watched", text, mode.span)
    if order:
        raise QueryError("WATCH gives rows as they happen, so it cannot have ORDER BY", text, order.span)
    if (summary := shape.part("summary")) and not summary.parts[0]:
        raise QueryError("under WATCH, a SUMMARY needs buckets: add EVERY 1s", text, summary.span)


def _node_choice(clause: Syntax, names: Names) -> NodeChoice:
    chosen, hidden = clause.part("chosen"), clause.part("hidden")
    choice = NodeChoice(names.node_names(chosen.parts) if chosen else None, names.node_names(hidden.parts))
    if hidden and not any(node in choice for node in names.nodes):
        raise names.missing("EXCEPT leaves no node to look at", hidden)
    return choice


def _aliases(items: Sequence[Syntax], names: Names) -> dict[str, Alias]:
    aliases: dict[str, Alias] = {}
    for position, (expr, name) in enumerate(item.parts for item in items):
        if name and aliases.setdefault(name.text, Alias(position, expr)).position != position:
            raise names.error(_taken(name.text), name)
    return aliases


def _item(item: Syntax, position: int, resolver: Resolver, names: Names) -> Item:
    syntax, alias = item.parts
    expr = resolver.whole(syntax, items_before=position, is_item=True)
    return Item(_column_name(alias or syntax, names), expr)


def _column_name(syntax: Syntax, names: Names) -> str:
    """Return a name without its backticks, and anything else as it was written."""
    words = syntax.parts if syntax.kind == "field" else (syntax,)
    return ".".join(word.text for word in words) if words[0].kind == "NAME" else names.source(syntax)


def _order(column: Syntax, direction: Syntax, names: Names) -> Order:
    return Order(_column_name(column, names), direction.kind == "DESC", column.span)


def _every_variable(names: Names, own_columns: set[str]) -> list[Item]:
    def column(variable: Var) -> str:
        is_clear = len(names.variables[variable.name]) == 1 and variable.name not in own_columns
        return variable.name if is_clear else f"{variable.log}.{variable.name}"

    variables = sorted(variable for namesakes in names.variables.values() for variable in namesakes)
    return [Item(column(variable), variable) for variable in variables]


def _own_columns(shape: Episodes | Summary | None, *, per_key: bool, is_possibly: bool) -> set[str]:
    key = {"key"} if per_key else set()
    if shape is None:
        return {"time", *key, *["witness"] * is_possibly}
    return {"start", "end", "duration_ns", "cuts", *key} if isinstance(shape, Episodes) else {"start", "cuts", *key}


def _check_columns(
    items: Sequence[Item], places: Sequence[Syntax], own: set[str], shape: Episodes | Summary | None, names: Names
) -> None:
    suffixes = () if shape is None else ("min", "max") if isinstance(shape, Episodes) else shape.suffixes
    taken = own | {f"{item.name}_{suffix}" for item in items if not isinstance(item.expr, Var) for suffix in suffixes}
    for item, place in zip(items, places, strict=True):
        if item.name in taken:
            raise names.error(_taken(item.name), place)
        taken.add(item.name)


def _taken(column: str) -> str:
    return f"the rows already have a column {quote(column)}; give this item another name with AS"


def _shape(clause: Syntax, names: Names) -> Episodes | Summary | None:
    summary = _summary(clause.part("summary"), names) if clause.part("summary") else None
    if not (episodes := clause.part("episodes")):
        return summary
    return Episodes(names.duration_ns(episodes.parts[0]) if episodes.parts[0] else 0, summary)


def _summary(clause: Syntax, names: Names) -> Summary:
    every, listed = clause.parts
    if (every_ns := names.duration_ns(every) if every else None) == 0:
        raise names.error("EVERY needs a duration longer than zero", every)
    percentiles: list[Decimal] = []
    for token in listed.parts:
        if not 0 <= (number := names.number(token)) <= 100 or round(number, 9) != number:
            raise names.error("a percentile is from 0 to 100, with up to nine decimals, such as 99.9", token)
        if (percentile := Decimal(str(number))) in percentiles:
            raise names.error(f"the percentile {token.text} is listed twice", token)
        if len(percentiles) == MOST_PERCENTILES:
            raise names.error(f"there are more than the limit of {MOST_PERCENTILES} percentiles", token)
        percentiles.append(percentile)
    return Summary(every_ns, tuple(percentiles))


def _time_range(clause: Syntax, names: Names, now: int) -> tuple[int | None, int | None]:
    if not clause:
        return None, None
    if clause.kind == "last":
        return max(now - names.duration_ns(clause.parts[0]), -LARGEST_NS), now
    first, last = clause.parts
    start, end = names.time_ns(first), names.time_ns(last or first)
    if end < start:
        raise names.error(f"the range ends at {format_time(end)}, before it starts at {format_time(start)}", last)
    return start, end
