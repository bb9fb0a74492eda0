"""The lock by which a durable run proves its death."""

from __future__ import annotations

import os
import struct
from pathlib import Path

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def has_died(path: Path) -> bool:
    """Tell whether the run that made this lock file is dead, and had put all its steps into the spool."""
    try:
        import fcntl

        with path.open("rb") as file:
            # The id is written under the lock, so it is read first.
            is_of_this_boot = file.read(100) == _BOOT_ID.read_bytes()
            holder = fcntl.fcntl(file, fcntl.F_OFD_GETLK, struct.pack("h", fcntl.F_RDLCK) + bytes(62))
            is_free: bool = struct.unpack_from("h", holder)[0] == fcntl.F_UNLCK
            return is_of_this_boot and is_free and os.fstat(file.fileno()).st_nlink > 0
    except (OSError, ImportError, AttributeError):
        return False
