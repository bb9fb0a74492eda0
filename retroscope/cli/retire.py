"""`retroscope retire`."""

from __future__ import annotations

from typing import Annotated

import typer

from retroscope.cli.options import OptionalStoreUrl, ServerUrl, open_database


def retire(
    names: Annotated[
        list[str], typer.Argument(metavar="NODE...", help="A node, or a partition, run or file that a warning names.")
    ],
    store: OptionalStoreUrl = None,
    server: ServerUrl = None,
) -> None:
    """Write off nodes that are gone, from now on.

    It unsets all that their ended runs wrote, takes them out of NODES, and ends their gaps. A run that is still live
    keeps its values.
    """
    from retroscope.output.text import count, printable

    for each in open_database(store, server).retire(*names):
        done = f"{count(each.runs, 'ended run')}, {count(each.values, 'value')} unset"
        running = "; it is still running, and keeps what that run wrote" * each.is_running
        print(f"retired {printable(each.name)} from {each.time} on: {done}{running}")
