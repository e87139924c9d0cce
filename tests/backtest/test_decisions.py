"""The task decision, with the join's rules, and in the summary, the report, the metrics and `compare`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from prometheus_client import CollectorRegistry

import stream_cp
from tests.command import read_json_lines, write_json_lines
from tests.command import stream_cp as command
from tests.conformal.test_decisions import honest, rare
from tests.job.streams import as_options

SAMPLE = Path(__file__).parents[1] / "files" / "stored" / "format-1-decisions.saved"
CONFIG = {"task": "decision", "calibration.confidence_level": 0.9, "labels.audit_fraction": 0.25}
STORED = CONFIG | {"calibration.recall": {"1": 0.9}, "labels.revise_within": 100}


def frame(events=8_000, seed=0):
    chances, labels = honest(seed, events)
    return pd.DataFrame({"id": range(events), "prediction": chances, "label": labels.astype(bool)})


def codes(summary):
    return [each["code"] for each in summary["findings"]]


def test_a_label_that_was_not_asked_for_is_shown_and_never_learned():
    data = frame()
    result = stream_cp.replay(data, CONFIG, delay=50)
    regions, summary, acted = result.regions, result.summary, result.regions["decision"].notna()
    assert [*regions["label"]] == [*data["label"].astype(int).astype(str)]
    assert regions["review"][~acted].all()
    assert regions["covered"][~acted].isna().all()
    assert [*regions["covered"][acted]] == [*(regions["decision"] == regions["label"])[acted]]
    assert (summary["acted"], summary["deferred"], summary["reviews"]) == (
        acted.sum(),
        (~acted).sum(),
        regions["review"].sum(),
    )
    assert summary["error_rate"] == pytest.approx(1 - regions["covered"][acted & regions["review"]].mean())
    spoilt = data.assign(label=data["label"] ^ ~regions["review"])
    assert stream_cp.replay(spoilt, CONFIG, delay=50).regions["decision"].equals(regions["decision"])


def test_the_label_of_a_deferred_event_may_come_first():
    job = stream_cp.Job(CONFIG)
    for id in range(8):
        job.label({"id": id, "label": 1})
        assert job.predict({"id": id, "prediction": 0.7})["review"]
    assert job.summary()["joined"] == 8


def test_each_group_and_each_variant_decides_as_it_would_alone():
    good = frame().assign(by="good")
    poor = good.assign(by="poor", prediction=good["prediction"].where(good.index % 8 > 0, 0.9))
    for key, other in (("events.group", poor.assign(id=poor["id"] + 10**6)), ("events.variant", poor)):
        both = pd.concat([good, other]).sort_index(kind="stable")
        result = stream_cp.replay(both, CONFIG | {key: "by"})
        for own in (good, other):
            rows = result.regions[both["by"].to_numpy() == own["by"][0]]
            assert rows["decision"].equals(stream_cp.replay(own, CONFIG).regions["decision"])
    (pair,) = result.summary["comparisons"]
    shares = result.regions["decision"].notna().groupby(result.regions["variant"]).mean()
    assert pair["mean_size"] == pytest.approx([*shares], abs=0.04)


@pytest.mark.parametrize("settings", [{}, {"calibration.pac_risk": 0.1}])
def test_corrections_count_as_if_the_labels_had_been_right(settings):
    data, config = frame(), CONFIG | settings | {"calibration.recall": {"1": 0.9}, "labels.revise_within": 10}
    jobs = stream_cp.Job(config), stream_cp.Job(config)
    for row in data.to_dict("records"):
        regions = [job.predict({"id": row["id"], "prediction": row["prediction"]}) for job in jobs]
        jobs[0].label(row | {"label": row["label"] ^ (row["id"] % 10 == 0)})
        for job in jobs:
            job.label(row)
    corrected, right = (job.summary() for job in jobs)
    assert corrected["revised"] > 200
    assert regions[0]["status"] == "calibrated"
    assert corrected["acted"] == pytest.approx(right["acted"], rel=0.05)
    assert corrected["recall"]["1"] == pytest.approx(right["recall"]["1"], abs=0.02)


def test_a_threshold_that_a_service_applied_is_what_is_judged():
    job = stream_cp.Job({"task": "decision", "events.threshold": "applied"})
    decisions = [
        job.predict({"id": id, "prediction": 0.8, "applied": each})["decision"]
        for id, each in enumerate([0.3, 0.1, "Infinity"])
    ]
    assert decisions == ["1", None, None]
    assert [job.label({"id": id, "label": 0})["covered"] for id in range(3)] == [False, True, True]
    assert job.summary()["error_rate"] == 1


def test_the_curve_is_that_of_all_labels_though_only_reviews_are_counted():
    data = frame(100_000)
    wrong = ((data["prediction"] > 0.5) != data["label"])[np.argsort(-abs(data["prediction"] - 0.5))]
    curve = stream_cp.replay(data, CONFIG).summary["curve"]
    assert [each["acted"] for each in curve] == pytest.approx(np.arange(1, 11) / 10)
    for each in curve:
        assert each["error_rate"] == pytest.approx(wrong[: int(each["acted"] * len(wrong))].mean(), abs=0.006)


def test_the_curve_does_not_depend_on_how_many_reviews_are_done():
    data = frame(100_000)
    undone = (abs(data["prediction"] - 0.5) < 0.3) & (data.index % 5 > 0)
    summary = stream_cp.replay(data.assign(label=data["label"].mask(undone)), CONFIG).summary
    wrong = (data["prediction"] > 0.5) != data["label"]
    assert summary["curve"][-1]["error_rate"] == pytest.approx(wrong.mean(), abs=0.01)


def test_the_table_has_the_latest_label_of_an_event_that_was_not_audited():
    data = frame(3_000).assign(at=lambda rows: 1.7e9 + rows.index)
    labels = pd.concat([data.assign(label=False), data[data["label"]].assign(at=data["at"] + 50)])
    config = CONFIG | {"events.time": "at", "labels.time": "at", "labels.revise_within": "1h"}
    labels = labels[["id", "at", "label"]].dropna().sort_values("at")
    regions = stream_cp.replay(data.drop(columns="label"), config, labels).regions
    assert [*regions["label"]] == [*data["label"].astype(int).astype(str)]


def test_reports_that_were_not_asked_for_raise_no_error_rate():
    data = frame().assign(label=lambda rows: rows["label"].where(rows["label"]))
    config = CONFIG | {"labels.default": 0, "labels.mature_after": 50}
    result = stream_cp.replay(data, config)
    coverage = pytest.approx(1 - result.summary["error_rate"])
    assert result.regions["covered"].mean() == coverage
    assert stream_cp.compare(data, config, {"calibration.seed": [0]})["coverage"][0] == coverage


def test_variants_whose_rows_each_have_the_label_repeat_none():
    both = pd.concat([frame().assign(by=name) for name in "ab"]).sort_index(kind="stable")
    assert codes(stream_cp.replay(both, CONFIG | {"events.variant": "by"}).summary) == []


@pytest.mark.parametrize("settings", [{}, {"calibration.pac_risk": 0.1}])
def test_a_stored_threshold_does_not_outlast_its_level(tmp_path, settings):
    config = {"task": "decision", "state.directory": str(tmp_path)} | settings
    with stream_cp.Job(config | {"calibration.confidence_level": 0.8}) as job:
        job.predict_many(frame())
        assert job.predict({"id": "a", "prediction": 0.7})["decision"] == "1"
    with stream_cp.Job(config | {"calibration.confidence_level": 0.98}) as job:
        assert job.predict({"id": "b", "prediction": 0.7})["decision"] is None


def test_a_class_of_recall_that_lacks_labels_is_named_and_the_remedy_works():
    data = frame(30_000).assign(by=lambda rows: rows.index % 2)
    data.loc[data["by"] == 0, ["prediction", "label"]] = 0.001, False
    config = CONFIG | {"events.group": "by", "calibration.recall": {"1": 0.9}}
    (finding,) = stream_cp.replay(data, config).summary["findings"]
    assert "The class '1' of calibration.recall" in finding["message"]
    assert "use larger groups, or none" in finding["message"]
    assert codes(stream_cp.replay(data, config | {"events.group": None}).summary) == []
    maps = data.assign(prediction=[{"0": 1 - each, "1": each} for each in data["prediction"]])
    (finding,) = stream_cp.replay(maps, CONFIG | {"calibration.recall": {"one": 0.9}}).summary["findings"]
    assert "'one' of calibration.recall has had 0 labels" in finding["message"]


def test_the_recall_that_is_advised_is_above_the_one_that_was_seen():
    config = {"task": "decision", "calibration.confidence_level": 0.997}
    chances = 1 / (1 + np.exp(-(rng := np.random.default_rng(0)).normal(-5, 3, 40_000)))
    data = pd.DataFrame({"prediction": chances, "label": rng.random(40_000) < chances})
    (finding,) = stream_cp.replay(data, config).summary["findings"]
    assert '{ "1" = 0.99 }' in finding["message"]


def test_a_model_of_no_use_defers_and_the_verdict_says_so():
    summary = stream_cp.replay(frame().assign(label=frame(seed=1)["label"]), CONFIG).summary
    assert (summary["verdict"], codes(summary)) == ("doubtful", ["uninformative"])
    assert summary["acted"] < 200


def test_a_class_that_is_overlooked_is_found_and_the_remedy_works():
    data = rare(0, 80_000)
    summary = stream_cp.replay(data, CONFIG).summary
    assert 'calibration.recall = { "1" = 0.95 }' in summary["findings"][0]["message"]
    summary = stream_cp.replay(data, CONFIG | {"calibration.recall": {"1": 0.95}}).summary
    assert (codes(summary), summary["recall"]["1"] > 0.92) == ([], True)


def test_reviews_that_are_never_done_are_found():
    data = frame(20_000)
    data["label"] = data["label"].where((abs(data["prediction"] - 0.5) < 0.45) | (data.index < 2_000))
    assert "unlabelled" in codes(stream_cp.replay(data, CONFIG, delay=20).summary)


def test_a_certified_threshold_on_data_that_has_changed_is_found_broken():
    data = frame(40_000)
    data["label"] ^= (data.index > 30_000) & (data.index % 4 == 0)
    assert stream_cp.replay(data, CONFIG | {"calibration.pac_risk": 0.1}).summary["verdict"] == "broken"


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"calibration.pac_risk": 0.1}, {"calibration.recall": {"0": 0.97}}])
def test_healthy_streams_raise_no_finding_and_no_alarm(settings):
    for seed in range(10):
        summary = stream_cp.replay(frame(20_000, seed), CONFIG | settings, delay=100).summary
        assert (codes(summary), sum(summary["alarms"].values())) == ([], 0)


def test_compare_names_the_choice_that_acts_on_the_most():
    data = frame(20_000).assign(poor=lambda rows: rows["prediction"].where(rows.index % 8 > 0, 0.9))
    table = stream_cp.compare(data, CONFIG, {"events.prediction": ["poor", "prediction"]})
    regions = stream_cp.replay(data, CONFIG).regions
    assert [*table["best"]] == [False, True]
    assert (table["mean_size"][1], table["coverage"][1]) == pytest.approx(
        (regions["decision"].notna().mean(), regions["covered"][regions["review"]].mean())
    )
    assert stream_cp.compare(data, CONFIG)["best"].sum() == 1


def test_the_metrics_and_the_report_show_the_summarys_figures(tmp_path):
    job, registry = stream_cp.Job(STORED), CollectorRegistry()
    stream_cp.export_metrics(job, registry=registry)
    job.predict_many(frame())
    summary = job.summary()

    def value(name, **labels):
        return registry.get_sample_value(f"stream_cp_{name}", {"model": "default", **labels})

    assert [value("decisions_total", action=each) for each in ("acted", "deferred")] == [
        summary["acted"],
        summary["deferred"],
    ]
    assert value("reviews_total") == summary["reviews"]
    assert value("outcomes_total", status="calibrated", outcome="missed") == summary["missed"]
    kept, lost = (
        value("recall_outcomes_total", outcome=each, **{"class": "1"}) for each in ("covered", "missed")
    )
    assert kept / (kept + lost) == summary["recall"]["1"]
    assert value("curve_error_rate", partition="0", acted="0.5") == summary["curve"][4]["error_rate"]
    job.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert 'alt="Share acted on against the error among it"' in page
    assert f"{summary['acted'] / 8_000:.1%}" in page


def test_for_sets_the_summary_has_the_share_and_the_error_of_those_with_one_class():
    result = stream_cp.replay(frame(), {"task": "classification", "calibration.confidence_level": 0.97})
    warm = result.regions.query("status == 'calibrated'")
    single = warm[warm["set"].map(len) == 1]
    assert result.summary["one_class_share"] == len(single) / len(warm) < 0.9
    assert result.summary["one_class_error_rate"] == pytest.approx(1 - single["covered"].mean())


def test_the_stored_sample_goes_on_as_if_the_stream_had_not_stopped(tmp_path):
    """It is the state after the first 1,000 of these records."""
    records = json.loads(frame(2_000).to_json(orient="records"))

    def regions(state, part):
        files = write_json_lines(tmp_path / "in.jsonl", part), f"--state={state}", f"--out={tmp_path / 'out'}"
        command("replay", *files, *as_options(STORED), "--delay=20")
        return read_json_lines(tmp_path / "out")

    resumed = regions(shutil.copy(SAMPLE, tmp_path), records[1_000:])
    assert resumed == regions(tmp_path / "new", records)[1_000:]
    assert len({each["decision"] for each in resumed}) == 3
    assert json.loads(command("state", SAMPLE, "--json").stdout)["pools"][0]["threshold"] > 0


@pytest.mark.parametrize(
    "setting", [{"calibration.adapt": "auto"}, {"output.p_values": True}, {"model.factory": "default"}]
)
def test_a_setting_that_decisions_cannot_use_is_refused(setting):
    with pytest.raises(ValueError, match="decision"):
        stream_cp.Job(CONFIG | setting)


def test_a_trained_model_may_be_hosted():
    config = CONFIG | {"model.factory": "tests.engine.models:trained", "model.schedule": "frozen"}
    assert stream_cp.Job(config).predict({"id": 1, "features": {"a": 1, "b": 0}})["review"]
