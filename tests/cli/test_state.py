"""`stream-cp state` on a file, and `replay` with resets and a warm start."""

import json
import shutil
from pathlib import Path

import pytest

from stream_cp.backtest.io import history
from stream_cp.config.loading import load
from tests.cli.in_process import in_process
from tests.command import stream_cp, write_json_lines

STORED = Path(__file__).parents[1] / "files" / "stored"
CONFIG = 'task = "regression"\ncalibration.confidence_level = 0.8\nevents.group = "city"\nevents.time = "t"\n'
ODD = "[red]\x1b[2J"


def rows(ids, city, labelled=True):
    return [
        {"id": id, "t": 60 * id, "prediction": 0, "city": city, "label": id % 10 if labelled else None}
        for id in ids
    ]


@pytest.fixture
def replay(tmp_path):
    def run(records, config=CONFIG, *more, status=0):
        (tmp_path / "config.toml").write_text(config)
        files = [write_json_lines(tmp_path / "in.jsonl", records), "--state", tmp_path / "state"]
        return stream_cp("replay", *files, "--config", tmp_path / "config.toml", *more, status=status)

    run(rows(range(10), "oslo") + rows(range(10, 13), ODD) + rows(range(13, 20), "oslo", labelled=False))
    return run


def state(path, *more):
    return json.loads(stream_cp("state", path, "--json", *more).stdout)


def test_a_file_needs_no_config_and_is_left_as_it_is(replay, tmp_path):
    before, found = (tmp_path / "state").read_bytes(), state(tmp_path / "state", "--id", "13")
    pools = [
        (each["group"], each["pool_size"], each["threshold"], each["confidence_level"])
        for each in found["pools"]
    ]
    assert pools == [("oslo", 10, 8, 0.8), (ODD, 3, None, 0.8)]
    assert (found["pending"], found["resets"], found["settings"]["events.group"]) == (7, [], "city")
    assert found["pending_ages"] == {"newest": 0, "median": 60, "oldest": 240}
    assert [(each["state"], each["region"]["upper"]) for each in found["id"]] == [("pending", 8)]
    printed = stream_cp("state", tmp_path / "state").stdout
    assert "[red]\\x1b[2J" in printed
    assert "7 predictions, aged from 0 seconds to 4.0 minutes" in printed
    assert "Unknown" in stream_cp("state", tmp_path / "state", "--id", "none").stdout
    assert (tmp_path / "state").read_bytes() == before


def test_the_entry_that_a_refusal_prints_makes_the_change(replay, tmp_path):
    signed, label = CONFIG + 'calibration.score = "signed"\n', [{"id": 13, "label": 9}]
    before, refusal = (tmp_path / "state").read_bytes(), replay(label, signed, status=1).stderr
    assert (tmp_path / "state").read_bytes() == before
    entry = refusal.partition("config: ")[2].replace(" and ", "\n")
    assert "emptied 2 pools, with 13 scores" in replay(label, signed + entry).stderr
    assert "emptied" not in replay([{"id": 14, "label": 1}], signed + entry).stderr
    found = state(tmp_path / "state")
    assert (found["resets"], found["pending"], found["pools"][0]["pool_size"]) == (["change-score-1"], 5, 2)


def test_a_warm_start_fills_the_pool_that_a_reset_emptied_and_a_new_groups(replay, tmp_path):
    history = write_json_lines(
        tmp_path / "history.jsonl", [*rows(range(30), "oslo"), *rows(range(30, 50), "rome"), *rows([50], ODD)]
    )
    config = CONFIG + '[[resets]]\nname = "a"\ngroups = ["oslo"]'
    replay(rows([20], "rome", labelled=False), config, "--warm-start", history)
    assert {each["group"]: each["pool_size"] for each in state(tmp_path / "state")["pools"]} == {
        ODD: 3,
        "oslo": 30,
        "rome": 20,
    }
    assert "no empty pool" in replay(rows([21], "rome"), config, "--warm-start", history).stderr


@pytest.mark.parametrize("path", sorted(STORED.glob("*.state")), ids=lambda path: path.name)
def test_files_of_release_8c40f05_are_shown_and_reset(path, tmp_path):
    settings = json.loads(path.with_suffix(".json").read_text())["settings"]
    overrides = [f"--set={each}" for each in settings]
    if any(each.startswith("model.factory") for each in settings):
        assert "--set model.secret=" in stream_cp("state", path, status=2).stderr
    else:
        assert "does not store its level" in stream_cp("state", path).stderr
    before = state(path, *overrides)
    assert sum(each["pool_size"] for each in before["pools"])
    copy, label = (
        shutil.copy(path, tmp_path),
        write_json_lines(tmp_path / "in.jsonl", [{"id": "?", "label": 1}]),
    )
    stream_cp("replay", label, "--state", copy, *overrides, '--set=resets=[{name="a"}]')
    after = state(copy, *overrides)
    assert (sum(each["pool_size"] for each in after["pools"]), after["resets"]) == (0, ["a"])
    assert after["pending"] == before["pending"]


SHARPEN = ["calibration.sharpen=true"]
SCALED = {"value": 1, "scale": 2}


def saved_by_a_replay(tmp_path, task, prediction, label, *settings):
    events = write_json_lines(tmp_path / "in.jsonl", [{"prediction": prediction, "label": label}] * 50)
    overrides = [f"--set={each}" for each in settings]
    in_process("replay", events, "--task", task, "--state", tmp_path / "state", *overrides)
    return tmp_path / "state"


@pytest.mark.parametrize(
    ("task", "prediction", "label", "settings"),
    [
        ("anomaly", 0.5, None, []),
        ("multilabel", {"cat": 0.5, "dog": 0.7}, ["cat"], []),
        ("regression", SCALED, 2, ["calibration.score=signed_normalized"]),
        ("regression", 1, 2, SHARPEN),
        ("classification", 0.7, 1, SHARPEN),
    ],
)
def test_a_file_of_any_kind_is_shown_and_a_sharpened_pool_has_no_threshold(
    tmp_path, task, prediction, label, settings
):
    path = saved_by_a_replay(tmp_path, task, prediction, label, *settings)
    found, is_sharpened = json.loads(in_process("state", path, "--json").stdout), settings == SHARPEN
    (pool,) = found["pools"]
    assert (pool["pool_size"], pool["status"], "threshold" in pool) == (50, "calibrated", not is_sharpened)
    assert found["settings"].get("sharpen") == ("true" if is_sharpened else None)
    assert ("Threshold" in in_process("state", path).stdout) != is_sharpened


def test_a_pool_that_adapts_shows_the_threshold_of_its_next_region(replay, tmp_path):
    replay([each | {"label": each["id"]} for each in rows(range(20, 100), "oslo")])
    oslo, _ = state(tmp_path / "state")["pools"]
    plain, _ = state(tmp_path / "state", "--set=calibration.adapt=off")["pools"]
    region = json.loads(replay(rows([100], "oslo", labelled=False), CONFIG, "--out=-").stdout)
    assert oslo["pool_size"] == plain["pool_size"] == 90
    assert oslo["threshold"] == region["upper"] > plain["threshold"]


def test_signed_scores_give_no_threshold_for_another_side(tmp_path):
    path = saved_by_a_replay(tmp_path, "regression", SCALED, 2, "calibration.score=signed_normalized")
    (pool,) = json.loads(in_process("state", path, "--json", "--set=calibration.side=upper").stdout)["pools"]
    assert "threshold" not in pool


def test_a_warm_start_with_sharpen_has_the_scores_of_the_uncorrected_predictions(tmp_path):
    """The job's sharpener has learned nothing yet, so its first sets come from the model's probabilities."""
    past = write_json_lines(tmp_path / "history.jsonl", [{"prediction": 0.25, "label": 1}] * 300)
    events = write_json_lines(tmp_path / "in.jsonl", [{"prediction": 0.25}])
    options = ["--task=classification", "--out=-", *(f"--set={each}" for each in SHARPEN)]
    assert "1" in json.loads(in_process("replay", events, "--warm-start", past, *options).stdout)["set"]


def test_a_warm_start_needs_no_times_for_a_worker_that_slices_by_the_hour(tmp_path):
    path = write_json_lines(tmp_path / "history.jsonl", rows(range(30), "oslo"))
    saved = history.scores(path, load(None, ["task=regression", "monitor.slices=@hour"]), print, print)
    assert sum(map(len, saved[None].scores.values())) == 30


def test_a_state_has_the_verdict_of_the_backtest_that_made_it(tmp_path):
    growing = write_json_lines(tmp_path / "in.jsonl", [{"prediction": 0, "label": row} for row in range(300)])
    options = ["--task=regression", "--set=calibration.adapt=off", "--json", "--state", tmp_path / "state"]
    summary, found = json.loads(stream_cp("replay", growing, *options).stdout), state(tmp_path / "state")
    assert (found["verdict"], found["error_rate_bounds"]) == ("broken", summary["error_rate_bounds"])
    assert "misses" in [each["code"] for each in found["findings"]]
