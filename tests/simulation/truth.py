"""What really happened, worked out from the processes alone, and whether a complete answer agrees with that."""

import itertools
from collections import Counter, defaultdict

from retroscope.rql.check.query import check
from retroscope.rql.check.types import number_kind
from tests.support import naive
from tests.support.live import name_of


def judge(text, rows, processes, retirements, *, now):
    """Tell whether there was one truth to compare with. `retirements` holds (time, node, (ended runs, birth))."""
    query = check(text, naive.catalog_of([write for each in processes for write, _ in each.writes]), now=now)
    names = {variable.name for variable in query.variables}
    histories = [history for (_, name, _), history in _by_slot(processes).items() if name in names]
    is_behind = any(stamp <= query.end and query.start <= time for each in processes for stamp, time in each.behind)
    if is_behind or not all(map(_has_one_order, histories)):
        return False
    for start, end in (interval for history in histories for interval in _hidden(history)):
        assert start > query.end or end < query.start, f"a complete answer is wrong, as two runs shared a name: {text}"
    writes = [write for history in histories for write in _with_unsets(history, processes, retirements, query.live)]
    runs, forks = ([(p.node, p.first, p.last) for p in processes if bool(p.parent) == is_fork] for is_fork in (0, 1))
    expected = naive.evaluate(query, writes, runs, now, forks, number_kind=number_kind)["rows"]
    assert rows == Counter(map(name_of, expected)), f"a complete answer is wrong: {text}"
    return True


def _by_slot(processes):
    """Return for each node, variable and key its (write, time to live, process), in order of time."""
    found = defaultdict(list)
    for process in processes:
        for write, ttl_ns in process.writes:
            found[write.node, write.variable, write.key].append((write, ttl_ns, process))
    return {slot: sorted(history, key=lambda entry: entry[0].time) for slot, history in found.items()}


def _has_one_order(history):
    """Two runs that live at once under one name have none if they write at one stamp, or one sets its clock back."""
    return not any(
        old.time == new.time or ((one.framer.rewinds or other.framer.rewinds) and other.first <= one.last)
        for (old, _, one), (new, _, other) in itertools.pairwise(history)
        if one is not other
    )


def _hidden(history):
    """Yield each interval in which one live run's value lay under another's."""
    for at, ((old, _, one), (new, _, other)) in enumerate(itertools.pairwise(history)):
        is_inherited = other.parent and not one.parent and old.time < other.first
        if one is not other and new.time <= one.last and not is_inherited:
            again = next((write.time for write, _, process in history[at + 1 :] if process is one), one.last + 1)
            yield new.time, min(again - 1, one.last)


def _with_unsets(history, processes, retirements, is_live):
    own = [process for process in processes if process.node == history[0][0].node]
    events = [entry for entry in history if not is_live or entry[0].time <= entry[2].last]
    for time, node, (ended, born) in retirements:
        earlier = [entry for entry in events if entry[0].time < time and entry[0].node == node]
        kept = [entry for entry in earlier if entry[0].time >= born and earlier[-1][2] not in ended]
        whole, in_life = _value(earlier, time), _value(kept, time)
        if whole != in_life and not (is_live and _end_of_life(time, own) is None):
            write, _, process = earlier[-1]
            events.append((write._replace(time=time, value=in_life, change=None), 0, process))
            events.sort(key=lambda entry: entry[0].time)
    for (write, ttl_ns, _), following in itertools.zip_longest(events, events[1:]):
        yield write
        due = write.time + ttl_ns
        is_due = ttl_ns and (following is None or due < following[0].time + bool(following[0].change))
        if is_due and not (is_live and due > _end_of_life(write.time, own)):
            yield write._replace(time=due, value=None)


def _value(history, time):
    value = due = None
    for write, ttl_ns, _ in history:
        members = set() if value is None or (due and due <= write.time) else value
        value = _changed(members, write) if write.change else write.value
        due = ttl_ns and write.time + ttl_ns
    return None if due and due <= time else value


def _changed(members, write):
    return members | {write.value} if write.change == "add" else members - {write.value}


def _end_of_life(time, processes):
    """Return the end of the life that a node is in at some time, or None."""
    last = None
    for process in sorted(processes, key=lambda process: process.first):
        if process.first <= (time if last is None else last) and process.last >= (time if last is None else last):
            last = process.last
    return last
