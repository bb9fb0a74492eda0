"""How a command that runs for months asks its libraries to get their memory."""

from __future__ import annotations

import os


def prefer_steady_memory() -> None:
    """Let freed pages go back to the system. NumPy and Arrow read these settings once, when they are imported.

    By default both ask for huge pages, which Linux fills in again around whatever is still in use, and Arrow has an
    allocator of its own. The resident size then creeps up to that of the busiest moment.
    """
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
