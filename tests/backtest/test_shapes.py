"""Predictions, labels, ids and times in the shapes that other tools give them."""

import json
import logging
import pickle
import re
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal
from river import linear_model

from stream_cp import ConformalClassifier, ConformalRegressor, IntervalCalibrator, SetCalibrator, replay
from tests.backtest.streams import CLASSIFICATION, REGRESSION, deliveries, photos
from tests.engine.driver import Driver

WRITERS = {
    "frame": None,
    "data.csv": lambda frame, path: frame.to_csv(path, index=False),
    "data.parquet": lambda frame, path: frame.to_parquet(path),
    "data.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
}


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path):
    def saved(frame):
        if not (write := WRITERS[request.param]):
            return frame
        write(frame, tmp_path / request.param)
        return tmp_path / request.param

    return saved


def run(*arguments, **options):
    """The result, with the warnings as `said`."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = replay(*arguments, **options)
    result.said = [str(each.message) for each in caught]
    return result


def binary():
    frame = photos().dropna().rename(columns={"p_cat": "p_1", "p_dog": "p_0"})
    return frame.assign(label=(frame["label"] == "cat").astype(int)).reset_index(drop=True)


def sets_of(result):
    return result.regions[["set", "covered"]].to_numpy().tolist()


@pytest.mark.parametrize("extra", ["decision at 0.3", "always 0", "confidence", "threshold"])
def test_a_prefix_leaves_out_a_column_that_is_no_class(saved, extra):
    frame = binary()
    values = {"decision at 0.3": (frame["p_1"] > 0.3) * 1, "always 0": 0, "threshold": 0.5}
    more = frame.assign(p_label=values.get(extra, frame[["p_0", "p_1"]].max(axis=1)))
    found = run(saved(more), CLASSIFICATION)
    assert all("leaves out 'p_label'" in each for each in found.said)
    assert sets_of(found) == sets_of(run(frame, CLASSIFICATION))
    assert found.said


def test_the_configs_classes_win_over_a_prefix(saved):
    config = CLASSIFICATION | {"events.classes": ["cat", "dog"]}
    found = run(saved(photos().assign(p_max=0.125)), config)
    assert sets_of(found) == sets_of(run(photos(), config))
    assert ["leaves out 'p_max'" in each for each in found.said] == [True]


def test_on_a_topic_a_numbered_predicted_class_is_left_out():
    driver = Driver("classification", "events.prediction=pred_*")
    with pytest.warns(UserWarning, match="leaves out 'pred_label'"):
        driver.send({"id": 1, "pred_0": 0.25, "pred_1": 0.75, "pred_label": 1})
    assert driver.regions[0]["set"] == ["1", "0"]


def test_a_rare_class_keeps_its_column():
    frame = photos().assign(
        p_cat=lambda own: own["p_cat"] * 0.875, p_fox=lambda own: 1 - own["p_cat"] - own["p_dog"]
    )
    found = run(frame, CLASSIFICATION)
    assert ("fox" in found.regions["set"][0], found.said) == (True, [])


@pytest.mark.parametrize("make", [pd.DataFrame, lambda matrix: pd.DataFrame(matrix).iloc[0]])
def test_columns_that_could_be_names_or_positions_are_refused(make):
    calibrator, given = SetCalibrator(classes=[1, 0]), make(np.array([[0.9, 0.1]]))
    with pytest.raises(ValueError, match="could be classes, or positions"):
        calibrator.predict_many(given) if given.ndim == 2 else calibrator.predict(given)
    named = pd.DataFrame([[0.9, 0.1]], columns=[1, 0])
    assert calibrator.predict_many(named)[0].prediction == {1: 0.9, 0: 0.1}


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("pattern", "step"), [("%Y", "YS"), ("%Y%m", "MS"), ("%Y%m%d%H", "h"), ("%Y%m%d%H%M", "h")]
)
def test_a_calendars_digits_are_refused_with_the_format_that_reads_them(saved, pattern, step, as_text):
    times = pd.date_range("2025-01-01", periods=30, freq=step, tz="UTC")
    frame = pd.DataFrame({"t": times.strftime(pattern).astype(str if as_text else int), "prediction": 1.0})
    with pytest.raises(ValueError, match=f'events.time_format to "{pattern}"'):
        replay(saved(frame), REGRESSION | {"events.time": "t"})
    told = replay(saved(frame), REGRESSION | {"events.time": "t", "events.time_format": pattern})
    assert [*told.regions["time"]] == [*times]


def test_on_a_topic_a_minutes_digits_are_rejected_and_a_count_of_seconds_is_not():
    driver = Driver("regression", "events.time=t").event(1, t=202503010000).event(2, t=202503)
    assert (len(driver.regions), "time_format" in driver.dead_letters[0]["error"]) == (1, True)


@pytest.mark.parametrize("name", ["frame", "data.parquet", "data.csv"])
@pytest.mark.parametrize("step", ["Y", "Q", "M", "D"])
def test_a_period_is_the_time_of_its_start(tmp_path, name, step):
    periods = pd.period_range("2025-01-01", periods=30, freq=step, name="t")
    data = pd.DataFrame({"prediction": 1.0, "label": 2.0}, periods)
    config = REGRESSION | {"events.time": "t", "events.id": "t"}
    if name != "frame":
        (data.to_csv if "csv" in name else data.to_parquet)(data := tmp_path / name)
        config |= {"events.time_format": "%Y"} if (name, step) == ("data.csv", "Y") else {}
    regions = replay(data, config).regions
    assert [*regions["time"]] == [*periods.start_time.tz_localize("UTC")]
    assert [*regions["id"]] == [*map(str, periods)]


@pytest.mark.parametrize(
    "spell",
    [
        lambda times: times.astype(str),
        lambda times: times.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        lambda times: times.dt.strftime("%Y/%m/%d %H:%M"),
        lambda times: times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    ],
)
@pytest.mark.parametrize("id", ["ds", ["series", "ds"]], ids=str)
def test_times_in_ids_compare_as_instants(saved, spell, id):
    events = pd.DataFrame(
        {"series": "a/b", "ds": pd.date_range("2025-03-01", periods=300, freq="h"), "prediction": 1.0}
    )
    labels = events[["series"]].assign(ds=spell(events["ds"]), label=np.arange(300.0))
    found = run(events, REGRESSION | {"events.id": id}, saved(labels[::-1]))
    assert found.regions["label"].tolist() == [*range(300)]


@pytest.mark.parametrize("label", [np.timedelta64(30, "m"), np.timedelta64(30, "ns"), pd.Timedelta("30min")])
def test_a_duration_is_no_number(label):
    calibrator = IntervalCalibrator()
    calls = [
        lambda: calibrator.update(calibrator.predict(1.0), label),
        lambda: calibrator.predict(label),
        lambda: calibrator.calibrate([1.0], np.array([label])),
        lambda: calibrator.calibrate([1.0], pd.Series([label])),
        lambda: ConformalRegressor(linear_model.LinearRegression()).learn_one({"x": 1}, label),
        lambda: replay(pd.DataFrame({"prediction": [1.0], "label": [label]}), REGRESSION),
        lambda: replay(pl.from_pandas(pd.DataFrame({"prediction": [label]}).astype("m8[ns]")), REGRESSION),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=r"(?i)timedelta"):
            call()
    assert calibrator.pool_size == 0


@pytest.mark.parametrize("how", ["update", "calibrate", "river"])
def test_labels_that_no_prediction_names_get_one_warning(how):
    shares = np.random.default_rng(0).uniform(0.1, 0.9, 400)
    predictions, calibrator = pd.DataFrame({"prob_cat": shares, "prob_dog": 1 - shares}), SetCalibrator()
    model = ConformalClassifier(linear_model.LogisticRegression())
    with warnings.catch_warnings(record=True, action="always") as caught:
        for row, share in enumerate(shares.tolist()):
            if how == "update":
                calibrator.update(calibrator.predict(predictions.iloc[row]), "cat")
            elif how == "river":
                model.learn_one({"x": share}, 1 if row % 2 else -1)
        if how == "calibrate":
            calibrator.calibrate(predictions, ["cat"] * 400)
    assert ["no prediction names the label" in str(each.message) for each in caught] == [True]


@pytest.mark.parametrize("ids", [[7] * 30, range(1_000, 1_050)], ids=["again", "unknown"])
def test_a_wrappers_label_with_no_prediction_joins_no_pool(ids, caplog):
    model, rng = (
        ConformalRegressor(linear_model.LinearRegression(), schedule="frozen"),
        np.random.default_rng(0),
    )
    for id in range(200):
        model.predict_one({"x": 0.0}, with_interval=True, event_id=id)
        model.learn_one({"x": 0.0}, rng.normal(), event_id=id)
    before = model.predict_one({"x": 0.0}, with_interval=True)
    with caplog.at_level(logging.WARNING, "stream_cp"):
        for id in ids:
            model.learn_one({"x": 0.0}, 100.0, event_id=id)
    assert (model.predict_one({"x": 0.0}, with_interval=True), model.orphaned) == (before, len(ids))
    assert "joins no pool" in caplog.text


def test_a_pushed_out_predictions_label_calibrates_once_even_after_a_pickle():
    model = ConformalRegressor(linear_model.LinearRegression(), schedule="frozen", max_pending=1)
    for id in "ab":
        model.predict_one({"x": 0.0}, with_interval=True, event_id=id)
    model = pickle.loads(pickle.dumps(model))
    for _ in range(2):
        model.learn_one({"x": 0.0}, 1.0, event_id="a")
    assert (model.predict_one({"x": 0.0}, with_interval=True).pool_size, model.orphaned) == (1, 1)


@pytest.mark.parametrize(
    ("key", "value", "cure"),
    [
        ("calibration.fallback", True, {"events.group": "city"}),
        ("calibration.max_groups", 5, {"events.group": "city"}),
        ("model.schedule", "continuous", {"model.factory": "default", "events.features": ["prediction"]}),
        ("labels.wait", "1s", {"events.time": "t"}),
        ("labels.revise_within", "1h", {"events.time": "t"}),
    ],
)
def test_a_setting_that_does_nothing_gets_a_notice(key, value, cure):
    said = [run(deliveries(50), REGRESSION | {key: value} | more).said for more in ({}, cure)]
    assert ([each.startswith(key) for each in said[0]], said[1]) == ([True], [])


@pytest.mark.parametrize(
    "shape",
    [
        lambda cat, dog: [{"label": "cat", "score": cat}, {"label": "dog", "score": dog}],
        lambda cat, dog: [[{"label": "cat", "score": cat}, {"label": "dog", "score": dog}]],
        lambda cat, dog: {"cat": cat, "dog": dog, "fox": None},
    ],
    ids=["pipeline", "nested pipeline", "absent member"],
)
def test_other_shapes_of_a_map(saved, shape):
    frame = photos()
    shaped = frame[["label"]].assign(prediction=[*map(shape, frame["p_cat"], frame["p_dog"])])
    found = run(saved(shaped), CLASSIFICATION | {"events.prediction": "prediction"})
    assert (sets_of(found), found.said) == (sets_of(run(frame, CLASSIFICATION)), [])


@pytest.mark.parametrize(
    ("prediction", "read"),
    [
        ([{"label": "dog", "score": 0.75}, {"label": "cat", "score": 0.25}], {"dog": 0.75, "cat": 0.25}),
        ([{"label": "dog", "score": 0.75}], {"dog": 0.75}),
        ([{"token": "A", "logprob": np.log(0.5).item(), "bytes": [65]}], {"A": 0.5}),
        ({"dog": 0.75, "cat": None}, {"dog": 0.75}),
    ],
)
def test_calibrators_and_topics_read_the_same_shapes(prediction, read):
    calibrator = SetCalibrator()
    regions = calibrator.predict(prediction), calibrator.predict_many([prediction])[0]
    assert [each.prediction for each in regions] == [read, read]
    assert Driver("classification").event(1, prediction).last_region.region.prediction == read
    assert calibrator.update(regions[0], "fox")


def test_maps_of_different_classes_come_back_from_parquet(tmp_path):
    pd.DataFrame({"prediction": [{"a": 0.5, "b": 0.25}, {"c": 0.75}]}).to_parquet(tmp_path / "data")
    for data in (tmp_path / "data", pd.read_parquet(tmp_path / "data"), pl.read_parquet(tmp_path / "data")):
        assert [*map(list, replay(data, {"task": "classification"}).regions["set"])] == [["a", "b"], ["c"]]


@pytest.mark.parametrize("names", [("0", "1"), ("false", "true")])
@pytest.mark.parametrize("label", [bool, int])
def test_truth_values_and_0_and_1_are_the_same_classes(saved, names, label):
    frame = binary().astype({"label": label}).rename(columns={"p_0": f"p_{names[0]}", "p_1": f"p_{names[1]}"})
    found = run(saved(frame), CLASSIFICATION)
    assert found.regions["covered"].tolist() == run(binary(), CLASSIFICATION).regions["covered"].tolist()
    assert {*found.summary["classes"]} == {*names}


@pytest.mark.parametrize("dtype", [int, bool, float])
def test_a_label_of_one_column_for_each_class(saved, dtype):
    frame = photos().dropna().reset_index(drop=True)
    found = run(
        saved(pd.get_dummies(frame, prefix="y", dtype=dtype)), CLASSIFICATION | {"events.label": "y_*"}
    )
    assert_frame_equal(found.regions, run(frame, CLASSIFICATION).regions)


@pytest.mark.parametrize("marks", [(0, 0), (1, 1), (0.5, 0.5)])
def test_such_a_label_needs_just_one_class(marks):
    driver = Driver("classification", "events.label=y_*").event(1, {"a": 1.0}, y_a=marks[0], y_b=marks[1])
    assert "1 in one and 0 in the rest" in driver.dead_letters[0]["error"]


def test_such_columns_are_no_features():
    frame = pd.get_dummies(photos().dropna()[["p_cat", "label"]], prefix="y")
    assert "learns from ['p_cat']" in run(frame, {"task": "classification", "events.label": "y_*"}).said[0]


@pytest.mark.parametrize("name", ["data.csv", "data.xlsx"])
def test_a_column_with_a_blank_header_can_be_named_as_the_message_says(tmp_path, name):
    frame = deliveries(20).set_index("id").rename_axis(None)
    (frame.to_csv if "csv" in name else frame.to_excel)(tmp_path / name)
    with pytest.raises(ValueError, match="call it 'Unnamed: 0'"):
        replay(tmp_path / name, REGRESSION | {"events.id": "index"})
    config = REGRESSION | {"events.id": "Unnamed: 0", "labels.id": "Unnamed: 0"}
    assert [*run(tmp_path / name, config, tmp_path / name).regions["id"]] == [*map(str, frame.index)]


def test_column_names_of_two_levels_are_joined():
    frame = photos().set_axis(pd.MultiIndex.from_tuples([("p", "cat"), ("p", "dog"), ("label", "")]), axis=1)
    assert_frame_equal(replay(frame, CLASSIFICATION).regions, replay(photos(), CLASSIFICATION).regions)


def test_a_row_of_a_frame_is_a_map():
    assert SetCalibrator().predict(pd.Series({"a": 0.25, "b": 0.75})).prediction == {"a": 0.25, "b": 0.75}
    assert SetCalibrator(classes="ab").predict(pd.Series([0.25, 0.75])).prediction == {"a": 0.25, "b": 0.75}
    assert IntervalCalibrator(score="cqr").predict(pd.Series({"lower": 1, "upper": 3})).prediction == 2


@pytest.mark.parametrize("option", ["window_size", "freeze_after", "max_groups", "seed"])
def test_numpys_integers_are_integers(option):
    def region(number):
        calibrator = IntervalCalibrator(smoothed=True, **{option: number})
        calibrator.calibrate([0.0] * 300, range(300))
        return pickle.loads(pickle.dumps(calibrator)).predict(0.0)

    assert region(np.int8(100)) == region(100)
    model = ConformalRegressor(
        linear_model.LinearRegression(), max_pending=np.int64(5), **{option: np.int64(100)}
    )
    assert model.clone().predict_one({"x": 1}, with_interval=True, event_id=1).status == "warming_up"


def test_a_decimal_id_is_its_whole_number():
    ids = pa.array([Decimal(7), Decimal(10**25 + 1)], pa.decimal128(38, 10))
    table = pa.table({"id": ids, "prediction": [1.0, 2.0]})
    for frame in (table, table.to_pandas(), pl.from_arrow(table)):
        assert [*map(str, replay(frame, REGRESSION).regions["id"])] == ["7", str(10**25 + 1)]


@pytest.mark.parametrize("mark", [" ", "\xa0", "\u202f", "'"])
def test_a_space_marks_thousands_but_not_in_a_name(tmp_path, mark):
    (tmp_path / "data").write_text(f"shop;prediction\n1{mark}517;1{mark}517\na;1{mark}293,2\n", "utf-8")
    regions = replay(tmp_path / "data", REGRESSION | {"events.group": "shop"}).regions
    assert regions[["group", "prediction"]].to_numpy().tolist() == [[f"1{mark}517", 1517], ["a", 1293.2]]


@pytest.mark.parametrize("name", ["data.json", "data"])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array(tmp_path, name, indent):
    rows = photos().assign(note=np.nan).to_dict("records")
    (tmp_path / name).write_text(json.dumps([*rows, 7], indent=indent), "utf-8-sig", newline="\r\n")
    found = run(tmp_path / name, CLASSIFICATION)
    assert_frame_equal(found.regions, replay(photos(), CLASSIFICATION).regions)
    assert ["item 601: a record must be a JSON object" in each for each in found.said] == [True]


def test_a_folder_of_parquet_files_is_read_in_order_of_name(tmp_path):
    frame = deliveries()
    for part in range(12):
        frame[50 * part : 50 * part + 50].to_parquet(tmp_path / f"part.{part}.snappy.parquet")
    for name in ("_SUCCESS", ".part.0.snappy.parquet.crc", "_temporary/part.0.parquet"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x")
    assert_frame_equal(replay(tmp_path, REGRESSION).regions, replay(frame, REGRESSION).regions)


def test_a_partitions_folder_names_its_column(tmp_path):
    deliveries().to_parquet(tmp_path, partition_cols=["city"])
    regions = replay(tmp_path, REGRESSION | {"events.group": "city"}).regions
    assert [*regions.sort_values("id")["group"]] == [*deliveries()["city"]]


@pytest.mark.parametrize(
    "key", ["events.label", "events.id", "events.prediction", "events.time", "monitor.slices"]
)
def test_an_empty_path_gets_a_sentence(key):
    with pytest.raises(ValueError, match=f"^{key}: it must .*not be empty") as caught:
        replay(deliveries(), REGRESSION | {key: ""})
    assert "regex" not in str(caught.value)


def test_a_delay_past_the_wait_is_named_with_a_wait_that_works():
    months = pd.date_range("2000-01-01", periods=200, freq="MS")
    frame, config = (
        deliveries(200).assign(t=months, label=np.arange(200.0) % 7),
        REGRESSION | {"events.time": "t"},
    )
    found = run(frame, config, delay=3)
    (wait,) = re.findall(r'labels come about 9\d\S* days .* labels.wait is 7.*"(\d+d)"', found.said[0])
    (finding,) = found.summary["findings"]
    assert re.search("no label after 7.* days.*raise labels.wait", finding["message"])
    assert (found.summary["skewed_labels"], found.summary["clock_skew"]) == (0, None)
    assert run(frame, config | {"labels.wait": wait}, delay=3).summary["joined"] == 200


def test_arrows_views_of_text_are_text(tmp_path):
    frame = pl.from_pandas(photos()).with_columns(id=pl.int_range(600).cast(str), tags=pl.lit(["a"]))
    config = CLASSIFICATION | {"output.keep": "tags"}
    pq.write_table(table := pa.table(frame), tmp_path / "data")
    assert (
        replay(table, config).summary
        == replay(tmp_path / "data", config).summary
        == replay(frame, config).summary
    )


@pytest.mark.parametrize(
    "ids",
    [
        ("1001-1", "1001-1-1"),
        ("2025-1", "2025-01"),
        ("2025-01-01 00:00:00.000000250", "2025-01-01 00:00:00.000000500"),
    ],
)
def test_ids_that_only_look_like_one_time_stay_apart(ids):
    found = run(
        pd.DataFrame({"id": ids, "prediction": 1.0}), REGRESSION, pd.DataFrame({"id": ids[1:], "label": 7.0})
    )
    assert found.regions["label"].fillna(0).tolist() == [0, 7]


@pytest.mark.parametrize("places", [1, 6])
def test_a_prefix_keeps_a_rare_class_among_other_figures_in_rounded_and_spoilt_rows(saved, places):
    shares = np.random.default_rng(0).dirichlet([1, 1, 1], 300) * 0.999
    frame = pd.DataFrame(shares, columns=["p_a", "p_b", "p_c"]).round(places).assign(p_rare=0.001)
    frame = frame.assign(
        p_max=shares.max(1), p_entropy=-(shares * np.log(shares)).sum(1), label=[*"abc"] * 100
    )
    frame.loc[5, "p_a"] = 1.0
    found = run(saved(frame), CLASSIFICATION)
    assert {*found.regions["set"][0]} == {"a", "b", "c", "rare"}


def test_a_language_models_tokens_as_they_come(saved):
    top = [{"token": name, "logprob": np.log(0.25).item()} for name in (" B", "B", "\n", "A")]
    frame = pd.DataFrame(
        {"prediction": [{"token": " B", "logprob": -1.0, "top_logprobs": top}] * 20, "label": "B"}
    )
    regions = run(saved(frame), {"task": "classification"}).regions
    assert (regions["set"][0], regions["set"][19]) == (["B", "A"], ["B"])


@pytest.mark.parametrize("prefix", ["y_pred_", "p_"])
def test_a_labels_prefix_leaves_out_the_predictions_columns(prefix):
    frame = pd.get_dummies(photos().dropna(), prefix="y").rename(
        columns=lambda name: name.replace("p_", prefix)
    )
    found = run(frame, CLASSIFICATION | {"events.label": "y_*", "events.prediction": f"{prefix}*"})
    assert found.summary["joined"] == len(frame)


def test_a_folders_files_go_by_their_contents_and_a_delta_table_is_refused(tmp_path):
    for part, name in enumerate(["000000_0", "a.parquet.gzip"]):
        deliveries()[300 * part :][:300].to_parquet(tmp_path / name)
    (tmp_path / "notes.txt").write_text("x")
    found = run(tmp_path, REGRESSION)
    assert (len(found.regions), "notes.txt" in found.said[0]) == (600, True)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="Delta table"):
        replay(tmp_path, REGRESSION)
