"""Calling closures at chosen cuts, with the state brought up to date for each."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from retroscope.rql.catalog import Type
from retroscope.workers.batch import Array
from retroscope.workers.feeder import Feeder
from retroscope.workers.frame import Frame
from retroscope.workers.general.compiler import Compiler
from retroscope.workers.general.replay import Due, Replay
from retroscope.workers.general.scene import Holder, World
from retroscope.workers.kernels.vectors import Vector, decode, to_values

T = TypeVar("T")

_Write = tuple[int, int, str, Holder, Any, int]  # group, variable, node, holder, value, time


class Evaluator:
    def __init__(self, compiler: Compiler, feeder: Feeder, *, keeps_times: bool = False) -> None:
        """The compiler must have compiled all that it is going to."""
        self._compiler = compiler
        self._feeder = feeder
        self._keeps_times = keeps_times
        self._replay = Replay(feeder.types, compiler.reads) if compiler.reads else None
        self._by_pair = list(map(compiler.plan.typer.by_pair, compiler.plan.query.variables))
        self._worlds: dict[int, World] = {}

    def run(self, frame: Frame, columns: Sequence[Vector], cuts: Array, evaluate: Callable[[], T]) -> Iterator[T]:
        """Yield a result for each of the cuts. Every frame must pass through here, in order and to its end."""
        compiler, scene, worlds, steps = self._compiler, self._compiler.scene, self._worlds, self._compiler.steps
        visited = np.arange(len(frame.times)) if steps else cuts
        wanted = np.isin(visited, cuts).tolist() if steps else itertools.repeat(True)
        counts, writes = self._writes(frame, visited)
        texts = self._feeder.texts.texts
        inputs = [to_values(columns[number].take(visited), kind, texts) for number, kind in compiler.inputs]
        rows = zip(*inputs, strict=True) if inputs else itertools.repeat(())
        places = frame.groups[visited].tolist(), frame.times[visited].tolist()
        apply, pause, entered = self._apply, compiler.pause, -1
        for group, scene.time, scene.inputs, count, is_wanted in zip(*places, rows, counts, wanted, strict=False):
            apply(itertools.islice(writes, count))
            if group != entered:
                scene.enter(worlds.get(group) or self._new_world(group))
                entered = group
            pause()
            for step in steps:
                step()
            if is_wanted:
                yield evaluate()
        apply(writes)

    def _apply(self, writes: Iterator[_Write]) -> None:
        for group, variable, node, holder, value, time in writes:
            world = self._worlds.get(group) or self._new_world(group)
            world.nodes[node] = None
            if value is None:
                world.values[variable].pop(holder, None)
            else:
                world.values[variable][holder] = value
            for dirty, by_pair in world.watchers[variable]:
                dirty.add(holder if by_pair else node)
            if self._keeps_times:
                world.written[variable, holder] = time

    def _new_world(self, group: int) -> World:
        world = self._worlds[group] = World(self._feeder.keys.texts[group], self._compiler.scene)
        return world

    def _writes(self, frame: Frame, cuts: Array) -> tuple[Iterator[int], Iterator[_Write]]:
        """Return how many writes to apply before each cut, and the writes."""
        if self._replay is None:
            return itertools.repeat(0), iter(())
        due = self._replay.due(frame, cuts)
        variables = due.variable.tolist()
        nodes = list(map(self._compiler.plan.nodes.__getitem__, due.node.tolist()))
        holders: Sequence[Holder] = nodes
        if any(self._by_pair):
            pairs = zip(nodes, map(self._feeder.keys.texts.__getitem__, due.key.tolist()), strict=True)
            holders = [pair if self._by_pair[at] else pair[0] for at, pair in zip(variables, pairs, strict=True)]
        columns = due.group.tolist(), variables, nodes, holders, self._values(frame, due), due.written.tolist()
        return iter(np.diff(due.counts, prepend=0).tolist()), zip(*columns, strict=True)

    def _values(self, frame: Frame, due: Due) -> list[Any]:
        values = np.empty(len(due.code), object)
        for variable in np.unique(due.variable).tolist():
            rows, kind = np.flatnonzero(due.variable == variable), self._feeder.types[variable]
            if kind == Type.OTHER:
                assert frame.batch.objects is not None
                values[rows] = frame.batch.objects[due.code[rows]]
            else:
                found = to_values(decode(due.code[rows], kind), kind, self._feeder.texts.texts)
                values[rows] = np.fromiter(found, object, len(rows))
        listed: list[Any] = values.tolist()
        return listed
