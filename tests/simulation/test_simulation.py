"""Under faults, every answer is either the true one or marked incomplete, and once they are over it is the true one."""

import pytest

from retroscope.blockstore import states, vouching
from retroscope.blockstore.snapshot import Snapshot
from retroscope.ingest import core
from retroscope.workers import completeness
from retroscope.workers.live import watcher
from tests.simulation.world import simulate
from tests.support.searches import scaled

WRONG, NEEDLESS = "a complete answer is wrong|had not reported", "needless doubt"
BUGS = {
    "lost frames go unseen": (vouching._Sources, "of_run", lambda *_: (), WRONG, 0),
    "a restart mends all": (completeness._Start, "may_rest_on", lambda *_: False, WRONG, 183),
    "a shared name goes unseen": (completeness, "shared_gaps", lambda *_, **__: (), WRONG, 1),
    "every clock is believed": (core, "lead_of", lambda *_: None, f"{WRONG}|{NEEDLESS}", 59),
    "a run without frames goes unseen": (core.Intake, "expect", lambda *_: None, WRONG, 140),
    "a deleted manifest goes unseen": (Snapshot, "missing", property(lambda _: (), lambda *_: None), WRONG, 220),
    "late events go unannounced": (watcher, "earliest_change", lambda *_: None, WRONG, 54),
    "start states drop set changes": (states, "_fold_changes", lambda writes, _: states.last_of_each(writes), WRONG, 4),
    "no death is proven": (core.Intake, "amend", lambda *_, **__: None, NEEDLESS, 4),
    "a retirement ends no gap": (vouching, "_until", lambda doubt, _: doubt, NEEDLESS, 3),
}


@pytest.mark.parametrize("first", range(0, scaled(300), 100))
def test_a_complete_answer_is_exact(first):
    tally = simulate(range(first, first + 100))
    assert tally["exact"] > tally["incomplete"] > 30


@pytest.mark.parametrize(("owner", "name", "bug", "failure", "seed"), BUGS.values(), ids=BUGS)
def test_it_finds_a_planted_bug(monkeypatch, owner, name, bug, failure, seed):
    """The search starts at a seed that is known to find the bug, only to save time."""
    monkeypatch.setattr(owner, name, bug)
    with pytest.raises(AssertionError, match=failure):
        simulate(range(seed, seed + 500))
