"""The route that retires nodes."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from retroscope.blockstore.files import StoreError
from retroscope.server.queries import REFUSALS
from retroscope.server.service import Service
from retroscope.workers.json import encode


class Nodes(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    nodes: list[str] = Field(min_length=1, description="Nodes, or the partitions, runs and files that warnings name.")


def routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/api", responses=REFUSALS)

    @router.post("/retire")
    async def retire(asked: Nodes, request: Request) -> Response:
        """From now on, unset what these nodes' ended runs wrote, take them out of NODES, and end their gaps."""
        try:
            retired = await service.run(request, lambda _: service.database.retire(*asked.nodes))
        except OSError as error:
            raise StoreError(f"cannot write to the store: {error}") from error
        return Response(encode(retired), media_type="application/json")

    return router
