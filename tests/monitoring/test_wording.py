"""Counts of one are in the singular, and each remedy fits the job that it is given to."""

import re

import numpy as np
import pytest

from stream_cp import IntervalCalibrator, SetCalibrator
from stream_cp.report.terminal import summary_text
from tests.engine.driver import Driver
from tests.monitoring.scenarios import judge, records, replay
from tests.monitoring.streams import stream
from tests.report.streams import html_of, labelled, text_of

ONE_WITH_A_PLURAL = r"(?<![\d,.])1 +(calibrated )?(label|event|score|record|region|prediction|repeat|row)s\b"


def shown(driver):
    return " ".join(summary_text(driver.summary, driver.verdict).split())


def test_the_terminal_counts_one_of_each_thing_in_the_singular():
    text = shown(stream([1]).event(0).send(b"not JSON"))
    for words in ("Pool 1 score ", "Repeated 1 event,", "after 1 label:", "until there is 1 score"):
        assert words in text
    assert not re.search(ONE_WITH_A_PLURAL, text)
    assert "1 of 1 calibrated region missed" in shown(stream([1, 2]))


def test_one_flag_and_one_rejected_record_take_a_singular_verb():
    driver = Driver("anomaly", "calibration.confidence_level=0.5").event(0, 0).event(1, 5)
    assert "1 of 1 calibrated event was flagged" in shown(driver)
    assert "1 record was rejected" in shown(stream([1] * 50).send(b"not JSON"))


def test_the_page_counts_one_event_in_the_singular():
    text = text_of(html_of(labelled([1])))
    assert "of 1 event;" in text
    assert not re.search(ONE_WITH_A_PLURAL, text)


def test_the_calibrators_count_one_in_the_singular():
    assert repr(IntervalCalibrator().predict_many([0])) == "<PredictionIntervals of 1 prediction>"
    with pytest.raises(ValueError, match="lists 1 probability, but"):
        SetCalibrator(classes="ab").predict([1.0])


def test_labels_with_the_wrong_ids_are_not_said_to_be_late():
    def finding(label_id, delay):
        given = records([0.0] * 1_000, [1.0] * 1_000, delay)
        given = [each if "prediction" in each else each | {"id": label_id(each["id"])} for each in given]
        return judge(replay("regression", given, "labels.wait=200s"))[1]["unlabelled"]

    assert "check that events.id and labels.id find the same ids" in finding("order-{}".format, 5)
    assert "Labels came after their predictions had expired" in finding(str, 50)


def uneven(*settings, spread, **fields):
    """The finding on 2,400 events, ten minutes apart, whose errors have that spread."""
    rng = np.random.default_rng(0)
    times, values = 600 * np.arange(2_400), rng.uniform(0, 1, 2_400)
    labels = values + rng.normal(size=2_400) * spread(times, values)
    rows = [
        {"id": id, "t": 600 * id, "prediction": {"value": value, "scale": 1}, "label": label}
        | {name: of(600 * id) for name, of in fields.items()}
        for id, (value, label) in enumerate(zip(values.tolist(), labels.tolist(), strict=True))
    ]
    return judge(replay("regression", rows, *settings))[1]["uneven"]


def test_uneven_coverage_does_not_advise_the_score_that_is_in_use():
    def spread(times, values):
        return np.where(values > 0.9, 10, 1)

    assert 'set calibration.score = "normalized"' in uneven(spread=spread)
    advice = uneven("calibration.score=normalized", spread=spread)
    assert "calibration.score" not in advice
    assert "for each range of prediction, send that as a field" in advice


def test_uneven_coverage_names_only_a_field_as_a_group():
    def spread(times, values):
        return np.where(times // 3_600 % 24 == 3, 10, 1)

    assert "for each hour, send that as a field" in uneven("monitor.slices=@hour", spread=spread)
    advice = uneven("monitor.slices=shift", spread=spread, shift=lambda time: time // 3_600 % 24)
    assert "add 'shift' to events.group" in advice


def test_misspelt_labels_are_a_share_of_the_labels_however_many_events_there_are():
    driver = Driver("classification", "events.classes=['legit', 'fraud']")
    for id in range(1_000):
        driver.event(id, 0.1)
    for id in range(30):
        driver.label(id, "fraud" if id < 10 else "1")
    assert driver.findings["lost_records"].startswith("Labels were rejected: 20 of 30,")


def test_by_label_names_the_least_covered_class_and_explains_a_rate_during_the_warm_up():
    settings = ["events.classes=['a', 'b']", "calibration.by_label=true", "calibration.confidence_level=0.5"]
    driver = Driver("classification", *settings)
    for id in range(5):
        driver.event(id, 0.1, label="a")
    assert "The error rate is that of the classes that have enough." in " ".join(driver.verdict.notes)
    for id, prediction in enumerate([0.9, 0.9, 0.1], 5):
        driver.event(id, prediction, label="b")
    assert "The class that is covered least is 'b', at 50.0% of 2 labels." in driver.verdict.notes


def test_adaptation_that_has_not_caught_up_suggests_sharpen_unless_it_is_on():
    given = records([0.0] * 1_000, [1.02**each for each in range(1_000)], 300)
    for sharpen in ("false", "true"):
        run = replay("regression", given, "calibration.adapt=auto", f"calibration.sharpen={sharpen}")
        assert ("try calibration.sharpen = true" in judge(run)[1]["misses"]) == (sharpen == "false")
