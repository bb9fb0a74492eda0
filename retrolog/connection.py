"""Settings into a running node. This is the one place where the client raises."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from retrolog.durable import DurablePump
from retrolog.node import Node
from retrolog.pump import Pump, Settings
from retrolog.redaction import redact
from retrolog.signals import is_from_handler
from retrolog.spool import make_spool, spool_destination
from retrolog.steps import as_name
from retrolog.tokens import NOWHERE, mark_of
from retrolog.transport import Destination
from retrolog.urls import has_login, is_misplaced_url

MIN_BUFFER_BYTES = 4096
_MAX_SKEW_S = 366 * 86_400
_LATEST_WALL_NS = 9 * 10**18  # in the year 2255; with the greatest skew, stamps still fit in 64 bits


def connect(
    url: str | os.PathLike[str] | None = None,
    node: str | None = None,
    *,
    durable: bool | None = None,
    buffer_bytes: int = 32 << 20,
    max_skew_s: float = 60.0,
    wall_ns: Callable[[], int] = time.time_ns,
    kafka: Mapping[str, str | os.PathLike[str]] | None = None,
) -> Node:
    """Start a run of a node. Raises ValueError for a bad setting, and OSError for a folder that cannot be written.

    `url` defaults to RETROLOG_URL; with none, or an empty one, nothing is recorded and the clock still propagates.
    `node` defaults to RETROLOG_NODE, and else to the first of HOST, HOST_2 and so on that no other run holds.
    With `durable`, which defaults to RETROLOG_DURABLE for a folder, a step is in the spool when its call returns.
    Up to `buffer_bytes` of frames wait for the transport. A peer's stamp more than `max_skew_s` ahead of
    `wall_ns()`, in epoch nanoseconds, is refused.
    `kafka` holds the compression, TLS and SASL settings of a kafka:// URL, which default to RETROLOG_KAFKA_*.
    """
    url = os.environ.get("RETROLOG_URL", "") if url is None else os.fspath(url)
    given = (os.environ.get("RETROLOG_NODE") or None) if node is None else node
    name = as_name(socket.gethostname() if given is None else given)
    if not name:
        raise ValueError("a node needs a name")
    if has_login(name):
        raise ValueError("a node's name is stored, so it cannot be a URL with a login")
    if not isinstance(buffer_bytes, int) or buffer_bytes < MIN_BUFFER_BYTES:
        raise ValueError(f"buffer_bytes must be an integer of at least {MIN_BUFFER_BYTES}, not {buffer_bytes!r}")
    if not isinstance(max_skew_s, int | float) or not 0 <= max_skew_s <= _MAX_SKEW_S:
        raise ValueError(f"max_skew_s must be from 0 to {_MAX_SKEW_S} seconds, not {max_skew_s!r}")
    if wall_ns is not time.time_ns:
        wall_ns = _guarded(wall_ns)
    pump = DurablePump if _is_durable(url, durable) else Pump
    destination_of, mark = _destination(url, kafka)
    settings = Settings(name, given is None, destination_of, mark, wall_ns, round(max_skew_s * 1e9), buffer_bytes)
    return Node(pump(settings))


def _is_durable(url: str, durable: bool | None) -> bool:
    if durable is not None and not isinstance(durable, bool):
        raise ValueError(f"durable must be True, False or None, not {durable!r}")
    if url.startswith("kafka://") and durable:
        raise ValueError("durable=True needs a folder: a write to Kafka cannot be stored before its call returns")
    if not url or url.startswith("kafka://"):
        return False
    if durable is not None:
        return durable
    setting = os.environ.get("RETROLOG_DURABLE", "")
    if setting not in ("", "0", "1"):
        raise ValueError(f"RETROLOG_DURABLE must be 1 or 0, not {redact(setting)!r}")
    return setting == "1"


def _destination(
    url: str, kafka: Mapping[str, str | os.PathLike[str]] | None
) -> tuple[Callable[[str], Destination] | None, str]:
    """Return where a node of any name logs to, and the mark of its runs."""
    if url.startswith("kafka://"):
        from retrolog.kafka_settings import parse_topic

        topic = parse_topic(url, kafka)
        try:
            from retrolog.kafka import kafka_destination
        except ModuleNotFoundError as error:
            raise ValueError(f"a kafka:// URL needs the `kafka` extra: {error}") from error
        return partial(kafka_destination, topic), mark_of(f"kafka:{topic.name}")
    if url.startswith("kafka:"):  # as `Path` leaves it, with one slash
        raise ValueError("a Kafka URL has the form kafka://HOST:PORT/TOPIC, and must be given as text")
    if is_misplaced_url(url):
        raise ValueError(f"cannot log to {redact(url)}: give the folder of a store, or a kafka:// URL")
    if not url:
        return None, NOWHERE
    return partial(spool_destination, make_spool(Path(url))), mark_of(f"folder:{Path(url).resolve()}")


def _guarded(wall_ns: Callable[[], int]) -> Callable[[], int]:
    """Check an injected clock now, and let the logical counter carry on whenever it fails later."""

    def read() -> int:
        try:
            now = wall_ns()
            if type(now) is int and 0 <= now <= _LATEST_WALL_NS:
                return now
        except Exception as error:
            if is_from_handler(error):
                raise
        return -1

    if read() < 0:
        raise ValueError("wall_ns must be a function that returns epoch nanoseconds as an int")
    return read
