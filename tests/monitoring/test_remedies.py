"""The remedy that each finding names, applied. The truth of every event is kept outside the product.

`idle` is found only by a worker, and its remedy is tested with one.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import stream_cp
from stream_cp.monitoring.findings import FINDERS

COUNT, LEVEL = 12_000, 0.9
ROWS = np.arange(COUNT)
OFF, AUTO = {"calibration.adapt": "off"}, {"calibration.adapt": "auto"}


class Stream:
    """An event a minute. `delays` are in minutes, and `watched` marks the events that the fault harms."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.noise, self.prediction = self.rng.normal(size=COUNT), self.rng.uniform(10, 100, COUNT)
        self.truth, self.sent, self.ids = self.prediction + self.noise, None, ROWS
        self.shops = self.rng.choice([*"abc"], COUNT, p=[0.8, 0.1, 0.1])
        self.is_few, self.is_hard = self.shops != "a", abs(self.noise) > 1.5
        self.delays, self.watched, self.config = np.full(COUNT, 10.0), ROWS >= COUNT / 2, {}

    def widen(self, times):
        self.truth = self.prediction + self.noise * times

    def classify(self):
        """A calibrated chance of the rarer class, 1."""
        self.prediction = self.rng.beta(0.3, 1.5, COUNT)
        self.truth = (self.rng.random(COUNT) < self.prediction).astype(int)
        self.config |= {"task": "classification", "events.classes": ["0", "1"]}

    def run(self):
        """The findings, and whether each watched event got a usable region that has its truth."""
        times = 1.7e9 + 60.0 * ROWS
        events = pd.DataFrame({"id": ROWS, "t": times, "prediction": self.prediction, "shop": self.shops})
        sent = self.truth if self.sent is None else self.sent
        labels = pd.DataFrame({"id": self.ids, "at": times + 60 * self.delays + 1, "label": sent})
        config = {"task": "regression", "events.time": "t", "labels.time": "at"} | self.config
        result = stream_cp.replay(
            events, config | {"calibration.confidence_level": LEVEL}, labels[labels["at"] < times[-1]]
        )
        regions = result.regions
        if "set" in regions:
            is_good = np.array(
                [str(truth) in own for truth, own in zip(self.truth, regions["set"], strict=True)]
            )
            is_good &= (regions["status"] != "warming_up").to_numpy()
        else:
            lower, upper = regions["lower"].to_numpy(float), regions["upper"].to_numpy(float)
            is_good = (lower <= self.truth) & (self.truth <= upper) & (upper - lower < 1_000)
        return {each["code"]: each["message"] for each in result.summary["findings"]}, is_good[self.watched]


# Each of these makes a fault, yields the words that name its remedy, and then applies that.


def misses(s):
    s.widen(1 + 2 * ROWS / COUNT)
    s.config |= OFF
    yield 'calibration.adapt = "auto"'
    s.config |= AUTO


def recent_misses(s):
    s.watched = ROWS >= 0.85 * COUNT
    s.widen(np.where(s.watched, 1.8, 1))
    s.config |= OFF
    yield 'calibration.adapt = "auto"'
    s.config |= AUTO


def group_misses(s):
    s.watched &= s.is_few
    s.widen(np.where(s.watched, 2, 1))
    s.config |= OFF | {"events.group": "shop"}
    yield 'calibration.adapt = "auto"'
    s.config |= AUTO


def drift(s):
    yield from misses(s)


def one_class(s):
    s.classify()
    s.delays[s.truth == 0] = np.inf
    s.config |= {"calibration.by_label": True}
    yield "set labels.default"
    s.config |= {"labels.default": "0", "labels.mature_after": "1h", "labels.wait": "1h"}


def unlabelled(s):
    s.delays[s.is_hard] = 120
    s.config |= {"labels.wait": "1h"}
    yield "raise labels.wait"
    s.config |= {"labels.wait": "1d"}


def late_misses(s):
    s.delays[s.is_hard] = 4_000
    s.config |= OFF
    yield "Set labels.mature_after"
    s.config |= {"labels.mature_after": "3d"}


def prediction_shift(s):
    sound, s.delays[:], s.watched = s.prediction, 1_500, ROWS >= COUNT - 1_000
    s.prediction = sound * np.where(s.watched, 1_000, 1)
    yield "check the model's inputs"
    s.prediction = sound


def uninformative(s):
    s.delays[:] = 300
    s.config |= {"calibration.adapt": "aci", "calibration.step": 0.05}
    yield 'calibration.adapt = "auto", with no step'
    s.config = AUTO


def unknown_labels(s):
    s.classify()
    s.sent = np.where(s.truth == 1, "yes", "0")
    s.prediction = [{"0": 1 - each, "1": each} for each in s.prediction]
    s.config = {"task": "classification", "calibration.by_label": True}
    s.watched &= s.truth == 1
    yield "spelt alike"
    s.sent = None


def lost_records(s):
    s.ids = ROWS + COUNT
    yield "labels.id find the same ids"
    s.ids = ROWS


def group_limit(s):
    s.watched &= s.shops == "c"
    s.widen(np.where(s.shops == "c", 4, 1))
    s.config |= {"events.group": "shop", "calibration.max_groups": 1}
    yield "Raise calibration.max_groups"
    s.config |= {"calibration.max_groups": 3}


def uneven(s):
    s.watched &= s.is_few
    s.widen(np.where(s.is_few, 3, 1))
    s.config |= {"monitor.slices": ["shop"]}
    yield "add 'shop' to events.group"
    s.config = {"events.group": "shop"}


FAULTS = [misses, recent_misses, group_misses, drift, one_class, unlabelled, late_misses, prediction_shift]
FAULTS += [uninformative, unknown_labels, lost_records, group_limit, uneven]


def keeps_the_level(is_good):
    return binom.cdf(is_good.sum(), len(is_good), LEVEL) > 1e-4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("fault", FAULTS)
def test_the_remedy_brings_the_true_coverage_back(fault):
    steps = fault(stream := Stream())
    words = next(steps)
    findings, is_good = stream.run()
    assert words in findings[fault.__name__]
    assert not keeps_the_level(is_good)
    next(steps, None)
    findings, is_good = stream.run()
    assert fault.__name__ not in findings
    assert keeps_the_level(is_good)


def test_a_higher_limit_judges_the_events_that_were_left_out():
    stream = Stream()
    stream.delays[:], stream.config = 1_000, {"labels.max_pending": 300}
    findings, is_good = stream.run()
    assert "raise labels.max_pending" in findings["left_out"]
    assert keeps_the_level(is_good)
    stream.config = {"labels.max_pending": 3_000}
    assert stream.run()[0] == {}


def test_a_sorted_file_shows_the_coverage_that_the_stream_had():
    stream = Stream()
    stream.widen(1 + 2 * ROWS / COUNT)
    rows = pd.DataFrame({"t": 1.7e9 + ROWS, "prediction": stream.prediction, "label": stream.truth})
    config = {"task": "regression", "events.time": "t", "calibration.confidence_level": LEVEL} | OFF
    shuffled, cured = (
        stream_cp.replay(rows.sample(frac=1, random_state=0), config, sort=sort).summary
        for sort in (False, True)
    )
    assert [
        "--sort" in each["message"] for each in shuffled["findings"] if each["code"] == "out_of_order"
    ] == [True]
    assert (
        shuffled["error_rate"]
        < 0.12
        < cured["error_rate"]
        == stream_cp.replay(rows, config).summary["error_rate"]
    )


def test_every_finding_has_its_remedy_tested():
    assert FINDERS.keys() - {each.__name__ for each in FAULTS} == {"left_out", "out_of_order", "idle"}
