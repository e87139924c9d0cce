"""Anomaly flags, sets for several labels, and distributions: each against its definition, and simulated."""

import math
import pickle
import random
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, kstest

from stream_cp import AnomalyCalibrator, IntervalCalibrator, MultiLabelCalibrator
from tests import definition
from tests.conformal.test_sharpen import assert_rate

TAGS = "abcd"
modes = pytest.mark.parametrize(
    "options", [{}, {"smoothed": True}, {"window_size": 12}, {"fallback": True, "smoothed": True}], ids=str
)


class Pools:
    """The scores of two groups, kept as plain lists."""

    def __init__(self, level, options):
        self.level, self.options, self.scores = level, options, {"x": [], "y": [], None: []}

    def add(self, group, score):
        for each in (group, None):
            self.scores[each] = [*self.scores[each], score][-self.options.get("window_size", 10**9) :]

    def serving(self, group):
        own, shared = self.scores[group], self.scores[None]
        is_warm = [definition.is_warm(each, self.level) for each in (own, shared)]
        return shared if self.options.get("fallback") and is_warm == [False, True] else own


def tagged(rng):
    """Probabilities in tenths, so that scores often tie, and the tags that they give."""
    probabilities = {tag: rng.randrange(11) / 10 for tag in TAGS}
    return probabilities, [tag for tag, p in probabilities.items() if rng.random() < p]


@modes
@pytest.mark.parametrize("level", [0.5, 0.9])
def test_flags_and_p_values_are_those_of_the_definition(level, options):
    rng, calibrator, pools = random.Random(0), AnomalyCalibrator(level, **options), Pools(level, options)
    for _ in range(200):
        group, score = rng.choice("xxy"), rng.randrange(-8, 8)
        result, pool = calibrator.predict(score, group=group), pools.serving(group)
        assert result.p_value == float(definition.p_value(pool, score, result.tau))
        assert result.anomalous is not definition.admits(pool, score, level, result.tau)
        assert result.pool_size == len(pool)
        calibrator.update(result)
        pools.add(group, score)


@pytest.mark.parametrize(("level", "events"), [(0.9, 3_000), (0.999, 40_000)])
def test_the_false_alarm_rate_is_the_target_within_exact_limits(level, events):
    calibrator, passed = AnomalyCalibrator(level, smoothed=True), []
    for score in np.random.default_rng(0).poisson(30, events).tolist():
        calibrator.update(result := calibrator.predict(score))
        passed += [not result.anomalous] * (result.status == "calibrated")
    assert_rate(passed, level)


def test_anomalies_in_the_pool_lower_the_false_alarms_and_hide_each_other():
    rng, calibrator, flags = np.random.default_rng(0), AnomalyCalibrator(0.99), {False: [], True: []}
    for is_anomaly in (rng.random(10_000) < 0.04).tolist():
        calibrator.update(result := calibrator.predict(rng.normal() + 10 * is_anomaly))
        flags[is_anomaly].append(result.anomalous)
    assert sum(flags[False]) < binom.ppf(1e-3, len(flags[False]), 0.01)
    assert np.mean(flags[True]) < 0.4


def test_leaving_flagged_scores_out_of_the_pool_raises_the_false_alarms():
    calibrator, flags = AnomalyCalibrator(0.95), 0
    for score in np.random.default_rng(0).normal(size=5_000).tolist():
        flags += (result := calibrator.predict(score)).anomalous
        if not result.anomalous:
            calibrator.update(result)
    assert flags > binom.ppf(1 - 1e-6, 5_000, 0.05)


@pytest.mark.parametrize("level", [0.9, 0.99])
def test_adaptation_holds_the_rate_of_flags_and_never_lets_an_extreme_score_pass(level):
    calibrator, passed = AnomalyCalibrator(level, adapt="auto"), []
    for score in (np.random.default_rng(0).normal(size=5_000) + np.linspace(0, 3, 5_000)).tolist():
        calibrator.update(result := calibrator.predict(score))
        if result.status == "calibrated":
            passed.append(not result)
            assert calibrator.predict(1e9)
    assert_rate(passed, level)


def test_a_bad_score_is_refused_with_its_place_and_adds_nothing():
    calibrator = AnomalyCalibrator()
    with pytest.raises(ValueError, match="example 1: an anomaly score must be a finite number"):
        calibrator.calibrate(pd.Series([1.0, math.nan]))
    with pytest.raises(TypeError, match="update takes the result of predict"):
        calibrator.update(1.0)
    calibrator.calibrate(np.arange(30), groups=["a"] * 30)
    assert pickle.loads(pickle.dumps(calibrator)).thresholds()[0]["threshold"] == 29
    assert repr(calibrator) == "<AnomalyCalibrator(), pool_size=30>"


@modes
def test_multilabel_sets_are_those_of_the_definition(options):
    rng, calibrator, pools = random.Random(0), MultiLabelCalibrator(0.7, **options), Pools(0.7, options)
    for _ in range(200):
        group, (probabilities, tags) = rng.choice("xxy"), tagged(rng)
        tags += ["unheard of"] * (rng.random() < 0.1)
        region, pool = calibrator.predict(probabilities, group=group), pools.serving(group)
        scores = {tag: 1 - probabilities.get(tag, 0.0) for tag in (*TAGS, "unheard of")}
        admitted = {tag for tag, score in scores.items() if definition.admits(pool, score, 0.7, region.tau)}
        assert {tag for tag in scores if tag in region} == admitted
        assert calibrator.update(region, tags) == (tags in region) == (admitted >= {*tags})
        pools.add(group, max((scores[tag] for tag in tags), default=0.0))


@pytest.mark.parametrize("options", [{"smoothed": True}, {"adapt": "auto"}], ids=str)
def test_all_true_labels_are_held_at_the_level(options):
    rng, calibrator = random.Random(0), MultiLabelCalibrator(0.9, **options)
    events = [tagged(rng) for _ in range(4_000)]
    assert_rate([calibrator.update(calibrator.predict(each), tags) for each, tags in events][100:])


def test_every_form_of_multilabel_history_gives_the_same_pool():
    rng = random.Random(0)
    maps, tags = zip(*(tagged(rng) for _ in range(30)), strict=True)
    marked = pd.DataFrame([{tag: tag in each for tag in TAGS} for each in tags])
    found = []
    for predictions, labels in (
        (maps, tags),
        (pd.DataFrame(maps), marked),
        (pd.DataFrame(maps).to_numpy(), pd.Series([*map(set, tags)])),
    ):
        (calibrator := MultiLabelCalibrator(0.8, classes=TAGS)).calibrate(predictions, labels)
        found.append(calibrator.thresholds())
    assert found[0] == found[1] == found[2]
    assert found[0][0]["pool_size"] == 30


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("ab", "must be a list of classes"),
        ([["a"]], "must be a list of classes"),
        ({"a": 0.7}, "must be a list of classes"),
        (np.array([0, 1, 0, 0]), "must name the true classes"),
        ([1, 0], "must name the true classes"),
        (["a", None], "must be a class"),
    ],
)
def test_a_bad_multilabel_label_is_refused(label, message):
    calibrator = MultiLabelCalibrator(classes=TAGS)
    with pytest.raises(ValueError, match=message):
        calibrator.update(calibrator.predict([0.5] * 4), label)
    assert calibrator.pool_size == 0


@modes
@pytest.mark.parametrize("scaled", [False, True])
def test_distributions_are_those_of_the_definition_and_stay_so(scaled, options):
    calibrator = IntervalCalibrator(0.8, score="signed_normalized" if scaled else "signed", **options)
    rng, pools, made = random.Random(0), Pools(0.9, options), []
    for _ in range(80):
        group, centre, scale = rng.choice("xxy"), rng.randrange(50), rng.choice([0.5, 4]) if scaled else 1
        prediction, score = {"value": centre, "scale": scale} if scaled else centre, rng.randrange(-3, 6)
        distribution = calibrator.predict_distribution(prediction, group=group)
        made.append((distribution, sorted(centre + scale * each for each in pools.serving(group))))
        calibrator.update(distribution, centre + scale * score)
        pools.add(group, score)
    for distribution, values in made:
        for y in {*values, *(each + 0.25 for each in values), -100}:
            assert distribution.cdf(y) == float(
                definition.p_value([-v for v in values], -y, distribution.tau)
            )
        ends = [-math.inf, *values, math.inf]
        for q in map(Fraction, ("0.01", "0.1", "0.3", "0.5", "0.9")):
            rank = (math.floor if q < 0.5 else math.ceil)(q * (len(values) + 1))
            assert distribution.quantile(float(q)) == pytest.approx(ends[rank], abs=1e-12)
        if distribution.tau == 1:
            assert (distribution.lower, distribution.upper) == tuple(map(distribution.quantile, (0.1, 0.9)))


@pytest.mark.parametrize("score", ["signed", "signed_normalized"])
def test_smoothed_cdf_values_are_uniform_from_the_first_event_even_with_ties(score):
    rng, calibrator, values = np.random.default_rng(0), IntervalCalibrator(score=score, smoothed=True), []
    for scale in rng.choice([1.0, 8.0], 2_000).tolist():
        distribution = calibrator.predict_distribution(
            5.0 if score == "signed" else {"value": 5, "scale": scale}
        )
        values.append(distribution.cdf(label := 5 + scale * rng.poisson(1)))
        calibrator.update(distribution, label)
    assert kstest(values, "uniform", method="exact").pvalue > 1e-3


def test_a_distribution_keeps_within_clip():
    calibrator = IntervalCalibrator(score="signed", clip=(0, 10))
    calibrator.calibrate([5] * 9, range(1, 10))
    distribution = calibrator.predict_distribution(2)
    assert [*map(distribution.quantile, (0.1, 0.99))] == [0, 10]
    assert [*map(distribution.cdf, (-math.inf, -1, 0, 10, math.inf))] == [0, 0, 0.4, 1, 1]


def test_the_array_calls_take_the_signed_score_with_a_scale():
    frame = pd.DataFrame({"value": np.arange(60.0), "scale": 1 + np.arange(60) % 7 / 3})
    labels = (frame["value"] + np.random.default_rng(0).exponential(frame["scale"])).tolist()
    many, single = (IntervalCalibrator(0.8, score="signed_normalized") for _ in range(2))
    many.calibrate(frame, labels)
    for row, label in zip(rows := frame.to_dict("records"), labels, strict=True):
        single.update(single.predict(row), label)
    assert [*many.predict_many(frame)] == [*map(single.predict, rows)]
    assert single.predict(rows[0]).lower > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, 'needs the sign of each residual: set score to "signed"'),
        ({"score": "signed", "side": "upper"}, 'leave side at "both"'),
        ({"score": "signed"}, 'makes no use of a scale: set score="signed_normalized"'),
        ({"score": "signed", "adapt": "auto", "sharpen": True}, "cannot be used with sharpen"),
    ],
)
def test_a_distribution_is_refused_with_the_reason(options, message):
    with pytest.raises(ValueError, match=message):
        IntervalCalibrator(**options).predict_distribution({"value": 1, "scale": 2})
