"""A row that is of no use gets an error in the result, and a config that cannot work is refused at once."""

import pandas as pd
import pytest

from stream_cp.spark import calibrate
from tests.spark.traffic import as_rows, as_table, at, config_for, in_a_batch, in_a_stream, replayed, traffic

COLUMNS = "id long, at timestamp, city string, prediction double, label double"
# Each with the reason that it gets.
BAD = [
    ("bad_prediction", {"id": 1, "at": at(9), "city": "Oslo", "prediction": float("inf")}),
    ("missing_field", {"id": 2, "at": at(9), "prediction": 1.0}),
    ("missing_field", {"id": 3, "city": "Oslo", "prediction": 1.0}),
    ("missing_field", {"at": at(9), "city": "Oslo", "prediction": 1.0}),
    ("missing_field", {"id": 5, "label": 1.0}),
    ("no_event", {"id": 6, "at": at(-9_000), "label": 1.0}),
    ("bad_id", {"id": 2**60, "at": at(9), "city": "Rome", "prediction": 1.0}),
]


def errors_of(rows):
    return {(row["id"], row["error"].partition(":")[0]) for row in rows if row["error"]}


@pytest.mark.parametrize("is_streaming", [False, True])
def test_bad_rows_get_errors_and_change_no_region(spark, is_streaming, tmp_path):
    good, config = traffic("regression"), config_for("regression", labels__wait="1h")
    rows = good[:100] + [row for _, row in BAD] + good[100:]
    found = (
        in_a_stream(spark, tmp_path, as_table(rows), config, files=2)
        if is_streaming
        else in_a_batch(spark, rows, config)
    )
    assert [row for row in found if not row["error"]] == replayed(
        good, config, with_outcomes=not is_streaming
    )
    assert errors_of(found) == {(str(row["id"]) if "id" in row else None, reason) for reason, row in BAD}
    assert {row["status"] for row in found if row["error"]} == {None}
    assert '"city": "Oslo"' in found[0]["error"]  # with no id, only its values tell which row it was


def test_labels_that_cannot_count_get_errors(spark):
    event = {"at": at(0), "city": "Oslo", "prediction": [0.4, 0.6]}
    rows = [event | {"id": id} for id in ("late", "odd", "early", "stale")]
    rows += [{"id": id, "at": at(second), "label": "a"} for id, second in [("late", 61), ("early", -61)]]
    rows += [{"id": "odd", "at": at(1), "label": "z"}, {"id": "alone", "at": at(1), "label": "a"}]
    rows.append({"id": "stale", "at": at(9_000), "label": "a"})
    config = config_for("classification", labels__wait="1m", events__classes=["a", "b"])
    found = in_a_batch(spark, rows, config)
    reasons = {"late": "late_label", "odd": "bad_label"} | dict.fromkeys(
        ["early", "alone", "stale"], "no_event"
    )
    assert errors_of(found) == {*reasons.items()}
    assert [row["covered"] for row in found if not row["error"]] == [None] * 4


def test_text_that_is_not_utf_8_costs_only_its_row(spark):
    city = "if(id = 5, cast(x'ff' as string), 'Oslo') as city"
    frame = spark.range(9).selectExpr("id", "timestamp_seconds(id) as at", city, "1.5 as prediction")
    found = as_rows(calibrate(frame, config_for("anomaly")))
    assert errors_of(found) == {(None, "bad_row")}
    assert [row["id"] for row in found[1:]] == [*"01234678"]


def test_an_empty_frame_gives_no_rows_in_the_same_columns(spark):
    regions = calibrate(spark.createDataFrame([], COLUMNS), config_for("regression", events__group=None))
    assert regions.count() == 0
    assert (
        dict(regions.dtypes).items() >= {"time": "timestamp", "lower": "double", "covered": "boolean"}.items()
    )


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("events.time", None),
        ("events.time", "absent"),
        ("events.id", "absent"),
        ("events.group", "absent"),
        ("labels.time", "absent"),
        ("calibration.fallback", True),
        ("calibration.max_groups", 5),
        ("state.directory", "state"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_by_name(spark, key, value):
    with pytest.raises(ValueError, match=key):
        calibrate(spark.createDataFrame([], COLUMNS), config_for("regression") | {key: value})


@pytest.mark.parametrize("column", ["id", "prediction"])
def test_a_frame_that_lacks_a_usual_column_is_refused(spark, column):
    with pytest.raises(ValueError, match=f"set events.{column}"):
        calibrate(spark.createDataFrame([], COLUMNS).drop(column), config_for("regression"))


def test_a_setting_of_the_summary_gets_a_warning(spark):
    with pytest.warns(UserWarning, match="monitor.slices"):
        calibrate(spark.createDataFrame([], COLUMNS), config_for("regression", monitor__slices="city"))


def test_a_pandas_frame_is_pointed_to_replay():
    with pytest.raises(TypeError, match="replay"):
        calibrate(pd.DataFrame(), config_for("regression"))
