"""Which reader a file needs, told from its first bytes and its extension."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable
from typing import BinaryIO

import msgspec

from retroscope.ingest.formats.contents import Contents
from retroscope.ingest.formats.errors import BadFile
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.from_answers import is_csv_answer, is_jsonl_answer, read_csv_answer, read_jsonl_answer
from retroscope.ingest.formats.from_containers import CRI_LINE, read_cri, read_docker
from retroscope.ingest.formats.from_csv import read_csv
from retroscope.ingest.formats.from_jsonl import read_json, read_jsonl
from retroscope.ingest.formats.from_otlp import read_otlp
from retroscope.ingest.formats.from_otlp_logs import read_otlp_logs
from retroscope.ingest.formats.from_parquet import read_parquet
from retroscope.ingest.formats.from_text import read_text
from retroscope.ingest.formats.rows import RowCollector

Reader = Callable[[BinaryIO, RowCollector, Callable[[int], None]], Contents]

START_BYTES = 1 << 18  # how much of a file `reader_for` should see, after any NUL bytes
_BY_START: dict[bytes, Reader] = {
    rb'\s*\{\s*"resourceSpans"': read_otlp,
    rb'\s*\{\s*"resourceLogs"': read_otlp_logs,
    rb"\s*(\[\s*[{\]]|\{\s*\n)": read_json,
    CRI_LINE.encode(): read_cri,
}
_BY_EXTENSION: dict[str, Reader] = {
    ".jsonl": read_jsonl,
    ".ndjson": read_jsonl,
    ".json": read_jsonl,
    ".csv": read_csv,
    ".tsv": read_csv,
    ".parquet": read_parquet,
}
# A log of JSON may begin with a banner, or in the middle of a line. In CSV, a quote in a cell is doubled.
_JSON_LINE = re.compile(rb'\A\s*\{\s*["}]|^\{\s*"[^"]', re.MULTILINE)


def reader_for(start: bytes, extension: str, options: ImportOptions) -> Reader:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadFile(f"the byte 0x{start[0]:02x} is not UTF-8 text. Save the file as UTF-8", 1)
    if options.patterns:
        return read_text
    start = start.removeprefix(codecs.BOM_UTF8).lstrip(b"\0")
    for form, reader in _BY_START.items():
        if re.match(form, start):
            return reader
    if _is_docker(start):
        return read_docker
    if options.node is None and options.node_name is None:
        if is_jsonl_answer(start):
            return read_jsonl_answer
        if is_csv_answer(start):
            return read_csv_answer
    if extension in _BY_EXTENSION:
        return _BY_EXTENSION[extension]
    if start.startswith(b"PAR1"):
        return read_parquet
    return read_jsonl if _JSON_LINE.search(start) else read_csv


def _is_docker(start: bytes) -> bool:
    try:
        first = msgspec.json.decode(start.partition(b"\n")[0], type=dict)
    except (msgspec.DecodeError, UnicodeError, RecursionError):  # the reader will name the line
        return False
    has_fields = first.keys() - {"attrs"} == {"log", "stream", "time"}
    return has_fields and type(first["log"]) is str and first["stream"] in ("stdout", "stderr")
