"""Restating a comparison of counts and sums as one sum of integers, with a term for each member."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from retroscope.rql.catalog import Type
from retroscope.rql.check.types import NUMBER, Facts, Typer, as_nodes
from retroscope.rql.operators import ARITHMETIC
from retroscope.rql.rules.domains import is_domain, is_local, renamed
from retroscope.rql.rules.quantifiers import only_if
from retroscope.rql.tree import Const, Each, Expr, Op, children, op

FIRST, SECOND = "`1", "`2"  # the members that goals are about; no query can bind these names
_TERM_BITS = 36  # so that sums of terms, and of their changes, are far from the end of a machine word


class Generator(NamedTuple):
    name: str
    domain: Expr
    value: Expr


def generator_of(aggregate: Expr) -> Generator:
    each = children(aggregate)[0]
    assert isinstance(each, Each)
    return Generator(each.name, each.source, each.element)


def is_of_members(expr: Expr, *names: str) -> bool:
    """Tell whether it is one of these aggregates, over a domain, and each element depends on its own member alone."""
    match expr:
        case Op(name, (Each(member, domain, value),)) if name in names:
            return is_domain(domain) and is_local(value, member)
    return False


def arithmetic_of(expr: Expr) -> Iterator[Expr]:
    """Yield the operands of a comparison, and theirs through any arithmetic. A NULL in one makes the whole NULL."""
    for part in children(expr):
        yield part
        if isinstance(part, Op) and part.name in ARITHMETIC:
            yield from arithmetic_of(part)


Factors = dict[Op | None, Fraction]  # the factor of each COUNT and SUM, and under None the constant


def factors_of(expr: Expr, typer: Typer) -> Factors | None:
    def times(linear: Factors, factor: Fraction) -> Factors:
        return {part: each * factor for part, each in linear.items()}

    def find(part: Expr) -> Factors | None:
        match part:
            case Const(int() | float() as number) if not isinstance(number, bool):
                return {None: Fraction(number)}
            case Op("count" | "sum") if is_of_members(part, "count", "sum"):
                facts = _facts(term_of(part), typer)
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


def term_of(aggregate: Op) -> Expr:
    name, _, value = generator_of(aggregate)
    value = renamed(value, name, FIRST)
    return value if aggregate.name == "sum" else only_if([op("not", op("isnull", value))], Const(1))


def _facts(term: Expr, typer: Typer) -> Facts:
    return typer.facts(term, as_nodes([FIRST]))


def _is_exact(comparison: Op, typer: Typer) -> bool:
    """Tell whether a linear comparison rounds nothing: it is of integers, or of small ones and a few halvings."""
    parts = list(arithmetic_of(comparison))
    inexact = [part for part in parts if typer.facts(part, {}).types != Type.INT]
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
        if len(inexact) > 4 or typer.facts(part, {}).magnitude > 2**_TERM_BITS:
            return False
    return True


class Bounded(NamedTuple):
    """The terms of these aggregates, each times its factor and rounded up, add up to at least `least`."""

    factors: dict[Op, int | float]
    least: int
    is_exact: bool  # just when the comparison holds; otherwise also a little before it does


def total_of(comparison: Op, linear: Factors, typer: Typer) -> Bounded | None:
    """`linear` is that of the comparison's left side less its right."""
    sign, is_strict = 1 if comparison.name.startswith(">") else -1, "=" not in comparison.name
    factors = {aggregate: sign * factor for aggregate, factor in linear.items() if aggregate and factor}
    bound = -sign * linear.get(None, Fraction(0))
    size = sum(
        abs(factor) * Fraction(max(_facts(term_of(each), typer).magnitude, 1)) for each, factor in factors.items()
    )
    if not 1e-100 < size < 1e100:
        return None
    scale = Fraction(math.lcm(*(factor.denominator for factor in factors.values())))
    if _is_exact(comparison, typer) and size * scale < 2**_TERM_BITS:
        least = math.floor(bound * scale) + 1 if is_strict else math.ceil(bound * scale)
        return Bounded({each: int(factor * scale) for each, factor in factors.items()}, least, True)
    # Round the bound down by more than all the rounding in the comparison can come to.
    scale = Fraction(2) ** (_TERM_BITS - math.frexp(size)[1])
    largest = max(typer.facts(part, {}).magnitude for part in arithmetic_of(comparison))
    if not (slack := largest * float(scale) * 1e-12) < 2**_TERM_BITS:
        return None
    least = math.floor(bound * scale - Fraction(slack)) - 2
    return Bounded({each: float(factor * scale) for each, factor in factors.items()}, least, False)
