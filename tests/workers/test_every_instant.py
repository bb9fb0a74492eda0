"""`ON TIME t` matches exactly when t lies in an episode."""

import json
import random

import pytest

from retroscope.api.database import Database
from retroscope.blockstore.store import Store
from retroscope.rql.times import format_time, parse_time
from retroscope.rql.tree import uses
from tests.support import cases, scripts
from tests.support.command_line import run
from tests.support.engine import checked_for, expected, store_trace
from tests.support.random_queries import random_query
from tests.support.searches import scaled
from tests.support.strategies import BEGINNING, random_trace

CASES = list(map(json.loads, (scripts.FOLDER / "time_cases.jsonl").read_text().splitlines()))


def timed_queries(trace, count):
    """Yield some that have an episode, and cuts at which nothing is written."""
    written = {format_time(write.time) for write in trace.writes}
    for seed in range(300):
        text = random_query(trace, seed, has_tail=False)
        if count and not any(uses(expr, {"prev"}) for expr in checked_for(trace, text).exprs):
            answer = expected(trace, f"{text} EPISODES")
            if answer and any(
                row["start"] not in written or row["end"] not in {*written, None} for row in answer["rows"]
            ):
                count -= 1
                yield text


@pytest.mark.parametrize("seed", range(scaled(5)))
def test_an_instant_matches_exactly_when_it_lies_in_an_episode(seed, tmp_path):
    rng, trace = random.Random(seed), random_trace(seed, 14, is_dense=True)
    database = Database(store_trace(tmp_path, trace, seed), shard_rows=rng.choice([5, None]))
    texts = list(timed_queries(trace, 3))
    assert texts
    for text in texts:
        whole = f'ON TIME "{format_time(BEGINNING)}" TO "{format_time(trace.now)}"'
        episodes = database.query(f"{text} {whole} EPISODES").rows()
        for instant in map(format_time, range(BEGINNING, trace.now + 1)):
            found = database.query(f'{text} ON TIME "{instant}" EPISODES').rows()
            inside = [row for row in episodes if row["start"] <= instant < (row["end"] or "9")]
            assert {row.get("key") for row in found} == {row.get("key") for row in inside}, f"{text} at {instant}"


@pytest.fixture(scope="module")
def squad(tmp_path_factory):
    folder = tmp_path_factory.mktemp("squad")
    assert run("import", cases.FOLDER / "squad.jsonl", "--store", folder).status == 0
    return Database(Store.open(folder))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_worked_cases(squad, case):
    rows = squad.query(case["query"]).rows()
    if "row" in case:
        assert [{name: row[name] for name in case["row"]} for row in rows] == [case["row"]]
        return
    assert [[row["start"], row["end"]] for row in rows] == case["episodes"]
    for edge in (parse_time(time) for episode in case["episodes"] for time in episode if time):
        for instant in map(format_time, (edge - 1, edge)):
            is_inside = any(start <= instant < (end or "9") for start, end in case["episodes"])
            assert squad.query(case["query"].replace("EPISODES", f'ON TIME "{instant}"')).cuts_matched == is_inside
