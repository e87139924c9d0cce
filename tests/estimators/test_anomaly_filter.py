import numpy as np
import pytest
from river import anomaly, checks, compose, datasets, linear_model, preprocessing

from stream_cp import AnomalyCalibrator, ConformalAnomalyFilter


@pytest.mark.parametrize("protect", [True, False])
def test_it_is_a_calibrator_on_the_scores_before_learning_and_asking_changes_nothing(protect):
    options = {"smoothed": True, "window_size": 50}
    model = ConformalAnomalyFilter(anomaly.GaussianScorer(grace_period=5), 0.9, protect, **options)
    detector, calibrator, flags = anomaly.GaussianScorer(grace_period=5), AnomalyCalibrator(0.9, **options), 0
    for y in np.random.default_rng(0).standard_t(3, 300).round().tolist():
        result = calibrator.predict(score := detector.score_one({}, y))
        assert model.score_one({}, y) == score
        assert (model.classify(score), model.p_value(score)) == (result.anomalous, result.p_value)
        model.learn_one({}, y)
        calibrator.update(result)
        if not (protect and result.anomalous):
            detector.learn_one({}, y)
        flags += result.anomalous
    assert flags


def test_in_a_pipeline_it_keeps_flagged_events_from_the_later_steps():
    regressor = linear_model.LinearRegression()
    model = compose.Pipeline(ConformalAnomalyFilter(anomaly.GaussianScorer(grace_period=5), 0.95), regressor)
    for y in np.random.default_rng(0).normal(size=200).tolist():
        model.learn_one({"x": 1.0}, y)
    before = regressor.predict_one({"x": 1.0})
    model.learn_one({"x": 1.0}, 1e6)
    assert model.predict_one({"x": 1.0}) == before
    model.learn_one({"x": 1.0}, 0.5)
    assert model.predict_one({"x": 1.0}) != before


def test_as_a_pipelines_last_step_it_is_found_by_name():
    detector = anomaly.HalfSpaceTrees(n_trees=3, window_size=50, seed=0)
    model = preprocessing.MinMaxScaler() | ConformalAnomalyFilter(detector, 0.9, adapt="auto")
    flags = []
    for x, _ in datasets.Phishing():
        flags.append(model["ConformalAnomalyFilter"].classify(model.score_one(x)))
        model.learn_one(x)
    assert np.mean(flags[250:]) == pytest.approx(0.1, abs=0.03)


def test_what_makes_no_sense_is_refused_or_warned_of():
    with pytest.raises(TypeError, match="must be a River anomaly detector"):
        ConformalAnomalyFilter(linear_model.LinearRegression())
    with pytest.warns(UserWarning, match="setting confidence_level has no effect"):
        ConformalAnomalyFilter(anomaly.GaussianScorer()).confidence_level = 0.5


@pytest.mark.parametrize("params", [*ConformalAnomalyFilter._unit_test_params()])
def test_rivers_checks_pass(params):
    checks.check_estimator(ConformalAnomalyFilter(**params))
