"""With `integer`, ends and quantiles are whole numbers, and cover the labels that they did before."""

import pickle

import numpy as np
import pandas as pd
import pytest
from river import dummy, stats, time_series

import stream_cp
from stream_cp import IntervalCalibrator

CONFIG = {"task": "regression", "calibration.confidence_level": 0.8}
WHOLE = CONFIG | {"calibration.integer": True}


def counts(events=1_500):
    """The model goes stale halfway, so the pools begin to adapt."""
    rng = np.random.default_rng(0)
    means = rng.gamma(2, 2, events)
    labels = rng.poisson(means * np.where(np.arange(events) < events / 2, 1, 2))
    return pd.DataFrame({"prediction": means, "label": labels})


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"score": "signed"},
        {"side": "upper"},
        {"side": "lower"},
        {"clip": [-0.5, 99.5]},
        {"adapt": "auto"},
        {"sharpen": True},
        {"smoothed": True, "confidence_level": 0.1},
    ],
)
def test_ends_are_rounded_inward_and_cover_the_same_labels(settings):
    settings = {f"calibration.{name}": value for name, value in settings.items()}
    plain, whole = (stream_cp.replay(counts(), each | settings, delay=5).regions for each in (CONFIG, WHOLE))
    assert whole["covered"].equals(plain["covered"])
    assert whole["lower"].equals(np.ceil(plain["lower"]))
    assert whole["upper"].equals(np.floor(plain["upper"]))
    assert not whole[["lower", "upper"]].equals(plain[["lower", "upper"]])


@pytest.mark.parametrize("never_empty", [False, True])
@pytest.mark.parametrize("level", [0.1, 0.9])
def test_arrays_give_the_intervals_of_single_calls(level, never_empty):
    data = counts(600)[:300]
    calibrator = IntervalCalibrator(level, integer=True, clip=(0.5, 9.5), never_empty=never_empty)
    calibrator.calibrate(data["prediction"], data["label"])
    calibrator = pickle.loads(pickle.dumps(calibrator))
    many, single = calibrator.predict_many(data["prediction"]), [*map(calibrator.predict, data["prediction"])]
    assert [*zip(many.lower, many.upper, strict=True)] == [(each.lower, each.upper) for each in single]
    assert {end for each in single if not each.empty for end in (each.lower, each.upper)} <= {*range(1, 10)}
    assert level > 0.5 or any(each.empty for each in single) != never_empty


def test_quantiles_are_whole_keep_their_coverage_and_never_cross():
    shares = [0.05, 0.45, 0.5, 0.55, 0.95]
    settings, data = {"calibration.score": "signed", "output.quantiles": shares}, counts()
    plain, whole = (
        stream_cp.replay(data, each | settings).regions.filter(like="quantile_").to_numpy()[50:]
        for each in (CONFIG, WHOLE)
    )
    labels = data["label"].to_numpy()[50:, np.newaxis]
    assert (whole % 1 == 0).all()
    assert (np.diff(whole) >= 0).all()
    assert ((labels <= whole) == (labels <= plain))[:, 2:].all()
    assert ((labels >= whole) >= (labels >= plain))[:, :2].all()
    assert (whole[:, 0] == np.ceil(plain[:, 0])).all()


def test_a_distribution_has_whole_quantiles():
    calibrator = IntervalCalibrator(0.5, score="signed", integer=True)
    calibrator.calibrate([0.0] * 9, range(-4, 5))
    distribution = pickle.loads(pickle.dumps(calibrator.predict_distribution(10.3)))
    assert [distribution.quantile(each) for each in (0.1, 0.5, 0.9)] == [7, 10, 14]


def test_a_fraction_is_refused_as_a_label_by_every_interface():
    calibrator = IntervalCalibrator(integer=True, adapt="off")
    halves = np.full(300, 2.5)
    for call in (
        lambda: calibrator.update(calibrator.predict(1.0), 2.5),
        lambda: calibrator.calibrate(halves, halves),
        lambda: calibrator.update_many(calibrator.predict_many(halves), halves),
        lambda: stream_cp.ConformalRegressor(dummy.StatisticRegressor(stats.Mean()), integer=True).learn_one(
            {}, 2.5
        ),
        lambda: stream_cp.ConformalForecaster(
            time_series.HoltWinters(0.5), horizon=1, integer=True
        ).learn_one(2.5),
        lambda: stream_cp.Job(WHOLE).label({"id": 1, "label": 2.5}),
    ):
        with pytest.raises(ValueError, match=r"must be a whole number, since integer is set, not 2\.5"):
            call()
    assert calibrator.pool_size == 0
    data = counts().astype(float)
    data.loc[700, "label"] = 2.5
    with pytest.warns(UserWarning, match="whole number"):
        assert stream_cp.replay(data, WHOLE).summary["rejected"] == 1


def test_a_clip_with_no_whole_number_is_refused():
    with pytest.raises(ValueError, match="integer needs a whole number within clip"):
        IntervalCalibrator(integer=True, clip=(0.2, 0.8))
