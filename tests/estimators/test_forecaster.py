import math
import pickle

import numpy as np
import pytest
from river import checks, compose, evaluate, linear_model, metrics, time_series

from stream_cp import ConformalForecaster, IntervalCalibrator
from tests.conformal.test_sharpen import assert_rate
from tests.estimators.forecasts import bike_coverages, hits_by_step


def naive():
    return time_series.HoltWinters(alpha=1)


def walk(size):
    return np.random.default_rng(0).normal(size=size).cumsum().tolist()


@pytest.mark.parametrize("asks_every", [1, 7])
def test_each_step_is_a_calibrator_whose_labels_come_that_many_steps_late(asks_every):
    options, values = {"confidence_level": 0.8, "adapt": "auto", "score": "signed"}, walk(120)
    model = ConformalForecaster(naive(), horizon=3, **options)
    calibrators, made = [IntervalCalibrator(**options) for _ in range(3)], {}
    for at, value in enumerate(values):
        if at >= 2:  # the model's first forecast
            forecasts = model.model.forecast(3)
            made[at] = [each.predict(forecast) for each, forecast in zip(calibrators, forecasts, strict=True)]
            if at % asks_every == 0:
                assert model.forecast(2, with_interval=True) == made[at][:2]
                assert model.forecast(5)[:3] == forecasts
        model.learn_one(value)
        for step, calibrator in enumerate(calibrators):
            if at - step in made:
                calibrator.update(made[at - step][step], value)
    assert made[119][2].status == "calibrated"


def test_each_step_of_a_random_walk_is_covered_and_later_steps_are_wider():
    model = ConformalForecaster(naive(), 0.9, horizon=4, adapt="auto")
    for hits in hits_by_step(model, walk(3_000), 100):
        assert_rate(hits)
    first, *_, last = model.forecast(4, with_interval=True)
    assert last.width > 1.4 * first.width


def test_with_features_only_the_first_step_and_those_asked_for_are_scored():
    model = ConformalForecaster(time_series.SNARIMAX(p=1, d=0, q=0), horizon=3)
    for at, value in enumerate(walk(30)):
        if at >= 20:
            model.forecast(2, xs=[{"at": 1.0}] * 2)
        model.learn_one(value, {"at": 1.0})
    with pytest.warns(UserWarning, match="step 3 has no scores, since learn_one was given features"):
        intervals = model.forecast(3, xs=[{"at": 1.0}] * 3, with_interval=True)
    assert [each.pool_size for each in intervals] == [30, 9, 0]


def test_features_that_holt_winters_ignores_keep_no_step_from_its_scores():
    model = ConformalForecaster(naive(), horizon=3)
    for value in walk(30):
        model.learn_one(value, {"at": 1.0})
    assert [each.pool_size for each in model.forecast(3, with_interval=True)] == [28, 27, 26]


def test_it_works_around_a_pipeline_in_rivers_evaluation_and_as_a_pickle():
    def make():
        return compose.Select("x") | time_series.SNARIMAX(p=2, d=1, q=0)

    data, model = [({"x": 1.0}, value) for value in walk(60)], ConformalForecaster(make(), 0.8, horizon=2)
    errors = [evaluate.evaluate(data, each, metrics.MAE(), horizon=2).get() for each in (model, make())]
    assert errors[0] == errors[1]
    copy, xs = pickle.loads(pickle.dumps(model)), [{"x": 1.0}] * 2
    assert copy.forecast(2, xs, with_interval=True) == model.forecast(2, xs, with_interval=True)
    assert copy.forecast(2, xs, with_interval=True)[1].status == "calibrated"


def test_a_bad_value_or_forecast_is_named_and_stops_no_learning():
    model = ConformalForecaster(naive(), horizon=2)
    for value in (1, 2, 3):
        model.learn_one(value)
    with pytest.raises(ValueError, match="y must be a finite number"):
        model.learn_one(math.nan)
    assert model.forecast(1) == [3]
    model.model.level.append(math.inf)
    with pytest.raises(ValueError, match="the model's forecast for step 1 must be a finite number"):
        model.forecast(1, with_interval=True)
    model.learn_one(4)
    with pytest.raises(ValueError, match="intervals reach 2 steps ahead, not 3"):
        model.forecast(3, with_interval=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon must be a whole number"),
        ({"horizon": 10**9}, "horizon must be at most 1,000"),
        ({"score": "cqr"}, "needs more than a forecast"),
        ({"fallback": True}, "unexpected keyword argument 'fallback'"),
        ({"model": linear_model.LinearRegression()}, "model must be a River forecaster"),
    ],
)
def test_what_makes_no_sense_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ConformalForecaster(**{"model": naive(), "horizon": 2} | options)


@pytest.mark.parametrize("params", [*ConformalForecaster._unit_test_params()])
def test_rivers_checks_pass(params):
    checks.check_estimator(ConformalForecaster(**params))


@pytest.mark.long
def test_each_of_24_steps_of_bike_counts_is_covered(shared_data):
    assert bike_coverages(shared_data, "auto") == pytest.approx([0.9] * 24, abs=0.015)
