"""What the tests that start real servers have in common."""

import time
from pathlib import Path

from tools.ports import free_ports as free_ports

ROOT = Path(__file__).resolve().parents[2]


def wait_for(condition, what, timeout_s=60, pause_s=0.05):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {what}"
        time.sleep(pause_s)
    return value
