"""`retroscope console`."""

from __future__ import annotations

import sys

from retroscope.cli.options import OptionalStoreUrl, ServerUrl, open_database
from retroscope.cli.status import Refused


def console(store: OptionalStoreUrl = None, server: ServerUrl = None) -> None:
    """Type queries, with completion, history, paging and live WATCH."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Refused("the console needs a terminal; in a script, use retroscope query")

    from retroscope.console.session import Session

    Session(open_database(store, server)).run()
