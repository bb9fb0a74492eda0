"""The rule that moves a row 1 ns later."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.importer import import_files
from retroscope.ingest.formats.steps import step_times
from tests.support.importing import T0, Importer, jsonl
from tests.support.stored import stored_writes


def row(time, node="a", **fields):
    return {"time": T0 + time, "node": node, **fields}


def stored(importer):
    """Map each value, which the tests keep unique, to its time."""
    return {write[-1]: write[0] - T0 for write in stored_writes(importer.store)}


CASES = {
    "other variables share a step": ([row(0, x=1), row(0, y=2)], {1: 0, 2: 0}),
    "other nodes do not clash": ([row(0, x=1), row(0, "b", x=2)], {1: 0, 2: 0}),
    "other keys do not clash": ([row(0, key="k", x=1), row(0, key="l", x=2), row(0, x=3)], {1: 0, 2: 0, 3: 0}),
    "the same key does": ([row(0, key="k", x=1), row(0, key="k", x=2)], {1: 0, 2: 1}),
    "each repeat moves further": ([row(0, x=1), row(0, x=2), row(0, x=3)], {1: 0, 2: 1, 3: 2}),
    "an unset is a write": ([row(0, x=None), row(0, x=1)], {None: 0, 1: 1}),
    "a row moves whole": ([row(0, x=1), row(0, x=2, y=3)], {1: 0, 2: 1, 3: 1}),
    "no later row overtakes": ([row(0, x=1), row(0, x=2), row(0, y=3)], {1: 0, 2: 1, 3: 1}),
    "nor one of a later time": ([row(0, x=1), row(0, x=2), row(0, x=3), row(1, y=4)], {1: 0, 2: 1, 3: 2, 4: 2}),
    "it cascades": ([row(1, x=3), row(0, x=1), row(0, x=2), row(2, x=4), row(4, x=5)], {1: 0, 2: 1, 3: 2, 4: 3, 5: 4}),
    "only where needed": ([row(0, x=1), row(0, x=2), row(1, y=3)], {1: 0, 2: 1, 3: 1}),
    "a pushed step stays whole": ([row(0, x=1), row(0, x=2), row(1, y=3), row(1, x=4)], {1: 0, 2: 1, 3: 2, 4: 2}),
}


@pytest.mark.parametrize(("rows", "times"), CASES.values(), ids=CASES)
def test_the_rule(tmp_path, rows, times):
    importer = Importer(tmp_path)
    importer.run("t.jsonl", jsonl(*rows))
    assert stored(importer) == times


def test_a_move_is_noted_and_the_run_covers_it(tmp_path):
    importer = Importer(tmp_path)
    report = importer.run("t.jsonl", jsonl(row(0, x=1), row(0, x=2), row(0, x=3)))
    assert report.notes[-1].endswith("2, by at most 2 ns")
    assert [run.last_seen for run in importer.store.snapshot().ledger.runs.values()] == [T0 + 2]


def test_files_of_one_log_share_the_rule_in_any_order(tmp_path):
    source = Importer(tmp_path)
    paths = [
        source.file("z.jsonl", jsonl(row(-5, "b", key="k", x=0), row(0, x=1))),
        source.file("m.csv", f"time,node,x\n{T0},a,2\n"),
        source.file("n.jsonl", jsonl(row(0, x=3))),
    ]
    ledgers = []
    for number, order in enumerate(itertools.permutations(paths)):
        importer = Importer(tmp_path / str(number))
        import_files(importer.store, order, ImportOptions(log="one"))
        assert stored(importer) == {0: -5, 1: 0, 2: 1, 3: 2}
        ledgers.append(importer.store.snapshot().ledger)
    assert all(ledger == ledgers[0] for ledger in ledgers)


def test_files_of_different_logs_do_not(tmp_path):
    importer = Importer(tmp_path)
    import_files(importer.store, [importer.file(f"{x}.jsonl", jsonl(row(0, x=x))) for x in (1, 2)])
    assert stored(importer) == {1: 0, 2: 0}


def naive_times(rows):
    steps = []
    for at in sorted(range(len(rows)), key=lambda at: rows[at][:2]):
        node, time, key, variables = rows[at]
        slots = {(key, variable) for variable in variables}
        if not steps or steps[-1][:2] != (node, time) or steps[-1][2] & slots:
            steps.append((node, time, set(), []))
        steps[-1][2].update(slots)
        steps[-1][3].append(at)
    placed, latest, used = {}, {}, set()
    for node, time, slots, members in steps:
        time = max(time, latest.get(node, 0))
        while any((node, time, slot) in used for slot in slots):
            time += 1
        latest[node] = time
        used.update((node, time, slot) for slot in slots)
        placed.update(dict.fromkeys(members, time))
    return [placed[at] for at in range(len(rows))]


_TIMES = st.integers(0, 3) | st.integers(0, 15) | st.just(9 * 10**18)
_ROWS = st.tuples(st.integers(0, 1), _TIMES, st.integers(0, 1), st.frozensets(st.sampled_from([0, 1, 69])))


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(_ROWS, min_size=1, max_size=40))
def test_the_vectorised_rule_equals_a_naive_one(rows):
    nodes, times, keys = (np.array([row[at] for row in rows]) for at in range(3))
    writers = [np.flatnonzero([variable in row[3] for row in rows]) for variable in range(70)]
    assert step_times(times, nodes, keys, lambda: writers).tolist() == naive_times(rows)
