"""The syntax of an expression to its checked tree."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from retroscope.rql.check.ages import with_age_bounds
from retroscope.rql.check.forms import (
    FUNCTIONS,
    LOOK_BACKS,
    SET_OPERATORS,
    as_set,
    balanced,
    gives_set,
    may_be_collection,
    negated,
)
from retroscope.rql.check.names import Names
from retroscope.rql.check.scope import Alias, Binding, Scope
from retroscope.rql.errors import quote, shorten, unknown
from retroscope.rql.syntax.errors import HABITS, habit_message, not_a_number
from retroscope.rql.syntax.parser import MAX_NESTING, TOO_NESTED, Syntax
from retroscope.rql.times import has_unit
from retroscope.rql.tree import INFINITE_NS, NODES, NULL, Bound, Const, Each, Expr, Op, Span, Var, children

MAX_DEPTH = 60
MAX_PARTS = 10_000
_TOO_DEEP = f"the expression is deeper than the limit of {MAX_DEPTH} operators"


class Resolver:
    """Checks the expressions of one query. Nothing is shared in the trees, so their size is the work done here."""

    def __init__(self, names: Names, aliases: Mapping[str, Alias], *, per_key: bool, is_possibly: bool) -> None:
        self._names = names
        self._is_possibly = is_possibly
        self._error = names.error
        self._aliases = aliases
        self._per_key = per_key
        self._parts = 0
        self._nesting = 0

    def whole(self, syntax: Syntax, *, items_before: int, is_item: bool) -> Expr:
        """Check an item or a condition."""
        expr = (self._value_or_variable if is_item else self._value)(syntax, Scope(items_before))
        level = [expr]
        for _ in range(MAX_DEPTH + 1):
            level = [child for parent in level for child in children(parent)]
        if level:
            raise self._error(_TOO_DEEP, syntax)
        return with_age_bounds(expr, self._names.text, is_shown=is_item)

    def _value(self, syntax: Syntax, scope: Scope) -> Expr:
        return self._single(self._collection(syntax, scope), syntax)

    def _value_or_variable(self, syntax: Syntax, scope: Scope) -> Expr:
        expr = self._collection(syntax, scope)
        return expr if isinstance(expr, Var) else self._single(expr, syntax)

    def _single(self, expr: Expr, syntax: Syntax) -> Expr:
        if isinstance(expr, Each):
            raise self._error("a generator belongs inside an aggregate or braces, as in COUNT(v FOR v IN x)", syntax)
        if isinstance(expr, Var):
            name = shorten(self._names.source(syntax))
            raise self._error(
                f"{name} has a value on each node, and one value is needed here; "
                f"write EXISTS v IN {name} : (v > 0), an aggregate such as MAX({name}), or {name}[node]",
                syntax,
            )
        return expr

    def _set(self, syntax: Syntax, scope: Scope) -> Expr:
        expr = self._collection(syntax, scope)
        return Op("collect", (expr,), syntax.span) if isinstance(expr, Var | Each) else expr

    def _collection(self, syntax: Syntax, scope: Scope) -> Expr:
        """Check anything: a value, a variable or a generator."""
        self._parts += 1
        self._nesting += 1
        if self._parts > MAX_PARTS:
            raise self._error(
                f"with its aliases written out, the query is past the limit of {MAX_PARTS:,} parts", syntax
            )
        if self._nesting > MAX_NESTING:
            raise self._error(TOO_NESTED, syntax)
        expr = self._resolve(syntax, scope)
        self._nesting -= 1
        return expr

    def _resolve(self, syntax: Syntax, scope: Scope) -> Expr:
        kind, parts, span = syntax.kind, syntax.parts, syntax.span
        match kind:
            case "NUMBER":
                return Const(self._names.number(syntax))
            case "STRING":
                return Const(syntax.text)
            case "TRUE" | "FALSE":
                return Const(kind == "TRUE")
            case "null":
                return NULL
            case "DURATION" if has_unit(syntax.text):
                return Const(self._names.duration_ns(syntax))
            case "DURATION":
                raise self._error(f"{not_a_number(syntax.text)}, or a duration like 250ms, 5s or 2m", syntax)
            case "window":
                raise self._error("a window is the last argument of ONCE, ALWAYS or SINCE", syntax)
            case "nodes":
                return Op("nodes", (), span)
            case "NAME":
                return self._name(syntax, scope)
            case "negative" if parts[1].kind == "NUMBER":
                return Const(self._names.number(parts[1], sign=-1))
            case "negative":
                return Op("neg", (self._value(parts[1], scope),), span)
            case "not" | "if":
                return Op(kind, tuple([self._value(part, scope) for part in parts]), span)
            case "and" | "or":
                return balanced(kind, [(self._value(part, scope), part.span) for part in parts])
            case "is_null" | "is_not_null":
                return negated(Op("isnull", (self._value(parts[0], scope),), span), kind == "is_not_null")
            case "in" | "not_in":
                return negated(self._membership(syntax, scope), kind == "not_in")
            case "comparison":
                name = {"==": "=", "<>": "!="}.get(parts[1].text, parts[1].text)
                if name in ("=", "!="):
                    return Op(name, self._equated(parts[0], parts[2], scope), span)
                return Op(name, (self._value(parts[0], scope), self._value(parts[2], scope)), span)
            case "sum" | "product" | "union" | "intersection" | "subset":
                operand = self._value if kind in ("sum", "product") else self._set
                expr = operand(parts[0], scope)
                for sign, right in zip(parts[1::2], parts[2::2], strict=True):
                    name = SET_OPERATORS.get(sign.kind, sign.text)
                    expr = Op(name, (expr, operand(right, scope)), Span(span.start, right.span.end))
                return expr
            case "parentheses" if len(parts) == 1:
                return self._collection(parts[0], scope)
            case "parentheses":
                raise self._error("a list in parentheses can only follow IN; a set is written {1, 2}", syntax)
            case "braces" if len(parts) == 1 and parts[0].kind == "generator":
                return Op("collect", (self._collection(parts[0], scope),), span)
            case "braces":
                return Op("set", tuple([self._value(part, scope) for part in parts]), span)
            case "index":
                return self._index(syntax, scope)
            case "field":
                return self._field(syntax, scope)
            case "call":
                return self._call(syntax, scope)
            case "generator":
                return self._generator(syntax, scope)
            case _:
                return self._quantifier(syntax, scope)

    def _alias(self, name: str, scope: Scope) -> Alias | None:
        alias = self._aliases.get(name)
        return alias if alias and alias.position < scope.items_before else None

    def _name(self, name: Syntax, scope: Scope) -> Expr:
        if (tree_name := scope.tree_names.get(name.text)) is not None:
            if tree_name in scope.present_only:
                raise self._error(
                    f"{quote(name.text)} is a value at this cut, so a look-back such as PREV or ONCE cannot use it; "
                    "bind a node instead, as in EXISTS n IN NODES : (x[n] < PREV(x[n]))",
                    name,
                )
            return Bound(tree_name)
        variables = self._names.variables.get(name.text)
        if alias := self._alias(name.text, scope):
            expr = self._collection(alias.syntax, Scope(alias.position, taken=scope.taken))
            if variables and not (isinstance(expr, Var) and expr in variables):
                raise self._error(f"{quote(name.text)} is both a variable and an item; change the name after AS", name)
            return expr
        if not variables and name.text in self._aliases:
            raise self._error(f"the item {quote(name.text)} can be used only in later items and in WHEN", name)
        return self._names.variable(name, other_names=[*scope.tree_names, *self._aliases] if not variables else ())

    def _field(self, syntax: Syntax, scope: Scope) -> Expr:
        owner, name = syntax.parts
        if owner.kind == "NAME" and owner.text in self._names.logs and owner.text not in scope.tree_names:
            is_only_a_log = owner.text not in self._names.variables and not self._alias(owner.text, scope)
            if is_only_a_log or Var(owner.text, name.text) in self._names.catalog.variables:
                return self._names.variable_of_log(owner, name)
        if (dotted := self._names.source(syntax)) in self._names.variables and owner.text not in scope.tree_names:
            raise self._error(f"a variable with a dot in its name needs backticks: `{shorten(dotted)}`", syntax)
        return Op("item", (self._value(owner, scope), Const(name.text)), syntax.span)

    def _index(self, syntax: Syntax, scope: Scope) -> Expr:
        owner, position = self._value_or_variable(syntax.parts[0], scope), self._value(syntax.parts[1], scope)
        if not isinstance(owner, Var):
            return Op("item", (owner, position), syntax.span)
        if self._names.catalog.variables[owner].keys and not self._per_key:
            raise self._error(f"{quote(owner.name)} has a value for each key on a node; add PER KEY after FROM", syntax)
        return Op("at", (owner, self._as_node(position, syntax.parts[1])), syntax.span)

    def _as_node(self, expr: Expr, syntax: Syntax) -> Expr:
        """Check the literals in an expression that stands for a node's name, or for a set of them."""
        if isinstance(expr, Op) and expr.name == "set":
            places = syntax.parts if syntax.kind == "braces" else [syntax] * len(expr.args)
            return replace(expr, args=tuple(map(self._as_node, expr.args, places)))
        return Const(self._names.node(expr.value, syntax)) if isinstance(expr, Const) and expr != NULL else expr

    def _equated(self, left: Syntax, right: Syntax, scope: Scope) -> tuple[Expr, Expr]:
        first, second = self._value_or_variable(left, scope), self._value_or_variable(right, scope)
        if _is_node(first, left, scope) or first == NODES:
            second = self._as_node(second, right)
        if _is_node(second, right, scope) or second == NODES:
            first = self._as_node(first, left)
        if gives_set(first) or gives_set(second):
            return as_set(first, left.span), as_set(second, right.span)
        return self._single(first, left), self._single(second, right)

    def _membership(self, syntax: Syntax, scope: Scope) -> Op:
        left, right = syntax.parts
        value = self._value(left, scope)
        is_node = _is_node(value, left, scope)
        if right.kind != "parentheses" or len(right.parts) == 1:
            members = self._set(right, scope)
            if right.kind != "parentheses" or may_be_collection(members, self._names.catalog):
                value = self._as_node(value, left) if members == NODES else value
                return Op("in", (value, self._as_node(members, right) if is_node else members), syntax.span)
        listed = [self._value(part, scope) for part in right.parts]
        if all(isinstance(member, Const) and member != NULL for member in listed):
            literals = tuple(map(self._as_node, listed, right.parts) if is_node else listed)
            return Op("in", (value, Op("set", literals, right.span)), syntax.span)
        # A set would drop a NULL, which in SQL's list makes a miss unknown.
        tests = [Op("=", self._equated(left, part, scope), syntax.span) for part in right.parts]
        return balanced("or", [(test, syntax.span) for test in tests]) if len(tests) > 1 else tests[0]

    def _call(self, syntax: Syntax, scope: Scope) -> Expr:
        name, *arguments = syntax.parts
        function = name.text.upper()
        if function not in FUNCTIONS:
            message = habit_message(function) if function in HABITS else unknown("function", name.text, FUNCTIONS)
            raise self._error(message, name)
        if function == "POSSIBLY":
            raise self._error("POSSIBLY must be the whole of WHEN, as in WHEN POSSIBLY(p AND q, 5ms)", syntax)
        if self._is_possibly and function in (*LOOK_BACKS, "ALIVE", "RUN", "AGE"):
            advice = "; AT LIVE NODES leaves out the nodes that have stopped" * (function in ("ALIVE", "RUN"))
            reason = "since a possible state has no one time or past"
            raise self._error(f"a query with POSSIBLY cannot use {function}, {reason}{advice}", syntax)
        form = next((form for form in FUNCTIONS[function] if len(form) == len(arguments)), None)
        if form is None:
            forms = " or ".join(f"{function}({', '.join(form)})" for form in FUNCTIONS[function])
            advice = f"; for several values write {function}({{a, b}})" if function in ("MIN", "MAX") else ""
            raise self._error(f"wrong number of arguments; the form is {forms}{advice}", syntax)
        if function in LOOK_BACKS:
            scope = scope.looking_back()
        args: list[Expr] = []
        for letter, argument in zip(form, arguments, strict=True):
            if letter == "d":
                args.append(Const(self._names.duration_ns(argument)))
            elif letter == "w":
                window = self._names.window_ns(argument)
                args += map(Const, window if window != (0, INFINITE_NS) else ())
            elif function == "AGE":
                args.append(self._written(argument, scope))
            else:
                args.append((self._collection if letter == "s" else self._value)(argument, scope))
        match function:
            case "NODE":
                return self._node_of(args[0], syntax, scope)
            case "KEY":
                return self._key_of(args[0], syntax, scope)
            case "ALIVE" | "RUN":
                return Op(function.lower(), (self._as_node(args[0], arguments[0]),), syntax.span)
            case "PREV" if len(args) == 2:
                return Op("delay", tuple(args), syntax.span)
            case "ALWAYS":
                return negated(Op("once", (Op("not", (args[0],), arguments[0].span), *args[1:]), syntax.span), True)
        return Op("sum" if function == "NODESUM" else function.lower(), tuple(args), syntax.span)

    def _node_of(self, expr: Expr, call: Syntax, scope: Scope) -> Expr:
        """Follow a bound name back through its sources to the node that it came from."""
        while isinstance(expr, Bound):
            source = self._source_of(expr, scope)
            if isinstance(source, Var):
                return Op("node", (expr,), call.span)
            if scope.bindings[expr.name].over_nodes:
                return expr
            while isinstance(source, Op) and source.name == "item":
                source = source.args[0]
            if isinstance(source, Op) and source.name == "at":
                return source.args[1]
            expr = source
        raise self._error("NODE takes a name bound over a variable, as in EXISTS v IN x : (NODE(v) = leader[n])", call)

    def _key_of(self, expr: Expr, call: Syntax, scope: Scope) -> Expr:
        while isinstance(expr, Bound):
            source = self._source_of(expr, scope)
            if isinstance(source, Var):
                return Op("key", (expr,), call.span) if self._names.catalog.variables[source].keys else NULL
            while isinstance(source, Op) and source.name == "item":
                source = source.args[0]
            expr = source
        raise self._error('KEY takes a name bound over a variable, as in EXISTS v IN x : (KEY(v) = "/a")', call)

    def _written(self, syntax: Syntax, scope: Scope) -> Expr:
        """Check the argument of AGE."""
        expr = self._collection(syntax, scope)
        if isinstance(expr, Var):
            name = shorten(self._names.source(syntax))
            advice = f"AGE({name}[node]), EXISTS v IN {name} : (AGE(v) > 2s) or MAX(AGE(v) FOR v IN {name})"
            raise self._error(f"{name} has a value on each node, and each has its own age; write {advice}", syntax)
        if isinstance(self._source_of(expr, scope), Var) if isinstance(expr, Bound) else _is_read(expr):
            return expr
        raise self._error("AGE takes a value as it was written: AGE(x[n]), or AGE(v) for v bound over x", syntax)

    def _source_of(self, name: Bound, scope: Scope) -> Expr:
        binding = scope.bindings[name.name]
        return self._collection(binding.source, replace(binding.scope, taken=scope.taken))

    def _bind(self, names: Sequence[Syntax], source: Syntax, scope: Scope) -> tuple[list[tuple[str, Expr]], Scope]:
        """Return each name's tree name and source, and the scope in which they are bound."""
        if len(scope.taken) + len(names) > MAX_DEPTH:
            raise self._error(_TOO_DEEP, names[-1])
        written = [name.text for name in names]
        for position, name in enumerate(names):
            if name.text in written[:position]:
                raise self._error(f"{quote(name.text)} is bound twice", name)
        chosen, outer = scope.reserve(written)
        ranges: list[tuple[str, Expr]] = []
        for tree_name in chosen:
            expr = self._collection(source, outer)
            ranges.append((tree_name, expr))
        return ranges, outer.bind(written, chosen, Binding(source, outer, expr == NODES))

    def _generator(self, syntax: Syntax, scope: Scope) -> Expr:
        element, name, source, condition = syntax.parts
        [(tree_name, members)], inner = self._bind([name], source, scope)
        expr = self._value(element, inner)
        if condition:
            expr = Op("if", (self._value(condition, inner), expr, NULL), syntax.span)
        return Each(tree_name, members, expr)

    def _quantifier(self, syntax: Syntax, scope: Scope) -> Expr:
        word, names, source, condition = syntax.parts
        ranges, inner = self._bind(names.parts, source, scope)
        expr = self._value(condition, inner)
        if word.kind == "FORALL":
            expr = Op("not", (expr,), condition.span)
        for tree_name, members in reversed(ranges):
            expr = Op("exists", (Each(tree_name, members, expr),), syntax.span)
        return Op("not", (expr,), syntax.span) if word.kind == "FORALL" else expr


def _is_read(expr: Expr) -> bool:
    return isinstance(expr, Op) and expr.name == "at"


def _is_node(expr: Expr, syntax: Syntax, scope: Scope) -> bool:
    while syntax.kind == "parentheses":
        syntax = syntax.parts[0]
    if syntax.kind == "call" and syntax.parts[0].text.upper() == "NODE":
        return True
    return isinstance(expr, Bound) and scope.bindings[expr.name].over_nodes
