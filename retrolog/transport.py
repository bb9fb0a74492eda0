"""The seam between the client and whatever carries its frames."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol


class Transport(Protocol):
    """Carries the frames of one run. Unless the run is durable, only its background thread calls it.

    An exception counts as a refusal, and is shown in `Node.stats`.
    """

    def send(self, frame: bytes) -> bool:
        """Take the next frame, or refuse it: it then waits in the bounded buffer and is soon offered again.

        A transport must go on trying to deliver what it took, and must refuse rather than hold frames without limit.
        Delivering a frame twice is harmless. While the run lives, a call comes at least four times a second.
        """

    def confirm(self, timeout_s: float) -> bool:
        """Tell whether every frame taken so far is durably delivered, waiting about that long at most."""

    def close(self) -> None:
        """Let go of everything, without waiting for delivery. No call follows."""


class Destination(NamedTuple):
    """Where one node's frames go."""

    # Given a run's id. Called on that run's background thread, again if it raises, and anew in a forked child.
    open: Callable[[str], Transport]
    # Holds the node's latest watermark, for its next run to start above.
    clock_file: Path
    # The folder, if frames go to one. A frame that it has taken outlives the process, without being confirmed.
    spool: Path | None = None
