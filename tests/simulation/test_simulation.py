"""Under faults, every answer is either the true one or marked incomplete."""

import pytest

from retroscope.blockstore import coverage, states
from retroscope.workers import completeness
from retroscope.workers.live import watcher
from tests.simulation.world import simulate
from tests.support.searches import scaled


@pytest.mark.parametrize("first", range(0, scaled(75), 25))
def test_a_complete_answer_is_exact(first):
    tally = simulate(range(first, first + 25))
    assert min(tally["checked"], tally["incomplete"]) > 50


@pytest.mark.parametrize(
    ("owner", "name", "bug", "seed"),
    [
        (coverage, "_gaps_of", lambda *_, **__: (), 0),
        (completeness, "_lingering", lambda *_: [], 59),
        (watcher, "earliest_change", lambda *_: None, 91),
        (states, "_fold_changes", lambda writes, _: states._last_of_each(writes), 2),
    ],
    ids=["lost frames go unseen", "a restart mends all", "late events go unannounced", "start states drop set changes"],
)
def test_it_finds_a_planted_bug(monkeypatch, owner, name, bug, seed):
    """The search starts at a seed that is known to find the bug, only to save time."""
    monkeypatch.setattr(owner, name, bug)
    with pytest.raises(AssertionError, match=r"a complete answer is wrong|had not reported"):
        simulate(range(seed, seed + 300))
