"""The public surface, which is kept for good. Add to it on purpose; never change or remove what is here.

The formats of records are held to docs/formats.md by test_manual.py.
"""

import inspect
from operator import attrgetter

import pytest
import typer
from msgspec import Struct
from prometheus_client import REGISTRY
from river import anomaly, time_series

import stream_cp
from stream_cp import bounds
from stream_cp.cli import app
from stream_cp.config.loading import keys, load
from stream_cp.formats.records import REASONS
from stream_cp.kafka.health import Health, RestoreProgress
from stream_cp.kafka.inbox import Inbox
from stream_cp.kafka.records import Partition
from stream_cp.monitoring.findings import FINDERS
from stream_cp.monitoring.metrics import Metrics
from stream_cp.monitoring.summary import Summary
from tests.engine.driver import Driver
from tests.estimators.models import Echo, LastLabel
from tests.pages import ROOT

DELIVERIES = {"events.prediction": "estimate", "events.label": "minutes"}

# Regions are left out: only calibrators and estimators make them.
CALLS = {
    "AnomalyCalibrator": (
        "(confidence_level=0.95, *, smoothed=False, seed=0, freeze_after=10000000, pac_risk=None, "
        "window_size=None, adapt=None, step=None, fallback=False, max_groups=1000)"
    ),
    "ConformalAnomalyFilter": (
        "(anomaly_detector, confidence_level=0.95, protect_anomaly_detector=True, *, smoothed=False, "
        "seed=0, freeze_after=10000000, pac_risk=None, window_size=None, adapt=None, step=None)"
    ),
    "ConformalClassifier": (
        "(classifier, confidence_level=0.95, *, schedule='doubling', transductive=None, max_pending=100000,"
        " classes=None, score='lac', by_label=False, never_empty=False, sharpen=False, smoothed=False, "
        "seed=0, freeze_after=10000000, pac_risk=None, window_size=None, adapt=None, step=None, "
        "fallback=False, max_groups=1000, false_alarm_every=1000000000)"
    ),
    "ConformalForecaster": (
        "(model, confidence_level=0.95, *, horizon, score='absolute', side='both', clip=None, integer=False, "
        "never_empty=False, sharpen=False, smoothed=False, seed=0, freeze_after=10000000, pac_risk=None, "
        "window_size=None, adapt=None, step=None)"
    ),
    "ConformalRegressor": (
        "(regressor, confidence_level=0.95, *, schedule='doubling', max_pending=100000, score='absolute', "
        "side='both', clip=None, integer=False, never_empty=False, sharpen=False, smoothed=False, seed=0, "
        "freeze_after=10000000, pac_risk=None, window_size=None, adapt=None, step=None, fallback=False, "
        "max_groups=1000, false_alarm_every=1000000000)"
    ),
    "Coverage": "()",
    "DecisionCalibrator": (
        "(confidence_level=0.95, audit_fraction=1.0, *, classes=None, by_label=False, recall=None, "
        "pac_risk=None, window_size=None, seed=0, max_groups=1000)"
    ),
    "EmptyRate": "()",
    "IntervalCalibrator": (
        "(confidence_level=0.95, *, score='absolute', side='both', clip=None, integer=False, "
        "never_empty=False, sharpen=False, smoothed=False, seed=0, freeze_after=10000000, pac_risk=None, "
        "window_size=None, adapt=None, step=None, fallback=False, max_groups=1000)"
    ),
    "Job": "(config, *, warm_start=None)",
    "MultiLabelCalibrator": (
        "(confidence_level=0.95, *, smoothed=False, seed=0, freeze_after=10000000, pac_risk=None, "
        "window_size=None, adapt=None, step=None, fallback=False, max_groups=1000, classes=None)"
    ),
    "RegionSize": "()",
    "SetCalibrator": (
        "(confidence_level=0.95, *, classes=None, score='lac', by_label=False, never_empty=False, "
        "sharpen=False, smoothed=False, seed=0, freeze_after=10000000, pac_risk=None, window_size=None, "
        "adapt=None, step=None, fallback=False, max_groups=1000)"
    ),
    "TransductiveClassifier": ("(confidence_level=0.95, *, score=None, smoothed=False, seed=0)"),
    "UncertainRate": "()",
    "compare": (
        "(data, config, settings=None, labels=None, delay=0, *, sort=False, encoding='utf-8', columns=())"
    ),
    "export_metrics": ("(model, *, name='default', registry=REGISTRY)"),
    "replay": ("(data, config, labels=None, delay=0, *, sort=False, encoding='utf-8', columns=())"),
    "verdict": "(model)",
    "with_regions": ("(dataset, model)"),
}

OF_A_METRIC = {
    "bigger_is_better",
    "get()",
    "requires_labels",
    "revert(y_true, y_pred, w=1.0)",
    "update(y_true, y_pred, w=1.0)",
    "warming_up",
    "works_with(model)",
}
MEMBERS = {
    "AnomalyCalibrator": {
        "calibrate(scores, *, groups=None)",
        "pool_size",
        "predict(score, *, group=None, confidence_level=None)",
        "thresholds()",
        "update(region)",
    },
    "ConformalAnomalyFilter": {
        "classify(score)",
        "learn_one(*args, **learn_kwargs)",
        "p_value(score)",
        "score_one(*args, **kwargs)",
        "clone(new_params=None, include_attributes=False)",
    },
    "ConformalForecaster": {
        "forecast(horizon, xs=None, with_interval=False, **kwargs)",
        "learn_one(y, x=None, **kwargs)",
        "clone(new_params=None, include_attributes=False)",
    },
    "MultiLabelCalibrator": {
        "calibrate(predictions, labels, *, groups=None)",
        "pool_size",
        "predict(prediction, *, group=None, confidence_level=None)",
        "thresholds()",
        "update(region, label)",
    },
    "ConformalClassifier": {
        "alarms",
        "clone(new_params=None, include_attributes=False)",
        "expired",
        "orphaned",
        "learn_one(x, y, *, event_id=None, group=None, **kwargs)",
        (
            "predict_one(x, with_set=False, *, event_id=None, group=None, confidence_level=None, "
            "with_p_values=False, **kwargs)"
        ),
        "predict_proba_one(x, *, event_id=None, group=None, **kwargs)",
    },
    "ConformalRegressor": {
        "alarms",
        "clone(new_params=None, include_attributes=False)",
        "expired",
        "orphaned",
        "learn_one(x, y, *, event_id=None, group=None, **kwargs)",
        (
            "predict_one(x, with_interval=False, *, event_id=None, group=None, confidence_level=None, "
            "**kwargs)"
        ),
    },
    "Coverage": OF_A_METRIC,
    "EmptyRate": OF_A_METRIC,
    "IntervalCalibrator": {
        "calibrate(predictions, labels, *, groups=None)",
        "p_value(region, label)",
        "pool_size",
        "predict(prediction, *, group=None, time=None, confidence_level=None)",
        "predict_distribution(prediction, *, group=None)",
        "thresholds()",
        "predict_many(predictions, groups=None, *, times=None)",
        "update(region, label)",
        "update_many(regions, labels)",
    },
    "PredictionInterval": {
        "adjusted",
        "confidence_level",
        "empty",
        "group",
        "lower",
        "pool_size",
        "prediction",
        "status",
        "tau",
        "to_dict()",
        "upper",
        "width",
    },
    "DecisionCalibrator": {
        *("calibrate(predictions, labels, *, groups=None)", "predict(prediction, *, group=None)"),
        *("update(region, label)", "thresholds()", "pool_size"),
    },
    "Job": {
        *("predict(event)", "label(label)", "predict_many(events)", "label_many(labels)"),
        *("summary()", "report(path)", "collect()", "close()"),
    },
    "PredictionIntervals": {"lower", "upper"},
    "PredictionSet": {
        "adjusted",
        "confidence",
        "confidence_level",
        "credibility",
        "empty",
        "group",
        "includes_unknown",
        "labels",
        "p_values",
        "pool_size",
        "prediction",
        "status",
        "tau",
        "to_dict()",
    },
    "PredictionSets": {"classes", "includes_unknown", "mask"},
    "RegionSize": OF_A_METRIC,
    "SetCalibrator": {
        "calibrate(predictions, labels, *, groups=None)",
        "p_value(region, label)",
        "pool_size",
        "predict(prediction, *, group=None, time=None, confidence_level=None, with_p_values=False)",
        "thresholds()",
        "predict_many(predictions, groups=None, *, times=None)",
        "update(region, label)",
        "update_many(regions, labels)",
    },
    "TransductiveClassifier": {
        "learn_one(x, y, *, event_id=None, with_set=False, confidence_level=None, with_p_values=True)",
        "predict_one(x, with_set=False, *, event_id=None, confidence_level=None, with_p_values=True)",
        "predict_proba_one(x, *, event_id=None)",
        "clone(new_params=None, include_attributes=False)",
    },
    "UncertainRate": OF_A_METRIC,
}

BOUNDS = {
    "binomial_band(labels, confidence_level, risk)",
    "binomial_tail(errors, labels, confidence_level, *, side='upper')",
    "central_limit_band(labels, confidence_level, risk)",
    "chernoff_tail(errors, labels, confidence_level, *, side='upper')",
    "compression_bound(kept, labels, risk)",
    "hoeffding_tail(errors, labels, confidence_level, *, side='upper')",
    "holdout_bound(errors, labels, risk, *, side='upper')",
    "iterated_logarithm_band(labels, confidence_level)",
    "occam_labels(hypotheses, confidence_level, risk)",
    "uniform_convergence_labels(hypotheses, tolerance, risk)",
}

OF_A_BACKTEST = {
    *("FILE", "--config", "--task", "--label", "--prediction", "--confidence-level", "--delay=0"),
    *("--encoding=utf-8", "--set", "--json", "--labels", "--group", "--time", "--sort", "--columns"),
}
COMMANDS = {
    "demo": {"--confidence-level", "--report", "--json"},
    "replay": OF_A_BACKTEST
    | {
        "--fail-on",
        "--out",
        "--outcomes",
        "--dead-letters",
        "--state",
        "--report",
        "--table",
        "--warm-start",
    },
    "compare": OF_A_BACKTEST | {"--try"},
    "run": {"CONFIG", "--warm-start", "--json-logs", "--set"},
    "check": {"CONFIG", "--records=20000", "--set"},
    "serve": {"CONFIG", "--address=127.0.0.1:8464", "--warm-start", "--json-logs", "--set"},
    "resend": {"CONFIG", "--set"},
    "state": {"SOURCE", "--id", "--set", "--json"},
    "plan": {
        "--confidence-level",
        "--tolerance=0.01",
        "--risk=0.05",
        "--rarest-share",
        "--audit-fraction=1.0",
        "--partitions=1",
        "--event-rate",
        "--label-delay=0s",
        "--mature",
        "--revise-within=0s",
        "--variants=1",
        "--json",
    },
}

# With their defaults. `task` has none.
CONFIG = {
    "calibration.confidence_level": 0.95,
    "calibration.score": None,
    "calibration.by_label": False,
    "calibration.side": "both",
    "calibration.clip": None,
    "calibration.integer": False,
    "calibration.never_empty": False,
    "calibration.smoothed": False,
    "calibration.seed": 0,
    "calibration.freeze_after": 10_000_000,
    "calibration.pac_risk": None,
    "calibration.recall": None,
    "calibration.window_size": None,
    "calibration.adapt": None,
    "calibration.step": None,
    "calibration.sharpen": False,
    "calibration.fallback": False,
    "calibration.max_groups": 1_000,
    "monitor.false_alarm_every": 1_000_000_000,
    "monitor.slices": (),
    "events.topic": None,
    "events.id": "id",
    "events.prediction": "prediction",
    "events.features": "features",
    "events.label": "label",
    "events.time": None,
    "events.time_format": None,
    "events.decoder": None,
    "events.protobuf_zero": {},
    "events.column_types": {},
    "events.classes": (),
    "events.group": (),
    "events.variant": None,
    "events.max_variants": 10,
    "events.threshold": None,
    "labels.topic": None,
    "labels.id": "id",
    "labels.label": "label",
    "labels.time": None,
    "labels.time_format": None,
    "labels.decoder": None,
    "labels.protobuf_zero": {},
    "labels.column_types": {},
    "labels.wait": "7d",
    "labels.max_pending": 1_000_000,
    "labels.max_bytes": None,
    "labels.max_settled": None,
    "labels.audit_fraction": 1.0,
    "labels.mature_after": None,
    "labels.default": None,
    "labels.revise_within": None,
    "model.factory": None,
    "model.schedule": "doubling",
    "model.secret": None,
    "output.topic": None,
    "output.outcomes": None,
    "output.dead_letters": None,
    "output.thresholds": None,
    "output.p_values": False,
    "output.quantiles": (),
    "output.keep": (),
    "kafka.bootstrap_servers": None,
    "kafka.group_id": None,
    "kafka.confirm": (),
    "kafka.client": "kafka-python",
    "kafka.schema_registry": None,
    "kafka.repartition": False,
    "kafka.skip_lost_records": False,
    "kafka.security_protocol": "PLAINTEXT",
    "kafka.sasl_mechanism": "PLAIN",
    "kafka.username": None,
    "kafka.schema_registry_ca_file": None,
    "kafka.schema_registry_cert_file": None,
    "kafka.schema_registry_key_file": None,
    "kafka.password": None,
    "kafka.oauth_token_url": None,
    "kafka.oauth_scope": None,
    "kafka.oauth_function": None,
    "kafka.oauth_extensions": {},
    "kafka.ca_file": None,
    "kafka.cert_file": None,
    "kafka.key_file": None,
    "kafka.key_password": None,
    "kafka.options": {},
    "metrics.address": "127.0.0.1:9464",
    "state.directory": None,
    "resets": (),
}

# The type, then the labels. A counter's name ends in _total when it is scraped.
METRICS = {
    "sets": "counter classes",
    "one_class_outcomes": "counter outcome",
    "build": "info version python",
    "predictions": "counter status",
    "outcomes": "counter status outcome",
    "labels": "counter result",
    "late_labels": "counter cause",
    "expired": "counter",
    "defaults": "counter",
    "duplicate_events": "counter",
    "unaudited_events": "counter",
    "left_out_events": "counter",
    "forgotten_ids": "counter",
    "overdue_labels": "counter",
    "unpredicted_labels": "counter",
    "tombstones": "counter",
    "unbounded": "counter",
    "unlisted_sets": "counter",
    "alarms": "counter kind",
    "rejected": "counter reason",
    "class_outcomes": "counter class outcome",
    "group_outcomes": "counter group outcome",
    "expected_misses": "counter",
    "finding": "gauge code partition",
    "verdict": "gauge grade",
    "error_rate_bound": "gauge side",
    "error_rate": "gauge",
    "target_error_rate": "gauge",
    "class_target_error_rate": "gauge class",
    "pool_size": "gauge partition",
    "adapting": "gauge partition group class",
    "pending": "gauge partition",
    "waiting_labels": "gauge partition",
    "evidence": "gauge partition kind",
    "region_size": "histogram",
    "label_delay_seconds": "histogram",
    "ready": "gauge",
    "broker_connected": "gauge",
    "interruptions": "counter",
    "restored_records": "counter",
    "commit_seconds": "histogram",
    "lag": "gauge topic partition",
    "stalled_seconds": "gauge topic partition",
}

# Those that a job has only with `events.variant`, with `labels.revise_within`, or with both.
OPTIONAL_METRICS = {
    "variants",
    *("variant_outcomes", "compared_outcomes", "compared_bounded", "compared_size"),
    *("revised_outcomes", "revised_class_outcomes", "revised_group_outcomes", "revised_unpredicted_labels"),
    *("revised_expected_misses", "revised_variant_outcomes", "revised_compared_outcomes"),
}

# Those of a restore, and those that a worker has only with `state.directory`.
STATE_METRICS = {"restore_remaining", "disk_bytes", "disk_free_bytes", "disk_rebuilds"}

FINDINGS = {
    *("misses", "recent_misses", "group_misses", "one_class", "unlabelled", "late_misses"),
    *("prediction_shift", "drift", "uninformative", "unknown_labels", "out_of_order", "lost_records"),
    *("idle", "group_limit", "uneven", "left_out"),
}

SUMMARY = {
    *("joined_labels", "defaults", "revised", "variants", "comparisons"),
    *("one_class_share", "one_class_error_rate", "acted", "deferred", "reviews", "recall", "curve"),
    "task",
    "confidence_level",
    "target_error_rate",
    "error_rate",
    "events",
    "warming_up",
    "fallback",
    "covered",
    "missed",
    "joined",
    "pending",
    "expired",
    "rejected",
    "duplicate_events",
    "duplicate_labels",
    "orphaned_labels",
    "skewed_labels",
    "clock_skew",
    "waiting_labels",
    "immature_labels",
    "overdue_labels",
    "unpredicted_labels",
    "unaudited_events",
    "unaudited_labels",
    "left_out_events",
    "left_out_labels",
    "pool_size",
    "adapting",
    "mean_size",
    "interval_score",
    "unbounded",
    "unlisted_sets",
    "alarms",
    "classes",
    "groups",
}

DEAD_LETTER_REASONS = {
    "bad_json",
    "bad_row",
    "too_large",
    "missing_field",
    "bad_id",
    "bad_time",
    "bad_prediction",
    "bad_label",
    "bad_group",
    "bad_variant",
    "bad_threshold",
    "bad_features",
    "model_error",
    "undecodable",
}


def call(function):
    """Its arguments as they are written in a `def`, without types."""
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in signature.parameters.items()
        if name != "self" and name[0] != "_"
    ]
    text = str(inspect.Signature(parameters))
    return text.replace(repr(REGISTRY), "REGISTRY")


def members(instance):
    """What stream-cp itself puts on an object, other than the arguments that it keeps."""
    kind = type(instance)
    ours = {name for base in kind.__mro__ if base.__module__.startswith("stream_cp") for name in vars(base)}
    names = ours | getattr(instance, "__dict__", {}).keys()
    if not isinstance(instance, Struct):
        names -= inspect.signature(kind).parameters.keys()
    found = {name: getattr(instance, name) for name in names if name[0] != "_"}
    return {name + call(member) if callable(member) else name for name, member in found.items()}


def make(name):
    special = {
        "ConformalAnomalyFilter": lambda: stream_cp.ConformalAnomalyFilter(anomaly.GaussianScorer()),
        "ConformalForecaster": lambda: stream_cp.ConformalForecaster(time_series.HoltWinters(1), horizon=1),
        "ConformalClassifier": lambda: stream_cp.ConformalClassifier(Echo()),
        "ConformalRegressor": lambda: stream_cp.ConformalRegressor(LastLabel()),
        "Job": lambda: stream_cp.Job({"task": "regression"}),
        "PredictionInterval": lambda: stream_cp.IntervalCalibrator().predict(0),
        "PredictionSet": lambda: stream_cp.SetCalibrator().predict(0),
        "PredictionIntervals": lambda: stream_cp.IntervalCalibrator().predict_many([0]),
        "PredictionSets": lambda: stream_cp.SetCalibrator().predict_many([0]),
    }
    return special.get(name, getattr(stream_cp, name))()


def test_the_names_of_the_package():
    assert set(stream_cp.__all__) == {*CALLS, *MEMBERS}


@pytest.mark.parametrize("name", CALLS)
def test_the_arguments(name):
    assert call(getattr(stream_cp, name)) == CALLS[name]


@pytest.mark.parametrize("name", MEMBERS)
def test_the_members(name):
    assert members(make(name)) == MEMBERS[name]


@pytest.mark.parametrize("name", sorted(CALLS.keys() & MEMBERS.keys() - {"Job"}))
def test_arguments_are_kept_as_attributes(name):
    instance = make(name)
    assert set(inspect.signature(type(instance)).parameters) <= set(dir(instance))


def test_the_members_of_a_backtest():
    result = stream_cp.replay(ROOT / "examples" / "deliveries.csv", {"task": "regression", **DELIVERIES})
    assert {name for name in dir(result) if name[0] != "_"} == {"regions", "summary", "report", "plot"}


def test_the_members_of_the_results_that_have_no_public_class():
    assert members(stream_cp.AnomalyCalibrator().predict(0)) == {
        *("p_value", "anomalous", "confidence_level", "pool_size", "status", "prediction", "tau", "group"),
        "to_dict()",
    }
    assert members(stream_cp.DecisionCalibrator().predict(0)) == {
        *("decision", "review", "confidence_level", "pool_size", "status", "prediction", "group", "to_dict()")
    }
    distribution = stream_cp.IntervalCalibrator(score="signed").predict_distribution(0)
    assert members(distribution) == MEMBERS["PredictionInterval"] | {"cdf(y)", "quantile(q)"}
    assert members(stream_cp.MultiLabelCalibrator().predict({"cat": 1})) == MEMBERS["PredictionSet"]
    [threshold] = stream_cp.SetCalibrator().thresholds()
    assert {*threshold} == {"group", "label", "threshold", "confidence_level", "status", "pool_size"}


def test_the_bounds():
    assert {name + call(getattr(bounds, name)) for name in bounds.__all__} == BOUNDS


def test_the_commands():
    def spelt(parameter):
        word = parameter.opts[0] if parameter.param_type_name == "option" else parameter.name.upper()
        return (
            word if parameter.default is None or parameter.default is False else f"{word}={parameter.default}"
        )

    commands = typer.main.get_command(app).commands
    assert {name: {*map(spelt, command.params)} for name, command in commands.items()} == COMMANDS


def test_the_config_keys():
    config = load(None, ["task=regression"])
    assert {key: attrgetter(key)(config) for key in keys() if key != "task"} == CONFIG


def test_the_metrics():
    # A scrape shows a family's labels only once it has a series, so this stream gives each one.
    settings = ["calibration.confidence_level=0.5", "calibration.by_label=true", "events.group=shop"]
    driver = Driver("classification", *settings)
    for id in range(3):
        driver.event(id, {"cat": 1}, label="cat", shop="north")
    metrics = Metrics(driver.config)
    progress, ends = Health(metrics).progress, {Partition("scores", 0): 0}
    progress.move_to([Inbox(ends)])
    progress.take_ends(ends)
    metrics.count(driver.tally, driver.observations)
    metrics.show({0: driver.operator.stats()})
    metrics.show_findings({0: ()})
    metrics.show_verdict(driver.verdict)
    served = {
        family.name: " ".join([family.type, *(name for name in family.samples[0].labels if name != "le")])
        for family in metrics.registry.collect()
    }
    assert served == {f"stream_cp_{name}": kind for name, kind in METRICS.items()}


def test_the_metrics_of_variants_and_corrections():
    def names(*settings):
        registry = Metrics(load(None, ["task=regression", *settings])).registry
        return {family.name.removeprefix("stream_cp_") for family in registry.collect()}

    assert names("events.variant=model", "labels.revise_within=1h") - names() == OPTIONAL_METRICS


def test_the_metrics_of_state(tmp_path):
    pytest.importorskip("rocksdict")
    from stream_cp.kafka.state.disk_cache import DiskCache

    config = load(None, ["task=regression"])
    metrics = Metrics(config)
    RestoreProgress(metrics)
    DiskCache(config, tmp_path, metrics).close()
    names = {family.name.removeprefix("stream_cp_") for family in metrics.registry.collect()}
    assert names - METRICS.keys() == STATE_METRICS


def test_the_codes_of_findings():
    assert set(FINDERS) == FINDINGS


def test_the_fields_of_the_json_summary():
    assert set(Summary.__struct_fields__) == SUMMARY


def test_the_reasons_of_dead_letters():
    assert set(REASONS) == DEAD_LETTER_REASONS
