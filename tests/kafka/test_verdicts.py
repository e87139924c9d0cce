"""A worker's findings in its metrics and its log, and what they cost it, on Kafka in memory."""

import logging
import random
from collections import Counter

import pytest

from stream_cp.kafka import verdicts
from stream_cp.kafka.errors import Interrupted
from stream_cp.monitoring.findings import FINDERS
from tests.kafka.deployment import labelled

# With one pool allowed, labels of a second group are a finding, until 1,000 others have followed.
ONE_POOL = ["events.group=shop", "calibration.max_groups=1"]


class Clock:
    """The time as `verdicts` sees it. It passes only when a test says so, or by `cost` for each verdict."""

    def __init__(self, monkeypatch):
        self.now = self.spent = 0.0
        self.cost, self.verdicts = 0.004, 0
        real = verdicts.verdict

        def timed(stats, **options):
            self.now += self.cost
            self.spent += self.cost
            self.verdicts += 1
            return real(stats, **options)

        monkeypatch.setattr(verdicts, "verdict", timed)
        monkeypatch.setattr(verdicts, "monotonic", lambda: self.now)
        monkeypatch.setattr(verdicts, "thread_time", lambda: self.spent)


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def feed(job, clock):
    """Has the workers process labelled events of one shop, and then idle for three seconds."""
    rng, ids = random.Random(0), iter(range(10**6))

    def feed(count, shop="first"):
        event = {"prediction": 0, "shop": shop}
        job.send(("events", {"id": next(ids), "label": rng.random(), **event}) for _ in range(count))
        job.settle()
        clock.now += 3
        job.settle()

    return feed


def series(process):
    (family,) = (each for each in process.worker.metrics.registry.collect() if each.name.endswith("finding"))
    of_partitions = [each for each in family.samples if each.labels["partition"] != "all"]
    return {(each.labels["code"], int(each.labels["partition"])): each.value for each in of_partitions}


def only(*standing):
    return {(code, 0): code in standing for code in FINDERS}


def logged(caplog):
    return [(each.levelname, each.message) for each in caplog.records if each.name == verdicts.__name__]


def test_a_finding_shows_on_an_idle_stream_and_clears_with_its_cause(job, feed, caplog):
    caplog.set_level(logging.INFO)
    job.settle(worker := job.start(*ONE_POOL))
    assert series(worker) == only()
    feed(100)
    assert (series(worker), logged(caplog)) == (only(), [])

    feed(10, "second")
    feed(10, "second")
    assert series(worker) == only("group_limit")
    ((level, text),) = logged(caplog)
    assert level == "WARNING"
    assert text.startswith("partition 0, finding group_limit: There are more groups")
    assert "10 of 110 labels" in text

    feed(1_500)
    assert series(worker) == only()
    assert logged(caplog)[1:] == [("INFO", "partition 0, finding group_limit has cleared")]


def test_a_verdict_that_fails_is_logged_once_and_the_worker_goes_on(job, feed, caplog, monkeypatch):
    job.settle(worker := job.start(*ONE_POOL))
    with monkeypatch.context() as patch:
        patch.setattr(verdicts, "verdict", lambda stats, live: 1 / 0)
        feed(100)
        feed(10, "second")
    assert logged(caplog) == [("ERROR", "partition 0: the verdict failed, so its findings are out of date")]
    feed(10, "second")
    assert series(worker) == only("group_limit")


def test_a_restored_partition_has_its_findings_as_soon_as_it_is_served(job, feed, clock):
    first = job.start(*ONE_POOL)
    feed(100)
    feed(10, "second")
    first.stop()
    assert series(first) == {}

    clock.cost = 1  # far beyond the budget
    second = job.start(*ONE_POOL)
    while second.problem:
        assert series(second) == {}
        second.step()
    assert series(second) == only("group_limit")


def test_the_series_follow_their_partition_to_another_worker(new_job):
    job = new_job(partitions=2)
    job.settle(first := job.start())
    assert set(series(first)) == {(code, partition) for code in FINDERS for partition in (0, 1)}
    second = job.start()
    job.settle()
    assert len(series(first)) == len(series(second)) == len(FINDERS)
    assert not series(first).keys() & series(second).keys()


def test_a_new_session_neither_computes_nor_logs_a_finding_again(job, feed, clock, caplog):
    worker = job.start(*ONE_POOL)
    feed(100)
    feed(10, "second")
    before = clock.verdicts
    worker.run_to("list offsets")
    worker.fail(Interrupted("planted"))
    job.settle()
    assert (series(worker), len(logged(caplog)), clock.verdicts) == (only("group_limit"), 1, before)


def test_a_finding_that_flickers_is_logged_again_only_after_a_while(job, feed, clock, caplog):
    caplog.set_level(logging.INFO)
    worker = job.start(*ONE_POOL)
    for _ in range(3):
        feed(1_500)
        assert worker.metric("finding", code="group_limit") == 0
        feed(1, "second")
        assert worker.metric("finding", code="group_limit") == 1
    assert [level for level, _ in logged(caplog)] == ["WARNING", "INFO"]
    clock.now += verdicts.REPEAT_SECONDS
    job.settle()
    assert [level for level, _ in logged(caplog)] == ["WARNING", "INFO", "WARNING"]


def test_a_name_from_the_stream_is_only_text_in_the_log(job, feed, caplog):
    name = "%s {0} \n\x1b[31m"
    job.start("events.group=shop")
    feed(1_000)
    for start in range(0, 1_000, 100):
        job.send(("events", {"id": f"lost {start + n}", "prediction": 0, "shop": name}) for n in range(20))
        feed(100)
    assert any(f"group {name!r}" in text for _, text in logged(caplog))


def test_a_verdict_is_computed_every_few_seconds_and_only_after_a_change(job, clock):
    job.settle(worker := job.start())
    for id in range(200):  # a transaction every 0.1 s
        job.send(labelled([id]))
        clock.now += 0.1
        worker.step()
    assert 20 / 3 <= clock.verdicts - 1 <= 20 / 2
    clock.now += 3
    job.settle()
    before = clock.verdicts
    clock.now += 1_000
    job.settle()
    assert clock.verdicts == before


def test_many_busy_partitions_take_turns_within_the_budget(new_job, clock, monkeypatch):
    job, turns, update = new_job(partitions=20), Counter(), verdicts.PartitionVerdict.update
    job.settle(worker := job.start())
    monkeypatch.setattr(
        verdicts.PartitionVerdict, "update", lambda self: (turns.update([self]), update(self))
    )
    clock.now += 3_600  # which must not be saved up
    clock.cost, clock.spent, began, longest = 0.03, 0, clock.now, 0
    for second in range(90):
        events = [("events", {"id": 20 * second + n, "prediction": 0}) for n in range(20)]
        job.send(events, partition=lambda _, event: event["id"])
        clock.now += 1
        before = clock.spent
        worker.step()
        longest = max(longest, clock.spent - before)
    assert 0.015 < clock.spent / (clock.now - began) < 0.021
    assert longest <= 0.07
    assert len(turns) == 20
    assert max(turns.values()) - min(turns.values()) <= 1


def test_expected_misses_are_those_that_this_process_committed_at_their_regions_level(job):
    job.send(labelled(range(100)))
    job.send(("events", {"id": id, "prediction": 0}) for id in range(100, 150))
    job.settle(first := job.start())
    warm = sum(outcome["status"] != "warming_up" for outcome in job.read("outcomes"))
    assert first.metric("expected_misses_total") == pytest.approx(0.1 * warm)
    assert 0 < warm < 100
    first.stop()

    job.settle(second := job.start("calibration.confidence_level=0.98"))
    assert second.worker.metrics.registry.get_sample_value("stream_cp_expected_misses_total") == 0
    job.send([*(("labels", {"id": id, "label": 0}) for id in range(100, 150)), *labelled(range(150, 180))])
    second.run_to("records sent")
    second.fail(Interrupted("planted"))
    assert second.metric("expected_misses_total") == 0
    job.settle()
    assert second.metric("expected_misses_total") == pytest.approx(0.1 * 50 + 0.02 * 30)
