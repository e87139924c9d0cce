"""`predict_many` and `label_many`."""

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import stream_cp
from stream_cp import Job
from tests.job.streams import TASKS, config_of, is_event, records, send, steps

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.Table.from_pylist}
NUMBERS = {"task": "regression", "calibration.confidence_level": 0.5}


def rows_of(frame):
    rows = nw.from_native(frame).rows(named=True)
    return [
        {name: None if value is pd.NA or value != value else value for name, value in row.items()}
        for row in rows
    ]


def send_all(job, frame_of, step):
    return (job.predict_many if is_event(step[0]) else job.label_many)(frame_of(step))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("task", TASKS)
def test_frames_get_a_backtests_regions_and_the_same_again(task, library):
    job, frame_of = Job(config_of(task)), LIBRARIES[library]
    results = [send_all(job, frame_of, step) for step in steps(task)]
    assert {type(each) for each in results} == {type(frame_of([{"a": 1}]))}
    expected = rows_of(stream_cp.replay(pd.DataFrame(records(task)), config_of(task)).regions)
    regions, outcomes = (
        [row for each in results for row in rows_of(each) if ("covered" in row) == of_labels]
        for of_labels in (False, True)
    )
    assert regions == [{name: row[name] for name in regions[0]} for row in expected]
    assert {*expected[0]} - {*regions[0]} <= {"size", "label", "covered", "interval_score"}
    assert [(row["id"], row["covered"]) for row in outcomes] == [
        (row["id"], row["covered"] is not False) for row in expected[:-20] if task != "anomaly"
    ]

    summary = job.summary()
    again = [send_all(job, frame_of, step) for step in steps(task)]
    assert [*map(rows_of, again)] == [*map(rows_of, results)]
    assert [nw.from_native(each).schema for each in again] == [
        nw.from_native(each).schema for each in results
    ]
    assert job.summary() == summary


@pytest.mark.parametrize("task", TASKS)
def test_a_record_of_a_frame_can_be_sent_again_by_itself(task):
    job, alone = Job(config_of(task)), Job(config_of(task))
    for step in steps(task):
        send_all(job, pd.DataFrame, step)
    assert [send(job, each) for each in records(task)] == [send(alone, each) for each in records(task)]
    assert job.summary() == alone.summary()


def test_a_large_frame_with_its_labels_gets_a_backtests_regions_and_the_same_again():
    rng, job = np.random.default_rng(0), Job(NUMBERS)
    frame = pd.DataFrame({"id": range(120_000), "prediction": 0.0, "label": rng.normal(size=120_000)})
    regions = job.predict_many(frame)
    pd.testing.assert_frame_equal(regions, stream_cp.replay(frame, NUMBERS).regions[regions.columns])
    pd.testing.assert_frame_equal(job.predict_many(frame), regions)
    assert (job.summary()["events"], job.summary()["duplicate_events"]) == (120_000, 0)


def test_bad_rows_get_one_warning_and_the_rest_keep_their_index():
    frame = pd.DataFrame(
        {"id": [*"abcad"], "prediction": [1, None, "x", 1, 4], "label": [None, 1, *[None] * 3]},
        index=[*"vwxyz"],
    )
    job = Job(NUMBERS)
    with pytest.warns(UserWarning, match="row 1: 'prediction' is missing or empty, and 1 more row"):
        regions = job.predict_many(frame)
    assert dict(zip(regions.index, regions["id"], strict=True)) == {"v": "a", "y": "a", "z": "d"}
    outcomes = job.label_many(pd.DataFrame({"id": [*"dab"], "label": [1, None, 2]}, index=[7, 8, 9]))
    assert dict(zip(outcomes.index, outcomes["id"], strict=True)) == {7: "d"}
    assert (job.summary()["events"], job.summary()["waiting_labels"]) == (2, 1)


@pytest.mark.parametrize(
    ("call", "columns", "named"),
    [
        ("predict_many", {"prediction": [1.0]}, "'id'"),
        ("predict_many", {"id": [1], "estimate": [1.0]}, "'prediction'"),
        ("label_many", {"id": [1], "minutes": [1.0]}, "'label'"),
    ],
)
def test_a_frame_that_lacks_a_column_is_refused(call, columns, named):
    with pytest.raises(ValueError, match=named):
        getattr(Job(NUMBERS), call)(pd.DataFrame(columns))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_an_empty_frame_gets_one_with_the_usual_columns(make):
    job, empty = Job(NUMBERS), make({"id": [], "prediction": [], "label": []})
    assert {"id", "lower", "upper"} <= {*nw.from_native(job.predict_many(empty)).columns}
    assert {"id", "covered"} <= {*nw.from_native(job.label_many(empty)).columns}


def test_optional_fields_are_columns():
    settings = {
        "output.keep": "shop",
        "calibration.score": "signed",
        "output.quantiles": [0.5],
        "labels.revise_within": 99,
    }
    job = Job(NUMBERS | settings | {"events.label": "minutes"})
    events = pd.DataFrame({"id": range(9), "prediction": 1.0, "shop": 5})
    for _ in range(2):
        assert {"kept_shop", "quantile_0.5"} <= {*job.predict_many(events)}
    job.label_many(pd.DataFrame({"id": [0], "minutes": [1]}))
    for _ in range(2):
        outcomes = job.label_many(pd.DataFrame({"id": [0, 1], "minutes": [2, 2]}))
        assert ([*outcomes["revised"]], [*outcomes["kept_shop"]]) == ([True, False], [5, 5])
