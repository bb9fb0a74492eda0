"""The running aggregates, with more members and longer histories than the random queries reach."""

import math
import random

import numpy as np
import pyarrow as pa
import pytest

from retroscope.workers.batch import MISSING, capacity
from retroscope.workers.frame import Places
from retroscope.workers.kernels.distinct import Distinct
from retroscope.workers.kernels.ranking import Extremes, Kth
from retroscope.workers.kernels.sums import FloatSum
from retroscope.workers.labels import Labels


def batches(rng, draw):
    """Yield places, values, and the group's values after each event. Groups and members keep appearing."""
    held = {}
    for groups, members in [(1, 1), (1, 3), (2, 9), (5, 40), (5, 40)]:
        events = [(rng.randrange(groups), rng.randrange(members), draw()) for _ in range(300)]
        states = []
        for group, member, value in events:
            held.setdefault(group, {})[member] = value
            states.append([value for value in held[group].values() if value != MISSING])
        group, rank, values = map(np.array, zip(*events, strict=True))
        yield (
            Places(group.astype(np.int32), rank.astype(np.int32), (capacity(groups), capacity(members))),
            values,
            states,
        )


@pytest.mark.parametrize("spread", [3, 1000, 2**62])
def test_order_statistics_and_cardinality(loops, spread):
    rng = random.Random(spread)
    extremes, kth, distinct = Extremes(), Kth(), Distinct(1)
    for places, codes, states in batches(rng, lambda: MISSING if rng.random() < 0.2 else rng.randint(-spread, spread)):
        ks = [rng.choice([len(state) // 2 + 1, rng.randint(-1, 45)]) for state in states]
        assert extremes(places, codes).tolist() == [[end(s, default=MISSING) for s in states] for end in (max, min)]
        assert kth(places, codes, np.array(ks)).tolist() == [
            sorted(state)[-k] if 1 <= k <= len(state) else MISSING for state, k in zip(states, ks, strict=True)
        ]
        assert distinct(places, codes[:, None], np.ones(len(codes), bool)).tolist() == [len(set(s)) for s in states]


@pytest.mark.parametrize("exponents", [(0, 1), (-60, 60), (-1074, 980)])
def test_a_float_sum_is_always_the_rounded_exact_sum(loops, exponents):
    rng, total = random.Random(0), FloatSum()

    def draw():
        return math.ldexp(rng.choice([1.0, -1.0, 0.1, rng.uniform(-1, 1)]), rng.randint(*exponents))

    for places, values, states in batches(rng, draw):
        assert total(places, values).tolist() == list(map(math.fsum, states))


def test_labels_keep_their_numbers_among_few_texts_or_many():
    rng, labels, numbered = random.Random(0), Labels([None]), {}
    for count in (3, 200, 200, 5, 500):
        texts = [f"key {number}" for number in rng.sample(range(600), count)]
        for text, number in zip(texts, labels.numbers(pa.array(texts)).tolist(), strict=True):
            assert numbered.setdefault(text, number) == number
            assert labels.texts[number] == text
    assert len(labels) == len(numbered) + 1
