"""A compiled loop does what the same Python does, and is compiled no more often than it must be."""

import itertools
import os
import subprocess

import numpy as np
import pytest

from retroscope.api.database import Database
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import make_writes
from retroscope.workers import jit
from retroscope.workers.evaluate import generate
from retroscope.workers.evaluate.primitives import divide, floor
from retroscope.workers.jit import Loop, Overflow, machine
from tests.support.command_line import COMMAND
from tests.support.stores import X


def arithmetic(begin, end, left, right, out):
    for at in range(begin, end):
        a, b, row = left[at], right[at], 7 * at
        out[row], out[row + 1], out[row + 2] = a % b, min(a, b) - abs(b), max(a, -b) * 3
        out[row + 3], out[row + 4] = floor(a), (a < b) + 2 * (a >= b or not a) + 4 * (a != b and b > 0)
        out[row + 5], out[row + 6] = int(divide(a, b)), a if a == b else b
    return end


def halving(begin, end, limit):
    steps = 0
    while end > begin:
        if steps == limit:
            raise Overflow
        end >>= 1
        steps += 1
        if end == 5:
            break
    return steps


@pytest.mark.parametrize("numbers", [[-7, -2, -1, 1, 2, 7, 2**40], [-7.5, -2.0, -0.25, 0.1, 2.0, 1e10]])
def test_arithmetic_is_pythons(loops, numbers):
    left, right = (np.array(side) for side in zip(*itertools.product(numbers, repeat=2), strict=True))
    found, wanted = np.zeros(7 * len(left), left.dtype), [0] * (7 * len(left))
    assert Loop(arithmetic)(0, len(left), left, right, found) == len(left)
    arithmetic(0, len(left), left.tolist(), right.tolist(), wanted)
    assert found.tolist() == wanted


def test_a_loop_breaks_returns_and_raises(loops):
    assert [Loop(halving)(0, end, 99) for end in (0, 64, 40)] == [0, 7, 3]
    with pytest.raises(Overflow):
        Loop(halving)(0, 64, 3)


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Every loop is compiled, and none of a plan has been yet."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(jit, "INTERPRETED_STEPS", 0)
    generate._loaded.cache_clear()
    made, compile_assembly = [], machine.compile_assembly
    monkeypatch.setattr(
        machine, "compile_assembly", lambda text, level: made.append(text) or compile_assembly(text, level)
    )
    return made


def large_store(folder, rows):
    store = Store.open(folder / "store", create=True)
    store.commit({X: make_writes(time=np.arange(rows), node=["a", "b"] * (rows // 2), int=np.arange(rows))}, Ledger())
    return store


def test_other_constants_and_names_compile_nothing_even_in_a_new_process(tmp_path, compilations):
    database = Database(large_store(tmp_path, 10))
    text = 'SELECT x FROM log WHEN MAX(x) > {} AND x["{}"] > {} AND MIN(x) IN ({})'
    assert database.query(text.format(3, "a", 3, "4, 5")).cuts_matched == 2
    assert compilations
    compilations.clear()
    assert database.query(text.format(5, "b", 6, "6, 7, 8")).cuts_matched == 3
    generate._loaded.cache_clear()
    assert database.query(text.format(1, "b", 2, "2, 99")).cuts_matched == 1
    assert compilations == []


def test_a_damaged_cache_is_not_run(tmp_path, compilations):
    assert Loop(halving)(0, 64, 99) == 7
    (file,) = (tmp_path / "cache/retroscope/loops").iterdir()
    file.write_bytes(file.read_bytes()[:-200] + bytes(200))
    assert Loop(halving)(0, 64, 99) == 7
    assert len(compilations) == 2


def test_no_text_of_a_query_reaches_the_generated_code(tmp_path, monkeypatch):
    texts, loaded = [], generate._loaded
    monkeypatch.setattr(generate, "_loaded", lambda text, *rest: texts.append(text) or loaded(text, *rest))
    query = 'SELECT {"marked", 31337} FROM log WHEN EXISTS marked IN x : (marked != "marked" OR 31337 > 0)'
    assert Database(large_store(tmp_path, 2)).query(query, explain_match=True).cuts_matched == 2
    assert texts
    assert not any("marked" in text or "31337" in text for text in texts)


def test_a_large_query_works_where_nothing_can_be_written(tmp_path):
    """Root may write anywhere, so the home and the bytecode's folder lie under a file."""
    (nowhere := tmp_path / "file").touch()
    rows, store = 200_000, large_store(tmp_path, 200_000)
    environment = {name: value for name, value in os.environ.items() if name != "XDG_CACHE_HOME"}
    environment |= {"HOME": f"{nowhere}/home"}
    query = "SELECT MAX(x) AS top FROM log WHEN top >= 0 SUMMARY"
    command = [*COMMAND, "query", "--store", store.files.url, "--format", "csv", query]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.stdout.split()[1].split(",")[1:] == [
        str(rows),
        "0",
        str(rows - 1),
        str((rows - 2) / 2),
        str(rows - 1),
    ], done.stderr
