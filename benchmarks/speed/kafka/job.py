"""One program's processes on fresh topics. The benchmark's own side uses librdkafka, to spare CPU."""

import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from confluent_kafka import Consumer, ConsumerGroupState, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from msgspec import json

from benchmarks.speed.timing import require_equal
from tests.kafka.broker import Broker, missing
from tests.kafka.deployment import wait_for


@contextmanager
def running_broker():
    if problem := missing("java", "mvn"):
        sys.exit(problem)
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        yield broker


class Job:
    """Entering it returns once all its processes have their partitions."""

    def __init__(self, broker, program, events, processes=1):
        self.address, self.events, self.group = broker.address, events, f"bench-{uuid.uuid4().hex[:8]}"
        self.source, self.target = f"{self.group}-in", f"{self.group}-out"
        self._program, self._count, self._logs = program, processes, broker.folder / "data"
        self._settings = {"bootstrap.servers": self.address, "log_level": 3}
        self.admin = AdminClient(self._settings)

    def __enter__(self):
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            topics = [NewTopic(name, self.events.partitions) for name in (self.source, self.target)]
            for created in self.admin.create_topics(topics).values():
                created.result()
            command = [sys.executable, "-m", *self._program.arguments(self)]
            log = stack.enter_context((self.folder / "log").open("w"))
            self.processes = []
            for _ in range(self._count):
                self.processes.append(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)))
                stack.callback(self.processes[-1].kill)
            wait_for(self._has_settled)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def producer(self, settings):
        return Producer(self._settings | settings)

    def reader(self):
        """Reads the committed outputs from their start. It does not join the group."""
        settings = {"group.id": self.group, "enable.auto.commit": False, "isolation.level": "read_committed"}
        prompt = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
        consumer = Consumer(self._settings | settings | prompt)
        consumer.assign([TopicPartition(self.target, number, 0) for number in range(self.events.partitions)])
        return closing(consumer)

    def bytes_written(self, word):
        """To its topics with that word in their names. Trimming frees only full segments, and none fills."""
        return sum(
            file.stat().st_size
            for file in self._logs.glob(f"*{self.group}*/*.log")
            if word in file.parent.name
        )

    def require_running(self):
        if any(process.poll() is not None for process in self.processes):
            raise RuntimeError(f"a measured process has ended:\n{(self.folder / 'log').read_text()[-3000:]}")

    def check(self, messages):
        """Exactly one right output for each event, in order."""
        in_order = sorted(messages, key=lambda message: (message.partition(), message.offset()))
        require_equal(
            "the outputs that are due and those on Kafka",
            self._program.due(self.events),
            [json.decode(message.value()) for message in in_order],
            lambda due, found: due.items() <= found.items(),
        )

    def _has_settled(self):
        self.require_running()
        try:
            group = self.admin.describe_consumer_groups([self.group])[self.group].result()
        except KafkaException:  # the group does not exist until its first member has joined
            return False
        busy = [member for member in group.members if member.assignment.topic_partitions]
        return group.state == ConsumerGroupState.STABLE and len(busy) == self._count
