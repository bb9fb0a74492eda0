"""Real clients with skewed clocks, in a simulation that knows the true time."""

import random

import pytest

import retrolog
import retroscope
from retroscope.rql.times import format_time
from tests.support.client import T0, Wall, drained
from tests.support.stored import stored_writes

US, MS = 10**3, 10**6


class World:
    """Each node's clock is off by its own amount, and no two differ by more than the skew."""

    def __init__(self, folder, names, rng, skew_ns):
        self.true = Wall(T0)
        offsets = [0, skew_ns, *(rng.randrange(skew_ns // US) * US for _ in names[2:])]
        rng.shuffle(offsets)
        self.nodes = {
            name: retrolog.connect(folder, name, wall_ns=lambda offset=offset: self.true.now + offset)
            for name, offset in zip(names, offsets, strict=True)
        }

    def close(self):
        for node in self.nodes.values():
            assert node.close()


@pytest.mark.parametrize("seed", range(3))
def test_every_true_state_is_found_and_no_witness_contradicts_a_message(tmp_path, seed):
    rng, writers = random.Random(seed), ["a", "b", "c"]
    world = World(tmp_path, [*writers, "relay"], rng, 5 * MS)
    counts, true_states, in_flight = dict.fromkeys(writers, 0), [], []
    knows = {name: dict(counts) for name in world.nodes}  # how many of each node's writes it has heard of
    pasts = {}
    while len(true_states) < 40:
        world.true.now += rng.randint(2, 600) * US
        name, action = rng.choice(list(world.nodes)), rng.random()
        if action < 0.3:
            in_flight.append((world.nodes[name].send(), dict(knows[name])))
        elif action < 0.6 and in_flight:
            token, heard = in_flight.pop(rng.randrange(len(in_flight)))
            world.nodes[name].receive(token)
            knows[name] = {each: max(heard[each], knows[name][each]) for each in writers}
        elif name in writers:
            counts[name] = knows[name][name] = counts[name] + 1
            world.nodes[name].log("app").set("x", counts[name])
            pasts[name, counts[name]] = dict(knows[name])
            true_states.append({each: count for each, count in counts.items() if count})
    world.close()
    stamps = {(write[1], write[5]): write[0] for write in stored_writes(drained(tmp_path))}
    database = retroscope.open(tmp_path)

    stamped = [row["x"] for row in database.query("SELECT x FROM app")]
    assert sum(state not in stamped for state in true_states) > 10
    for state in true_states:
        is_it = " AND ".join(f'x["{n}"] ' + (f"= {state[n]}" if n in state else "IS NULL") for n in writers)
        result = database.query(f"SELECT x FROM app WHEN POSSIBLY({is_it}, 5ms)")
        witness = {name: {"time": format_time(stamps[name, count])} for name, count in state.items()}
        assert ([(row["x"], row["witness"]) for row in result], result.complete) == ([(state, witness)], True)

    conditions = [f"SUM(x) % 7 = {rest}" for rest in range(3)] + [
        "MAX(x) - MIN(x) > 2",
        'x["a"] > x["b"]',
        "SUM(x) < 20",
    ]
    rows = [row for each in conditions for row in database.query(f"SELECT x FROM app WHEN POSSIBLY({each}, 5ms)")]
    assert sum(row["x"] not in stamped for row in rows) > 10
    for state in (row["x"] for row in rows):
        assert all(pasts[last][name] <= state.get(name, 0) for last in state.items() for name in writers), state


@pytest.mark.parametrize("is_safe", [False, True])
def test_every_overlap_of_a_lock_is_found_and_none_where_a_message_hands_it_over(tmp_path, is_safe):
    rng, names = random.Random(0), [f"n{number}" for number in range(5)]
    world, holder = World(tmp_path, names, rng, 5 * MS), "n0"
    logs = {name: node.log("lock") for name, node in world.nodes.items()}
    logs[holder].set("holds", True, key="/k")
    for _ in range(200):
        world.true.now += 20 * MS
        heir = rng.choice([name for name in names if name != holder])
        logs[holder if is_safe else heir].set("holds", not is_safe, key="/k")
        world.true.now += rng.randint(2, 2000) * US
        if is_safe:
            world.nodes[heir].receive(world.nodes[holder].send())
        logs[heir if is_safe else holder].set("holds", is_safe, key="/k")
        holder = heir
    world.close()

    def overlaps(when):
        result = retroscope.open(tmp_path).query(f"SELECT holds FROM lock PER KEY WHEN {when}")
        assert result.complete
        return result.cuts_matched

    condition = "COUNT(h FOR h IN holds IF h) > 1"
    plainly, possibly = overlaps(condition), overlaps(f"POSSIBLY({condition}, 5ms)")
    assert (plainly, possibly) == (0, 0) if is_safe else plainly < 150 < possibly == 200
