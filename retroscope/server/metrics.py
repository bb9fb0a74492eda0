"""What `/metrics` shows. No label holds a key, a node or anything else that clients choose, so they are few."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from retroscope.blockstore import coverage, vouching
from retroscope.blockstore.files import StoreError
from retroscope.blockstore.ledger import Cause
from retroscope.blockstore.lives import retired_nodes
from retroscope.blockstore.store import Store
from retroscope.monitors.monitor import Status
from retroscope.rql.times import parse_time

if TYPE_CHECKING:
    from retroscope.ingest.kafka.agents import Counters

_MONITOR_GAUGES = {
    "violated": ("violated", "1 while an episode is open"),
    "violated_keys": ("violated_keys", "Open episodes: under PER KEY, one for each key in violation"),
    "violated_peak": ("violated_recently", "1 if an episode was open at any moment of the last minute"),
    "complete": ("complete", "1 if no input is missing, so that 0 violations can be trusted"),
}
_INGEST_COUNTERS = {
    "events": "Writes and receipts stored",
    "frames": "Frames stored",
    "late_events": "Events that arrived behind the watermark",
    "poison": "Records set aside because they are not frames",
    "store_failures": "Failed attempts to use the store",
}


class _Source(Collector):
    def __init__(self, metrics: Callable[[], Iterable[Metric]]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics()


def registry_of(*sources: Callable[[], Iterable[Metric]]) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    for source in sources:
        registry.register(_Source(source))
    return registry


def monitor_metrics(has_run: bool, statuses: list[Status]) -> Iterator[Metric]:
    def family(kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, field: str, meaning: str) -> Metric:
        metric = kind(f"retroscope_monitor_{name}", meaning, labels=["monitor"])
        for status in statuses:
            metric.add_metric([status.name], float(getattr(status, field)))
        return metric

    yield from (family(GaugeMetricFamily, name, *rest) for name, rest in _MONITOR_GAUGES.items())
    if has_run:  # until then the totals may be below the last that were scraped, which Prometheus takes for a reset
        yield family(CounterMetricFamily, "episodes", "episodes", "Episodes that have opened")
        yield family(CounterMetricFamily, "violated_seconds", "violated_seconds", "The durations of all episodes")
    values = GaugeMetricFamily("retroscope_monitor_value", "An item at the latest cut", labels=["monitor", "item"])
    peaks = GaugeMetricFamily(
        "retroscope_monitor_value_peak", "An item's greatest value in the last minute", labels=["monitor", "item"]
    )
    for status in statuses:
        for metric, readings in ((values, status.values), (peaks, status.peaks)):
            for item, reading in readings.items():
                metric.add_metric([status.name, item], reading)
    starts = GaugeMetricFamily(
        "retroscope_monitor_latest_start_seconds", "When the episode that was counted last began", labels=["monitor"]
    )
    for status in statuses:
        if status.latest_start is not None:
            starts.add_metric([status.name], parse_time(status.latest_start) / 10**9)
    yield from (values, peaks, starts)


def reload_metrics(is_refused: bool) -> Iterator[Metric]:
    meaning = "1 if the last reload was refused, so that the monitors are not those in the files"
    yield GaugeMetricFamily("retroscope_monitors_reload_refused", meaning, is_refused)


def store_metrics(store: Store) -> Iterator[Metric]:
    def gauge(name: str, meaning: str, value: float) -> Metric:
        return GaugeMetricFamily(f"retroscope_{name}", meaning, value)

    def counted(name: str, meaning: str, label: str, kinds: Iterable[str], found: Iterable[str]) -> Metric:
        metric, counts = GaugeMetricFamily(f"retroscope_{name}", meaning, labels=[label]), Counter(found)
        for kind in kinds:
            metric.add_metric([kind], counts[kind])
        return metric

    try:
        snapshot = store.snapshot()
    except StoreError:
        yield gauge("store_readable", "1 if the store can be read", 0)
        return
    ledger, now = snapshot.ledger, store.clock()
    yield gauge("store_readable", "1 if the store can be read", 1)
    yield gauge("store_events", "Writes and receipts in the store", sum(block.rows for block in snapshot.blocks))
    yield gauge("store_bytes", "The size of the store's blocks", sum(block.size for block in snapshot.blocks))
    if (settled := coverage.settled(ledger, (block.last for block in snapshot.blocks), now=now)) is not None:
        yield gauge("watermark_age_seconds", "How far live queries are behind the present", (now - settled) / 1e9)
    runs = sorted(ledger.runs.values(), key=lambda run: (not run.forked, run.started))
    retired = retired_nodes(ledger, now=now)
    states = {run.node: coverage.state_of(ledger, run, now=now) for run in runs if run.node not in retired}
    yield counted(
        "nodes", "Nodes, by the state of their latest run", "state", get_args(coverage.State), states.values()
    )
    causes = (gap.cause for gap in vouching.gaps(ledger, now=now))
    yield counted("gaps", "Intervals in which events may be missing", "cause", get_args(Cause), causes)
    yield gauge("late_events", "Events that arrived behind the watermark", sum(run.late_events for run in runs))
    offsets = [run.spans[-1].until - run.heard_at for run in runs if coverage.state_of(ledger, run, now=now) == "live"]
    spread_ns = max(offsets, default=0) - min(offsets, default=0)
    yield gauge("clock_skew_seconds", "The spread of live nodes' clocks, blurred by delays in transit", spread_ns / 1e9)
    unread = [now - feed.drained_at for feed in ledger.feeds.values() if not feed.sealed]
    yield gauge(
        "unread_seconds", "For how long some partition has not been read to its end", max(unread, default=0) / 1e9
    )


def ingest_metrics(counters: Counters) -> Iterator[Metric]:
    for name, meaning in _INGEST_COUNTERS.items():
        yield CounterMetricFamily(f"retroscope_ingest_{name}", meaning, getattr(counters, name))
    yield GaugeMetricFamily("retroscope_ingest_partitions", "Partitions that this process reads", counters.partitions)
    if counters.lag is not None:
        yield GaugeMetricFamily("retroscope_ingest_lag_records", "Records beyond the last commit", counters.lag)
