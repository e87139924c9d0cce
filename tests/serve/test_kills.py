"""`serve` is killed again and again, under clients that send each record until it is acknowledged."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException
from itertools import count
from threading import Event

import pytest

from stream_cp.check import stored
from stream_cp.config.loading import load
from tests.serve.service import Service, request, write_config

CLIENTS = 16


def client(number, port, stop, retries):
    """Gives each record with its answer. No two labels are equal, so the pool shows which have joined."""
    rng, connection, acknowledged = random.Random(number), HTTPConnection("127.0.0.1", port, timeout=60), []

    def send(path, records):
        for _ in range(3_000):
            try:
                status, answers = request(connection, path, records)
            except (OSError, HTTPException) as error:
                retries[isinstance(error, ConnectionRefusedError)] += 1
                connection.close()
                time.sleep(0.05)
            else:
                assert status == 200
                return acknowledged.extend(zip([path] * len(records), records, answers, strict=True))
        raise TimeoutError

    ids, waiting = count(number + 1, CLIENTS), []
    while not stop.is_set():
        new = [next(ids) for _ in range(rng.choice([1] * 30 + [5, 5, 300]))]
        send("/predict", [{"id": id, "prediction": 0} for id in new])
        send("/label", [{"id": id, "label": id} for id in waiting])
        waiting = new
    connection.close()
    return acknowledged


@pytest.mark.parametrize(
    "kills", [pytest.param(3, marks=pytest.mark.slow), pytest.param(50, marks=pytest.mark.long)]
)
def test_every_acknowledged_record_counts_exactly_once(kills, tmp_path):
    settings = {"task": "regression", "calibration.adapt": "off", "labels.max_settled": 10**6}
    config = write_config(tmp_path / "job.toml", settings | {"state.directory": str(tmp_path / "state")})
    rng, stop, retries, service = random.Random(0), Event(), Counter(), Service(config)
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client, number, service.port, stop, retries) for number in range(CLIENTS)]
        try:
            for _ in range(kills):
                time.sleep(rng.uniform(0.2, 0.5))
                service.kill()
                service = Service(config, port=service.port)
        finally:
            stop.set()
    with service:
        sent = [each for future in clients for each in future.result()]
        events, labels = ([each[1:] for each in sent if each[0] == path] for path in ("/predict", "/label"))
        summary = service.get("/summary")
        print(f"{len(events):,} events, {len(labels):,} labels, {retries[False]} requests cut off")
        assert retries[False] >= kills
        assert (summary["events"], summary["joined"]) == (len(events), len(labels))
        assert summary["duplicate_events"] == summary["duplicate_labels"] == summary["waiting_labels"] == 0
        assert summary["missed"] == sum(not outcome["covered"] for _, outcome in labels)
        for path, pairs in (("/predict", events), ("/label", labels)):
            for start in range(0, len(pairs), 5_000):
                records, answers = zip(*pairs[start : start + 5_000], strict=True)
                assert service.post(path, records) == [*answers]
    (scores,) = (
        stored.from_directory(load(config)).operator.lane(None).predictor.template.save().scores.values()
    )
    assert sorted(scores) == sorted(label["label"] for label, _ in labels)
