"""The transactional producer on confluent-kafka."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaException, TopicPartition

from stream_cp.config.kafka import Kafka
from stream_cp.errors import RunError
from stream_cp.kafka.clients import interface
from stream_cp.kafka.clients.confluent.connecting import close_or_abandon, connect, translated
from stream_cp.kafka.clients.deadline import within
from stream_cp.kafka.clients.interface import ADMIN_SECONDS, MAX_REQUEST_BYTES, TRANSACTION_SECONDS
from stream_cp.kafka.records import Membership, TransactionPart, offsets_of


class Writer(interface.Writer):
    """The transactional producer.

    It checks no single send, because librdkafka refuses to commit a transaction in which one has failed.
    """

    def __init__(self, settings: Kafka, batch_bytes: int, transactional_id: str) -> None:
        tuning = {
            "transactional.id": transactional_id,
            "transaction.timeout.ms": TRANSACTION_SECONDS * 1000,
            "batch.size": batch_bytes,
            "linger.ms": 50,
            "message.max.bytes": MAX_REQUEST_BYTES,
            "queue.buffering.max.messages": 0,  # no limit: a transaction has its own
            # If the group's coordinator has died, `send_offsets_to_transaction` can ignore its timeout and
            # block until some connection changes state (librdkafka issues 5456 and 5511). This makes one.
            "connections.max.idle.ms": TRANSACTION_SECONDS * 1000,
        }
        self._producer: Any = connect(confluent_kafka.Producer, settings, tuning)
        self._open = False

    def start(self) -> None:
        with translated("starting transactions"):
            within(ADMIN_SECONDS, "starting transactions", self._start)

    def send(self, parts: Sequence[TransactionPart], membership: Membership) -> list[list[int]]:
        with translated("writing"):
            return within(TRANSACTION_SECONDS, "writing", lambda: self._send_all(parts, membership))

    def commit(self) -> None:
        with translated("committing"):
            within(TRANSACTION_SECONDS, "committing", self._commit)
        self._open = False

    def close(self) -> None:
        close_or_abandon("writer", self._close)

    def _start(self) -> None:
        self._producer.init_transactions(ADMIN_SECONDS)

    def _commit(self) -> None:
        self._producer.commit_transaction(TRANSACTION_SECONDS)

    def _send_all(self, parts: Sequence[TransactionPart], membership: Membership) -> list[list[int]]:
        """Opens a transaction, and sends its records and then its offsets.

        Each call has its own timeout too, so that an abandoned one ends and releases the producer.
        """
        offsets = [TopicPartition(*at, *to) for at, to in offsets_of(parts).items()]
        self._producer.begin_transaction()
        self._open = True
        # 1. The records.
        landed = [self._send(part) for part in parts]
        if self._producer.flush(TRANSACTION_SECONDS):
            raise TimeoutError
        # 2. Only then the offsets, with the generation that the broker checks.
        self._producer.send_offsets_to_transaction(offsets, membership.group_metadata, TRANSACTION_SECONDS)
        return [[ends[index] for index in sorted(ends)] for ends in landed]

    def _close(self) -> None:
        if self._open:
            with suppress(KafkaException):
                self._producer.abort_transaction(1)
        # The producer closes with its last reference. A traceback would keep one in a local variable alive.
        del self._producer

    def _send(self, part: TransactionPart) -> dict[int, int]:
        """Produces the records. Delivery reports fill the result with the first and last offset, by index."""
        landed: dict[int, int] = {}

        def on_delivery(index: int, _: object, message: Any) -> None:
            landed[index] = -1 if (offset := message.offset()) is None else offset

        callbacks: list[Any] = [None] * len(part.records)
        for index in part.first_and_last:
            callbacks[index] = partial(on_delivery, index)
        try:
            for record, callback in zip(part.records, callbacks, strict=True):
                topic, number = record.to
                if record.headers or record.timestamp:
                    extras = {"headers": list(record.headers), "timestamp": record.timestamp or 0}
                    self._producer.produce(topic, record.value, record.key, number, callback, **extras)
                else:
                    self._producer.produce(topic, record.value, record.key, number, callback)
        except BufferError:
            raise RunError("a transaction does not fit in kafka.options.queue.buffering: raise it") from None
        return landed
