"""What the language needs to know about a store."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from retroscope.rql.tree import Var


class Type(enum.Flag):
    """The types that a value may have. NULL is always possible, so it has no flag."""

    BOOL = enum.auto()
    INT = enum.auto()
    FLOAT = enum.auto()
    TEXT = enum.auto()
    OTHER = enum.auto()  # bytes, sets, lists and records


@dataclass(frozen=True, slots=True)
class VariableFacts:
    types: Type
    magnitude: float = 0  # no number written to the variable is further from zero
    keys: int = 0  # it has at least this many keys; 0 for an unkeyed variable
    is_all_keyed: bool = False  # it is known to have no write without a key
    writers: frozenset[str] = field(default=frozenset(), compare=False)  # the nodes that have written it
    is_from_before_horizon: bool = field(default=False, compare=False)  # retention has dropped some of its history


@dataclass(frozen=True, slots=True)
class Catalog:
    variables: Mapping[Var, VariableFacts]
    nodes: Mapping[str, frozenset[str]]  # for each log, the nodes that have opened it or written to it
    retired: frozenset[str] = frozenset()  # the nodes that have left NODES at some time
    bygone: frozenset[str] = frozenset()  # the nodes whose runs retention has all dropped
    departed: frozenset[str] = frozenset()  # those of which it has left only the name, which a query may still use
