"""`retroscope info`."""

from __future__ import annotations

import sys

from retroscope.cli.options import OptionalStoreUrl, ReportAs, ReportFormat, ServerUrl, open_database


def info(store: OptionalStoreUrl = None, server: ServerUrl = None, format_: ReportAs = ReportFormat.TABLE) -> None:
    """Show what a store holds, and what is missing from it."""
    from retroscope.output.overview import overview_parts
    from retroscope.output.terminal import Screen, write_chunks
    from retroscope.workers.json import encode

    found = open_database(store, server).overview()
    if format_ is ReportFormat.JSON:
        write_chunks([encode(found), b"\n"], sys.stdout.buffer)
        return
    screen = Screen()
    for part in overview_parts(found):
        screen.print(part)
