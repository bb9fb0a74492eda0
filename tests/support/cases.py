"""The queries in tests/cases, with their traces and exact answers."""

import json
from pathlib import Path

from retroscope.rql.times import parse_time
from tests.support.naive import Write

FOLDER = Path(__file__).parent.parent / "cases"


def _lines(name):
    return [json.loads(line) for line in (FOLDER / name).read_text(encoding="utf-8").splitlines()]


CASES = _lines("cases.jsonl")


def writes_of(trace):
    """Read a trace file, such as "raft.jsonl", into the log named after it."""
    return [
        Write(parse_time(step["time"]), step["node"], Path(trace).stem, variable, step.get("key"), value)
        for step in _lines(trace)
        for variable, value in step.items()
        if variable not in ("time", "node", "key")
    ]
