"""`export_metrics` shows the verdict that an operator would give on the same stream."""

import copy
import json
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from prometheus_client import CollectorRegistry
from river import base

from stream_cp import ConformalClassifier, ConformalRegressor, export_metrics
from stream_cp.formats.records import Message
from stream_cp.monitoring.embedded import stats_of
from stream_cp.monitoring.findings import FINDERS
from stream_cp.monitoring.verdict import verdict
from tests.engine.driver import Driver
from tests.estimators.models import Echo
from tests.files import pickled
from tests.files.test_pickles import assert_goes_on_as_it_did

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class Says(base.Regressor):
    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x["says"]


class Exported:
    def __init__(self, model=None, **options):
        self.model = model or ConformalRegressor(Says(), 0.9, schedule="frozen", **options)
        self.registry = CollectorRegistry()
        export_metrics(self.model, name="m", registry=self.registry)

    def value(self, name, **labels):
        return self.registry.get_sample_value(f"stream_cp_{name}", {"model": "m", **labels})

    @property
    def findings(self):
        (family,) = (each for each in self.registry.collect() if each.name == "stream_cp_finding")
        assert [each.labels for each in family.samples] == [{"model": "m", "code": code} for code in FINDERS]
        return {each.labels["code"] for each in family.samples if each.value == 1}


def stream(scenario, task="regression", length=3_000):
    """Events and labels in order of arrival: an id, a prediction, a group, and a label or None."""
    rng, due, delay = random.Random(0), {}, 600 if scenario == "units" else 20
    for id in range(length):
        late, group = id > length - 500, rng.choice(["north", "south", "south"])
        if task == "regression":
            says = rng.gauss(30, 5)
            label = says + rng.gauss(0, 4 if late and scenario == "drift" else 1)
            says *= 60 if late and scenario == "units" else 1
        else:
            p = rng.uniform(0.6, 1)
            label = "a" if (rng.random() < p) != (late and scenario == "drift") else "b"
            p = 0.5 + p / 100 if late and scenario == "units" else p
            says = {"a": p, "b": 1 - p}
        yield id, says, group, None
        if not (late and scenario == "lost" and group == "north"):
            due.setdefault(id + delay + rng.randrange(5), []).append((id, says, group, label))
        yield from due.pop(id, [])


def feed(model, records, group_of=lambda group: group):
    for id, says, group, label in records:
        if label is None:
            model.predict_one({"says": says}, True, event_id=id, group=group_of(group))
        else:
            model.learn_one({"says": says}, label, event_id=id)


def feed_without_ids(model, count, *, unlabelled=None, asked=1, **request):
    rng = random.Random(count)
    for _ in range(count):
        x, group = {"says": rng.random()}, rng.choice("ab")
        for _ in range(asked):
            model.predict_one(x, True, group=group, **request)
        if group != unlabelled:
            model.learn_one(x, rng.gauss(x["says"], 1), group=group)


def as_message(id, says, group, label):
    record = {"prediction": says, "group": group} if label is None else {"label": label}
    return Message(json.dumps({"id": id, **record}).encode(), None, None, label is not None, "here")


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize(
    ("scenario", "adapt", "code"),
    [
        ("calm", "on_drift", None),
        ("drift", "off", "recent_misses"),
        ("drift", "on_drift", None),
        ("lost", "on_drift", "unlabelled"),
        ("units", "on_drift", "prediction_shift"),
    ],
)
def test_the_findings_are_those_of_an_operator(task, scenario, adapt, code):
    wrapper, model = (ConformalRegressor, Says()) if task == "regression" else (ConformalClassifier, Echo())
    exported = Exported(wrapper(model, 0.9, schedule="frozen", adapt=adapt))
    settings = "calibration.confidence_level=0.9", "events.group=group", f"calibration.adapt={adapt}"
    driver = Driver(task, *settings, timed=False)
    records = [*stream(scenario, task)]
    for start in range(0, len(records), 700):
        feed(exported.model, records[start : start + 700])
        driver.process([as_message(*each) for each in records[start : start + 700]])
        theirs, ours = driver.operator.stats(), stats_of(exported.model)
        found = verdict(theirs, live=True).findings
        assert verdict(ours, live=True).findings == found
        assert exported.findings == {each.code for each in found}
        assert exported.value("expected_misses_total") == pytest.approx(theirs.expected_misses)
        np.testing.assert_allclose(ours.history().totals, theirs.history().totals)
        assert exported.value("adapting") == theirs.adapting
    assert bool(theirs.adapting) == ((scenario, adapt) == ("drift", "on_drift"))
    catching_up = {"recent_misses", "group_misses"} if theirs.adapting else set()
    assert code in exported.findings if code else exported.findings <= {"uneven", *catching_up}


def test_point_predictions_and_training_labels_raise_nothing():
    exported = Exported()
    for _, says, _, label in stream("drift"):
        if label is None:
            exported.model.predict_one({"says": says})
        else:
            exported.model.learn_one({"says": says}, label)
    assert (exported.findings, exported.value("expected_misses_total")) == (set(), 0)


def test_labels_of_ids_that_were_never_predicted_are_lost_records():
    exported = Exported()
    feed(exported.model, (each for each in stream("calm") if each[3] is not None))
    assert exported.findings == {"lost_records"}


def test_a_model_that_is_given_no_labels_raises_nothing():
    exported = Exported(max_pending=10)
    feed(exported.model, (each for each in stream("units") if each[3] is None))
    assert (exported.findings, exported.value("expired_total")) == (set(), 2_990)


def test_predictions_that_expire_before_their_labels_are_unlabelled():
    exported = Exported(max_pending=10)
    feed(exported.model, stream("calm"))
    assert exported.findings == {"unlabelled"}


def test_without_ids_a_group_that_loses_its_labels_is_found_until_they_return():
    exported = Exported()
    for count, unlabelled, findings in [
        (1_000, None, set()),
        (500, "a", {"unlabelled"}),
        (2_000, None, set()),
    ]:
        feed_without_ids(exported.model, count, unlabelled=unlabelled)
        assert exported.findings == findings


def test_an_event_that_is_asked_about_twice_waits_for_one_label():
    without_ids, with_ids = Exported(), Exported()
    feed_without_ids(without_ids.model, 1_000, asked=2)
    feed(with_ids.model, (each for each in stream("calm") for _ in range(1 + (each[3] is None))))
    assert without_ids.findings == with_ids.findings == set()


def test_regions_at_a_one_off_level_count_for_nothing():
    exported = Exported()
    feed_without_ids(exported.model, 500)
    expected = exported.value("expected_misses_total")
    feed_without_ids(exported.model, 1_000, confidence_level=0.5)
    feed_without_ids(exported.model, 1_001, confidence_level=0.5, unlabelled="a")
    assert (exported.findings, exported.value("expected_misses_total")) == (set(), expected)


def test_a_group_may_be_any_hashable():
    exported = Exported()
    feed(exported.model, stream("lost"), {"north": (1, frozenset("n")), "south": None}.get)
    assert exported.findings == {"unlabelled"}


def test_groups_past_the_limit_are_found():
    exported = Exported(max_groups=1)
    feed(exported.model, stream("calm"))
    assert exported.findings == {"group_limit"}


def test_classes_that_are_not_text_keep_their_own_levels():
    levels = {1: 0.5, (2, "b"): Fraction(9, 10)}
    exported = Exported(ConformalClassifier(Echo(), levels, by_label=True, schedule="frozen"))
    rng, expected = random.Random(0), 0
    for _ in range(1_000):
        p = rng.random()
        x, label = {"says": {1: p, (2, "b"): 1 - p}}, 1 if rng.random() < p else (2, "b")
        before = exported.model._tally["outcomes", "warming_up", "covered"]
        exported.model.predict_one(x, with_set=True)
        exported.model.learn_one(x, label)
        expected += (1 - levels[label]) * (
            exported.model._tally["outcomes", "warming_up", "covered"] == before
        )
    assert exported.value("expected_misses_total") == pytest.approx(float(expected))
    assert exported.findings <= {"uneven"}


@pytest.mark.parametrize(
    ("silent", "findings"),
    [(range(400), set()), (range(0, 3_000, 3), set()), (range(2_500, 3_000), {"prediction_shift"})],
)
def test_a_model_may_give_no_prediction(silent, findings):
    exported = Exported()
    records = stream("units" if findings else "calm")
    feed(exported.model, ((id, None if id in silent else says, *rest) for id, says, *rest in records))
    assert exported.findings == findings


def test_a_pool_too_small_for_its_level_can_be_exported():
    with pytest.warns(UserWarning, match="warming_up for ever"):
        exported = Exported(freeze_after=3)
    feed_without_ids(exported.model, 100)
    assert exported.value("predictions_total", status="warming_up") == 100


def test_a_model_may_be_exported_late_and_twice():
    model, records = ConformalRegressor(Says(), 0.9, schedule="frozen"), [*stream("lost")]
    feed(model, records[:1_500])
    first = Exported(model)
    feed(model, records[1_500:3_000])
    assert first.findings == set()
    feed(model, records[3_000:])
    second = Exported(model)
    assert first.findings == second.findings == {"unlabelled"}
    judged = sum(
        second.value("outcomes_total", status="calibrated", outcome=each) for each in ("covered", "missed")
    )
    assert second.value("expected_misses_total") == pytest.approx(judged / 10)


@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model)), lambda model: model.clone()],
)
def test_a_copy_of_an_exported_model_is_its_own(duplicate):
    exported, records = Exported(), [*stream("lost")]
    feed(exported.model, records[:1_500])
    before, other = exported.value("expected_misses_total"), Exported(duplicate(exported.model))
    feed(other.model, records[1_500:])
    assert (other.findings, exported.findings) == ({"unlabelled"}, set())
    assert exported.value("expected_misses_total") == before


@pytest.mark.parametrize(
    "name", [name for name in pickled.MAKERS if name.startswith(("classifier", "regressor"))]
)
@pytest.mark.usefixtures("sum_as_recorded")
def test_a_released_pickle_can_be_exported_and_goes_on_as_it_did(name):
    path = pickled.SAMPLES / f"8c40f05-{name}.pickle"
    sample = pickle.loads(path.read_bytes())
    exported = Exported(sample[0])
    assert_goes_on_as_it_did(sample, path)
    assert stats_of(exported.model).history().cohorts.events == 60
    assert not exported.findings & {"unlabelled", "lost_records"}


def test_scrapes_on_another_thread_lose_no_row():
    alone, scraped, records = Exported(), Exported(), [*stream("drift")]
    feed(alone.model, records)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(1) as pool:
            feeding = pool.submit(feed, scraped.model, records)
            while not feeding.done():
                stats_of(scraped.model)
            feeding.result()
    finally:
        sys.setswitchinterval(interval)
    np.testing.assert_allclose(*(stats_of(each.model).history().totals for each in (alone, scraped)))
    assert scraped.findings == alone.findings
