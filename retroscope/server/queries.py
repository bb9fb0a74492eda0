"""The routes that answer and watch queries."""

from __future__ import annotations

import itertools
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from retroscope.api.messages import Advance, End, Head, Rows, problem_of, truncation_warning
from retroscope.blockstore.files import StoreError
from retroscope.output.answer import batches, totals
from retroscope.rql.errors import QueryError
from retroscope.server.service import Busy, Emit, Service
from retroscope.workers.control import Control
from retroscope.workers.json import encode
from retroscope.workers.sinks.context import MOST_EVENTS

MOST_ANSWER_BYTES = 64 << 20
_ROWS_IN_LINE = 500
_PROGRESS_EVERY_S = 0.1


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    query: str
    timeout: float | None = Field(None, gt=0, allow_inf_nan=False, description="Seconds, within the server's limit.")
    max_rows: int | None = Field(None, ge=0, description="Within the server's limit. The counts stay exact.")
    explain_match: bool = False
    explain_all: bool = Field(False, description="Like explain_match, with every value that satisfies an EXISTS.")
    context: int = Field(0, ge=0, le=MOST_EVENTS)


class Answer(BaseModel):
    rows: list[dict[str, Any]]
    cuts_examined: int
    cuts_matched: int
    complete: bool
    warnings: list[str]


class Refusal(BaseModel):
    error: str
    line: int | None = None
    column: int | None = None


REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"model": Refusal, "description": "A bad request or query, or a query past the time limit."},
    # Naming the range also keeps FastAPI from listing a 422, which this server never sends.
    "4XX": {"model": Refusal, "description": "No token, a foreign origin, or a body that is too long."},
    503: {"model": Refusal, "description": "The server is busy, or cannot read its store."},
}


def routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/api", responses=REFUSALS)

    def search(question: Question, halt: Control, emit: Emit[Head | Rows | Advance | End]) -> None:
        most = min(service.limits.rows, service.limits.rows if question.max_rows is None else question.max_rows)
        told_at = time.monotonic()

        def progress(done: int, total: int) -> None:
            nonlocal told_at
            if time.monotonic() - told_at >= _PROGRESS_EVERY_S:
                emit(Advance(done, total))
                told_at = time.monotonic()

        options = question.model_dump(include={"timeout", "explain_match", "context"})
        if question.explain_all:
            options["explain_match"] = "all"
        with service.database.stream(
            question.query, scheduler=service.scheduler, progress=progress, control=halt, **options
        ) as stream:
            emit(Head(stream.columns, stream.nodes, stream.is_explain, stream.evidence))
            for rows in batches(itertools.islice(stream, most), _ROWS_IN_LINE):
                emit(Rows(rows))
            truncated = next(iter(stream), None) is not None
            stream.only_count()
        emit(
            End(
                **totals(stream),
                matched=stream.matched,
                stopped_early=stream.stopped_early,
                truncated=truncated,
                row_count=stream.row_count,
                gaps=stream.gaps,
            )
        )

    @router.post("/query", response_model=Answer)
    async def query(question: Question, request: Request) -> Response:
        """Answer a query. With more rows than the limit, the answer is incomplete."""

        def answer(halt: Control) -> bytes:
            parts: list[bytes] = []
            count = size = 0
            end = End()

            def gather(message: Head | Rows | Advance | End) -> None:
                nonlocal count, size, end
                if isinstance(message, Rows):
                    parts.append(encode(message.rows)[1:-1])
                    count, size = count + len(message.rows), size + len(parts[-1])
                    if size > MOST_ANSWER_BYTES:
                        raise QueryError(
                            f"the answer is past the limit of {MOST_ANSWER_BYTES:,} bytes; use /api/stream"
                        )
                elif isinstance(message, End):
                    end = message

            search(question, halt, gather)
            if end.truncated:
                end.complete, end.warnings = False, [*end.warnings, truncation_warning(count)]
            return b'{"rows":[' + b",".join(parts) + b"]," + encode(totals(end))[1:]

        return Response(await service.run(request, answer), media_type="application/json")

    @router.post("/stream", response_class=StreamingResponse, responses={200: {"content": {"application/jsonl": {}}}})
    async def stream(question: Question, request: Request) -> Response:
        """Answer a query as JSON lines: a head, rows and progress, and then an end or an error."""

        def lines(halt: Control, emit: Emit[bytes]) -> None:
            search(question, halt, lambda message: emit(encode(message) + b"\n"))

        return await _streamed(service.query(request, lines), "application/jsonl", lambda data: data + b"\n")

    @router.get("/watch", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}})
    async def watch(query: str, request: Request) -> Response:
        """Follow a query, as server-sent events named `update`. One named `error` is the last."""

        def events(halt: Control, emit: Emit[bytes]) -> None:
            with service.database.watch(query, control=halt) as updates:
                for update in updates:
                    emit(_event(b"update", encode(update)))

        return await _streamed(service.watch(request, events), "text/event-stream", lambda data: _event(b"error", data))

    return router


def _event(name: bytes, data: bytes) -> bytes:
    return b"event: " + name + b"\ndata: " + data + b"\n\n"


async def _streamed(chunks: AsyncGenerator[bytes], media_type: str, framed: Callable[[bytes], bytes]) -> Response:
    """An error before the first chunk sets the status. A later one is the last chunk."""
    first = await anext(chunks, b"")

    async def body() -> AsyncIterator[bytes]:
        async with aclosing(chunks):
            yield first
            try:
                async for chunk in chunks:
                    yield chunk
            except (QueryError, StoreError, Busy) as error:
                yield framed(encode(problem_of(error)))

    return StreamingResponse(body(), media_type=media_type)
