"""Bytes as a token, as a packed value, and as the frames of a spool file.

An input is pieces with `SEPARATOR` between them. One that begins as a MessagePack map gets a sound envelope, so that
the checksums hide nothing from the fuzzer. Any other is left as it is, and so is damage.
"""

from __future__ import annotations

import math
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

from msgspec import msgpack

from retrolog.frame import FOREVER, FrameError, NewerFrameError, enclose
from retrolog.spool import SPOOL
from retrolog.tokens import make_token, parse_token
from retrolog.values import pack, unpack_canonical
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.store import Store
from retroscope.ingest.core import Intake
from retroscope.ingest.spool import Spool
from tools.fuzz.outcomes import check_refusal, read_back
from tools.fuzz.trees import mutate_tree

SEPARATOR = b"\n--\n"
RUN = "0123456789abcdef"
_MAPS = {*range(0x80, 0x90), 0xDE, 0xDF}
_VALUES = [b"hi", [1, -1, 200, None], {"b": 1.5, "a": True}, {"a", 2}, frozenset([frozenset([(1, "x")]), math.inf])]


def check(data: bytes) -> bool:
    pieces = data.split(SEPARATOR)
    _check_token(pieces[0])
    _check_value(pieces[0])
    frames = [enclose(piece) if piece and piece[0] in _MAPS else piece for piece in pieces]
    intake = Intake(Ledger())
    for frame in frames:
        before = intake.events, intake.run(RUN)
        try:
            intake.add(frame, heard_at=0, run_id=RUN)
        except (FrameError, NewerFrameError) as error:
            check_refusal(str(error))
            assert (intake.events, intake.run(RUN)) == before, "a refused frame left a trace"
    if intake.frames:
        _check_spool(b"".join(frames), intake.frames)
    return intake.frames == len(frames)


def _check_token(data: bytes) -> None:
    token = parse_token(data)
    assert token == parse_token(data.decode("latin-1")), "a token means one thing as bytes and another as text"
    assert token is None or make_token(*token).encode() == data, "a token has two spellings"


def _check_value(data: bytes) -> None:
    try:
        value = unpack_canonical(data)
    except ValueError as error:
        assert str(error), "the refusal gives no reason"
    else:
        assert pack(value) == data, "a value has two spellings"


def _check_spool(segment: bytes, sound_frames: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, SPOOL).mkdir()
        Path(folder, SPOOL, f"{RUN}-0000000000.frames").write_bytes(segment)
        store = Store.open(folder)
        try:
            stored_frames = Spool(store).drain()
        except NewerFrameError as error:
            check_refusal(str(error))
        else:
            assert stored_frames >= sound_frames, "damage took a sound frame with it"
            read_back(store)


def _int64s(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}q", *numbers)


def body(sequence: int, *columns: dict[str, Any], **fields: Any) -> bytes:
    """Frame n covers the stamps after 100 (n + 1) up to 100 (n + 2). Each column has two writes, unless it says."""
    since = 100 * (sequence + 1)
    usual = {"log": "app", "variable": "x", "times": _int64s(since + 10, since + 20)}
    place = {"node": "n1", "run": RUN, "sequence": sequence, "started": 101, "since": since, "watermark": since + 100}
    return msgpack.encode(place | {"logs": ["app"], "columns": [usual | column for column in columns]} | fields)


def seeds() -> Iterator[bytes]:
    yield make_token(1 << 60, RUN).encode()
    yield from map(pack, _VALUES)
    columns: list[dict[str, Any]] = [
        {"kind": "int", "numbers": _int64s(7, -(2**63))},
        {"kind": "float", "numbers": struct.pack("<2d", 0.5, math.nan), "keys": ["k", None]},
        {"kind": "bool", "numbers": b"\0\1", "variable": "y"},
        {"kind": "text", "texts": ["a", "é"], "change": "add"},
        {"kind": "unset", "keys": ["k", "j"]},
        {"kind": "packed", "packed": [pack(None), pack([1])], "change": "remove"},
        *({"kind": "packed", "packed": [pack(value)] * 2} for value in _VALUES),
    ]
    for first, second in zip(columns, columns[1:] + columns[:1], strict=True):
        yield body(0, first)
        yield body(0, first) + SEPARATOR + body(1, second, goodbye=True)
    receipts = {"times": _int64s(150), "sent": _int64s(140), "senders": [RUN]}
    losses = [{"cause": "value", "start": 120, "end": FOREVER, "log": "app", "variable": "x"}]
    yield body(0, *columns[:3], receipts=receipts, losses=losses, forked=True)
    yield SEPARATOR.join([body(2, columns[0], restated=True), body(0, columns[1]), body(0), body(1)])
    yield SEPARATOR.join([body(0), enclose(body(1, columns[0]))[:-9], body(2, columns[0])])
    yield body(0) + SEPARATOR + enclose(body(1), version=2)


_EXTREMES = [
    *(None, True, False, [], {}, 0.5),
    *(0, 1, -1, 100, 200, 2**31, FOREVER - 1, FOREVER),
    *("", "\0", "\x1b[2J", "`", "é" * 1024, "time", "key", "app", "add", "remove", "overflow", "clock"),
    *("unset", "bool", "int", "float", "text", "packed", "keys", "change", "goodbye", "restated", "forked"),
    *(_int64s(*pair) for pair in [(), (150,), (150, 150), (200, 101), (FOREVER, -FOREVER - 1), (FOREVER - 1, 0)]),
    struct.pack("<2d", math.inf, -0.0),
    *map(pack, [None, b"", [], {}, set(), [math.nan], {None}, {1, 1.5}, {"": {"": []}}]),
    msgpack.encode(msgpack.Ext(1, b"\x91" * 1500 + b"\x90")),
]


def mutate(data: bytes, random: Random) -> bytes | None:
    pieces = data.split(SEPARATOR)
    at = random.randrange(len(pieces))
    try:
        root = [msgpack.decode(pieces[at])]
        mutate_tree(root, random, _EXTREMES)
        pieces[at : at + 1] = map(msgpack.encode, root)
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None
    return SEPARATOR.join(pieces)
