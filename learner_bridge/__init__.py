"""Small learned models of a query optimizer's row counts, whose health is logged through RetroLog."""

import importlib
from typing import TYPE_CHECKING, Any

from learner_bridge.errors import LearnerError

if TYPE_CHECKING:
    from learner_bridge.advisor import Advisor

__all__ = ["Advisor", "LearnerError"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, since every command imports this package on its way to `cli`.
    if name != "Advisor":
        raise AttributeError(f"module 'learner_bridge' has no attribute {name!r}")
    return importlib.import_module("learner_bridge.advisor").Advisor
