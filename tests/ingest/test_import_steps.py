"""The rule that moves a row 1 ns later."""

import itertools
from random import Random

import pytest

from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.importer import import_files
from tests.support.importing import T0, Importer, jsonl, use_small_batches
from tests.support.naive_import import naive_steps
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
    "nor one of another node": ([row(0, x=1), row(0, x=2), row(0, "b", x=3)], {1: 0, 2: 1, 3: 1}),
    "times that only fall": ([row(9, x=1), row(4, x=2), row(4, x=3), row(0, x=4)], {4: 0, 3: 4, 2: 5, 1: 9}),
    "it cascades": ([row(1, x=3), row(0, x=1), row(0, x=2), row(2, x=4), row(4, x=5)], {1: 0, 2: 1, 3: 2, 4: 3, 5: 4}),
    "only where needed": ([row(0, x=1), row(0, x=2), row(1, y=3)], {1: 0, 2: 1, 3: 1}),
    "a pushed step stays whole": ([row(0, x=1), row(0, x=2), row(1, y=3), row(1, x=4)], {1: 0, 2: 1, 3: 2, 4: 2}),
}


@pytest.mark.parametrize(("rows", "times"), CASES.values(), ids=CASES)
def test_the_rule(tmp_path, rows, times):
    importer = Importer(tmp_path)
    importer.run("t.jsonl", jsonl(*rows), key="key" if any("key" in each for each in rows) else None)
    assert stored(importer) == times


def test_a_move_is_noted_and_the_run_covers_it(tmp_path):
    importer = Importer(tmp_path)
    report = importer.run("t.jsonl", jsonl(row(0, x=1), row(0, x=2), row(0, x=3)))
    assert report.notes[-1].endswith("2, by at most 2 ns")
    assert [run.last_seen for run in importer.store.snapshot().ledger.runs.values()] == [T0 + 2]


def test_files_of_one_log_share_the_rule_in_any_order(tmp_path):
    source = Importer(tmp_path)
    paths = [
        source.file("z.jsonl", jsonl(row(-5, "b", x=0), row(0, x=1))),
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


@pytest.mark.parametrize("seed", range(120))
def test_any_batches_give_the_stamps_of_a_naive_rule(tmp_path, monkeypatch, seed):
    random = Random(seed)
    use_small_batches(monkeypatch, random)
    span, keys = random.choice([1, 3, 15, 100]), random.choice([[None], [None, "k"], [None, *"abcdefghij"]])
    rows = [
        (random.choice("aab"), random.randrange(span), random.choice(keys), random.sample("xyz", random.randrange(3)))
        for _ in range(random.randrange(1, 70))
    ]
    rows[0][3].append("w")
    if random.random() < 0.5:
        rows.sort(key=lambda each: each[1], reverse=random.random() < 0.4)
    content = jsonl(
        *(
            row(time, node, key=key, **{name: f"{name}{at}" for name in names})
            for at, (node, time, key, names) in enumerate(rows)
        )
    )
    importer = Importer(tmp_path)
    report = importer.run("t.jsonl", content, key="key")
    times = naive_steps(rows)
    assert stored(importer) == {f"{name}{at}": times[at] for at, each in enumerate(rows) for name in each[3]}
    moves = [time - each[1] for time, each in zip(times, rows, strict=True) if time > each[1]]
    noted = [note.partition(": ")[2] for note in report.notes if "moved" in note]
    assert noted == ([f"{len(moves)}, by at most {max(moves)} ns"] if moves else [])


@pytest.mark.parametrize(("last", "stamp"), [("y", 1), ("x", 2)])
def test_a_step_of_many_batches_moves_whole_for_its_last_row(tmp_path, monkeypatch, last, stamp):
    monkeypatch.setattr("retroscope.ingest.formats.from_jsonl.BATCH_CHARACTERS", 1)
    monkeypatch.setattr("retroscope.ingest.formats.sorting.POOL_BYTES", 200)
    step = [*(row(1, key=str(at), x=at) for at in range(30)), row(1, **{last: 30})]
    importer = Importer(tmp_path)
    importer.run("t.jsonl", jsonl(row(0, x=-2), row(0, x=-1), *step, row(9, x=99)), key="key")
    assert stored(importer) == {-2: 0, -1: 1, 99: 9} | dict.fromkeys(range(31), stamp)
