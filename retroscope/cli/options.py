"""Options that several commands share."""

from __future__ import annotations

import enum
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from retroscope.cli import spellings
from retroscope.cli.status import Refused

if TYPE_CHECKING:
    from retroscope.api.database import Database
    from retroscope.api.remote import Server
    from retroscope.server.guard import Listener


class ReportFormat(enum.StrEnum):
    TABLE = "table"
    JSON = "json"


def store_option(help: str, envvar: str | None = None) -> Any:
    checked = spellings.not_empty("a folder or a URL")
    return typer.Option("--store", metavar="DIR", envvar=envvar, callback=checked, help=help)


def url_option(help: str) -> Any:
    return typer.Option(metavar="URL", callback=spellings.not_empty("a URL"), help=help)


def port_option(help: str) -> Any:
    return typer.Option(min=0, max=65535, metavar="P", help=f"{help} With 0, any free one.")


def timeout_option(help: str) -> Any:
    return typer.Option(parser=spellings.timeout_s, metavar="DURATION", help=f"{help} A bare number is seconds.")


def duration_option(help: str) -> Any:
    return typer.Option(parser=spellings.duration_ns, metavar="DURATION", help=help)


def time_option(help: str) -> Any:
    return typer.Option(parser=spellings.time, metavar="TIME", help=help)


def date_option(help: str) -> Any:
    return typer.Option(parser=spellings.date, metavar="DATE", help=help)


_STORE = store_option("The store: a folder or an s3:// URL.", "RETROSCOPE_STORE")
StoreUrl = Annotated[str, _STORE]
OptionalStoreUrl = Annotated[str | None, _STORE]

_LOGGED_TO = store_option("Where to log: a store's folder, or kafka://HOST:PORT/TOPIC.", "RETROLOG_URL")
ClientUrl = Annotated[str, _LOGGED_TO]
OptionalClientUrl = Annotated[str | None, _LOGGED_TO]

ServerUrl = Annotated[str | None, url_option("Ask this server instead. Its token is RETROSCOPE_TOKEN.")]
Scheduler = Annotated[str | None, url_option("Do the work on this Dask cluster.")]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs a token.")]
Port = Annotated[int, port_option("The port to listen on.")]
TokenFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Holds the token that clients must give. Or set RETROSCOPE_TOKEN.")
]
Retention = Annotated[int | None, duration_option("Delete the history older than this, and keep the state then.")]
LogDatabase = Annotated[
    str | None, typer.Option(metavar="NAME", help="Read only this database's entries of a PostgreSQL log. * is all.")
]
LogLinePrefix = Annotated[
    str | None, typer.Option(metavar="PREFIX", help="The log_line_prefix of a stderr log, if it is not a usual one.")
]
ReportAs = Annotated[
    ReportFormat, typer.Option("--format", metavar="FORMAT", help="table for people, or json for programs.")
]


def open_database(store: str | None, server: str | None) -> Database | Server:
    """The server wins, since the store may have come from the environment."""
    import retroscope

    if server is not None:
        return retroscope.open(server if "://" in server else f"http://{server}")
    if store is None:
        raise Refused("give --store DIR or --server URL")
    return retroscope.open(store)


def listen(host: str, port: int, token_file: Path | None) -> Listener:
    from retroscope.server.guard import Listener

    token = os.environ.get("RETROSCOPE_TOKEN") if token_file is None else token_file.read_text("latin-1").strip()
    if (token_file and not token) or not all("!" <= character <= "~" for character in token or ""):
        raise Refused("a token is one or more ASCII letters, digits and punctuation marks")
    return Listener(host, port, token)
