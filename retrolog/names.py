"""Default names: concurrent runs on a host get distinct ones, and a restart gets the one that was freed."""

from __future__ import annotations

import os
from collections.abc import Callable

from retrolog.locks import FileLock
from retrolog.transport import Destination

_MAX_NAMES = 10_000


def claim_name(host: str, destination_of: Callable[[str], Destination]) -> tuple[str, FileLock | None]:
    """Return the first free one of HOST, HOST_2, HOST_3 and so on, with its lock. If no lock can be had, HOST."""
    for number in range(1, _MAX_NAMES + 1):
        name = host if number == 1 else f"{host}_{number}"
        clock_file = destination_of(name).clock_file
        path = clock_file.parent.with_name("names") / clock_file.name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            return name, FileLock(path)
        except BlockingIOError:
            continue
        except OSError as error:
            if not (isinstance(error, PermissionError) and os.path.lexists(path)):  # else it is another user's name
                break
    return host, None
