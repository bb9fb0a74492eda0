"""The names that quantifiers, generators and AS bring into an expression."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from retroscope.rql.syntax.parser import Syntax


class Alias(NamedTuple):
    position: int  # of its item
    syntax: Syntax


class Binding(NamedTuple):
    source: Syntax
    scope: Scope  # the one in which `source` was written
    over_nodes: bool


@dataclass(frozen=True, slots=True)
class Scope:
    """A place in a query.

    A name in the tree differs from the written one where an `Each` around it already has that name. That `Each` need
    not be in sight: an alias is written out under the quantifiers that surround its use.
    """

    items_before: int  # the aliases of these items may be used
    tree_names: Mapping[str, str] = field(default_factory=dict)  # by written name
    taken: frozenset[str] = frozenset()  # the tree names of every `Each` around
    bindings: Mapping[str, Binding] = field(default_factory=dict)  # by tree name
    present_only: frozenset[str] = frozenset()  # tree names that mean nothing at the past cuts being looked at

    def reserve(self, written: Sequence[str]) -> tuple[list[str], Scope]:
        """Choose a tree name for each written one, and return a scope in which nothing else will take them."""
        chosen: list[str] = []
        for name in written:
            candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
            chosen.append(next(each for each in candidates if each not in self.taken and each not in chosen))
        return chosen, replace(self, taken=self.taken.union(chosen))

    def bind(self, written: Sequence[str], chosen: Sequence[str], binding: Binding) -> Scope:
        return replace(
            self,
            tree_names={**self.tree_names, **dict(zip(written, chosen, strict=True))},
            bindings={**self.bindings, **dict.fromkeys(chosen, binding)},
        )

    def looking_back(self) -> Scope:
        """Return the scope inside a temporal operator. Only a node is the same thing from one cut to the next."""
        return replace(self, present_only=frozenset(n for n, bound in self.bindings.items() if not bound.over_nodes))
