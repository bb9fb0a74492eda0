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
from retroscope.workers.timeline.edition import edition_of
from retroscope.workers.timeline.lanes import LaneChoice
from retroscope.workers.timeline.moment import moment
from retroscope.workers.timeline.steps import Move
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


class EditionQuestion(Question):
    until: str | None = None


class NodesQuestion(Question):
    pinned: list[str] = []
    filter: Annotated[str, Field(max_length=1000)] = ""


class RangeQuestion(NodesQuestion):
    causes: list[str] = []
    offset: Annotated[int, Field(ge=0)] = 0
    start: str
    end: str
    width: Annotated[int, Field(ge=1, le=MOST_BUCKETS)]


class MomentQuestion(NodesQuestion):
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
        """Check a query, and give its clauses, its nodes, its own range and that of its data."""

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
                "watermark": found.watermark,
                "settled": coverage.settled(found.snapshot.ledger, [found.known_until], now=found.now),
            }
            times = {name: format_time(time) for name, time in ends.items() if time is not None}
            return {**clauses._asdict(), **times, "nodes": found.plan.nodes, "is_per_key": found.plan.query.per_key}

        return await answer(request, work)

    @router.post("/timeline")
    async def timeline(request: Request, question: RangeQuestion) -> Response:
        start, end = parse_instant(question.start), parse_instant(question.end)
        if end < start:
            raise QueryError("the range ends before it starts")
        choice = LaneChoice(question.pinned, question.causes, question.filter, question.offset)

        def work(halt: Control) -> dict[str, Any]:
            found = view(question, halt)
            # Only late events outdate it, or a range that reaches past the present would be searched without end.
            edition = _edition(found, end if found.watermark is None else min(end, found.watermark))
            return {**summarise(found, start, end, question.width, choice), "edition": edition}

        return await answer(request, work)

    @router.post("/moment")
    async def state(request: Request, question: MomentQuestion) -> Response:
        time, choice = parse_instant(question.time), LaneChoice(question.pinned, filter=question.filter)

        def work(halt: Control) -> dict[str, Any]:
            found = view(question, halt, "moment")
            described = moment(found, time, question.move, choice)
            return {**described, "edition": _edition(found, parse_time(described["time"]))}

        return await answer(request, work)

    @router.post("/edition")
    async def edition(request: Request, question: EditionQuestion) -> Response:
        """The page asks this again and again, to learn when the store has changed under an answer."""
        until = None if question.until is None else parse_instant(question.until)
        return await answer(request, lambda halt: _edition(view(question, halt), until))

    return router


def _edition(view: View, until: int | None) -> dict[str, str | None]:
    return {"name": edition_of(view, until), "until": None if until is None else format_time(until)}


def parse_instant(text: str) -> int:
    try:
        time = parse_time(text)
    except ValueError as error:
        raise QueryError(str(error)) from None
    if time not in _TIMES:
        raise QueryError("the timeline reaches from 1950 to 2200")
    return time
