"""The evidence of a job's partitions adds up to one verdict."""

import numpy as np
import pytest

from stream_cp.monitoring.partitions import MOST_CHARACTERS, brief, job_verdict
from stream_cp.monitoring.verdict import FAIL_ON, verdict
from tests.monitoring.power import Spread, labels_to_flag
from tests.monitoring.scenarios import Setting, feed, replay


@pytest.mark.slow
def test_48_partitions_see_a_doubled_miss_rate_within_twice_the_labels():
    one, many = (
        np.median([labels_to_flag(seed, partitions=count) for seed in range(20)]) for count in (1, 48)
    )
    assert many <= 2 * one < 1_500


def test_a_job_holds_on_labels_too_few_for_any_one_partition():
    job = Spread(0, 48)
    job.send(3_000)
    low, high = job.verdict().bounds
    assert (job.verdict().grade, low < 0.1 < high < 0.2) == ("holds", True)
    alone = Spread(0, 1)
    alone.send(3_000 // 48)
    assert alone.verdict().grade == "unknown"


@pytest.mark.slow
def test_a_burst_of_late_labels_is_not_flagged():
    """The labels of 3,000 events are held up, and then come all at once. Meanwhile they are overdue."""
    s, rows = Setting("regression", 0, 24_000), np.arange(24_000)
    stream = s.stream(delays=np.where((rows >= 18_000) & (rows < 21_000), 21_015 - rows, 15))
    runs = [replay("regression", []) for _ in range(48)]
    burst = next(at for at, record in enumerate(stream) if record["id"] == 21_100)
    for part in (stream[:burst], stream[burst : burst + 1_000], stream[burst + 1_000 :]):
        for number, run in enumerate(runs):
            feed(run, [record for record in part if record["id"] % 48 == number])
        stats = [run.operator.stats() for run in runs]
        briefs = {number: brief(verdict(each, live=True, partitions=48)) for number, each in enumerate(stats)}
        assert job_verdict(briefs, stats[0], {}).grade not in FAIL_ON


def test_a_brief_fits_a_note_however_many_groups_there_are():
    s = Setting("regression", 0, 10_000)
    shops = [f"{each:x}" * 20 for each in s.rng.integers(2**60, size=150)]
    run = replay("regression", s.stream(shop=s.rng.choice(shops, s.count)), "events.group=shop")
    stats = run.operator.stats()
    text = brief(verdict(stats, live=True))
    assert len(text) <= MOST_CHARACTERS
    assert job_verdict({0: text}, stats, {}).bounds[1] < 0.2


def test_a_finding_of_one_partition_is_the_jobs_and_names_it():
    s = Setting("regression", 0, 3_000)
    sound, lacking = (
        replay("regression", s.stream(delays=np.where(s.hard, delay, 15))).operator.stats()
        for delay in (15, np.inf)
    )
    briefs = {
        number: brief(verdict(each, live=True)) for number, each in enumerate([sound, lacking, lacking])
    }
    found = job_verdict(briefs | {3: "not a brief"}, sound, {1: {"unlabelled": "Few labels."}})
    assert found.findings == [
        ("unlabelled", "doubtful", "Partition 1: Few labels. 1 other partition has this too.")
    ]


def test_a_job_does_not_hold_while_a_group_that_no_brief_has_room_for_is_unknown():
    s = Setting("regression", 0, 40_000)
    shops = np.where(np.arange(s.count) % 1_000, s.rng.integers(70, size=s.count), -1)
    stats = replay("regression", s.stream(shop=shops), "events.group=shop").operator.stats()
    found = job_verdict(dict.fromkeys(range(4), brief(verdict(stats, live=True))), stats, {})
    assert "group '-1'" not in [each.name for each in found.promises]
    assert found.grade == "unknown"
