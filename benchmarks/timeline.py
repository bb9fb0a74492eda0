"""The web console's timeline over 10 million cuts, beside the query that searches them."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.workloads import STALENESS, best_of, store_staleness
from retroscope.api.database import Database
from retroscope.workers.control import Control
from retroscope.workers.json import encode
from retroscope.workers.timeline.moment import moment
from retroscope.workers.timeline.summary import summarise
from retroscope.workers.timeline.view import View

CUTS = 10_000_000
WIDTH = 1200


def run() -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        database = Database(store_staleness(Path(folder), 3, CUTS))
        view = partial(View, database.store, database.snapshot, STALENESS, None, Control())
        first, last = view().job.extent
        middle = (first + last) // 2

        def draw(zoom: int) -> bytes:
            half = (last - first) // zoom // 2 + 1
            return encode(summarise(view(), middle - half, middle + half, WIDTH))

        query_s, _ = best_of(lambda: database.query(f"{STALENESS} SUMMARY", workers=1))
        whole_s, whole = best_of(partial(draw, 1))
        zoomed_s = {zoom: best_of(partial(draw, zoom))[0] for zoom in (10, 1000)}
        step_s, _ = best_of(lambda: moment(view("moment"), middle, "back"))
    return [
        Figure("a summary of all 10 million cuts", whole_s * 1000, "CPU ms"),
        Figure("  over the query alone", whole_s / query_s, "times", at_most=4),
        Figure("  its size", len(whole) / 1000, "kB", at_most=250),
        *(Figure(f"a summary of 1/{zoom} of them", seconds * 1000, "CPU ms") for zoom, seconds in zoomed_s.items()),
        Figure("  over the query alone", zoomed_s[1000] / query_s, "times", at_most=0.5),
        Figure("a step to the cut before", step_s * 1000, "CPU ms"),
    ]
