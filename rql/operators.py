"""What each operator means. The type checker, EXPLAIN and the generated loops all read this one table.

`code` is Python, with `{0}` and `{1}` for the operands. It is the same whether they are machine numbers or objects.
The functions that it calls are in `workers.evaluate.primitives` and `workers.evaluate.objects`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Takes = Literal["anything", "numbers", "ordered", "conditions", "sets", "members", "value_and_members"]
Gives = Literal["number", "product", "float", "whole", "truth", "count", "value"]


@dataclass(frozen=True, slots=True)
class Operator:
    """Operands that do not fit `takes` are a type error. Unless it has `known`, a NULL operand makes it NULL."""

    spelling: str
    code: str
    takes: Takes
    gives: Gives
    defined: str = ""  # where this is false, the result is NULL
    known: str = ""  # when the result is not NULL; `{0.ok}` says that an operand is not, and a NULL condition is 0
    decided_by: bool | None = None  # an operand with this value settles the result, even if the other is a type error


OPERATORS: dict[str, Operator] = {
    "neg": Operator("-{0}", "-{0}", "numbers", "number"),
    "abs": Operator("ABS({0})", "abs({0})", "numbers", "number"),
    "floor": Operator("FLOOR({0})", "floor({0})", "numbers", "whole"),
    "ceil": Operator("CEIL({0})", "-floor(-{0})", "numbers", "whole"),
    "+": Operator("{0} + {1}", "{0} + {1}", "numbers", "number"),
    "-": Operator("{0} - {1}", "{0} - {1}", "numbers", "number"),
    "*": Operator("{0} * {1}", "{0} * {1}", "numbers", "product"),
    "/": Operator("{0} / {1}", "divide({0}, {1})", "numbers", "float", defined="{1} != 0"),
    "%": Operator("{0} % {1}", "{0} % {1}", "numbers", "number", defined="{1} != 0"),
    "=": Operator("{0} = {1}", "{0} == {1}", "anything", "truth"),
    "!=": Operator("{0} != {1}", "{0} != {1}", "anything", "truth"),
    "<": Operator("{0} < {1}", "{0} < {1}", "ordered", "truth"),
    "<=": Operator("{0} <= {1}", "{0} <= {1}", "ordered", "truth"),
    ">": Operator("{0} > {1}", "{0} > {1}", "ordered", "truth"),
    ">=": Operator("{0} >= {1}", "{0} >= {1}", "ordered", "truth"),
    # Three-valued logic. `holds(p)` is "p is true", which is never NULL.
    "not": Operator("NOT {0}", "{0.ok} ^ {0}", "conditions", "truth", known="{0.ok}"),
    "and": Operator(
        "{0} AND {1}",
        "{0} & {1}",
        "conditions",
        "truth",
        known="({0} & {1}) | ({0.ok} ^ {0}) | ({1.ok} ^ {1})",
        decided_by=False,
    ),
    "or": Operator(
        "{0} OR {1}", "{0} | {1}", "conditions", "truth", known="{0} | {1} | ({0.ok} & {1.ok})", decided_by=True
    ),
    "holds": Operator("{0}", "{0}", "conditions", "truth", known="1"),
    "isnull": Operator("{0} IS NULL", "{0.ok} ^ 1", "anything", "truth", known="1"),
    # Sets, lists and records.
    "item": Operator("{0}[{1}]", "item({0}, {1})", "anything", "value"),
    "asset": Operator("{0}", "set_if_list({0})", "anything", "value"),
    "in": Operator("{0} IN {1}", "{0} in {1}", "value_and_members", "truth"),
    "union": Operator("{0} UNION {1}", "{0} | {1}", "sets", "value"),
    "intersect": Operator("{0} INTERSECT {1}", "{0} & {1}", "sets", "value"),
    "except": Operator("{0} \\ {1}", "{0} - {1}", "sets", "value"),
    "subset": Operator("{0} ISSUBSET {1}", "{0} <= {1}", "sets", "truth"),
    "propersubset": Operator("{0} ISPROPSUBSET {1}", "{0} < {1}", "sets", "truth"),
    # Aggregates of a set or a list. Over a generator, `workers.evaluate.folds` gets the same result without one.
    "collect": Operator("{{{0}}}", "frozenset({0})", "members", "value"),
    "flatten": Operator("FLATTEN({0})", "flatten({0})", "members", "value"),
    "count": Operator("COUNT({0})", "len({0})", "members", "count"),
    "cardinality": Operator("CARDINALITY({0})", "len(frozenset({0}))", "members", "count"),
    "sum": Operator("SUM({0})", "exact_sum({0})", "members", "value"),
    "avg": Operator("AVG({0})", "average({0})", "members", "value"),
    "min": Operator("MIN({0})", "min(orderable({0}), default=None)", "members", "value"),
    "max": Operator("MAX({0})", "max(orderable({0}), default=None)", "members", "value"),
    "kth": Operator("KTH({0}, {1})", "kth({0}, {1})", "members", "value"),
}

ARITHMETIC = frozenset(name for name, operator in OPERATORS.items() if operator.takes == "numbers")
ORDERINGS = frozenset(name for name, operator in OPERATORS.items() if operator.takes == "ordered")
AGGREGATES = frozenset(name for name, operator in OPERATORS.items() if operator.takes == "members") | {"exists"}
