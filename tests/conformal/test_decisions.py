"""What decisions promise, by simulation: the long-run bound, recall, and certified thresholds."""

import json
import pickle
from collections import deque
from math import log2, sqrt
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from river import datasets, linear_model, preprocessing
from scipy import stats

import stream_cp
from benchmarks.decisions import DELAY, TARGETS, best_in_hindsight, decided, scored
from stream_cp import DecisionCalibrator

SAMPLE = Path(__file__).parents[1] / "files" / "stored" / "version1-decisions.pickle"


def play(calibrator, predictions, label_of, delay=DELAY):
    """`label_of` gets an event's number and its region, so it may be an adversary. Only reviews are sent."""
    waiting, regions, labels = deque(), [], []
    for number, prediction in enumerate(predictions):
        if len(waiting) >= delay and (due := waiting.popleft())[0].review:
            calibrator.update(*due)
        regions.append(region := calibrator.predict(prediction))
        labels.append(label_of(number, region))
        waiting.append((region, labels[-1]))
    decisions = np.array([-1 if each.decision is None else each.decision for each in regions])
    return decisions >= 0, (decisions >= 0) & (decisions != labels)


def honest(seed, events, sureness=0.3):
    """Probabilities of class 1 that are true, and labels drawn from them."""
    rng = np.random.default_rng(seed)
    chances = rng.beta(sureness, sureness, events)
    return chances, (rng.random(events) < chances).astype(int)


def stated_bound(target, labels, delay):
    """That of docs/guarantees.md, where at most `delay` events wait."""
    return (1 + log2(1 + target * labels / 20)) * (14 + 6 * sqrt(target * delay) + delay)


@pytest.mark.parametrize("delay", [1, 10, 100])
@pytest.mark.parametrize("spite", [1, 0.3])
def test_the_bound_holds_against_an_adversary_who_spoils_only_what_is_acted_on(delay, spite):
    rng, events = np.random.default_rng(0), 60_000
    acted, wrong = play(
        DecisionCalibrator(0.9),
        rng.uniform(0.6, 1, events).tolist(),
        lambda _, region: int(region.decision is None or rng.random() > spite),
        delay,
    )
    bounds = [stated_bound(0.1, labels, delay) for labels in range(events)]
    assert (np.cumsum(wrong - 0.1 * acted) <= bounds).all()
    assert acted[events // 4 :].any()  # it does not give up


def test_after_a_storm_it_acts_again_and_repays_its_debt():
    chances, labels = honest(0, 40_000)
    labels[10_000:11_000] ^= 1
    acted, wrong = play(DecisionCalibrator(0.95), chances.tolist(), lambda at, _: labels[at])
    assert not acted[10_300:11_000].any()
    assert acted[-5_000:].mean() > 0.9 * acted[5_000:10_000].mean()
    assert wrong.sum() - 0.05 * acted.sum() < 13


def test_slow_labels_do_not_make_it_swing():
    chances, labels = honest(0, 100_000)
    acted, wrong = play(DecisionCalibrator(0.95), chances.tolist(), lambda at, _: labels[at], delay=10_000)
    shares = acted[20_000:].reshape(-1, 2_000).mean(axis=1)
    assert shares.min() > 0.8 * shares.max()
    assert abs(wrong.sum() / acted.sum() - 0.05) < 0.0025


@pytest.mark.parametrize("audit", [1, 0.2])
def test_by_label_each_decided_class_gets_its_own_precision(audit):
    chances, labels = honest(1, 80_000)
    config = {"task": "decision", "calibration.by_label": True, "labels.audit_fraction": audit}
    config["calibration.confidence_level"] = {"0": 0.9, "1": 0.98}
    result = stream_cp.replay(pd.DataFrame({"prediction": chances, "label": labels}), config, delay=DELAY)
    for name, target in (("0", 0.1), ("1", 0.02)):
        own, audited = result.regions.query("decision == @name")["covered"], result.summary["classes"][name]
        low, high = stats.binom.interval(0.999, len(own) * audit // 1, target)
        assert low <= audit * (~own).sum() <= high
        assert low <= audited["missed"] <= high
    assert result.summary["verdict"] == "holds"


def rare(seed, events=40_000):
    rng = np.random.default_rng(seed)
    labels = (rng.random(events) < 0.01).astype(int)
    odds = np.exp(2.5 * rng.normal(2.5 * labels - 1.25, 1)) / 99
    return pd.DataFrame({"prediction": odds / (1 + odds), "label": labels})


@pytest.mark.slow
@pytest.mark.parametrize("audit", [0.2, pytest.param(0.05, marks=pytest.mark.long)])
def test_recall_of_a_rare_class_holds_where_only_reviews_are_labelled_and_is_shown_truly(audit):
    true, shown, acted = [], [], []
    for seed in range(50):
        config = {"task": "decision", "calibration.recall": {"1": 0.95}, "labels.audit_fraction": audit}
        result = stream_cp.replay(rare(seed), config | {"calibration.seed": seed}, delay=DELAY)
        true.append(1 - (result.regions.query("label == '1'")["decision"] == "0").mean())
        shown.append(result.summary["recall"]["1"])
        acted.append(result.summary["acted"] / 40_000)
        assert result.summary["verdict"] != "broken"
    print(f"true {np.mean(true):.4f}, shown {np.mean(shown):.4f}, acted on {np.mean(acted):.3f}")
    assert np.mean(true) >= 0.94
    assert stats.ttest_rel(shown, true).pvalue > 0.001
    assert np.mean(acted) > 0.4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("slope", "audit", "recall"), [(0.3, 1, False), (0.3, 0.3, False), (0.0, 1, False), (0.3, 0.5, True)]
)
def test_every_threshold_that_is_ever_used_is_certified(slope, audit, recall):
    """Doubts are uniform up to 0.5. With no slope every threshold is a little over the target."""
    risk, streams, least = 0.1, 500, 0.0 if slope else 0.205
    over = acting = 0
    for seed in range(streams):
        rng = np.random.default_rng(seed)
        doubts = rng.uniform(0, 0.5, 1_500)
        labels = (rng.random(1_500) < least + 4 * slope * doubts).astype(int)  # the guess is always 0
        options = {"recall": {1: 0.8}} if recall else {}
        calibrator = DecisionCalibrator(0.5 if recall else 0.8, audit, pac_risk=risk, seed=seed, **options)
        acted, _ = play(calibrator, doubts.tolist(), lambda at, _, labels=labels: labels[at], delay=20)
        highest = doubts[acted].max(initial=0)
        true_rate = (highest / 0.5) ** 2 if recall else least + 2 * slope * highest
        over += acted.any() and true_rate > 0.2
        acting += acted.any()
    print(f"{over} over, {acting} acting, of {streams}")
    assert over <= stats.binom.ppf(0.999, streams, risk)
    assert acting > streams / 2 or not slope


@pytest.mark.parametrize("name", ["census", "imdb", "cifar10"])
def test_on_public_data_it_acts_on_nearly_all_that_hindsight_would(name, shared_data):
    frame, target = scored(shared_data, name), TARGETS[name]
    best, (share, error, summary) = best_in_hindsight(frame, target), decided(frame, target)
    assert (error <= 1.05 * target, share >= 0.93 * best, summary["rejected"]) == (True, True, 0)
    share, error, summary = decided(frame, target, **{"labels.audit_fraction": 0.2})
    audited = summary["covered"] + summary["missed"]
    assert share >= 0.85 * best
    assert stats.binom.cdf(target * audited, audited, error) > 0.001


def test_on_a_stream_that_no_threshold_suits_it_keeps_its_bound_and_says_that_it_defers(shared_data):
    frame = scored(shared_data, "elec2")
    _, error, summary = decided(frame, 0.1)
    assert (error - 0.1) * summary["acted"] <= stated_bound(0.1, len(frame), DELAY)
    assert "uninformative" in [each["code"] for each in summary["findings"]]


def test_a_label_that_was_not_asked_for_is_judged_and_not_learned():
    calibrator, (chances, labels) = DecisionCalibrator(0.9, 0.1), honest(0, 2_000)
    calibrator.calibrate(chances, labels)
    regions = [calibrator.predict(0.999) for _ in range(2_000)]
    assert {each.decision for each in regions} == {1}
    assert not any(calibrator.update(each, 0) for each in regions if not each.review)
    assert calibrator.pool_size == 2_000
    low, high = stats.binom.interval(0.999, 2_000, 0.1)
    assert low <= sum(each.review for each in regions) <= high


def test_around_a_river_classifier_that_learns_from_the_reviews():
    model, calibrator = (
        preprocessing.StandardScaler() | linear_model.LogisticRegression(),
        DecisionCalibrator(0.95),
    )
    assert calibrator.predict({}).to_dict()["decision"] is None
    right = []
    for x, y in datasets.Phishing():
        region = calibrator.predict(model.predict_proba_one(x))
        right += [region.decision == y] * (region.decision is not None)
        calibrator.update(region, y)
        model.learn_one(x, y)
    assert len(right) > 600
    assert right.count(False) <= 0.05 * len(right) + 13


@pytest.mark.parametrize(
    "options", [{"by_label": True, "recall": {1: 0.9}}, {"pac_risk": 0.2, "recall": {1: 0.8}}]
)
def test_a_pickle_goes_on_alike_and_its_thresholds_give_its_decisions(options):
    calibrator, (chances, labels) = DecisionCalibrator(0.9, 0.5, **options), honest(0, 6_000)
    play(calibrator, chances[:3_000].tolist(), lambda at, _: labels[at])
    twin, highest = (
        pickle.loads(pickle.dumps(calibrator)),
        {each["label"]: each["threshold"] for each in calibrator.thresholds()},
    )
    for chance in np.linspace(0, 1, 201).tolist():
        threshold = highest[int(chance > 0.5) if calibrator.by_label else None]
        assert (calibrator.predict(chance).decision is not None) == (1 - max(chance, 1 - chance) <= threshold)
        twin.predict(chance)
    rest = [
        play(each, chances[3_000:].tolist(), lambda at, _: labels[3_000 + at])[0]
        for each in (calibrator, twin)
    ]
    assert rest[0].any()
    assert (rest[0] == rest[1]).all()


def test_the_stored_pickles_open():
    expected = json.loads(SAMPLE.with_suffix(".json").read_text())
    for (calibrator, region), sample in zip(pickle.loads(SAMPLE.read_bytes()), expected, strict=True):
        assert (calibrator.thresholds(), region.to_dict()) == (sample["thresholds"], sample["region"])
        assert calibrator.update(region, 1)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"audit_fraction": 0}, "audit_fraction"),
        ({"recall": 0.9}, "recall"),
        ({"recall": {"a": 95}}, "recall of 'a'"),
        ({"recall": {"frod": 0.9}, "classes": ["ok", "fraud"]}, "'frod'"),
        ({"pac_risk": 0.1, "window_size": 1_000}, "choose one"),
        ({"window_size": 5}, "raise window_size"),
        ({"confidence_level": {"a": 0.9}}, "by_label"),
    ],
)
def test_a_bad_option_is_named(options, named):
    with pytest.raises(ValueError, match=named):
        DecisionCalibrator(**options)


def test_a_misspelt_class_of_recall_gets_a_warning():
    calibrator = DecisionCalibrator(0.9, recall={"Spam": 0.9})
    calibrator.calibrate([{"ham": 0.1, "spam": 0.9}] * 200, ["spam"] * 200)
    with pytest.warns(UserWarning, match="'Spam' of recall"):
        assert calibrator.predict({"ham": 0.1, "spam": 0.9}).decision is None
