"""The routes that only the web console uses. They may change with it, so OpenAPI does not list them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from retroscope.blockstore import coverage
from retroscope.blockstore.writes import EARLIEST
from retroscope.rql.errors import QueryError, UnknownName
from retroscope.rql.physical import Purpose
from retroscope.rql.syntax.clauses import split
from retroscope.rql.times import format_time, parse_time
from retroscope.workers.control import Control
from retroscope.workers.json import encode
from retroscope.workers.timeline.moment import Move, moment
from retroscope.workers.timeline.summary import summarise
from retroscope.workers.timeline.view import View

if TYPE_CHECKING:
    from retroscope.server.service import Service

MOST_BUCKETS = 4000
# The difference of any two such times fits in 64 bits.
_TIMES = range(parse_time("1950-01-01"), parse_time("2200-01-01"))


class Question(BaseModel):
    model_config = ConfigDict(strict=True)

    query: str
    key: str | None = None


class RangeQuestion(Question):
    start: str
    end: str
    width: Annotated[int, Field(ge=1, le=MOST_BUCKETS)]


class MomentQuestion(Question):
    time: str
    move: Move = "stay"


def routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/api/console", include_in_schema=False)

    async def answer(request: Request, work: Callable[[Control], Any]) -> Response:
        return Response(await service.run(request, lambda halt: encode(work(halt))), media_type="application/json")

    def view(question: Question, halt: Control, purpose: Purpose = "timeline") -> View:
        return View(service.database.store, service.database.snapshot, question.query, question.key, halt, purpose)

    @router.post("/outline")
    async def outline(request: Request, question: Question) -> Response:
        """Check a query, and give its clauses its own range and that of its data."""

        def work(halt: Control) -> dict[str, Any]:
            clauses = split(question.query)
            try:
                found = view(question, halt)
            except UnknownName:
                if clauses.mode == "WATCH":  # which waits for the name
                    return clauses._asdict()
                raise
            ends = {
                "start": found.plan.typed.start,
                "end": found.plan.typed.end,
                "first": max(found.job.extent[0], found.snapshot.ledger.horizon or EARLIEST),
                "last": found.known_until,
                "watermark": coverage.watermark(found.snapshot.ledger, now=found.now),
            }
            return clauses._asdict() | {name: format_time(time) for name, time in ends.items() if time is not None}

        return await answer(request, work)

    @router.post("/timeline")
    async def timeline(request: Request, question: RangeQuestion) -> Response:
        start, end = parse_instant(question.start), parse_instant(question.end)
        if end < start:
            raise QueryError("the range ends before it starts")
        return await answer(request, lambda halt: summarise(view(question, halt), start, end, question.width))

    @router.post("/moment")
    async def state(request: Request, question: MomentQuestion) -> Response:
        time = parse_instant(question.time)
        return await answer(request, lambda halt: moment(view(question, halt, "moment"), time, question.move))

    return router


def parse_instant(text: str) -> int:
    try:
        time = parse_time(text)
    except ValueError as error:
        raise QueryError(str(error)) from None
    if time not in _TIMES:
        raise QueryError("the timeline reaches from 1950 to 2200")
    return time
