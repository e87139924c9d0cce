"""Topics on a real broker and worker processes that serve them, driven as a user would drive them."""

import json
import os
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetSpec, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import CoordinatorLoadInProgressError, CoordinatorNotAvailableError
from prometheus_client.parser import text_string_to_metric_families

CLIENTS = ["kafka-python", "confluent"]
# What a worker runs on, unless its test says otherwise.
CLIENT = os.environ.get("STREAM_CP_TEST_CLIENT", CLIENTS[0])
QUICK_FAILOVER = ["kafka.options.session_timeout_ms=4000", "kafka.options.transaction_timeout_ms=6000"]


def spelled(option, client):
    return option.replace("_", ".") if client == "confluent" else option


def wait_for(condition, seconds=120, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} did not hold within {seconds} s")
        time.sleep(pause)
    return result


def http_get(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def labelled(ids, residual=lambda id: id % 10):
    """An event and then its label, for each id."""
    for id in ids:
        yield "events", {"id": id, "prediction": 0}
        yield "labels", {"id": id, "label": residual(id)}


class WorkerProcess:
    def __init__(self, arguments, log, prelude="", environment=None):
        """`prelude` is Python to run first in the worker, to plant a fault."""
        self._log = log
        program = f"{prelude}\nfrom stream_cp.cli import main\nmain()"
        with log.open("w") as file:
            self.process = subprocess.Popen(
                [sys.executable, "-c", program, "run", *arguments], stderr=file, stdout=file, env=environment
            )

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        def address():
            assert self.process.poll() is None, self.log
            return re.search(r"(http://\S+)/metrics", self.log)

        return http_get(wait_for(address)[1] + path)

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        named = [sample for sample in self.samples() if sample.name == f"stream_cp_{name}"]
        return sum(sample.value for sample in named if labels.items() <= sample.labels.items())

    def partitions(self):
        return {int(s.labels["partition"]) for s in self.samples() if s.name == "stream_cp_pool_size"}

    def resources(self):
        """Its threads, TCP connections, files of state and other descriptors, from Linux's /proc."""
        process, targets = Path(f"/proc/{self.process.pid}"), []
        for descriptor in (process / "fd").iterdir():
            with suppress(FileNotFoundError):
                targets.append(str(descriptor.readlink()))
        rows = [row.split() for row in (process / "net" / "tcp").read_text().splitlines()[1:]]
        # 0A is LISTEN. Half-closed sockets count as connections: kafka-python keeps a few for a while.
        connected = {f"socket:[{row[9]}]" for row in rows if row[3] != "0A"}
        connections = sum(target in connected for target in targets)
        threads = len([*(process / "task").iterdir()])
        files = sum(bool(re.search(r"/stream-cp-(live|saved)-", target)) for target in targets)
        return {
            "threads": threads,
            "connections": connections,
            "other descriptors": len(targets) - connections - files,
            "state files": files,
        }

    def wait_for(self, name, value, **labels):
        wait_for(lambda: self.metric(name, **labels) >= value)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def failure(self, status=1):
        """The last line of a worker that must end by itself."""
        assert self.process.wait(120) == status, self.log
        assert "Traceback" not in self.log
        return self.log.splitlines()[-1]


class Deployment:
    def __init__(
        self, address, folder, task="regression", partitions=1, label_partitions=None, client=CLIENT
    ):
        self.address, self.folder, self.group = address, folder, f"test-{uuid.uuid4().hex[:8]}"
        self.client, self.workers = client, []
        counts = dict.fromkeys(["events", "regions", "outcomes"], partitions)
        counts["labels"] = label_partitions or partitions
        topics = {self.topic(role): {"num_partitions": count} for role, count in counts.items()}
        with self.admin() as admin:
            admin.create_topics(topics, wait_for_metadata=True)
        self.config = folder / f"{self.group}.toml"
        self.config.write_text(f"""
            task = "{task}"
            calibration.confidence_level = 0.9
            events.topic = "{self.topic("events")}"
            labels.topic = "{self.topic("labels")}"
            output.topic = "{self.topic("regions")}"
            output.outcomes = "{self.topic("outcomes")}"
            kafka.bootstrap_servers = "{address}"
            kafka.client = "{client}"
            kafka.group_id = "{self.group}"
            metrics.address = "127.0.0.1:0"
        """)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()

    def topic(self, role):
        return f"{self.group}-{role}"

    def set_configs(self, role, configs):
        with self.admin() as admin:
            admin.alter_configs([ConfigResource("TOPIC", self.topic(role), configs)])
            resources = [ConfigResource("TOPIC", self.topic(role))]

            def applied():
                now = admin.describe_configs(resources)["topic"][self.topic(role)]
                return all(now.get(name, {}).get("value") == value for name, value in configs.items())

            wait_for(applied)

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address)

    def start(self, *settings, arguments=(), **options):
        """Client options are given in kafka-python's spelling, whichever client runs."""
        chosen = dict(setting.split("=", 1) for setting in settings).get("kafka.client", self.client)
        settings = [re.sub(r"^kafka\.options\.\w+", lambda key: spelled(key[0], chosen), s) for s in settings]
        overrides = [word for setting in settings for word in ("--set", setting)]
        log = self.folder / f"{self.group}-worker-{len(self.workers)}.log"
        self.workers.append(WorkerProcess([self.config, *overrides, *arguments], log, **options))
        return self.workers[-1]

    def send(self, records, timestamps=(), key=lambda role, record: str(record["id"]).encode()):
        """Pairs of a role and a record. `timestamps` are in milliseconds, and are by default now."""
        with KafkaProducer(bootstrap_servers=self.address, batch_size=2**18, linger_ms=50) as producer:
            sends = [
                producer.send(
                    self.topic(role),
                    record if isinstance(record, bytes | None) else json.dumps(record).encode(),
                    key(role, record) if isinstance(record, dict) else b"raw",
                    timestamp_ms=timestamp,
                )
                for (role, record), timestamp in zip(records, chain(timestamps, repeat(None)), strict=False)
            ]
            producer.flush()
        assert all(send.succeeded() for send in sends)

    def offsets(self, role, which=OffsetSpec.LATEST):
        with self.admin() as admin:
            (topic,) = admin.describe_topics([self.topic(role)])
            asked = {TopicPartition(topic["name"], p["partition_index"]): which for p in topic["partitions"]}
            return {at: found.offset for at, found in admin.list_partition_offsets(asked).items()}

    def caught_up(self):
        """Whether the group has committed all that its input topics hold."""
        with self.admin() as admin:
            try:
                committed = admin.list_group_offsets(self.group)[self.group]
            except (
                CoordinatorNotAvailableError,
                CoordinatorLoadInProgressError,
            ):  # a new broker's first group
                return False
            roles = ["events", "labels", "events-by-id", "labels-by-id"]
            roles = [role for role in roles if self.topic(role) in admin.list_topics()]
        ends = {at: end for role in roles for at, end in self.offsets(role).items() if end}
        return all(at in committed and committed[at].offset >= end for at, end in ends.items())

    def messages(self, role):
        """Every committed message that the topic holds now."""
        ends, messages = self.offsets(role), []
        options = {"isolation_level": "read_committed", "fetch_max_wait_ms": 20, "max_poll_records": 10**6}
        with KafkaConsumer(bootstrap_servers=self.address, auto_offset_reset="earliest", **options) as reader:
            reader.assign(list(ends))
            deadline = time.monotonic() + 300
            while any(reader.position(at) < end for at, end in ends.items()):
                assert time.monotonic() < deadline
                for records in reader.poll(50).values():
                    messages += records
        return sorted(messages, key=lambda message: (message.partition, message.offset))

    def read(self, role):
        return [json.loads(message.value) for message in self.messages(role)]
