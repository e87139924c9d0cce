"""The bounds on a true error rate, and the streams on which a rule of thumb gives the wrong verdict."""

import numpy as np
import pytest
from scipy.stats import binom

from stream_cp.monitoring.bounds import Bounds, Promise, Span
from stream_cp.monitoring.summary import Summary
from stream_cp.monitoring.verdict import verdict
from tests.monitoring.scenarios import PLAIN, Setting, judge, records, replay

AUTO = "calibration.adapt=auto"


def bounds(missed, target=0.1, overdue=0):
    """Of independent outcomes, over spans that double."""
    sizes = [*(size for size in 16 * 2 ** np.arange(20) if size < len(missed)), len(missed)]
    spans = [Span(size, size, missed[-size:].sum(), size * target, overdue, size, size) for size in sizes]
    return Bounds(Promise(None, "", False, np.array(spans, float)), 1, len(missed))


@pytest.mark.parametrize(
    ("rate", "wrong", "risk"), [(0.1, {"over", "over_lately"}, 0.002), (0.2, {"near"}, 0.05)]
)
def test_the_bounds_hold_however_often_they_are_looked_at(rate, wrong, risk):
    streams = np.random.default_rng(0).random((200, 3_000)) < rate
    erring = sum(
        any(bounds(each[:end]).standing in wrong for end in range(50, 3_001, 50)) for each in streams
    )
    assert erring <= binom.isf(0.001, len(streams), risk)


def test_overdue_labels_raise_the_upper_bound_alone():
    missed = np.arange(1_000) % 10 == 0
    (low, high), (same, higher) = (bounds(missed, overdue=count).ends() for count in (0, 100))
    assert low == same < 0.1 < high
    assert higher == pytest.approx((1_000 * high + 100) / 1_100, abs=1e-5)
    assert [bounds(missed, overdue=count).standing for count in (0, 100)] == ["near", "open"]


def test_finding_nothing_is_not_enough_to_hold():
    assert bounds(np.arange(60) % 6 == 0).standing == "open"


def test_adapting_does_not_excuse_a_total_failure():
    s = Setting("regression", 0, 8_000)
    stream = s.stream(np.where(np.arange(8_000) >= 7_560, 200, 1), delays=400)
    assert judge(replay("regression", stream, AUTO, "calibration.confidence_level=0.99"))[0] == "broken"


def test_the_upper_bound_allows_for_misses_that_are_still_on_their_way():
    s = Setting("regression", 0, 8_000)
    found = verdict(replay("regression", s.stream(delays=np.where(s.hard, 600, 15)), PLAIN).operator.stats())
    assert found.bounds[0] < 0.1 < found.bounds[1]


def test_an_old_outage_does_not_hide_labels_that_go_missing_now():
    s, rows = Setting("regression", 0, 10_000), np.arange(10_000)
    delays = np.where(rows < 3_500, 3_515 - rows, np.where(s.hard & (rows > 7_500), np.inf, 15))
    assert "unlabelled" in judge(replay("regression", s.stream(delays=delays)))[1]


def test_a_rare_class_counts_every_overdue_label_that_could_be_its_own():
    rng = np.random.default_rng(0)
    chances = rng.beta(0.2, 15, 15_000)
    labels = rng.random(15_000) < chances
    is_lost = labels & (chances < np.median(chances[labels]))
    stream = records(chances.tolist(), labels.astype(int).tolist(), np.where(is_lost, np.inf, 15))
    found = judge(replay("classification", stream, "calibration.by_label=true"))[1]
    assert "class '1', were they all of it" in found["unlabelled"]


@pytest.mark.parametrize(
    ("is_reported", "words"),
    [
        (lambda rows, chances: rows < 9_000, "check that reports still come"),
        (lambda rows, chances: chances > 0.5, "only its alerts are checked"),
        (lambda rows, chances: True, None),
    ],
)
def test_default_labels_do_not_hide_reports_that_never_come(is_reported, words):
    rng = np.random.default_rng(0)
    chances = rng.beta(0.1, 1.5, 12_000)
    labels = rng.random(12_000) < chances
    delays = np.where(labels & is_reported(np.arange(12_000), chances), 15, np.inf)
    settings = ["labels.default=0", "labels.wait=1h", "labels.mature_after=1h", "calibration.by_label=true"]
    stream = records(chances.tolist(), labels.astype(int).tolist(), delays)
    found = judge(replay("classification", stream, *settings))[1]
    assert words in found["unlabelled"] if words else "unlabelled" not in found


def test_a_small_group_whose_units_change_is_found_before_its_labels_come():
    s = Setting("regression", 0, 10_000)
    stream = s.stream(garbled=(s.shop == "airport") & (s.progress > 0.92), delays=1_000, shop=s.shop)
    assert "prediction_shift" in judge(replay("regression", stream, "events.group=shop"))[1]


def test_intervals_wider_than_the_labels_are_uninformative():
    s = Setting("regression", 0, 5_000)
    predictions, labels, _ = s.model.records()
    stream = records([100 * each for each in predictions], labels)
    assert "give labels its unit" in judge(replay("regression", stream))[1]["uninformative"]


def test_a_frozen_pool_is_judged_against_its_own_law():
    """A pool of 39 scores has a true error rate of 10% give or take 5 points, which breaks no promise."""
    streams = (Setting("regression", seed, 10_000).stream() for seed in range(8))
    runs = [replay("regression", each, "calibration.freeze_after=39") for each in streams]
    assert max(Summary.of(run.operator.stats()).error_rate for run in runs) > 0.12
    assert "broken" not in [judge(run)[0] for run in runs]


ROWS = np.arange(15_000)
WEEKEND = np.where(ROWS % 1_050 >= 750, 1_050 - ROWS % 1_050, 5)


@pytest.mark.parametrize(
    ("delays", "is_overdue"),
    [
        (lambda s: np.where(s.shop == "south", 1_520 - ROWS % 1_520, 2), False),
        (lambda s: np.roll(WEEKEND, 250), False),
        (lambda s: np.where(s.shop == "airport", 3_000, np.where(ROWS < 12_500, 10, np.inf)), True),
        (lambda s: np.where(ROWS < 13_000, s.rng.lognormal(3, 2.2, s.count), np.inf), True),
        (lambda s: np.where(ROWS < 13_500, np.maximum(3_020 - ROWS, 20), np.inf), True),
    ],
    ids=[
        "partly nightly",
        "no labels at weekends",
        "the quick stop",
        "a heavy tail stops",
        "a second outage",
    ],
)
def test_labels_are_overdue_unless_such_a_wait_is_usual(delays, is_overdue):
    s = Setting("regression", 0, len(ROWS))
    grade, findings = judge(replay("regression", s.stream(delays=delays(s))))
    assert (grade, "unlabelled" in findings) == (("doubtful", True) if is_overdue else ("holds", False))


def test_past_storms_do_not_hide_a_failure_now():
    s = Setting("regression", 0, len(ROWS))
    strain = np.where(ROWS > 14_700, 1_000, np.where(ROWS % 1_000 // 60 == 5, 30, 1))
    found = verdict(replay("regression", s.stream(strain), PLAIN).operator.stats())
    assert (found.grade != "holds", found.bounds[1] > 0.3) == (True, True)
