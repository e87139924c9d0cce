"""The rules and the dashboard of deploy/, unchanged, on a real Prometheus that scrapes two real workers."""

import itertools
import json
import math
import random
import re
import subprocess
import time

import pytest

from deploy.demo import feeder
from tests.kafka.broker import free_port
from tests.kafka.conftest import need
from tests.kafka.deployment import wait_for
from tests.kafka.prometheus import DEPLOY, Prometheus

SETTINGS = [
    "calibration.by_label=true",
    "calibration.confidence_level={billing=0.9, delivery=0.9, refund=0.95}",
    f"events.classes={feeder.CONFIG['events']['classes']}",
    "events.group=channel",
]
ON_DRIFT = {"ErrorRateHigh", "Drift", "GuaranteeBroken"}

# Matches the queries about variants or corrections. Only a job that has them exports those metrics.
OPTIONAL = re.compile("variant|compared|revised|disk")
OF_DECISIONS = re.compile("decisions|recall|curve")
RECORDED_BY_THE_USER = "job:stream_cp_wanted"


def dashboard_queries():
    panels = json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    return [query.replace("$job", "stream-cp").replace("$__rate_interval", "5m") for query in queries]


def queries(prometheus):
    """The queries of the recording rules and the dashboard, and each metric name that any rule reads.

    Some alerts wait minutes to fire. Their own tests make up series, whose names must be real ones.
    """
    (group,) = prometheus.get("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    yield from (rule["query"] for rule in group["rules"] if rule["type"] == "recording")
    yield from dashboard_queries()
    for rule in group["rules"]:
        names = re.findall(r"[\w:]*stream_cp_[\w:]+|\bup\b", rule["query"])
        yield from (name for name in names if name != RECORDED_BY_THE_USER)


def assert_has_values(prometheus, query):
    values = prometheus.values(query)
    assert values, query
    assert all(map(math.isfinite, values)), query


def test_a_calm_stream_fires_nothing_and_a_drift_fires_its_alerts(deploy, tmp_path):
    need("prometheus", "promtool")
    deployment, rng = deploy("classification", partitions=2), random.Random(0)
    targets = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    workers = [
        deployment.start(f"metrics.address={target}", *SETTINGS, "calibration.adapt=off")
        for target in targets
    ]
    sent = 0

    def feed(count, drifted):
        nonlocal sent
        tickets = [feeder.ticket(rng, drifted=drifted) for _ in range(count)]
        records = [
            (role, record | {"id": id})
            for id, pair in enumerate(tickets, sent)
            for role, record in zip(("events", "labels"), pair, strict=True)
        ]
        # Equal timestamps, so that labels which the producer sends behind the events do not count as late.
        deployment.send(records, timestamps=itertools.repeat(began + 2 * sent))
        sent += count
        wait_for(lambda: prometheus.values("sum(stream_cp_labels_total)") == [sent])
        wait_for(lambda: prometheus.values("sum(stream_cp_lag)") == [0])
        prometheus.wait_for_the_rules()

    with Prometheus(tmp_path, targets, "500ms") as prometheus:
        prometheus.wait_until_ready()
        wait_for(lambda: all(len(worker.partitions()) == 1 for worker in workers))
        wait_for(lambda: prometheus.values("count(job:stream_cp_records:increase1h)"))
        wait_for(lambda: prometheus.values("stream_cp_ready") == [1, 1])
        began = int(time.time() * 1000) - 60_000

        feed(1_000, drifted=False)
        feed(4_000, drifted=False)
        # None is even pending, once the last verdict is not of a moment when events ran ahead of labels.
        wait_for(lambda: prometheus.get("alerts")["alerts"] == [])
        assert prometheus.values('count_over_time(ALERTS{alertstate="firing"}[1h])') == []
        assert all(worker.metric("outcomes_total") > 2_000 for worker in workers)

        feed(3_000, drifted=True)
        firing = wait_for(lambda: len(now := prometheus.firing()) >= len(ON_DRIFT) and now)
        assert firing == {f"StreamCp{name}" for name in ON_DRIFT}

        judged = [
            outcome["covered"] for outcome in deployment.read("outcomes") if outcome["status"] != "warming_up"
        ]
        recorded = prometheus.values('scope:stream_cp_error_rate:ratio1h{scope="all"}')
        assert recorded == [pytest.approx(judged.count(False) / len(judged), rel=0.02)]

        # A scrape that lands between two rules makes them extrapolate differently, for that one evaluation.
        target = [pytest.approx((0.1 + 0.1 + 0.05) / 3, rel=0.02)]
        wait_for(lambda: prometheus.values('scope:stream_cp_error_rate:target{scope="all"}') == target, 5)

        for query in queries(prometheus):
            if not (OPTIONAL.search(query) or OF_DECISIONS.search(query)):
                assert_has_values(prometheus, query)

        subprocess.run(
            ["promtool", "check", "metrics"], input=workers[0].get("/metrics")[1], text=True, check=True
        )
        workers[1].kill()
        wait_for(
            lambda: prometheus.values(f'ALERTS{{alertname="StreamCpWorkerDown", instance="{targets[1]}"}}')
        )


def test_variants_corrections_and_the_disk_reach_the_rules_and_the_dashboard(deploy, tmp_path):
    pytest.importorskip("rocksdict")
    need("prometheus")
    deployment, rng, target = deploy("classification"), random.Random(0), f"127.0.0.1:{free_port()}"
    settings = [
        *SETTINGS,
        "events.variant=model",
        "labels.revise_within=1h",
        f"state.directory={tmp_path}/state",
    ]
    deployment.start(f"metrics.address={target}", *settings)

    def records(ids):
        for id in ids:
            event, label = feeder.ticket(rng, drifted=False)
            yield from (("events", event | {"id": id, "model": model}) for model in ("live", "shadow"))
            yield "labels", label | {"id": id}
            if id % 5 == 0:
                yield "labels", {"id": id, "label": "refund" if label["label"] == "billing" else "billing"}

    with Prometheus(tmp_path, [target], "500ms") as prometheus:
        prometheus.wait_until_ready()
        for end in (1_000, 2_000):  # twice, so that the counters are seen to rise
            deployment.send(records(range(end - 1_000, end)))
            wait_for(deployment.caught_up)
            wait_for(lambda: prometheus.values("sum(stream_cp_predictions_total)") == [2 * end])  # noqa: B023
            prometheus.wait_for_the_rules()
        optional = [*filter(OPTIONAL.search, queries(prometheus))]
        assert any(query in optional for query in dashboard_queries())
        for query in optional:
            assert_has_values(prometheus, query)


def test_decisions_reach_the_rules_and_the_dashboard(deploy, tmp_path):
    need("prometheus")
    deployment, rng, target = deploy("decision"), random.Random(0), f"127.0.0.1:{free_port()}"
    settings = "calibration.recall={refund=0.9}", "labels.audit_fraction=0.5", *SETTINGS[2:3]
    deployment.start(f"metrics.address={target}", *settings)
    with Prometheus(tmp_path, [target], "500ms") as prometheus:
        prometheus.wait_until_ready()
        wait_for(lambda: prometheus.values("sum(stream_cp_predictions_total)") == [0])
        for end in (1_000, 2_000, 3_000):
            tickets = {id: feeder.ticket(rng, drifted=False) for id in range(end - 1_000, end)}
            deployment.send(
                (role, record | {"id": id})
                for id in tickets
                for role, record in zip(("events", "labels"), tickets[id], strict=True)
            )
            wait_for(deployment.caught_up)
            wait_for(lambda: prometheus.values("sum(stream_cp_predictions_total)") == [end])  # noqa: B023
            prometheus.wait_for_the_rules()
        judged = [each["covered"] for each in deployment.read("outcomes") if each["status"] == "calibrated"]
        recorded = prometheus.values('scope:stream_cp_error_rate:ratio1h{scope="all"}')
        assert recorded == [pytest.approx(judged.count(False) / len(judged), rel=0.05)]
        own = [*filter(OF_DECISIONS.search, dashboard_queries())]
        assert len(own) == 4
        wait_for(lambda: all(map(prometheus.values, own)))
        for query in own:
            assert_has_values(prometheus, query)
