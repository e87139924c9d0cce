"""Calls that are valid but cannot do what was meant. Each warns at the user's own line."""

import pickle
import warnings
from contextlib import contextmanager

import numpy as np
import pytest

from stream_cp import (
    ConformalClassifier,
    ConformalRegressor,
    IntervalCalibrator,
    SetCalibrator,
    TransductiveClassifier,
)
from stream_cp.config.loading import load
from tests.command import stream_cp, write_json_lines
from tests.estimators.models import Echo, LastLabel

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@contextmanager
def warns_once(pattern):
    with pytest.warns(UserWarning, match=pattern) as caught:
        yield
    assert [warning.filename for warning in caught] == [__file__]


CALIBRATORS = pytest.mark.parametrize("kind", [SetCalibrator, IntervalCalibrator])


@CALIBRATORS
def test_one_region_updated_again_warns_once_and_still_counts(kind):
    calibrator = kind()
    region = calibrator.predict(0.5)
    with warns_once("again with the same region"):
        [calibrator.update(region, 1) for _ in range(20)]
    assert calibrator.pool_size == 20


@CALIBRATORS
def test_an_update_that_failed_may_be_tried_again(kind):
    failures = []

    def score(prediction, label):
        if failures:
            raise failures.pop()
        return abs(label - 0.5)

    calibrator = kind(score=score)
    region = calibrator.predict(0.5)
    failures.append(TimeoutError())
    with pytest.raises(TimeoutError):
        calibrator.update(region, 1)
    calibrator.update(region, 1)
    assert calibrator.pool_size == 1


@pytest.mark.parametrize("distance", [2, 7, 300])
def test_repeats_with_other_regions_between_are_noticed(distance):
    calibrator = IntervalCalibrator()
    for _ in range(50):
        calibrator.update(calibrator.predict(0.0), 1)
    regions = [calibrator.predict(0.0) for _ in range(distance)]
    with warns_once("again with the same region"):
        [calibrator.update(regions[index % distance], 1) for index in range(1_500)]


@CALIBRATORS
def test_equal_but_distinct_regions_do_not_warn(kind):
    calibrator = kind(0.5, freeze_after=1)
    for _ in range(500):  # each region is freed at once, so its address is used again
        calibrator.update(calibrator.predict(0.5), 1)
    assert calibrator.predict(0.5) == calibrator.predict(0.5)


@pytest.mark.parametrize("pickled", [False, True])
@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        (SetCalibrator(), "confidence_level", 0.8),
        (SetCalibrator(), "by_label", True),
        (IntervalCalibrator(), "smoothed", True),
        (IntervalCalibrator(), "clip", (0, None)),
        (ConformalClassifier(Echo()), "never_empty", True),
        (ConformalClassifier(Echo()), "false_alarm_every", 50),
        (ConformalRegressor(LastLabel()), "schedule", "continuous"),
        (TransductiveClassifier(), "confidence_level", 0.8),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_setting_changed_later_warns(model, name, value, pickled):
    model = pickle.loads(pickle.dumps(model)) if pickled else model
    old = getattr(model, name)
    setattr(model, name, old)
    with warns_once(f"setting {name} has no effect"):
        setattr(model, name, value)
    vars(model)[name] = old


def test_the_settings_that_are_read_at_each_call_take_effect_without_a_warning():
    calibrator = SetCalibrator(0.5)
    calibrator.calibrate([{"a": 1.0}], ["a"])
    assert calibrator.predict({"a": 0.6}).labels == ()
    calibrator.never_empty, calibrator.classes = True, ("a", "b")
    region = calibrator.predict({"a": 0.6})
    assert (region.labels, region.prediction) == (("a",), {"a": 0.6, "b": 0.0})


@pytest.mark.parametrize("options", [{}, {"by_label": True}, {"classes": [0, 1]}])
@pytest.mark.parametrize("in_bulk", [False, True])
def test_classes_of_two_types_are_both_named(options, in_bulk):
    calibrator, prediction = SetCalibrator(**options), {"0": 0.2, "1": 0.8}

    def teach():
        if in_bulk:
            calibrator.calibrate(iter([prediction] * 3), [1, 0, 1])
        else:
            [calibrator.update(calibrator.predict(prediction), label) for label in (1, 0, 1)]

    with warns_once("label 1 is of type int, but the predicted class '1' is of type str"):
        teach()
    assert calibrator.pool_size == 3


@pytest.mark.parametrize(("classes", "label"), [((0, 1), "1"), (("0", "1"), 1.0), (("no", "yes"), True)])
def test_an_estimator_warns_of_two_types_too(classes, label):
    model, x = ConformalClassifier(Echo(), schedule="frozen"), {"says": dict.fromkeys(classes, 0.5)}
    with warns_once(f"of type {type(label).__name__}, but"):
        model.learn_one(x, label)


@pytest.mark.parametrize(
    ("prediction", "label"),
    [
        ({"cat": 1.0}, "dog"),
        ({"cat": 1.0}, np.str_("dog")),
        ({0: 1.0}, np.int64(3)),
        ({0: 1.0, 1: 0.0}, np.True_),
        ({0: 1.0, "other": 0.0}, "other"),
        ({}, 1),
    ],
)
def test_a_class_that_is_merely_unexpected_does_not_warn(prediction, label):
    calibrator = SetCalibrator()
    assert calibrator.update(calibrator.predict(prediction), label)


@pytest.mark.parametrize(
    ("make", "needed"),
    [
        (lambda size: IntervalCalibrator(score="signed", freeze_after=size), 39),
        (lambda size: SetCalibrator(freeze_after=size), 19),
        (lambda size: SetCalibrator({"a": 0.5, "b": 0.99}, by_label=True, freeze_after=size), 99),
        (lambda size: ConformalRegressor(LastLabel(), score="signed", freeze_after=size), 39),
        (lambda size: IntervalCalibrator(window_size=size).predict(0, confidence_level=0.99), 99),
        (lambda size: SetCalibrator(freeze_after=size).predict(0, confidence_level=0.99), 99),
        (
            lambda size: ConformalRegressor(LastLabel(), freeze_after=size).predict_one(
                {}, True, confidence_level=0.99
            ),
            99,
        ),
        (
            lambda size: load(
                None, ["task=regression", "calibration.score=signed", f"calibration.freeze_after={size}"]
            ),
            39,
        ),
    ],
)
def test_a_pool_that_can_never_warm_is_said_at_once_with_the_size_needed(make, needed):
    make(needed)
    with warns_once(f"is {needed - 1}, but .* needs {needed} scores"):
        make(needed - 1)


def test_one_side_of_a_signed_score_needs_no_more_scores_than_any_other():
    settings = ["calibration.score=signed", "calibration.side=upper", "calibration.freeze_after=19"]
    with warnings.catch_warnings(record=True) as caught:
        load(None, ["task=regression", *settings])
    assert not caught


def test_the_command_line_gives_the_warning_as_one_line_and_runs(tmp_path):
    path = write_json_lines(tmp_path / "rows.jsonl", [{"prediction": 0, "label": 1}] * 3)
    settings = ["--set", "calibration.score=signed", "--set", "calibration.freeze_after=30"]
    lines = stream_cp("replay", path, "--task", "regression", *settings).stderr.splitlines()
    assert [line for line in lines if "needs 39" in line or "UserWarning" in line] == [
        "stream-cp: warning: calibration.freeze_after is 30, but a confidence_level of 0.95 needs 39 scores"
        " with these settings, so its regions will be warming_up for ever: raise calibration.freeze_after"
    ]


@CALIBRATORS
def test_a_region_updated_alone_after_its_batch_warns(kind):
    calibrator = kind()
    regions = calibrator.predict_many(np.full(9, 0.5))
    calibrator.update_many(regions[:5], [1] * 5)
    calibrator.update(regions[7], 1)
    with warns_once("again with the same region"):
        calibrator.update(regions[2], 1)
