"""The inductive estimators as a user meets them: late labels, cold models and mistakes."""

from math import inf, isnan, nan

import numpy as np
import pytest
from river import base, datasets, linear_model, naive_bayes, tree

from stream_cp import ConformalClassifier, ConformalRegressor, TransductiveClassifier
from stream_cp.conformal.machines.intervals import IntervalMachine
from tests.estimators.models import Echo, LastLabel, Mean


def forecaster(**options):
    """Its last label is 0, and its pool is empty. At this level the first score is the radius."""
    model = ConformalRegressor(LastLabel(), 0.5, schedule="continuous", **options)
    model.learn_one({}, 0.0)
    return model


def interval(model):
    return model.predict_one({}, with_interval=True)


@pytest.mark.parametrize("with_interval", [True, False])
def test_a_late_label_is_scored_with_the_prediction_of_its_event(with_interval):
    model = forecaster()
    model.predict_one({}, with_interval=with_interval, event_id=0)
    model.learn_one({}, 100.0, event_id="never predicted")
    model.learn_one({}, 3.0, event_id=0)
    assert (interval(model).pool_size, interval(model).width) == (1, pytest.approx(6))


def test_the_oldest_predictions_expire_and_are_counted():
    model = forecaster(max_pending=3)
    for event_id in range(10):
        model.predict_one({}, event_id=event_id)
    model.learn_one({}, 1.0, event_id=6)
    assert (model.expired, interval(model).pool_size) == (7, 0)
    model.learn_one({}, 1.0, event_id=7)
    model.predict_one({}, event_id=10)
    assert (model.expired, interval(model).pool_size) == (7, 1)


def test_a_frozen_copy_can_score_a_label_whose_prediction_expired():
    model = ConformalRegressor(LastLabel(), 0.5, schedule=[1], max_pending=1)
    for id in (0.0, 3.0, "pushes those out"):
        model.predict_one({}, event_id=id)
    for y in (0.0, 3.0):
        model.learn_one({}, y, event_id=y)
    assert interval(model).width == pytest.approx(6)


@pytest.mark.parametrize("event_id", [None, 7])
def test_the_label_meets_the_emitted_region_despite_a_look_at_another_level(monkeypatch, event_id):
    judged, update = [], IntervalMachine.update

    def spy(machine, region, label):
        judged.append(region)
        return update(machine, region, label)

    monkeypatch.setattr(IntervalMachine, "update", spy)
    model = forecaster()
    emitted = model.predict_one({}, with_interval=True, event_id=event_id)
    other = model.predict_one({}, with_interval=True, event_id=event_id, confidence_level=0.9)
    model.learn_one({}, 1.0, event_id=event_id)
    assert (judged, other.confidence_level) == ([emitted], 0.9)


@pytest.mark.parametrize("says", [{"a": 0.0}, np.array([1, 2])], ids=["other features", "arrays"])
def test_a_label_without_an_id_is_not_matched_with_another_example(says):
    model = ConformalClassifier(Echo(), 0.5, schedule="frozen")
    model.predict_one({"key": says, "says": {"a": 0.1}}, with_set=True)
    model.learn_one({"key": np.array([3, 4]), "says": {"a": 0.9}}, "a")
    assert model.predict_one({"says": {"a": 0.9, "b": 0.1}}, with_set=True).labels == ("a",)


def test_points_come_from_the_live_model_and_regions_from_the_copy():
    model = ConformalRegressor(LastLabel(), 0.5, schedule=[1])
    for y in (1.0, 2.0, 3.0):
        model.learn_one({}, y)
    assert (model.predict_one({}), interval(model).prediction) == (3.0, 1.0)


def test_a_frozen_model_learns_from_nobody_and_its_clone_stays_trained():
    trained = LastLabel()
    trained.learn_one({}, 5.0)
    model = ConformalRegressor(trained, 0.5, schedule="frozen")
    model.learn_one({}, 6.0)
    trained.learn_one({}, 99.0)
    assert (model.predict_one({}), interval(model).width) == (5.0, pytest.approx(2))
    for clone in (model.clone(), model.clone(model._get_params())):
        assert (clone.predict_one({}), interval(clone).pool_size) == (5.0, 0)
    assert model.clone({"schedule": "doubling"}).predict_one({}) is None


@pytest.mark.parametrize("answer", [None, nan, inf])
def test_a_regressor_without_an_answer_gives_the_whole_line_and_no_score(answer):
    model = forecaster()
    model.learn_one({}, 1.0)
    model.regressor.last = answer
    region = interval(model)
    assert (region.lower, region.upper, region.status) == (-inf, inf, "warming_up")
    assert isnan(region.prediction)
    model.learn_one({}, 1.0)
    assert interval(model).pool_size == 1


@pytest.mark.parametrize("says", [{}, None, {"a": nan}])
def test_a_classifier_without_an_answer_still_covers_every_class(says):
    model = ConformalClassifier(Echo(), 0.5, schedule="continuous")
    for label in "abc":
        region = model.predict_one({"says": says}, with_set=True)
        assert label in region
        model.learn_one({"says": says}, label)
    assert region.status == "calibrated"


def test_a_probability_that_rounds_above_one_is_one():
    region = ConformalClassifier(Echo()).predict_one({"says": {"a": 1 + 2**-52}}, with_set=True)
    assert region.prediction == {"a": 1.0}


def test_a_classifier_without_probabilities_is_sure_of_its_class():
    class Blunt(base.Classifier):
        learn_one = Echo.learn_one

        def predict_one(self, x):
            return "a"

    model = ConformalClassifier(Blunt(), 0.5, schedule="frozen", classes="ab")
    model.learn_one({}, "a")
    region = model.predict_one({}, with_set=True)
    assert (region.labels, region.prediction) == (("a",), {"a": 1.0, "b": 0.0})


def test_new_classes_and_changing_features_reach_the_sets():
    model, listed = ConformalClassifier(tree.HoeffdingTreeClassifier(), 0.8), set()
    for index, (x, y) in enumerate(datasets.ImageSegments().take(200)):
        features = dict(list(x.items())[index % 3 : 4 + index // 20])
        listed.update(model.predict_one(features, with_set=True))
        model.learn_one(features, "new" if index > 70 and y == "sky" else y)
    assert "new" in listed


def test_a_weight_reaches_the_model():
    model = ConformalRegressor(Mean())
    model.learn_one({"id": 1}, 2.0, w=3, with_interval=True)
    assert model.predict_one({"id": 2}) == 6.0


@pytest.mark.parametrize("label", [None, nan, inf, "3"])
def test_a_bad_label_changes_nothing(label):
    model = forecaster()
    model.predict_one({}, event_id=1)
    with pytest.raises(ValueError, match="label must be a finite number"):
        model.learn_one({}, label, event_id=1)
    model.learn_one({}, 3.0, event_id=1)
    assert (interval(model).pool_size, interval(model).width) == (1, pytest.approx(6))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ConformalClassifier(linear_model.LinearRegression()), "must be a River classifier"),
        (lambda: ConformalRegressor(naive_bayes.GaussianNB()), "must be a River regressor"),
        (lambda: ConformalRegressor(LastLabel), "not <class"),
        (lambda: ConformalRegressor(LastLabel(), 95), "confidence_level must be"),
        (lambda: ConformalRegressor(LastLabel(), max_pending=0), "max_pending must be"),
        (lambda: ConformalRegressor(LastLabel(), freeze_after=0), "freeze_after must be"),
        (lambda: ConformalClassifier(Echo(), transductive=Echo()), "must be a TransductiveClassifier"),
        (
            lambda: ConformalClassifier(Echo(), schedule="frozen", transductive=TransductiveClassifier()),
            "'frozen' makes none",
        ),
        (lambda: forecaster().predict_one({}, with_interval=True, level=0.9), "no keyword 'level'"),
        (lambda: forecaster().predict_one({}, confidence_level=0.9), "pass with_interval=True"),
        (lambda: ConformalClassifier(Echo()).predict_one({}, with_p_values=True), "pass with_set=True"),
        (lambda: ConformalClassifier(Echo()).predict_one({}, with_interval=True), "pass with_set=True"),
        (lambda: ConformalClassifier(Echo()).predict_proba_one({}, with_set=True), "belongs to predict_one"),
        (lambda: forecaster().clone({"seed": 1}, include_attributes=True), "cannot change seed"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
