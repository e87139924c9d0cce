"""How each view says which pools adapt, and what the findings then allow and advise."""

import random

import pytest
from rich.console import Console

from stream_cp.monitoring.metrics import Metrics
from stream_cp.report.terminal import summary_view
from tests.engine.driver import Driver
from tests.engine.shifting import BY_CITY, LEVEL, adapting, messages, records, served
from tests.engine.test_resets import OSLO, restart
from tests.report.streams import html_of, text_of

CALM = {"drift_at": 800}
NOTE = "Regions now adapt"


def series(metrics):
    (family,) = (each for each in metrics.registry.collect() if each.name == "stream_cp_adapting")
    return {(*each.labels.values(),): each.value for each in family.samples}


def with_variants():
    """Both variants drift in Oslo."""
    timed = [
        (time, record | variant)
        for time, record in records()
        for variant in ([{"model": "live"}, {"model": "shadow"}] if "city" in record else [{}])
    ]
    return Driver("regression", LEVEL, BY_CITY, "events.variant=model").process(messages(timed))


@pytest.mark.parametrize(
    ("settings", "stream", "pools", "named"),
    [
        ([BY_CITY], CALM, 0, None),
        ([BY_CITY], {}, 1, " for group 'oslo',"),
        ([], {}, 1, "adapt, to"),
        ([BY_CITY, "calibration.by_label=true"], {"task": "classification"}, 1, "group 'oslo', label 'a',"),
        ([BY_CITY, "calibration.adapt=off"], {}, 0, None),
        ([BY_CITY, "calibration.freeze_after=300"], {}, 0, None),
        ([BY_CITY, "calibration.adapt=auto"], CALM, 2, None),
        ([BY_CITY, "calibration.adapt=aci"], CALM, 2, None),
    ],
)
def test_the_summary_counts_the_pools_and_a_note_names_those_that_switched(settings, stream, pools, named):
    driver, console = served(*settings, **stream), Console(width=120, record=True)
    assert driver.summary.adapting == pools
    assert [named in note for note in driver.verdict.notes if NOTE in note] == [True] * bool(named)
    console.print(summary_view(driver.summary, driver.verdict))
    rows = [line.split()[1] for line in console.export_text().splitlines() if "Adapting" in line]
    assert rows == [str(pools)] * bool(pools)


def test_the_note_names_ten_pools_and_counts_the_rest():
    driver = Driver("regression", LEVEL, BY_CITY)
    for id in range(12 * 40):
        driver.event(id, city=f"city {id % 12}", label=id)
    (note,) = (each for each in driver.verdict.notes if NOTE in each)
    assert (note.count("group"), "and 2 more" in note) == (10, True)


def test_the_pools_of_all_variants_count():
    driver = with_variants()
    metrics = Metrics(driver.config)
    metrics.count(driver.tally, driver.observations)
    metrics.show({0: driver.operator.stats()})
    assert (driver.summary.adapting, series(metrics)) == (2, {("0", "", ""): 0, ("0", "oslo", ""): 2})
    assert sum(NOTE in note for note in driver.verdict.notes) == 2


@pytest.mark.parametrize(("stream", "figure"), [(CALM, "0 pools"), ({}, "1 pool")])
def test_the_report_gives_their_number_and_the_caveat(stream, figure):
    text = text_of(html_of([record for _, record in records(**stream)], BY_CITY))
    assert f"Adapting {figure} " in text
    assert ("Adaptation guarantees only" in text) == (NOTE in text) == (figure == "1 pool")


def test_a_pools_series_has_its_group_and_class_and_leaves_with_its_partition():
    driver = served(BY_CITY, "calibration.by_label=true", task="classification")
    metrics, stats = Metrics(driver.config), driver.operator.stats()
    metrics.show({0: stats, 1: served(**CALM).operator.stats()})
    assert series(metrics) == {("0", "", ""): 0, ("0", "oslo", "a"): 1, ("1", "", ""): 0}
    metrics.show({1: stats})
    assert series(metrics) == {("1", "", ""): 0, ("1", "oslo", "a"): 1}


def test_the_names_of_series_are_capped():
    driver = Driver("regression", "calibration.confidence_level=0.5", BY_CITY, "calibration.adapt=auto")
    for id in range(3 * 60):
        driver.event(id, city=id % 60, label=1)
    (metrics := Metrics(driver.config)).show({0: driver.operator.stats()})
    assert (len(series(metrics)), series(metrics)["0", "other", ""]) == (52, 10)


def test_a_reset_drops_the_series():
    driver = served(BY_CITY)
    metrics = Metrics(driver.config)
    for each in (driver, restart(driver, LEVEL, BY_CITY, OSLO)):
        metrics.show({0: each.operator.stats()})
    assert series(metrics) == {("0", "", ""): 0}


def test_drift_that_puts_no_level_at_risk_is_no_finding():
    driver = Driver("regression", LEVEL)
    for id in range(600):
        driver.event(id, label=-1 / (id + 1))
    assert (bool(driver.summary.alarms["drift"]), driver.verdict.grade) == (True, "holds")


def test_a_pool_that_adapts_and_still_misses_is_not_told_to_adapt():
    driver = Driver("regression", LEVEL)
    for id in range(400):
        driver.event(id, label=1.5**id if id < 200 else None)
    for id in range(200, 400):
        driver.label(id, 1.5**id)
    assert "Adaptation has not caught up" in driver.findings["misses"]


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ([], "sharpen = true."),
        (["adapt=off"], 'sharpen = true in place of adapt = "off".'),
        (["adapt=aci", "step=0.01"], 'sharpen = true in place of adapt = "aci" and step.'),
        (["freeze_after=500"], "sharpen = true in place of freeze_after."),
    ],
)
def test_the_advice_to_sharpen_names_the_settings_that_it_would_clash_with(settings, advice):
    rng, driver = random.Random(0), Driver("regression", LEVEL, *(f"calibration.{each}" for each in settings))
    for id in range(2_000):
        prediction = rng.choices([1, 100], [4, 1])[0]
        driver.event(id, prediction, label=rng.gauss(prediction, prediction))
    assert advice in driver.findings["uneven"]


def test_a_window_that_lags_its_events_is_not_promised_to_adapt():
    driver = Driver("regression", LEVEL, "calibration.window_size=20")
    for id in range(300):
        driver.event(id, time=0, label=id % 3 if id < 20 else None)
    for id in range(20, 300):
        driver.label(id, 5 + id * 7 % 40, 0)
    assert not adapting(driver)
    assert 'Try calibration.adapt = "auto"' in driver.findings["misses"]


def test_the_note_names_the_shared_pool_of_a_job_with_groups():
    driver = served(BY_CITY, "calibration.fallback=true")
    assert any("group 'oslo'; the shared pool," in note for note in driver.verdict.notes)
