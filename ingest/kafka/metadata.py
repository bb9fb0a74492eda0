"""Kafka's Metadata request in version 10, the first that gives a topic's id (KIP-516). aiokafka stops at version 5."""

from __future__ import annotations

import base64
import struct
from typing import Any

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Int64, Schema, TaggedFields

from retroscope.ingest.kafka.feeds import Listing

_TEXT = CompactString("utf-8")
_UUID = Schema(("high", Int64), ("low", Int64))
_NO_ID = (0, 0)
_TAGS = ("tags", TaggedFields)
_BROKERS = CompactArray(("node_id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)
_PARTITIONS = CompactArray(
    ("error_code", Int16),
    ("partition", Int32),
    ("leader", Int32),
    ("leader_epoch", Int32),
    ("replicas", CompactArray(Int32)),
    ("isr", CompactArray(Int32)),
    ("offline_replicas", CompactArray(Int32)),
    _TAGS,
)
_TOPICS = CompactArray(
    ("error_code", Int16),
    ("topic", _TEXT),
    ("topic_id", _UUID),
    ("is_internal", Boolean),
    ("partitions", _PARTITIONS),
    ("topic_authorized_operations", Int32),
    _TAGS,
)


class _Response10(Response):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", _BROKERS),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        ("topics", _TOPICS),
        ("cluster_authorized_operations", Int32),
        _TAGS,
    )


class _Request10(RequestStruct):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    FLEXIBLE_VERSION = True
    RESPONSE_TYPE = _Response10
    SCHEMA = Schema(
        ("topics", CompactArray(("topic_id", _UUID), ("topic", _TEXT), _TAGS)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
        _TAGS,
    )


class ListingRequest(Request[MetadataRequest_v4 | _Request10]):  # type: ignore[misc]
    """Asks about one topic, in the later version if the broker knows it. It never makes the broker create the topic."""

    API_KEY = 3

    def __init__(self, topic: str) -> None:
        self._topic = topic

    def build(self, request_struct_class: type[Any]) -> Any:
        if request_struct_class is _Request10:
            return _Request10([(_NO_ID, self._topic, {})], False, False, False, {})
        return MetadataRequest_v4([self._topic], False)


def listing_in(response: Any) -> Listing | None:
    """Return None if the topic does not exist, or may not be described. The id is spelled as by Kafka's own tools."""
    topic = response.to_object()["topics"][0]
    if topic["error_code"] or not topic["partitions"]:
        return None
    halves = tuple(topic.get("topic_id", {}).values())
    topic_id = base64.urlsafe_b64encode(struct.pack(">qq", *halves)).rstrip(b"=").decode() if any(halves) else ""
    return Listing(topic_id, len(topic["partitions"]))
