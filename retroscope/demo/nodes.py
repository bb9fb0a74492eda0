"""All that the demo runs: the race, which is brief, and then the cluster."""

from __future__ import annotations

from collections.abc import Iterable

from retroscope.demo import cluster, race, replica, worker

SKEW_MS = cluster.SKEW_MS | race.SKEW_MS
LOGS = {replica.LOG, worker.LOG}


def run_nodes(url: str, crowds: Iterable[int] = cluster.CROWDS) -> list[race.HandOver]:
    hand_overs = race.run_race(url)
    cluster.run_cluster(url, crowds)
    return hand_overs
