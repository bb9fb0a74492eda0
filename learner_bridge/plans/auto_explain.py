"""Finds auto_explain's plans among the entries of a PostgreSQL server log. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from learner_bridge.errors import LearnerError
from learner_bridge.plans.plan import MOST_PLAN_BYTES, Plan, decode_json
from learner_bridge.plans.postgres_plans import read_postgres
from retroscope.ingest.formats.postgres_log import Entry, LogOptions, LogReader

_ANNOUNCED = re.compile(r"duration: (\d{1,20}(?:\.\d+)?) ms  plan:")


def log_reader(options: LogOptions) -> LogReader:
    """An entry may be longer than its plan, because the log escapes it."""
    return LogReader(options, 2 * MOST_PLAN_BYTES, last_line=b"}")


def with_plans(entries: Iterable[Entry]) -> Iterator[Entry]:
    """A damaged entry that seems to hold a plan is given too, so that reading the plan says what is wrong."""
    return (entry for entry in entries if (_ANNOUNCED.match if entry.severity else _ANNOUNCED.search)(entry.message))


def plan_of(entry: Entry) -> Plan:
    if len(entry.message) <= MOST_PLAN_BYTES and entry.problem:  # a longer plan is refused for its length
        raise LearnerError(entry.problem)
    text = entry.message.partition("plan:")[2]
    if not entry.problem and not text.lstrip().startswith("{"):
        raise LearnerError("the plan is not JSON; set auto_explain.log_format = json")
    plan, announced = read_postgres(decode_json(text.removeprefix("\n"))), _ANNOUNCED.search(entry.message)
    # The log gives the duration even where `log_timing` is off.
    return replace(plan, seconds=float(announced[1]) / 1000) if announced else plan
