"""What the operator writes, against the JSON Schema that the manual publishes."""

import json
from random import Random

import pytest
from jsonschema import Draft202012Validator

from stream_cp.config import rules
from stream_cp.engine.thresholds import threshold_records
from stream_cp.formats.records import Message
from stream_cp.kinds import KINDS
from tests.engine.driver import Driver
from tests.pages import ROOT

SCHEMA = json.loads((ROOT / "docs" / "outputs.schema.json").read_text())
# Users' records may gain fields, but today's must all be described.
STRICT = Draft202012Validator(SCHEMA | {"unevaluatedProperties": False})
LABELLED = ["events.variant=model", "labels.revise_within=1000", "labels.audit_fraction=0.9"]
SHARPENED = ["calibration.sharpen=true", "calibration.adapt=auto"]
CASES = {
    "regression": [
        ["calibration.side=upper", "labels.default=0", "labels.mature_after=5"],
        [*LABELLED, *SHARPENED],
        ["output.quantiles=[0.1, 0.9]", "calibration.score=signed"],
        ["calibration.confidence_level=0.01", "calibration.smoothed=true"],
    ],
    "classification": [
        [*LABELLED, "output.p_values=true", "calibration.by_label=true"],
        SHARPENED,
    ],
    "multilabel": [LABELLED],
    "anomaly": [[]],
    "decision": [[*LABELLED, "calibration.confidence_level=0.5"]],
}


def written(task, settings, *, timed):
    common = ["calibration.confidence_level=0.8", "events.group=shop"]
    common += ["calibration.fallback=true"] * (task != "decision")
    driver, random = Driver(task, *common, "output.keep=shop", *settings, timed=timed), Random(0)
    for id in range(60):
        share = random.random()
        prediction = {"a": share, "b": 1 - share} if driver.operator.kind.predicts_classes else share
        driver.event(id, prediction, id, shop=id // 40, model="new")
        for name in random.choices("ab", k=2) if id % 5 and task != "anomaly" else ():
            driver.label(id, {"regression": random.random(), "multilabel": [name]}.get(task, name), id + 0.5)
    driver.process([Message(b"?"), Message(b"\xff", timestamp=1)])
    has_none = rules.why_no_thresholds(driver.config, driver.operator.kind, learns=False)
    thresholds = [] if has_none else threshold_records(driver.operator, 0)
    cut = json.loads(driver.results[-1].dead_letters[-1].to_fit(100))
    return [*driver.regions, *driver.outcomes, *driver.dead_letters, cut, *thresholds]


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("task", KINDS)
def test_every_output_of_a_task_fits_the_published_schema(task, timed):
    for settings in CASES[task]:
        for record in written(task, settings, timed=timed):
            STRICT.validate(record)


def test_the_schema_is_sound_and_has_no_field_that_is_never_written():
    Draft202012Validator.check_schema(SCHEMA)
    records = [each for task in CASES for case in CASES[task] for each in written(task, case, timed=True)]
    described = {name for part in SCHEMA["$defs"].values() for name in part.get("properties", ())}
    assert {name for record in records for name in record} == described


@pytest.mark.parametrize(
    "change", [{"status": "fine"}, {"upper": "3"}, {"id": 1}, {"time": None}, {"new": 1}]
)
def test_a_wrong_region_does_not_fit(change):
    (region,) = Driver().event(1).regions
    assert (STRICT.is_valid(region), STRICT.is_valid(region | change)) == (True, False)


def test_regions_and_outcomes_have_their_events_time():
    driver = Driver("regression", "events.time=at", "labels.revise_within=1h")
    driver.event(1, at="2001-09-09T01:46:40.5").label(1, 2, time=1e9 + 60).label(1, 3, time=1e9 + 90)
    assert [each.get("time") for each in driver.regions + driver.outcomes] == [1e9 + 0.5] * 3
    driver = Driver(timed=False).event(1, label=2)
    assert ["time" in each for each in driver.regions + driver.outcomes] == [False, False]
