"""The REST route that gives all of a query's models in one call."""

from __future__ import annotations

from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from learner_bridge.errors import LearnerError
from learner_bridge.feedback.instance import NO_FEEDBACK, Instance
from learner_bridge.feedback.registry import OWN_HINTS, Feedback
from learner_bridge.plans.hints import Steering, has_own_hints, with_hints
from learner_bridge.plans.plan import decode_json, typed
from learner_bridge.plans.telemetry import TARGETS, Row, flatten, job_and_account, read_plan
from learner_bridge.plans.templates import template_of


class _Question(msgspec.Struct, forbid_unknown_fields=True):
    plan: Any = None
    sql: str = ""
    job: str = ""
    account: str = ""


def create_app(instance: Instance) -> FastAPI:
    """The app checks neither credentials nor sizes: run it behind a guard."""
    app = FastAPI(openapi_url=None)

    def respond(body: bytes) -> Response:
        if (feedback := instance.refresh()) is NO_FEEDBACK:
            return JSONResponse({"error": instance.problem}, 503)
        try:
            question = typed(decode_json(body), _Question, "a request for models")
            if question.plan is None and not question.sql:
                raise LearnerError("a request for models needs a plan or sql")
            job, account = job_and_account(question.sql, question.job, question.account)
            plan = None if question.plan is None else read_plan(question.plan, question.sql)
            rows = flatten(plan, job=job, account=account) if plan else []
        except LearnerError as error:
            return JSONResponse({"error": str(error)}, 400)
        if rows:
            job, account = rows[0].job, rows[0].account
        steering, why_not = _advice(feedback, job, account, question.sql, rows)
        if why_not:
            instance.not_steered(job, account, why_not)
        answer = {
            "revision": feedback.revision,
            "hints": with_hints("", steering),
            "passed_trial": not why_not and instance.steered(feedback, job, account, steering),
            "models": models_for(feedback, rows),
        }
        return Response(msgspec.json.encode(answer), media_type="application/json")

    @app.post("/api/models")
    async def models(request: Request) -> Response:
        return await run_in_threadpool(respond, await request.body())

    return app


def _advice(feedback: Feedback, job: str, account: str, sql: str, rows: list[Row]) -> tuple[Steering, str | None]:
    """Return a query's hints, and why they must not be used yet, if so."""
    if objection := OWN_HINTS if has_own_hints(sql) else feedback.objection(job, account):
        return Steering(), objection
    accepted = feedback.accepted[job]
    has_passed = template_of(sql) == accepted.template or (rows and accepted.is_plan(rows))
    return feedback.steering(job, lambda: rows), None if has_passed else "not confirmed"


def models_for(feedback: Feedback, rows: list[Row]) -> list[dict[str, object]]:
    scores = filter(None, (feedback.score(row, target) for row in rows for target in TARGETS))
    return [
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
    ]
