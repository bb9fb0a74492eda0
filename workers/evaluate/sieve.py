"""PER KEY with an unkeyed variable: a quick test of whether WHEN may hold for a key, for `scan.broadcast`.

WHEN is split into parts that read only keyed variables, parts that read no keyed one, and the arithmetic and logic that
join them. In `MAX(commit) - MAX(version) > 100`, with a keyed `version`, each key's *own* part is `MAX(version)`, and
`MAX(commit)` and 100 are *shared*. A loop works out the parts before any write is copied, with the unkeyed writes as
one more key. The test is then `shared[0] - own[key] > shared[1]`.

A side of an AND that cannot be split in this way is left out, so the test may pass where WHEN fails, never the reverse.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from retroscope.rql.operators import OPERATORS
from retroscope.rql.physical import Input, Kind, Plan, Step, in_order
from retroscope.rql.tree import LIVES
from retroscope.workers.evaluate.expressions import Expressions
from retroscope.workers.evaluate.generate import NAMESPACE, Program
from retroscope.workers.evaluate.source import Source, Value

_JOINS = {*OPERATORS, "and", "or", "if", "float", "int"}


class SieveProgram(NamedTuple):
    program: Program  # gives the own parts, and then the shared ones
    own: int
    shared: int
    may_hold: Callable[..., Any]


def sieve_program(plan: Plan) -> SieveProgram | None:
    """Return None if there is nothing to spare a key, no way to tell when, or a use for the cuts that do not match."""
    facts = plan.typer.catalog.variables
    if (
        not plan.query.per_key
        or all(facts[each.variable].is_all_keyed for each in plan.inputs)
        or plan.looks_back
        or plan.timed
        or (plan.numbers and plan.purpose in ("monitor", "timeline"))
        or (test := _weakened(plan.condition.step, plan)) is None
    ):
        return None
    parts = [step.detail for step in in_order([test]) if step.op == "part"]
    own, shared = ([part for part, is_own in parts if is_own == wanted] for wanted in (True, False))
    if all(part.op == "const" for part in (*own, *shared)):
        return None
    program, source = Program(plan, [Step("null", Kind.BOOL), *own, *shared], every_cut=True), Source()

    def read(step: Step) -> Value:
        part, is_own = step.detail
        return source.decoded(f"own[at + {own.index(part)}]" if is_own else f"shared[{shared.index(part)}]", part.kind)

    expressions = Expressions(source, *program.domains)
    expressions.readers["part"] = read
    with source.function("may_hold(own, at, shared)"):
        value = expressions.value(test)
        source.line(f"return {value} | ({value.ok} ^ 1)")  # where it is NULL, the rest of WHEN may be a type error
    return SieveProgram(program, len(own), len(shared), _loaded(source.functions[0]))


def _weakened(step: Step, plan: Plan) -> Step | None:
    """Return a condition on parts that is false only where this one is; None if there is none."""
    if (whole := _split(step, plan)) or step.op not in ("holds", "and", "or"):
        return whole
    args = tuple(filter(None, (_weakened(arg, plan) for arg in step.args)))
    if len(args) == len(step.args):
        return replace(step, args=args)
    return args[0] if args and step.op == "and" else None


def _split(step: Step, plan: Plan) -> Step | None:
    """Return the same value in terms of parts; None if it cannot be split."""
    if step.op == "null":
        return step
    inner, facts = in_order([step]), plan.typer.catalog.variables
    read = [facts[each.detail.variable] for each in inner if isinstance(each.detail, Input)]
    is_own = any(each.keys for each in read) or any(each.op == "key" for each in inner)
    # NODES has the writers of both kinds, and a text's place in the order changes as other texts come.
    is_unsteady = step.op == "order" or any(
        each.op in (*LIVES, "now") or (each.op == "domain" and each.detail is None) for each in inner
    )
    if not is_unsteady and (not is_own or all(each.is_all_keyed for each in read)):
        return Step("part", step.kind, detail=(step, is_own))
    if step.op not in _JOINS:
        return None
    args = tuple(filter(None, (_split(arg, plan) for arg in step.args)))
    return replace(step, args=args) if len(args) == len(step.args) else None


@functools.lru_cache(maxsize=256)
def _loaded(text: str) -> Callable[..., Any]:
    namespace: dict[str, Any] = {**NAMESPACE, "__source__": text}
    exec(compile(text, "<generated sieve>", "exec"), namespace)
    may_hold: Callable[..., Any] = namespace["may_hold"]
    return may_hold
