"""The server's routes, put together."""

from __future__ import annotations

from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.exceptions import HTTPException

from retroscope.api.messages import Problem, problem_of
from retroscope.blockstore.files import StoreError
from retroscope.monitors.runner import Runner
from retroscope.rql.errors import QueryError
from retroscope.server import completion, downloads, episodes, live, queries, retiring, timeline
from retroscope.server.service import Busy, Service
from retroscope.workers.json import encode

_STATIC = Path(__file__).with_name("static")


def is_public(path: str) -> bool:
    return path in ("/", "/healthz", "/readyz") or path.startswith("/static/")


def json_response(value: object, status: int = 200) -> Response:
    return Response(encode(value), status, media_type="application/json")


def metrics_app(registry: CollectorRegistry) -> FastAPI:
    """The part that a standalone ingest serves too."""
    # FastAPI's pages for reading the API would load scripts from a CDN.
    app = FastAPI(title="Retroscope", version=version("retroscope"), docs_url=None, redoc_url=None)

    @app.get("/healthz")
    async def health() -> dict[str, bool]:
        """Answers whenever the process does."""
        return {"ok": True}

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return app


def make_app(service: Service, monitors: Runner, registry: CollectorRegistry) -> FastAPI:
    app = metrics_app(registry)
    app.include_router(queries.routes(service))
    app.include_router(downloads.routes(service))
    app.include_router(completion.routes(service))
    app.include_router(timeline.routes(service))
    app.include_router(live.routes(service))
    app.include_router(retiring.routes(service))
    app.include_router(episodes.routes(service, monitors))
    app.mount("/static", StaticFiles(directory=_STATIC, check_dir=False))

    @app.get("/", include_in_schema=False)
    async def console() -> Response:
        return FileResponse(_STATIC / "index.html")

    @app.get("/readyz", responses=queries.REFUSALS)
    def readiness() -> Response:
        """200 once the monitors have started, and while the store can be read."""
        try:
            service.database.store.snapshot()
        except StoreError:
            raise Busy("the store cannot be read") from None  # the reason may name the store, and this route is public
        if not monitors.has_run.is_set():
            raise Busy("the monitors are starting")
        return json_response({"ok": True})

    @app.get("/api/catalog", responses=queries.REFUSALS)
    def catalog() -> Response:
        """The logs, variables and nodes, the watermark, and the gaps."""
        return json_response(service.database.overview())

    @app.get("/api/monitors")
    def monitor_statuses() -> Response:
        return json_response(monitors.statuses())

    async def refuse(_: Request, error: Exception) -> Response:
        if isinstance(error, RequestValidationError):
            flaws = (f"{'.'.join(map(str, flaw['loc']))}: {flaw['msg']}" for flaw in error.errors()[:5])
            return json_response(problem_of(QueryError("; ".join(flaws))), 400)
        if isinstance(error, HTTPException):
            response = json_response(Problem(error.detail), error.status_code)
            response.headers.update(error.headers or {})
            return response
        return json_response(problem_of(error), 400 if isinstance(error, QueryError) else 503)

    for kind in (RequestValidationError, HTTPException, QueryError, StoreError, Busy):
        app.add_exception_handler(kind, refuse)
    return app
