"""A store behind `retroscope serve`, with the methods of a local one."""

from __future__ import annotations

import contextlib
import http.client
import math
import os
import socket
from collections.abc import Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode, urlsplit

import msgspec

from retrolog.redaction import redact
from retrolog.urls import check_url
from retroscope.blockstore.files import StoreError
from retroscope.live.updates import Update
from retroscope.messages import Advance, End, Head, Problem, Rows, truncation_warning
from retroscope.output.answer import Row
from retroscope.results import Result
from retroscope.rql.catalog import Type
from retroscope.rql.columns import Column
from retroscope.rql.errors import QueryError
from retroscope.rql.tree import Span

if TYPE_CHECKING:  # a question to a server loads no engine
    from retroscope.answers import Progress
    from retroscope.overview import Overview

_CONNECT_S = 10
_SILENT_WATCH_S = 60  # a watch sends an update each second, unless it is reading a long stretch of the past


class _Exchange:
    """One request, and the lines of its response. Closing it makes the server cancel the work."""

    def __init__(self, url: str, token: str | None, path: str, text: str = "", body: Any = None) -> None:
        self._url, self._text = redact(url), text
        self.is_cancelled = False
        with self._guarded():
            address = urlsplit(url)
            kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
            self._connection = kind(address.hostname or "", address.port, timeout=_CONNECT_S)
            self._connection.connect()
            self._socket = self._connection.sock
            self._socket.settimeout(None if body else _SILENT_WATCH_S)
            headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {token}"} if token else {})}
            data = body and msgspec.json.encode(body)
            self._connection.request("POST" if body else "GET", address.path.rstrip("/") + path, data, headers)
            self._response = self._connection.getresponse()
            if self._response.status != 200:
                with contextlib.closing(self):
                    problem = msgspec.json.decode(self._response.read(), type=Problem)
                if self._response.status == 400:
                    raise self.error_of(problem)
                advice = "; set RETROSCOPE_TOKEN" if self._response.status == 401 else ""
                raise StoreError(f"{self._url}: {problem.error}{advice}")

    def line(self) -> bytes:
        with self._guarded():
            if not (line := self._response.readline()):
                raise ConnectionError("it ended the answer early")
            return line

    def decode(self, data: bytes, kind: Any) -> Any:
        with self._guarded():
            message = msgspec.json.decode(data, type=kind, strict=False)  # so that "Infinity" can be a float
        if isinstance(message, Problem):
            raise self.error_of(message)
        return message

    def error_of(self, problem: Problem) -> QueryError:
        return QueryError(problem.error, self._text, problem.span and Span(*problem.span))

    def cancel(self) -> None:
        self.is_cancelled = True
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._response.close()
        self._connection.close()

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, http.client.HTTPException, msgspec.DecodeError) as error:
            if self.is_cancelled:
                raise QueryError("the query was cancelled") from None
            raise StoreError(f"no answer from a Retroscope server at {self._url}: {error}") from None


def _with_infinities(row: Row, columns: Iterable[Column]) -> Row:
    """JSON spells an infinite float as text, which can be undone in a column that holds no text."""

    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: restored(each) for name, each in value.items()}
        return float(value) if isinstance(value, str) else value

    for column in columns:
        if column.magnitude == math.inf and not column.types & (Type.TEXT | Type.OTHER) and column.name in row:
            row[column.name] = restored(row[column.name])
    return row


class RemoteStream:
    """As `retroscope.answers.Stream`."""

    def __init__(self, exchange: _Exchange, progress: Progress | None) -> None:
        self._exchange = exchange
        self._progress = progress
        head: Head = exchange.decode(exchange.line(), Head | Problem)
        self.columns, self.nodes, self.is_explain, self.evidence = (
            head.columns,
            head.nodes,
            head.is_explain,
            head.evidence,
        )
        self.cuts_examined = self.cuts_matched = 0
        self.complete = self.matched = self.stopped_early = False
        self.warnings: list[str] = []
        self._wants_rows = True
        self._rows = self._read()
        self.cancel = exchange.cancel

    def __iter__(self) -> Iterator[Row]:
        return self._rows

    def __enter__(self) -> RemoteStream:
        return self

    def __exit__(self, *_: object) -> None:
        self._exchange.close()

    def only_count(self) -> None:
        self._wants_rows = False
        for _ in self._rows:
            pass

    def _read(self) -> Iterator[Row]:
        count = 0
        while not isinstance(
            message := self._exchange.decode(self._exchange.line(), Rows | Advance | End | Problem), End
        ):
            if isinstance(message, Rows):
                count += len(message.rows)
                yield from (_with_infinities(row, self.columns) for row in message.rows)
            elif self._progress:
                self._progress(message.done, message.total)
        self.cuts_examined, self.cuts_matched = message.cuts_examined, message.cuts_matched
        self.matched, self.stopped_early = message.matched, message.stopped_early
        self.warnings = message.warnings + [truncation_warning(count)] * (message.truncated and self._wants_rows)
        self.complete = not self.warnings


class RemoteWatch:
    """As `retroscope.live.watch.Watch`. A lost connection raises `StoreError`."""

    def __init__(self, exchange: _Exchange) -> None:
        self._exchange = exchange
        self._updates = self._read()
        self.cancel = exchange.cancel

    def __iter__(self) -> Iterator[Update]:
        return self

    def __next__(self) -> Update:
        return next(self._updates)

    def __enter__(self) -> RemoteWatch:
        return self

    def __exit__(self, *_: object) -> None:
        self._exchange.close()

    def _read(self) -> Generator[Update]:
        exchange = self._exchange
        try:
            while True:
                name, data, _ = exchange.line(), exchange.line(), exchange.line()
                update: Update = exchange.decode(data.removeprefix(b"data: "), Problem if b"error" in name else Update)
                yield update
                if update.finished:
                    return
        except QueryError:
            if not exchange.is_cancelled:
                raise


class Server:
    """The server chooses the workers and the scheduler, and has limits of time and rows."""

    def __init__(self, url: str, token: str | None = None) -> None:
        try:
            check_url(url)
        except ValueError as error:
            raise StoreError(f"cannot ask the server: {error}") from None
        self._url = url
        self._token = token or os.environ.get("RETROSCOPE_TOKEN")
        if not all(" " <= character <= "~" for character in self._token or ""):  # `http.client` would quote it
            raise StoreError("a token is one or more ASCII letters, digits and punctuation marks")

    def query(self, text: str, workers: int | None = None, **options: Any) -> Result:
        with self.stream(text, workers, **options) as stream:
            rows = list(stream)
        return Result(stream, lambda: rows)

    def stream(
        self,
        text: str,
        workers: int | None = None,
        *,
        scheduler: str | None = None,
        timeout: float | None = None,
        explain_match: bool = False,
        context: int = 0,
        progress: Progress | None = None,
    ) -> RemoteStream:
        if scheduler is not None:
            raise QueryError("a server uses its own scheduler; give that to retroscope serve")
        question = {"query": text, "timeout": timeout, "explain_match": explain_match, "context": context}
        return RemoteStream(_Exchange(self._url, self._token, "/api/stream", text, question), progress)

    def watch(self, text: str) -> RemoteWatch:
        return RemoteWatch(_Exchange(self._url, self._token, f"/api/watch?{urlencode({'query': text})}", text))

    def overview(self) -> Overview:
        from retroscope.overview import Overview

        with contextlib.closing(_Exchange(self._url, self._token, "/api/catalog")) as exchange:
            found: Overview = exchange.decode(exchange.line(), Overview)
        return found
