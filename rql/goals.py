"""For POSSIBLY: restating a condition as *goals*, each of which asks something simple of the nodes.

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
import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from retroscope.rql.catalog import Type
from retroscope.rql.check.types import NUMBER, Facts, Scope, Typer, as_nodes
from retroscope.rql.operators import ARITHMETIC, ORDERINGS
from retroscope.rql.rules import RULES, rewrite
from retroscope.rql.rules.domains import domain_variable, is_domain, is_local, renamed
from retroscope.rql.rules.quantifiers import all_of, at_best, cases_of, conjuncts, never_true, only_if, pushed_inward
from retroscope.rql.tree import NULL, Bound, Const, Each, Expr, Op, children, free_names, map_children, op, walk

FIRST, SECOND = "`1", "`2"  # the members that goals are about; no query can bind these names
MOST_CASES = 8
_MOST_PARTS = 300  # of a condition that is worth taking apart
_TERM_BITS = 36  # so that sums of terms, and of their changes, are far from the end of a machine word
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
        if comparison.name == "!=" and {left, right} == set(extremes) and len({*map(_generator, extremes)}) == 1:
            return self._some({}, [comparison], is_exact=True)  # MAX(x) != MIN(x)
        match comparison:
            case Op(">", (_, Const(1))) | Op(">=", (_, Const(2))) if _is_of_members(left, "cardinality"):
                name, domain, value = _generator(left)
                differ = op("!=", renamed(value, name, FIRST), renamed(value, name, SECOND))
                return self._some({FIRST: domain, SECOND: domain}, [differ])
        linear = _linear(op("-", left, right), self._typer)
        if comparison.name in ("=", "!="):
            if not (linear or (len(extremes) == 1 and self._direction(op("<", left, right), extremes[0]) is not None)):
                return None
            orders, join = ((">=", "<="), _both) if comparison.name == "=" else ((">", "<"), _either)
            return join(*(self.of(op(order, left, right)) for order in orders))
        if linear:
            return self._total(comparison, linear)
        if len(extremes) == 1 and self._direction(comparison, extremes[0]) == (extremes[0].name == "min"):
            # MIN(x) > 5: all the values must pass, and there must be one.
            name, domain, value = _generator(extremes[0])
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

    def _total(self, comparison: Op, linear: _Linear) -> Cases:
        sign, is_strict = 1 if comparison.name.startswith(">") else -1, "=" not in comparison.name
        factors = {aggregate: sign * factor for aggregate, factor in linear.items() if aggregate and factor}
        bound, typer = -sign * linear.get(None, Fraction(0)), self._typer
        terms = {each: (_generator(each).domain, _term_of(each)) for each in factors}
        sizes = (abs(factors[each]) * max(_facts(term, typer).magnitude, 1) for each, (_, term) in terms.items())
        size = float(sum(sizes))
        if not 0 < size < 1e200:
            return [[Rest()]]
        scale = Fraction(math.lcm(*(factor.denominator for factor in factors.values())))
        if _is_exact(comparison, typer) and size * scale < 2**_TERM_BITS:
            least = math.floor(bound * scale) + 1 if is_strict else math.ceil(bound * scale)
            (only, factor), *others = factors.items()
            if only.name == "count" and not others and (few := self._few(*terms[only], int(factor * scale), least)):
                return few
            weighed = [
                (domain, op("*", term, Const(int(factors[each] * scale)))) for each, (domain, term) in terms.items()
            ]
            return [[Total(tuple(weighed), least)]]
        # Round each term up, and the bound down by more than all the rounding in the condition can come to.
        scale = Fraction(2) ** (_TERM_BITS - math.frexp(size)[1])
        largest = max(typer.facts(part, {}).magnitude for part in _arithmetic_of(comparison))
        if not (slack := largest * float(scale) * 1e-12) < 2**_TERM_BITS:
            return [[Rest()]]
        weighed = [
            (domain, op("ceil", op("*", term, Const(float(factors[each] * scale)))))
            for each, (domain, term) in terms.items()
        ]
        return [[Total(tuple(weighed), math.floor(bound * scale - Fraction(slack)) - 2), Rest()]]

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
                        name, domain, value = _generator(extreme)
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


class _Generator(NamedTuple):
    name: str
    domain: Expr
    value: Expr


def _generator(aggregate: Expr) -> _Generator:
    each = children(aggregate)[0]
    assert isinstance(each, Each)
    return _Generator(each.name, each.source, each.element)


def _is_of_members(expr: Expr, *names: str) -> bool:
    """Tell whether it is one of these aggregates, over a domain, and each element depends on its own member alone."""
    match expr:
        case Op(name, (Each(member, domain, value),)) if name in names:
            return is_domain(domain) and is_local(value, member)
    return False


def _arithmetic_of(expr: Expr) -> Iterator[Expr]:
    """Yield the operands of a comparison, and theirs through any arithmetic. A NULL in one makes the whole NULL."""
    for part in children(expr):
        yield part
        if isinstance(part, Op) and part.name in ARITHMETIC:
            yield from _arithmetic_of(part)


def _extremes(comparison: Expr) -> Iterator[Op]:
    return (part for part in _arithmetic_of(comparison) if isinstance(part, Op) and _is_of_members(part, "min", "max"))


def _replaced(expr: Expr, old: Expr, new: Expr) -> Expr:
    return new if expr == old else map_children(expr, lambda child: _replaced(child, old, new))


def _with_members(expr: Expr, members: dict[str, str]) -> Expr:
    """Put these bound names in place of the nodes' own."""
    if (node := _name_read(expr)) in members:
        return op("at", children(expr)[0], Bound(members[node]))
    return map_children(expr, lambda child: _with_members(child, members))


def _is_of_named(expr: Expr) -> bool:
    return is_local(_with_members(expr, dict.fromkeys(named_nodes(expr), FIRST)), FIRST)


_Linear = dict[Op | None, Fraction]  # the factor of each COUNT and SUM, and under None the constant


def _linear(expr: Expr, typer: Typer) -> _Linear | None:
    def times(linear: _Linear, factor: Fraction) -> _Linear:
        return {part: each * factor for part, each in linear.items()}

    def find(part: Expr) -> _Linear | None:
        match part:
            case Const(int() | float() as number) if not isinstance(number, bool):
                return {None: Fraction(number)}
            case Op("count" | "sum") if _is_of_members(part, "count", "sum"):
                facts = _facts(_term_of(part), typer)
                return {part: Fraction(1)} if facts.types in NUMBER and facts.magnitude < math.inf else None
            case Op("neg", (inner,)):
                return (found := find(inner)) and times(found, Fraction(-1))
            case Op("+" | "-" | "*" | "/" as name, (first, second)) if (left := find(first)) and (
                right := find(second)
            ):
                if name in ("+", "-"):
                    right = times(right, Fraction(1 if name == "+" else -1))
                    return {each: left.get(each, Fraction()) + right.get(each, Fraction()) for each in left | right}
                if set(right) == {None} and right[None]:
                    return times(left, right[None] if name == "*" else 1 / right[None])
                return times(right, left[None]) if name == "*" and set(left) == {None} else None
        return None

    found = find(expr)
    return found if found and set(found) != {None} else None


def _term_of(aggregate: Op) -> Expr:
    name, _, value = _generator(aggregate)
    value = renamed(value, name, FIRST)
    return value if aggregate.name == "sum" else only_if([op("not", op("isnull", value))], _ONE)


def _facts(term: Expr, typer: Typer) -> Facts:
    return typer.facts(term, as_nodes([FIRST]))


def _is_exact(comparison: Op, typer: Typer) -> bool:
    """Tell whether a linear comparison rounds nothing: it is of integers, or of small ones and a few halvings."""
    parts = list(_arithmetic_of(comparison))
    facts: Callable[[Expr], Facts] = lambda part: typer.facts(part, {})  # noqa: E731
    inexact = [part for part in parts if facts(part).types != Type.INT]
    for part in inexact:
        match part:
            case Const() if part in comparison.args:
                continue
            case Const(float() as number) if (number * 16).is_integer():
                pass
            case Op("/", (_, Const(2 | 4 | 8 | 16))) | Op("+" | "-" | "*" | "neg"):
                pass
            case _:
                return False
        if len(inexact) > 4 or facts(part).magnitude > 2**_TERM_BITS:
            return False
    return True
