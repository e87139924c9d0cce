"""`stream_cp.compare` and `stream-cp compare`."""

import json
import tomllib

import numpy as np
import polars as pl
import pytest

from stream_cp import compare, replay
from stream_cp.backtest import choices, comparing
from stream_cp.backtest.io.inputs import Data
from stream_cp.engine.operator import Operator
from stream_cp.monitoring.verdict import as_dict
from tests.backtest.streams import CLASSIFICATION, REGRESSION, deliveries, photos
from tests.command import stream_cp

CALM, DRIFTING = deliveries(3_000).dropna(), deliveries(3_000, drift=6).dropna()
GROUPS = {"events.group": [None, "city"]}
FLAGS = ["--task", "regression", "--confidence-level", 0.9]


def test_each_choice_is_measured_on_the_events_that_all_served_warm():
    table = compare(CALM, REGRESSION, GROUPS, delay=24)
    runs = [replay(CALM, REGRESSION | {"events.group": group}, delay=24).regions for group in (None, "city")]
    warm = (runs[0]["status"] != "warming_up") & (runs[1]["status"] != "warming_up")
    assert warm.sum() < (runs[0]["status"] != "warming_up").sum()
    for row, regions in zip(table.itertuples(), runs, strict=True):
        covered = regions["covered"][warm].astype(float)
        assert (row.events, row.coverage) == (warm.sum(), covered.mean())
        assert row.worst_stretch == pytest.approx(covered.rolling(warm.sum() // 20).mean().min())
        assert row.mean_size == pytest.approx(regions["size"][warm].mean())
        assert row.interval_score == pytest.approx(regions["interval_score"][warm].mean())
    by_city = runs[0]["covered"][warm].astype(float).groupby(CALM["city"]).mean()
    assert (table["worst_slice"][0], table["worst_slice_name"][0]) == (
        by_city.min(),
        f"city {by_city.idxmin()}",
    )
    assert table["events.group"].tolist() == [None, "city"]
    assert table["best"].tolist() == [False, True]


def test_a_choice_that_does_not_hold_is_never_the_best_however_small_its_regions():
    table = compare(DRIFTING, REGRESSION, {"calibration.adapt": ["off", "auto"]}).set_index(
        "calibration.adapt"
    )
    assert table["mean_size"]["off"] < table["mean_size"]["auto"]
    assert table["verdict"].to_dict() == {"off": "broken", "auto": "holds"}
    assert table["best"].to_dict() == {"off": False, "auto": True}


def test_each_level_has_its_own_best():
    tried = {"calibration.confidence_level": np.array([0.8, 0.9]), "calibration.score": ["aps", "lac"]}
    table = compare(pl.from_pandas(photos(2_000).dropna()), CLASSIFICATION, tried)
    assert table.filter("best")[:, :2].rows() == [(0.8, "lac"), (0.9, "lac")]


def test_a_combination_that_cannot_work_is_left_out_with_a_warning():
    tried = {"calibration.adapt": ["off", "auto"], "calibration.freeze_after": [None, 50]}
    with pytest.warns(UserWarning, match="left out calibration.adapt = auto, calibration.freeze_after = 50"):
        assert len(compare(CALM[:200], REGRESSION, tried)) == 3


def test_a_choice_that_hardly_warms_up_is_named_and_no_best_is_picked_on_so_few_events():
    with pytest.warns(UserWarning, match="only 6 events are compared, since events.group = shop"):
        table = compare(
            CALM[:600].assign(shop=np.arange(600) % 66), REGRESSION, {"events.group": [None, "shop"]}
        )
    assert (table["verdict"][0], table["best"].any()) == ("holds", False)


def test_with_no_event_in_common_there_are_no_figures():
    table = compare(CALM[:5], REGRESSION)
    assert (table["events"].tolist(), table["best"].any()) == ([0, 0, 0, 0], False)


@pytest.mark.parametrize(
    ("tried", "message"),
    [
        ({"calibration.adapt": ["off", "atuo"]}, "calibration.adapt = atuo: "),
        ({"calibration.adapt": "auto"}, "give a list"),
        ({"calibration.adopt": ["auto"]}, "did you mean calibration.adapt"),
        ({"events.time": ["t", "labelled_at"]}, "cannot differ between choices"),
        ({"events.group": [None, "town"]}, "no column 'town'"),
        ({"calibration.seed": range(65)}, "the limit is 64"),
    ],
)
def test_a_mistake_gets_one_sentence(tried, message):
    with pytest.raises(ValueError, match=message):
        compare(CALM, REGRESSION, tried)


def test_the_command_reads_a_pipe_once_and_gives_the_summaries_of_replay():
    tries = ["--try", 'events.group=none,["city", "city"]', "--try", "calibration.window_size=50"]
    printed = stream_cp("compare", "-", *FLAGS, *tries, "--json", stdin=CALM.to_csv()).stdout
    for found, group in zip(json.loads(printed), [None, ["city", "city"]], strict=True):
        assert found["settings"] == {"events.group": group, "calibration.window_size": 50}
        assert replay(CALM, REGRESSION | found["settings"]).summary.items() <= found.items()


def test_a_tie_does_not_turn_adaptation_off():

    table = compare(CALM, REGRESSION, {"calibration.adapt": ["off", "on_drift"]})
    assert table["interval_score"].nunique() == 1
    assert table["best"].tolist() == [False, True]


def test_the_command_prints_the_best_config_and_a_caveat(tmp_path):
    DRIFTING.assign(city="\x1b[31m[bold]").to_parquet(tmp_path / "data")
    settings = ["--group", "city", "--set", "calibration.clip=[-inf, 500]"]
    printed = stream_cp("compare", tmp_path / "data", *FLAGS, *settings).stdout
    table, findings, _, config, caveat = printed.split("\n\n")
    assert [line.split()[:3] for line in table.splitlines()[1:]] == [
        ["off", "false", "broken"],
        ["on_drift", "false", "holds"],
        ["auto", "false", "holds"],
        ["auto", "true", "holds"],
    ]
    assert "calibration.adapt = off, calibration.sharpen = false is broken" in findings
    assert replay(DRIFTING, tomllib.loads(config)).summary["verdict"] == "holds"
    assert "made on this same data" in caveat
    assert "\x1b" not in printed


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "tried",
    [
        {"calibration.adapt": ["off", "auto"], "calibration.window_size": [None, 50]},
        {"events.group": [None, "city"], "calibration.score": ["absolute", "signed"]},
        {"labels.mature_after": [None, "30m"], "labels.wait": ["40m", "7d"]},
        {"labels.max_pending": [20, None], "labels.audit_fraction": [0.5, None]},
        {"events.prediction": ["prediction", "id"], "labels.max_settled": [None, 10]},
        {"monitor.slices": [None, "city"], "calibration.smoothed": [True, False]},
        {"calibration.sharpen": [False, True], "calibration.confidence_level": [0.8, 0.9]},
        {"calibration.by_label": [False, True], "calibration.sharpen": [False, True]},
        {"calibration.score": ["lac", "aps"], "calibration.never_empty": [False, True]},
    ],
    ids=" ".join,
)
def test_each_choice_fares_as_in_a_replay_of_its_own(tried):
    frame, base = deliveries(drift=3), REGRESSION | {"events.time": "t", "labels.time": "labelled_at"}
    if tried.keys() & {"calibration.by_label", "calibration.never_empty"}:
        frame, base = photos(), CLASSIFICATION
    rows = comparing.compare(Data(frame), choices.combinations(base, tried, print), 3, print)
    assert len(rows) > 2
    for row in rows:
        settings = {key: value for key, value in (base | row.choice.settings).items() if value is not None}
        assert as_dict(row.summary, row.verdict) == replay(frame, settings, delay=3).summary, settings


def test_choices_that_only_calibrate_differently_share_one_join(monkeypatch):
    """Most labels expire here, and the rest wait through several batches."""
    frame = deliveries(drift=3)
    base = REGRESSION | {"events.time": "t", "labels.time": "labelled_at", "labels.wait": "20m"}
    tried = {"calibration.adapt": ["off", "auto"], "calibration.smoothed": [False, True]}
    join, joined = Operator.join, set()
    monkeypatch.setattr(
        Operator, "join", lambda own, *given, **more: joined.add(own) or join(own, *given, **more)
    )
    rows = comparing.compare(Data(frame), choices.combinations(base, tried, print), 0, print)
    assert (len(rows), len(joined)) == (4, 1)
    for row in rows:
        own = replay(frame, base | row.choice.settings).summary
        assert as_dict(row.summary, row.verdict) == own
        assert own["expired"] > own["joined"] > 100
