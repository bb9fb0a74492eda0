"""Small learned models of a query optimizer's row counts, whose health is logged through RetroLog."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from learner_bridge.advisor import Advisor
    from learner_bridge.errors import LearnerError

__all__ = ["Advisor", "LearnerError"]

# Loaded on first use, since every command imports this package on its way to `cli`.
_HOMES = {"Advisor": "learner_bridge.advisor", "LearnerError": "learner_bridge.errors"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'learner_bridge' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
