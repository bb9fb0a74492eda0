"""A manifest: the one file whose appearance commits some blocks, and the ledger that goes with them."""

from __future__ import annotations

import secrets
import zlib

import msgspec

from retroscope.blockstore.block import Block
from retroscope.blockstore.files import StoreError
from retroscope.blockstore.ledger import Ledger

FORMAT_VERSION = 2


class Versioned(msgspec.Struct, frozen=True):
    format: int


class Manifest(Versioned, frozen=True):
    blocks: tuple[Block, ...]
    ledger: Ledger
    replaces: tuple[str, ...] = ()  # manifests whose whole content is in this one
    follows: tuple[str, ...] = ()  # earlier manifests, whose loss would otherwise leave no trace


def fresh_name(now: int) -> str:
    """Return the start of a file name that is unique, and sorts by age."""
    return f"{now:019d}-{secrets.token_hex(6)}"


def written_at(name: str) -> int | None:
    """Return the time in a name that began with `fresh_name`; None for a stranger's file."""
    return int(name[:19]) if name[:19].isdecimal() and name[19:20] == "-" else None


def encode_manifest(manifest: Manifest, now: int) -> tuple[str, bytes]:
    data = msgspec.json.encode(manifest, order="deterministic")
    return f"{fresh_name(now)}-{zlib.crc32(data):08x}.json", data


def decode_manifest(name: str, data: bytes) -> Manifest | None:
    """Return None for a damaged manifest."""
    if not name.endswith(f"-{zlib.crc32(data):08x}.json"):
        return None
    try:
        _refuse_newer(msgspec.json.decode(data, type=Versioned).format)
        return msgspec.json.decode(data, type=Manifest)
    except msgspec.DecodeError:
        return None


def version_of(data: bytes) -> int:
    try:
        _refuse_newer(version := msgspec.json.decode(data, type=Versioned).format)
    except msgspec.DecodeError as error:
        raise StoreError(f"the store's format version cannot be read: {error}") from error
    return version


def _refuse_newer(version: int) -> None:
    if version > FORMAT_VERSION:
        raise StoreError(
            f"the store has format version {version}, and this Retroscope reads up to {FORMAT_VERSION}: upgrade it"
        )
