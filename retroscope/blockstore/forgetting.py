"""What retention drops from a ledger: all that no longer bears on any time from the horizon on."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from retrolog.spool import ABANDONED_AFTER_S
from retroscope.blockstore.coverage import state_of
from retroscope.blockstore.ledger import Gap, Ledger, Retirement, Run, coalesce
from retroscope.blockstore.lives import RETIRED, edges_of, retired_nodes, with_retirements
from retroscope.blockstore.manifest import written_at
from retroscope.blockstore.vouching import Doubt, doubts
from retroscope.blockstore.writes import FOREVER

# Of a node's runs that went silent before the horizon. One that is kept ends its own doubt if it is heard again.
SILENT_RUNS_KEPT = 16


class Forgetting:
    """Doubt that may still stand at the horizon is kept, though many gaps that are alike become one."""

    def __init__(self, ledger: Ledger, horizon: int, *, now: int) -> None:
        self._ledger, self.horizon, self._now = ledger, horizon, now
        self._standing = [
            doubt
            for doubt in doubts(ledger, now=now)
            if doubt.gap.cause != "edges" and (doubt.lingers_until if doubt.gap.lingers else doubt.gap.end) >= horizon
        ]

    @cached_property
    def possibly_alive(self) -> set[str]:
        """The runs that may be alive at the horizon, or after it."""
        return {
            name
            for name, run in self._ledger.runs.items()
            if run.last_seen >= self.horizon or not (run.has_ended or name in self._folded_runs)
        }

    @cached_property
    def departed(self) -> set[str]:
        """The nodes that were retired before the horizon, and have not run since."""
        return {node for node, at in retired_nodes(self._ledger, now=self._now).items() if at < self.horizon}

    def ledger(self, writers: Container[str], nodes: Container[str]) -> Ledger:
        """`writers` are the runs that kept writes name, and `nodes` those that still have a write in the store."""
        ledger, horizon = self._ledger, self.horizon
        old = [doubt for doubt in self._standing if self._is_folded(doubt)]
        apart = [doubt for doubt in self._standing if not self._is_folded(doubt)]
        folded = [_latest_of(alike) for alike in _by_scope(old)]
        runs = self._runs(apart + folded, writers)
        scopes = {replace(doubt.gap, end=0, is_retired=False) for doubt in apart}
        gaps = [gap for gap in ledger.gaps if replace(gap, end=0) in scopes or horizon <= gap.end < FOREVER]
        unheard = {doubt.gap.source for doubt in apart if doubt.gap.cause == "unheard"}
        kept = replace(
            ledger,
            runs=runs,
            gaps=coalesce([*gaps, *(doubt.gap for doubt in folded)]),
            horizon=horizon,
            sent={name: stamps for name, stamps in ledger.sent.items() if name in runs or stamps[1] >= horizon},
            expected={name: gap for name, gap in ledger.expected.items() if name in unheard},
        )
        gone = {node for node in self.departed if node not in nodes} - {run.node for run in runs.values()}
        counts, dropped = Counter(ledger.forgotten_runs), ledger.runs.keys() - runs.keys()
        for name in dropped - ledger.counted:
            counts[ledger.runs[name].node] += not ledger.runs[name].forked
        counted = frozenset(dropped | (ledger.counted & runs.keys()))
        retirements = tuple(self._retirements(kept, gone))
        return replace(kept, forgotten_runs=dict(counts), counted=counted, retirements=retirements)

    def _is_current(self, name: str, run: Run) -> bool:
        return (
            max(run.spans[-1].until, self._ledger.sent.get(name, (0, 0))[1]) >= self.horizon
            or state_of(self._ledger, run, now=self._now) == "live"
            # The last segment of a silent run stays in the spool for a while, and would be stored again.
            or (not (run.has_ended or run.feed) and self._now - run.heard_at <= 2 * ABANDONED_AFTER_S * 10**9)
        )

    def _only_lingers(self, doubt: Doubt) -> bool:
        return doubt.gap.lingers and doubt.lost_until < self.horizon and not doubt.gap.is_retired

    @cached_property
    def _folded_runs(self) -> set[str]:
        runs = self._ledger.runs
        silences = (
            doubt
            for doubt in filter(self._only_lingers, self._standing)
            if doubt.gap.cause == "silent" and doubt.run_id and not self._is_current(doubt.run_id, runs[doubt.run_id])
        )
        by_age = (sorted(alike, key=lambda doubt: doubt.lost_until) for alike in _by_scope(silences))
        return {doubt.run_id for alike in by_age for doubt in alike[:-SILENT_RUNS_KEPT] if doubt.run_id}

    def _is_folded(self, doubt: Doubt) -> bool:
        if doubt.run_id is None:
            return self._only_lingers(doubt)
        return doubt.gap.cause == "silent" and doubt.run_id in self._folded_runs

    def _runs(self, standing: list[Doubt], writers: Container[str]) -> dict[str, Run]:
        in_doubt = {doubt.run_id for doubt in standing}
        restarts = {(doubt.gap.node, doubt.restarted_at) for doubt in standing}  # each ends a part of some doubt
        runs, floors = {}, dict[str, int]()
        for name, run in sorted(self._ledger.runs.items(), key=lambda entry: entry[1].last_seen, reverse=True):
            floor = floors.get(run.node, self.horizon)
            # What a run wrote counts as alive for as long as a run that overlaps it is.
            if self._is_current(name, run) or run.started < floor <= run.last_seen:
                runs[name], floors[run.node] = run, min(floor, run.started)
            elif (
                name in in_doubt
                or (run.node, run.started) in restarts
                or (name in writers and run.last_seen >= floor)  # it may have hidden a value of a run that is kept
            ):
                runs[name] = run
        return runs

    def _retirements(self, kept: Ledger, gone: Container[str]) -> Iterator[Retirement]:
        """Keep those that end something that is kept, and those that hold a node out of NODES at the horizon."""
        ledger, oldest = self._ledger, defaultdict[str | None, int](lambda: FOREVER)
        starts = [(gap.node or gap.source, gap.start) for gap in kept.gaps]
        starts += [(name, gap.start) for gap in kept.expected.values() for name in (gap.node, gap.source)]
        for name, start in [*starts, *((run.node, run.started) for run in kept.runs.values())]:
            oldest[name] = min(oldest[name], start)
        names = {each.name for each in ledger.retirements}
        edges = with_retirements(edges_of(ledger, names, now=self._now), ledger, names)
        latest = {edge.node: edge for edge in edges if edge.time < self.horizon and edge.node not in gone}
        in_force = {(edge.node, edge.time) for edge in latest.values() if edge.state & RETIRED}
        for each in ledger.retirements:
            is_of_file = written_at(each.name.removeprefix("blocks/")) is not None
            if each.at >= min(self.horizon, oldest[each.name]) or (each.name, each.at) in in_force or is_of_file:
                yield each


def _by_scope(found: Iterable[Doubt]) -> Iterable[list[Doubt]]:
    alike = defaultdict[Gap, list[Doubt]](list)
    for doubt in found:
        alike[replace(doubt.gap, start=0, end=0)].append(doubt)
    return alike.values()


def _latest_of(alike: list[Doubt]) -> Doubt:
    """Return a doubt that stands for as long as any of these does. Its gap can be declared in their place."""
    latest, lost_until = max(alike, key=lambda doubt: doubt.gap.start), max(doubt.lost_until for doubt in alike)
    gap = replace(latest.gap, start=min(latest.gap.start, lost_until), end=lost_until)
    return Doubt(gap, lost_until, restarted_at=latest.restarted_at)
