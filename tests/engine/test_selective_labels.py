"""Labels whose arrival depends on the example, and the two settings that undo the bias.

True coverage is counted over every event, whether or not the operator ever saw its label. Each run gives one
trial, since errors within a run are not independent under delay; the checks are exact tests at one in 10,000.
"""

import random
from heapq import heappop, heappush
from math import log2

import pytest
from scipy.stats import binomtest, fisher_exact

from stream_cp.errors import UsageError
from tests.engine.driver import Driver
from tests.engine.test_state import load, snapshot

RISK, LEVEL = 1e-4, "calibration.confidence_level=0.8"


def simulate(run, settings, delay_of, times):
    """Whether the last region truly covered, and whether the last outcome reported says so."""
    rng, due = random.Random(run), []
    driver = Driver("regression", LEVEL, "calibration.smoothed=true", f"calibration.seed={run}", *settings)
    for id, time in enumerate(times):
        while due and due[0][0] <= time:
            arrival, labelled, label = heappop(due)
            driver.label(labelled, label, time=arrival)
        label, output = rng.expovariate(1), driver.event(id, time=time).last_region
        if (delay := delay_of(label, output.audit)) is not None:
            heappush(due, (time + delay, id, label))
    assert output.region.status == "calibrated"
    judged = [each for each in driver.outcomes if each["status"] == "calibrated"]
    return label in output.region, judged[-1]["covered"]


def coverages(settings, delay_of, times, runs=500):
    truly, reportedly = zip(*(simulate(run, settings, delay_of, times) for run in range(runs)), strict=True)
    print(f"true coverage {sum(truly) / runs:.1%}, reported {sum(reportedly) / runs:.1%}")
    agree = fisher_exact([[sum(row), runs - sum(row)] for row in (truly, reportedly)]).pvalue > RISK
    return binomtest(sum(truly), runs, 0.8).pvalue > RISK, agree


@pytest.mark.slow
@pytest.mark.parametrize(("settings", "right"), [([], False), (["labels.audit_fraction=0.3"], True)])
def test_labels_for_flagged_cases_mislead_without_an_audit_sample(settings, right):
    def only_flagged_and_audited(label, audited):
        return 1 if audited or label < 0.8 else None

    assert coverages(settings, only_flagged_and_audited, range(60)) == (right, right)


@pytest.mark.slow
@pytest.mark.parametrize(("settings", "right"), [([], False), (["labels.mature_after=17s"], True)])
@pytest.mark.long
def test_slow_labels_for_hard_cases_mislead_unless_they_mature(settings, right):
    """Traffic doubles every ten seconds, so most events are always too recent to have a slow label."""

    def hard_cases_come_late(label, _):
        return 0.001 if label < 0.8 else 16

    times = [10 * log2(number) for number in range(1, 121)]
    assert coverages(settings, hard_cases_come_late, times) == (right, right)


def test_only_audited_events_wait_and_count():
    driver = Driver("regression", "labels.audit_fraction=0.1")
    for id in range(2_000):
        driver.event(id)
    audited = [region["id"] for region in driver.regions if region["audit"]]
    assert binomtest(len(audited), 2_000, 0.1).pvalue > RISK
    assert driver.summary.pending == len(audited)
    for id in range(2_000):
        driver.label(id)
    assert [outcome["id"] for outcome in driver.outcomes] == audited
    assert driver.summary.unaudited_labels == 2_000 - len(audited)


def test_held_labels_are_applied_in_event_order_once_their_events_are_old_enough():
    driver = Driver("regression", "labels.mature_after=4", timed=False)
    driver.event("a").event("b").event("c").label("c").label("a").label("a", 9)
    assert (driver.outcomes, driver.summary.immature_labels) == ([], 2)
    driver.event("d")
    assert [(outcome["id"], outcome["label"], outcome["delay"]) for outcome in driver.outcomes] == [
        ("a", 1, 3)
    ]
    driver.event("e").event("f").label("b").label("f")
    driver.finish()
    assert [outcome["id"] for outcome in driver.outcomes] == [*"acb"]
    assert driver.summary.immature_labels == 1
    assert driver.summary.overdue_labels == 1


def test_a_held_label_is_applied_rather_than_pushed_out():
    """Only a lowered limit pushes out an immature prediction."""
    before = Driver("regression", "labels.mature_after=1h").event("a", label=1).event("b").event("c")
    driver = Driver("regression", "labels.mature_after=1h", "labels.max_pending=2")
    load(driver, snapshot(before))
    driver.event("c")
    assert (driver.summary.joined, driver.summary.expired, driver.summary.pending) == (1, 0, 2)


def test_a_held_label_keeps_its_place_in_a_full_table():
    driver = Driver("regression", "labels.mature_after=1h", "labels.max_pending=2")
    summary = driver.event("a", label=1).event("b").event("c").finish().summary
    assert (summary.immature_labels, summary.expired, summary.left_out_events) == (1, 0, 1)


def test_a_duration_needs_times():
    with pytest.raises(UsageError, match="as a number of rows"):
        Driver("regression", "labels.mature_after=1h", timed=False)


def test_a_leap_of_the_clock_releases_held_labels_a_hundred_a_record():
    driver = Driver("regression", "labels.mature_after=1h")
    for id in range(450):
        driver.event(id, label=1)
    judged = [driver.event(f"next day {id}", time=86_400).summary.joined for id in range(8)]
    assert judged == [0, 0, 100, 200, 300, 400, 450, 450]
