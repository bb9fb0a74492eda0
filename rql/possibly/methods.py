"""From the goals of a condition to the steps that the search takes."""

from __future__ import annotations

from collections.abc import Sequence

from retroscope.rql.check.types import Scope, Typer, as_nodes
from retroscope.rql.lowering import Lowering
from retroscope.rql.physical import FEW_NODES, Case, Feature, Goal, Input, Kind, Method, Step, Term, in_order, work
from retroscope.rql.possibly.goals import Every, Pair, Rest, Some, Total, cases_for, named_nodes, scored
from retroscope.rql.possibly.linear import FIRST, SECOND
from retroscope.rql.rules import STATELESS, rewrite
from retroscope.rql.rules.domains import domain_variable, renamed
from retroscope.rql.rules.quantifiers import all_of, only_if
from retroscope.rql.tree import Const, Expr, Op, children, free_names, op, uses, walk

_MEMBERS = {name: Step("member", Kind.TEXT, detail=depth) for depth, name in enumerate((FIRST, SECOND))}
_SCORES = "`left", "`right"
_NUMBERS = (Kind.INT, Kind.FLOAT, Kind.NUMBER)
_LARGEST_SUM = 2**62


def method_of(condition: Expr, typer: Typer, inputs: tuple[Input, ...], nodes: Sequence[str]) -> Method:
    """It is the same for a hopeful plan and an exact one, so that an overflow does not change which state is found."""
    maker = _Maker(typer, inputs)
    cases = tuple(map(maker.case, cases_for(condition, typer, nodes)))
    plain = rewrite(condition, typer, STATELESS)[0]
    holders = (children(part)[1] for part in walk(plain) if isinstance(part, Op) and part.name == "at")
    only_named = not uses(plain, {"nodes", "holders"}) and all(isinstance(holder, Const) for holder in holders)
    named, step = frozenset(named_nodes(plain)) if only_named else None, maker.hopeful.condition(plain)
    members = min(len(nodes), FEW_NODES) if typer.per_key else len(nodes)
    steps = work([step], members, max(typer.members_of(each.variable) for each in inputs))
    method = Method(tuple(maker.features), cases, maker.is_exact, named, int(steps) + members, True)
    return method._replace(is_native=all(each.is_native for each in (step, *method.steps)))


class _Maker:
    def __init__(self, typer: Typer, inputs: tuple[Input, ...]) -> None:
        self._typer, self._inputs = typer, {each.variable: each for each in inputs}
        self.hopeful, self._exact = (Lowering(typer, inputs, hopeful=hopeful) for hopeful in (True, False))
        self.features: list[Feature] = []
        self.is_exact = True

    def case(self, wanted: Sequence[Every | Some | Pair | Total | Rest]) -> Case:
        failures: list[Term] = []
        goals: list[Goal] = []
        for goal in wanted:
            match goal:
                case Every(domain, fails):
                    failures.append(self._term(domain, only_if([fails], Const(-1))))
                case Some(domain, test):
                    goals.append(Goal("some", self._add(Feature((self._term(domain, only_if([test], Const(0))),), ""))))
                case Pair():
                    goals.append(self._pair(goal))
                case Total(terms, least):
                    feature = self._add(Feature(tuple(self._term(*term) for term in terms)))
                    goals.append(Goal("sum", feature, max(min(least, _LARGEST_SUM), -_LARGEST_SUM)))
                case Rest():
                    self.is_exact = False
        self.is_exact &= len(goals) < 2
        return Case(self._add(Feature(tuple(failures))) if failures else None, tuple(goals))

    def _pair(self, pair: Pair) -> Goal:
        mixed = [test for test in pair.tests if len(free_names(test)) == 2]
        own = [
            [test for test in pair.tests if test not in mixed and (SECOND in free_names(test)) == at] for at in (0, 1)
        ]

        def features(scores: Sequence[tuple[Expr, bool]]) -> list[Feature]:
            values = (
                renamed(only_if(tests, score), SECOND, FIRST) for tests, (score, _) in zip(own, scores, strict=True)
            )
            terms = map(self._term, pair.domains, values)
            return [
                Feature((term,), "" if is_upward else "-") for term, (_, is_upward) in zip(terms, scores, strict=True)
            ]

        both, goal = features([(Const(0), True)] * 2), Goal("pair", len(self.features))
        for test in mixed:
            # Two integers can be equal only if the greatest on one node reaches the least on the other.
            is_equal = isinstance(test, Op) and test.name == "="
            sides = sorted(children(test), key=lambda side: SECOND in free_names(side))
            if found := self._scores(op(">=", *sides) if is_equal else test):
                scores, comparison, facts = found
                kinds = [each.terms[0].value.kind for each in features(scores)]
                is_plain = kinds == [Kind.INT] * 2 and [score for score, _ in scores] == sides
                if is_plain if is_equal else {*kinds} <= {*_NUMBERS}:
                    bound = {name: Step("bound", kinds[at], detail=at) for at, name in enumerate(_SCORES)}
                    goal = goal._replace(scored=self._lowered(op("holds", comparison), bound, facts), is_equal=is_equal)
                    both, mixed = features(scores), [each for each in mixed if each is not test]
                    break
        self.features += both
        return goal._replace(
            test=self._lowered(op("holds", all_of(mixed)), _MEMBERS, as_nodes(_MEMBERS)) if mixed else None
        )

    def _scores(self, test: Expr) -> tuple[list[tuple[Expr, bool]], Expr, Scope] | None:
        """For `x[a] - y[b] > 2`, return x[a] upward and y[b] downward, and the comparison of those two."""
        scores, scope = [], dict(as_nodes(_MEMBERS))
        for member, name in zip(_MEMBERS, _SCORES, strict=True):
            if (found := scored(test, member, name, self._typer, scope)) is None:
                return None
            scores.append((found.value, found.is_upward))
            scope[name], test = self._typer.facts(found.value, scope), found.comparison
        return scores, test, scope

    def _add(self, feature: Feature) -> int:
        self.features.append(feature)
        return len(self.features) - 1

    def _term(self, domain: Expr | None, value: Expr) -> Term:
        variable = None if domain is None else domain_variable(domain)
        members = None if domain is None else Step("domain", Kind.TEXT, detail=variable and self._inputs[variable])
        return Term(members, self._lowered(value, {FIRST: _MEMBERS[FIRST]}, as_nodes([FIRST])))

    def _lowered(self, expr: Expr, bound: dict[str, Step], facts: Scope) -> Step:
        step = self.hopeful.within(expr, bound, facts)
        return self._exact.within(expr, bound, facts) if any(part.checked for part in in_order([step])) else step
