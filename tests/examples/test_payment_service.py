"""examples/payment_service.py beside a worker on Kafka in memory."""

import json
import random
from math import inf

import pytest

from stream_cp.kafka import thresholds
from tests.kafka.conftest import new_job, on_disk  # noqa: F401

SETTINGS = [
    "task=classification",
    "calibration.by_label=true",
    "events.group=shop",
    "events.threshold=threshold",
]
STEP_SECONDS, A_STEP = 10, 100


@pytest.fixture
def service(example, monkeypatch):
    monkeypatch.setattr(thresholds, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(thresholds, "SHARE_OF_TIME", inf)
    return example("payment_service")


def payment(id, rng, skill):
    label = rng.choice(["fraud", "legit"])
    right = rng.betavariate(skill, 1)
    fraud = right if label == "fraud" else 1 - right
    return {"id": id, "shop": rng.choice("ab"), "prediction": {"fraud": fraud, "legit": 1 - fraud}}, label


def test_with_thresholds_a_minute_old_the_reported_coverage_is_that_of_what_was_served(service, new_job):  # noqa: F811
    """The model gets worse halfway, so the old thresholds are far from the worker's own."""
    job, rng, published, served = new_job(partitions=2), random.Random(0), [[]] * (60 // STEP_SECONDS), {}
    worker = job.start(*SETTINGS, "calibration.window_size=50")
    for step in range(30):
        a_minute_old = service.by_pool(published[step])
        for id in range(step * A_STEP, (step + 1) * A_STEP):
            event, label = payment(id, rng, skill=8 if step < 15 else 2)
            served[str(id)] = (decided := service.decide(event, a_minute_old)), label
            job.send(
                [("events", decided), ("labels", {"id": id, "label": label})],
                timestamp=step * STEP_SECONDS * 1000,
            )
        job.settle(worker)
        published.append(json.loads(json.dumps(worker.worker.thresholds())))

    assert {each["id"]: each["set"] for each in job.read("regions")} == {
        id: each["set"] for id, (each, _) in served.items()
    }
    hits = [label in each["set"] for each, label in served.values() if each["threshold"][label] is not None]
    reported = [
        worker.metric("outcomes_total", status="calibrated", outcome=each) for each in ("covered", "missed")
    ]
    assert reported == [hits.count(True), hits.count(False)]
    assert hits.count(False) > 0.15 * len(hits)


def test_the_choice_among_partitions_goes_by_size_and_a_worker_that_is_down_changes_nothing(
    service, monkeypatch
):
    def record(partition, size, threshold):
        return {"partition": partition, "label": "fraud", "pool_size": size, "threshold": threshold}

    def fetch(url):
        if url not in answers:
            raise OSError("refused")
        return answers.pop(url)

    answers = {"one": [record(0, 20, 0.1)], "two": [record(1, 50, 0.5), record(2, 50, 0.3)]}
    monkeypatch.setattr(service, "fetch", fetch)
    kept = service.Thresholds(["one", "two"])
    kept.refresh()
    assert kept.latest == {(None, "fraud"): 0.5}
    assert service.decide({"shop": "new", "prediction": {"fraud": 0.4, "legit": 0.6}}, kept.latest)[
        "set"
    ] == ["legit"]
