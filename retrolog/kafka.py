"""The transport to a Kafka topic.

kafka-python blocks while a broker is away, and buffers without limit. So a thread of this module owns the producer,
and hands it a bounded window of frames, each of which is kept until the broker has acknowledged it.
"""

from __future__ import annotations

import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any

from kafka import KafkaProducer
from kafka.codec import has_zstd
from kafka.errors import InvalidRecordError, InvalidTimestampError, KafkaTimeoutError
from kafka.net.compat import KafkaNetClient as Client
from kafka.net.inet import KafkaNetSocket

from retrolog.clockfile import user_clock_file
from retrolog.kafka_settings import KafkaTopic
from retrolog.transport import Destination

WINDOW_BYTES = 2 << 20
_SLOT_BYTES = 2000  # what the producer spends on a record, beside its bytes
_RETRY_S = 0.5
_PATIENCE_S = 2.0
_NO_TIMESTAMP = -1
_REFUSED_TIME = (InvalidTimestampError, InvalidRecordError)  # the library reports the second for a batch of several


def kafka_destination(topic: KafkaTopic, node: str) -> Destination:
    """Touches no network."""
    if topic.compression == "zstd" and not has_zstd():
        raise ValueError("zstd compression needs the package zstandard, which the `kafka` extra installs")
    return Destination(lambda run_id: KafkaWriter(topic, node), user_clock_file(str(topic), node))


class _Dialer(KafkaNetSocket):  # type: ignore[misc]
    """Closes a socket that did not connect. The library leaves it to a garbage collector that the host may not run."""

    SCHEMES = ("retrolog",)  # the library picks its dialer by the scheme of `proxy_url`

    async def sock_connect(self, net: Any, sock: socket.socket, *address: Any, **options: Any) -> Any:
        try:
            return await super().sock_connect(net, sock, *address, **options)
        except BaseException:
            sock.close()
            raise


class _Producer(KafkaProducer):  # type: ignore[misc]
    """A producer that only its owner closes.

    The library's exit handler would run before the node's goodbye. In a forked child, it and the finalizer would wait
    for a thread that is not there.
    """

    def __init__(self, **settings: Any) -> None:
        with ExitStack() as on_failure:
            # When it finds no broker, the constructor leaves its client's sockets open.
            super().__init__(kafka_client=lambda **own: on_failure.enter_context(closing(Client(**own))), **settings)
            on_failure.pop_all()

    def _cleanup_factory(self) -> Callable[[], None]:
        return lambda: None

    def __del__(self) -> None:
        pass

    def abandon(self) -> None:
        """Stop at once. With records pending, `close` raises and leaves the producer's thread running."""
        self._unregister_cleanup()
        self._sender.force_close()


class KafkaWriter:
    def __init__(self, topic: KafkaTopic, node: str) -> None:
        self._topic = topic
        self._key = node.encode()
        self._partition: int | None = None
        self._timestamp_ms: int | None = None  # None has the producer read the host's clock
        self._window: deque[bytes] = deque()
        self._window_bytes = 0
        self._changed = threading.Condition()
        self._error: Exception | None = None
        self._closed = False
        threading.Thread(target=self._run, name="retrolog-kafka", daemon=True).start()

    def send(self, frame: bytes) -> bool:
        with self._changed:
            self._raise_error()
            if self._window_bytes >= WINDOW_BYTES:
                return False
            self._window.append(frame)
            self._window_bytes += len(frame) + _SLOT_BYTES
            self._changed.notify_all()
        return True

    def confirm(self, timeout_s: float) -> bool:
        with self._changed:
            self._raise_error()
            return self._changed.wait_for(lambda: not self._window, timeout_s)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _raise_error(self) -> None:
        """Raise each of the thread's errors once, so that the node's statistics show it."""
        error, self._error = self._error, None
        if error:
            raise error

    def _run(self) -> None:
        while not self._closed:
            try:
                producer = self._connect()
                try:
                    while frames := self._waiting_frames():
                        self._deliver(producer, frames)
                finally:
                    producer.abandon()
            except Exception as error:
                # A record that failed may have been written all the same. Ingest skips the second copy.
                self._error = ConnectionError(f"cannot write to {self._topic}: {error}")
                time.sleep(_RETRY_S)

    def _connect(self) -> _Producer:
        return _Producer(
            bootstrap_servers=list(self._topic.servers),
            client_id="retrolog",
            compression_type=self._topic.compression,
            acks="all",
            # Frames carry their own sequence numbers, and one request at a time keeps them in order.
            enable_idempotence=False,
            max_in_flight_requests_per_connection=1,
            batch_size=1 << 18,
            bootstrap_timeout_ms=_PATIENCE_S * 2000,
            max_block_ms=_PATIENCE_S * 2000,
            reconnect_backoff_max_ms=1000,
            proxy_url="retrolog://",
            metrics_enabled=False,
            **self._topic.security,
        )

    def _waiting_frames(self) -> list[bytes]:
        """Wait for frames. There are none once the writer is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._window or self._closed)
            return [] if self._closed else list(self._window)

    def _deliver(self, producer: _Producer, frames: list[bytes]) -> None:
        topic = self._topic.name
        partitions = producer.partitions_for(topic)
        if self._partition not in partitions:
            self._partition = None  # the topic was made anew, with fewer partitions
        receipts = [
            producer.send(topic, frame, self._key, partition=self._partition, timestamp_ms=self._timestamp_ms)
            for frame in frames
        ]
        for receipt in receipts:
            if not self._wait(receipt, lambda: producer.partitions_for(topic) >= partitions):
                return
            if isinstance(receipt.exception, _REFUSED_TIME) and self._timestamp_ms is None:
                # The broker refuses the host's clock, but takes a record with no time. That is not the first choice,
                # since such a record expires with the newest one in its segment that has a time, however old.
                self._timestamp_ms = _NO_TIMESTAMP
                return
            # The run stays where its key first put it, even if the topic gains partitions.
            self._partition = receipt.get().partition
            with self._changed:
                self._window_bytes -= len(self._window.popleft()) + _SLOT_BYTES
                self._changed.notify_all()

    def _wait(self, receipt: Any, has_its_partitions: Callable[[], bool]) -> bool:
        """Wait until the producer has delivered a record or given it up. False if the writer was closed first."""
        while not (receipt.is_done or self._closed):
            with suppress(KafkaTimeoutError, *_REFUSED_TIME):
                receipt.get(_PATIENCE_S)
            if not receipt.is_done:
                self._error = ConnectionError(f"cannot write to {self._topic}: the broker does not answer")
                if not has_its_partitions():  # the producer would try a partition that is gone for two minutes
                    raise ConnectionError("the topic has lost partitions")
        return not self._closed
