"""One verdict for a job of 48 partitions, with a real broker, two workers and Prometheus."""

import json

import numpy as np
import pytest

from tests.command import stream_cp
from tests.kafka.broker import free_port
from tests.kafka.conftest import need
from tests.kafka.deployment import wait_for
from tests.kafka.prometheus import Prometheus
from tests.monitoring.power import widening

SETTINGS = ["events.time=t", "calibration.adapt=off"]
# One partition flags a doubled miss rate after about 400 labels: see docs/verdict.md.
CALM, HELD_UP, DOUBLED = 20_000, 2_000, 2 * 400


@pytest.mark.long
def test_a_doubled_miss_rate_is_flagged_and_a_burst_of_late_labels_is_not(deploy, tmp_path):
    need("prometheus")
    deployment, errors = deploy(partitions=48), np.random.default_rng(0).normal(size=CALM + HELD_UP + DOUBLED)
    errors[-DOUBLED:] *= widening(0.1, 2)
    targets = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    workers = [deployment.start(f"metrics.address={target}", *SETTINGS) for target in targets]

    def event(id, **more):
        return "events", {"id": id, "t": 1_700_000_000 + id, "prediction": 0, **more}

    def state():
        settings = [f"--set={each}" for each in SETTINGS]
        return json.loads(stream_cp("state", deployment.config, *settings, "--json").stdout)

    def feed(records, labels):
        """Gives the grade once the workers' bounds are those of the stored state."""
        deployment.send(records)
        wait_for(lambda: prometheus.values("sum(stream_cp_labels_total)") == [labels])
        stored = state()
        bounds = pytest.approx(stored["error_rate_bounds"], abs=1e-5)
        wait_for(lambda: sorted(prometheus.values("stream_cp_error_rate_bound")) == bounds, 240)
        assert prometheus.values(f'stream_cp_verdict{{grade="{stored["verdict"]}"}}') == [1]
        return stored["verdict"]

    with Prometheus(tmp_path, targets, "500ms") as prometheus:
        prometheus.wait_until_ready()
        wait_for(lambda: all(len(worker.partitions()) == 24 for worker in workers))
        assert feed([event(id, label=errors[id]) for id in range(CALM)], CALM) == "holds"

        held_up, now = range(CALM, CALM + HELD_UP), 1_700_000_000 + CALM + HELD_UP
        burst = [("events", {"id": id, "t": now, "label": errors[id]}) for id in held_up]
        assert feed([*map(event, held_up), *burst], CALM + HELD_UP) == "holds"
        prometheus.wait_for_the_rules()
        assert prometheus.firing() == set()

        doubled = [event(id, label=errors[id]) for id in range(CALM + HELD_UP, len(errors))]
        assert feed(doubled, len(errors)) == "broken"
        wait_for(lambda: "StreamCpErrorRateHigh" in prometheus.firing())
