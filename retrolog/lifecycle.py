"""What the nodes of a process do when it forks or ends."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from typing import Protocol
from weakref import WeakSet

from retrolog.signals import leave_signals_to_host

CLOSE_TIMEOUT_S = 5.0


class Member(Protocol):
    def after_fork(self) -> None: ...
    def say_goodbye(self, deadline_s: float) -> None: ...
    def flush(self, deadline_s: float) -> bool: ...


_members: WeakSet[Member] = WeakSet()
_watcher: dict[int, threading.Thread] = {}  # by process id


def enrol(member: Member) -> None:
    _members.add(member)


def watch_exit() -> None:
    """See to the goodbye in a `multiprocessing` child, which waits for its threads but skips the exit handlers."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        thread = threading.Thread(target=_close_after_all_threads, name="retrolog-exit", daemon=False)
        if _watcher.setdefault(os.getpid(), thread) is thread:
            thread.start()


def _close_after_all_threads() -> None:
    leave_signals_to_host()
    this = threading.current_thread()
    threading.main_thread().join()
    while others := [each for each in threading.enumerate() if each.is_alive() and not each.daemon and each != this]:
        others[0].join()
    _close_all()


def _close_all() -> None:
    deadline_s = time.monotonic() + CLOSE_TIMEOUT_S
    members = list(_members)
    for member in members:
        member.say_goodbye(deadline_s)
    for member in members:
        member.flush(deadline_s)


def _after_fork() -> None:
    for member in list(_members):
        member.after_fork()


# At import, so that exit handlers which the host registers later run first, and can still log.
atexit.register(_close_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
