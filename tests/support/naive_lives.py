"""When nodes are alive, and what their ends do under AT LIVE NODES."""

from tests.support.naive_operators import stored


class Lives:
    """`runs` and `forks` hold (node, first, last), with both ends included."""

    def __init__(self, runs, forks):
        self._runs = list(runs)
        self._all = [*runs, *forks]

    def is_alive(self, node, time):
        return any(name == node and first <= time <= last for name, first, last in self._all)

    def begun(self, node, time):
        return sum(name == node and first <= time for name, first, _ in self._runs)

    def ends(self):
        """Return each (time, node) that is a nanosecond after a run, unless an overlapping run goes on."""
        return sorted({(last + 1, node) for node, _, last in self._all if not self._goes_on(node, last)})

    def starts(self):
        """Return the (time, node) of each run, and of each fork that begins a life."""
        forks = {(first, node) for node, first, _ in self._all if not self._goes_on(node, first - 1)}
        return sorted(forks | {(first, node) for node, first, _ in self._runs})

    def with_unsets(self, writes):
        """Return the writes, and before those of its instant a write of NULL for each value that an end takes away."""
        for time, node in self.ends():
            latest = {(w.log, w.variable, w.key): w for w in writes if w.node == node and w.time < time}
            standing = [w for w in latest.values() if w.change or stored(w.value) is not None]
            unsets = [w._replace(time=time, value=None, change=None) for w in standing]
            writes = sorted([*unsets, *writes], key=lambda w: w.time)
        return writes

    def _goes_on(self, node, time):
        return any(name == node and first <= time < last for name, first, last in self._all)
