"""A monitor's episodes, and links to them in the web console."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, Field

from retroscope.monitors.causes import causes_of
from retroscope.monitors.monitor import Findings
from retroscope.monitors.runner import Runner
from retroscope.rql.times import format_time, parse_time
from retroscope.server import queries
from retroscope.server.service import Service
from retroscope.server.timeline import Question, parse_instant
from retroscope.workers.control import Control
from retroscope.workers.json import encode
from retroscope.workers.live.reported import Episode

_LEAST_MARGIN_NS = 10**9
_ROUNDING_NS = 10**6  # an alert gives a start in whole milliseconds


class ShownEpisode(BaseModel):
    key: str | None
    start: str
    end: str | None = Field(description="Null while it is open.")
    why: list[dict[str, Any]] | None = Field(description="Null if the store no longer holds its first cut.")
    link: str = Field(description="Its first cut in the web console.")


class Episodes(BaseModel):
    open: list[ShownEpisode]
    recent: list[ShownEpisode]
    open_count: int = Field(description="How many are open, listed or not.")
    complete: bool
    warnings: list[str]
    watermark: str | None


class LinkQuestion(BaseModel):
    model_config = Question.model_config

    name: str
    time: str | None = None


def routes(service: Service, monitors: Runner) -> APIRouter:
    router = APIRouter(prefix="/api", responses=queries.REFUSALS)

    def findings_of(name: str) -> Findings:
        if (found := monitors.findings(name)) is None:
            raise HTTPException(404, "there is no monitor of that name; /api/monitors lists them")
        return found

    @router.get("/monitors/{name}/episodes", response_model=Episodes)
    async def episodes(request: Request, name: str) -> Response:
        """A monitor's open episodes and the last to have closed, each newest first."""
        found = findings_of(name)
        status, listed, database = found.status, found.episodes[::-1], service.database

        def work(halt: Control) -> bytes:
            causes = causes_of(database.store, database.store.snapshot(), status.query, found.opening, listed, halt)
            shown = [
                {
                    "key": episode.key,
                    "start": format_time(episode.start),
                    "end": None if episode.end is None else format_time(episode.end),
                    "why": why,
                    "link": f"{request.base_url}{_link(found, episode)}",
                }
                for episode, why in zip(listed, causes, strict=True)
            ]
            return encode(
                {
                    "open": [each for each in shown if each["end"] is None],
                    "recent": [each for each in shown if each["end"] is not None],
                    "open_count": status.violated_keys,
                    "complete": status.complete,
                    "warnings": status.warnings,
                    "watermark": status.watermark,
                }
            )

        return Response(await service.run(request, work), media_type="application/json")

    @router.post("/console/monitor", include_in_schema=False)
    async def link(question: LinkQuestion) -> dict[str, str]:
        """Turn an alert's link, which has only a name and a rounded time, into that of the episode."""
        found = findings_of(question.name)
        if question.time is None:
            return {"link": f"?{urlencode({'q': found.status.query.strip(), 'live': 1})}"}
        time = parse_instant(question.time)
        near = [episode for episode in reversed(found.episodes) if abs(episode.start - time) <= _ROUNDING_NS]
        unlisted = Episode(time + _ROUNDING_NS, time + _ROUNDING_NS, None)  # late enough for it to have begun
        return {"link": _link(found, min(near, key=lambda episode: abs(episode.start - time), default=unlisted))}

    return router


def _link(found: Findings, episode: Episode) -> str:
    """Show the episode with some time on either side, but none that nodes have yet to report."""
    start, watermark = episode.start, found.status.watermark
    known_until = max(start if watermark is None else parse_time(watermark), episode.end or start)
    end = known_until if episode.end is None else episode.end
    margin_ns = max((end - start) // 2, _LEAST_MARGIN_NS)
    times = {"from": start - margin_ns, "to": min(end + margin_ns, known_until), "at": start}
    fields = {"q": found.status.query.strip(), **{name: format_time(time) for name, time in times.items()}}
    return f"?{urlencode(fields if episode.key is None else {**fields, 'key': episode.key}, safe=':')}"
