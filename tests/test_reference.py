"""docs/api.md has every public Python name, with the arguments and members that the source gives it."""

import inspect
import re

import pytest

import stream_cp
from stream_cp import bounds
from tests.pages import ROOT, blocks
from tests.test_public_surface import DELIVERIES, call, make, members

PAGE = (ROOT / "docs" / "api.md").read_text()
# Each name in a third-level heading, and the text under that heading.
SECTIONS = {
    name: text
    for heading, text in re.findall(r"^### (.*)\n((?:(?!#).*\n)*)", PAGE, re.MULTILINE)
    for name in heading.split(", ")
}
RETURNED_ONLY = {"AnomalyResult", "Backtest", "Decision", "PredictiveDistribution"}


def spans(text):
    return set(re.findall(r"`([^`]+)`", text))


def first_column(text):
    return spans(" ".join(re.findall(r"^\| (.*?) \|", text, re.MULTILINE)))


def test_there_is_a_section_for_each_name_and_no_other():
    assert SECTIONS.keys() == {*stream_cp.__all__, *RETURNED_ONLY}


@pytest.mark.parametrize("name", [name for name in stream_cp.__all__ if not name.startswith("Prediction")])
def test_the_signature_is_that_of_the_source(name):
    """Regions are left out, since users do not construct them."""
    shown = {" ".join(block.split()) for block in blocks(SECTIONS[name], "text")}
    assert name + call(getattr(stream_cp, name)) in shown | first_column(SECTIONS[name])


@pytest.mark.parametrize("name", [n for n in stream_cp.__all__ if inspect.isclass(getattr(stream_cp, n))])
def test_the_members_are_those_of_the_source(name):
    assert first_column(SECTIONS[name].partition("| Member |")[2]) == members(make(name))


def test_the_members_of_what_is_only_returned():
    backtest = stream_cp.replay(ROOT / "examples" / "deliveries.csv", {"task": "regression", **DELIVERIES})
    distribution = stream_cp.IntervalCalibrator(score="signed").predict_distribution(0)
    assert members(backtest) == first_column(SECTIONS["Backtest"])
    assert members(stream_cp.AnomalyCalibrator().predict(0)) <= spans(SECTIONS["AnomalyResult"])
    assert members(stream_cp.DecisionCalibrator().predict(0)) <= spans(SECTIONS["Decision"])
    inherited = members(make("PredictionInterval"))
    assert members(distribution) - inherited <= spans(SECTIONS["PredictiveDistribution"])


def test_the_bounds_are_those_of_the_source():
    expected = {name + call(getattr(bounds, name)) for name in bounds.__all__}
    assert first_column(PAGE.partition("\n## Bounds")[2]) == expected
