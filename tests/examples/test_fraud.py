"""examples/fraud, on a file, in frames and on a broker."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from stream_cp import compare, replay
from stream_cp.backtest.io import history
from stream_cp.config.loading import load
from stream_cp.engine.operator import Operator
from tests.command import read_json_lines, stream_cp, write_json_lines
from tests.kafka.conftest import address, client, deploy, java  # noqa: F401
from tests.kafka.deployment import WorkerProcess, wait_for

FOLDER = Path(__file__).parents[2] / "examples" / "fraud"
CONFIG = FOLDER / "config.toml"
STORED = Path(__file__).parents[1] / "files" / "stored" / "format-1-fraud.saved"


def feeder(*arguments):
    command = [sys.executable, FOLDER / "feeder.py", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def payments(tmp_path_factory):
    path = tmp_path_factory.mktemp("fraud") / "payments.jsonl"
    path.write_text(feeder("--payments", 6_000))
    return path


@pytest.fixture(scope="module")
def result(payments):
    return replay(payments, CONFIG)


def test_the_shadow_model_is_seen_to_be_the_better(result):
    summary = result.summary
    [pair] = summary["comparisons"]
    assert summary["verdict"] == "unknown"  # there is too little fraud to bound its rate
    assert summary["error_rate_bounds"][1] < 2 * summary["target_error_rate"]
    assert summary["revised"]
    assert summary["defaults"] > 50 * summary["joined_labels"]
    assert list(pair["variants"]) == ["live", "shadow"]
    assert pair["mean_size"][0] > pair["mean_size"][1]


def test_the_table_has_each_variants_latest_label_and_the_kept_field(payments, result):
    records, table = (
        pd.read_json(payments, lines=True, precise_float=True),
        result.regions.dropna(subset="label"),
    )
    latest = records.dropna(subset="label").groupby("id")["label"].last()
    assert (table["label"] == table["id"].map(latest).fillna("legit")).all()
    assert (table["default"] == ~table["id"].isin(latest.index)).all()
    assert (table["kept_amount"] == table["id"].map(records.groupby("id")["amount"].first())).all()
    assert len(table) == result.summary["joined"]


def test_two_frames_and_their_csv_give_the_same_regions(payments, result, tmp_path):
    records = pl.read_ndjson(payments, infer_schema_length=None)
    events, labels = records.drop("label").drop_nulls(), records.select("id", "time", "label").drop_nulls()
    events.write_csv(tmp_path / "events.csv")
    labels.write_csv(tmp_path / "labels.csv")
    for one, other in [(events, labels), (tmp_path / "events.csv", tmp_path / "labels.csv")]:
        regions = replay(one, CONFIG, labels=other).regions
        for column in ("set", "variant", "kept_amount"):
            assert [*map(str, pl.DataFrame(regions)[column].to_list())] == [*map(str, result.regions[column])]
    table = compare(events, CONFIG, {"calibration.score": ["lac", "margin"]}, labels=labels)
    assert table["verdict"].to_list() == [result.summary["verdict"]] * 2


def test_the_report_has_a_part_for_each_variant_and_shows_names_as_text(payments, tmp_path):
    renamed = tmp_path / "renamed.jsonl"
    renamed.write_text(payments.read_text().replace("shadow", "<b>[red]"))
    printed = stream_cp("replay", renamed, "--config", CONFIG, "--report", tmp_path / "report.html").stdout
    page = (tmp_path / "report.html").read_text()
    assert "those shared with <b>[red]" in printed
    assert page.count("<h2>Rolling coverage</h2>") == page.count('<h2 class="variant">') == 2
    assert "Variant &lt;b&gt;[red]" in page
    assert "On the events that both judged" in page


def test_a_warm_start_has_the_defaults_of_each_variant(payments, result):
    config = load(CONFIG, [])
    operator = Operator(config, timed=True)
    operator.warm_start(history.scores(payments, config, print, print))
    assert [*operator.lanes] == ["live", "shadow"]
    assert operator.stats().pool_size == result.summary["pool_size"]


def test_stored_state_goes_on_as_if_the_stream_had_not_stopped(tmp_path):
    """The sample is the state after the first 500 of these records."""
    records = [json.loads(line) for line in STORED.with_suffix(".jsonl").read_text().splitlines()]

    def outcomes(name, part):
        files = [write_json_lines(tmp_path / "in.jsonl", part), "--state", tmp_path / name]
        printed = stream_cp(
            "replay", *files, "--config", CONFIG, "--outcomes", tmp_path / "out", "--json"
        ).stdout
        return read_json_lines(tmp_path / "out"), json.loads(printed)

    shutil.copy(STORED, tmp_path / "stored")
    (resumed, summary), (whole, expected) = outcomes("stored", records[500:]), outcomes("new", records)
    assert any("revised" in each for each in resumed)
    assert resumed == whole[-len(resumed) :]
    later = dict.fromkeys(
        ["one_class_share", "one_class_error_rate"]
    )  # counted only since the sample was made
    assert summary | later == expected | later


def test_on_a_broker_the_last_outcomes_are_those_of_the_file(deploy, result, tmp_path):  # noqa: F811
    deployment = deploy()
    feeder("--payments", 6_000, "--brokers", deployment.address)
    settings = [f"kafka.bootstrap_servers={deployment.address}", "metrics.address=127.0.0.1:0"]
    worker = WorkerProcess([CONFIG, *(f"--set={each}" for each in settings)], tmp_path / "log")
    deployment.workers.append(worker)
    worker.wait_for("predictions_total", 12_000)
    wait_for(lambda: worker.metric("variant_outcomes_total", variant="shadow"))
    assert worker.metric("compared_size_total", variant="live") > worker.metric(
        "compared_size_total", variant="shadow"
    )
    worker.stop()
    deployment.topic = lambda role: f"payment-{role}"
    latest = {(each["id"], each["variant"]): each["label"] for each in deployment.read("outcomes")}
    assert latest == result.regions.set_index(["id", "variant"])["label"].dropna().to_dict()
