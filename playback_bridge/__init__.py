"""Replay recorded jobs against optimizer builds. The public names are what a validator is given."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from playback_bridge.model import Job, Outcome

__all__ = ["Job", "Outcome"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, since every command imports this package on its way to `cli`.
    if name not in __all__:
        raise AttributeError(f"module 'playback_bridge' has no attribute {name!r}")
    return getattr(importlib.import_module("playback_bridge.model"), name)
