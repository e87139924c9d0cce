"""The transactional producer on kafka-python."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import kafka
from kafka import OffsetAndMetadata, TopicPartition, errors

from stream_cp.config.kafka import Kafka
from stream_cp.kafka.clients import interface
from stream_cp.kafka.clients.interface import (
    ADMIN_SECONDS,
    MAX_REQUEST_BYTES,
    REQUEST_SECONDS,
    TRANSACTION_SECONDS,
)
from stream_cp.kafka.clients.kafka_python.connecting import call, connect
from stream_cp.kafka.errors import Interrupted
from stream_cp.kafka.records import Membership, Outgoing, TransactionPart, offsets_of


class Writer(interface.Writer):
    """The transactional producer.

    It guards against two things that kafka-python lets commit: a failed send, and an expelled member.
    """

    def __init__(self, settings: Kafka, batch_bytes: int, transactional_id: str) -> None:
        self._producer = connect(
            kafka.KafkaProducer,
            settings,
            transactional_id=transactional_id,
            transaction_timeout_ms=TRANSACTION_SECONDS * 1000,
            batch_size=batch_bytes,
            linger_ms=50,
            retry_backoff_ms=5,  # a transaction is refused until the one before it has completed
            max_request_size=MAX_REQUEST_BYTES,
        )
        self._open = False

    def start(self) -> None:
        call(ADMIN_SECONDS, "starting transactions", self._producer.init_transactions)

    def send(self, parts: Sequence[TransactionPart], membership: Membership) -> list[list[int]]:
        if membership.group_metadata.generation_id < 0:
            raise Interrupted("the broker would not fence this transaction")
        return call(TRANSACTION_SECONDS, "writing", lambda: self._send_all(parts, membership))

    def commit(self) -> None:
        call(TRANSACTION_SECONDS, "committing", self._producer.commit_transaction)
        self._open = False

    def close(self) -> None:
        """Aborts an open transaction, and stops the producer at once.

        kafka-python's `close` first waits for every send, and gives up before it has closed anything.
        """
        if self._open:
            with suppress(Exception):
                call(1, "aborting", self._producer.abort_transaction)
        sender = self._producer._sender
        sender.force_close()
        sender.join(REQUEST_SECONDS + 1)
        # This fails the requests that were never answered, and so frees the threads that wait for them.
        self._producer._transaction_manager.authentication_failed(errors.Cancelled())
        with suppress(errors.KafkaError):
            self._producer.close(timeout=0)

    def _send_all(self, parts: Sequence[TransactionPart], membership: Membership) -> list[list[int]]:
        # The metadata ends in NUL, because confluent-kafka reads it as a C string and would overrun it.
        offsets = {
            TopicPartition(*at): OffsetAndMetadata(to.offset, f"{to.metadata}\0")
            for at, to in offsets_of(parts).items()
        }
        producer, self._open = self._producer, True
        producer.begin_transaction()
        # 1. The records.
        sends, landed = self._send([record for part in parts for record in part.records]), []
        start = 0
        for part in parts:
            landed.append([sends[start + end].get().offset for end in part.first_and_last])
            start += len(part.records)
        # 2. Only then the offsets, with the generation that the broker checks.
        producer.send_offsets_to_transaction(offsets, membership.group_metadata)
        return landed

    def _send(self, records: Sequence[Outgoing]) -> list[Any]:
        """Sends the records and returns their futures, once every one has succeeded."""
        send, sends = self._producer.send, []
        try:
            for record in records:
                topic, partition = record.to
                headers = [(name, raw or b"") for name, raw in record.headers] if record.headers else None
                sends.append(send(topic, record.value, record.key, headers, partition, record.timestamp))
            self._producer.flush()
        finally:
            failed = [
                (sent.exception, each.to)
                for each, sent in zip(records, sends, strict=False)
                if sent.exception
            ]
            if failed:  # a good record in a refused batch gets a general error, which hides the cause
                error, to = min(failed, key=lambda failure: type(failure[0]) is errors.KafkaError)
                raise type(error)(", ".join([*map(str, error.args[:1]), f"writing to {to}"]))
        for sent in sends:
            if not sent.is_done:
                sent.get()
        return sends
