"""What really happened, worked out from the processes alone, and whether an answer that claims to be complete has it."""

import itertools
from collections import Counter, defaultdict

from retroscope.rql.check.query import check
from retroscope.rql.check.types import number_kind
from tests.support import naive
from tests.support.live import name_of


def judge(text, rows, processes, retirements, *, now):
    """`retirements` holds (time, node, the processes that had ended)."""
    query = check(text, naive.catalog_of([write for each in processes for write, _ in each.writes]), now=now)
    names = {variable.name for variable in query.variables}
    for variable, start, end in _hidden(processes):
        is_asked = variable in names and start <= (query.end or now) and end >= (query.start or 0)
        assert not is_asked, f"a complete answer is wrong, since two runs shared a name: {text}"
    writes = list(_with_unsets(processes, retirements, is_live=query.live))
    runs, forks = ([(p.node, p.first, p.last) for p in processes if bool(p.parent) == is_fork] for is_fork in (0, 1))
    expected = naive.evaluate(query, writes, runs, now, forks, number_kind=number_kind)["rows"]
    assert rows == Counter(map(name_of, expected)), f"a complete answer is wrong: {text}"


def _with_unsets(processes, retirements, *, is_live):
    for history in _by_slot(processes).values():
        events = [(write.time, write, ttl_ns, process) for write, ttl_ns, process in history]
        events = [event for event in events if not is_live or event[0] <= event[3].last]
        for time, node, ended in () if is_live else retirements:
            standing = [event for event in events if event[0] < time and event[1].node == node][-1:]
            for written, write, ttl_ns, process in standing:
                if process in ended and write.value is not None and not 0 < ttl_ns <= time - written:
                    events.append((time, write._replace(time=time, value=None, change=None), 0, process))
            events.sort(key=lambda event: event[0])
        for (time, write, ttl_ns, process), following in itertools.zip_longest(events, events[1:]):
            yield write
            is_due = ttl_ns and (following is None or time + ttl_ns < following[0] + bool(following[1].change))
            if is_due and not (is_live and time + ttl_ns > _end_of_life(process, processes)):
                yield write._replace(time=time + ttl_ns, value=None)


def _end_of_life(process, processes):
    last = process.last
    for other in sorted(processes, key=lambda other: other.first):
        if other.node == process.node and other.first <= last:
            last = max(last, other.last)
    return last


def _by_slot(processes):
    found = defaultdict(list)
    for process in processes:
        for write, ttl_ns in process.writes:
            found[write.node, write.variable, write.key].append((write, ttl_ns, process))
    return {slot: sorted(history, key=lambda entry: entry[0].time) for slot, history in found.items()}


def _hidden(processes):
    """Yield each variable and interval in which one live run's value lay under another's."""
    for (_, variable, _), history in _by_slot(processes).items():
        for at, ((old, _, one), (new, _, other)) in enumerate(itertools.pairwise(history)):
            is_inherited = other.parent and not one.parent and old.time < other.first
            if one is not other and new.time <= one.last and not is_inherited:
                again = next((write.time for write, _, process in history[at + 1 :] if process is one), one.last + 1)
                yield variable, new.time, again - 1
