"""The route by which the web console follows a query.

The page polls it, because a browser gives all the tabs of one server only six connections. Each answer has a ticket,
which is good for one more poll. With none, or one that is not known, the query is read anew from where the page says.
So a lost answer and a restart are mended in the same way.
"""

from __future__ import annotations

import asyncio
import secrets
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from retroscope.server.service import Service
from retroscope.server.timeline import Question, parse_instant
from retroscope.workers.control import Control
from retroscope.workers.json import encode
from retroscope.workers.timeline.tail import Tail

MOST_TAILS = 50
_KEPT_S = 90  # a browser wakes a tab that is out of sight at least once a minute


class Poll(BaseModel):
    model_config = Question.model_config

    query: str
    ticket: str | None = None
    since: str | None = None
    judged_ms: Annotated[int, Field(ge=1, le=10**12)]


def routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/api/console", include_in_schema=False)
    waiting: dict[str, Tail] = {}  # by ticket, oldest first; only the event loop touches it

    @router.post("/live")
    async def live(request: Request, poll: Poll) -> Response:
        store, ticket = service.database.store, secrets.token_urlsafe(12)
        known = waiting.pop(poll.ticket or "", None)
        tail = known or Tail(store, poll.query, None if poll.since is None else parse_instant(poll.since))

        def work(halt: Control) -> bytes:
            answer = tail.poll(store.poll(service.database.snapshot), poll.judged_ms * 10**6, halt)
            return encode({**answer, "ticket": ticket, "is_anew": known is None})

        body = await service.run(request, work)
        waiting[ticket] = tail
        if len(waiting) > MOST_TAILS:
            del waiting[next(iter(waiting))]
        asyncio.get_running_loop().call_later(_KEPT_S, waiting.pop, ticket, None)
        return Response(body, media_type="application/json")

    return router
