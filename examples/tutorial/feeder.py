"""Plays the application of docs/tutorial.md: sends deliveries to Kafka, and prints intervals as they return.

It draws rows of deliveries.csv at random, 20 a second, and sends each label 30 deliveries after its event.
"""

import argparse
import csv
import json
import random
import sys
import time
import tomllib
import uuid
from collections import deque
from contextlib import suppress
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaTimeoutError

RATE, DELAY = 20, 30
HERE = Path(__file__).parent
CONFIG = tomllib.loads((HERE / "config.toml").read_text())
EVENTS, LABELS, INTERVALS = (CONFIG[section]["topic"] for section in ("events", "labels", "output"))


def make_topics(brokers):
    try:
        with KafkaAdminClient(bootstrap_servers=brokers) as admin:
            for topic in {EVENTS, LABELS, INTERVALS} - set(admin.list_topics()):
                admin.create_topics({topic: {"num_partitions": 1}}, wait_for_metadata=True)
    except KafkaTimeoutError:
        sys.exit(f"No Kafka answers at {brokers}: start one with `make broker`.")


def feed(producer, consumer, seconds):
    rows, waiting = [*csv.DictReader((HERE.parent / "deliveries.csv").read_text().splitlines())], deque()

    def send(topic, record):  # an event and its label have the same key, so they reach the same partition
        producer.send(topic, json.dumps(record).encode(), key=record["id"].encode())

    with suppress(KeyboardInterrupt):
        for number in range(1, seconds * RATE + 1):
            id, row = uuid.uuid4().hex[:8], random.choice(rows)
            send(EVENTS, {"id": id, "city": row["city"], "estimate": float(row["estimate"])})
            waiting.append({"id": id, "minutes": float(row["minutes"])})
            if len(waiting) > DELAY:
                send(LABELS, waiting.popleft())
            if number % (5 * RATE) == 0:
                batches = [*consumer.poll(timeout_ms=500, max_records=100_000).values()]
                latest = batches[-1][-1].value.decode() if batches else "no interval yet"
                print(f"{number:,} sent; {latest}", flush=True)
            time.sleep(1 / RATE)
    for label in waiting:
        send(LABELS, label)
    producer.flush()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=900)
    parser.add_argument("--brokers", default=CONFIG["kafka"]["bootstrap_servers"])
    given = parser.parse_args()
    make_topics(given.brokers)
    # Without read_committed, a reader also sees the output of transactions that a worker never finished.
    reading = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
    with (
        KafkaProducer(bootstrap_servers=given.brokers) as producer,
        KafkaConsumer(INTERVALS, bootstrap_servers=given.brokers, **reading) as consumer,
    ):
        feed(producer, consumer, given.seconds)
