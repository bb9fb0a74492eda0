"""What is the same for every engine: rebuilding a job's environment, and walking its script."""

from __future__ import annotations

import abc
import contextlib
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Optional

from .statements import Step, steps

Message = dict[str, Any]
Column = tuple[str, str]  # a name and a type
Row = list[Optional[str]]  # noqa: UP045, for a candidate's older Python

LOCK_TIMEOUT_S = 2  # how long a recording waits for a live database

_ORDER = ("schema", "extension", "setting", "type", "sequence", "function", "table", "statistics", "index", "view")


def creation_order(resources: Iterable[str]) -> list[str]:
    ranks = {kind: rank for rank, kind in enumerate(_ORDER)}
    return sorted(resources, key=lambda name: (ranks.get(name.partition("/")[0], len(ranks)), name))


class Explained(NamedTuple):
    plan: list[str] | None  # the normalised lines, if the engine can make a plan
    elapsed_ms: float
    cost: float = 0
    columns: Sequence[Column] = ()


class Rejected(Exception):
    """The engine refused a statement."""

    def __init__(self, error: str, stack: str = "", status: str = "error", *, exists: bool = False) -> None:
        self.answer = {"status": status, "error": error, "stack": stack}
        self.exists = exists


class Forbidden(Rejected):
    """The statement could reach outside the scratch database, so it was not run."""


class Engine(abc.ABC):
    """Works only on a scratch database of its own. Every method raises `Rejected` for what the engine refuses."""

    name: str
    version: str
    parameter: re.Pattern[str]

    @abc.abstractmethod
    def reset(self, resources: dict[str, str]) -> None:
        """Start again from an empty database, or from a new copy of the snapshot."""

    @abc.abstractmethod
    def define(self, sql: str) -> None: ...

    def rebuild(self, kind: str, sql: str) -> None:
        """Make a recorded resource of that kind."""
        self.define(sql)

    @abc.abstractmethod
    def fill(self, statistics: Message) -> None: ...

    @abc.abstractmethod
    def explain(self, sql: str) -> Explained: ...

    @abc.abstractmethod
    def fetch(self, query: str, width: int) -> tuple[list[Row], float]:
        """Run a query of that many columns. Return its rows as the engine spells them, and the milliseconds taken."""

    @abc.abstractmethod
    def execute(self, sql: str) -> None:
        """Run a statement that makes or changes a temporary table."""

    @abc.abstractmethod
    def parse(self, sql: str) -> None: ...

    @abc.abstractmethod
    def set(self, sql: str) -> None:
        """Apply a setting until the job ends."""

    @abc.abstractmethod
    def create_empty(self, head: str, query: str) -> None: ...

    @abc.abstractmethod
    def undoing(self) -> contextlib.AbstractContextManager[None]: ...

    @abc.abstractmethod
    def close(self) -> None: ...

    def load(self, request: Message) -> Message:
        resources = request["resources"]
        if request["fresh"]:
            self.reset(resources)
            self._in_snapshot: list[str] = []
        waiting = creation_order(resources)
        made_up: list[str] = []
        while True:  # objects depend on each other in any order, so try again while that helps
            failed: dict[str, str] = {}
            for name in waiting:
                kind, _, subject = name.partition("/")
                try:
                    if kind != "statistics":
                        self.rebuild(kind, resources[name])
                    elif f"table/{subject}" in failed:  # its rows could land in another partition
                        raise Rejected("its table is missing")
                    elif f"table/{subject}" not in self._in_snapshot:
                        made_up.append(name)
                        self.fill(json.loads(resources[name]))
                except Rejected as rejected:
                    if rejected.answer["status"] == "crash":
                        raise
                    if rejected.exists and kind != "statistics":
                        self._in_snapshot.append(name)
                    else:
                        failed[name] = rejected.answer["error"]
            if len(failed) in (0, len(waiting)):
                return {"failed": failed, "made_up": made_up}
            waiting = list(failed)

    def compile(self, request: Message) -> Message:
        script = list(steps(request["script"]))
        answer: Message = {"status": "ok", "compile_ms": 0.0, "unplanned": 0, "approximate": False, "columns": []}
        only_reads = all(step.action in ("explain", "parse", "skip") for step in script)
        plans, lacks_a_definition = [], False
        with contextlib.nullcontext() if only_reads else self.undoing():
            for step in script:
                try:
                    plans.append(self._take(step, answer))
                except Forbidden:
                    answer["unplanned"] += 1
                    lacks_a_definition |= step.action in ("define", "create_empty")
                except Rejected as rejected:
                    # The statement may only miss what playback did not make, which is no fault of the candidate.
                    if not lacks_a_definition or rejected.answer["status"] != "error":
                        raise
                    answer["unplanned"] += 1
        return {**answer, "plan": "\n\n".join(map("\n".join, filter(None, plans)))}

    def _take(self, step: Step, answer: Message) -> list[str] | None:
        if step.action == "explain":
            plan, elapsed_ms, cost, columns = self.explain(step.sql)
            answer["columns"] += [f"{name} {kind}" for name, kind in columns]
            if plan:
                answer["cost"] = answer.get("cost", 0) + cost
            answer["compile_ms"] += elapsed_ms
            answer["unplanned"] += plan is None
            return plan
        if step.action == "create_empty":
            self.create_empty(step.head, step.sql)
            answer["approximate"] = True
        elif step.action == "define":
            self.define(step.sql)
        elif step.action == "set":
            self.set(step.sql)
        else:
            self.parse(step.sql)
            answer["unplanned"] += step.action == "skip"
        return None
