import math
import re
from pathlib import Path

import pytest

from stream_cp.config.loading import load
from stream_cp.kafka.worker import Worker
from stream_cp.monitoring.metrics import Metrics
from tests.kafka.memory.job import Job
from tests.monitoring.streams import stream


def observed(driver):
    metrics = Metrics(driver.config)
    metrics.count(driver.tally, driver.observations)
    metrics.show({0: driver.operator.stats()})
    return metrics


def value(metrics, name, **labels):
    return metrics.registry.get_sample_value(f"stream_cp_{name}", labels)


def test_two_operators_in_one_process_both_work():
    one, two = observed(stream([1, 2])), observed(stream([2, 1, 1]))
    assert (value(one, "pool_size", partition="0"), value(two, "pool_size", partition="0")) == (2, 3)


def test_warming_up_stays_out_of_the_error_rate():
    assert math.isnan(value(observed(stream([1])), "error_rate"))
    driver = stream([1, 2, 0])
    assert value(observed(driver), "error_rate") == driver.summary.error_rate == 0.5
    assert value(observed(driver), "outcomes_total", status="warming_up", outcome="covered") == 1
    assert value(observed(driver), "region_size_count") == 2


def test_counters_start_at_zero_and_gauges_leave_with_their_partition():
    metrics = observed(stream([]))
    assert value(metrics, "rejected_total", reason="bad_json") == 0
    metrics.show({})
    assert value(metrics, "pool_size", partition="0") is None


def test_the_manual_lists_exactly_the_metrics(tmp_path):
    pytest.importorskip("rocksdict")
    metrics = Worker(Job().config("events.variant=model", f"state.directory={tmp_path}")).metrics
    of_tasks = [Metrics(load(None, [f"task={task}"])) for task in ("classification", "decision")]
    served = {
        family.name.removeprefix("stream_cp_") + {"counter": "_total", "info": "_info"}.get(family.type, "")
        for each in (metrics, *of_tasks)
        for family in each.registry.collect()
    }
    manual = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()
    assert set(re.findall(r"^\| `(\w+)` \|", manual, re.MULTILINE)) == served
