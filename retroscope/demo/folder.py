"""The folder that a demo writes to. Only what an earlier demo made is ever replaced."""

from __future__ import annotations

import shutil
from pathlib import Path

from retrolog.urls import is_misplaced_url
from retroscope.blockstore.coverage import PATIENCE_NS
from retroscope.blockstore.store import Store
from retroscope.demo.nodes import LOGS, SKEW_MS
from retroscope.demo.processes import DemoError
from retroscope.ingest.spool import Spool

_PARTS_OF_STORE = ("manifests", "blocks", "states", "spool", "set-aside", "monitors", "identity")


def claim(store: str, demo: str) -> bool:
    """Take a folder that is new, empty or marked by this demo, and mark it. Return whether it was marked already."""
    folder = Path(store)
    if is_misplaced_url(store) or (folder.exists() and not folder.is_dir()):
        raise DemoError("a demo's --store is a folder, not a URL or a file")
    marker = folder / f"made-by-{demo.replace(' ', '-')}.txt"
    if marker.exists():
        return True
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise DemoError(f"{store} is not empty, and this demo did not make it; give another folder with --store")
    marker.write_text(f"`retroscope {demo}` made this store, and may replace what it made when it runs here again.\n")
    return False


def prepare(store: str) -> None:
    """Leave an empty store for `retroscope demo`. Files that a person put beside an earlier demo's store stay."""
    claim(store, "demo")
    folder = Path(store)
    opened = Store.open(store, create=True)
    Spool(opened).drain()
    ledger = opened.snapshot().ledger
    if ledger.imports or any(run.node not in SKEW_MS or run.logs - LOGS for run in ledger.runs.values()):
        raise DemoError(f"{store} holds data that is not the demo's; give another folder with --store")
    if any(not run.closed and opened.clock() - run.heard_at < PATIENCE_NS for run in ledger.runs.values()):
        raise DemoError(f"a demo is still running in {store}; stop it, or give another folder with --store")
    for part in _PARTS_OF_STORE:
        if (folder / part).exists():
            shutil.rmtree(folder / part)
    (folder / "spool").mkdir()
