"""The sample traces in tests/cases, and the queries on them that tests/rql/traces.test answers."""

import json
from pathlib import Path

from retroscope.rql.times import parse_time
from tests.support import scripts
from tests.support.naive import Write

FOLDER = Path(__file__).parent.parent / "cases"
TRACES = ("setd.jsonl", "raft.jsonl", "znodes.jsonl")

CASES = [
    {
        "name": case.place,
        "query": case.query,
        "rows": case.rows,
        "cuts_matched": case.counts[0],
        "cuts_examined": case.counts[1],
    }
    for case in scripts.read_script(scripts.FOLDER / "traces.test")
]


def writes_of(trace):
    """Read a trace file, such as "raft.jsonl", into the log named after it."""
    return [
        Write(parse_time(step["time"]), step["node"], Path(trace).stem, variable, step.get("key"), value)
        for step in map(json.loads, (FOLDER / trace).read_text(encoding="utf-8").splitlines())
        for variable, value in step.items()
        if variable not in ("time", "node", "key")
    ]
