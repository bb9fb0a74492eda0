"""One run of a node: its recorder and framer, and the thread that moves its frames."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from msgspec.structs import replace

from retrolog import lifecycle
from retrolog.children import Children
from retrolog.clockfile import ClockFile
from retrolog.frame import FOREVER, Child
from retrolog.framer import Framer
from retrolog.locks import FileLock
from retrolog.losses import Losses
from retrolog.names import claim_name
from retrolog.recorder import Recorder
from retrolog.signals import is_from_handler, leave_signals_to_host
from retrolog.steps import GOODBYE, MARK, STEP_ITEMS, WRITE_BYTES, text_bytes
from retrolog.tokens import NOWHERE, make_token, new_run_id
from retrolog.trail import Trail, is_stranded
from retrolog.transport import Destination, Transport

HEARTBEAT_S = 0.25
ANNOUNCE_S = 0.5
MAX_LOG_NAMES_BYTES = 64 * 1024
_RETRY_S = 0.05
_POLL_S = 0.001
_FRAME_STEPS = 32_768
_WAKE_BYTES = _FRAME_STEPS * WRITE_BYTES


@dataclass(frozen=True)
class Settings:
    node: str
    numbered: bool  # no name was given, so `node` is the host's, from which each run makes its own
    destination_of: Callable[[str], Destination] | None  # given a node's name
    mark: str
    wall_ns: Callable[[], int]
    max_skew_ns: int
    buffer_bytes: int


@dataclass
class Stats:
    """What has gone wrong in this process's run."""

    dropped_events: int = 0  # writes and receipts that met a full buffer
    bad_values: int = 0
    bad_tokens: int = 0
    refused_clocks: int = 0
    last_error: str | None = None


class Pump:
    """Its locks are reentrant and it waits on no condition, so that a signal handler may call any method.

    Progress is counted in tickets, since stamps can go back. Each mark carries the next ticket, and the frame that
    holds a mark follows all the steps before it.
    """

    _lease_ns = 0

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._log_names_bytes = 0
        self._inherited: list[Transport | None] = []
        self._ancestor: Children | None = None  # where a fork leaves its note
        self._ancestors_logs: frozenset[str] = frozenset()  # all that the note casts doubt on
        self._begin_run(settings.node, 0, forked=False, recording=settings.destination_of is not None)
        lifecycle.enrol(self)

    def after_fork(self) -> None:
        """Become a new run, which starts with its first step. What waits in the buffer is the parent's to send."""
        self._inherited.append(self._transport)  # never finalized here, where its threads and locks are dead
        if self._clock_file:
            self._clock_file.close()
        if self._children:
            self._ancestor, self._ancestors_logs = self._children, self.framer.logs
        if self._ancestor:
            self._ancestor.forks += 1
        parent, recorder = self.framer, self.recorder
        self._begin_run(parent.node, recorder.last, forked=not self._settings.numbered, recording=recorder.recording)
        self.framer.logs = parent.logs

    def _begin_run(self, node: str, after: int, *, forked: bool, recording: bool) -> None:
        settings = self._settings
        self.stats = Stats()
        self.recorder = Recorder(
            self._first_wall_ns, max_skew_ns=settings.max_skew_ns, after=after, on_backlog=self._attend
        )
        self.recorder.recording = recording
        self._run_id = new_run_id(settings.mark if recording else NOWHERE)
        self.framer = Framer(
            node, self._run_id, buffer_bytes=settings.buffer_bytes, max_skew_ns=settings.max_skew_ns, forked=forked
        )
        self._name_lock: FileLock | None = None
        self._destination: Destination | None = None
        self._clock_file: ClockFile | None = None
        self._transport: Transport | None = None
        self._children: Children | None = None
        self._lock = threading.RLock()  # for taking a name, starting and opening a log
        self._framer_lock = threading.RLock()
        self._framing = False
        self._thread: threading.Thread | None = None
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._wake_bytes = self._backlog_limit_bytes = min(_WAKE_BYTES, settings.buffer_bytes // 4)
        self._tickets = itertools.count(1)
        # The tickets that the transport has taken, that it has confirmed, and that it is to confirm.
        self._sent = self._confirmed = self._wanted = 0
        self._stuck_at: int | None = None  # what had arrived when the transport last failed, or kept a caller waiting
        self._give_up_at_s = float("inf")

    @property
    def name(self) -> str:
        self._take_name()
        return self.framer.node

    def _first_wall_ns(self) -> int:
        """The recorder's clock until its first stamp, which must be above the floor that goes with the run's name."""
        self._take_name()
        self.recorder.wall_ns = self._settings.wall_ns
        return self._settings.wall_ns()

    def _take_name(self) -> None:
        settings, recorder, framer = self._settings, self.recorder, self.framer
        with self._lock:
            if self._destination or not (recorder.recording and settings.destination_of):
                return
            name, lock = settings.node, None
            if settings.numbered:
                name, lock = claim_name(name, settings.destination_of)
            destination = settings.destination_of(name)
            clock_file = ClockFile(destination.clock_file, self._is_stranded)
            trail, losses, now = clock_file.read(), Losses(), settings.wall_ns() // 1000 * 1000
            if now >= 0 and self._is_stranded(trail.last):
                losses.add(trail.misplaced(now))
                trail = Trail()
            trail, last = replace(trail, first=0), max(recorder.last, trail.last)
            if self._destination is None:  # no call follows, so a signal handler came before this or comes after
                self._destination, self._name_lock, self._clock_file = destination, lock, clock_file
                framer.node, framer.trail, framer.losses, recorder.last = name, trail, losses, last
            elif lock:
                lock.release()

    def _is_stranded(self, stamp: int) -> bool:
        settings = self._settings
        return is_stranded(stamp, wall=settings.wall_ns(), system=time.time_ns(), max_skew_ns=settings.max_skew_ns)

    def send(self) -> str:
        recorder = self.recorder
        if not recorder.recording:
            recorder.rewind(time.time_ns())  # there is no heartbeat to do it
        elif self._thread is None:  # a token must not name a run that is on no record
            return self._recorded_send()
        return make_token(recorder.tick(), self._run_id)

    def _recorded_send(self) -> str:
        return make_token(self.recorder.record(MARK, None, None, WRITE_BYTES) or self.recorder.tick(), self._run_id)

    def receive(self, sent: int, sender: str) -> None:
        if not self.recorder.receive(sent, sender):
            self.stats.refused_clocks += 1

    def open_log(self, name: str) -> None:
        """Raises ValueError if a frame would have no room for one more name."""
        with self._lock:
            if name in self.framer.logs:
                return
            size_bytes = text_bytes(name) + 3
            if self._log_names_bytes + size_bytes > MAX_LOG_NAMES_BYTES:
                raise ValueError(f"the names of a node's logs may take at most {MAX_LOG_NAMES_BYTES} bytes")
            self._log_names_bytes += size_bytes
            self.framer.logs |= {name}

    def announce(self) -> None:
        """Send a frame, and give it a moment to get where this process's death cannot lose it."""
        if not (ticket := self._mark()) or self._arrived >= ticket:
            return
        if not self._spooled:
            self._want(ticket)
        self._rouse()
        _wait_for(lambda: self._arrived >= ticket or self._stuck or not self._alive, time.monotonic() + ANNOUNCE_S)
        if self._arrived < ticket:
            self._note_stuck()

    def _note_stuck(self) -> None:
        """Let nobody wait for the transport until another frame has arrived."""
        self._stuck_at = arrived = self._arrived
        if not self._spooled:
            self._want(min(arrived + 1, FOREVER))  # or nothing would ask

    @property
    def started(self) -> bool:
        return self._thread is not None or self.recorder.backlog_bytes > 0 or self.framer.started > 0

    @property
    def _spooled(self) -> bool:
        return self._destination is not None and self._destination.spool is not None

    @property
    def _arrived(self) -> int:
        return self._sent if self._spooled else self._confirmed

    @property
    def _stuck(self) -> bool:
        return self._stuck_at == self._arrived

    @property
    def _alive(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def _mark(self) -> int:
        """Return the mark's ticket, or 0 if nothing is recorded."""
        ticket = next(self._tickets)
        return self.recorder.record(MARK, None, ticket, WRITE_BYTES) and ticket

    def _want(self, ticket: int) -> None:
        self._wanted = ticket if ticket > self._wanted else self._wanted

    def _rouse(self) -> None:
        if self._wake.empty():
            self._wake.put(None)

    def flush(self, deadline_s: float) -> bool:
        """Tell whether all the steps so far were delivered by that time of the monotonic clock."""
        ticket = (self.started and self._mark()) or self._wanted
        self._want(ticket)
        self._hasten()
        _wait_for(lambda: self._confirmed >= ticket or not self._alive, deadline_s)
        return self._confirmed >= ticket

    def _hasten(self) -> None:
        self._rouse()

    def say_goodbye(self, deadline_s: float) -> None:
        """Record nothing more, and let the thread go on delivering until the deadline."""
        if not self.started:
            self._run_id = NOWHERE + self._run_id[len(NOWHERE) :]  # its tokens must not make a store wait for it
        elif self.recorder.recording:
            self._start()
            self._stop_listening()
            self.recorder.rewind(time.time_ns())
            self.recorder.record(GOODBYE, None, None, WRITE_BYTES)
            self._wanted, self._give_up_at_s = FOREVER, deadline_s
        self.recorder.recording = False
        self._rouse()

    def close(self, deadline_s: float) -> bool:
        self.say_goodbye(deadline_s)
        delivered = self.flush(deadline_s)
        if self._name_lock:
            self._name_lock.release()
        return delivered

    def _stop_listening(self) -> None:
        if self._children:
            self._children.stop()

    def _hear_children(self) -> None:
        """Call with the framer's lock. While no frame can be made, notes stay in their slots, which bounds them."""
        if self._children and (self._children.stopped or not self.framer.children):
            notes = self._children.collect()
            self.framer.children += notes

    def _attend(self) -> None:
        """Runs on the caller's thread, after a run's first step and whenever many steps wait."""
        if self._thread is None:
            self._start()
        self._rouse()
        # The thread is starved, or stuck in its transport. Framing is bounded work, and keeps memory bounded too.
        if self.recorder.backlog_bytes > 4 * self._wake_bytes:
            self._frame_oldest()

    def _start(self) -> None:
        thread = threading.Thread(target=self._run, name="retrolog", daemon=True)
        with self._lock:
            unheard = self._ancestor is not None and not self._get_on_record(self._ancestor)
            self._ancestor = None
            with suppress(OSError):  # for want of memory
                self._children = self._children or Children()
            if self._thread is None:
                self._thread, self.recorder.backlog_limit_bytes = thread, self._backlog_limit_bytes
                try:
                    thread.start()
                    lifecycle.watch_exit()
                except RuntimeError as error:
                    # The process has no thread to spare. The next full backlog, or `close`, tries again.
                    self._thread = thread if thread.ident else None
                    self.stats.last_error = f"cannot start a thread: {error}"
        if unheard:
            self.announce()

    def _get_on_record(self, ancestor: Children) -> bool:
        """Tell whether a forked run will be known of even if it ends right now."""
        first = self.recorder.steps[:1]
        started = self.framer.started or (first[0] if first else 0)
        return started > 0 and ancestor.leave(Child(self._run_id, started)) and self.framer.logs == self._ancestors_logs

    def _frame_oldest(self) -> bool:
        """Frame some waiting steps, and tell whether more may be waiting."""
        with self._framer_lock:
            if self._framing:
                return False
            try:
                self._framing = True
                steps = self.recorder.take(_FRAME_STEPS)
                self._hear_children()  # only now, since those steps may end in the goodbye
                self.framer.take(steps)
                self.framer.restate()
            except BaseException:
                self.framer.give_up()
                raise
            finally:
                self._framing = False
        return len(steps) == _FRAME_STEPS * STEP_ITEMS

    def _run(self) -> None:
        leave_signals_to_host()
        beat_at_s = time.monotonic() + HEARTBEAT_S
        while not self._done():
            if time.monotonic() >= beat_at_s:
                beat_at_s = time.monotonic() + HEARTBEAT_S
                if not self.framer.outbox:  # behind frames that are stuck, a heartbeat says nothing
                    with self._contained():
                        self.recorder.rewind(time.time_ns())
                        self._mark()
            busy = self._move_frames()
            self._confirm()
            unfinished = self.framer.outbox or self.framer.overflowing or self._wanted > self._confirmed
            if not busy and not self._done():
                with suppress(Empty):
                    self._wake.get(timeout=_RETRY_S if unfinished else max(beat_at_s - time.monotonic(), 0))
        self._stop_listening()
        with self._framer_lock:
            for each in self._transport, self._clock_file:
                with self._contained():
                    if each:
                        each.close()

    def _done(self) -> bool:
        return self._confirmed == FOREVER or time.monotonic() >= self._give_up_at_s

    def _move_frames(self) -> bool:
        """Frame and deliver, and tell whether more steps may be waiting."""
        busy = delivered = False
        with self._contained():
            busy = self._frame_oldest()
        with self._contained():
            delivered = self._deliver()
        if not delivered:
            self._note_stuck()
        with self._contained():
            if self._clock_file:
                self._clock_file.close()  # so that one that was deleted is made anew
        return busy

    def _deliver(self) -> bool:
        """Tell whether the transport took the frames that waited. In a durable run, a signal handler may reenter."""
        assert self._destination and self._clock_file
        transport = self._transport = self._transport or self._destination.open(self._run_id)
        framer, outbox = self.framer, self.framer.outbox
        if count := len(outbox):
            try:
                self._clock_file.save(framer.trail, 0 if framer.closed else self._lease_ns)
            except OSError as error:
                self._report_or_raise(error)
        for _ in range(count):
            if outbox:
                frame = outbox[0]
                if not transport.send(frame.data):
                    return False
                self._sent = frame.ticket if frame.ticket > self._sent else self._sent
                framer.sent(frame)
        return True

    def _confirm(self) -> None:
        sent = self._sent
        if self._transport and self._wanted > self._confirmed and sent > self._confirmed:
            with self._contained():
                if self._transport.confirm(_RETRY_S):
                    self._confirmed = sent if sent > self._confirmed else self._confirmed

    @contextmanager
    def _contained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if is_from_handler(error):
                raise
            self._report(error)

    def _report_or_raise(self, error: Exception) -> None:
        """On the host's thread, an error may come from its own signal handler, as a TimeoutError does."""
        if isinstance(error, OSError) and error.errno is None:
            raise error
        self._report(error)

    def _report(self, error: Exception) -> None:
        self.stats.last_error = f"{type(error).__name__}: {error}"


def _wait_for(done: Callable[[], bool], deadline_s: float) -> None:
    while not done() and time.monotonic() < deadline_s:
        time.sleep(_POLL_S)
