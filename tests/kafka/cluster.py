"""Apache Kafka as three brokers on loopback, and `make broker`, which runs one broker or three."""

import argparse
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from tests.kafka.broker import Broker, free_port, missing, new_cluster_id
from tests.kafka.proxy import Proxy

REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
}


class Cluster:
    """Three nodes, each a broker and a controller. Kafka's timeouts stay, unless set in `properties`.

    Clients that start from `address` reach the brokers directly, and those that start from `proxied_address`
    reach them through `proxy`.
    """

    def __init__(self, folder, ports=(None, None, None), properties=()):
        self.proxy, cluster_id = Proxy(), new_cluster_id()
        voters = {id: free_port() for id in (1, 2, 3)}
        behind_proxy = {id: free_port() for id in voters}
        proxied = {id: f"127.0.0.1:{self.proxy.forward(id, port)}" for id, port in behind_proxy.items()}
        properties = REPLICATED | {
            **dict(properties),
            "controller.quorum.bootstrap.servers": "",
            "controller.quorum.voters": ",".join(f"{id}@127.0.0.1:{port}" for id, port in voters.items()),
        }

        def node(id, port):
            (own_folder := Path(folder) / f"broker-{id}").mkdir()
            return Broker(
                own_folder,
                port,
                listeners={"PROXIED": "PLAINTEXT"},
                properties=properties | {"node.id": id},
                ports={"CONTROLLER": voters[id], "PROXIED": behind_proxy[id]},
                advertised={"PROXIED": proxied[id]},
                cluster_id=cluster_id,
            )

        with ThreadPoolExecutor() as pool:
            self.brokers = dict(zip(voters, pool.map(node, voters, ports), strict=True))
        self.address = ",".join(broker.address for broker in self.brokers.values())
        self.proxied_address = ",".join(proxied.values())

    def __enter__(self):
        try:
            for broker in self.brokers.values():
                broker.launch()
            for broker in self.brokers.values():
                broker.wait_until_it_answers()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for broker in self.brokers.values():
            broker.kill()
        self.proxy.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Runs Apache Kafka on loopback, from port 9092 up.")
    parser.add_argument("--brokers", type=int, choices=[1, 3], default=1)
    count = parser.parse_args().brokers
    if problem := missing("java", "mvn"):
        sys.exit(problem)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as folder,
        Cluster(folder, (9092, 9093, 9094)) if count == 3 else Broker(folder, 9092) as kafka,
    ):
        print(f"Kafka is up on {kafka.address}. Ctrl-C stops it and deletes its data.", flush=True)
        brokers = kafka.brokers.values() if count == 3 else [kafka]
        print("Process ids:", *(broker.process.pid for broker in brokers), flush=True)
        while any(broker.process.poll() is None for broker in brokers):
            time.sleep(1)
