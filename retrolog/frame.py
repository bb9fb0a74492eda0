"""The frame: what a client sends and ingest reads. docs/frame-format.md specifies the bytes."""

from __future__ import annotations

import struct
import zlib
from typing import Annotated, Literal

from msgspec import DecodeError, Meta, Struct, msgpack

from retrolog.values import INT_MAX

VERSION = 2  # a frame of version 1 has no other fields than these, and reads the same
MAGIC = b"\xc1RLF"  # 0xC1 begins neither a UTF-8 character nor a MessagePack value
MAX_FRAME_BYTES = 900_000  # under the megabyte that a Kafka broker takes by default
MAX_NAME_BYTES = 1024
FOREVER = INT_MAX
MAX_TTL_NS = 3660 * 86_400 * 10**9
MARK_DIGITS = 3  # this many digits of a run's id tell where it logs to
_REASON_END_CHARACTERS = 100

# Every version keeps this envelope, so that a reader can tell a newer frame from a damaged one.
_FIELDS = struct.Struct("<4sIII")  # magic, version, the body's size, the body's CRC-32
_CHECKSUM = struct.Struct("<I")  # the CRC-32 of those fields: a damaged size must not pass for a frame still arriving
HEADER_BYTES = _FIELDS.size + _CHECKSUM.size

Stamp = Annotated[int, Meta(ge=0, le=FOREVER - 1)]
Name = Annotated[str, Meta(max_length=MAX_NAME_BYTES)]
RunId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
Kind = Literal["unset", "bool", "int", "float", "text", "packed"]
Change = Literal["add", "remove"]
Cause = Literal["overflow", "value", "clock", "misplaced"]


class FrameError(ValueError):
    """The bytes are not a frame that can be stored. The reason may quote them, so it is cut short and escaped."""

    def __init__(self, reason: str) -> None:
        if len(reason) > 2 * _REASON_END_CHARACTERS:
            reason = f"{reason[:_REASON_END_CHARACTERS]}...{reason[-_REASON_END_CHARACTERS:]}"
        super().__init__("".join(each if each.isprintable() else ascii(each)[1:-1] for each in reason))


class NewerFrameError(Exception):
    """The frame is whole, but of a later version. It is no FrameError, because it must be kept, not set aside."""


class Column(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Writes of one kind to one variable. `times` and `numbers` are little-endian arrays."""

    log: Name
    variable: Name
    kind: Kind
    times: bytes
    numbers: bytes = b""  # for bool, int and float
    texts: list[str] = []
    packed: list[bytes] = []
    keys: list[Name | None] = []  # empty when no write has a key
    change: Change | None = None
    ttl_ns: Annotated[int, Meta(ge=0, le=MAX_TTL_NS)] = 0  # each write is unset this much later; 0 is never


class Receipts(Struct, forbid_unknown_fields=True):
    times: bytes
    sent: bytes
    senders: list[RunId]


class Loss(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An interval, both ends included, in which the node's stored state may be wrong. None means "any"."""

    cause: Cause
    start: Stamp
    end: Annotated[int, Meta(ge=0, le=FOREVER)]
    log: Name | None = None
    variable: Name | None = None


class Child(Struct, frozen=True, forbid_unknown_fields=True):
    """A forked child that has begun a run. Its parent tells of it, in case none of its own frames arrives."""

    run: RunId
    started: Stamp


class Frame(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """All the events of one run after `since`, up to and including `watermark`."""

    node: Name
    run: RunId
    sequence: Stamp
    started: Stamp
    since: Stamp
    watermark: Stamp
    logs: list[Name] = []
    columns: list[Column] = []
    receipts: Receipts | None = None
    losses: list[Loss] = []
    goodbye: bool = False
    forked: bool = False
    restated: bool = False
    rewinds: Stamp = 0  # how often the run has set its clock back to the wall clock, before this frame
    children: list[Child] = []


_encode_body = msgpack.Encoder().encode
_decode_body = msgpack.Decoder(Frame).decode


def encode_frame(frame: Frame) -> bytes:
    return enclose(_encode_body(frame))


def enclose(body: bytes, version: int = VERSION) -> bytes:
    fields = _FIELDS.pack(MAGIC, version, len(body), zlib.crc32(body))
    return b"".join((fields, _CHECKSUM.pack(zlib.crc32(fields)), body))


def frame_size(data: bytes, offset: int = 0) -> int | None:
    """Return the size of the frame that starts at the offset, or None if no sound header is there."""
    if len(data) - offset < HEADER_BYTES:
        return None
    magic, _, body_bytes, _ = _FIELDS.unpack_from(data, offset)
    end = offset + _FIELDS.size
    if magic != MAGIC or _CHECKSUM.unpack_from(data, end)[0] != zlib.crc32(data[offset:end]):
        return None
    return HEADER_BYTES + int(body_bytes)


def frame_version(data: bytes, offset: int = 0) -> int:
    """Return the version in a sound header, or raise NewerFrameError if this release cannot read it."""
    version: int = _FIELDS.unpack_from(data, offset)[1]
    if version > VERSION:
        raise NewerFrameError(
            f"a client wrote frame version {version}, and this release reads up to {VERSION}: upgrade Retroscope"
        )
    return version


def decode_frame(data: bytes) -> Frame:
    """Check the envelope and the type of each field. Whether the fields agree with each other is for ingest to say."""
    size_bytes = frame_size(data)
    if size_bytes is None:
        raise FrameError("the frame's header is missing or damaged")
    if frame_version(data) < 1:
        raise FrameError("frame versions start at 1")
    if size_bytes != len(data):
        raise FrameError(f"the frame has {len(data)} bytes, but its header says {size_bytes}")
    if size_bytes > MAX_FRAME_BYTES:
        raise FrameError(f"the frame has {size_bytes} bytes, and may have at most {MAX_FRAME_BYTES}")
    body = memoryview(data)[HEADER_BYTES:]
    if zlib.crc32(body) != _FIELDS.unpack_from(data)[3]:
        raise FrameError("the frame's body does not match its checksum")
    try:
        return _decode_body(body)
    except (DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise FrameError(f"the frame's body is malformed: {error}") from error
