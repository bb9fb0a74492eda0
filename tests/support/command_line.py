"""Running `retroscope`: in this process for speed, or as a process of its own on a pseudo-terminal."""

import contextlib
import io
import os
import pty
import re
import subprocess
import sys
import termios
from typing import NamedTuple

from retroscope.cli.app import main

COMMAND = [sys.executable, "-m", "retroscope"]


class Ran(NamedTuple):
    status: int
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode()


def run(*arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", newline="", write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return Ran(status, out.buffer.getvalue(), err.buffer.getvalue().decode())


def run_on_terminal(*arguments, columns, cwd=None):
    """Return the exit status, and all that the terminal was sent."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, columns))
    ignored = ("COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR")
    environment = {name: value for name, value in os.environ.items() if name not in ignored} | {"TERM": "xterm"}
    command = [*COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment, cwd=cwd) as process:
        os.close(theirs)
        sent = b""
        with contextlib.suppress(OSError):  # how Linux reports that the other end has closed
            while data := os.read(ours, 1 << 16):
                sent += data
    os.close(ours)
    return process.returncode, sent.decode().replace("\r\n", "\n")


def without_styles(text):
    return re.sub(r"\x1b\[[0-9;]*m", "", text)
