"""Each group gets the regions of its own replay."""

import pytest
from pyspark.ml.linalg import Vectors

from stream_cp.spark import api, calibrate
from stream_cp.spark.rows import PIECE
from tests.spark.traffic import (
    TASKS,
    as_rows,
    as_table,
    at,
    config_for,
    in_a_batch,
    in_a_stream,
    replayed,
    share_among,
    traffic,
)

# Between them these have random draws, and every column that a setting adds.
OPTIONS = {
    "regression": {"calibration__score": "signed", "output__quantiles": [0.1, 0.5], "labels__wait": "1h"},
    "classification": {"calibration__smoothed": True, "output__p_values": True, "output__keep": "city"},
    "decision": {"labels__audit_fraction": 0.7, "calibration__confidence_level": 0.55},
    "multilabel": {"labels__audit_fraction": 0.7},
    "anomaly": {"calibration__window_size": 40},
}


@pytest.mark.parametrize("task", TASKS)
def test_a_batch_gives_each_group_its_own_replay(spark, task):
    rows, config = traffic(task), config_for(task, **OPTIONS[task])
    regions = in_a_batch(spark, rows, config)
    assert regions == replayed(rows, config)
    assert len(regions) == 300
    assert sum(row["status"] != "warming_up" for row in regions) > 200


@pytest.mark.parametrize("task", TASKS)
def test_a_stream_gives_each_group_its_own_replay(spark, task, tmp_path):
    rows, config = traffic(task), config_for(task, **OPTIONS[task])
    regions = in_a_stream(spark, tmp_path, as_table(rows), config, files=3)
    assert regions == replayed(rows, config, with_outcomes=False)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("regression", {"calibration__sharpen": True}),
        ("classification", {"calibration__sharpen": True}),
        ("classification", {"labels__default": "cat", "labels__mature_after": "20s"}),
    ],
)
def test_settings_that_add_columns(spark, task, options):
    rows, config = traffic(task), config_for(task, **options)
    assert in_a_batch(spark, rows, config) == replayed(rows, config)


def test_variants_share_a_label_and_show_its_latest_correction(spark):
    rows = [
        each
        for row in traffic("regression")
        for each in (
            [row | {"model": "old"}, row | {"model": "new", "prediction": 0.0}] if "city" in row else [row]
        )
    ]
    corrected = next(row for row in rows if "city" not in row)
    rows.append(corrected | {"at": at(500), "label": -99.0})
    config = config_for("regression", events__variant="model", labels__revise_within="1d")
    regions = in_a_batch(spark, rows, config)
    assert regions == replayed(rows, config)
    assert [row["variant"] for row in regions if row["label"] == -99] == ["new", "old"]


def test_a_label_in_its_events_row_waits_for_its_time(spark, tmp_path):
    rows = [row for row in traffic("regression") if "city" in row]
    rows = [row | {"label": n % 11 / 3, "known": at(n // 2 + 40)} for n, row in enumerate(rows)]
    config = config_for("regression", labels__time="known")
    regions = in_a_batch(spark, rows, config)
    assert regions == replayed(rows, config)
    assert {row["pool_size"] for row in regions if row["time"] <= at(40)} == {0}
    streamed = in_a_stream(spark, tmp_path, as_table(rows), config, files=2)
    assert streamed == replayed(rows, config, with_outcomes=False)


def test_a_hosted_model_learns_from_the_other_columns(spark):
    rows = traffic("regression")
    rows = [{"x" if name == "prediction" else name: value for name, value in row.items()} for row in rows]
    config = config_for("regression", model__factory="default")
    assert in_a_batch(spark, rows, config) == replayed(rows, config)


def test_a_group_of_many_pieces_gets_its_labels_from_later_ones(spark):
    rows = [row | {"city": "Oslo"} if "city" in row else row for row in traffic("regression", PIECE)]
    assert in_a_batch(spark, rows, config_for("regression")) == replayed(rows, config_for("regression"))


@pytest.mark.parametrize("tasks", [1, 3])
def test_with_no_groups_a_batch_has_a_pool_for_each_million_rows(spark, tasks, monkeypatch):
    rows, config = traffic("regression"), config_for("regression", events__group=None)
    if tasks > 1:
        monkeypatch.setattr(api, "ROWS_PER_TASK", 200)
    assert in_a_batch(spark, rows, config) == replayed(rows, config, share_among(tasks))


def test_with_no_groups_a_stream_has_four_pools(spark, tmp_path):
    rows, config = traffic("regression"), config_for("regression", events__group=None)
    regions = in_a_stream(spark, tmp_path, as_table(rows), config, files=2)
    assert regions == replayed(rows, config, share_among(4), with_outcomes=False)


def test_rows_of_one_id_and_time_give_the_same_in_any_order(spark):
    rows = [(1, at(0), 1.0, None), (1, at(0), 2.0, None), (1, at(1), None, 3.0), (1, at(1), None, 4.0)]
    config = config_for("regression", events__group=None)
    first, second = (
        as_rows(calibrate(spark.createDataFrame(each, ["id", "at", "prediction", "label"]), config))
        for each in (rows, rows[::-1])
    )
    assert first == second
    assert len(first) == 1


def test_mllibs_vectors_and_kept_columns_of_any_name(spark):
    rows = [
        (9, at(0), Vectors.dense(0.2, 0.8), None, 12, at(5), [1]),
        (9, at(1), None, 1.0, None, None, None),
    ]
    frame = spark.createDataFrame(rows, ["id", "at", "probability", "label", "a.b", "due", "list"])
    config = config_for(
        "classification", events__group=None, events__prediction="probability", output__keep=frame.columns[4:]
    )
    (region,) = as_rows(calibrate(frame, config))
    assert (region["set"], region["label"], region["covered"]) == (["1", "0"], "1", True)
    assert (region["kept_a.b"], region["kept_due"], region["kept_list"]) == (12, at(5), "[1]")
