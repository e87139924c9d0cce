"""The live steps of docs/tutorial.md. test_manual.py runs the steps before them."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.command import stream_cp
from tests.kafka.conftest import address, java, need  # noqa: F401
from tests.kafka.deployment import WorkerProcess
from tests.kafka.prometheus import write_rules
from tests.pages import ROOT
from tests.serve.service import Service

FOLDER = ROOT / "examples" / "tutorial"


def test_the_service_answers_as_shown(tmp_path):
    text = (ROOT / "docs" / "tutorial.md").read_text()
    steps = re.findall(r"\$ curl -d '(.*)' 127.0.0.1:8464(\S+)\n(.*)", text)
    assert len(steps) == 2
    for _ in range(2):
        options = f"--warm-start={FOLDER.parent / 'deliveries.csv'}", f"--set=state.directory={tmp_path}"
        with Service(FOLDER / "config.toml", *options) as service:
            for body, path, shown in steps:
                assert service.post(path, body.encode()) == json.loads(shown)


@pytest.mark.long
def test_the_feeder_gets_intervals_back_from_a_worker(address, tmp_path):  # noqa: F811
    feeder = [sys.executable, FOLDER / "feeder.py", "--brokers", address, "--seconds"]
    config = [FOLDER / "config.toml", f"--set=kafka.bootstrap_servers={address}"]
    assert "100 sent; no interval yet" in subprocess.check_output([*feeder, "5"], text=True)
    stream_cp("check", *config)
    worker = WorkerProcess([*config, "--set=metrics.address=127.0.0.1:0"], tmp_path / "log")
    try:
        worker.wait_for("outcomes_total", 100)
        last_line = subprocess.check_output([*feeder, "10"], text=True).splitlines()[-1]
    finally:
        worker.kill()
    interval = json.loads(last_line.partition("; ")[2])
    assert interval["status"] == "calibrated"
    assert interval["lower"] < interval["prediction"] < interval["upper"]


def test_prometheus_accepts_the_config(tmp_path):
    need("promtool")
    write_rules(tmp_path)
    subprocess.run(
        ["promtool", "check", "config", shutil.copy(FOLDER / "prometheus.yml", tmp_path)], check=True
    )
