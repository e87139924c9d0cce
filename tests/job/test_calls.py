"""A job's answers: beside a backtest's, when a call is made again, and when a record is bad."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

import stream_cp
from stream_cp import Job
from tests.job.streams import TASKS, config_of, is_event, records, send

NUMBERS = {"task": "regression", "calibration.confidence_level": 0.5}


def warm(job, count=10):
    for number in range(count):
        job.predict({"id": f"w{number}", "prediction": 0.0, "label": number})
    return job


@pytest.mark.parametrize("task", TASKS)
def test_every_call_made_twice_gets_the_same_answer_and_changes_nothing(task):
    once, twice, stream = Job(config_of(task)), Job(config_of(task)), records(task)
    answers = [send(once, each) for each in stream]
    assert [(send(twice, each), send(twice, each)) for each in stream] == [(each, each) for each in answers]
    assert [send(twice, each) for each in stream] == answers
    assert twice.summary() == once.summary()
    assert once.summary()["events"] == 300


@pytest.mark.parametrize("task", TASKS)
def test_the_summary_has_a_backtests_counts(task):
    job = Job(config_of(task))
    for each in records(task):
        send(job, each)
    expected = stream_cp.replay(pd.DataFrame(records(task)), config_of(task)).summary
    assert job.summary() == expected


def test_another_event_of_an_id_gets_the_first_region_and_is_counted_as_a_duplicate():
    job = warm(Job(NUMBERS))
    first = job.predict({"id": "a", "prediction": 1})
    assert job.predict({"id": "a", "prediction": 99}) == first
    assert job.summary()["duplicate_events"] == 1


def test_another_label_gets_the_outcome_that_stands_unless_labels_may_be_corrected():
    for settings, standing, revised in (({}, 1, 0), ({"labels.revise_within": 100}, 50, 1)):
        job = warm(Job(NUMBERS | settings))
        job.predict({"id": "a", "prediction": 1})
        assert job.label({"id": "a", "label": 1})["covered"]
        assert [job.label({"id": "a", "label": 50})["label"] for _ in range(2)] == [standing] * 2
        summary = job.summary()
        assert (summary["revised"], summary["duplicate_labels"]) == (revised, 1 - revised)


def test_a_label_that_comes_first_is_judged_with_its_event():
    job = warm(Job(NUMBERS))
    assert job.label({"id": "a", "label": 100}) is job.label({"id": "a", "label": 100}) is None
    job.predict({"id": "a", "prediction": 1})
    assert job.label({"id": "a", "label": 100})["covered"] is False
    assert (job.summary()["joined"], job.summary()["duplicate_labels"]) == (11, 0)


@pytest.mark.parametrize("settings", [{"labels.mature_after": 50}, {"labels.audit_fraction": 0.01}])
def test_a_label_that_came_first_and_has_judged_nothing_can_be_sent_again(settings):
    job = Job(NUMBERS | settings)
    job.label({"id": "a", "label": 1})
    job.predict({"id": "a", "prediction": 1})
    before = job.summary()
    assert (job.label({"id": "a", "label": 1}), job.summary()) == (None, before)


def test_an_id_that_is_used_again_takes_a_label_equal_to_its_last():
    job = Job(NUMBERS | {"labels.max_settled": 3})
    job.predict({"id": "a", "prediction": 1, "label": 5})
    warm(job, 4).predict({"id": "a", "prediction": 2})
    job.label({"id": "a", "label": 5})
    assert (job.summary()["joined"], job.summary()["pending"]) == (6, 0)


@pytest.mark.parametrize("settings", [{}, {"labels.revise_within": 100}])
def test_calls_with_several_records_of_an_id_can_be_made_again(settings):
    job, summaries = Job(NUMBERS | settings), []
    for _ in range(2):
        job.predict_many(pd.DataFrame({"id": ["a", "a"], "prediction": [1, 2]}))
        job.label_many(pd.DataFrame({"id": ["a", "a"], "label": [1, 2]}))
        summaries.append(job.summary())
    assert summaries[0] == summaries[1]
    assert summaries[0]["duplicate_events"] == 1


def test_a_label_keeps_the_outcomes_of_variants_that_came_apart():
    job = Job(NUMBERS | {"events.variant": "model"})
    job.predict({"id": "a", "model": "old", "prediction": 1})
    first = job.label({"id": "a", "label": 3})
    job.predict({"id": "a", "model": "new", "prediction": 1})
    assert job.label({"id": "a", "label": 3}) == first
    assert [*job.label_many(pd.DataFrame({"id": ["a"], "label": [3]}))["variant"]] == ["old", "new"]


def test_an_event_may_not_bring_a_label_from_the_future():
    job = Job(NUMBERS | {"events.time": "at", "labels.time": "known"})
    event = {"id": "a", "prediction": 1, "label": 2, "at": 1_700_000_000, "known": 1_700_000_060}
    for call, given in ((job.predict, event), (job.predict_many, pd.DataFrame([event]))):
        with pytest.raises(ValueError, match="not known yet"):
            call(given)
    job.predict(event | {"label": None})
    assert job.label(event)["delay"] == 60


def test_a_hosted_model_takes_an_events_own_fields_as_a_backtest_does():
    rows, config = (
        pd.DataFrame({"id": range(300), "x": np.sin(range(300))}),
        NUMBERS | {"model.factory": "default"},
    )
    rows["label"] = 2 * rows["x"]
    expected = stream_cp.replay(rows, config).regions["upper"]
    assert [*Job(config).predict_many(rows)["upper"]] == [*expected]
    assert np.isfinite(expected.iloc[-1])


def test_a_frame_of_labels_may_have_the_events_dotted_paths():
    job = Job(NUMBERS | {"events.label": "out.y"})
    job.predict({"id": 1, "prediction": 1})
    assert [*job.label_many(pd.DataFrame([{"id": 1, "out": {"y": 4}}]))["label"]] == [4]


def test_a_label_that_is_too_late_is_counted_once():
    job = Job(NUMBERS | {"labels.wait": 3})
    job.predict({"id": "a", "prediction": 1})
    warm(job)
    assert job.label({"id": "a", "label": 1}) is job.label({"id": "a", "label": 1}) is None
    assert job.summary()["orphaned_labels"] == 1


def test_each_variant_has_a_region_of_its_own():
    job = Job(NUMBERS | {"events.variant": "model"})
    events = [{"id": "a", "model": name, "prediction": value} for name, value in (("old", 1), ("new", 2))]
    assert [job.predict(each)["prediction"] for each in events * 2] == [1, 2, 1, 2]
    labels = pd.DataFrame({"id": ["a"], "label": [3]})
    assert [*job.label_many(labels)["variant"]] == [*job.label_many(labels)["variant"]] == ["old", "new"]
    assert job.label({"id": "a", "label": 3})["variant"] == "old"


def test_past_the_answers_that_are_kept_a_waiting_region_is_still_given_and_a_judged_one_is_refused():
    job = warm(Job(NUMBERS | {"output.keep": "shop"}))
    events = [{"id": id, "prediction": 1.0, "shop": "s"} for id in ("waits", "judged")]
    waiting, _ = map(job.predict, events)
    job.label({"id": "judged", "label": 1})
    job.predict_many(pd.DataFrame({"id": range(110_000), "prediction": 1.0, "label": 1.0, "shop": "s"}))
    job.predict({"id": "next", "prediction": 1})
    assert job.predict(events[0]) == waiting
    assert waiting["kept"] == {"shop": "s"}
    with pytest.raises(ValueError, match="needs a new id"):
        job.predict(events[1])


@pytest.mark.parametrize(
    ("call", "record", "named"),
    [
        ("predict", {"p": [0.5, 0.5]}, "'id'"),
        ("predict", {"id": "b"}, "'p'"),
        ("predict", {"id": "b", "y": 1}, "'p'"),
        ("predict", {"id": "b", "p": [0.5, 7]}, "'p'"),
        ("predict", {"id": "b", "p": float("nan")}, "'p'"),
        ("predict", {"id": 1.5, "p": 0.5}, "'id'"),
        ("predict", {"id": "b", "p": 0.5, "y": "emu"}, "'y'"),
        ("predict", {"id": "b", "features": {"x": 1}}, "model.factory"),
        ("predict", [{"id": "b", "p": 0.5}], "not a list"),
        ("predict", b"{", "JSON"),
        ("label", {"id": "a"}, "'y'"),
        ("label", {"id": "a", "y": None}, "'y'"),
        ("label", {"y": 1}, "'id'"),
        ("label", {"id": "a", "y": "emu"}, "emu"),
    ],
)
def test_a_bad_record_raises_and_changes_nothing(call, record, named):
    job = Job({"task": "classification", "events.prediction": "p", "events.label": "y"})
    job.predict({"id": "a", "p": 0.5})
    before = job.summary()
    with pytest.raises(ValueError, match=named):
        getattr(job, call)(record)
    assert job.summary() == before
    assert job.label({"id": "a", "y": 1})["covered"]


def test_a_model_that_raises_refuses_only_that_record():
    job = Job({"task": "regression", "calibration.score": "tests.golden.cases:log_ratio"})
    job.predict({"id": "a", "prediction": 2})
    with pytest.raises(ValueError, match="math domain error"):
        job.label({"id": "a", "label": -1})
    assert job.label({"id": "a", "label": 1})["label"] == 1
    assert job.summary()["rejected"] == 0


def test_an_anomaly_job_refuses_labels():
    job = Job({"task": "anomaly"})
    with pytest.raises(ValueError, match="takes no labels"):
        job.label({"id": "a", "label": 1})
    with pytest.raises(ValueError, match="takes no labels"):
        job.label_many(pd.DataFrame({"id": ["a"], "label": [1]}))


def test_values_of_numpy_and_pandas_are_read():
    job = Job({"task": "classification", "events.time": "at"})
    prediction = dict(zip(np.array([0, 1]), np.array([0.25, 0.75], np.float32), strict=True))
    region = job.predict(
        pd.Series({"id": np.int64(7), "prediction": prediction, "at": pd.Timestamp("2024-01-01 12:00")})
    )
    assert (region["id"], region["set"], region["time"]) == ("7", ["1", "0"], 1_704_110_400)
    assert job.label({"id": 7, "label": np.True_})["label"] == "1"


def test_a_label_may_be_the_events_whole_row():
    job, row = Job(NUMBERS | {"events.id": "order", "events.label": "minutes"}), {"order": 1, "prediction": 3}
    job.predict(row)
    assert job.label(row | {"minutes": 4})["label"] == 4
    assert job.summary()["duplicate_events"] == 0


def test_with_no_times_a_duration_goes_by_the_clock(monkeypatch):
    job, now = Job(NUMBERS | {"labels.wait": "1m"}), 1_700_000_000
    monkeypatch.setattr(time, "time", lambda: now)
    assert [job.predict({"id": id, "prediction": 1})["time"] for id in "ab"] == [now, now]
    now += 59
    assert job.label({"id": "a", "label": 1})["delay"] == 59
    now += 2
    assert job.label({"id": "b", "label": 1}) is None
    assert "time" not in Job(NUMBERS).predict({"id": "a", "prediction": 1})


def test_threads_that_send_the_same_records_count_each_once(tmp_path):
    stream = records("regression", events=600)
    with (
        Job(config_of("regression") | {"state.directory": str(tmp_path)}) as job,
        ThreadPoolExecutor(6) as pool,
    ):

        def run(number):
            return [(send(job, each), at % 200 or job.summary())[0] for at, each in enumerate(stream)]

        answers = [*pool.map(run, range(6))]
    alone = Job(config_of("regression"))
    assert answers == [[send(alone, each) for each in stream]] * 6
    assert job.summary() == alone.summary()


def interrupting(prediction, label):
    if label == 13:
        os.kill(os.getpid(), signal.SIGINT)
    return abs(prediction - label)


def test_ctrl_c_waits_for_the_end_of_a_call():
    job = Job(NUMBERS | {"calibration.score": f"{__name__}:interrupting"})
    job.predict({"id": "a", "prediction": 1})
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            job.label({"id": "a", "label": 13})
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert (job.summary()["joined"], job.label({"id": "a", "label": 13})["label"]) == (1, 13)


def test_a_closed_job_takes_no_record_but_still_gives_its_figures(tmp_path):
    with warm(Job(NUMBERS), 200) as job:
        pass
    with pytest.raises(RuntimeError, match="closed"):
        job.predict({"id": "a", "prediction": 1})
    job.report(tmp_path / "report.html")
    assert job.summary()["verdict"] in (tmp_path / "report.html").read_text()


def test_a_jobs_metrics_are_a_workers_beside_those_of_a_calibrator():
    job, registry = Job(config_of("regression")), CollectorRegistry()
    stream_cp.export_metrics(job, name="job", registry=registry)
    stream_cp.export_metrics(stream_cp.IntervalCalibrator(), name="other", registry=registry)
    outcomes = [
        each for record in records("regression") if (each := send(job, record)) and not is_event(record)
    ]
    with pytest.raises(ValueError, match="'id'"):
        job.predict({"prediction": 1})
    text = generate_latest(registry).decode()
    names = [family.name for family in text_string_to_metric_families(text)]
    assert len(names) == len({*names})

    def value(name, **labels):
        return registry.get_sample_value(f"stream_cp_{name}", {"model": "job", **labels})

    missed = sum(not each["covered"] for each in outcomes)
    assert value("outcomes_total", status="calibrated", outcome="missed") == missed > 0
    assert sum(value("group_outcomes_total", group=name, outcome="missed") for name in "xy") == missed
    assert (value("pending", partition="0"), value("rejected_total", reason="missing_field")) == (20, 1)
    assert value("verdict", grade=job.summary()["verdict"]) == 1
    assert value("pool_size", model="other") == 0


def test_a_calibrators_region_as_a_dict_is_a_jobs():
    kinds = {
        "regression": stream_cp.IntervalCalibrator,
        "classification": stream_cp.SetCalibrator,
        "multilabel": stream_cp.MultiLabelCalibrator,
        "anomaly": stream_cp.AnomalyCalibrator,
        "decision": stream_cp.DecisionCalibrator,
    }
    for task, kind in kinds.items():
        job, calibrator, regions = Job({"task": task, "events.group": "shop"}), kind(), {}
        for each in records(task):
            answer = send(job, each)
            if is_event(each):
                region = regions[each["id"]] = calibrator.predict(each["prediction"], group=each["shop"])
                assert {
                    "id": each["id"],
                    **json.loads(json.dumps(region.to_dict(), allow_nan=False)),
                } == answer
                assert {"id": each["id"], **region.to_dict()} == answer
            if task == "anomaly" or not is_event(each):
                calibrator.update(regions[each["id"]], *[each.get("label")] * (task != "anomaly"))
