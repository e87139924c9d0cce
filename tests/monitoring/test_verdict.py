from tests.engine.driver import Driver
from tests.engine.test_state import load, snapshot
from tests.monitoring.streams import stream


def test_the_verdict_tells_drift_from_chance():
    for labels, grade, words in [
        ([], "unknown", "No usable event"),
        ([1], "unknown", "Still warming up"),
        ([1, 2, 3], "unknown", "Too few labels"),
        ([1] * 50, "holds", "lately it is between"),
        (range(12), "unknown", "could be between"),
        (range(200), "broken", "by more than chance"),
    ]:
        verdict = stream(labels, "calibration.adapt=off").verdict
        assert (verdict.grade, words in verdict.headline) == (grade, True)


def test_the_verdict_says_what_the_error_rate_leaves_out():
    assert "Only 20% of predictions" in stream([1, 1] + [None] * 8).verdict.notes[0]
    assert (
        "7 of 10 predictions expired" in stream([1, 1] + [None] * 8, "labels.max_pending=1").verdict.notes[0]
    )


def test_the_target_is_what_the_outcomes_were_promised():
    levels = ["calibration.by_label=true", "calibration.confidence_level={rare=0.5, common=0.9}"]
    driver = Driver("classification", *levels, "calibration.adapt=off")
    for id in range(300):
        driver.event(id, {"common": 0.9 - id / 1_000 * (id % 3 == 0), "rare": 0.1}, label="common")
    assert driver.summary.target_error_rate == 0.1
    assert "against a target of 10%" in driver.findings["misses"]
    assert driver.findings["group_misses"].startswith("For class 'common'")

    stricter = Driver("regression", "calibration.confidence_level=0.9")
    load(stricter, snapshot(stream([1] * 101)))
    for id in range(100):
        stricter.event(f"later {id}", label=1)
    assert stricter.summary.target_error_rate == 0.3
