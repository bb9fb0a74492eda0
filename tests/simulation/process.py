"""One run of a simulated service, on the client's real recorder and framer."""

from msgspec.structs import replace

from retrolog.frame import Child
from retrolog.framer import Framer
from retrolog.recorder import Recorder
from retrolog.steps import ATOMIC, GOODBYE, MARK, Op, Variable, kind_and_value
from retrolog.trail import Trail, is_stranded
from retroscope.blockstore.ledger import MOST_AHEAD_NS
from tests.support import naive

MS = 10**6
JUMP_NS = 3600_000 * MS
TTL_NS = 900 * MS


class Process:
    """`first` and `last` are the true ends of its life, and `writes` holds (write, time to live) at their true times.

    A stamp's true time is the stamp itself, unless the clock had jumped.
    """

    def __init__(self, world, node, *, before=None, parent=None):
        rng = world.rng
        self.world, self.node, self.parent, self.id = world, node, parent, f"abc{rng.randbytes(7).hex()[1:]}"
        self.skew_ns = parent.skew_ns if parent else rng.choice([0, 0, 40, -40, 900, -900]) * MS
        self.jump_ns = JUMP_NS * (parent is None and rng.random() < world.jumps * 3)
        self.framer = Framer(node, self.id, buffer_bytes=world.buffer_bytes, forked=bool(parent))
        self.framer.logs = frozenset(["app"])
        trail = before.framer.trail if before else Trail()
        if is_stranded(trail.last, wall=self._wall(), system=0, max_skew_ns=MOST_AHEAD_NS):
            self.framer.losses.add(trail.misplaced(self._wall() - 1000))
            trail = Trail()
        self.framer.trail = replace(trail, first=0)
        after = parent.recorder.last if parent else trail.last
        self.recorder = Recorder(self._wall, max_skew_ns=MOST_AHEAD_NS, after=after)
        self.is_up, self.writes, self.cut_off_until, self._has_sent = True, [], 0, False
        self.is_restart = bool(before)
        self.is_mute = bool(before or parent) and rng.random() < world.mutes  # as on a disk that is already full
        self.behind = []  # (stamp, true time) of its steps after its clock was set back too far
        self.first, self.last = None, parent.last if parent else 0
        if parent:
            self.beat()
            parent.framer.children += (Child(self.id, self.framer.started),)
        elif before is None or rng.random() < 0.6:
            # A restart is taken to vouch for what a node never had, so a node writes all that it has at first.
            for name, value in ("x", 0), ("s", {0}):
                self.write(name, None, value)
        self.beat()
        if before and before.is_ahead:
            before.last = min(before.last, self.first - 1)
        self.send(is_first=before is None and parent is None)

    @property
    def is_ahead(self):
        return bool(self.jump_ns) or self.recorder.last > self.world.now + MOST_AHEAD_NS

    def write(self, name, key, value, change=None, ttl_ns=0):
        kind, packed = kind_and_value(value, member=bool(change))
        time = self._step(ATOMIC, [(Op(Variable("app", name), kind, change, ttl_ns), key, packed)])
        self.writes.append((naive.Write(time, self.node, "app", name, key, value, change), ttl_ns))
        if self.world.is_durable or self.is_ahead:
            self.framer.take(self.recorder.take(10**6))
            self.send()

    def receive(self, peer):
        self.recorder.receive(peer.recorder.tick(), peer.id)
        if self.world.is_durable:  # which puts both the send and the receipt into the spool
            for process in peer, self:
                process.beat()
                process.send()

    def beat(self, op=MARK):
        self.recorder.rewind()
        self._step(op, None)
        self.framer.take(self.recorder.take(10**6))

    def send(self, *, is_first=False):
        if self.world.now >= self.cut_off_until or self.is_ahead:
            if not self._has_sent:
                self._has_sent = True
                self.world.source.open(self)
            while self.framer.outbox:
                self.world.carry(self, self.framer.outbox[0].data, is_sure=is_first)
                self.framer.sent()
                self.framer.restate()

    def close(self):
        self.is_up, self.cut_off_until = False, 0
        self.beat(GOODBYE)
        self.send()

    def kill(self):
        self.is_up = False
        self.world.source.bury(self)

    def _wall(self):
        return self.world.now + self.skew_ns + self.jump_ns

    def _step(self, op, value):
        stamp = self.recorder.record(op, None, value, 0)
        self.last = max(self.world.now if self.is_ahead else stamp, self.last + 1)
        self.first = self.first or self.last
        if stamp < self.last:
            self.behind.append((stamp, self.last))
        return self.last
