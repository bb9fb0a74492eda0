"""The REST route that gives all of a query's models in one call."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from learner_bridge.errors import LearnerError
from learner_bridge.feedback.feedback_file import FeedbackCache
from learner_bridge.feedback.registry import Feedback
from learner_bridge.plans.hints import with_hints
from learner_bridge.plans.plan import decode_json, typed
from learner_bridge.plans.telemetry import TARGETS, Row, flatten, read_plan


class _Question(msgspec.Struct, forbid_unknown_fields=True):
    plan: Any
    job: str = ""
    account: str = ""


def create_app(path: Path) -> FastAPI:
    """The app only reads, and checks neither credentials nor sizes: run it behind a guard."""
    watched = FeedbackCache(path)
    app = FastAPI(openapi_url=None)

    def respond(body: bytes) -> Response:
        try:
            feedback = watched.current()
        except LearnerError as error:
            return JSONResponse({"error": str(error)}, 503)
        try:
            question = typed(decode_json(body), _Question, "a request for models")
            rows = flatten(read_plan(question.plan), job=question.job, account=question.account)
        except LearnerError as error:
            return JSONResponse({"error": str(error)}, 400)
        return Response(msgspec.json.encode(models_for(feedback, rows)), media_type="application/json")

    @app.post("/api/models")
    async def models(request: Request) -> Response:
        return await run_in_threadpool(respond, await request.body())

    return app


def models_for(feedback: Feedback, rows: list[Row]) -> dict[str, object]:
    scores = filter(None, (feedback.score(row, target) for row in rows for target in TARGETS))
    return {
        "revision": feedback.revision,
        "hints": with_hints("", feedback.hints(rows)),
        "passed_trial": feedback.has_passed(rows),
        "models": [
            {
                "position": score.row.position,
                "operator": score.row.operator,
                "signature": score.signature,
                "features": score.row.inputs(score.model.target, score.model.level),
                "predicted": score.predicted,
                "model": score.model,
            }
            for score in scores
            if score.enabled
        ],
    }
