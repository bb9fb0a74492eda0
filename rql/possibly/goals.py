"""Restating a condition as *goals*, each of which asks something simple of the nodes.

| Goal | Asks | As in |
|---|---|---|
| `Every` | That no member fails a test of its own | `FORALL v IN x : (v > 0)`, `x["n1"] = 1`, `MIN(x) > 5` |
| `Some` | That one member passes such a test | `EXISTS v IN x : (v > 0)`, `MAX(x) > 5` |
| `Pair` | That two nodes together pass a test | `EXISTS a, b IN x : (a > b)`, `MAX(x) - MIN(x) > 2`, `COUNT(x) > 1` |
| `Total` | That the members' terms add up to enough | `SUM(x) < 0`, `COUNT(x) > COUNT(NODES) / 2` |
| `Rest` | Nothing. It stands for a part of the condition that the others do not cover | `CARDINALITY(x) = 3` |

A condition becomes a list of *cases*, each a list of goals. If it is true, all the goals of some case are. The search
tests the condition itself on every state that it reports, so a goal that asks too little costs time and nothing else.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from retroscope.rql.check.types import Scope, Typer, as_nodes
from retroscope.rql.operators import ORDERINGS
from retroscope.rql.possibly.linear import (
    FIRST,
    SECOND,
    Factors,
    arithmetic_of,
    factors_of,
    generator_of,
    is_of_members,
    term_of,
    total_of,
)
from retroscope.rql.rules import RULES, rewrite
from retroscope.rql.rules.domains import domain_variable, is_domain, is_local, renamed
from retroscope.rql.rules.quantifiers import all_of, at_best, cases_of, conjuncts, never_true, only_if, pushed_inward
from retroscope.rql.tree import NULL, Bound, Const, Each, Expr, Op, children, free_names, map_children, op, walk

MOST_CASES = 8
_MOST_PARTS = 300  # of a condition that is worth taking apart
_ONE = Const(1)


class Every(NamedTuple):
    domain: Expr | None  # None for all the nodes, whether or not they have written
    fails: Expr


class Some(NamedTuple):
    domain: Expr | None
    test: Expr


class Pair(NamedTuple):
    domains: tuple[Expr | None, Expr | None]
    tests: tuple[Expr, ...]  # of two different nodes


class Total(NamedTuple):
    terms: tuple[tuple[Expr, Expr], ...]  # each a domain, and an integer for its members
    least: int


class Rest(NamedTuple):
    pass


Cases = list[list[Every | Some | Pair | Total | Rest]]
_Members = dict[str, Expr | None]  # bound names, and their domains


def cases_for(condition: Expr, typer: Typer, nodes: Sequence[str]) -> Cases:
    def hiding(expr: Expr) -> Expr:
        return NULL if _name_read(expr) not in (None, *nodes) else map_children(expr, hiding)

    goals = _Goals(typer)
    cases = goals.of(pushed_inward(hiding(rewrite(condition, typer, RULES[:3])[0])))
    return [paired for case in cases for paired in goals.paired(case)]


def named_nodes(expr: Expr) -> set[str]:
    return {name for part in walk(expr) if (name := _name_read(part)) is not None}


def _name_read(expr: Expr) -> str | None:
    match expr:
        case Op("at", (_, Const(str() as name))):
            return name
    return None


class _Goals:
    def __init__(self, typer: Typer) -> None:
        self._typer = typer
        self._names = (f"`m{number}" for number in itertools.count())

    def of(self, condition: Expr) -> Cases:
        match condition:
            case Op("and", sides):
                return _both(*map(self.of, sides))
            case Op("or", sides) if len(named_nodes(condition)) != 1 or not _is_of_named(condition):
                return _either(*map(self.of, sides))
            case _ if sum(1 for _ in walk(condition)) > _MOST_PARTS:
                return [[Rest()]]
            case Op("not", (Op("exists", (Each(name, domain, body),)),)) if is_domain(domain):
                return self._none(name, domain, body)
            case _ if len(names := named_nodes(condition)) == 1 and _is_of_named(condition):
                is_it, own = op("=", Bound(FIRST), Const(*names)), _with_members(condition, dict.fromkeys(names, FIRST))
                return [[Every(None, op("and", is_it, op("not", op("if", own, Const(True), Const(False)))))]]
            case Op(name) if name in ORDERINGS or name in ("=", "!="):
                return self._compared(condition) or self._some({}, [condition])
        return self._some({}, [condition])

    def paired(self, case: list[Every | Some | Pair | Total | Rest]) -> Cases:
        """Two members that must each pass a test are a pair, or else one that passes both."""
        match [goal for goal in case if not isinstance(goal, Every | Rest)]:
            case [Some() as one, Some() as other]:
                pairs = self._pairs(one.domain, other.domain, [one.test, renamed(other.test, FIRST, SECOND)])
                return [[*(goal for goal in case if isinstance(goal, Every | Rest)), *each] for each in pairs]
        return [case]

    def _none(self, name: str, domain: Expr, body: Expr) -> Cases:
        if is_local(body, name):
            return [[Every(domain, renamed(body, name, FIRST))]]
        return [[Rest()]]

    def _compared(self, comparison: Op) -> Cases | None:
        """Take apart a comparison of aggregates, or return None."""
        left, right = comparison.args
        extremes = list(dict.fromkeys(_extremes(comparison)))
        if comparison.name == "!=" and {left, right} == set(extremes) and len({*map(generator_of, extremes)}) == 1:
            return self._some({}, [comparison], is_exact=True)  # MAX(x) != MIN(x)
        match comparison:
            case Op(">", (_, Const(1))) | Op(">=", (_, Const(2))) if is_of_members(left, "cardinality"):
                name, domain, value = generator_of(left)
                differ = op("!=", renamed(value, name, FIRST), renamed(value, name, SECOND))
                return self._some({FIRST: domain, SECOND: domain}, [differ])
        factors = factors_of(op("-", left, right), self._typer)
        if comparison.name in ("=", "!="):
            if not (factors or (len(extremes) == 1 and self._direction(op("<", left, right), extremes[0]) is not None)):
                return None
            orders, join = ((">=", "<="), _both) if comparison.name == "=" else ((">", "<"), _either)
            return join(*(self.of(op(order, left, right)) for order in orders))
        if factors:
            return self._total(comparison, factors)
        if len(extremes) == 1 and self._direction(comparison, extremes[0]) == (extremes[0].name == "min"):
            # MIN(x) > 5: all the values must pass, and there must be one.
            name, domain, value = generator_of(extremes[0])
            if is_local(test := _replaced(comparison, extremes[0], value), name):
                has_value = op("not", op("isnull", value))
                return _both(self._none(name, domain, op("not", test)), self._some({name: domain}, [has_value]))
        return None

    def _direction(self, comparison: Expr, aggregate: Op, members: Sequence[str] = ()) -> bool | None:
        """Tell whether a comparison only gains from a larger aggregate, or only from a smaller; None if neither."""
        name = next(self._names)
        scope = {**as_nodes(members), name: self._typer.facts(aggregate, {})}
        found = scored(_replaced(comparison, aggregate, Bound(name)), name, name, self._typer, scope)
        return found.is_upward if found and found.value == Bound(name) else None

    def _total(self, comparison: Op, factors: Factors) -> Cases:
        if (total := total_of(comparison, factors, self._typer)) is None:
            return [[Rest()]]
        (aggregate, factor), *others = total.factors.items()
        if total.is_exact and aggregate.name == "count" and not others:
            few = self._few(generator_of(aggregate).domain, term_of(aggregate), int(factor), total.least)
            if few:
                return few
        terms = []
        for aggregate, factor in total.factors.items():
            term = op("*", term_of(aggregate), Const(factor))
            terms.append((generator_of(aggregate).domain, term if total.is_exact else op("ceil", term)))
        return [[Total(tuple(terms), total.least), *[Rest()] * (not total.is_exact)]]

    def _few(self, domain: Expr, term: Expr, factor: int, least: int) -> Cases | None:
        """A count of none, at least one or at least two needs no sum."""
        counts = op("not", op("isnull", term))
        if factor < 0:
            return [[Every(domain, counts)]] if factor < least <= 0 else None
        if self._by_pair(domain) or not 0 < least <= 2 * factor:
            return None
        pair = Pair((domain, domain), (counts, renamed(counts, FIRST, SECOND)))
        return [[Some(domain, counts) if least <= factor else pair]]

    def _some(self, members: _Members, tests: list[Expr], *, is_exact: bool | None = None) -> Cases:
        """Restate "some choice of these members passes all the tests"."""
        tests, is_covered = self._flattened(members, tests)
        is_covered = is_exact or is_covered
        names = [name for name in members if not self._by_pair(members[name])][:2] or list(members)[:1]
        own = [test for test in tests if is_local(test, *names)]
        rest: Cases = [[]] if is_covered and len(own) == len(tests) and len(names) == len(members) else [[Rest()]]
        if not names:
            return [[Rest()]]
        for old, new in zip(names, (FIRST, SECOND), strict=False):
            own = [renamed(test, old, new) for test in own]
        domains = [members[name] for name in names]
        if len(names) == 2:
            return _both(self._pairs(domains[0], domains[1], own), rest)
        if domains[0] is not None and self._by_pair(domains[0]):
            return _both([[Total(((domains[0], only_if(own, _ONE)),), 1)]], rest)
        return _both([[Some(domains[0], all_of(own))]], rest)

    def _flattened(self, members: _Members, tests: list[Expr]) -> tuple[list[Expr], bool]:
        """Add a member for each EXISTS, MIN, MAX and named node, and tell whether the meaning is as it was."""
        waiting, done, is_exact, named = list(tests), list[Expr](), True, dict[str, str]()
        while waiting:
            for test in conjuncts(pushed_inward(waiting.pop(0)), ("and",)):
                match test:
                    case Op("exists", (Each(name, domain, body),)) if is_domain(domain):
                        members[fresh := next(self._names)] = domain
                        waiting.append(renamed(body, name, fresh))
                    case Op(order) if order in (*ORDERINGS, "=", "!=") and (extreme := next(_extremes(test), None)):
                        # The greatest value is some member's, and any other serves if a greater one only helps.
                        is_exact &= self._direction(test, extreme, list(members)) == (extreme.name == "max")
                        name, domain, value = generator_of(extreme)
                        members[fresh := next(self._names)] = domain
                        waiting.append(_replaced(test, extreme, renamed(value, name, fresh)))
                    case _:
                        for node in sorted(named_nodes(test) - set(named)):
                            named[node] = fresh = next(self._names)
                            members[fresh] = None
                            done.append(op("=", Bound(fresh), Const(node)))
                        done.append(_with_members(test, named))
        return done, is_exact

    def _pairs(self, first: Expr | None, second: Expr | None, tests: list[Expr]) -> Cases:
        apart = (op("!=", Bound(FIRST), Bound(SECOND)), op("!=", Bound(SECOND), Bound(FIRST)))
        alone = [renamed(test, SECOND, FIRST) for test in tests]
        tests = [test for test in tests if test not in apart]
        found: Cases = [[Pair((first, second), tuple(tested))] for tested in self._split(tests)]
        if any(map(never_true, alone)) or len({test for test in alone if _is_naming(test)}) > 1:
            return found
        # One node may be both members. It is then in one state, so the test is one of its own.
        if first is None or second is None or first == second or Op("nodes") in (first, second):
            return [*found, [Some(first if second in (None, Op("nodes")) and first else second, all_of(alone))]]
        has_second = op("not", op("isnull", op("at", children(second)[0], Bound(FIRST))))
        return [*found, [Some(first, all_of([has_second, *alone]))]]

    def _split(self, tests: list[Expr]) -> list[list[Expr]]:
        """Split `a != b` and `ABS(a - b) > 2` in two, since each half only gains from a larger a or a smaller."""
        mixed = [test for test in tests if len(free_names(test)) == 2]
        halves = cases_of(mixed[0], self._typer, as_nodes([FIRST, SECOND])) if len(mixed) == 1 else None
        return [[half if test is mixed[0] else test for test in tests] for half in halves] if halves else [tests]

    def _by_pair(self, domain: Expr | None) -> bool:
        variable = None if domain is None else domain_variable(domain)
        return variable is not None and self._typer.by_pair(variable)


class Scored(NamedTuple):
    value: Expr  # the part of a comparison that reads one member
    is_upward: bool  # the comparison only gains from a larger one; otherwise only from a smaller
    comparison: Expr  # with a bound name in that part's place


def scored(comparison: Expr, member: str, name: str, typer: Typer, scope: Scope) -> Scored | None:
    found: list[tuple[Expr, bool]] = []

    def best(value: Expr, is_upward: bool) -> Expr:
        found.append((value, is_upward))
        return Bound(name)

    restated = at_best(comparison, member, typer, scope, best)
    return None if restated is None else Scored(*found[0], children(restated)[0])


def _both(left: Cases, right: Cases) -> Cases:
    if len(left) * len(right) > MOST_CASES:
        return [[*case, Rest()] for case in min(left, right, key=len)]
    return [[*one, *other] for one in left for other in right]


def _either(left: Cases, right: Cases) -> Cases:
    cases = [*left, *right]
    return (
        [[Rest()]]
        if len(cases) > MOST_CASES or any(all(type(goal) is Rest for goal in case) for case in cases)
        else cases
    )


def _is_naming(test: Expr) -> bool:
    match test:
        case Op("=", (Bound(), Const(str()))):
            return True
    return False


def _extremes(comparison: Expr) -> Iterator[Op]:
    return (part for part in arithmetic_of(comparison) if isinstance(part, Op) and is_of_members(part, "min", "max"))


def _replaced(expr: Expr, old: Expr, new: Expr) -> Expr:
    return new if expr == old else map_children(expr, lambda child: _replaced(child, old, new))


def _with_members(expr: Expr, members: dict[str, str]) -> Expr:
    """Put these bound names in place of the nodes' own."""
    if (node := _name_read(expr)) in members:
        return op("at", children(expr)[0], Bound(members[node]))
    return map_children(expr, lambda child: _with_members(child, members))


def _is_of_named(expr: Expr) -> bool:
    return is_local(_with_members(expr, dict.fromkeys(named_nodes(expr), FIRST)), FIRST)
