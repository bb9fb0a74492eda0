"""A monitor's episodes, and links to them in the web console."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Request, Response
from msgspec.structs import asdict, replace
from pydantic import BaseModel, Field

from retroscope.monitors.causes import causes_of
from retroscope.monitors.monitor import Findings
from retroscope.monitors.runner import Runner
from retroscope.rql.syntax.clauses import split
from retroscope.rql.times import format_time, parse_time
from retroscope.server import queries
from retroscope.server.service import Service
from retroscope.server.timeline import Question, parse_instant
from retroscope.workers.control import Control
from retroscope.workers.json import encode
from retroscope.workers.live.reported import Episode
from retroscope.workers.timeline.onset import onset
from retroscope.workers.timeline.view import View

_LEAST_MARGIN_NS = 10**9
_SIDEBAR_EPISODES = 3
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
    key: str | None = None
    wants_latest: bool = False  # with no time: the episode that is open, or else one that has just closed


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

    @router.get("/console/overview", include_in_schema=False)
    def overview() -> Response:
        """All that the sidebar shows."""

        def shown(found: Findings) -> dict[str, Any]:
            latest = [
                {"key": key, "start": format_time(start), "end": None if end is None else format_time(end)}
                for start, end, key in found.episodes[: -_SIDEBAR_EPISODES - 1 : -1]
            ]
            return {**asdict(found.status), "latest": latest}

        findings = filter(None, (monitors.findings(status.name) for status in monitors.statuses()))
        catalog, now = service.database.overview(), format_time(service.database.store.clock())
        body = encode({"catalog": catalog, "monitors": list(map(shown, findings)), "now": now})
        return Response(body, media_type="application/json")

    @router.post("/console/monitor", include_in_schema=False)
    async def link(request: Request, question: LinkQuestion) -> dict[str, str]:
        """Turn a monitor's name, perhaps with the rounded time of an alert, into the link of an episode."""
        found, database = findings_of(question.name), service.database
        if (episode := _chosen(found, question)) is None:
            return {"link": f"?{urlencode({'q': found.status.query.strip(), 'live': 1})}"}
        if episode.start != found.opening:
            return {"link": _link(found, episode)}

        def work(halt: Control) -> str:
            """The monitor found it under way when it began."""
            view = View(database.store, database.snapshot, found.status.query, episode.key, halt)
            start, sound_from = onset(view, episode.start)
            return _link(replace(found, opening=sound_from), episode._replace(start=start))

        return {"link": await service.run(request, work)}

    return router


def _chosen(found: Findings, question: LinkQuestion) -> Episode | None:
    if question.time is None:
        is_news = question.wants_latest and (found.status.violated or found.status.violated_recently)
        return found.episodes[-1] if is_news and found.episodes else None
    time = parse_instant(question.time)
    listed = (episode for episode in reversed(found.episodes) if question.key in (None, episode.key))
    near = [episode for episode in listed if abs(episode.start - time) <= _ROUNDING_NS]
    unlisted = Episode(time + _ROUNDING_NS, time + _ROUNDING_NS, question.key)  # late enough for it to have begun
    return min(near, key=lambda episode: abs(episode.start - time), default=unlisted)


def _link(found: Findings, episode: Episode) -> str:
    """Show the episode with some time on either side, but none that nodes have yet to report.

    The range begins after the episode before, so that the first row is this one's. It also begins no earlier than the
    monitor last did, which may have been to get past values that it could not evaluate.
    """
    start, watermark = episode.start, found.status.watermark
    known_until = max(start if watermark is None else parse_time(watermark), episode.end or start)
    end = known_until if episode.end is None else episode.end
    margin_ns = max((end - start) // 2, _LEAST_MARGIN_NS)
    borders = [found.opening, *(each.end for each in found.episodes if each.key == episode.key)]
    earliest = max([start - margin_ns, *(time for time in borders if time is not None and time <= start)])
    times = {"from": earliest, "to": min(end + margin_ns, known_until), "at": start}
    query = split(found.status.query).stored.strip()  # a WATCH would open live, and leave the range
    fields = {"q": query, **{name: format_time(time) for name, time in times.items()}}
    return f"?{urlencode(fields if episode.key is None else {**fields, 'key': episode.key}, safe=':')}"
