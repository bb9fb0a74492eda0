"""Reads PostgreSQL's JSON plans, from EXPLAIN or auto_explain."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated

import msgspec

from learner_bridge.plans.plan import FILTER, JOIN, PASS, SCAN, Operator, Plan, check_size, typed

ENGINE = "postgresql"

_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e300)]
_JOINS = {"Nested Loop", "Hash Join", "Merge Join"}
_GATHERS = {"Gather", "Gather Merge"}
_BITMAPS = {"Bitmap Index Scan", "BitmapAnd", "BitmapOr"}
_PASSING = {"Hash", "Sort", "Incremental Sort", "Materialize", "Memoize", "LockRows", *_GATHERS, *_BITMAPS}
_MIRRORED = {"Right": "Left", "Right Semi": "Semi", "Right Anti": "Anti"}
_FEW_ROWS = 10  # a worker's count is a rounded mean, which below this may be off by over 5%
_SAME_AS = {"Merge Append": "append", "Group": "aggregate"}


class _Node(msgspec.Struct, rename=lambda name: name.replace("_", " ").title()):
    node_type: str
    plan_rows: _Amount
    total_cost: _Amount = 0
    actual_rows: _Amount | None = None
    actual_loops: _Amount | None = None
    actual_total_time: _Amount | None = None
    children: list[_Node] = msgspec.field(default_factory=list, name="Plans")
    parent_relationship: str = ""
    parallel_aware: bool = False
    workers_planned: Annotated[int, msgspec.Meta(ge=0, le=1024)] = 0
    single_copy: bool = False
    partial_mode: str = ""
    strategy: str = ""
    command: str = ""
    join_type: str = "Inner"
    inner_unique: bool = False
    relation_name: str | None = None
    cte_name: str | None = msgspec.field(default=None, name="CTE Name")
    function_name: str | None = None
    index_name: str = ""
    alias: str | None = None
    group_key: list[str] = []
    filter: str = ""
    join_filter: str = ""
    hash_cond: str = ""
    merge_cond: str = ""
    index_cond: str = ""
    recheck_cond: str = ""
    run_condition: str = ""
    tid_cond: str = msgspec.field(default="", name="TID Cond")
    one_time_filter: str = msgspec.field(default="", name="One-Time Filter")

    @property
    def inputs(self) -> list[_Node]:
        return [child for child in self.children if child.parent_relationship not in ("InitPlan", "SubPlan")]


class _Explained(msgspec.Struct):
    plan: _Node = msgspec.field(name="Plan")
    sql: str = msgspec.field(default="", name="Query Text")


@dataclass(frozen=True)
class _Place:
    """What the operators above do to a node's counts."""

    stopped: str | None = None  # why its reader may not have read it to the end
    rescanned: bool = False
    workers: int = 0  # planned
    processes: float = 1  # that ran


def read_postgres(document: object, sql: str = "") -> Plan:
    """Read a decoded plan, with or without ANALYZE. Its counts become totals over parallel workers."""
    if isinstance(document, list) and len(document) == 1:
        document = document[0]
    explained = typed(document, _Explained, "a PostgreSQL plan")
    check_size(explained.plan)
    seconds = None if explained.plan.actual_total_time is None else _elapsed_s(explained.plan, _Place())
    return Plan(ENGINE, _operator(explained.plan, _Place()), explained.sql or sql, seconds)


def _operator(node: _Node, place: _Place) -> Operator:
    places = [_place_of(child, node, place) for child in node.children]
    operator = Operator(node.node_type, _kind(node), alias=node.alias, cut_short=_cut_short(node, place))
    for child, below in zip(node.children, places, strict=True):
        is_input = child.parent_relationship not in ("InitPlan", "SubPlan")
        (operator.inputs if is_input else operator.subqueries).append(_operator(child, below))
    if node.join_type in _MIRRORED:
        operator.inputs.reverse()
    if operator.kind == SCAN:
        operator.table = node.relation_name or node.cte_name or node.function_name or node.node_type
    conditions = [node.join_filter, node.hash_cond, node.merge_cond, node.index_cond, node.recheck_cond]
    conditions += [node.tid_cond, node.one_time_filter, node.run_condition]
    # On an outer join or an aggregate, Filter applies to the result, which is not the same as applying to the input.
    conditions.append(node.filter if operator.kind in (SCAN, JOIN, FILTER) else node.filter and f"AFTER({node.filter})")
    operator.conditions = list(filter(None, conditions))
    operator.details = [node.index_name] if node.node_type in _BITMAPS else sorted(node.group_key)

    is_shared = place.workers > 0 and _is_shared(node)
    operator.estimated_rows = node.plan_rows * (_parallel_divisor(place.workers) if is_shared else 1)
    operator.estimated_cost = max(node.total_cost - sum(child.total_cost for child in node.children), 0)
    if node.actual_rows is not None and node.actual_loops:
        operator.actual_rows = node.actual_rows * (place.processes if is_shared else 1)
    if node.actual_total_time is not None and node.actual_loops:
        below_s = sum(map(_elapsed_s, node.children, places))
        operator.seconds = max(_elapsed_s(node, place) - below_s, 0)
    return operator


def _kind(node: _Node) -> str:
    name = node.node_type
    if name in _JOINS:
        return JOIN if node.join_type == "Inner" else f"{_MIRRORED.get(node.join_type, node.join_type).lower()} join"
    if name in _PASSING or node.partial_mode == "Partial":
        return PASS
    if name in ("Subquery Scan", "Result") and node.inputs:
        return FILTER if node.filter or node.one_time_filter else PASS
    if name.endswith(" Scan"):
        return SCAN
    return f"{_SAME_AS.get(name, name)} {node.command}".strip().lower()


def _is_shared(node: _Node) -> bool:
    """Whether parallel workers each produce a part of the rows, rather than each all of them."""
    return node.parallel_aware or (node.node_type not in _GATHERS and any(map(_is_shared, node.inputs[:1])))


def _parallel_divisor(workers: int) -> float:
    """What the planner divided its estimate by: the leader counts for less with each worker that it serves."""
    return workers + max(1 - 0.3 * workers, 0)


def _elapsed_s(node: _Node, place: _Place) -> float:
    return (node.actual_total_time or 0) * (node.actual_loops or 0) / place.processes / 1000


def _cut_short(node: _Node, place: _Place) -> str | None:
    if node.actual_rows is None or not node.actual_loops:
        return "never run"
    if node.actual_loops > place.processes or (place.rescanned and place.workers):
        return "per loop"
    if node.partial_mode == "Partial":
        return "partial"
    if place.processes > 1 and node.actual_rows < _FEW_ROWS and _is_shared(node):
        return "rounded"
    return place.stopped


def _place_of(child: _Node, parent: _Node, place: _Place) -> _Place:
    name, is_inner = parent.node_type, child.parent_relationship == "Inner"
    if child.parent_relationship in ("InitPlan", "SubPlan"):
        return _Place(stopped="subquery")
    if name in _GATHERS and not parent.single_copy:
        return _Place(place.stopped, (parent.actual_loops or 0) > 1, parent.workers_planned, child.actual_loops or 1)
    if name == "Limit" or parent.run_condition:
        return replace(place, stopped="limit")
    if name == "Merge Join":
        return replace(place, stopped="merge join")
    if name == "Nested Loop" and is_inner:
        wants_one = parent.inner_unique or parent.join_type in ("Semi", "Anti")
        return replace(place, rescanned=True, stopped="first match" if wants_one else place.stopped)
    if name == "Hash Join" and not is_inner and any(not built.actual_rows for built in parent.inputs[1:]):
        return replace(place, stopped="empty build side")
    if name in ("Sort", "Hash") or (name == "Aggregate" and parent.strategy in ("Plain", "Hashed")):
        return replace(place, stopped=None)  # it reads all of its input before it gives a row
    return place
