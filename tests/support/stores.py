"""Small stores under a clock that the test sets."""

from retroscope.blockstore.reader import Reader
from retroscope.blockstore.states import state_before
from retroscope.blockstore.store import Store
from retroscope.blockstore.values import labels_of, values_of
from retroscope.blockstore.writes import Series, times_of

X = Series("log", "x")


class Clock:
    """Ticks at each reading, so that files sort in the order in which they were written."""

    def __init__(self):
        self.now = 1_767_225_600 * 10**9

    def __call__(self):
        self.now += 1
        return self.now


def small_store(folder, block_rows=8, clock=None):
    return Store.open(folder, create=True, block_rows=block_rows, clock=clock or Clock())


def write(time, value, node="a", key=None, variable="x"):
    """Return a write as `commit_writes` takes it and `stored_writes` gives it."""
    return (time, node, "log", variable, key, value)


def counting(times):
    return [write(time, time) for time in times]


def reader_of(store):
    return Reader(store, store.snapshot())


def rows_of(table):
    """Return (time, node, key, value) for each write, in the table's order."""
    columns = times_of(table).tolist(), labels_of(table, "node"), labels_of(table, "key"), values_of(table)
    return list(zip(*columns, strict=True))


def scanned(reader, *interval):
    return [row for tables in reader.scan([X], *interval) for row in rows_of(tables[X])]


def standing(reader, time, borders=()):
    """Return the values of x just before a time, by (node, key)."""
    state = state_before(reader, X, time, borders)
    return {} if state is None else {(node, key): value for _, node, key, value in rows_of(state)}


def files_of(store, folder):
    return sorted(store.files.names(folder))


def flip_byte(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)
