"""Repeat Retroscope's study of staleness on three real ZooKeeper servers, and leave its stores and a plot."""

from __future__ import annotations

import argparse
import shutil
import sys

from tools import parts
from tools.zookeeper import jars, report, study


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.zookeeper", description=__doc__)
    parser.add_argument("--updates", type=int, default=10_000, help="in each run (default: 10000)")
    updates = parser.parse_args().updates
    if updates < 1:
        parser.error("--updates must be at least 1")
    print("Building the agent with Maven", file=sys.stderr)
    try:
        jars.build()
    except parts.Unavailable as error:
        sys.exit(str(error))
    folder = parts.ROOT / "build" / "zookeeper"
    folder.mkdir(parents=True, exist_ok=True)
    findings = {}
    for run in study.RUNS:
        print(f"Running {run.name}: {updates:,} updates", file=sys.stderr)
        store = folder / run.name
        if store.exists():
            shutil.rmtree(store)
        study.perform(run, store, updates)
        findings[run.name] = study.examine(run, store)
    report.plot(findings, folder / "staleness.png")
    print(f"\n{report.table(findings)}\n\nThe stores and staleness.png are in {folder}. Try:")
    print(f"  retroscope query --store {folder / 'one'} '{study.LAG} WHEN lag >= 2 EPISODES'")


if __name__ == "__main__":
    main()
