"""Plans as one flat table, with a row for each operator."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

import msgspec

from learner_bridge.plans import duckdb_plans, hints, postgres_plans
from learner_bridge.plans.features import PARAMETER, PHYSICAL, features
from learner_bridge.plans.plan import JOIN, PASS, Plan
from learner_bridge.plans.signatures import LEVELS, digest, subplans
from retrolog.redaction import redact
from retrolog.urls import has_login

Target = Literal["rows", "seconds"]
TARGETS: tuple[Target, ...] = ("rows", "seconds")

_SHORTEST_S = 1e-6
_TEMPLATE_CHARACTERS = 1000


class Row(msgspec.Struct, frozen=True, kw_only=True):
    time: datetime | None
    engine: str
    engine_version: str
    account: str
    job: str
    query: str  # the same for all operators of one execution
    position: int  # in the plan, parents first
    operator: str
    subplan: str
    signatures: tuple[str, ...]
    join_aliases: tuple[str, ...]  # if it is a join that a hint can name
    features: dict[str, float]
    has_own_size: bool  # it neither hands on another's rows nor depends on a row from outside
    steered: bool  # its estimate rests on a hint, and so is not the engine's own
    estimated_rows: float | None
    estimated_cost: float
    actual_rows: float | None
    seconds: float | None
    cut_short: str | None

    def keys(self, target: Target) -> tuple[str, ...]:
        """Its signatures for a target, from strict to general. Time depends on the algorithm; rows do not."""
        return self.signatures if target == "rows" else tuple(digest(self.operator, key) for key in self.signatures)

    def inputs(self, target: Target, level: str) -> dict[str, float]:
        """The features that a model of this target and level may use."""
        hidden = (() if level == LEVELS[0] else (PARAMETER,)) + ((PHYSICAL,) if target == "rows" else ())
        return {name: value for name, value in self.features.items() if not name.startswith(hidden)}

    def can_predict(self, target: Target) -> bool:
        return not self.steered and (target == "seconds" or (self.has_own_size and self.estimated_rows is not None))

    def truth(self, target: Target) -> float | None:
        """What a model should have said, or None if this row must not be learned from or judged by."""
        actual = self.actual_rows if target == "rows" else self.seconds
        if actual is None or self.cut_short or not self.can_predict(target):
            return None
        return floored(actual, target)


def floored(amount: float, target: Target) -> float:
    """Keep ratios finite: no rows count as one, as they do for a planner."""
    return max(amount, 1 if target == "rows" else _SHORTEST_S)


def read_plan(document: object, sql: str = "") -> Plan:
    """Read a decoded PostgreSQL plan or DuckDB profile."""
    if isinstance(document, dict) and "Plan" not in document:
        return duckdb_plans.read_duckdb(document)
    return postgres_plans.read_postgres(document, sql)


def job_and_account(sql: str, job: str = "", account: str = "") -> tuple[str, str]:
    """Tags in the query's text take the place of `job` and `account`."""
    tags = hints.tags(sql)
    return _without_login(tags.get("job", job)), _without_login(tags.get("account", account))


def _without_login(name: str) -> str:
    return redact(name) if has_login(name) else name


def flatten(
    plan: Plan, *, time: datetime | None = None, engine_version: str = "", job: str = "", account: str = ""
) -> list[Row]:
    described = subplans(plan)
    hinted = hints.hinted_joins(plan.sql)
    is_foreign = hints.has_own_hints(plan.sql)
    operators = list(plan.root.walk())
    query = digest(time, plan.sql, [(each.name, each.actual_rows, each.seconds) for each in operators])
    job, account = job_and_account(plan.sql, job, account)
    rows = []
    for position, operator in enumerate(operators):
        subplan = described[operator]
        is_join = operator.kind.endswith(JOIN) and subplan.is_hintable and subplan.is_standalone
        rows.append(
            Row(
                time=time,
                engine=plan.engine,
                engine_version=_without_login(engine_version),
                account=account,
                job=job,
                query=query,
                position=position,
                operator=operator.name,
                subplan=subplan.template[:_TEMPLATE_CHARACTERS],
                signatures=subplan.signatures(plan.engine),
                join_aliases=tuple(sorted(subplan.aliases)) if is_join else (),
                features=features(operator, subplan),
                has_own_size=operator.kind != PASS and subplan.is_standalone,
                steered=is_foreign or any(join <= subplan.aliases for join in hinted or ()),
                estimated_rows=operator.estimated_rows,
                estimated_cost=operator.estimated_cost,
                actual_rows=operator.actual_rows,
                seconds=operator.seconds,
                cut_short=operator.cut_short or (None if subplan.is_standalone else "per loop"),
            )
        )
    return rows
