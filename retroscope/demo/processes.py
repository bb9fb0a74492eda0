"""Starts and stops the demo's nodes, each a process with a wall clock of its own."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import IO, NamedTuple

_STOP_S = 15


class DemoError(Exception):
    """A part of the demo did not run as it should."""


class Process(NamedTuple):
    greeting: bytes  # the line that it printed once it was ready
    stdin: IO[bytes]
    stdout: IO[bytes]


@contextlib.contextmanager
def node_process(program: ModuleType, url: str, name: str, skew_ms: int, *options: str) -> Iterator[Process]:
    """Run a program that logs to `url` until its standard input ends."""
    title = f"the demo's {program.__name__.rpartition('.')[2]} {name}"
    # In a session of its own it misses Ctrl-C, and is stopped in good order from here.
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", program.__name__, name, f"--skew-ms={skew_ms}", *options],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"RETROLOG_URL": url},
        start_new_session=True,
    )
    assert process.stdin is not None and process.stdout is not None
    try:
        if not (greeting := process.stdout.readline()):
            raise DemoError(f"{title} did not start")
        yield Process(greeting, process.stdin, process.stdout)
    finally:
        try:
            process.communicate(timeout=_STOP_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()
    if process.returncode:
        raise DemoError(f"{title} failed")
