"""The route that completes a query for the web console. It may change with it, so OpenAPI does not list it."""

from __future__ import annotations

from cachetools.func import ttl_cache
from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict

from retroscope.console.completion import complete
from retroscope.server.service import Service
from retroscope.workers.json import encode

_FRESH_S = 2


class Caret(BaseModel):
    """A query in two parts, since JavaScript and Python count characters differently."""

    model_config = ConfigDict(extra="forbid", strict=True)

    before: str
    after: str


def routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/api/console", include_in_schema=False)
    overview = ttl_cache(1, _FRESH_S)(service.database.overview)

    # It takes no turn among the queries, so that typing does not wait for a long search.
    @router.post("/complete")
    def completions(caret: Caret) -> Response:
        """An offer's `insertion` replaces `typed`, and the caret then moves past `present`."""
        typed, offers = complete(caret.before + caret.after, len(caret.before), overview())
        described = [
            {"text": each.text, "kind": each.kind, "insertion": each.insertion, "present": caret.after[: each.present]}
            for each in offers
        ]
        return Response(encode({"typed": typed, "offers": described}), media_type="application/json")

    return router
