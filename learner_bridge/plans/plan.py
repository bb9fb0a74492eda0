"""A query plan in terms that belong to no engine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from learner_bridge.errors import LearnerError

T = TypeVar("T")

MOST_PLAN_BYTES = 4 << 20
MOST_OPERATORS = 1000
MOST_DEPTH = 100
_TOO_DEEP = f"a plan is over the limit of {MOST_DEPTH} levels"

# The kinds that signatures give a meaning to. Any other kind is a step that nothing is moved across.
SCAN, JOIN, FILTER = "scan", "join", "filter"
PASS = "pass"  # hands on its input's rows: a sort, a hash table, a projection


@dataclass(eq=False)
class Operator:
    name: str  # as the engine has it, such as "Hash Join"
    kind: str  # what it computes, whatever the algorithm
    inputs: list[Operator] = field(default_factory=list)
    subqueries: list[Operator] = field(default_factory=list)
    table: str | None = None
    alias: str | None = None
    conditions: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)  # what else decides its rows, such as grouping keys
    estimated_rows: float | None = None
    estimated_cost: float = 0  # its own, in the engine's units
    actual_rows: float | None = None
    seconds: float | None = None  # its own
    cut_short: str | None = None  # why `actual_rows` may not be the subplan's true size

    def walk(self) -> Iterator[Operator]:
        yield self
        for child in (*self.inputs, *self.subqueries):
            yield from child.walk()


@dataclass(frozen=True)
class Plan:
    engine: str
    root: Operator
    sql: str = ""
    seconds: float | None = None  # that the whole query ran for


def decode_json(text: bytes | str) -> Any:
    if len(text) > MOST_PLAN_BYTES:
        raise LearnerError(f"a plan is over the limit of {MOST_PLAN_BYTES >> 20} MiB")
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        raise LearnerError(_TOO_DEEP) from None
    except ValueError as error:
        raise LearnerError(f"not JSON: {error}") from None


def typed(document: object, shape: type[T], what: str) -> T:
    try:
        return msgspec.convert(document, shape)
    except RecursionError:
        raise LearnerError(_TOO_DEEP) from None
    except msgspec.ValidationError as error:
        raise LearnerError(f"not {what}: {error}") from None


def check_size(root: Any) -> None:
    """Refuse a tree, linked by `children`, that is too large or too deep to be read by recursion."""
    level, seen = [root], 0
    for _ in range(MOST_DEPTH):
        seen += len(level)
        if seen > MOST_OPERATORS:
            raise LearnerError(f"a plan is over the limit of {MOST_OPERATORS:,} operators")
        level = [child for node in level for child in node.children]
    if level:
        raise LearnerError(_TOO_DEEP)
