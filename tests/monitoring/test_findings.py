"""The verdict on simulated and real streams.

`make bench-verdicts` runs the simulations on many more seeds.
"""

import csv
import gzip

import numpy as np
import pytest

from stream_cp.backtest.replay import Replay
from stream_cp.config.loading import load
from stream_cp.engine import persistence
from stream_cp.engine.audit import auditor
from stream_cp.errors import UsageError
from stream_cp.monitoring.verdict import verdict
from tests.monitoring.scenarios import (
    PLAIN,
    SCENARIOS,
    TASKS,
    Healthy,
    Setting,
    fault_in,
    feed,
    judge,
    records,
    replay,
)


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", SCENARIOS)
def test_each_scenario_gets_its_verdict_and_its_finding(name, task):
    assert fault_in(name, task, seed=0) is None


@pytest.mark.slow
@pytest.mark.long
def test_calm_streams_raise_no_doubt():
    # At the rate of one in a hundred that is allowed, five of a hundred has a chance of 0.3%.
    assert sum(bool(Healthy(seed).outcome()[0]) for seed in range(100)) <= 4


@pytest.mark.parametrize("task", TASKS)
def test_events_outside_the_audit_sample_raise_nothing(task):
    setting, audited = Setting(task, 0, 6_000), auditor(0.2, 0)
    labelled = np.array([audited(str(id)) for id in range(6_000)]) | setting.hard
    stream = setting.stream(delays=np.where(labelled, 15, np.inf))
    assert judge(replay(task, stream, "labels.audit_fraction=0.2"))[0] == "holds"
    assert "unlabelled" in judge(replay(task, stream))[1]


def test_the_highest_possible_rate_counts_every_overdue_prediction_as_a_miss():
    stream = records([0.0] * 1_000, [1.0] * 1_000, np.where(np.arange(1_000) % 4 == 3, np.inf, 0))
    # 960 events are in cohorts that have ended. Of their 720 labels, 9 warmed the pool, and none missed.
    message = judge(replay("regression", stream))[1]["unlabelled"]
    assert "240 of 960 predictions are" in message
    assert f"as high as {240 / (240 + 711):.1%}" in message


def test_labels_that_are_missing_for_large_predictions_are_named_by_size():
    s = Setting("regression", 0, 5_000)
    stream = s.stream(delays=np.where(s.model.strength > 66, np.inf, 15))
    assert "for events with a prediction of" in judge(replay("regression", stream))[1]["unlabelled"]


SPELLS = {
    "recent_misses": (lambda s, bad: s.stream(np.where(bad, 3, 1)), [PLAIN]),
    "unlabelled": (lambda s, bad: s.stream(delays=np.where(bad, np.inf, 15)), []),
    "prediction_shift": (lambda s, bad: s.stream(garbled=bad, delays=900), []),
    "group_limit": (
        lambda s, bad: s.stream(shop=np.where(bad, "late", "first")),
        ["events.group=shop", "calibration.max_groups=1"],
    ),
}


@pytest.mark.parametrize("code", SPELLS)
def test_on_a_live_stream_a_finding_stands_during_its_cause_and_then_clears(code):
    (make, settings), s = SPELLS[code], Setting("regression", 0, 7_000)
    stream = make(s, (s.progress > 0.4) & (s.progress < 0.5))
    during = next(at for at, record in enumerate(stream) if record["id"] == 3_490)
    run = replay("regression", stream[:during], *settings)
    assert code in judge(run, live=True)[1]
    feed(run, stream[during:])
    assert code not in judge(run, live=True)[1]
    assert (code in judge(run)[1]) == (code in ("unlabelled", "group_limit"))  # a file is judged whole


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        (["adapt=off"], 'Try calibration.adapt = "auto".'),
        (["freeze_after=500"], "in place of freeze_after."),
        (["freeze_after=500", "pac_risk=0.1"], "in place of pac_risk and freeze_after."),
    ],
)
def test_the_remedy_for_drift_can_be_applied_over_stored_state_and_works(settings, remedy):
    s = Setting("regression", 0, 9_000)
    stream = s.stream(1 + 6 * s.progress)
    before = replay("regression", stream[:6_000], *(f"calibration.{each}" for each in settings))
    assert judge(before)[1]["recent_misses"].endswith(remedy)
    after = replay("regression", [], "calibration.adapt=auto")
    persistence.Loader(after.operator).feed(b"".join(persistence.snapshot(before.operator, None)))
    feed(after, stream[6_000:])
    assert not judge(after, live=True)[1].keys() & {"recent_misses", "drift"}


def test_regions_left_over_from_aci_are_not_blamed_on_the_model():
    s = Setting("regression", 0, 9_000)
    stream = s.stream(np.exp(3 * (4 * s.progress % 1)), delays=200)
    before = replay("regression", stream[:12_000], "calibration.adapt=aci", "calibration.step=0.05")
    assert judge(before, live=True)[1]["uninformative"].endswith("with no step.")
    after = replay("regression", [], "calibration.adapt=auto")
    persistence.Loader(after.operator).feed(b"".join(persistence.snapshot(before.operator, None)))
    feed(after, stream[12_000:13_000])
    assert judge(after, live=True)[1]["uninformative"].endswith("wait for this to clear.")


def test_mature_after_cures_late_misses():
    s = Setting("regression", 0, 8_000)
    stream = s.stream(delays=np.where(s.hard, 2_000, 15))
    assert "mature_after" in judge(replay("regression", stream))[1]["late_misses"]
    assert judge(replay("regression", stream, "labels.mature_after=6h")) == ("holds", {})


def good_model(count=2_000):
    """The chance of class 1 and the label, from a model whose sets at 0.9 hold about one class."""
    rng = np.random.default_rng(0)
    chance = rng.beta(0.15, 0.15, count)
    return rng, chance, (rng.random(count) < chance).astype(int)


def findings_for(predictions, labels, *settings):
    grade, findings = judge(replay("classification", records(predictions, labels, 0), *settings))
    assert grade in ("doubtful", "broken")
    return findings


def test_decisions_in_place_of_probabilities():
    rng, _, labels = good_model()
    decisions = np.where(rng.random(len(labels)) < 0.2, 1 - labels, labels)
    assert "look like decisions" in findings_for(decisions.tolist(), labels.tolist())["uninformative"]


def test_the_probability_of_the_other_class():
    _, chance, labels = good_model()
    assert "look swapped" in findings_for((1 - chance).tolist(), labels.tolist())["uninformative"]


@pytest.mark.parametrize("settings", [[], ["calibration.by_label=true"]])
@pytest.mark.parametrize(
    ("misspell", "words"),
    [(str.title, ["'Cat'", "'Dog'", "spell the two alike"]), (lambda _: "None", ["'None'", "null"])],
)
def test_labels_that_no_prediction_names(misspell, words, settings):
    _, chance, labels = good_model()
    names = [
        misspell(name) if at % 4 == 0 else name
        for at, name in enumerate(np.array(["cat", "dog"])[labels].tolist())
    ]
    findings = findings_for([{"cat": 1 - p, "dog": p} for p in chance.tolist()], names, *settings)
    assert all(word in findings["unknown_labels"] for word in words)


def test_classes_that_are_only_left_out_of_some_predictions_are_not_unknown():
    predictions, labels, _ = Setting("classification", 0, 3_000).model.records()
    top_two = [dict(sorted(each.items(), key=lambda item: -item[1])[:2]) for each in predictions]
    run = replay("classification", records(top_two, labels), "calibration.confidence_level=0.8")
    assert run.operator.stats().tally["unpredicted_labels",] > 150
    assert judge(run)[0] == "holds"


def test_a_model_that_gives_up():
    _, chance, labels = good_model()
    predictions = [{"0": 1 - p, "1": p} if at % 3 else {} for at, p in enumerate(chance.tolist())]
    assert "bad_prediction" in findings_for(predictions, labels.tolist())["lost_records"]


def test_more_groups_than_pools():
    s = Setting("regression", 0, 6_000)
    run = replay("regression", s.stream(shop=np.arange(6_000) % 1_500), "events.group=shop")
    assert "Raise calibration.max_groups" in judge(run)[1]["group_limit"]


def inline(predictions, labels, times):
    return [{"prediction": p, "label": y, "t": t} for p, y, t in zip(predictions, labels, times, strict=True)]


def test_a_file_that_is_not_in_time_order():
    rng = np.random.default_rng(0)
    rows = inline(*Setting("regression", 0, 3_000).model.records()[:2], range(10**9, 10**9 + 3_000))
    jittered = sorted(rows, key=lambda row: row["t"] + rng.uniform(0, 20))
    by_series = sorted(rows, key=lambda row: row["t"] % 3)
    for order, is_found in [
        (rows, False),
        (jittered, False),
        (by_series, True),
        (rng.permutation(rows), True),
    ]:
        assert [*judge(replay("regression", order))[1]] == ["out_of_order"] * is_found


def wandering(shape, seed, count=8_000):
    rng = np.random.default_rng(seed)
    steps = np.arange(count)
    level = {
        "cycle": 30 * np.sin(2 * np.pi * (steps / rng.uniform(300, 2_500) + rng.random())),
        "trend": steps / 20,
        "walk": rng.normal(size=count).cumsum(),
    }[shape]
    predictions = 500 + level + rng.normal(0, 3, count)
    return predictions, predictions + rng.normal(size=count)


@pytest.mark.parametrize("shape", ["cycle", "trend", "walk"])
def test_predictions_that_wander_are_usual_until_their_units_change(shape):
    predictions, labels = wandering(shape, 0)
    assert judge(replay("regression", records(predictions.tolist(), labels.tolist(), 600))) == ("holds", {})
    predictions[-300:] *= 10
    assert [*judge(replay("regression", records(predictions.tolist(), labels.tolist(), 600)))[1]] == [
        "prediction_shift"
    ]


def test_a_one_sided_interval_is_not_called_unbounded():
    stream = Setting("regression", 0, 2_000).stream()
    assert judge(replay("regression", stream, "calibration.side=upper")) == ("holds", {})


def test_ties_that_repeat_by_chance_are_not_taken_for_bursts():
    """Left out, the repeats of the common outcome would make the rare misses look frequent."""
    labels = (np.random.default_rng(0).random(5_000) < 0.09).astype(int).tolist()
    run = replay("regression", records([0] * 5_000, labels))
    assert (judge(run), run.operator.stats().tally.sum("alarms")) == (("holds", {}), 0)


def test_misses_with_one_score_are_not_repeats_unless_their_records_are():
    predictions, labels, _ = Setting("regression", 0, 4_000).model.records()
    different = predictions[:3_000] + [float(at) for at in range(1_000)]
    off_by_50 = labels[:3_000] + [each + 50 for each in different[3_000:]]
    assert judge(replay("regression", records(different, off_by_50, 0), PLAIN))[0] == "broken"
    identical = records(predictions[:3_000] + [0.0] * 1_000, labels[:3_000] + [50.0] * 1_000, 0)
    assert judge(replay("regression", identical, "calibration.freeze_after=1000")) == ("unknown", {})


def test_slices_by_time_are_in_utc_and_need_times():
    s = Setting("regression", 0, 4_000)
    times = 1_700_000_000 + 3_600 * np.arange(4_000)  # from 22:13 on a Tuesday
    for path, bad, name in [
        ("@hour", np.arange(4_000) % 24 == 5, "hour '03:00'"),
        ("@weekday", (np.arange(4_000) - 2) // 24 % 7 == 0, "weekday 'Wednesday'"),
    ]:
        rows = inline(*s.model.records(np.where(bad, 8, 1))[:2], times.tolist())
        assert name in judge(replay("regression", rows, f"monitor.slices={path}"))[1]["uneven"]
    with pytest.raises(UsageError, match=r"@hour, which needs times: set events\.time"):
        Replay(load(None, ["task=regression", "monitor.slices=@hour"]))


def scored(path, seconds):
    with gzip.open(path, "rt") as file:
        rows = [*csv.DictReader(file)]
    # The ids count the rows of the source, which are nearly all one step apart.
    return inline(
        *([float(row[name]) for row in rows] for name in ("prediction", "label")),
        [1_293_840_000 + seconds * int(row["id"]) for row in rows],
    )


def backtest(task, rows, delay, *settings):
    run = Replay(
        load(None, [f"task={task}", "calibration.confidence_level=0.9", "events.time=t", *settings]), delay
    )
    feed(run, rows)
    run.finish()
    return judge(run)


@pytest.mark.parametrize("delay", [0, 24, 168])
def test_bike_demand_is_broken_until_it_adapts(shared_data, delay):
    rows = scored(shared_data / "bike_scored.csv.gz", 3_600)
    assert backtest("regression", rows, delay, PLAIN)[0] == "broken"
    assert backtest("regression", rows, delay)[0] == "holds"
    grade, findings = backtest("regression", rows, delay, "calibration.adapt=auto", "monitor.slices=@hour")
    assert (grade, [*findings]) == ("holds", ["uneven"])
    shuffled = np.random.default_rng(0).permutation(rows)
    assert "out_of_order" in backtest("regression", shuffled, delay)[1]


@pytest.mark.parametrize("delay", [0, 24, 168])
def test_electricity_prices_hold_with_adaptation(shared_data, delay):
    rows = scored(shared_data / "elec2_scored.csv.gz", 1_800)
    assert backtest("classification", rows, delay, PLAIN)[0] == "broken"
    assert backtest("classification", rows, delay)[0] == "holds"
    assert backtest("classification", rows, delay, "calibration.adapt=auto")[0] == "holds"


def ahead(stream, ids):
    """The stream with the times of those events three years in the future."""
    return [each | {"t": each["t"] + 1e8 * ("prediction" in each and each["id"] in ids)} for each in stream]


def test_stray_times_neither_hide_missing_labels_nor_change_the_remedy():
    s = Setting("regression", 0, 3_000)
    stream = s.stream(delays=np.where(s.hard, np.inf, 15))
    strays = ahead(stream, range(7, 3_000, 50))
    assert "Find out why" in judge(replay("regression", strays))[1]["unlabelled"]
    a_few_expire = [
        each | {"t": 0} if each["id"] % 200 == 7 and "prediction" in each else each for each in stream
    ]
    assert "Find out why" in judge(replay("regression", a_few_expire))[1]["unlabelled"]
    assert "raise labels.wait" in judge(replay("regression", s.stream(), "labels.wait=1m"))[1]["unlabelled"]


def test_a_run_of_times_in_the_future_does_not_hide_what_follows():
    s = Setting("regression", 0, 4_000)
    assert judge(replay("regression", ahead(s.stream(), range(630, 642)))) == ("holds", {})
    stream = ahead(s.stream(delays=np.where(s.progress > 0.9, np.inf, 15)), range(630, 642))
    whole, in_steps = replay("regression", stream), replay("regression", [])
    assert "unlabelled" in judge(whole, live=True)[1]
    for start in range(0, len(stream), 101):
        feed(in_steps, stream[start : start + 101])
        in_steps.operator.lane(None).recorder.history()
    assert in_steps.operator.lane(None).recorder.save() == whole.operator.lane(None).recorder.save()


def test_times_that_are_all_equal_are_remarked_on():
    stream = Setting("regression", 0, 1_200).stream()
    for each, remarked in [(stream, False), ([record | {"t": 1.7e9} for record in stream], True)]:
        notes = verdict(replay("regression", each).operator.stats()).notes
        assert any("the same time" in note for note in notes) == remarked


def test_a_warm_up_that_waits_for_labels_to_mature_says_so():
    run = replay("regression", Setting("regression", 0, 200).stream(), "labels.mature_after=20h")
    assert "labels.mature_after" in verdict(run.operator.stats()).headline


def test_a_class_that_is_named_with_no_probability_is_not_called_misspelt():
    message = findings_for([0.0] * 500, [int(at % 12 == 0) for at in range(500)])["unknown_labels"]
    assert "probability is always 0, such as '1'" in message


def test_full_sets_from_predictions_that_list_too_few_classes():
    predictions, labels, _ = Setting("classification", 0, 1_000).model.records()
    top_two = [dict(sorted(each.items(), key=lambda item: -item[1])[:2]) for each in predictions]
    findings = findings_for(top_two, labels, "calibration.confidence_level=0.95")
    assert "send more of the model's classes" in findings["uninformative"]
