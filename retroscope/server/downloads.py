"""The route that gives all of a query's rows as a file.

CSV and JSON Lines have no end mark, and only the end of a search tells whether it was complete. So the rows go to a
temporary file first. The response's status, length and file name can then tell the truth about all of it.
"""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from typing import IO, Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict

from retroscope.output.csv import csv_chunks
from retroscope.output.json import jsonl_chunks
from retroscope.output.parquet import parquet_chunks
from retroscope.rql.errors import QueryError
from retroscope.server.queries import REFUSALS
from retroscope.server.service import Busy, Service
from retroscope.workers.control import Control

MOST_FILE_BYTES = 1 << 30
_CHUNK_BYTES = 1 << 20
_CHUNKS = {"csv": csv_chunks, "jsonl": jsonl_chunks, "parquet": parquet_chunks}
_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson", "parquet": "application/vnd.apache.parquet"}


class Download(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    query: str
    format: Literal["csv", "jsonl", "parquet"]


def routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/api", responses=REFUSALS)

    def respond(asked: Download, halt: Control) -> Response:
        with contextlib.ExitStack() as on_failure:
            file = on_failure.enter_context(tempfile.TemporaryFile(prefix="retroscope-"))
            with service.database.stream(asked.query, scheduler=service.scheduler, control=halt) as stream:
                for chunk in _CHUNKS[asked.format](stream):
                    if file.tell() + len(chunk) > MOST_FILE_BYTES:
                        raise QueryError(f"the file is past the limit of {MOST_FILE_BYTES:,} bytes; narrow the range")
                    file.write(chunk)
            file.flush()
            on_failure.pop_all()
        name = f"rows{'' if stream.complete else '-INCOMPLETE'}.{asked.format}"
        headers = {
            "Content-Disposition": f'attachment; filename="{name}"',
            "Content-Length": str(file.tell()),
            "Retroscope-Complete": str(stream.complete).lower(),
            "Retroscope-Rows": str(stream.row_count),
        }
        return StreamingResponse(_contents(file), headers=headers, media_type=_MEDIA_TYPES[asked.format])

    files: dict[int | str, dict[str, Any]] = {200: {"content": {each: {} for each in _MEDIA_TYPES.values()}}}

    @router.post("/download", response_class=StreamingResponse, responses=files)
    async def download(asked: Download, request: Request) -> Response:
        """Give every row of a query as a file, or an error and no file. The limit on rows does not apply."""
        try:
            return await service.run(request, lambda halt: respond(asked, halt))
        except OSError as error:
            raise Busy(f"the server cannot write a temporary file: {error.strerror}") from None

    return router


def _contents(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
