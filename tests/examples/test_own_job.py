"""The examples that have a `Job` in a program of their own."""

import subprocess
import sys

from fastapi.testclient import TestClient

from stream_cp import Job
from tests.kafka.conftest import address, client, deploy, java  # noqa: F401
from tests.kafka.deployment import wait_for
from tests.pages import ROOT


def test_the_fastapi_service_learns_from_arrivals_and_goes_on_after_a_restart(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = example("fastapi_service").app
    with TestClient(app) as web:
        for id in range(20):
            web.post(f"/orders/{id}?km=1")
        for id in range(19):
            web.post(f"/orders/{id}/arrived?minutes={16 + id}")
        assert web.post("/orders/0/arrived?minutes=nan").status_code == 422
    with TestClient(app) as web:
        interval = web.post("/orders/new?km=2").json()
        assert (round(interval["from"]), round(interval["to"])) == (18 - 18, 18 + 18)
        assert web.post("/orders/19/arrived?minutes=16").json()["id"] == "19"
        assert 'stream_cp_pool_size{model="deliveries",partition="0"} 20.0' in web.get("/metrics/").text


def test_the_consumer_counts_each_record_once_across_a_kill(deploy, tmp_path):  # noqa: F811
    deployment, events = deploy(partitions=2), 6_000
    records = [
        [("events", {"id": id, "prediction": 0}), ("labels", {"id": id, "label": id % 50})]
        for id in range(events)
    ]
    deployment.send([("events", b"{"), *(record for pair in records for record in pair)])
    command = [sys.executable, ROOT / "examples" / "own_consumer.py", deployment.config, tmp_path / "state"]
    for is_done in (lambda: any(deployment.offsets("regions").values()), deployment.caught_up):
        with subprocess.Popen(command) as consumer:
            try:
                wait_for(lambda: consumer.poll() is not None or is_done(), pause=0.01)  # noqa: B023
                assert consumer.poll() is None
            finally:
                consumer.kill()
    regions = deployment.read("regions")
    by_id = {each["id"]: each for each in regions}
    assert len(by_id) == events
    assert all(each == by_id[each["id"]] for each in regions)
    with Job({"task": "regression", "state.directory": str(tmp_path / "state")}) as job:
        summary = job.summary()
    assert (summary["events"], summary["joined"], summary["pool_size"]) == (events,) * 3
    assert summary["duplicate_events"] == summary["duplicate_labels"] == 0
