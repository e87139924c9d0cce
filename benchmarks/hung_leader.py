"""How long a plain transactional producer pauses if a leader fails just after a commit. It runs no worker.

The commit's markers are then on their way to that leader, and the next transaction must wait for them.
"""

import signal
import tempfile
import time
from pathlib import Path

from benchmarks.speed.tables import spread, table
from tests.kafka.cluster import Cluster
from tests.kafka.deployment import Deployment, wait_for
from tests.kafka.traffic import Control

PARTITIONS, ROUNDS = 6, 3
# The signal for the leader, and the brokers' request.timeout.ms, whose default is 30,000.
CASES = [
    (signal.SIGKILL, 30_000),
    (signal.SIGSTOP, 30_000),
    (signal.SIGSTOP, 20_000),
    (signal.SIGSTOP, 5_000),
]


def commit(producer, count):
    """Tries transactions until that many more have been committed."""
    goal = len(producer.times) + count
    wait_for(lambda: producer.tick() or len(producer.times) == goal, pause=0)


def pause(folder, fault, timeout_ms):
    """The seconds to the next commit. The broker that fails is not the producer's coordinator."""
    with Cluster(folder, properties={"request.timeout.ms": timeout_ms}) as cluster:
        deployment = Deployment(cluster.address, folder, partitions=PARTITIONS)
        producer = Control(cluster.address, deployment.topic("regions"), PARTITIONS)
        commit(producer, 1)
        with deployment.admin() as admin:
            (coordinator,) = [id for id, listed in admin.list_transactions().items() if listed]
        leader = next(broker for id, broker in cluster.brokers.items() if id != coordinator)
        commit(producer, 20)
        leader.process.send_signal(fault)
        began = time.monotonic()
        commit(producer, 1)
        return time.monotonic() - began


def row(fault, timeout_ms):
    pauses = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            pauses.append(pause(Path(folder), fault, timeout_ms))
    return fault.name, f"{timeout_ms:,}", spread(pauses)


if __name__ == "__main__":
    header = ["The leader gets", "The brokers' `request.timeout.ms`", "Seconds to the next commit"]
    print(table(header, [row(*case) for case in CASES]))
