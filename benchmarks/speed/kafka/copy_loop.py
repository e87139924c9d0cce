"""The least that an exactly-once program on kafka-python can do: copy bytes, without looking at them."""

import gc
import sys

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata


def main(address, group, source, target):
    consumer = KafkaConsumer(
        source,
        bootstrap_servers=address,
        group_id=group,
        isolation_level="read_committed",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        fetch_max_wait_ms=50,
        max_poll_records=10_000,
        max_partition_fetch_bytes=2**22,
        metrics_enabled=False,
    )
    producer = KafkaProducer(
        bootstrap_servers=address,
        transactional_id=group,
        batch_size=2**18,
        linger_ms=50,
        retry_backoff_ms=5,  # a transaction is refused until the one before it has completed
        metrics_enabled=False,
    )
    producer.init_transactions()
    send = producer.send
    while True:
        if not (fetched := consumer.poll(1_000)):
            continue
        producer.begin_transaction()
        for (_, partition), records in fetched.items():
            for record in records:
                send(target, record.value, record.key, partition=partition)
        producer.flush()
        offsets = {at: OffsetAndMetadata(records[-1].offset + 1, "", -1) for at, records in fetched.items()}
        producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
        producer.commit_transaction()


if __name__ == "__main__":
    gc.freeze()  # as `stream-cp run` does
    gc.set_threshold(100_000)
    main(*sys.argv[1:])
