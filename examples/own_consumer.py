"""A job inside a Kafka consumer of your own: python examples/own_consumer.py examples/kafka.toml DIRECTORY

Offsets are committed after the job has answered and the regions are sent. So after a crash some records come
again. The job counts each once, and gives the same region, but that region may be on the topic twice.

One process must read every partition, and keep its directory. Records are taken as they are fetched, so
after a pause labels may be taken out of their turn, and the regions then differ from a backtest's.
`stream-cp run` has none of these limits.
"""

import json
import sys
import tomllib
from pathlib import Path

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

import stream_cp

config = tomllib.loads(Path(sys.argv[1]).read_text()) | {"state": {"directory": sys.argv[2]}}
events, labels, regions = (config[section]["topic"] for section in ("events", "labels", "output"))
brokers = {"bootstrap_servers": config["kafka"]["bootstrap_servers"]}
reading = {"enable_auto_commit": False, "auto_offset_reset": "earliest", "isolation_level": "read_committed"}

with (
    stream_cp.Job(config) as job,
    KafkaConsumer(group_id=config["kafka"]["group_id"], **brokers, **reading) as consumer,
    KafkaProducer(**brokers) as producer,
):
    consumer.assign(
        [
            TopicPartition(topic, number)
            for topic in (events, labels)
            for number in consumer.partitions_for_topic(topic)
        ]
    )
    while True:
        fetched, sends = [each for some in consumer.poll(1_000).values() for each in some], []
        for message in sorted(fetched, key=lambda each: each.timestamp):
            try:
                if message.topic == labels:
                    job.label(message.value)
                else:
                    region = job.predict(message.value)
                    sends.append(producer.send(regions, json.dumps(region).encode(), message.key))
            except ValueError as error:
                print(f"{message.topic}, offset {message.offset}: {error}", file=sys.stderr)
        for each in sends:
            each.get()
        if fetched:
            consumer.commit()
