"""The examples of docs/kinds.md print what they promise."""

import re

import pytest
from scipy.stats import binom

pytestmark = pytest.mark.slow


def shares(capsys):
    return [float(each) / 100 for each in re.findall(r"([\d.]+)%", capsys.readouterr().out)]


def is_near(share, count, rate):
    low, high = binom.interval(1 - 1e-3, count, rate)
    return low <= share * count <= high


def test_few_normal_readings_are_flagged_and_most_faults_are(example, capsys):
    example("anomalies")
    false_alarms, target, caught = shares(capsys)
    assert is_near(false_alarms, 3_000, target)  # a frozen pool's rate varies as a sample of its size does
    assert caught > 0.5


def test_sets_hold_all_of_a_genes_functions(example, capsys):
    example("multilabel")
    level, covered, without_sets = shares(capsys)
    assert is_near(covered, 1_600, level)
    assert without_sets < 0.5


def test_weights_fall_below_their_quantiles_as_often_as_they_should(example, capsys):
    example("distributions")
    assert all(map(is_near, shares(capsys)[-3:], [528] * 3, (0.1, 0.5, 0.9)))


@pytest.mark.long
def test_each_step_of_each_forecast_is_covered(example, capsys):
    example("forecasts")
    printed = capsys.readouterr().out
    coverages = [*map(float, re.findall(r"^\d +([\d.]+) ", printed, re.MULTILINE))]
    flows, prices = coverages[:6], coverages[6:]
    assert all(0.88 <= each <= 0.96 for each in flows)  # one short series, whose misses come in runs
    assert prices == pytest.approx([0.9] * 3, abs=0.02)
    assert (
        "Verdict: unknown" in printed
    )  # nothing is found, and some pool's 600 labels bound its rate loosely
