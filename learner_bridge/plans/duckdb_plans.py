"""Reads DuckDB's JSON profiles, in the layouts of versions 1 and 2."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Annotated

import msgspec

from learner_bridge.errors import LearnerError
from learner_bridge.plans.plan import FILTER, JOIN, PASS, SCAN, Operator, Plan, check_size, typed

ENGINE = "duckdb"

_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e300)]
_WRAPPERS = {"RESULT_COLLECTOR", "EXPLAIN_ANALYZE"}
_AGGREGATES = {"HASH_GROUP_BY", "PERFECT_HASH_GROUP_BY", "UNGROUPED_AGGREGATE", "PARTITIONED_AGGREGATE"}
_BLOCKING = {"ORDER_BY", "WINDOW", "TOP_N", *_AGGREGATES}
_KINDS = {"PROJECTION": PASS, "ORDER_BY": PASS, "FILTER": FILTER, **dict.fromkeys(_AGGREGATES, "aggregate")}
_PUSHED = re.compile(r"\(?optional: Dynamic Filter")  # how Top-N's filter is listed
_MIRRORED = {"RIGHT": "LEFT", "RIGHT_SEMI": "SEMI", "RIGHT_ANTI": "ANTI"}


class _Node(msgspec.Struct):
    children: list[_Node] = []
    extra_info: dict[str, str | list[str]] = {}
    type: str = ""
    intermediate_rows: _Amount | None = None
    timing: _Amount | None = None
    operator_type: str = ""  # version 1's names for the three above
    operator_cardinality: _Amount | None = None
    operator_timing: _Amount | None = None

    @property
    def name(self) -> str:
        return (self.type or self.operator_type).strip()

    @property
    def rows(self) -> float | None:
        return self.intermediate_rows if self.type else self.operator_cardinality

    def info(self, *keys: str) -> list[str]:
        values = [self.extra_info.get(key, []) for key in keys]
        return [text for value in values for text in ([value] if isinstance(value, str) else value) if text]


class _Query(msgspec.Struct):
    sql: str = ""


class _Profile(msgspec.Struct):
    operator: list[_Node] = []
    query: _Query = msgspec.field(default_factory=_Query)
    children: list[_Node] = []  # version 1's names for the two above
    query_name: str = ""


@dataclass(frozen=True)
class _Place:
    stopped: str | None = None  # why its reader may not have read it to the end
    filtered_by: str | None = None  # what above it may have pushed a filter into its scans while the query ran


def read_duckdb(document: object) -> Plan:
    profile = typed(document, _Profile, "a DuckDB profile")
    roots = profile.operator or profile.children
    while len(roots) == 1 and roots[0].name in _WRAPPERS:
        roots = roots[0].children
    if len(roots) != 1 or not roots[0].name:
        raise LearnerError("not a DuckDB profile: it has no tree of operators")
    check_size(roots[0])
    return Plan(ENGINE, _operator(roots[0], _Place()), profile.query.sql or profile.query_name)


def _operator(node: _Node, place: _Place) -> Operator:
    inputs = [_operator(child, _place_of(at, node, place)) for at, child in enumerate(node.children)]
    operator = Operator(node.name, _KINDS.get(node.name, node.name.lower()), inputs)
    if _is_join(node):
        join_type = "".join(node.info("Join Type")) or "INNER"
        operator.kind = JOIN if join_type == "INNER" else f"{_MIRRORED.get(join_type, join_type).lower()} join"
        if join_type in _MIRRORED:
            inputs.reverse()
    elif not inputs:
        operator.kind = SCAN
        operator.table = (node.info("Table", "Text", "Function") or [node.name])[0].rpartition(".")[2]
    conditions = node.info("Filters", "Conditions", "Condition", "Expression")
    operator.conditions = [condition for condition in conditions if not _PUSHED.match(condition)]
    # Groups are mostly positions, such as #0, whose names are in the projection below.
    names = [name for child in node.children[:1] for name in child.info("Projections")]
    by_position = {f"#{at}": name for at, name in enumerate(names)}
    operator.details = sorted(by_position.get(group, group) for group in node.info("Groups")) + node.info("Top")
    estimate = "".join(node.info("Estimated Cardinality")).lstrip("~")
    operator.estimated_rows = float(estimate) if estimate.isdecimal() and len(estimate) < 30 else None
    # DuckDB reports no cost. Its join order minimises rows, so the rows in and out stand for one.
    operator.estimated_cost = sum(part.estimated_rows or 0 for part in (operator, *inputs))
    operator.actual_rows = node.rows
    operator.seconds = node.timing if node.type else node.operator_timing
    if node.rows is None:
        operator.cut_short = "never run"
    else:
        operator.cut_short = place.stopped or (place.filtered_by if _may_be_filtered(node) else None)
    return operator


def _is_join(node: _Node) -> bool:
    return node.name.endswith("_JOIN") or node.name == "CROSS_PRODUCT"


def _may_be_filtered(node: _Node) -> bool:
    # Version 1 does not always show a pushed filter, so there every scan is in doubt.
    is_shown = "Dynamic Filters" in node.extra_info or any("Dynamic Filter" in text for text in node.info("Filters"))
    return not node.type or is_shown or any(map(_may_be_filtered, node.children))


def _place_of(position: int, parent: _Node, place: _Place) -> _Place:
    if "LIMIT" in parent.name:
        return replace(place, stopped="limit")
    if parent.name == "TOP_N":
        return _Place(filtered_by="top-n")
    if _is_join(parent) and position == 0:
        is_empty = any(not built.rows for built in parent.children[1:])
        return _Place("empty build side" if is_empty else place.stopped, "join filter")
    if _is_join(parent) or parent.name in _BLOCKING:
        return replace(place, stopped=None)  # it reads all of this input before it gives a row
    return place
