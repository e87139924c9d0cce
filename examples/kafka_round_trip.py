"""Feeds Kafka with made-up delivery estimates and their late labels, then reads the intervals back.

make broker                            # one terminal
python examples/kafka_round_trip.py    # a second: makes the topics, and feeds them
stream-cp run examples/kafka.toml      # a third: the worker
"""

import json
import random
import sys
import time
import tomllib
import uuid
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaTimeoutError

ORDERS, DELAY = 2_000, 30

path = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("kafka.toml")
config = tomllib.loads(path.read_text())
brokers = config["kafka"]["bootstrap_servers"]
events, labels, regions = (config[section]["topic"] for section in ("events", "labels", "output"))

try:
    admin = KafkaAdminClient(bootstrap_servers=brokers)
except KafkaTimeoutError:
    sys.exit(f"No Kafka answers at {brokers}: start one with `make broker`.")
with admin:
    if missing := {events, labels, regions} - set(admin.list_topics()):
        admin.create_topics({topic: {"num_partitions": 2} for topic in missing}, wait_for_metadata=True)

rng, run = random.Random(0), uuid.uuid4().hex[:6]
ids = [f"order-{run}-{number}" for number in range(ORDERS)]
estimates = {id: round(rng.uniform(20, 50)) for id in ids}
arrivals = {id: round(estimates[id] + rng.gauss(0, 4), 1) for id in ids}

with KafkaProducer(bootstrap_servers=brokers) as producer:
    start = int(time.time() * 1000) - ORDERS - DELAY  # as if an order had come each millisecond
    for number, id in enumerate(ids):
        # One key for both records, so that they reach the same partition.
        event, label = {"id": id, "prediction": estimates[id]}, {"id": id, "label": arrivals[id]}
        producer.send(events, json.dumps(event).encode(), id.encode(), timestamp_ms=start + number)
        producer.send(labels, json.dumps(label).encode(), id.encode(), timestamp_ms=start + number + DELAY)
print(f"Sent {ORDERS:,} orders. Waiting for `stream-cp run {path}` to answer.", flush=True)

intervals = {}
# Without read_committed, a reader also sees what a killed worker left unfinished.
options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
with KafkaConsumer(regions, bootstrap_servers=brokers, **options) as consumer:
    for message in consumer:
        region = json.loads(message.value)
        if region["id"] in arrivals:
            intervals[region["id"]] = region
        if len(intervals) == ORDERS:
            break

calibrated = [region for region in intervals.values() if region["status"] == "calibrated"]
covered = sum(region["lower"] <= arrivals[region["id"]] <= region["upper"] for region in calibrated)
print("The last one:", json.dumps(intervals[ids[-1]]))
print(f"{covered:,} of {len(calibrated):,} intervals held the true time: {covered / len(calibrated):.1%}")
