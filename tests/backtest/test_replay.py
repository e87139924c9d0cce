"""`stream_cp.replay` on frames and files."""

import json
import sys
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from stream_cp import IntervalCalibrator, replay
from stream_cp.backtest import progress
from tests.backtest.streams import CLASSIFICATION, REGRESSION, SAVERS, TIMED, deliveries, photos
from tests.command import stream_cp

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CASES = {
    "intervals": (deliveries(), REGRESSION | TIMED | {"events.group": "city"}),
    "sets": (photos(), CLASSIFICATION | {"output.p_values": True}),
}
LIBRARIES = {"polars": pl.from_pandas, "lazy": lambda frame: pl.from_pandas(frame).lazy(), "arrow": pa.table}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("case", CASES)
def test_a_frame_and_each_file_of_it_give_equal_results(tmp_path, case, name):
    frame, config = CASES[case]
    SAVERS[name](frame, tmp_path / name)
    expected, found = replay(frame, config), replay(tmp_path / name, config)
    assert expected.summary["events"] == len(frame)
    assert_frame_equal(found.regions, expected.regions, check_exact=True)
    assert found.summary == expected.summary


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("case", CASES)
def test_regions_come_in_the_callers_library(case, library):
    frame, config = CASES[case]
    regions = replay(LIBRARIES[library](frame), config).regions
    assert isinstance(regions, pa.Table if library == "arrow" else pl.DataFrame)
    assert pa.table(regions).to_pylist() == pa.table(replay(frame, config).regions).to_pylist()


def test_regions_are_a_calibrators_and_the_interval_score_is_its_definition():
    frame, calibrator, scores = deliveries().dropna(), IntervalCalibrator(0.9), []
    result = replay(frame, REGRESSION)
    for row, found in zip(frame.itertuples(), result.regions.itertuples(), strict=True):
        region = calibrator.predict(row.prediction)
        covered = calibrator.update(region, row.label)
        assert (found.Index, found.id, found.label) == (row.Index, str(row.id), row.label)
        assert (found.lower, found.upper, found.covered) == (region.lower, region.upper, covered)
        scores.append(region.width + 20 * max(region.lower - row.label, 0, row.label - region.upper))
    assert result.regions["interval_score"].tolist() == pytest.approx(scores)
    assert result.summary["interval_score"] == pytest.approx(np.mean(scores[9:]))


def test_a_one_sided_interval_is_scored_by_its_quantile_loss():
    regions = replay(deliveries().dropna(), REGRESSION | {"calibration.side": "upper"}).regions[9:]
    errors = regions["label"] - regions["upper"]
    assert regions["interval_score"].tolist() == pytest.approx(
        [*np.maximum(0.9 * errors, -0.1 * errors) / 0.1]
    )


def test_the_summary_is_what_the_command_prints_whichever_way_the_config_comes(tmp_path):
    deliveries().to_csv(tmp_path / "data.csv")
    (tmp_path / "config.toml").write_text('task = "regression"\ncalibration.confidence_level = 0.9')
    command = ["replay", tmp_path / "data.csv", "--config", tmp_path / "config.toml", "--delay", 7, "--json"]
    printed = json.loads(stream_cp(*command).stdout)
    nested = {"task": "regression", "calibration": {"confidence_level": np.float64(0.9), "window_size": None}}
    for config in (REGRESSION, nested, tmp_path / "config.toml", str(tmp_path / "config.toml")):
        assert replay(deliveries(), config, delay=np.int64(7)).summary == printed


def test_rows_keep_their_index_through_sorting_and_rejections():
    frame = deliveries().drop_duplicates("t").set_index("t").sample(frac=1, random_state=0).astype(object)
    frame.iloc[3, frame.columns.get_loc("prediction")] = "high"
    with pytest.warns(UserWarning, match="rejected the frame, row 3: 'prediction': .* not 'high'"):
        regions = replay(frame, REGRESSION | {"events.time": "t"}, sort=True).regions
    assert regions.index.tolist() == sorted(frame.index.delete(3))
    assert (regions["prediction"] == frame["prediction"][regions.index]).all()


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"city": "category", "id": float, "t": str}),
        lambda frame: frame.assign(t=frame["t"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        lambda frame: frame.assign(label=[Decimal(str(each)) for each in frame["label"]]),
        lambda frame: frame.assign(prediction=[np.array([each]) for each in frame["prediction"]]),
        lambda frame: frame.set_index(["city", "id"]).assign(unused=object()),
        lambda frame: frame.rename(columns={"city": " City "}),
        lambda frame: frame.assign(city=frame["city"] + np.where(frame.index % 2, " ", "")),
        lambda frame: frame.assign(label=frame["label"].astype(object).fillna("")),
    ],
)
def test_the_types_of_a_frames_columns_change_nothing(change):
    frame, config = CASES["intervals"]
    assert replay(change(frame), config).summary == replay(frame, config).summary


@pytest.mark.parametrize(
    "column",
    [
        pa.array([{"cat": 0.25, "dog": 0.75}]),
        pa.array([[("cat", 0.25), ("dog", 0.75)]], pa.map_(pa.string(), pa.float32())),
        pa.array([[0.25, 0.75]]),
    ],
)
def test_a_prediction_may_be_a_struct_a_map_or_a_list(column):
    config = {"task": "classification", "events.classes": ["cat", "dog"]}
    assert replay(pa.table({"prediction": column}), config).regions["set"].to_pylist() == [["dog", "cat"]]


def test_a_frame_of_features_gets_the_default_model_which_never_sees_the_labels_time():
    with pytest.warns(UserWarning, match=r"learns from \['city', 'guess'\]"):
        result = replay(deliveries().rename(columns={"prediction": "guess"}), REGRESSION | TIMED)
    assert result.summary["covered"] > 300


@pytest.mark.parametrize(
    ("data", "settings", "options", "message"),
    [
        (deliveries(), {"events.label": "minutes"}, {}, r"the frame: no column 'minutes' \(events.label\)"),
        (deliveries(), {"calibration.adpat": "auto"}, {}, "did you mean calibration.adapt"),
        (deliveries(), {}, {"delay": "1h"}, "delay is a number of events"),
        (deliveries(), {}, {"sort": True}, "set events.time"),
        (deliveries(), {}, {"encoding": "cp1252"}, "for a text file"),
        (deliveries()[["label", "label", "prediction"]], {}, {}, "two columns"),
        (deliveries()[:0], {}, {}, "the frame has no usable event"),
        (deliveries().drop(columns="id"), {}, {"labels": deliveries()}, r"no column 'id' \(events.id\)"),
        (
            deliveries(),
            TIMED,
            {"labels": deliveries()[["id", "label"]]},
            "labels frame: no column 'labelled_at'",
        ),
        ("absent.parquet", {}, {}, "cannot read absent.parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_one_sentence(data, settings, options, message):
    with pytest.raises(ValueError, match=message):
        replay(data, REGRESSION | settings, **options)


def test_what_is_no_frame_is_named():
    with pytest.raises(TypeError, match="not a list"):
        replay([{"prediction": 1}], REGRESSION)


def test_a_row_with_no_prediction_is_named():
    frame = pd.DataFrame({"prediction": [1, None], "label": [1, 2]})
    with pytest.warns(UserWarning, match="the frame, row 1: 'prediction' is missing or empty"):
        replay(frame, REGRESSION)
    with pytest.warns(UserWarning, match="the frame, row 1: no event has the id 'b'.*no 'prediction'"):
        replay(frame.assign(id=["a", "b"]), REGRESSION)


def test_a_label_whose_event_was_rejected_is_not_blamed_on_a_missing_prediction():
    events = pd.DataFrame({"id": ["a", "b"], "prediction": ["1", "high"]})
    with pytest.warns(
        UserWarning, match="may be among the rejected records|rejected the frame|just after"
    ) as said:
        replay(events, REGRESSION, labels=pd.DataFrame({"id": ["a", "b"], "label": [1, 2]}))
    assert "id 'b' of this label. Its event may be among the rejected records" in str(said[-1].message)


def test_the_result_shows_itself_and_users_text_stays_text(tmp_path):
    result = replay(deliveries().assign(city='"><script>'), REGRESSION | {"events.group": "city"})
    result.report(tmp_path / "report.html")
    assert "Interval width" in (tmp_path / "report.html").read_text()
    assert result._repr_html_().count("<") == 2
    assert "Interval score" in repr(result)


def test_a_notebook_gets_a_progress_bar_that_is_cleared_at_the_end(monkeypatch):
    shown = []
    handle = SimpleNamespace(update=lambda bundle, raw: shown.append(bundle["text/html"]))
    display = SimpleNamespace(display=lambda bundle, **_: handle.update(bundle, True) or handle)
    monkeypatch.setitem(
        sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1))
    )
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    monkeypatch.setattr(progress, "NOTEBOOK_SECONDS", -1)
    replay(deliveries(), REGRESSION)
    assert shown[-2:] == ['<progress value="1.000"></progress> 600 records', ""]
